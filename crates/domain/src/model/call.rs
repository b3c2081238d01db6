//! One exchange with a model, and its record.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use uuid::Uuid;

use super::tool::Turn;
use crate::{
    dataset::image::Image,
    digest::{Digest, to_json},
    id::{CallId, Fingerprint},
    model::{Model, reply::Reply, tool::Tooling},
    money::dollars,
    text::estimate_tokens,
};

crate::words! {
    pub enum Speaker {
        System = "system",
        User = "user",
        Assistant = "assistant",
    }
}

/// What an image is taken to cost, before the provider has said.
const TOKENS_AN_IMAGE: u64 = 1_000;
/// The shortest prefix that any provider caches.
pub const CACHEABLE_TOKENS: u64 = 512;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Message {
    pub role: Speaker,
    pub content: String,
    /// The images, each with the byte of `content` that it stands before.
    pub images: Vec<(usize, Image)>,
    /// Set if this is an earlier turn of the assistant's that called tools. `content` then only
    /// tells of it.
    pub tool_turn: Option<Box<Turn>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Segment<'a> {
    Text(&'a str),
    Image(&'a Image),
}

impl Message {
    pub fn system(content: impl Into<String>) -> Self {
        Self { role: Speaker::System, ..Self::user(content) }
    }

    pub fn user(content: impl Into<String>) -> Self {
        Self { role: Speaker::User, content: content.into(), images: Vec::new(), tool_turn: None }
    }

    pub fn assistant(content: impl Into<String>) -> Self {
        Self { role: Speaker::Assistant, ..Self::user(content) }
    }

    /// Text and images in their order. Blank text beside an image is left out, as providers refuse it.
    pub fn parts(&self) -> Vec<Segment<'_>> {
        let (mut parts, mut done) = (Vec::new(), 0);
        for (at, image) in &self.images {
            parts.extend([Segment::Text(&self.content[done..*at]), Segment::Image(image)]);
            done = *at;
        }
        parts.push(Segment::Text(&self.content[done..]));
        let is_blank =
            |part: &Segment| matches!(part, Segment::Text(text) if text.trim().is_empty());
        parts.retain(|part| self.images.is_empty() || !is_blank(part));
        parts
    }

    pub fn estimated_tokens(&self) -> u64 {
        estimate_tokens(self.content.chars().count()) + TOKENS_AN_IMAGE * self.images.len() as u64
    }
}

/// What is asked of a model, in no provider's protocol. It holds no run id, time or cost.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Request {
    pub messages: Vec<Message>,
    /// The JSON Schema of the reply.
    pub schema: Option<Value>,
    pub tooling: Tooling,
    /// Takes the place of the model's own cap.
    pub max_output_tokens: Option<u32>,
    /// How long the answer may be, for a [cap](super::cap) that is sent only where one is needed.
    pub answer_tokens: Option<u32>,
    /// If the other rows' requests start alike: all messages but the last, and this many bytes of
    /// the last. That is what a provider can cache.
    pub shared_bytes: Option<usize>,
    /// So many messages ahead of the last are this row's own, and are not shared after all.
    pub own_turns: usize,
    /// It asks for the embedding of each message, and for no answer.
    pub embeds: bool,
    /// What a program is sent, in place of all the above.
    pub payload: Option<Value>,
    /// Tells an agent where to call the job's model. It differs from call to call, and is no part of
    /// the fingerprint.
    pub proxy: Option<Box<Value>>,
    /// Is not sent. It keeps a repetition from being answered with another's reply.
    pub repetition: u32,
}

impl Request {
    pub fn output_cap(&self, model: &Model) -> Option<u32> {
        self.max_output_tokens.or(model.max_output_tokens)
    }

    pub fn estimated_tokens(&self) -> u64 {
        self.messages.iter().map(Message::estimated_tokens).sum::<u64>()
            + estimate_tokens(self.tooling.text().len())
    }

    pub fn images(&self) -> impl Iterator<Item = &Image> {
        self.messages.iter().flat_map(|message| &message.images).map(|(_, image)| image)
    }

    /// Covers all that can change the reply, and nothing that cannot.
    pub fn fingerprint(&self, model: &Model) -> Fingerprint {
        let settings = to_json(&(
            model.behaviour(),
            self.max_output_tokens,
            &self.schema,
            &self.payload,
            self.repetition,
        ));
        let kind = if self.embeds { "embeddings".into() } else { self.tooling.text() };
        Fingerprint(digest(&self.messages).with(settings.to_string() + &kind).uuid())
    }

    /// Names what other requests have in common with this one, if that is long enough to cache.
    pub fn cacheable_prefix(&self) -> Option<Uuid> {
        let (last, earlier) = self.messages.split_last()?;
        let earlier = earlier.get(..earlier.len().checked_sub(self.own_turns)?)?;
        let lead = last.content.get(..self.shared_bytes?)?;
        let tokens = earlier.iter().map(Message::estimated_tokens).sum::<u64>();
        let tokens = tokens + estimate_tokens(lead.chars().count());
        (tokens >= CACHEABLE_TOKENS).then(|| digest(earlier).with(lead).uuid())
    }
}

fn digest(messages: &[Message]) -> Digest {
    let mut digest = Digest::default();
    for Message { role, content, images, .. } in messages {
        digest.add(role.as_str());
        digest.add(content);
        images.iter().for_each(|(at, image)| digest.add(format!("{at} {image}")));
    }
    digest
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tokens {
    /// All of the request, cached or not.
    pub input: u64,
    pub output: u64,
    /// The part of `output` that the model spent on thinking, where the provider says.
    pub reasoning: u64,
    /// The parts of `input` that were read from the provider's cache, and written to it.
    pub cache_read: u64,
    pub cache_write: u64,
    /// The provider reported none, so they were counted from characters, or taken at their bound.
    pub estimated: bool,
}

impl Tokens {
    /// A larger count is a server's fault, and sums of such would overflow.
    pub fn is_believable(&self) -> bool {
        let counts = [self.input, self.output, self.reasoning, self.cache_read, self.cache_write];
        counts.iter().all(|&count| count <= 1_000_000_000)
    }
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
    pub account: Account,
    /// The name of the model or program.
    pub model: String,
    /// Absent if none came, although the provider may have charged for one.
    pub reply: Option<Reply>,
    /// False if a step that is repeated must ask again, as after a verdict that was unreadable.
    pub is_replayable: bool,
    pub tokens: Tokens,
    /// In billionths of a dollar. Unknown if a price is.
    pub cost: Option<u64>,
    /// The most that it was to cost, if that was reserved.
    pub reserved: Option<u64>,
    pub latency_ms: u32,
    /// It was part of a provider's batch, and so has no latency.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_batched: bool,
}

impl Call {
    pub fn overran(&self) -> bool {
        self.cost.zip(self.reserved).is_some_and(|(cost, reserved)| cost > reserved)
    }
}

/// What calls have used, summed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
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
    /// The calls that brought no reply, and were booked at their maximum.
    pub unanswered_calls: u64,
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
            unanswered_calls: call.reply.is_none().into(),
        }
    }

    /// An unknown price gives an unknown cost, never zero.
    pub fn cost_usd(&self) -> Option<f64> {
        (self.unpriced_calls == 0).then(|| dollars(self.cost))
    }

    fn combine(&mut self, other: Self, with: fn(u64, u64) -> u64) {
        *self = Self {
            calls: with(self.calls, other.calls),
            reused: with(self.reused, other.reused),
            input_tokens: with(self.input_tokens, other.input_tokens),
            output_tokens: with(self.output_tokens, other.output_tokens),
            cost: with(self.cost, other.cost),
            unpriced_calls: with(self.unpriced_calls, other.unpriced_calls),
            estimated_calls: with(self.estimated_calls, other.estimated_calls),
            unanswered_calls: with(self.unanswered_calls, other.unanswered_calls),
        };
    }
}

impl std::ops::AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.combine(other, u64::saturating_add);
    }
}

impl std::ops::SubAssign for Usage {
    fn sub_assign(&mut self, other: Self) {
        self.combine(other, u64::saturating_sub);
    }
}

impl std::iter::Sum for Usage {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        let mut sum = Self::default();
        parts.for_each(|part| sum += part);
        sum
    }
}

/// What a call is booked under.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Account {
    /// Who was called: `model`, `agent`, `optimizer`, `judge[NAME]` or a seat.
    pub role: String,
    /// What for: the part of the split that was measured, or the kind of task.
    pub phase: String,
}
