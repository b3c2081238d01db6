//! Prompt caching, where a provider caches only up to a mark in the request.

use lathe_domain::model::{
    Model,
    adaptation::Adaptation,
    call::{CACHEABLE_TOKENS, Message, Request, Segment},
    catalog::Family,
    provider::Provider,
    tool::Turn,
};
use serde_json::Value;
use uuid::Uuid;

use super::Draft;

/// A message's parts, and which of them is the last that other requests share.
pub struct Content<'a> {
    pub message: &'a Message,
    pub parts: Vec<Segment<'a>>,
    pub mark: Option<usize>,
}

/// Names the request's shared prefix, if the provider is to write that to its cache at a charge.
pub fn prefix_to_write(model: &Model, request: &Request) -> Option<Uuid> {
    (may_cache(model, request) && takes_marks(model)).then(|| request.cacheable_prefix())?
}

fn may_cache(model: &Model, request: &Request) -> bool {
    model.settings.prompt_cache
        && !model.adaptations.has(Adaptation::NoCacheMarks)
        && request.estimated_tokens() >= CACHEABLE_TOKENS
}

/// The name of an Azure deployment need not say which model it is, so it is taken for a new one.
fn takes_marks(model: &Model) -> bool {
    match model.provider {
        Provider::Anthropic => true,
        Provider::Azure if !model.name.starts_with("gpt-") => true,
        Provider::Azure | Provider::OpenAi => Family::of(&model.name).caches_at_breakpoints,
    }
}

impl<'a> Draft<'a> {
    /// Whether the body holds anything about caching.
    pub fn has_cache_marks(&self) -> bool {
        self.cache_key().is_some() || self.caches_explicitly() || self.writes_prefix()
    }

    fn writes_prefix(&self) -> bool {
        prefix_to_write(self.model, self.request).is_some()
    }

    /// OpenAI would otherwise write the whole request at a surcharge, row and all, and nothing
    /// would read it. Only a conversation with tools does read its earlier turns.
    pub(super) fn caches_explicitly(&self) -> bool {
        self.model.provider != Provider::Anthropic
            && self.tools().is_empty()
            && may_cache(self.model, self.request)
            && takes_marks(self.model)
    }

    /// Sends like requests to the same machine, whose cache holds their prefix.
    pub(super) fn cache_key(&self) -> Option<Uuid> {
        let takes_key = match self.model.provider {
            Provider::Anthropic => false,
            Provider::Azure => true,
            Provider::OpenAi => self.is_for("api.openai.com") || takes_marks(self.model),
        };
        (takes_key && may_cache(self.model, self.request))
            .then(|| self.request.cacheable_prefix())?
    }

    /// Every message in parts, with the end of the shared prefix marked if it is to be written.
    ///
    /// That end is in the last message, which is split there. Providers refuse a blank part, so if
    /// either side would be one, the mark goes at the end of the last earlier message that
    /// `can_bear` it.
    pub(super) fn contents(&self, can_bear: impl Fn(&Message) -> bool) -> Vec<Content<'a>> {
        let whole = |message: &'a Message| Content { message, parts: message.parts(), mark: None };
        let mut contents: Vec<_> = self.request.messages.iter().map(whole).collect();
        let Some((last, earlier)) = contents.split_last_mut().filter(|_| self.writes_prefix())
        else {
            return contents;
        };
        let halves = match last.parts.first() {
            Some(Segment::Text(text)) => {
                text.split_at_checked(self.request.shared_bytes.unwrap_or(0))
            }
            _ => None,
        };
        match halves.filter(|(lead, rest)| !lead.trim().is_empty() && !rest.trim().is_empty()) {
            Some((lead, rest)) => {
                last.parts.splice(..1, [lead, rest].map(Segment::Text));
                last.mark = Some(0);
            }
            None => {
                let shared = earlier.len() - self.request.own_turns;
                if let Some(bearer) =
                    earlier[..shared].iter_mut().rfind(|content| can_bear(content.message))
                {
                    bearer.mark = bearer.parts.len().checked_sub(1);
                }
            }
        }
        contents
    }
}

impl Content<'_> {
    /// One message, or the several that a protocol makes of a turn with tools.
    pub fn or_turn(
        &self,
        turn: impl Fn(&Turn) -> Vec<Value>,
        message: impl Fn(&Self) -> Value,
    ) -> Vec<Value> {
        self.message.tool_turn.as_deref().map_or_else(|| vec![message(self)], turn)
    }

    /// The content as a protocol has it. `part` writes one part, and `mark` is the member that
    /// marks one. Plain text goes as a string, which is all that some servers take.
    pub fn to_json(&self, part: impl Fn(Segment) -> Value, (key, mark): (&str, Value)) -> Value {
        if self.mark.is_none() && self.message.images.is_empty() {
            return self.message.content.as_str().into();
        }
        let mut parts: Vec<_> = self.parts.iter().copied().map(part).collect();
        if let Some(at) = self.mark {
            parts[at][key] = mark;
        }
        parts.into()
    }
}
