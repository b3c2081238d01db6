//! Anthropic's Messages protocol.

use lathe_domain::{
    dataset::image::Image,
    model::{
        Effort,
        call::{Segment, Speaker, Tokens},
        reply::{Flaw, Reply},
        tool::{Tool, ToolCall, Turn},
    },
    text::shown,
};
use serde_json::{Value, json};

use super::{Draft, Inline, Protocol, arguments, caching::Content, joined};

pub struct Anthropic;

impl Protocol for Anthropic {
    fn body(&self, draft: &Draft) -> Value {
        let mut body = json!({"model": draft.model.name, "max_tokens": draft.cap});
        let (systems, turns): (Vec<_>, Vec<_>) = draft
            .contents(|_| true)
            .into_iter()
            .partition(|content| content.message.role == Speaker::System);
        // The protocol has one place for the system's words, wherever they stood.
        match &systems[..] {
            [] => {}
            [only] => body["system"] = blocks(draft, only),
            several => {
                let listed = several.iter().flat_map(|content| match blocks(draft, content) {
                    Value::Array(blocks) => blocks,
                    _ => vec![text(&content.message.content)],
                });
                body["system"] = listed.collect();
            }
        }
        let message = |content: &Content| {
            Value::from_iter([
                ("role", json!(content.message.role)),
                ("content", blocks(draft, content)),
            ])
        };
        let turns =
            turns.iter().flat_map(|content| content.or_turn(|own| turn(own).into(), message));
        body["messages"] = turns.chain(draft.request.tooling.turns.iter().flat_map(turn)).collect();
        if !draft.tools().is_empty() {
            body["tools"] = draft.tools().iter().map(tool).collect();
        }
        if let Some(temperature) = draft.temperature() {
            body["temperature"] = json!(temperature);
        }
        match draft.model.effort() {
            None => {}
            Some(Effort::None) => body["thinking"] = json!({"type": "disabled"}),
            // Anthropic has no lower one.
            Some(effort) => body["output_config"]["effort"] = json!(effort.max(Effort::Low)),
        }
        if let Some(schema) = draft.schema().filter(|_| !draft.leaves_schema_out()) {
            body["output_config"]["format"] = json!({"type": "json_schema", "schema": schema});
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
            // Anthropic says to discard such a reply, and to run none of its tool calls.
            Some("schema_enforcement_failed") => Some(Flaw::NotJson),
            _ => None,
        };
        let (text, thinking) =
            (joined(blocks, "text", "text"), joined(blocks, "thinking", "thinking"));
        let mut reply = Reply::new(text, Some(thinking), flaw);
        let calls = blocks.iter().filter(|block| block["type"] == "tool_use" && flaw.is_none());
        reply.tool_calls = calls.map(tool_call).collect();
        if !reply.tool_calls.is_empty() {
            reply.verbatim = body["content"].clone();
        }
        Some(reply)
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
            reasoning: usage["output_tokens_details"]["thinking_tokens"].as_u64().unwrap_or(0),
            cache_read,
            cache_write,
            estimated: false,
        })
    }

    /// Neither cache reads nor the unused cap count.
    fn counted(&self, tokens: Tokens, _cap: u64) -> u64 {
        (tokens.input - tokens.cache_read).saturating_add(tokens.output)
    }
}

fn blocks(draft: &Draft, content: &Content) -> Value {
    let block = |part: Segment| match part {
        Segment::Text(words) => text(words),
        Segment::Image(Image::Url(url)) => {
            json!({"type": "image", "source": {"type": "url", "url": url}})
        }
        Segment::Image(Image::Stored(id)) => {
            let Inline { media_type, base64 } = draft.inline(id);
            json!({"type": "image", "source": {"type": "base64", "media_type": media_type, "data": base64}})
        }
    };
    content.to_json(block, ("cache_control", json!({"type": "ephemeral"})))
}

fn text(text: &str) -> Value {
    json!({"type": "text", "text": text})
}

fn tool(Tool { name, description, parameters }: &Tool) -> Value {
    json!({"name": name, "description": description, "input_schema": parameters})
}

fn tool_call(block: &Value) -> ToolCall {
    let [id, name] = ["id", "name"].map(|key| shown(&block[key]).into());
    ToolCall { id, name, arguments: block["input"].to_string(), seal: Value::Null }
}

/// The reply's own blocks, which must come back whole and in their order, and then the results.
fn turn(Turn { said, verbatim, uses }: &Turn) -> [Value; 2] {
    let asked = verbatim.as_array().cloned().unwrap_or_else(|| {
        let calls = uses.iter().map(|(call @ ToolCall { id, name, .. }, _)| {
            json!({"type": "tool_use", "id": id, "name": name, "input": arguments(call)})
        });
        (!said.trim().is_empty()).then(|| text(said)).into_iter().chain(calls).collect()
    });
    let results = Value::from_iter(uses.iter().map(|(call, result)| {
        let (Ok(content) | Err(content)) = result;
        json!({
            "type": "tool_result",
            "tool_use_id": call.id,
            "content": content,
            "is_error": result.is_err(),
        })
    }));
    [json!({"role": "assistant", "content": asked}), json!({"role": "user", "content": results})]
}

#[cfg(test)]
mod tests {
    use lathe_domain::model::call::{Message, Request};
    use lathe_proto::v1;
    use lathe_workflows::job::Job;

    use super::*;

    #[test]
    fn every_system_message_is_sent() {
        let provider = v1::Provider::Anthropic.into();
        let model = Some(v1::Model { name: Some("m".into()), provider, ..Default::default() });
        let job = Job::try_from(v1::Job { name: "job".into(), model, ..Default::default() });
        let messages = vec![Message::system("One."), Message::user("Hi"), Message::system("Two.")];
        let request = &Request { messages, ..Request::default() };
        let draft = Draft { model: &job.unwrap().model, request, cap: None, images: [].into() };
        assert_eq!(draft.body()["system"], json!([text("One."), text("Two.")]));
    }
}
