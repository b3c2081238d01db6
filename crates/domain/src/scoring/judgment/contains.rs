//! The answer holds the expected one.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{About, Classes, Rule, Ruling, Settings};
use crate::{
    dataset::items,
    scoring::find::{stated, whole_number},
    text::{fold, regex, shown},
};
use crate::{invalid::Invalid, model::reply::Flaw, prompt::Language};
use regex::Regex;
use std::sync::LazyLock;
use unicode_normalization::{UnicodeNormalization, char::is_combining_mark};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Contains;

impl Rule for Contains {
    fn about() -> About {
        About::new(
            "It holds the expected answer as whole words, case, accents and punctuation aside.",
        )
    }

    fn parse(_: &Settings) -> Result<Self, Invalid> {
        Ok(Self)
    }

    fn judge(&self, answer: &Value, expected: &Value, _: &Classes) -> Result<Ruling, Flaw> {
        let reply = shown(answer);
        let decision = stated(&reply);
        let given = decision.unwrap_or(&reply);
        let (given_words, accepted) = (words(given), items(expected).iter().map(shown));
        let is_right = accepted.into_iter().any(|wanted| match &words(&wanted)[..] {
            _ if fold(&wanted).is_empty() => false,
            _ if fold(&wanted) == fold(&reply) => true,
            [] => fold(given).contains(&fold(&wanted)),
            wanted => holds(&given_words, wanted),
        });
        Ok(Ruling { is_right, decision: decision.map(Into::into), credit: None })
    }

    fn describe(&self, language: Language) -> String {
        language
            .pick(
                "An answer is right if it contains the expected value, or any one of an expected \
                 list, as whole words in any letter case.",
                "答案以完整词语包含期望值（期望值是列表时，包含其中任一项）即为正确，\
                 不区分大小写。",
            )
            .into()
    }
}

fn holds(given: &[String], wanted: &[String]) -> bool {
    let is_denied = |at: usize| {
        given[..at].last().is_some_and(|word| ["not", "non", "never", "不"].contains(&&**word))
    };
    given.windows(wanted.len()).enumerate().any(|(at, words)| words == wanted && !is_denied(at))
}

/// A number is one word, so `7` is not in `7.5`. So is `c++`, and each letter of a script that
/// has no spaces. Numbers and dates are spelled one way, and "the" is left out.
fn words(text: &str) -> Vec<String> {
    static WORD: LazyLock<Regex> = LazyLock::new(|| {
        let unspaced = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]";
        regex(&format!(r"(?:\B-)?[0-9]+(?:[.,][0-9]+)*\b|{unspaced}|[\w--_--{unspaced}]+[+#]*"))
    });
    static MONTH_FIRST: LazyLock<Regex> = LazyLock::new(|| {
        let months =
            "january|february|march|april|may|june|july|august|september|october|november|december";
        regex(&format!(r"\b({months}) ([0-9]{{1,2}})(?:st|nd|rd|th)?\b"))
    });
    let is_accent = |letter: &char| is_combining_mark(*letter) && *letter < '\u{370}';
    let text: String = fold(text)
        .replace("n't ", " not ")
        .replace(" & ", " and ")
        .nfd()
        .filter(|it| !is_accent(it))
        .nfc()
        .collect();
    let text = MONTH_FIRST.replace_all(&text, "$2 $1");
    let words = WORD.find_iter(&text).map(|word| word.as_str()).filter(|word| *word != "the");
    let is_number = |word: &&str| {
        word.chars().all(char::is_alphabetic)
            || word.contains(',') && !word.contains(char::is_alphabetic)
    };
    let plain = |word| {
        Some(word)
            .filter(is_number)
            .and_then(whole_number)
            .map_or(word.to_owned(), |number| number.to_string())
    };
    words.map(plain).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::scoring::{cell::Grade::*, judgment::tests::*};

    #[test]
    fn the_expected_words_must_stand_whole_in_the_answer() {
        let rule = &json!({"judge": "contains"});
        for (answer, expected) in [
            ("It is SPAM.", "spam"),
            ("On December 14th, 1972.", "14 December 1972"),
            ("Beyoncé's", "Beyonce"),
            ("There is 1 season.", "one season"),
            ("about 1200 feet", "1,200 feet"),
            ("这是退款申请", "退款"),
            ("Beatles", "The Beatles"),
        ] {
            assert_eq!(grade(rule, answer, expected), Correct, "{answer}");
        }
        for (answer, expected) in [
            ("unsafe", "safe"),
            ("It isn't safe.", "safe"),
            ("17", "7"),
            ("7.5", "7"),
            ("-7", "7"),
            ("C++", "C"),
            ("Oslo is large. Answer: Bergen", "Oslo"),
        ] {
            assert_eq!(grade(rule, answer, expected), Incorrect, "{answer}");
        }
        assert_eq!(grade(rule, "Bergen", json!(["Oslo", "", null])), Incorrect);
    }
}
