//! OpenAI's Responses protocol.

use lathe_domain::{
    model::{
        call::{Segment, Speaker, Tokens},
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

pub struct Responses;

impl Protocol for Responses {
    fn body(&self, draft: &Draft) -> Value {
        let mut body = draft.common_body();
        // OpenAI would otherwise keep the user's rows for a month.
        body["store"] = false.into();
        // The system message is one of these, as some models leave `instructions` out of the cache.
        // Only what is said to the model can bear a mark.
        let contents = draft.contents(|message| message.role != Speaker::Assistant);
        let messages = contents
            .iter()
            .flat_map(|content| content.or_turn(turn, |content| message(draft, content)));
        body["input"] = messages.chain(draft.request.tooling.turns.iter().flat_map(turn)).collect();
        if !draft.tools().is_empty() {
            body["tools"] = draft.tools().iter().map(tool).collect();
            // Since nothing is stored, the next turn must bring this one's reasoning back.
            body["include"] = json!(["reasoning.encrypted_content"]);
        }
        if let Some(cap) = draft.cap {
            body["max_output_tokens"] = json!(cap);
        }
        if let Some(effort) = draft.model.effort() {
            body["reasoning"] = json!({"effort": effort});
        }
        if let Some(format) = draft.format() {
            let (kind, mut format) = match format {
                Format::Schema(schema) => ("json_schema", schema),
                Format::AnyJson => ("json_object", json!({})),
            };
            format["type"] = kind.into();
            body["text"] = json!({"format": format});
        }
        body
    }

    fn reply(&self, body: &Value) -> Option<Reply> {
        let output = body["output"].as_array().filter(|_| body["error"].is_null())?;
        let of_type = |kind| output.iter().filter(move |item| item["type"] == kind);
        // A model may comment on its work before it answers.
        let (comments, answers): (Vec<_>, Vec<_>) =
            of_type("message").partition(|message| message["phase"] == "commentary");
        let said = |messages: &[&Value], kind, field| -> String {
            messages.iter().map(|message| joined(items(&message["content"]), kind, field)).collect()
        };
        let refusal = said(&answers, "refusal", "refusal");
        let flaw = match (body["status"].as_str(), body["incomplete_details"]["reason"].as_str()) {
            (Some("incomplete"), Some("content_filter")) => Some(Flaw::Refused),
            (Some("incomplete"), _) => Some(Flaw::CutOff),
            (Some("completed") | None, _) => (!refusal.is_empty()).then_some(Flaw::Refused),
            (Some(_), _) => return None,
        };
        let thoughts = of_type("reasoning").map(|item| {
            joined(items(&item["summary"]), "summary_text", "text")
                + &joined(items(&item["content"]), "reasoning_text", "text")
        });
        let thoughts = thoughts.chain([said(&comments, "output_text", "text")]).collect();

        let text = said(&answers, "output_text", "text") + &refusal;
        let mut reply = Reply::new(text, Some(thoughts), flaw);
        reply.tool_calls = of_type("function_call").map(tool_call).collect();
        if !reply.tool_calls.is_empty() {
            reply.verbatim = body["output"].clone();
        }
        Some(reply)
    }

    /// Cached tokens are counted inside the input's.
    fn tokens(&self, usage: &Value) -> Option<Tokens> {
        let cached = |name: &str| usage["input_tokens_details"][name].as_u64().unwrap_or(0);
        Some(Tokens {
            input: usage["input_tokens"].as_u64()?,
            output: usage["output_tokens"].as_u64()?,
            reasoning: usage["output_tokens_details"]["reasoning_tokens"].as_u64().unwrap_or(0),
            cache_read: cached("cached_tokens"),
            cache_write: cached("cache_write_tokens"),
            estimated: false,
        })
    }
}

fn message(draft: &Draft, content: &Content) -> Value {
    let part = |part: Segment| match part {
        Segment::Text(text) => json!({"type": "input_text", "text": text}),
        Segment::Image(image) => {
            json!({"type": "input_image", "image_url": draft.image_url(image), "detail": "auto"})
        }
    };
    let role = json!(content.message.role);
    Value::from_iter([("role", role), ("content", content.to_json(part, breakpoint()))])
}

/// Tools are strict here unless they say otherwise, and they may have optional arguments.
fn tool(Tool { name, description, parameters }: &Tool) -> Value {
    json!({
        "type": "function",
        "name": name,
        "description": description,
        "parameters": parameters,
        "strict": false,
    })
}

fn tool_call(item: &Value) -> ToolCall {
    let [id, name, arguments] =
        ["call_id", "name", "arguments"].map(|key| shown(&item[key]).into());
    ToolCall { id, name, arguments, seal: Value::Null }
}

/// The reply's own items, reasoning included, and then each call's result.
fn turn(Turn { said, verbatim, uses }: &Turn) -> Vec<Value> {
    let mut items = verbatim.as_array().cloned().unwrap_or_else(|| {
        let said = (!said.is_empty()).then(|| json!({"role": "assistant", "content": said}));
        let calls = uses.iter().map(|(call @ ToolCall { id, name, .. }, _)| {
            let arguments = arguments(call).to_string();
            json!({"type": "function_call", "call_id": id, "name": name, "arguments": arguments})
        });
        said.into_iter().chain(calls).collect()
    });
    items.extend(uses.iter().map(|(call, result)| {
        json!({"type": "function_call_output", "call_id": call.id, "output": tool_output(result)})
    }));
    items
}
