//! Between a [`Request`] and each provider's JSON.

mod anthropic;
mod caching;
mod chat;
mod embeddings;
mod openai;
mod responses;
mod schema;

use std::collections::HashMap;

use lathe_domain::{
    dataset::image::Image,
    id::ImageId,
    model::{
        Model,
        adaptation::Adaptation,
        call::{Request, Tokens},
        cap::OutputCap,
        provider::{Api, Provider},
        reply::Reply,
        tool::{Tool, ToolCall},
    },
    text::estimate_tokens,
};
use serde_json::Value;

pub use self::caching::prefix_to_write;

/// All that goes into one attempt's body.
pub struct Draft<'a> {
    pub model: &'a Model,
    pub request: &'a Request,
    pub cap: Option<u32>,
    pub images: HashMap<ImageId, Inline>,
}

#[derive(Clone, Default)]
pub struct Inline {
    pub media_type: &'static str,
    pub base64: String,
}

pub trait Protocol: Sync {
    fn body(&self, draft: &Draft) -> Value;

    /// `None` if the body holds an error, or no reply at all.
    fn reply(&self, body: &Value) -> Option<Reply>;

    /// `None` if the provider has not said.
    fn tokens(&self, usage: &Value) -> Option<Tokens>;

    /// What the provider counts against its limit on tokens a minute. By default that is the whole
    /// cap, of which nothing is refunded.
    fn counted(&self, tokens: Tokens, cap: u64) -> u64 {
        tokens.input.saturating_add(tokens.output.max(cap))
    }
}

/// The headers that every request to the provider needs, the key's among them.
pub fn headers(provider: Provider, key: Option<&str>) -> Vec<(&'static str, String)> {
    let key = key.map(|key| match provider {
        Provider::OpenAi => ("authorization", format!("Bearer {key}")),
        Provider::Azure => ("api-key", key.into()),
        Provider::Anthropic => ("x-api-key", key.into()),
    });
    let version = ("anthropic-version", "2023-06-01".into());
    (provider == Provider::Anthropic).then_some(version).into_iter().chain(key).collect()
}

pub fn protocol(provider: Provider, api: Api) -> &'static dyn Protocol {
    match (provider, api) {
        (Provider::Anthropic, _) => &anthropic::Anthropic,
        (_, Api::Chat) => &chat::Chat,
        (_, Api::Responses) => &responses::Responses,
        (_, Api::Embeddings) => &embeddings::Embeddings,
    }
}

/// The body of a call's first attempt, less the bytes of its images. See [`OutputCap::of`].
pub fn first_body(model: &Model, request: &Request, needs_bound: bool) -> Value {
    let cap = OutputCap::of(model, request, needs_bound).first;
    Draft { model, request, cap, images: HashMap::new() }.body()
}

impl Draft<'_> {
    pub fn protocol(&self) -> &'static dyn Protocol {
        protocol(self.model.provider, self.model.api_for(self.request))
    }

    /// With the model's extra body merged in.
    pub fn body(&self) -> Value {
        let mut body = Value::Object(self.model.extra_body.clone());
        overlay(&mut body, self.protocol().body(self));
        body
    }

    /// The reply is to follow a schema that the provider cannot be sent.
    pub fn leaves_schema_out(&self) -> bool {
        let is_open = |schema| !schema::is_closed(schema);
        self.model.provider == Provider::Anthropic && self.schema().is_some_and(is_open)
    }

    fn is_adapted(&self, adaptation: Adaptation) -> bool {
        self.model.adaptations.has(adaptation)
    }

    fn temperature(&self) -> Option<f64> {
        self.model.temperature.filter(|_| !self.is_adapted(Adaptation::NoTemperature))
    }

    /// A schema that allows any object asks for no more than JSON mode.
    fn schema(&self) -> Option<&Value> {
        let schema = self.request.schema.as_ref().filter(|schema| !schema::is_any_object(schema));
        schema.filter(|_| !self.is_adapted(Adaptation::NoSchema))
    }

    fn tools(&self) -> &[Tool] {
        let tooling = &self.request.tooling;
        if self.is_adapted(Adaptation::NoTools) && !tooling.is_the_task {
            &[]
        } else {
            &tooling.offered
        }
    }

    fn inline(&self, id: &ImageId) -> Inline {
        self.images.get(id).cloned().unwrap_or_default()
    }

    fn image_url(&self, image: &Image) -> String {
        match image {
            Image::Url(url) => url.clone(),
            Image::Stored(id) => {
                let Inline { media_type, base64 } = self.inline(id);
                format!("data:{media_type};base64,{base64}")
            }
        }
    }
}

/// Never zero, which would pass for a free call.
pub fn estimated_tokens(request: &Request, reply: &Reply) -> Tokens {
    let arguments = reply.tool_calls.iter().map(|call| &call.arguments);
    let said = reply.reasoning.iter().chain([&reply.text]).chain(arguments);
    let said = said.map(|text| text.chars().count());
    let output = if request.embeds { 0 } else { estimate_tokens(said.sum()) };
    let input = request.estimated_tokens();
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

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// The `field` of every block of this type, joined.
fn joined(blocks: &[Value], kind: &str, field: &str) -> String {
    blocks
        .iter()
        .filter(|block| block["type"] == kind)
        .filter_map(|block| block[field].as_str())
        .collect()
}
