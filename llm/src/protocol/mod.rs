//! Between a [`Request`] and each provider's JSON.

mod anthropic;
mod openai;
mod quirks;

use std::collections::HashMap;

use lathe_domain::{
    id::ImageId,
    model::{
        Model,
        call::{Request, Tokens},
        provider::Provider,
        reply::Reply,
        tool::ToolCall,
    },
    text::estimate_tokens,
};
pub use quirks::{Quirk, Quirks};
use serde_json::Value;

/// The shortest prefix that any provider caches.
const CACHEABLE_TOKENS: u64 = 512;

/// All that goes into one attempt's body.
pub struct Draft<'a> {
    pub model: &'a Model,
    pub request: &'a Request,
    pub quirks: Quirks,
    pub images: HashMap<ImageId, Inline>,
}

#[derive(Clone, Default)]
pub struct Inline {
    pub media_type: &'static str,
    pub base64: String,
}

pub trait Protocol: Sync {
    /// Those that every request needs, the key's among them.
    fn headers(&self, key: Option<&str>) -> Vec<(&'static str, String)>;

    fn body(&self, draft: &Draft) -> Value;

    /// `None` if the body holds an error, or no reply at all.
    fn reply(&self, body: &Value) -> Option<Reply>;

    /// `None` if the provider has not said.
    fn tokens(&self, usage: &Value) -> Option<Tokens>;

    /// The cap that a request is sent with.
    fn output_cap(&self, model: &Model, request: &Request) -> Option<u32> {
        request.output_cap(model)
    }

    /// What the provider counts against its limit on tokens a minute.
    fn counted(&self, tokens: Tokens, cap: u64) -> u64;

    /// Whether writing to the cache costs extra, so that one call should do it for all.
    fn charges_for_caching(&self) -> bool {
        false
    }
}

pub fn of(provider: Provider) -> &'static dyn Protocol {
    match provider {
        Provider::OpenAi => &openai::OpenAi { is_azure: false },
        Provider::Azure => &openai::OpenAi { is_azure: true },
        Provider::Anthropic => &anthropic::Anthropic,
    }
}

impl Draft<'_> {
    /// With the model's extra body merged in.
    pub fn body(&self) -> Value {
        let mut body = Value::Object(self.model.extra_body.clone());
        overlay(&mut body, of(self.model.provider).body(self));
        body
    }

    fn temperature(&self) -> Option<f64> {
        self.model.temperature.filter(|_| !self.quirks.has(Quirk::NoTemperature))
    }

    fn schema(&self) -> Option<&Value> {
        self.request.schema.as_ref().filter(|_| !self.quirks.has(Quirk::NoSchema))
    }

    fn inline(&self, id: &ImageId) -> Inline {
        self.images.get(id).cloned().unwrap_or_default()
    }
}

/// The name of the request's shared prefix, if that is to be cached.
pub fn cached_prefix(model: &Model, request: &Request) -> Option<uuid::Uuid> {
    let is_worth_a_look =
        model.settings.prompt_cache && request.estimated_tokens() >= CACHEABLE_TOKENS;
    let (name, tokens) = is_worth_a_look.then(|| request.shared_prefix())??;
    (tokens >= CACHEABLE_TOKENS).then_some(name)
}

/// Never zero, which would pass for a free call.
pub fn estimated_tokens(request: &Request, reply: &Reply) -> Tokens {
    let arguments = reply.tool_calls.iter().map(|call| &call.arguments);
    let said = reply.reasoning.iter().chain([&reply.text]).chain(arguments);
    let said = said.map(|text| text.chars().count());
    let (input, output) = (request.estimated_tokens(), estimate_tokens(said.sum()));
    Tokens { input, output, estimated: true, ..Tokens::default() }
}

/// Servers refuse a history whose arguments are no object, although their model wrote them.
fn arguments(call: &ToolCall) -> Value {
    Value::Object(serde_json::from_str(&call.arguments).unwrap_or_default())
}

fn overlay(under: &mut Value, over: Value) {
    match (under, over) {
        (Value::Object(under), Value::Object(over)) => {
            over.into_iter()
                .for_each(|(key, value)| overlay(under.entry(key).or_insert(Value::Null), value));
        }
        (under, over) => *under = over,
    }
}

/// Providers enforce only schemas that leave no part of the reply open.
fn is_closed(schema: &Value) -> bool {
    match schema["type"].as_str() {
        Some("object") => {
            schema["properties"].as_object().is_some_and(|it| it.values().all(is_closed))
        }
        Some("array") => is_closed(&schema["items"]),
        other => other.is_some(),
    }
}

/// The `field` of every block of this type, joined.
fn joined(blocks: &[Value], kind: &str, field: &str) -> String {
    blocks
        .iter()
        .filter(|block| block["type"] == kind)
        .filter_map(|block| block[field].as_str())
        .collect()
}
