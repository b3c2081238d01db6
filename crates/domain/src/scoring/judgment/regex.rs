//! A regular expression finds the answer, or must match.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{About, Classes, Rule, Ruling, Settings};
use super::{exact_match::ExactMatch, needs};
use crate::prompt::output::FieldType;
use crate::{invalid::Invalid, model::reply::Flaw, prompt::Language};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Regex;

impl Rule for Regex {
    fn about() -> About {
        let summary =
            "As exact match after output.pattern. A pattern with no group need only match.";
        About { field_type: Some(FieldType::String), ..About::new(summary) }
    }

    fn parse(settings: &Settings) -> Result<Self, Invalid> {
        settings.pattern.as_ref().map(|_| Self).ok_or_else(|| needs("output.pattern"))
    }

    fn judge(&self, answer: &Value, expected: &Value, classes: &Classes) -> Result<Ruling, Flaw> {
        ExactMatch.judge(answer, expected, classes)
    }

    fn describe(&self, language: Language) -> String {
        ExactMatch.describe(language)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::scoring::{cell::Grade::*, judgment::tests::*};

    #[test]
    fn a_pattern_captures_the_last_answer_or_else_must_match() {
        let by = |pattern: &str| json!({"judge": "regex", "pattern": pattern});
        assert_eq!(grade(&by(r"Answer: (\w+)"), "Answer: A, I thought. Answer: B", "B"), Correct);
        assert_eq!(grade(&by(r"Answer: (\w+)"), "Yes? Answer: no", "yes"), Incorrect);
        assert_eq!(grade(&by(r"Answer: (\w+)"), "yes", "yes"), Unparsed);
        assert_eq!(
            ["2024", "24"].map(|year| grade(&by(r"^\d{4}$"), year, ())),
            [Correct, Incorrect]
        );
    }
}
