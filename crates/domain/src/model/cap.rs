//! The cap on a reply's tokens, which a model's thinking counts against.

use crate::model::{Model, call::Request, provider::Provider};

/// The room for an answer where a cap is needed and nothing says how large.
pub const ANSWER_TOKENS: u32 = 4_096;
/// What is added to a cap of ours for a model that thinks.
pub const THINKING_TOKENS: u32 = 16_384;
/// The names under which a job's `extra_body` may hold a cap.
const CAP_NAMES: [&str; 3] = ["max_tokens", "max_completion_tokens", "max_output_tokens"];

/// A user's cap is sent as it is. One of ours is meant for the answer alone, so thinking gets room
/// on top: at once if the model is known to think, and otherwise in a second attempt.
///
/// That room is no part of a call's identity. A cap only cuts a reply short, so a whole reply is
/// the same under any, and setting a budget wastes no stored reply.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OutputCap {
    pub first: Option<u32>,
    /// For one more attempt, if thinking has used up the first.
    pub second: Option<u32>,
}

impl OutputCap {
    /// `needs_bound` says that the call's cost must have one, as under `budget.max_cost`.
    pub fn of(model: &Model, request: &Request, needs_bound: bool) -> Self {
        if request.embeds {
            return Self { first: None, second: None };
        }
        let is_needed =
            model.program.is_none() && (needs_bound || model.provider == Provider::Anthropic);
        if let Some(users) = model.users_cap() {
            let named = request.max_output_tokens.or(model.named_cap());
            return Self { first: named.or(is_needed.then_some(users)), second: None };
        }
        let named = request.output_cap(model);
        let window = model.context_window.unwrap_or(u32::MAX);
        let implied = request.answer_tokens.unwrap_or(ANSWER_TOKENS).min(window / 4);
        let Some(answer) = named.or(is_needed.then_some(implied)) else {
            return Self { first: None, second: None };
        };
        // The estimate of the input is rough, so it is doubled.
        let free = u64::from(window).saturating_sub(2 * request.estimated_tokens()) as u32;
        let roomy = answer.saturating_add(THINKING_TOKENS).min(free).max(answer);
        match model.thinks() {
            true => Self { first: Some(roomy), second: None },
            false => Self { first: Some(answer), second: (roomy > answer).then_some(roomy) },
        }
    }
}

impl Model {
    /// The cap that the user has set, under its own key or in `extra_body`.
    pub fn users_cap(&self) -> Option<u32> {
        let written = |name| self.extra_body.get(name)?.as_u64()?.try_into().ok();
        self.named_cap().or_else(|| CAP_NAMES.into_iter().find_map(written))
    }

    fn named_cap(&self) -> Option<u32> {
        self.max_output_tokens.filter(|_| !self.settings.has_default_cap)
    }
}
