//! Asking the optimizer, and asking again with the fault named.

use lathe_domain::{
    digest::to_json,
    model::{
        call::{Message, Request},
        reply::Flaw,
    },
    prompt::Language,
    run::{Cause, Reason},
    text::clip,
};
use serde::Serialize;
use serde_json::Value;

use super::wording::render;
use crate::attempt::{Attempt, StepError};

/// Replies that one conversation may be refused.
const MAX_REFUSALS: u32 = 3;

/// What is wrong with a reply.
#[derive(Clone, Debug, PartialEq, Serialize, thiserror::Error)]
#[serde(tag = "kind", content = "about", rename_all = "snake_case")]
pub enum Objection {
    #[error("it was cut off by the output cap")]
    CutOff,
    #[error("it holds no JSON object")]
    NotJson,
    #[error("it lacks \"{0}\"")]
    Lacks(&'static str),
    #[error("the prompt echoes the request")]
    Echo,
    #[error("the prompt is unchanged")]
    Unchanged,
    #[error("the prompt has {chars} characters, and there is room for {limit}")]
    TooLong { chars: usize, limit: usize },
    #[error("{0}")]
    Oversized(String),
    #[error("the prompt lost the frozen passage {:?}", clip(.0, 80))]
    LostPassage(String),
    #[error("the prompt uses {}, which is no input", .0.join(", "))]
    ForeignPlaceholders(Vec<String>),
    #[error("the prompt has no placeholder")]
    NoPlaceholder,
    #[error("it cites the changes {}, which nobody suggested", .0.join(", "))]
    UnknownChanges(Vec<String>),
    #[error("it names none of the components {}", .0.join(", "))]
    NoComponent(Vec<String>),
    #[error("its output schema is unusable: {0}")]
    BadSchema(String),
}

/// Each resume after a failure earns one more conversation. The earlier ones replay from the
/// record, at no cost, so a reply that was good is never asked for again.
pub async fn converse<T>(
    attempt: &Attempt<'_>,
    topic: &str,
    language: Language,
    opening: &Request,
    read: impl Fn(&Value) -> Result<T, Objection>,
) -> Result<T, StepError> {
    let mut last = Objection::NotJson;
    for conversation in 0..=attempt.retries {
        let mut request = opening.clone();
        for refusals in 0..MAX_REFUSALS {
            let key = format!("{}/{topic}/{conversation}.{refusals}", attempt.key);
            let reply = attempt.ask(key, &request).await?.reply;
            last = match reply.object().map(|object| read(&object.into())) {
                Ok(Ok(result)) => return Ok(result),
                Ok(Err(objection)) => objection,
                Err(Flaw::CutOff) => Objection::CutOff,
                Err(_) => Objection::NotJson,
            };
            // Only the latest exchange is kept, so the conversation stays within its window.
            let [objection] = render(language, "objection", &to_json(&last), ["user"])?;
            let said = match last {
                _ if reply.text.trim().is_empty() => "…".into(),
                Objection::CutOff | Objection::NotJson => clip(&reply.text, 1_000),
                _ => reply.text,
            };
            request.messages.truncate(opening.messages.len());
            request.messages.extend([Message::assistant(said), Message::user(objection)]);
        }
    }
    let model = &attempt.model.name;
    let message =
        format!("{MAX_REFUSALS} replies of {model} were unusable, the last because {last}");
    Err(StepError::Failed(Cause::new(Reason::InvalidReply, message)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_objection_has_its_own_words_in_both_languages() {
        let names = || vec!["NAME".to_owned()];
        let objections = [
            Objection::CutOff,
            Objection::NotJson,
            Objection::Lacks("NAME"),
            Objection::Echo,
            Objection::Unchanged,
            Objection::TooLong { chars: 9, limit: 7 },
            Objection::ForeignPlaceholders(names()),
            Objection::LostPassage("NAME".into()),
            Objection::NoPlaceholder,
            Objection::UnknownChanges(names()),
            Objection::NoComponent(names()),
            Objection::BadSchema("NAME".into()),
        ];
        let mut seen = std::collections::HashSet::new();
        for (objection, &language) in
            objections.iter().flat_map(|it| Language::ALL.iter().map(move |l| (it, l)))
        {
            let [text] = render(language, "objection", &to_json(objection), ["user"]).unwrap();
            assert_eq!(text.contains("NAME"), objection.to_string().contains("NAME"), "{text}");
            assert!(seen.insert(text), "{objection} in {language}");
        }
    }
}
