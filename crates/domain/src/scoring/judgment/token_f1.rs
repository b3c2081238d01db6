//! The answer shares words with the expected one.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{About, Classes, Rule, Ruling, Settings};
use crate::{
    dataset::items,
    prompt::output::FieldType,
    scoring::{credit::Credit, find::stated},
    text::{fold, regex, shown},
};
use crate::{invalid::Invalid, model::reply::Flaw, prompt::Language};
use regex::Regex;
use std::{collections::HashMap, sync::LazyLock};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TokenF1;

impl Rule for TokenF1 {
    fn about() -> About {
        let summary =
            "It has the expected answer's words. The score is their F1, as SQuAD defines it.";
        About {
            field_type: Some(FieldType::String),
            gives_partial_credit: true,
            ..About::new(summary)
        }
    }

    fn parse(_: &Settings) -> Result<Self, Invalid> {
        Ok(Self)
    }

    fn judge(&self, answer: &Value, expected: &Value, _: &Classes) -> Result<Ruling, Flaw> {
        let (reply, accepted) =
            (shown(answer), Vec::from_iter(items(expected).iter().map(|it| tokens(&shown(it)))));
        let decision = stated(&reply).filter(|_| !accepted.contains(&tokens(&reply)));
        let given = tokens(decision.unwrap_or(&reply));
        let score = accepted.iter().map(|wanted| f1(&given, wanted)).fold(0.0, f64::max);
        let credit = Some(Credit { score: Some(score), ..Credit::default() });
        Ok(Ruling {
            is_right: accepted.contains(&given),
            decision: decision.map(Into::into),
            credit,
        })
    }

    fn class(&self, _: &Value) -> Option<String> {
        None
    }

    fn describe(&self, language: Language) -> String {
        language
            .pick(
                "An answer scores the F1 of its words against the expected value, or the best one \
                 of an expected list. So every extra word costs.",
                "得分是答案与期望值（期望值是列表时取最高的一项）在词语上的 F1，多余的词都会扣分。",
            )
            .into()
    }
}

/// SQuAD's: lower case, with no punctuation and no articles. Each Han character is a token too.
fn tokens(text: &str) -> Vec<String> {
    static ARTICLE: LazyLock<Regex> = LazyLock::new(|| regex(r"\b(?:a|an|the)\b|[。、]"));
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| regex(r"\p{Han}|[\S--\p{Han}]+"));
    let text = fold(text).replace(|letter: char| letter.is_ascii_punctuation(), "");
    TOKEN.find_iter(&ARTICLE.replace_all(&text, " ")).map(|token| token.as_str().into()).collect()
}

fn f1(given: &[String], wanted: &[String]) -> f64 {
    if given.is_empty() || wanted.is_empty() {
        return f64::from(given == wanted);
    }
    let mut counts = HashMap::<_, (u32, u32)>::new();
    given.iter().for_each(|token| counts.entry(token).or_default().0 += 1);
    wanted.iter().for_each(|token| counts.entry(token).or_default().1 += 1);
    let shared: u32 = counts.into_values().map(|(given, wanted)| given.min(wanted)).sum();
    2.0 * f64::from(shared) / (given.len() + wanted.len()) as f64
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::scoring::{cell::Grade::*, judgment::tests::*};

    #[test]
    fn the_best_of_the_expected_answers_counts() {
        let (rule, expected) =
            (&json!({"judge": "token_f1"}), json!(["Bob Russell", "Bobby Scott"]));
        assert_eq!(grade(rule, "The Bobby Scott!", expected.clone()), Correct);
        let partly = graded(rule, "Scott Joplin", expected);
        assert_eq!((partly.grade, partly.score()), (Incorrect, Some(0.5)));
    }
}
