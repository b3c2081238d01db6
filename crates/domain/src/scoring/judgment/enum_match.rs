//! The answer is the expected one, of a list.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{About, Rule, Settings, exact_match::ExactMatch, folded};
use crate::{invalid::Invalid, model::reply::Flaw, prompt::Language, text::fold};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct EnumMatch {
    values: Vec<String>,
}

impl Rule for EnumMatch {
    fn about() -> About {
        let summary = "As exact match, and an answer outside output.values is unparsed.";
        About { is_literal: true, checks_values: true, ..About::new(summary) }
    }

    fn parse(settings: &Settings) -> Result<Self, Invalid> {
        Ok(Self { values: settings.values.clone() })
    }

    fn is_right(&self, answer: &Value, expected: Option<&Value>) -> Result<Option<bool>, Flaw> {
        let given = folded(answer);
        if !self.values.iter().any(|value| fold(value) == given) {
            return Err(Flaw::NotAllowed);
        }
        ExactMatch.is_right(answer, expected)
    }

    fn describe(&self, language: Language) -> String {
        ExactMatch.describe(language)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::scoring::{
        cell::Grade::*,
        judgment::{Judgment, tests::grade},
    };

    #[test]
    fn other_answers_are_unparsed() {
        let rule = &Judgment::EnumMatch(EnumMatch { values: vec!["Ham".into(), "spam".into()] });
        assert_eq!(grade(rule, json!("ham"), json!("spam")), (Incorrect, None));
        assert_eq!(grade(rule, json!("eggs"), json!("spam")), (Unparsed, Some(Flaw::NotAllowed)));
    }
}
