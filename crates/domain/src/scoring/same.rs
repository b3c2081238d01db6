//! When two single values are the same answer.

use std::sync::LazyLock;

use chrono::{Datelike, NaiveDate};
use regex::Regex;
use serde_json::Value;

use super::find::{bare, whole_number};
use crate::text::{fold, regex, shown};

/// Whether two values read the same, or are one number or one date in two spellings.
pub fn are_same(answer: &Value, expected: &Value) -> bool {
    let (given, wanted) = (shown(answer), shown(expected));
    let numbers = || Some(quantity(expected)? == whole_number(&given)?);
    let dates = || Some(days(&wanted).contains(&date(&given)?));
    let currency = |text: &str| text.chars().find(|sign| ['$', '€', '£', '¥'].contains(sign));
    let is_other_money =
        currency(&given).zip(currency(&wanted)).is_some_and(|(one, other)| one != other);
    // Accountants write a negative amount in brackets.
    let is_negated =
        |text: &str| text.starts_with('(') && text.contains('.') && whole_number(text).is_some();
    if is_other_money || is_negated(&given) != is_negated(&wanted) {
        return !is_other_money
            && quantity(expected)
                .zip(whole_number(&given))
                .is_some_and(|(wanted, given)| wanted == -given);
    }
    bare(&given) == bare(&wanted) || numbers().or_else(dates).unwrap_or(false)
}

/// A value as a number, unless it may be a code: `007` is not `7`, and long ids differ in digits
/// that a float does not keep.
pub fn quantity(value: &Value) -> Option<f64> {
    static PLAIN: LazyLock<Regex> = LazyLock::new(|| {
        regex(r"^-?[$€£¥]?(?:0|[1-9][0-9]{0,2}(?:,[0-9]{3}){1,4}|[1-9][0-9]{0,14})(?:\.[0-9]+)?$")
    });
    match value {
        Value::Number(number) if number.is_f64() => number.as_f64(),
        _ => Some(shown(value))
            .filter(|text| PLAIN.is_match(text.trim()))
            .and_then(|it| whole_number(&it)),
    }
}

/// The day that a text names, if it names only one.
pub fn date(text: &str) -> Option<NaiveDate> {
    <[_; 1]>::try_from(days(text)).ok().map(|[only]| only)
}

/// The days that a text may name. `03/01/2026` is two days in two countries, so as a reply it is
/// neither, and as the expected answer it is either.
fn days(text: &str) -> Vec<NaiveDate> {
    static FILLER: LazyLock<Regex> =
        LazyLock::new(|| regex(r"([0-9])(?:st|nd|rd|th)\b|\bof\b|,|[t ]00:00(?::00)?z?$|\.$"));
    const FORMATS: [&str; 10] = [
        "%Y-%m-%d",
        "%Y/%m/%d",
        "%Y年%m月%d日",
        "%d %B %Y",
        "%B %d %Y",
        "%b. %d %Y",
        "%d-%b-%Y",
        "%d.%m.%Y",
        "%d/%m/%Y",
        "%m/%d/%Y",
    ];
    if text.len() > 40 {
        return Vec::new();
    }
    let text = FILLER.replace_all(&fold(text), "$1 ").trim().to_owned();
    let days = FORMATS.iter().filter_map(|format| NaiveDate::parse_from_str(&text, format).ok());
    // A year of two digits could be the day.
    let mut days: Vec<_> = days.filter(|day| day.year() >= 1000).collect();
    days.dedup();
    days
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn one_day_has_many_spellings() {
        let is_it = |text| are_same(&json!(text), &json!("2026-01-03"));
        for text in [
            "3 Jan 2026",
            "January 3rd, 2026",
            "3rd of January 2026",
            "03.01.2026",
            "2026-01-03T00:00:00Z",
            "2026年1月3日",
        ] {
            assert!(is_it(text), "{text}");
        }
        assert_eq!(["03/01/2026", "1 March 2026", "2026-01-03 14:00"].map(is_it), [false; 3]);
        assert!(are_same(&json!("01/23/2026"), &json!("2026-01-23")));
        assert!(are_same(&json!("3 Jan 2026"), &json!("03/01/2026")));
    }

    #[test]
    fn numbers_are_compared_by_value_and_codes_by_their_digits() {
        assert!(
            are_same(&json!("1"), &json!(1.0)) && are_same(&json!("$1,200.50"), &json!("1200.5"))
        );
        assert!(!are_same(&json!(7), &json!("007")) && !are_same(&json!("€5"), &json!("$5")));
        assert_eq!(
            [12.5, -12.5].map(|amount| are_same(&json!("(12.50)"), &json!(amount))),
            [false, true]
        );
        assert!(!are_same(&json!("(0,1]"), &json!("[0,1)")));
        assert!(!are_same(&json!(12345678901234567_u64), &json!(12345678901234568_u64)));
    }
}
