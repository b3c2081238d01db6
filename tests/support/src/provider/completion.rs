//! A model's reply, and how each protocol wraps it. The vendors' own packages must accept these.

use serde_json::{Value, json};

use super::{Protocol, Request};

#[derive(Clone, Debug, Default)]
pub struct Completion {
    pub text: String,
    pub reasoning: Option<String>,
    /// Each a name and its arguments.
    pub tool_calls: Vec<(String, String)>,
    pub is_cut_off: bool,
    pub thinking_tokens: usize,
    /// The input tokens that were read from the cache, and those that were written to it.
    pub cached: (usize, usize),
    /// More members for a chat's message.
    pub extra: Option<Value>,
    /// The model that it says it is from, if not the one that was asked for.
    pub model: Option<&'static str>,
    /// The input tokens that it counts, if not all that were sent.
    pub input_tokens: Option<usize>,
}

impl Completion {
    pub(super) fn to_json(&self, request: &Request) -> Value {
        let input = self.input_tokens.unwrap_or_else(|| request.input_tokens());
        let output = self.text.len().div_ceil(4) + self.thinking_tokens;
        let mut reply = match request.protocol() {
            Protocol::Chat => self.chat(input, output),
            Protocol::Responses => self.responses(input, output),
            Protocol::Anthropic => self.anthropic(input, output),
        };
        (reply["id"], reply["model"]) =
            ("reply".into(), self.model.unwrap_or(request.model()).into());
        reply
    }

    /// Each with its id.
    fn calls(&self) -> impl Iterator<Item = (String, &str, &str)> {
        let calls = self.tool_calls.iter().enumerate();
        calls.map(|(at, (name, arguments))| (format!("c{at}"), &**name, &**arguments))
    }

    fn chat(&self, input: usize, output: usize) -> Value {
        let mut message = self.extra.clone().unwrap_or_default();
        (message["role"], message["content"]) = ("assistant".into(), self.text.as_str().into());
        if let Some(reasoning) = &self.reasoning {
            message["reasoning"] = reasoning.as_str().into();
        }
        let mut finish_reason = if self.is_cut_off { "length" } else { "stop" };
        if !self.tool_calls.is_empty() {
            let calls = self.calls().map(|(id, name, arguments)| {
                json!({"id": id, "type": "function", "function": {"name": name, "arguments": arguments}})
            });
            (message["tool_calls"], finish_reason) = (calls.collect(), "tool_calls");
        }
        let mut usage = json!({"prompt_tokens": input, "completion_tokens": output, "total_tokens": input + output});
        if self.cached != (0, 0) || self.thinking_tokens > 0 {
            usage["prompt_tokens_details"] = self.cache_details();
            usage["completion_tokens_details"] = json!({"reasoning_tokens": self.thinking_tokens});
        }
        let mut reply =
            json!({"object": "chat.completion", "created": 0, "choices": [{"index": 0}]});
        reply["choices"][0]["message"] = message;
        reply["choices"][0]["finish_reason"] = finish_reason.into();
        reply["usage"] = usage;
        reply
    }

    fn responses(&self, input: usize, output: usize) -> Value {
        let reasoning = self.reasoning.iter().map(|text| {
            let summary = json!([{"type": "summary_text", "text": text}]);
            json!({"type": "reasoning", "id": "r", "summary": summary, "encrypted_content": "sealed"})
        });
        let message = (!self.text.is_empty()).then(|| {
            let content = json!([{"type": "output_text", "text": self.text, "annotations": []}]);
            json!({"type": "message", "id": "m", "role": "assistant", "status": "completed", "content": content})
        });
        let calls = self.calls().map(|(id, name, arguments)| {
            json!({"type": "function_call", "call_id": id, "name": name, "arguments": arguments})
        });
        json!({
            "object": "response",
            "created_at": 0,
            "status": if self.is_cut_off { "incomplete" } else { "completed" },
            "incomplete_details": self.is_cut_off.then(|| json!({"reason": "max_output_tokens"})),
            "output": Value::from_iter(reasoning.chain(message).chain(calls)),
            "parallel_tool_calls": true,
            "tool_choice": "auto",
            "tools": [],
            "usage": {
                "input_tokens": input,
                "input_tokens_details": self.cache_details(),
                "output_tokens": output,
                "output_tokens_details": {"reasoning_tokens": self.thinking_tokens},
                "total_tokens": input + output,
            },
        })
    }

    fn cache_details(&self) -> Value {
        json!({"cached_tokens": self.cached.0, "cache_write_tokens": self.cached.1})
    }

    /// A model that thinks does so again before each of its calls.
    fn anthropic(&self, input: usize, output: usize) -> Value {
        let thought = |about: &str| {
            let text = self.reasoning.as_ref()?;
            Some(
                json!({"type": "thinking", "thinking": text, "signature": format!("before {about}")}),
            )
        };
        let mut content = Vec::new();
        if self.tool_calls.is_empty() {
            content.extend(thought("the answer"));
        }
        content.extend((!self.text.is_empty()).then(|| json!({"type": "text", "text": self.text})));
        for (id, name, arguments) in self.calls() {
            let input: Value = serde_json::from_str(arguments).unwrap_or_default();
            content.extend(thought(&id));
            content.push(json!({"type": "tool_use", "id": id, "name": name, "input": input}));
        }
        let stop_reason = match (self.is_cut_off, self.tool_calls.is_empty()) {
            (true, _) => "max_tokens",
            (false, true) => "end_turn",
            (false, false) => "tool_use",
        };
        let (read, written) = self.cached;
        json!({
            "type": "message",
            "role": "assistant",
            "content": content,
            "stop_reason": stop_reason,
            "usage": {
                "input_tokens": input.saturating_sub(read + written),
                "cache_read_input_tokens": read,
                "cache_creation_input_tokens": written,
                "output_tokens": output,
                "output_tokens_details": {"thinking_tokens": self.thinking_tokens},
            },
        })
    }
}
