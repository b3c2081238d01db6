//! Changes to a model's requests that its server demands, such as leaving out the temperature.
//!
//! A worker finds them with a [probe](Request::probe), which holds no row, so no row can bring one
//! about. The coordinator then [settles](Adaptations::settle) them for one role in one tree of runs.
//! From the first reply that is scored they stay as they are, so every cell of a comparison comes
//! from the same kind of request.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use uuid::Uuid;

use crate::{
    digest::Digest,
    id::RunId,
    model::{
        Model,
        call::{CACHEABLE_TOKENS, Message, Request},
        tool::Tooling,
    },
};

crate::words! {
    pub enum Adaptation {
        OtherCapName = "other_cap_name",
        NoCacheMarks = "no_cache_marks",
        NoTemperature = "no_temperature",
        NoSchema = "no_schema",
        NoJsonMode = "no_json_mode",
        Responses = "responses",
        NoThinking = "no_thinking",
        UsualEffort = "usual_effort",
        NoTools = "no_tools",
    }
}

impl Adaptation {
    /// Whether the model may answer otherwise with it, which makes it part of a call's identity.
    pub fn changes_replies(self) -> bool {
        !matches!(self, Self::OtherCapName | Self::NoCacheMarks)
    }

    /// What the user is told. It follows the model's name.
    pub fn notice(self) -> &'static str {
        match self {
            Self::OtherCapName => {
                "takes only the other of max_tokens and max_completion_tokens, so that is sent"
            }
            Self::NoCacheMarks => "refuses the marks for prompt caching, so none is sent",
            Self::NoTemperature => "refuses a temperature, so none is sent",
            Self::NoSchema => "refuses a JSON schema, so the format is asked for in words",
            Self::NoJsonMode => "refuses JSON mode, so no response format is sent",
            Self::Responses => "refuses these requests as chat, so the Responses API is used",
            Self::NoThinking => "takes tools only without thinking, so reasoning_effort is none",
            Self::UsualEffort => "refuses to think less, so no reasoning_effort is sent",
            Self::NoTools => "refuses tools, so it is sent all of the evidence to read",
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Adaptations(BTreeSet<Adaptation>);

/// A worker's proposal of the adaptations for one role of a tree.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AdaptationProposal {
    pub root: RunId,
    /// The role as in the ledger: `model`, `optimizer`, `judge[NAME]` or a seat.
    pub role: String,
    /// The role's replies become scores.
    pub is_scored: bool,
    /// The model's name, for the run's warnings.
    pub model: String,
    /// See [`Model::adaptation_key`].
    pub key: Uuid,
    pub adaptations: Adaptations,
}

impl Adaptations {
    pub fn has(&self, adaptation: Adaptation) -> bool {
        self.0.contains(&adaptation)
    }

    pub fn iter(&self) -> impl Iterator<Item = Adaptation> {
        self.0.iter().copied()
    }

    pub fn with(&self, adaptation: Adaptation) -> Self {
        self.iter().chain([adaptation]).collect()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The adaptations that are part of a call's identity.
    pub fn that_change_replies(&self) -> Self {
        self.iter().filter(|adaptation| adaptation.changes_replies()).collect()
    }

    /// What a role has after a proposal, given what it had been `settled` on. The first proposal
    /// for a scored role stands, and later ones can add only what changes no reply. An optimizer's
    /// replies are never compared, so it can go on adapting.
    pub fn settle(settled: Option<&Self>, proposal: &AdaptationProposal) -> Self {
        let is_open = settled.is_none() || !proposal.is_scored;
        let added = proposal.adaptations.iter().filter(|new| is_open || !new.changes_replies());
        settled.into_iter().flat_map(Self::iter).chain(added).collect()
    }
}

impl FromIterator<Adaptation> for Adaptations {
    fn from_iter<I: IntoIterator<Item = Adaptation>>(adaptations: I) -> Self {
        Self(adaptations.into_iter().collect())
    }
}

impl Model {
    pub fn adapted(&self, adaptations: Adaptations) -> Self {
        Self { adaptations, ..self.clone() }
    }

    /// The model as its job has it, before any adaptation.
    pub fn unadapted(&self) -> Self {
        self.adapted(Adaptations::default())
    }

    /// Equal for requests that a server would refuse alike. A new run starts from the adaptations
    /// that the project last settled under this key, and so finds the replies stored with them.
    pub fn adaptation_key(&self, schema: Option<&Value>) -> Uuid {
        Digest::of(&(self.unadapted().behaviour(), schema)).uuid()
    }
}

impl Request {
    /// A request with this one's parameters and none of its text. If a server refuses that too,
    /// the fault is the job's and no row's.
    pub fn probe(&self) -> Self {
        // Marks for caching are sent only with a long prompt.
        let is_long = self.estimated_tokens() >= CACHEABLE_TOKENS;
        self.probe_of(if is_long { CACHEABLE_TOKENS } else { 0 })
    }

    pub fn shortest_probe(&self) -> Self {
        self.probe_of(0)
    }

    fn probe_of(&self, tokens: u64) -> Self {
        // JSON mode is refused unless the word is in the prompt.
        const QUESTION: &str = "Reply with the shortest json object that you may.";
        const FILLER: &str = "This is a test. ";
        let lead = FILLER.repeat(4 * tokens as usize / FILLER.len());
        Self {
            shared_bytes: self.shared_bytes.map(|_| lead.len()),
            messages: vec![Message::user(lead + QUESTION)],
            tooling: Tooling { turns: Vec::new(), ..self.tooling.clone() },
            repetition: 0,
            own_turns: 0,
            ..self.clone()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{Adaptation::*, *};

    #[test]
    fn once_rows_are_scored_only_what_changes_no_reply_is_added() {
        let settle = |settled: Option<&[Adaptation]>, is_scored| {
            let proposal = AdaptationProposal {
                root: RunId(Uuid::nil()),
                role: String::new(),
                is_scored,
                model: String::new(),
                key: Uuid::nil(),
                adaptations: Adaptations::from_iter([NoCacheMarks, NoSchema]),
            };
            let settled = settled.map(|settled| settled.iter().copied().collect());
            Vec::from_iter(Adaptations::settle(settled.as_ref(), &proposal).iter())
        };
        assert_eq!(settle(None, true), [NoCacheMarks, NoSchema]);
        assert_eq!(settle(Some(&[]), true), [NoCacheMarks]);
        assert_eq!(settle(Some(&[NoTemperature]), true), [NoCacheMarks, NoTemperature]);
        assert_eq!(settle(Some(&[NoTemperature]), false), [NoCacheMarks, NoTemperature, NoSchema]);
    }
}
