//! Whether a reply is right.

use regex::Regex;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    digest::to_json,
    model::reply::{Flaw, Reply},
    prompt::Prompt,
    scoring::{cell::Grade, number::sole_number},
    text::{fold, shown},
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "judge", rename_all = "snake_case")]
pub enum Judgment {
    /// Equal but for case and surrounding space.
    ExactMatch,
    /// The decision contains the expected answer, case aside.
    Contains,
    /// Equal as JSON values.
    Equals,
    /// As exact, and a decision outside the values is unparsed.
    EnumMatch { values: Vec<String> },
    /// The decision is a number on the right side of a line. No expected answer is used.
    Threshold { operator: Operator, threshold: f64 },
    /// The decision holds one number, within the tolerance of the expected one.
    Numeric { tolerance: f64 },
    /// What the pattern's first group captures is judged as exact. With no group, any match is
    /// right, and no expected answer is used.
    Regex { pattern: Pattern },
    /// None of these: the job's [judges](crate::scoring::judge) alone decide.
    Judges,
}

/// A regular expression that compiles. Matching takes linear time, whatever the reply.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Pattern(Regex);

impl Pattern {
    fn captures(&self) -> bool {
        self.0.captures_len() > 1
    }
}

impl TryFrom<String> for Pattern {
    type Error = regex::Error;

    fn try_from(pattern: String) -> Result<Self, regex::Error> {
        Regex::new(&pattern).map(Self)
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

crate::words! {
    pub enum Operator {
        Gt = "gt",
        Gte = "gte",
        Lt = "lt",
        Lte = "lte",
        Eq = "eq",
    }
}

impl Operator {
    pub fn holds(self, left: f64, right: f64) -> bool {
        match self {
            Self::Gt => left > right,
            Self::Gte => left >= right,
            Self::Lt => left < right,
            Self::Lte => left <= right,
            Self::Eq => left == right,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Judged {
    pub grade: Grade,
    pub decision: Option<String>,
    /// Why it is unparsed.
    pub flaw: Option<Flaw>,
}

pub fn judge(prompt: &Prompt, reply: &Reply, expected: Option<&Value>) -> Judged {
    let decision = decision(prompt, reply).and_then(|it| prompt.judgment.extract(it));
    let is_right = decision
        .as_ref()
        .map_err(|flaw| *flaw)
        .and_then(|decision| prompt.judgment.is_right(decision, expected));
    let grade = match is_right {
        Ok(Some(true)) => Grade::Correct,
        Ok(Some(false)) => Grade::Incorrect,
        Err(_) if expected.is_some() || !prompt.judgment.uses_expected() => Grade::Unparsed,
        Ok(None) | Err(_) => Grade::Recorded,
    };
    let decision = decision.ok().map(|decision| shown(&decision).into_owned());
    Judged { grade, decision, flaw: is_right.err() }
}

/// The part of a reply that holds the answer.
pub fn decision(prompt: &Prompt, reply: &Reply) -> Result<Value, Flaw> {
    let Some(schema) = &prompt.output else {
        return reply.answer().map(Value::from);
    };
    let decision = reply.object()?.remove(schema.judged());
    decision.filter(|decision| !decision.is_null()).ok_or(Flaw::NoDecision)
}

impl Judgment {
    /// As a job file spells it.
    pub fn name(&self) -> String {
        shown(&to_json(self)["judge"]).into_owned()
    }

    pub fn uses_expected(&self) -> bool {
        match self {
            Self::Threshold { .. } | Self::Judges => false,
            Self::Regex { pattern } => pattern.captures(),
            _ => true,
        }
    }

    /// The class of a row that expects this.
    pub fn class(&self, answer: &Value) -> Option<String> {
        self.uses_expected().then(|| fold(&shown(answer)))
    }

    /// The part of a decision that is judged.
    fn extract(&self, decision: Value) -> Result<Value, Flaw> {
        match self {
            Self::Regex { pattern } if pattern.captures() => {
                let text = shown(&decision);
                let groups = pattern.0.captures(&text).ok_or(Flaw::NoMatch)?;
                Ok(groups.iter().skip(1).flatten().next().ok_or(Flaw::NoMatch)?.as_str().into())
            }
            _ => Ok(decision),
        }
    }

    /// `None` when there is nothing to judge against.
    fn is_right(&self, decision: &Value, expected: Option<&Value>) -> Result<Option<bool>, Flaw> {
        let folded = fold(&shown(decision));
        let wanted = expected.map(|expected| fold(&shown(expected)));
        Ok(match self {
            Self::EnumMatch { values } if !values.iter().any(|value| fold(value) == folded) => {
                return Err(Flaw::NotAllowed);
            }
            Self::Regex { pattern } if !pattern.captures() => {
                Some(pattern.0.is_match(&shown(decision)))
            }
            Self::Numeric { tolerance } => {
                let number = sole_number(&folded).ok_or(Flaw::NotANumber)?;
                // The slack is for binary fractions: 1.1 - 1.0 is a little over 0.1.
                let slack = |wanted: f64| tolerance + 4.0 * f64::EPSILON * wanted.abs();
                wanted.as_deref().and_then(sole_number).map(|it| (number - it).abs() <= slack(it))
            }
            Self::ExactMatch | Self::EnumMatch { .. } | Self::Regex { .. } => {
                wanted.map(|wanted| folded == wanted)
            }
            Self::Judges => None,
            Self::Contains => wanted.map(|wanted| folded.contains(&wanted)),
            Self::Equals => expected.map(|expected| equal(decision, expected)),
            Self::Threshold { operator, threshold } => {
                let number = folded.parse().ok().filter(|number: &f64| number.is_finite());
                Some(operator.holds(number.ok_or(Flaw::NotANumber)?, *threshold))
            }
        })
    }
}

/// JSON has one kind of number, so `2` equals `2.0`.
fn equal(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Number(a), Value::Number(b)) if a.is_f64() || b.is_f64() => {
            a.as_f64() == b.as_f64()
        }
        (Value::Array(a), Value::Array(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| equal(a, b))
        }
        (Value::Object(a), Value::Object(b)) => {
            a.len() == b.len() && a.iter().all(|(key, a)| b.get(key).is_some_and(|b| equal(a, b)))
        }
        _ => a == b,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{
        model::reply::tests::reply,
        prompt::tests::{labelled, plain},
        scoring::cell::Grade::*,
    };

    fn field(judgment: Judgment, decision: Value, expected: Value) -> (Grade, Option<Flaw>) {
        let prompt = Prompt { judgment, ..labelled("") };
        let text = json!({"label": decision}).to_string();
        let judged = judge(&prompt, &reply(&text), Some(&expected).filter(|it| !it.is_null()));
        (judged.grade, judged.flaw)
    }

    #[test]
    fn exact_match_and_contains_fold() {
        assert_eq!(field(Judgment::ExactMatch, json!(" Spam "), json!("spam")).0, Correct);
        assert_eq!(field(Judgment::ExactMatch, json!(7), json!("7")).0, Correct);
        assert_eq!(field(Judgment::ExactMatch, json!("spam!"), json!("spam")).0, Incorrect);
        assert_eq!(field(Judgment::Contains, json!("It is SPAM."), json!("spam")).0, Correct);
        assert_eq!(field(Judgment::Contains, json!("sp"), json!("spam")).0, Incorrect);
    }

    #[test]
    fn equals_is_deep_and_unfolded() {
        let (a, b) = (json!({"a": [1, 2.0], "b": "x"}), json!({"b": "x", "a": [1, 2]}));
        assert_eq!(field(Judgment::Equals, a, b).0, Correct);
        assert_eq!(field(Judgment::Equals, json!("Spam"), json!("spam")).0, Incorrect);
        assert_eq!(field(Judgment::Equals, json!(7), json!("7")).0, Incorrect);
    }

    #[test]
    fn enum_match_leaves_other_answers_unparsed() {
        let rule = || Judgment::EnumMatch { values: vec!["Ham".into(), "spam".into()] };
        assert_eq!(field(rule(), json!("ham"), json!("spam")), (Incorrect, None));
        assert_eq!(field(rule(), json!("eggs"), json!("spam")), (Unparsed, Some(Flaw::NotAllowed)));
    }

    #[test]
    fn a_threshold_needs_a_number_and_no_expected_answer() {
        let at = |operator, decision| {
            field(Judgment::Threshold { operator, threshold: 0.5 }, decision, Value::Null)
        };
        assert_eq!(at(Operator::Gte, json!(0.5)).0, Correct);
        assert_eq!(at(Operator::Gt, json!(0.5)).0, Incorrect);
        assert_eq!(at(Operator::Lt, json!("0.25")).0, Correct);
        assert_eq!(at(Operator::Lte, json!(0.6)).0, Incorrect);
        assert_eq!(at(Operator::Eq, json!(0.5)).0, Correct);
        assert_eq!(at(Operator::Gte, json!("inf")), (Unparsed, Some(Flaw::NotANumber)));
    }

    #[test]
    fn numbers_are_compared_as_numbers() {
        let within = |tolerance, decision: &str, expected| {
            field(Judgment::Numeric { tolerance }, json!(decision), expected)
        };
        assert_eq!(within(0.0, "2.0", json!(2)).0, Correct);
        assert_eq!(within(0.0, "17", json!("7")).0, Incorrect);
        assert_eq!(within(0.1, "About 1.1 kg", json!("1.0")).0, Correct);
        assert_eq!(within(0.1, "1.11", json!("1.0")).0, Incorrect);
        assert_eq!(within(0.0, "7 or 17", json!(7)), (Unparsed, Some(Flaw::NotANumber)));
    }

    #[test]
    fn a_pattern_captures_the_answer_or_else_must_match() {
        let by = |pattern: &str, decision: &str, expected| {
            let pattern = pattern.to_owned().try_into().unwrap();
            field(Judgment::Regex { pattern }, json!(decision), expected)
        };
        assert_eq!(by(r"Answer: (\w+)", "Not no. Answer: YES", json!("yes")).0, Correct);
        assert_eq!(by(r"Answer: (\w+)", "Yes? Answer: no", json!("yes")).0, Incorrect);
        assert_eq!(by(r"Answer: (\w+)", "yes", json!("yes")), (Unparsed, Some(Flaw::NoMatch)));
        assert_eq!(by(r"^\d{4}$", "2024", Value::Null).0, Correct);
        assert_eq!(by(r"^\d{4}$", "24", Value::Null).0, Incorrect);
    }

    #[test]
    fn a_reply_without_a_decision_is_unparsed_with_its_cause() {
        let flaw = |reply: Reply| judge(&labelled(""), &reply, Some(&json!("a"))).flaw;
        assert_eq!(flaw(reply("a")), Some(Flaw::NotJson));
        assert_eq!(flaw(reply(r#"{"other": "a"}"#)), Some(Flaw::NoDecision));
        let cut = Reply { flaw: Some(Flaw::CutOff), ..reply(r#"{"label": "a"}"#) };
        assert_eq!(flaw(cut), Some(Flaw::CutOff));
    }

    #[test]
    fn with_nothing_to_judge_against_a_reply_is_only_recorded() {
        assert_eq!(judge(&plain(""), &reply("hello"), None).grade, Recorded);
        assert_eq!(judge(&plain(""), &reply(""), None).grade, Recorded);
    }
}
