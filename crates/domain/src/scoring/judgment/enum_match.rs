//! The answer is the expected one, of a list.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::exact_match::{ExactMatch, compare};
use super::{About, Classes, Rule, Ruling, Settings};
use crate::{
    dataset::items,
    text::{fold, shown},
};
use crate::{invalid::Invalid, model::reply::Flaw, prompt::Language};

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

    fn judge(&self, answer: &Value, expected: &Value, _: &Classes) -> Result<Ruling, Flaw> {
        let allowed = self.values.iter().map(|value| (fold(value), value.clone())).collect();
        let reply = shown(answer);
        let ruling = compare(&reply, items(expected), &allowed);
        let is_allowed = allowed.contains_key(&fold(ruling.decision.as_deref().unwrap_or(&reply)));
        if is_allowed { Ok(ruling) } else { Err(Flaw::NotAllowed) }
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
    fn other_answers_are_unparsed() {
        let rule = &json!({"judge": "enum_match", "values": ["Ham", "spam"]});
        assert_eq!(
            ["**Spam**", "ham.", "eggs"].map(|answer| grade(rule, answer, "spam")),
            [Correct, Incorrect, Unparsed]
        );
    }
}
