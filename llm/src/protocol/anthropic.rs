//! Anthropic's Messages protocol.

use lathe_domain::{
    dataset::image::Image,
    model::{
        Model,
        call::{Message, Request, Segment, Speaker, Tokens},
        reply::{Flaw, Reply},
        tool::{Tool, ToolCall, Turn},
    },
    text::shown,
};
use serde_json::{Value, json};

use super::{Draft, Inline, Protocol, arguments, cached_prefix, is_closed, joined};

/// The protocol demands a cap. Every model takes this one, and what goes unused is not counted.
const USUAL_CAP: u32 = 4_096;

pub struct Anthropic;

impl Protocol for Anthropic {
    fn headers(&self, key: Option<&str>) -> Vec<(&'static str, String)> {
        let key = key.map(|key| ("x-api-key", key.into()));
        [("anthropic-version", "2023-06-01".into())].into_iter().chain(key).collect()
    }

    fn body(&self, draft: &Draft) -> Value {
        let Draft { model, request, .. } = draft;
        let mut contents: Vec<_> = request.messages.iter().map(|it| blocks(draft, it)).collect();
        if cached_prefix(model, request).is_some() {
            mark_for_caching(&mut contents, request.shared_bytes.unwrap_or(0));
        }

        let mut body = json!({"model": model.name, "max_tokens": self.output_cap(model, request)});
        let mut turns = Vec::new();
        for (message, blocks) in request.messages.iter().zip(contents) {
            // Plain text goes as a string, which is all that some gateways take.
            let is_plain = matches!(&blocks[..], [only] if only["text"].is_string() && only["cache_control"].is_null());
            let content = if is_plain { json!(message.content) } else { blocks.into() };
            match message.role {
                Speaker::System => body["system"] = content,
                role => turns.push(Value::from_iter([("role", json!(role)), ("content", content)])),
            }
        }
        turns.extend(request.tooling.turns.iter().flat_map(turn));
        body["messages"] = turns.into();
        if !request.tooling.offered.is_empty() {
            body["tools"] = request.tooling.offered.iter().map(tool).collect();
        }
        if let Some(temperature) = draft.temperature() {
            body["temperature"] = json!(temperature);
        }
        if let Some(schema) = draft.schema().filter(|schema| is_closed(schema)) {
            body["output_config"] = json!({"format": {"type": "json_schema", "schema": schema}});
        }
        body
    }

    fn reply(&self, body: &Value) -> Option<Reply> {
        let blocks = body["content"].as_array().filter(|_| body["error"].is_null())?;
        let flaw = match body["stop_reason"].as_str() {
            Some("max_tokens" | "model_context_window_exceeded" | "pause_turn") => {
                Some(Flaw::CutOff)
            }
            Some("refusal") => Some(Flaw::Refused),
            _ => None,
        };
        let (text, thinking) =
            (joined(blocks, "text", "text"), joined(blocks, "thinking", "thinking"));
        Some(Reply { tool_calls: tool_calls(blocks), ..Reply::new(text, Some(thinking), flaw) })
    }

    /// Cached tokens are counted beside the input's.
    fn tokens(&self, usage: &Value) -> Option<Tokens> {
        let cached = |name: &str| usage[name].as_u64().unwrap_or(0);
        let (cache_read, cache_write) =
            (cached("cache_read_input_tokens"), cached("cache_creation_input_tokens"));
        Some(Tokens {
            input: usage["input_tokens"]
                .as_u64()?
                .saturating_add(cache_read)
                .saturating_add(cache_write),
            output: usage["output_tokens"].as_u64()?,
            reasoning: 0,
            cache_read,
            cache_write,
            estimated: false,
        })
    }

    fn output_cap(&self, model: &Model, request: &Request) -> Option<u32> {
        request.output_cap(model).or(Some(USUAL_CAP))
    }

    /// Neither cache reads nor the unused cap count.
    fn counted(&self, tokens: Tokens, _cap: u64) -> u64 {
        (tokens.input - tokens.cache_read).saturating_add(tokens.output)
    }

    fn charges_for_caching(&self) -> bool {
        true
    }
}

fn blocks(draft: &Draft, message: &Message) -> Vec<Value> {
    let block = |part| match part {
        Segment::Text(words) => text(words),
        Segment::Image(Image::Url(url)) => {
            json!({"type": "image", "source": {"type": "url", "url": url}})
        }
        Segment::Image(Image::Stored(id)) => {
            let Inline { media_type, base64 } = draft.inline(id);
            json!({"type": "image", "source": {"type": "base64", "media_type": media_type, "data": base64}})
        }
    };
    message.parts().into_iter().map(block).collect()
}

fn text(text: &str) -> Value {
    json!({"type": "text", "text": text})
}

fn tool(Tool { name, description, parameters }: &Tool) -> Value {
    json!({"name": name, "description": description, "input_schema": parameters})
}

/// The thinking blocks must come back untouched, so the first call carries them.
fn tool_calls(blocks: &[Value]) -> Vec<ToolCall> {
    let is_thought = |it: &&Value| it["type"] == "thinking" || it["type"] == "redacted_thinking";
    let mut thoughts = blocks.iter().filter(is_thought).cloned();
    let call = |block: &Value| ToolCall {
        id: shown(&block["id"]).into(),
        name: shown(&block["name"]).into(),
        arguments: block["input"].to_string(),
        seal: thoughts.by_ref().collect(),
    };
    blocks.iter().filter(|block| block["type"] == "tool_use").map(call).collect()
}

fn turn(Turn { said, uses }: &Turn) -> [Value; 2] {
    let thoughts = uses.iter().filter_map(|(call, _)| call.seal.as_array()).flatten().cloned();
    let mut asked: Vec<_> = thoughts.chain((!said.trim().is_empty()).then(|| text(said))).collect();
    let mut results = Vec::new();
    for (call @ ToolCall { id, name, .. }, result) in uses {
        asked.push(json!({"type": "tool_use", "id": id, "name": name, "input": arguments(call)}));
        let (Ok(content) | Err(content)) = result;
        results.push(json!({
            "type": "tool_result",
            "tool_use_id": id,
            "content": content,
            "is_error": result.is_err(),
        }));
    }
    [json!({"role": "assistant", "content": asked}), json!({"role": "user", "content": results})]
}

/// Marks the last block that other requests share. That is the lead of the last message, split
/// off for the purpose, unless that would leave a blank block, which is refused.
fn mark_for_caching(contents: &mut [Vec<Value>], shared_bytes: usize) {
    let Some((last, earlier)) = contents.split_last_mut() else { return };
    let halves =
        last.first().and_then(|block| block["text"].as_str()?.split_at_checked(shared_bytes));
    let halves = halves.filter(|(lead, rest)| !lead.trim().is_empty() && !rest.trim().is_empty());
    let shared = match halves.map(|(lead, rest)| [text(lead), text(rest)]) {
        Some(split) => {
            last.splice(..1, split);
            last.first_mut()
        }
        None => earlier.last_mut().and_then(|blocks| blocks.last_mut()),
    };
    if let Some(block) = shared {
        block["cache_control"] = json!({"type": "ephemeral"});
    }
}
