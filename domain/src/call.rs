//! One exchange with a model, and its record.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use uuid::Uuid;

use crate::{
    digest::{Digest, to_json},
    id::{CallId, Fingerprint},
    model::Model,
    reply::Reply,
    text::estimate_tokens,
};

crate::words! {
    pub enum Speaker {
        System = "system",
        User = "user",
        Assistant = "assistant",
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Message {
    pub role: Speaker,
    pub content: String,
}

impl Message {
    pub fn system(content: impl Into<String>) -> Self {
        Self { role: Speaker::System, content: content.into() }
    }

    pub fn user(content: impl Into<String>) -> Self {
        Self { role: Speaker::User, content: content.into() }
    }

    pub fn assistant(content: impl Into<String>) -> Self {
        Self { role: Speaker::Assistant, content: content.into() }
    }
}

/// What is asked of a model, in no provider's protocol. It holds no run id, time or cost.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Request {
    pub messages: Vec<Message>,
    /// The JSON Schema of the reply.
    pub schema: Option<Value>,
    /// Takes the place of the model's own cap.
    pub max_output_tokens: Option<u32>,
}

impl Request {
    pub fn output_cap(&self, model: &Model) -> Option<u32> {
        self.max_output_tokens.or(model.max_output_tokens)
    }

    pub fn estimated_tokens(&self) -> u64 {
        estimate_tokens(self.messages.iter().map(|message| message.content.chars().count()).sum())
    }

    /// Covers all that can change the reply, and nothing that cannot.
    pub fn fingerprint(&self, model: &Model) -> Fingerprint {
        let settings = (model.provider, model.temperature, self.output_cap(model), &self.schema);
        let mut digest = Digest::default().with(&model.url).with(&model.name);
        digest.add(to_json(&settings).to_string());
        for message in &self.messages {
            digest.add(message.role.as_str());
            digest.add(&message.content);
        }
        Fingerprint(digest.uuid())
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tokens {
    pub input: u64,
    pub output: u64,
    /// The provider reported none, so they were counted from characters.
    pub estimated: bool,
}

/// A paid call.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Call {
    /// The same whenever its step is repeated. The first reply recorded under it is the reply.
    pub id: CallId,
    /// Unique to this payment, so that a report that is delivered twice is booked once.
    pub receipt: Uuid,
    pub fingerprint: Fingerprint,
    /// The step that made it.
    pub key: String,
    pub reply: Reply,
    pub tokens: Tokens,
    /// In billionths of a dollar. Unknown if a price is.
    pub cost: Option<u64>,
    pub latency_ms: u32,
}

/// What calls have used, summed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    pub calls: u64,
    /// Replies taken from other runs, at no cost.
    pub reused: u64,
    pub input_tokens: u64,
    pub output_tokens: u64,
    /// In billionths of a dollar, over the priced calls.
    pub cost: u64,
    pub unpriced_calls: u64,
    pub estimated_calls: u64,
}

impl Usage {
    pub fn of(call: &Call) -> Self {
        Self {
            calls: 1,
            reused: 0,
            input_tokens: call.tokens.input,
            output_tokens: call.tokens.output,
            cost: call.cost.unwrap_or(0),
            unpriced_calls: call.cost.is_none().into(),
            estimated_calls: call.tokens.estimated.into(),
        }
    }

    /// An unknown price gives an unknown cost, never zero.
    pub fn cost_usd(&self) -> Option<f64> {
        (self.unpriced_calls == 0).then(|| self.cost as f64 / 1e9)
    }
}

impl std::ops::AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.calls += other.calls;
        self.reused += other.reused;
        self.input_tokens += other.input_tokens;
        self.output_tokens += other.output_tokens;
        self.cost = self.cost.saturating_add(other.cost);
        self.unpriced_calls += other.unpriced_calls;
        self.estimated_calls += other.estimated_calls;
    }
}
