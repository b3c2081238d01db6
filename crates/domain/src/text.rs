//! The few ways in which text is compared, shortened and measured, and figures are written.

use std::borrow::Cow;

use regex::Regex;
use serde_json::Value;
use unicode_normalization::UnicodeNormalization;

/// A value as a prompt shows it: strings bare, null as nothing, the rest as JSON.
pub fn shown(value: &Value) -> Cow<'_, str> {
    match value {
        Value::Null => Cow::Borrowed(""),
        Value::String(text) => Cow::Borrowed(text),
        other => Cow::Owned(other.to_string()),
    }
}

/// The form in which labels are compared: equal for texts that look the same, case aside.
pub fn fold(text: &str) -> String {
    plain(text).trim().to_lowercase()
}

/// The text without invisible characters, and with the keyboard's own spaces, quotes, dashes and
/// letters for their typographic twins. Unlike NFKC, this keeps `x²` apart from `x2`.
pub fn plain(text: &str) -> Cow<'_, str> {
    if text.is_ascii() {
        return text.into();
    }
    let mut plain = String::with_capacity(text.len());
    for letter in text.nfc() {
        match letter {
            '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}' => {}
            '\u{2060}'..='\u{2069}' | '\u{fe0e}' | '\u{fe0f}' | '\u{feff}' => {}
            '‘' | '’' => plain.push('\''),
            '“' | '”' => plain.push('"'),
            '‐'..='—' | '−' => plain.push('-'),
            '！'..='～' | 'ﬀ'..='ﬆ' => plain.extend(letter.nfkc()),
            _ if letter.is_whitespace() && !letter.is_ascii() => plain.push(' '),
            _ => plain.push(letter),
        }
    }
    plain.into()
}

/// For a pattern that is written in the source.
#[expect(clippy::expect_used, reason = "each is used by a test")]
pub fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("a valid pattern")
}

/// The form in which inputs are compared to find duplicates.
pub fn normalise(text: &str) -> String {
    let lower = match text.is_ascii() {
        true => text.to_ascii_lowercase(),
        false => text.nfkc().collect::<String>().to_lowercase(),
    };
    lower.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// With each accent joined to its letter, which is how models write them.
pub fn composed(text: &str) -> String {
    text.nfc().collect()
}

/// JSON with U+FFFD for each escaped half of a character, as a reply that was cut off within an
/// emoji has. The grammar allows those, but no Rust string can hold one.
pub fn without_half_characters(json: &str) -> Cow<'_, str> {
    let unit = |text: &str| u16::from_str_radix(text.strip_prefix("\\u")?.get(..4)?, 16).ok();
    let (mut whole, mut from) = (Cow::Borrowed(json), 0);
    while let Some(at) = json[from..].find('\\').map(|at| from + at) {
        let rest = &json[at..];
        from = at
            + match (unit(rest), rest.get(6..).and_then(unit)) {
                (Some(0xd800..0xdc00), Some(0xdc00..0xe000)) => 12,
                (Some(0xd800..0xe000), _) => {
                    whole.to_mut().replace_range(at..at + 6, "\\ufffd");
                    6
                }
                _ => 1 + usize::from(rest.starts_with("\\\\")),
            };
    }
    whole
}

/// At most `limit` characters, ending in an ellipsis if any were cut.
pub fn clip(text: &str, limit: usize) -> String {
    match text.chars().nth(limit) {
        None => text.to_owned(),
        Some(_) => text.chars().take(limit.saturating_sub(1)).chain(['…']).collect(),
    }
}

/// The rule of thumb that stands in for a tokeniser.
pub fn estimate_tokens(chars: usize) -> u64 {
    chars.div_ceil(4) as u64
}

/// "12,003,040".
pub fn number(number: impl Into<u64>) -> String {
    match number.into() {
        small @ ..1000 => small.to_string(),
        large => format!("{},{:03}", self::number(large / 1000), large % 1000),
    }
}

/// "1 row", "1,200 rows".
pub fn count(amount: impl Into<u64>, noun: &str) -> String {
    match amount.into() {
        1 => format!("1 {noun}"),
        many => format!("{} {noun}s", number(many)),
    }
}

/// A share, or a dash if it is unknown.
pub fn percent(share: Option<f64>) -> String {
    share.map_or("–".into(), |share| format!("{:.1}%", share * 100.0))
}

/// "95%", "98.75%", "99.9995%": with enough digits that it never reads as certainty.
pub fn confidence(share: f64) -> String {
    let digits = (-(1.0 - share).log10()).ceil().clamp(2.0, 12.0) as usize;
    let text = format!("{:.digits$}", share * 100.0);
    format!("{}%", text.trim_end_matches('0').trim_end_matches('.'))
}

/// A difference between two shares, out of 100. One that rounds to nothing has no sign.
pub fn points(difference: f64) -> String {
    match format!("{:+.1}", difference * 100.0) {
        zero if &zero[1..] == "0.0" => "0.0".into(),
        signed => signed,
    }
}

/// Enough of an id for people to tell it apart.
pub fn short(id: &str) -> &str {
    id.get(..8).unwrap_or(id)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_halves_of_characters_are_replaced() {
        let json = r#""\ud83d\ude00 \\ud83d \ude00 \u00e9 \ud83d\ud83d""#;
        let text: String = serde_json::from_str(&without_half_characters(json)).unwrap();
        assert_eq!(text, "😀 \\ud83d \u{fffd} é \u{fffd}\u{fffd}");
    }

    #[test]
    fn duplicates_are_found_across_case_width_and_spacing() {
        assert_eq!(normalise("  Ｗhere IS\n my\u{a0}card "), "where is my card");
    }

    #[test]
    fn figures_read_as_people_write_them() {
        assert_eq!([0u32, 999, 1_000, 12_003_040].map(number), ["0", "999", "1,000", "12,003,040"]);
        assert_eq!([1u32, 1_200].map(|it| count(it, "row")), ["1 row", "1,200 rows"]);
        assert_eq!([0.378, -0.05, -0.0001].map(points), ["+37.8", "-5.0", "0.0"]);
        assert_eq!([0.9, 0.9875, 0.999_995].map(confidence), ["90%", "98.75%", "99.9995%"]);
    }

    #[test]
    fn clipping_counts_characters() {
        assert_eq!(clip("退款退款", 4), "退款退款");
        assert_eq!(clip("退款退款退", 4), "退款退…");
    }
}
