//! OpenAI's chat protocol, as the many servers that speak it really do.

use lathe_domain::{
    model::{
        adaptation::Adaptation,
        call::{Segment, Tokens},
        catalog::Family,
        provider::Provider,
        reply::{Flaw, Reply},
        tool::{Tool, ToolCall, Turn},
    },
    text::shown,
};
use serde_json::{Value, json};

use super::{
    Draft, Protocol, arguments,
    caching::Content,
    items, joined,
    openai::{Format, breakpoint, tool_output},
};

/// The members of a message with tool calls that DeepSeek and OpenRouter want back.
const REASONING: [&str; 2] = ["reasoning_content", "reasoning_details"];

pub struct Chat;

impl Protocol for Chat {
    fn body(&self, draft: &Draft) -> Value {
        let mut body = draft.common_body();
        let messages = draft
            .contents(|_| true)
            .into_iter()
            .flat_map(|content| content.or_turn(turn, |content| message(draft, content)));
        body["messages"] =
            messages.chain(draft.request.tooling.turns.iter().flat_map(turn)).collect();
        if !draft.tools().is_empty() {
            let tool = |tool: &Tool| json!({"type": "function", "function": tool});
            body["tools"] = draft.tools().iter().map(tool).collect();
        }
        if let Some(cap) = draft.cap {
            body[cap_name(draft)] = json!(cap);
        }
        if let Some(effort) = draft.model.effort() {
            body["reasoning_effort"] = json!(effort);
        }
        if let Some(format) = draft.format() {
            body["response_format"] = match format {
                Format::Schema(schema) => json!({"type": "json_schema", "json_schema": schema}),
                Format::AnyJson => json!({"type": "json_object"}),
            };
        }
        body
    }

    fn reply(&self, body: &Value) -> Option<Reply> {
        let choice = body["choices"].get(0).filter(|_| body["error"].is_null())?;
        let message = &choice["message"];
        let refusal = message["refusal"].as_str().filter(|refusal| !refusal.is_empty());
        let flaw = match choice["finish_reason"].as_str() {
            _ if !choice["error"].is_null() => return None,
            // Gemini adds the filter's name, and may send no message.
            Some(reason) if reason.starts_with("content_filter") => Some(Flaw::Refused),
            Some("length") => Some(Flaw::CutOff),
            Some("error" | "insufficient_system_resource") => return None,
            _ if message.is_null() => return None,
            _ => refusal.map(|_| Flaw::Refused),
        };
        let text = match &message["content"] {
            Value::Array(parts) => joined(parts, "text", "text"),
            content => content.as_str().or(refusal).unwrap_or_default().to_owned(),
        };
        let reasoning = message["reasoning_content"].as_str().or(message["reasoning"].as_str());
        let mut reply = Reply::new(text, reasoning.map(Into::into), flaw);
        reply.tool_calls =
            items(&message["tool_calls"]).iter().enumerate().map(tool_call).collect();
        for name in REASONING.into_iter().filter(|_| !reply.tool_calls.is_empty()) {
            if !message[name].is_null() {
                reply.verbatim[name] = message[name].clone();
            }
        }
        Some(reply)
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
}

/// OpenAI's newer models refuse the old name, and Ollama and DeepSeek ignore the new one.
fn cap_name(draft: &Draft) -> &'static str {
    let expects_new = draft.model.provider == Provider::Azure
        || draft.is_for("api.openai.com")
        || Family::of(&draft.model.name).has_new_cap_name;
    let is_new = expects_new != draft.is_adapted(Adaptation::OtherCapName);
    if is_new { "max_completion_tokens" } else { "max_tokens" }
}

fn message(draft: &Draft, content: &Content) -> Value {
    let part = |part: Segment| match part {
        Segment::Text(text) => json!({"type": "text", "text": text}),
        Segment::Image(image) => {
            json!({"type": "image_url", "image_url": {"url": draft.image_url(image)}})
        }
    };
    let role = json!(content.message.role);
    Value::from_iter([("role", role), ("content", content.to_json(part, breakpoint()))])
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

fn turn(Turn { said, verbatim, uses }: &Turn) -> Vec<Value> {
    let (mut calls, mut results) = (Vec::new(), Vec::new());
    for (call, result) in uses {
        let function = json!({"name": call.name, "arguments": arguments(call).to_string()});
        let mut sent = json!({"id": call.id, "type": "function", "function": function});
        if !call.seal.is_null() {
            sent["extra_content"] = call.seal.clone();
        }
        calls.push(sent);
        let content = tool_output(result);
        results.push(json!({"role": "tool", "tool_call_id": call.id, "content": content}));
    }
    let content = Some(said).filter(|said| !said.is_empty());
    let mut asked = json!({"role": "assistant", "content": content, "tool_calls": calls});
    for (name, reasoning) in verbatim.as_object().into_iter().flatten() {
        asked[name] = reasoning.clone();
    }
    [asked].into_iter().chain(results).collect()
}
