//! What a fusion is asked, frozen before its first call.

use std::collections::BTreeSet;

use lathe_domain::{invalid::Invalid, text::clip};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{Capability, Profile};

pub const MAX_DOCUMENTS: usize = 2_000;
pub const MAX_DOCUMENT_BYTES: usize = 1 << 20;
/// With the question and its context, this fits one gRPC message.
pub const MAX_EVIDENCE_BYTES: usize = 3 << 20;
const MAX_NAME_BYTES: usize = 250;
/// Tools find the rest.
const NAMES_SHOWN: usize = 100;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Input {
    pub profile: Profile,
    pub capability: Capability,
    pub question: String,
    pub context: Option<String>,
    pub evidence: Vec<Document>,
    /// The names of what was passed over when the evidence was gathered.
    pub left_out: Vec<String>,
    /// The JSON Schema of the drafts and the merge, if they are not plain text.
    pub schema: Option<Value>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Document {
    pub name: String,
    pub text: String,
}

impl Input {
    pub fn brainstorm(question: impl Into<String>) -> Self {
        Self {
            profile: Profile::Brainstorm,
            capability: Capability::Reason,
            question: question.into(),
            context: None,
            evidence: Vec::new(),
            left_out: Vec::new(),
            schema: None,
        }
    }

    pub fn validate(question: impl Into<String>, evidence: Vec<Document>) -> Self {
        let (profile, capability) = (Profile::Validate, Capability::Inspect);
        Self { profile, capability, evidence, ..Self::brainstorm(question) }
    }

    pub fn check(&self) -> Result<(), Invalid> {
        let (field, message) = match (self.profile, self.capability, self.evidence.is_empty()) {
            _ if self.question.trim().is_empty() => ("question", "the question is blank; ask one"),
            (Profile::Validate, Capability::Reason, _) => {
                ("capability", "validate must read its evidence; use \"inspect\", or remove this")
            }
            (Profile::Validate, _, true) => {
                ("evidence", "validate needs the work to review; attach it with --evidence")
            }
            (_, Capability::Inspect, true) => {
                ("evidence", "there is nothing to inspect; attach it with --evidence")
            }
            _ => return self.check_evidence().map_err(|it| Invalid::new("evidence", it)),
        };
        Err(Invalid::new(field, message))
    }

    fn check_evidence(&self) -> Result<(), String> {
        if self.evidence.len() > MAX_DOCUMENTS {
            return Err(format!("attach at most {MAX_DOCUMENTS} documents"));
        }
        let (mut names, mut total) = (BTreeSet::new(), 0);
        for Document { name, text } in &self.evidence {
            total += text.len();
            let fault = if !(1..=MAX_NAME_BYTES).contains(&name.len()) {
                format!("needs a name of 1 to {MAX_NAME_BYTES} bytes")
            } else if !names.insert(name) {
                "is attached twice; give each document its own name".into()
            } else if text.contains('\0') {
                "is binary; attach only text".into()
            } else if text.len() > MAX_DOCUMENT_BYTES {
                format!("is larger than {} MiB; attach a part of it", MAX_DOCUMENT_BYTES >> 20)
            } else if total > MAX_EVIDENCE_BYTES {
                format!("takes the evidence past {} MiB; attach less", MAX_EVIDENCE_BYTES >> 20)
            } else {
                continue;
            };
            return Err(format!("\"{}\" {fault}", clip(name, MAX_NAME_BYTES)));
        }
        Ok(())
    }

    /// What every seat is shown beside the question. Without tools, that is all the evidence.
    pub(super) fn material(&self) -> Map<String, Value> {
        let evidence = match self.capability {
            Capability::Reason => self.evidence.iter().map(|it| json!(it)).collect(),
            Capability::Inspect => first_few(self.evidence.iter().map(|it| &it.name)),
        };
        let lists = [("evidence", evidence), ("left_out", first_few(self.left_out.iter()))];
        let lists = lists.into_iter().filter(|(_, list)| !list.is_empty());
        let context = self.context.iter().map(|context| ("context".into(), json!(context)));
        context.chain(lists.map(|(key, list)| (key.into(), list.into()))).collect()
    }
}

fn first_few<'a>(names: impl ExactSizeIterator<Item = &'a String>) -> Vec<Value> {
    let more = names.len().checked_sub(NAMES_SHOWN).filter(|more| *more > 0);
    let more = more.map(|more| json!(format!("(and {more} more)")));
    names.take(NAMES_SHOWN).map(|name| json!(name)).chain(more).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unusable_evidence_is_named() {
        let refusal = |documents: &[(&str, &str)]| {
            let document =
                |&(name, text): &(&str, &str)| Document { name: name.into(), text: text.into() };
            let input = Input::validate("Sound?", documents.iter().map(document).collect());
            input.check().unwrap_err().message
        };
        let full = &*"x".repeat(MAX_DOCUMENT_BYTES);
        assert!(refusal(&[("a", "1"), ("a", "2")]).starts_with("\"a\" is attached twice"));
        assert!(refusal(&[("a", ""), ("b", "\0")]).starts_with("\"b\" is binary"));
        assert!(refusal(&[("a", &format!("{full}x"))]).starts_with("\"a\" is larger"));
        let too_much = [("a", full), ("b", full), ("c", full), ("d", "x")];
        assert!(refusal(&too_much).starts_with("\"d\" takes the evidence past 3 MiB"));
    }
}
