//! Judgments: the built-in rules for whether an answer is right.
//!
//! Each is a file of this folder that implements [`Rule`], and a line of the table below. The job
//! file, the gRPC enum, the reference page and what the optimizer is told all follow from those.

use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::threshold::Operator;
use crate::{
    invalid::Invalid,
    model::reply::Flaw,
    prompt::{Language, output::FieldType},
    scoring::cell::Grade,
    text::{fold, shown},
};

/// Declares each judgment's module, [`Judgment`], and [`Kind`], which names one without its settings.
macro_rules! judgments {
    ($($word:literal => $module:ident::$rule:ident,)+) => {
        $(pub mod $module;)+

        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
        #[serde(tag = "judge")]
        pub enum Judgment {
            $(#[serde(rename = $word)] $rule($module::$rule),)+
            /// None of these: the job's [judges](crate::scoring::judge) alone decide.
            #[serde(rename = "judges")]
            Judges,
        }

        crate::words! {
            pub enum Kind { $($rule = $word,)+ }
        }

        impl Kind {
            pub fn parse(self, settings: &Settings) -> Result<Judgment, Invalid> {
                match self { $(Self::$rule => $module::$rule::parse(settings).map(Judgment::$rule),)+ }
            }

            pub fn about(self) -> About {
                match self { $(Self::$rule => $module::$rule::about(),)+ }
            }
        }

        impl Judgment {
            pub fn kind(&self) -> Option<Kind> {
                match self { $(Self::$rule(_) => Some(Kind::$rule),)+ Self::Judges => None }
            }

            fn rule(&self) -> Option<&dyn Rule> {
                match self { $(Self::$rule(rule) => Some(rule),)+ Self::Judges => None }
            }
        }
    };
}

// The order gives the numbers of the gRPC enum, so a new one goes last. Then run `make generated`.
judgments! {
    "exact_match" => exact_match::ExactMatch,
    "contains" => contains::Contains,
    "equals" => equals::Equals,
    "enum_match" => enum_match::EnumMatch,
    "threshold" => threshold::Threshold,
    "numeric" => numeric::Numeric,
    "regex" => regex::Regex,
}

/// All that is particular to one judgment.
trait Rule {
    fn about() -> About
    where
        Self: Sized;

    /// An error's field is a key of `[output]`.
    fn parse(settings: &Settings) -> Result<Self, Invalid>
    where
        Self: Sized;

    /// `None` when there is nothing to judge against. A flaw makes the cell unparsed.
    fn is_right(&self, answer: &Value, expected: Option<&Value>) -> Result<Option<bool>, Flaw>;

    /// The rule in a sentence, for the optimizer.
    fn describe(&self, language: Language) -> String;

    fn uses_expected(&self) -> bool {
        true
    }

    /// Refuses an expected answer that no reply could match. The error completes "which …".
    fn check_expected(&self, _expected: &str) -> Result<(), &'static str> {
        Ok(())
    }

    /// The part of an answer that is judged.
    fn extract(&self, answer: Value) -> Result<Value, Flaw> {
        Ok(answer)
    }
}

/// What is known of a judgment whatever its settings.
pub struct About {
    /// When an answer is right, for the reference and the `.proto` file.
    pub summary: &'static str,
    /// The keys of `[output]` that are its alone.
    pub keys: &'static [&'static str],
    /// The type of the judged field, if that is not the expected answers' own.
    pub field_type: Option<FieldType>,
    /// A right answer is the expected one, so the allowed values must hold all of those.
    pub is_literal: bool,
    /// A reply of just the expected answer is right, so a row can serve as a worked example.
    pub takes_examples: bool,
    /// The judgment enforces `output.values` itself, so they need no response schema.
    pub checks_values: bool,
}

impl About {
    const fn new(summary: &'static str) -> Self {
        Self {
            summary,
            keys: &[],
            field_type: None,
            is_literal: false,
            takes_examples: true,
            checks_values: false,
        }
    }
}

/// The keys of `[output]` that a judgment may read.
#[derive(Clone, Debug, Default, Deserialize)]
pub struct Settings {
    pub values: Vec<String>,
    pub threshold: Option<f64>,
    pub operator: Option<Operator>,
    pub tolerance: Option<f64>,
    pub pattern: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Graded {
    pub grade: Grade,
    pub decision: Option<String>,
    /// Why the cell is unparsed.
    pub flaw: Option<Flaw>,
}

impl Default for Judgment {
    fn default() -> Self {
        Self::ExactMatch(exact_match::ExactMatch)
    }
}

impl Judgment {
    /// Scores a version's answer to one row.
    pub fn grade(&self, answer: Result<Value, Flaw>, expected: Option<&Value>) -> Graded {
        let (decision, is_right) = match self.rule() {
            Some(rule) => {
                let decision = answer.and_then(|answer| rule.extract(answer));
                let is_right = decision.as_ref().map_err(|&flaw| flaw);
                let is_right = is_right.and_then(|decision| rule.is_right(decision, expected));
                (decision, is_right)
            }
            None => (answer.clone(), answer.map(|_| None)),
        };
        let grade = match is_right {
            Ok(Some(true)) => Grade::Correct,
            Ok(Some(false)) => Grade::Incorrect,
            Err(_) if expected.is_some() || !self.uses_expected() => Grade::Unparsed,
            Ok(None) | Err(_) => Grade::Recorded,
        };
        let decision = decision.ok().map(|decision| shown(&decision).into_owned());
        Graded { grade, decision, flaw: is_right.err() }
    }

    /// The judgment's name, as a job file spells it.
    pub fn name(&self) -> &'static str {
        self.kind().map_or("judges", Kind::as_str)
    }

    pub fn uses_expected(&self) -> bool {
        self.rule().is_some_and(Rule::uses_expected)
    }

    pub fn check_expected(&self, expected: &str) -> Result<(), &'static str> {
        self.rule().map_or(Ok(()), |rule| rule.check_expected(expected))
    }

    /// The class of a row that expects this.
    pub fn class(&self, expected: &Value) -> Option<String> {
        self.uses_expected().then(|| folded(expected))
    }

    pub fn describe(&self, language: Language) -> String {
        match (self.rule(), language) {
            (Some(rule), _) => rule.describe(language),
            (None, Language::English) => {
                "There is no single right answer. Judges score each output \
                from 0 to 1, and note what held it back."
                    .into()
            }
            (None, Language::Chinese) => {
                "没有唯一的正确答案。评审为每条输出打 0 到 1 的分，并说明扣分原因。".into()
            }
        }
    }
}

fn folded(value: &Value) -> String {
    fold(&shown(value))
}

fn needs(what: &str) -> Invalid {
    Invalid::new("judge", format!("this judge needs {what}"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// An `expected` of null is none.
    pub fn grade(rule: &Judgment, answer: Value, expected: Value) -> (Grade, Option<Flaw>) {
        let graded = rule.grade(Ok(answer), Some(&expected).filter(|it| !it.is_null()));
        (graded.grade, graded.flaw)
    }

    #[test]
    fn a_flaw_is_unparsed_unless_there_is_nothing_to_judge_against() {
        let graded =
            |answer, expected: Option<&Value>| Judgment::default().grade(answer, expected).grade;
        assert_eq!(graded(Err(Flaw::CutOff), Some(&json!("a"))), Grade::Unparsed);
        assert_eq!(graded(Err(Flaw::CutOff), None), Grade::Recorded);
        assert_eq!(graded(Ok(json!("hello")), None), Grade::Recorded);
    }
}
