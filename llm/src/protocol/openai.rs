//! OpenAI's chat protocol, as the many servers that speak it really do.

use lathe_domain::{
    dataset::image::Image,
    model::{
        call::{Message, Segment, Tokens},
        reply::{Flaw, Reply},
        tool::{Tool, ToolCall, Turn},
    },
    text::shown,
};
use serde_json::{Value, json};

use super::{Draft, Inline, Protocol, Quirk, arguments, cached_prefix, is_closed, joined};

pub struct OpenAi {
    pub is_azure: bool,
}

impl Protocol for OpenAi {
    fn headers(&self, key: Option<&str>) -> Vec<(&'static str, String)> {
        Vec::from_iter(key.map(|key| match self.is_azure {
            true => ("api-key", key.into()),
            false => ("authorization", format!("Bearer {key}")),
        }))
    }

    fn body(&self, draft: &Draft) -> Value {
        let Draft { model, request, quirks, .. } = draft;
        let is_openai_itself = model.url.starts_with("https://api.openai.com/");
        let messages = request.messages.iter().map(|it| message(draft, it));
        let mut body = json!({"model": model.name});
        body["messages"] = messages.chain(request.tooling.turns.iter().flat_map(turn)).collect();
        if !request.tooling.offered.is_empty() {
            let tool = |tool: &Tool| json!({"type": "function", "function": tool});
            body["tools"] = request.tooling.offered.iter().map(tool).collect();
        }
        if let Some(temperature) = draft.temperature() {
            body["temperature"] = json!(temperature);
        }
        if let Some(cap) = request.output_cap(model) {
            // OpenAI's newer models refuse the old name, and Ollama ignores the new one.
            let use_new = (is_openai_itself || self.is_azure) != quirks.has(Quirk::OtherCapName);
            body[if use_new { "max_completion_tokens" } else { "max_tokens" }] = json!(cap);
        }
        if let Some(schema) = draft.schema() {
            let format = json!({"name": "answer", "strict": is_closed(schema), "schema": schema});
            body["response_format"] = json!({"type": "json_schema", "json_schema": format});
        } else if request.schema.is_some() && !quirks.has(Quirk::NoJsonMode) {
            body["response_format"] = json!({"type": "json_object"});
        }
        // Caching is automatic. The key only sends like requests to the same machine.
        if is_openai_itself && let Some(prefix) = cached_prefix(model, request) {
            body["prompt_cache_key"] = json!(prefix);
        }
        body
    }

    fn reply(&self, body: &Value) -> Option<Reply> {
        let choice = body["choices"].get(0).filter(|_| body["error"].is_null())?;
        let message = choice.get("message").filter(|_| choice["error"].is_null())?;
        let refusal = message["refusal"].as_str().filter(|refusal| !refusal.is_empty());
        let text = match &message["content"] {
            Value::Array(parts) => joined(parts, "text", "text"),
            content => content.as_str().or(refusal).unwrap_or_default().to_owned(),
        };
        let reasoning = message["reasoning_content"].as_str().or(message["reasoning"].as_str());
        let flaw = match choice["finish_reason"].as_str() {
            Some("error" | "insufficient_system_resource") => return None,
            Some("length") => Some(Flaw::CutOff),
            Some("content_filter") => Some(Flaw::Refused),
            _ => refusal.map(|_| Flaw::Refused),
        };
        let tool_calls = message["tool_calls"].as_array().into_iter().flatten();
        let tool_calls = tool_calls.enumerate().map(tool_call).collect();
        Some(Reply { tool_calls, ..Reply::new(text, reasoning.map(Into::into), flaw) })
    }

    /// Cached tokens are counted inside the prompt's.
    fn tokens(&self, usage: &Value) -> Option<Tokens> {
        let input = usage["prompt_tokens"].as_u64()?;
        // Gemini can leave thinking out of the completion's count, but not out of the total.
        let rest = usage["total_tokens"].as_u64().map(|total| total.saturating_sub(input));
        let cached = |name: &str| usage["prompt_tokens_details"][name].as_u64().unwrap_or(0);
        Some(Tokens {
            input,
            output: usage["completion_tokens"].as_u64().max(rest)?,
            reasoning: usage["completion_tokens_details"]["reasoning_tokens"].as_u64().unwrap_or(0),
            cache_read: cached("cached_tokens"),
            cache_write: cached("cache_write_tokens"),
            estimated: false,
        })
    }

    /// The whole cap counts, and none of it is refunded.
    fn counted(&self, tokens: Tokens, cap: u64) -> u64 {
        tokens.input.saturating_add(tokens.output.max(cap))
    }
}

fn message(draft: &Draft, message: &Message) -> Value {
    let part = |part| {
        let url = match part {
            Segment::Text(text) => return json!({"type": "text", "text": text}),
            Segment::Image(Image::Url(url)) => url.clone(),
            Segment::Image(Image::Stored(id)) => {
                let Inline { media_type, base64 } = draft.inline(id);
                format!("data:{media_type};base64,{base64}")
            }
        };
        json!({"type": "image_url", "image_url": {"url": url}})
    };
    // Not every server takes a list of parts, so text alone goes as a string.
    let content = match message.images.is_empty() {
        true => message.content.as_str().into(),
        false => message.parts().into_iter().map(part).collect(),
    };
    Value::from_iter([("role", json!(message.role)), ("content", content)])
}

/// Some servers give no id, and some give the arguments as an object.
fn tool_call((index, call): (usize, &Value)) -> ToolCall {
    let id = call["id"].as_str().filter(|id| !id.is_empty());
    ToolCall {
        id: id.map_or_else(|| format!("call_{index}"), Into::into),
        name: shown(&call["function"]["name"]).into(),
        arguments: shown(&call["function"]["arguments"]).into(),
        // Where Gemini puts its thought signature.
        seal: call["extra_content"].clone(),
    }
}

fn turn(Turn { said, uses }: &Turn) -> Vec<Value> {
    let (mut calls, mut results) = (Vec::new(), Vec::new());
    for (call, result) in uses {
        let function = json!({"name": call.name, "arguments": arguments(call).to_string()});
        let mut sent = json!({"id": call.id, "type": "function", "function": function});
        if !call.seal.is_null() {
            sent["extra_content"] = call.seal.clone();
        }
        calls.push(sent);
        let content = result.clone().unwrap_or_else(|error| format!("Error: {error}"));
        results.push(json!({"role": "tool", "tool_call_id": call.id, "content": content}));
    }
    let content = Some(said).filter(|said| !said.is_empty());
    let asked = json!({"role": "assistant", "content": content, "tool_calls": calls});
    [asked].into_iter().chain(results).collect()
}
