//! What a model said, and how to find the answer in it.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reply {
    pub text: String,
    /// Set when the provider says that the text is no whole answer.
    pub flaw: Option<Flaw>,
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
    }
}

impl Reply {
    /// The text without a leading reasoning block, whose opening tag some servers leave out.
    pub fn answer(&self) -> Result<&str, Flaw> {
        if let Some(flaw) = self.flaw {
            return Err(flaw);
        }
        let text = self.text.trim();
        let is_json = text.starts_with('{') && text.ends_with('}');
        let answer = match text.split_once("</think>") {
            Some((_, after)) if !is_json => after.trim(),
            None if text.starts_with("<think>") => return Err(Flaw::CutOff),
            _ => text,
        };
        if answer.is_empty() { Err(Flaw::Empty) } else { Ok(answer) }
    }

    /// The JSON object in the answer: all of it, else its first fenced block, else from the first
    /// brace to the last. Trailing commas and raw line breaks are mended.
    pub fn object(&self) -> Result<Map<String, Value>, Flaw> {
        let answer = self.answer()?;
        let parse = |text: &str| {
            serde_json::from_str(text).or_else(|_| serde_json::from_str(&mend(text))).ok()
        };
        let fenced = || braced(answer.split("```").nth(1)?);
        parse(answer)
            .or_else(|| parse(fenced()?))
            .or_else(|| parse(braced(answer)?))
            .ok_or(Flaw::NotJson)
    }
}

fn braced(text: &str) -> Option<&str> {
    text.get(text.find('{')?..=text.rfind('}')?)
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
        Reply { text: text.into(), flaw: None }
    }

    #[test]
    fn reasoning_is_not_part_of_the_answer() {
        assert_eq!(reply("<think>maybe spam</think>\nham").answer(), Ok("ham"));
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
