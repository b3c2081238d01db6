//! A regular expression finds the answer, or must match.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{About, Rule, Settings, exact_match::ExactMatch, needs};
use crate::{
    invalid::Invalid,
    model::reply::Flaw,
    prompt::{Language, output::FieldType},
    text::shown,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Regex {
    pattern: Pattern,
}

impl Rule for Regex {
    fn about() -> About {
        let summary = "What the first group of output.pattern captures equals the expected answer, \
                       case aside. A pattern with no group need only match.";
        About {
            keys: &["pattern"],
            field_type: Some(FieldType::String),
            takes_examples: false,
            ..About::new(summary)
        }
    }

    fn parse(settings: &Settings) -> Result<Self, Invalid> {
        let pattern = settings.pattern.clone().ok_or_else(|| needs("output.pattern"))?;
        Ok(Self { pattern: pattern.try_into().map_err(|error| Invalid::new("pattern", error))? })
    }

    fn is_right(&self, answer: &Value, expected: Option<&Value>) -> Result<Option<bool>, Flaw> {
        match self.pattern.captures() {
            true => ExactMatch.is_right(answer, expected),
            false => Ok(Some(self.pattern.0.is_match(&shown(answer)))),
        }
    }

    fn describe(&self, language: Language) -> String {
        let pattern = Value::from(self.pattern.0.as_str());
        match language {
            Language::English => format!(
                "The answer is what the first group of the regular expression {pattern} captures, \
                 and it must equal the expected value. If the expression has no group, any match \
                 is right."
            ),
            Language::Chinese => format!(
                "正则表达式 {pattern} 的第一个分组所捕获的内容即为答案，必须与期望值相同。若表达式没有分组，能匹配即为正确。"
            ),
        }
    }

    fn uses_expected(&self) -> bool {
        self.pattern.captures()
    }

    fn extract(&self, answer: Value) -> Result<Value, Flaw> {
        if !self.pattern.captures() {
            return Ok(answer);
        }
        let text = shown(&answer);
        let groups = self.pattern.0.captures(&text).ok_or(Flaw::NoMatch)?;
        Ok(groups.iter().skip(1).flatten().next().ok_or(Flaw::NoMatch)?.as_str().into())
    }
}

/// A regular expression that compiles. Matching takes linear time, whatever the reply.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
struct Pattern(regex::Regex);

impl Pattern {
    fn captures(&self) -> bool {
        self.0.captures_len() > 1
    }
}

impl TryFrom<String> for Pattern {
    type Error = regex::Error;

    fn try_from(pattern: String) -> Result<Self, regex::Error> {
        regex::Regex::new(&pattern).map(Self)
    }
}

impl From<Pattern> for String {
    fn from(pattern: Pattern) -> Self {
        pattern.0.as_str().into()
    }
}

impl PartialEq for Pattern {
    fn eq(&self, other: &Self) -> bool {
        self.0.as_str() == other.0.as_str()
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
    fn a_pattern_captures_the_answer_or_else_must_match() {
        let by = |pattern: &str, answer: &str, expected| {
            let pattern = pattern.to_owned().try_into().unwrap();
            grade(&Judgment::Regex(Regex { pattern }), json!(answer), expected)
        };
        assert_eq!(by(r"Answer: (\w+)", "Not no. Answer: YES", json!("yes")).0, Correct);
        assert_eq!(by(r"Answer: (\w+)", "Yes? Answer: no", json!("yes")).0, Incorrect);
        assert_eq!(by(r"Answer: (\w+)", "yes", json!("yes")), (Unparsed, Some(Flaw::NoMatch)));
        assert_eq!(by(r"^\d{4}$", "2024", Value::Null).0, Correct);
        assert_eq!(by(r"^\d{4}$", "24", Value::Null).0, Incorrect);
    }
}
