//! What a model said, and how to find the answer in it.

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Map, Value};

use super::call::Tokens;
use crate::{
    dataset::literal,
    model::{tool::ToolCall, trace::Trace},
    text::without_half_characters,
};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reply {
    pub text: String,
    /// What the model thought on the way. It is kept, and never judged.
    pub reasoning: Option<String>,
    /// Set when the provider says that the text is no whole answer.
    pub flaw: Option<Flaw>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tool_calls: Vec<ToolCall>,
    /// With tool calls: what the provider wants back in the next turn, untouched, such as its
    /// signed reasoning. Only the protocol that wrote it can read it.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub verbatim: Value,
    /// The model that it says it is from, which is often a dated snapshot of the one asked for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    /// An agent's steps.
    #[serde(default, skip_serializing_if = "Trace::is_empty")]
    pub trace: Trace,
}

crate::words! {
    /// Why a reply gives no decision. The prompt is answerable for each, so each scores as wrong.
    pub enum Flaw {
        CutOff = "cut_off",
        Refused = "refused",
        /// The request did not fit the model's context window.
        TooLong = "too_long",
        Empty = "empty",
        NotJson = "not_json",
        NoDecision = "no_decision",
        NotAllowed = "not_allowed",
        NotANumber = "not_a_number",
        NoMatch = "no_match",
    }
}

impl Flaw {
    /// What to do if it is common.
    pub fn remedy(self) -> &'static str {
        match self {
            Self::CutOff => {
                "raise model.max_output_tokens, which thinking counts against, or lower \
                 model.reasoning_effort"
            }
            Self::Refused => "reword the prompt, or see to the provider's content filter",
            Self::TooLong => "shorten the prompt or the rows, or lower model.max_output_tokens",
            Self::Empty => "if the model reasons, raise model.max_output_tokens",
            Self::NotJson | Self::NoDecision => {
                "the server may ignore the schema; use one that enforces it, or remove output.field"
            }
            Self::NotAllowed => "name the allowed answers in the prompt, or set output.field",
            Self::NotANumber => "ask for the number after \"Answer:\", or set output.field",
            Self::NoMatch => "ask in the prompt for the form that output.pattern expects",
        }
    }
}

impl Reply {
    /// Why it ended, in OpenAI's words.
    pub fn finish_reason(&self) -> &'static str {
        match self.flaw {
            Some(Flaw::CutOff) => "length",
            Some(Flaw::Refused) => "content_filter",
            _ if !self.tool_calls.is_empty() => "tool_calls",
            _ => "stop",
        }
    }

    /// Whether its cap on output went on thinking, and left no room for the answer.
    pub fn has_run_out_thinking(&self, tokens: Tokens) -> bool {
        let has_thought =
            tokens.reasoning > 0 || self.reasoning.is_some() || self.text.trim().is_empty();
        self.flaw == Some(Flaw::CutOff) && has_thought
    }

    /// Sets apart a leading reasoning block, whose opening tag some servers leave out.
    pub fn new(text: String, reasoning: Option<String>, flaw: Option<Flaw>) -> Self {
        let trimmed = text.trim();
        let is_json = trimmed.starts_with('{') && trimmed.ends_with('}');
        let (thought, answer, flaw) = match trimmed.split_once("</think>") {
            Some((thought, answer)) if !is_json => (thought, answer.trim_start(), flaw),
            None if trimmed.starts_with("<think>") => (trimmed, "", flaw.or(Some(Flaw::CutOff))),
            _ => {
                let reasoning = reasoning.filter(|it| !it.is_empty());
                return Self { text, reasoning, flaw, ..Self::default() };
            }
        };
        let thought = thought.trim_start_matches("<think>").trim().to_owned();
        let reasoning = reasoning.into_iter().chain([thought]).find(|it| !it.is_empty());
        Self { text: answer.into(), reasoning, flaw, ..Self::default() }
    }

    pub fn answer(&self) -> Result<&str, Flaw> {
        match (self.flaw, self.text.trim()) {
            (Some(flaw), _) => Err(flaw),
            (None, "") => Err(Flaw::Empty),
            (None, answer) => Ok(answer),
        }
    }

    /// The JSON object in the answer.
    pub fn object(&self) -> Result<Map<String, Value>, Flaw> {
        embedded(self.answer()?, ['{', '}']).ok_or(Flaw::NotJson)
    }
}

/// The JSON object or list in a text, whichever opens first. It may be as Python prints it.
pub fn json_in(text: &str) -> Option<Value> {
    let object = || embedded(text, ['{', '}']).map(Value::Object);
    let list = || embedded(text, ['[', ']']).map(Value::Array);
    let found = match text.chars().find(|mark| ['{', '['].contains(mark))? {
        '{' => object(),
        _ => list().or_else(object),
    };
    found.or_else(|| literal::parse(text))
}

/// All of the text, else its first fenced block, else from the first bracket to the last, else to its
/// partner. Trailing commas and raw line breaks are mended.
fn embedded<T: DeserializeOwned>(text: &str, [open, close]: [char; 2]) -> Option<T> {
    let text = &*without_half_characters(text);
    let parse =
        |json: &str| serde_json::from_str(json).or_else(|_| serde_json::from_str(&mend(json))).ok();
    let bracketed = |text: &str| parse(text.get(text.find(open)?..=text.rfind(close)?)?);
    let first =
        || serde_json::Deserializer::from_str(&text[text.find(open)?..]).into_iter().next()?.ok();
    parse(text)
        .or_else(|| bracketed(text.split("```").nth(1)?))
        .or_else(|| bracketed(text))
        .or_else(first)
}

/// Mends only what has one possible meaning. General repair libraries also close what was cut
/// off, which would pass half a prompt for a whole one.
fn mend(json: &str) -> String {
    let mut mended = String::with_capacity(json.len());
    let (mut in_string, mut escaped) = (false, false);
    for (at, c) in json.char_indices() {
        match c {
            '\0'..='\x1f' if in_string => mended += &format!("\\u{:04x}", u32::from(c)),
            ',' if !in_string && json[at + 1..].trim_start().starts_with(['}', ']']) => {}
            _ => mended.push(c),
        }
        in_string ^= c == '"' && !escaped;
        escaped = in_string && c == '\\' && !escaped;
    }
    mended
}

#[cfg(test)]
pub(crate) mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    pub fn reply(text: &str) -> Reply {
        Reply::new(text.into(), None, None)
    }

    #[test]
    fn reasoning_is_not_part_of_the_answer() {
        assert_eq!(reply("<think>maybe spam</think>\nham").answer(), Ok("ham"));
        assert_eq!(reply("<think>maybe spam</think>ham").reasoning.as_deref(), Some("maybe spam"));
        assert_eq!(reply("maybe spam</think>ham").answer(), Ok("ham"));
        assert_eq!(reply("<think>maybe spam").answer(), Err(Flaw::CutOff));
        assert_eq!(reply("<think>hm</think> ").answer(), Err(Flaw::Empty));
    }

    #[test]
    fn json_is_found_wherever_a_model_puts_it() {
        for text in [
            r#"{"a": "x\ny"}"#,
            "Use {braces}:\n```json\n{\"a\": \"x\\ny\"}\n```\nDone {ok}.",
            r#"Sure! {"a": "x\ny"} Anything else?"#,
            r#"Here: {"a": "x\ny"} {smile}"#,
            "{\"a\": \"x\ny\",\n}",
        ] {
            assert_eq!(json!(reply(text).object().unwrap()), json!({"a": "x\ny"}), "{text}");
        }
    }

    #[test]
    fn half_an_object_is_not_completed() {
        assert_eq!(reply(r#"{"prompt": "Classify the"#).object(), Err(Flaw::NotJson));
        assert_eq!(reply("} {").object(), Err(Flaw::NotJson));
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_string_survives_a_fence_and_a_trailing_comma(
            text in r#"(```|,\}|, \]|"|\\|\n|\{|a|é){0,10}"#,
        ) {
            let wrapped = format!("```json\n{{\"a\": {},}}\n```", json!(text));
            prop_assert_eq!(json!(reply(&wrapped).object().unwrap()), json!({"a": text}));
        }
    }
}
