//! Numbers as people and models write them.

use std::sync::LazyLock;

use regex::Regex;

use super::{sentences, stated};
use crate::text::{fold, regex};

const WORDS: [&str; 21] = [
    "zero",
    "one",
    "two",
    "three",
    "four",
    "five",
    "six",
    "seven",
    "eight",
    "nine",
    "ten",
    "eleven",
    "twelve",
    "thirteen",
    "fourteen",
    "fifteen",
    "sixteen",
    "seventeen",
    "eighteen",
    "nineteen",
    "twenty",
];

/// A number, with the text on each side of it.
#[derive(Clone, Copy)]
struct Found<'a> {
    before: &'a str,
    number: f64,
    after: &'a str,
}

/// The number that a text is, with at most a currency or a unit beside it: `$1,200.50`,
/// `1.200,50 EUR`, `twelve`.
pub fn whole_number(text: &str) -> Option<f64> {
    static DECIMAL_COMMA: LazyLock<Regex> =
        LazyLock::new(|| regex(r"^[^\d.,]*(?:\d{1,3}(?:[. ]\d{3})+|\d+),\d{1,2}[^\d.,]*$"));
    let mut text = cleaned(text);
    if DECIMAL_COMMA.is_match(&text) {
        text = text.replace(['.', ' '], "").replace(',', ".");
    }
    let is_short = |side: &str| {
        side.chars().filter(|it| it.is_alphanumeric()).count() <= 3
            && !side.contains(['\\', 'π', '√', '^', '<', '>', '≤', '≥'])
            && side.trim() != "not"
    };
    match numbers(&text)[..] {
        [Found { before, number, after }] if is_short(before) && is_short(after) => Some(number),
        _ => WORDS.iter().position(|word| *word == text).map(|number| number as f64),
    }
}

/// The only number of a text, or of the part that it marks as its answer. `1,5` is none: a file
/// that has it may also mean a fraction by `1,500`.
pub fn marked_number(text: &str) -> Option<f64> {
    let only = |text: &str| match numbers(&cleaned(text))[..] {
        [only] => Some(only.number),
        _ => None,
    };
    only(text).or_else(|| only(stated(text)?))
}

/// The number that a reply concludes with.
///
/// It stands in the [stated] answer, or else in the last sentence that has a number. That sentence
/// often repeats a quantity from the question, as in "He pays $64 for 16 glasses". So among several,
/// the one in bold is taken, else the result of its last equation, else the result of the reply's
/// last equation, else the last that follows no preposition. A range, a bare list, a denial or a
/// formula gives none.
pub fn final_number(reply: &str) -> Option<f64> {
    static RANGE: LazyLock<Regex> = LazyLock::new(|| regex(r"^[ *]*(?:or|to|,|-)[ *$]*$"));
    static PREPOSITION: LazyLock<Regex> = LazyLock::new(|| {
        regex(
            r"(?:\b(?:for|in|after|over|per|at|with|from|on|by|during|among|out of)(?: the| all)?(?: first| next| last)? \$?|\()$",
        )
    });
    static NO_NUMBER: LazyLock<Regex> = LazyLock::new(|| {
        regex(
            r"[0-9]\^|\^[0-9{]|\\sqrt|\\pi|π|√|^\D*[0-9]+:[0-9]{2}\D*$|(?:\bnot|\bbetween) [*$]*[0-9]",
        )
    });
    if let Some(number) = whole_number(reply) {
        return Some(number);
    }
    let reply = cleaned(reply);
    let has_number = |sentence: &&str| sentence.contains(|it: char| it.is_ascii_digit());
    let stated = stated(&reply).and_then(|answer| sentences(answer).into_iter().next());
    if let Some(number) = stated.and_then(|answer| whole_number(&super::bare(answer))) {
        return Some(number);
    }
    let stated = stated.filter(has_number);
    // A reply may give the number first, and then explain it.
    let opening =
        reply.lines().next().filter(|line| stated.is_none() && !line.contains(char::is_alphabetic));
    if let Some(number) = opening.filter(|line| !line.ends_with(['.', ')'])).and_then(whole_number)
    {
        return Some(number);
    }
    let Some(sentence) = stated.or_else(|| sentences(&reply).into_iter().rfind(has_number)) else {
        return in_words(&reply);
    };
    let result = |text: &str| numbers(text.rsplit_once('=')?.1).first().map(|found| found.number);
    let found = numbers(sentence);
    let bold = || {
        numbers(sentence.split("**").nth(1).filter(|it| !it.contains('='))?)
            .first()
            .map(|it| it.number)
    };
    let is_range = found.windows(2).any(|pair| {
        RANGE.is_match(&sentence[sentence.len() - pair[0].after.len()..pair[1].before.len()])
    });
    let worked_out = || result(&reply).filter(|&result| found.iter().any(|it| it.number == result));
    let free = || found.iter().filter(|it| !PREPOSITION.is_match(it.before));
    let conclusion = sentence.rsplit('=').next().unwrap_or(sentence);
    match stated {
        _ if is_range && !sentence.contains('=') || NO_NUMBER.is_match(conclusion) => None,
        Some(_) => result(sentence)
            .or_else(worked_out)
            .or_else(|| Some(free().next().or(found.first())?.number)),
        None => bold()
            .or_else(|| result(sentence))
            .or_else(worked_out)
            .or_else(|| Some(free().next_back().or(found.last())?.number)),
    }
}

/// Folded, and without LaTeX's ways to write a number.
fn cleaned(text: &str) -> String {
    static FRACTION: LazyLock<Regex> = LazyLock::new(|| regex(r"\\d?frac\{(\d+)\}\{(\d+)\}"));
    let text =
        fold(text).replace("{,}", ",").replace("\\,", "").replace("\\!", "").replace("\\$", "$");
    static UNIT_POWER: LazyLock<Regex> =
        LazyLock::new(|| regex(r"([a-z]\}?)\^\{?[23]\}?|\^\{?\\circ\}?"));
    UNIT_POWER.replace_all(&FRACTION.replace_all(&text, "$1/$2"), "$1").replace("\\%", "%")
}

fn numbers(text: &str) -> Vec<Found<'_>> {
    static NUMBER: LazyLock<Regex> = LazyLock::new(|| {
        let digits = r"(?:[0-9]{1,3}(?:[, ][0-9]{3}\b)+|[0-9]+)(?:\.[0-9]+)?|\B\.[0-9]+";
        regex(&format!(
            r"(\B-[$€£¥]?)?((?:{digits})(?:e[-+]?[0-9]+)?)(?:(?: ([0-9]))?/([0-9]+))?( (?:thousand|million|billion))?"
        ))
    });
    let found = |parts: regex::Captures| {
        let size: f64 = parts[2].replace([',', ' '], "").parse().ok()?;
        let part = |group| parts.get(group).and_then(|digits| digits.as_str().parse::<f64>().ok());
        let size = match (part(3), part(4)) {
            (Some(above), Some(below)) => size + above / below,
            (_, below) => size / below.unwrap_or(1.0),
        };
        let scale = match parts.get(5).map(|word| word.as_str().trim()) {
            None => 1.0,
            Some("thousand") => 1e3,
            Some("million") => 1e6,
            Some(_) => 1e9,
        };
        let sign = if parts.get(1).is_some() { -1.0 } else { 1.0 };
        let (all, number) = (parts.get_match(), sign * size * scale);
        let (before, after) = (&text[..all.start()], &text[all.end()..]);
        number.is_finite().then_some(Found { before, number, after })
    };
    NUMBER.captures_iter(text).filter_map(found).collect()
}

/// The only number that a text spells out. "One" is too often no number.
fn in_words(text: &str) -> Option<f64> {
    let words = text.split(|it: char| !it.is_alphabetic()).filter(|word| *word != "one");
    let mut numbers = words.filter_map(|word| WORDS.iter().position(|known| *known == word));
    static LARGER: LazyLock<Regex> =
        LazyLock::new(|| regex("hundred|thousand|(?:twen|thir|for|fif|six|seven|eigh|nine)ty[- ]"));
    let is_part = LARGER.is_match(text);
    numbers.next().filter(|_| numbers.next().is_none() && !is_part).map(|number| number as f64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lone_number_is_read_in_any_spelling() {
        for (text, number) in [
            ("$1,200.50", 1200.5),
            ("1.200,50 €", 1200.5),
            ("-$5", -5.0),
            ("−5", -5.0),
            (".5", 0.5),
            ("1e3", 1000.0),
            ("3/4", 0.75),
            ("25%", 25.0),
            ("Twelve", 12.0),
            ("USD 12", 12.0),
            ("1 000", 1000.0),
            ("1 1/2", 1.5),
            ("1.5 million", 1.5e6),
        ] {
            assert_eq!(whole_number(text), Some(number), "{text}");
        }
        assert_eq!(["2026-01-03", "1.2.3", "chapter 7", "<5", "≥5"].map(whole_number), [None; 5]);
    }

    #[test]
    fn the_final_number_is_found_after_the_working() {
        for reply in [
            "It is 64.",
            "4 boxes of 16\n#### 64",
            "#### Step 1\n8 pairs cost 8 each.\n\nSo he pays $64.",
            "8 * 8 = 64",
            "The answer is 64. That is 16 glasses.",
            "Answer: 8 * 8 = 64 dollars",
            "So \\boxed{\\$64} for all 16.",
            "He pays **$64**, as each of the 16 costs 4.",
            "He pays $64 for 16 glasses.",
            "16 * 4 = 64. So 64 dollars buy 16 glasses.",
            "After 3 days he has 64.\nI hope this helps!",
            "70-6 = 64",
            "80 * 0.8 = $64\nAnswer: The price in the year 2010 is $64.",
            "64\n\nThat is 16 at 4 each.",
            "The area is 64 m^2.",
            "8^2 = 64",
        ] {
            assert_eq!(final_number(reply), Some(64.0), "{reply}");
        }
        assert_eq!(final_number("So there are \\boxed{1{,}000}."), Some(1000.0));
        for reply in ["She has three eggs.", "The city has three parks."] {
            assert_eq!(final_number(reply), Some(3.0), "{reply}");
        }
    }

    #[test]
    fn a_hedge_is_no_number() {
        for reply in [
            "3 or 4",
            "The answer is 3 or 4.",
            "1, 2, 3",
            "10-20",
            "No one knows.",
            "twenty-three",
            "\\boxed{\\sqrt{2}}",
            "2\\pi",
            "Answer: 2^10",
            "3:30",
            "It is not 5.",
            "between 3 and 5",
        ] {
            assert_eq!(final_number(reply), None, "{reply}");
        }
    }

    #[test]
    fn an_expected_number_is_never_guessed() {
        assert_eq!(marked_number("2 bags of 9.\n#### 18"), Some(18.0));
        assert_eq!(marked_number("2 bags of 9"), None);
    }
}
