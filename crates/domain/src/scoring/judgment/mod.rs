//! Judgments: the built-in rules for whether an answer is right.
//!
//! Each is a file of this folder that implements [`Rule`], and a line of the table below. The job
//! file, the gRPC enum, the reference page and what the optimizer is told all follow from those.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub use self::threshold::Operator;
use crate::{
    dataset::items,
    invalid::Invalid,
    model::{reply::Flaw, tool as tool_use},
    prompt::{Language, output::FieldType},
    scoring::{cell::Grade, credit::Credit, pattern::Pattern},
    text::{fold, shown},
};

/// Declares each rule's module, [`AnyRule`], and [`Kind`], which names a rule without its settings.
macro_rules! judgments {
    ($($word:literal => $module:ident::$rule:ident,)+) => {
        $(mod $module;)+

        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
        #[serde(tag = "judge")]
        enum AnyRule {
            $(#[serde(rename = $word)] $rule($module::$rule),)+
            /// None of these: the job's [judges](crate::scoring::judge) alone decide.
            #[serde(rename = "judges")]
            Judges,
        }

        crate::words! {
            pub enum Kind { $($rule = $word,)+ }
        }

        impl Kind {
            /// An error's field is a key of `[output]`.
            pub fn parse(self, settings: &Settings) -> Result<Judgment, Invalid> {
                let rule = match self {
                    $(Self::$rule => AnyRule::$rule($module::$rule::parse(settings)?),)+
                };
                Ok(Judgment { rule, pattern: settings.pattern.clone(), may_not_match: false })
            }

            pub fn about(self) -> About {
                match self { $(Self::$rule => $module::$rule::about(),)+ }
            }
        }

        impl Judgment {
    pub fn without_pattern(self) -> Self {
        Self { pattern: None, may_not_match: false, ..self }
    }

            /// `None` if judges alone decide.
            pub fn kind(&self) -> Option<Kind> {
                match self.rule { $(AnyRule::$rule(_) => Some(Kind::$rule),)+ AnyRule::Judges => None }
            }

            fn rule(&self) -> Option<&dyn Rule> {
                match &self.rule { $(AnyRule::$rule(rule) => Some(rule),)+ AnyRule::Judges => None }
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
    "set" => set::Set,
    "fields" => fields::Fields,
    "token_f1" => token_f1::TokenF1,
    "tool_call" => tool_call::ToolCall,
}

/// A rule, and how the part that it judges is cut out of an answer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Judgment {
    #[serde(flatten)]
    rule: AnyRule,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pattern: Option<Pattern>,
    /// The answer is a field of its own, which need not have the form that the pattern seeks.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    may_not_match: bool,
}

/// All that is particular to one judgment.
trait Rule {
    fn about() -> About
    where
        Self: Sized;

    fn parse(settings: &Settings) -> Result<Self, Invalid>
    where
        Self: Sized;

    /// `expected` is null if there is none. A flaw makes the cell unparsed.
    fn judge(&self, answer: &Value, expected: &Value, classes: &Classes) -> Result<Ruling, Flaw>;

    /// The rule in a sentence, for the optimizer and for `lathe init`.
    fn describe(&self, language: Language) -> String;

    /// What a model should answer for a row that expects this. A list means any of its items.
    fn ideal(&self, expected: &Value) -> Value {
        items(expected).first().cloned().unwrap_or_default()
    }

    /// Refuses an expected answer that the rule cannot read. The error completes "which …".
    fn check_expected(&self, _expected: &Value) -> Result<(), String> {
        Ok(())
    }

    /// The class of a row that expects this, if it has just one.
    fn class(&self, expected: &Value) -> Option<String> {
        match items(expected) {
            [only] if !only.is_object() => Some(fold(&shown(only))),
            _ => None,
        }
    }
}

/// The answers that a task is known to have: by its folded form, the usual spelling of each.
pub type Classes = BTreeMap<String, String>;

#[derive(Default)]
struct Ruling {
    is_right: bool,
    /// What the rule found in the answer, if it did not take all of it.
    decision: Option<String>,
    credit: Option<Credit>,
}

impl From<bool> for Ruling {
    fn from(is_right: bool) -> Self {
        Self { is_right, ..Self::default() }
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
    /// A row's expected answer can stand as the reply of a worked example.
    pub takes_examples: bool,
    /// The judgment enforces `output.values` itself, so they need no response schema.
    pub checks_values: bool,
    /// An answer can be partly right, so results are given as a score and not as accuracy.
    pub gives_partial_credit: bool,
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
            gives_partial_credit: false,
        }
    }
}

/// The keys of `[output]` that a judgment may read.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Settings {
    pub values: Vec<String>,
    pub threshold: Option<f64>,
    pub operator: Option<Operator>,
    pub tolerance: Option<f64>,
    pub pattern: Option<Pattern>,
    pub fields: BTreeMap<String, Judgment>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Graded {
    pub grade: Grade,
    pub decision: Option<String>,
    /// Why the cell is unparsed.
    pub flaw: Option<Flaw>,
    pub credit: Option<Credit>,
}

impl Graded {
    /// From 0 to 1, if there was something to judge against.
    pub fn score(&self) -> Option<f64> {
        self.grade.score(self.credit.as_ref())
    }
}

impl Default for Judgment {
    fn default() -> Self {
        Self { rule: AnyRule::ExactMatch(exact_match::ExactMatch), ..Self::JUDGES }
    }
}

impl Judgment {
    /// Leaves the scoring to the job's judges, which `CellRun::score` in the worker calls.
    pub const JUDGES: Self = Self { rule: AnyRule::Judges, pattern: None, may_not_match: false };

    /// Scores a version's answer to one row.
    pub fn grade(
        &self,
        answer: Result<Value, Flaw>,
        expected: Option<&Value>,
        classes: &Classes,
    ) -> Graded {
        let answer = answer.and_then(|answer| self.cut_answer(answer));
        let decision = answer.as_ref().ok().map(|answer| shown(answer).into_owned());
        let Some(rule) = self.rule() else {
            let grade = if answer.is_ok() { Grade::Recorded } else { Grade::Unparsed };
            return Graded { grade, decision, flaw: answer.err(), credit: None };
        };
        let wanted = expected.map(|expected| self.cut(expected)).unwrap_or_default();
        let ruling = answer.and_then(|answer| match &self.pattern {
            Some(pattern) if self.only_matches() => {
                Ok(pattern.last_match(&shown(&answer)).is_some().into())
            }
            _ => rule.judge(&answer, &wanted, classes),
        });
        let flaw = ruling.as_ref().err().copied();
        let (grade, found, credit) = match ruling {
            Ok(Ruling { is_right: true, decision, credit }) => (Grade::Correct, decision, credit),
            Ok(Ruling { decision, credit, .. }) => (Grade::Incorrect, decision, credit),
            Err(_) => {
                let nothing = rule.judge(&Value::Null, &wanted, classes).ok();
                (Grade::Unparsed, None, nothing.and_then(|ruling| Some(ruling.credit?.forfeited())))
            }
        };
        let graded = Graded { grade, decision: found.or(decision), flaw, credit };
        match expected.is_some() || !self.uses_expected() {
            true => graded,
            false => Graded { grade: Grade::Recorded, credit: None, ..graded },
        }
    }

    fn cut_answer(&self, answer: Value) -> Result<Value, Flaw> {
        // Only one rule asks whether a model that had tools left them unused.
        let answer = match tool_use::text_only(&answer) {
            Some(text) if self.kind() != Some(Kind::ToolCall) => text.into(),
            _ => answer,
        };
        let Some(pattern) = self.pattern.as_ref().filter(|_| !self.only_matches()) else {
            return Ok(answer);
        };
        let found = pattern.last_match(&shown(&answer)).map(Value::from);
        found.or(self.may_not_match.then_some(answer)).ok_or(Flaw::NoMatch)
    }

    /// The part of an expected answer that the pattern finds, or else all of it.
    pub fn cut(&self, expected: &Value) -> Value {
        match (&self.pattern, expected) {
            (Some(pattern), Value::String(text)) => pattern.last_match(text).unwrap_or(text).into(),
            (Some(_), Value::Array(items)) => items.iter().map(|item| self.cut(item)).collect(),
            _ => expected.clone(),
        }
    }

    /// The judge `regex` with no group asks only whether the answer matches.
    fn only_matches(&self) -> bool {
        self.kind() == Some(Kind::Regex) && self.pattern.as_ref().is_some_and(|it| !it.captures())
    }

    /// This judgment for a field of a JSON reply, which its pattern need not match.
    pub fn for_a_field(self) -> Self {
        Self { may_not_match: self.pattern.is_some() && self.kind() != Some(Kind::Regex), ..self }
    }

    /// Has the judge `fields` pass over these, which a reply holds and no row has an answer for.
    pub fn ignoring(mut self, paths: Vec<String>) -> Self {
        if let AnyRule::Fields(rule) = &mut self.rule {
            rule.ignored = paths;
        }
        self
    }

    /// The fields that have a rule of their own.
    pub fn ruled_fields(&self) -> Vec<&String> {
        if let AnyRule::Fields(rule) = &self.rule {
            rule.rules.keys().collect()
        } else {
            Vec::new()
        }
    }

    /// The judgment's name, as a job file spells it.
    pub fn name(&self) -> &'static str {
        self.kind().map_or("judges", Kind::as_str)
    }

    pub fn uses_expected(&self) -> bool {
        self.kind().is_some_and(|kind| kind != Kind::Threshold) && !self.only_matches()
    }

    pub fn takes_examples(&self) -> bool {
        let has_own_form = self.pattern.is_some() && !self.may_not_match;
        !has_own_form && self.kind().is_none_or(|kind| kind.about().takes_examples)
    }

    pub fn gives_partial_credit(&self) -> bool {
        self.kind().is_some_and(|kind| kind.about().gives_partial_credit)
    }

    /// What a model should answer for a row that expects this.
    pub fn ideal(&self, expected: &Value) -> Value {
        self.rule().map_or(expected.clone(), |rule| rule.ideal(&self.cut(expected)))
    }

    /// Scores an expected answer as if it were the reply, and refuses one that would not be right.
    /// The error completes "which …".
    pub fn check_expected(&self, expected: &Value) -> Result<(), String> {
        let Some(rule) = self.rule().filter(|_| self.uses_expected()) else { return Ok(()) };
        let expected = self.cut(expected);
        rule.check_expected(&expected)?;
        match rule.judge(&rule.ideal(&expected), &expected, &Classes::new()) {
            Ok(Ruling { is_right: true, .. }) => Ok(()),
            _ => Err(format!(
                "the judge \"{}\" would score as wrong even as the reply; correct the row, or \
                 choose another judge",
                self.name()
            )),
        }
    }

    /// The class of a row that expects this, if it has just one.
    pub fn class(&self, expected: &Value) -> Option<String> {
        self.rule().filter(|_| self.uses_expected())?.class(&self.cut(expected))
    }

    pub fn describe(&self, language: Language) -> String {
        let Some(rule) = self.rule() else {
            return language
                .pick(
                    "Judges score each output from 0 to 1, and note what held it back.",
                    "评审为每条输出打 0 到 1 的分，并说明扣分原因。",
                )
                .into();
        };
        let rule = rule.describe(language);
        match self.pattern.as_ref().filter(|_| !self.may_not_match).map(|pattern| json!(pattern)) {
            None => rule,
            Some(pattern) if self.only_matches() => language.pick(
                format!("An answer is right if the regular expression {pattern} matches it."),
                format!("答案能被正则表达式 {pattern} 匹配即为正确。"),
            ),
            Some(pattern) => language.pick(
                format!(
                    "The answer is what the last match of the regular expression {pattern} \
                     captures. {rule}"
                ),
                format!("正则表达式 {pattern} 最后一次匹配所捕获的内容即为答案。{rule}"),
            ),
        }
    }
}

fn needs(what: &str) -> Invalid {
    Invalid::new("judge", format!("this judge needs {what}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A judgment from its stored form.
    pub fn judgment(stored: Value) -> Judgment {
        serde_json::from_value(stored).unwrap()
    }

    /// An `expected` of null is none.
    pub fn graded(stored: &Value, answer: impl Into<Value>, expected: impl Into<Value>) -> Graded {
        let expected = Some(expected.into()).filter(|expected| !expected.is_null());
        judgment(stored.clone()).grade(Ok(answer.into()), expected.as_ref(), &Classes::new())
    }

    pub fn grade(stored: &Value, answer: impl Into<Value>, expected: impl Into<Value>) -> Grade {
        graded(stored, answer, expected).grade
    }

    #[test]
    fn a_flaw_is_unparsed_unless_there_is_nothing_to_judge_against() {
        let graded =
            |answer, expected| Judgment::default().grade(answer, expected, &Classes::new());
        let (label, object) = (json!("a"), json!({"a": 1, "b": null}));
        assert_eq!(graded(Err(Flaw::CutOff), Some(&label)).grade, Grade::Unparsed);
        assert_eq!(graded(Err(Flaw::CutOff), None).grade, Grade::Recorded);
        assert_eq!(graded(Ok(json!("hello")), None).grade, Grade::Recorded);
        let credit = graded(Err(Flaw::CutOff), Some(&object)).credit.unwrap();
        assert_eq!(
            (credit.score, credit.remark()),
            (Some(0.0), Some("a: missed; b: wrong".into()))
        );
    }

    #[test]
    fn a_pattern_cuts_both_sides_under_any_rule() {
        let rule = &json!({"judge": "numeric", "tolerance": 0.0, "pattern": "#### (.+)"});
        assert_eq!(json!(judgment(rule.clone())), *rule);
        assert_eq!(grade(rule, "4 boxes of 250\n#### 1000", "1,000"), Grade::Correct);
        assert_eq!(grade(rule, "#### 18", "2 bags of 9.\n#### 18"), Grade::Correct);
        assert_eq!(graded(rule, "18", "18").flaw, Some(Flaw::NoMatch));
        assert_eq!(
            grade(&json!(judgment(rule.clone()).for_a_field()), 18, "#### 18"),
            Grade::Correct
        );
    }
}
