//! OpenAI's chat protocol, as the many servers that speak it really do.

use lathe_domain::{
    call::{Request, Tokens},
    model::Model,
    reply::{Flaw, Reply},
    text::estimate_tokens,
};
use serde_json::{Value, json};

use crate::fault::{Fault, Kind};

/// What a server has shown that it refuses.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Quirks {
    /// It wants the name for the output cap that we would not have used.
    other_cap_name: bool,
    no_temperature: bool,
    no_schema: bool,
    no_json_mode: bool,
}

impl Quirks {
    /// If the fault is the server's objection to a part of the request that we can do without,
    /// the quirks that leave it out, and what to tell the user.
    pub fn adapt(
        mut self,
        model: &Model,
        request: &Request,
        fault: &Fault,
    ) -> Option<(Self, &'static str)> {
        let message = fault.message.to_lowercase();
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| message.contains(phrase));
        let about_format = request.schema.is_some()
            && says(&["response_format", "schema", "json_object", "structured output"]);
        let about_cap = request.output_cap(model).is_some()
            && says(&["max_tokens", "max_completion_tokens"])
            && says(&["support", "unrecognized", "unknown", "not permitted", "instead"]);
        let (quirk, notice) = match fault.kind {
            // Ollama answers a schema that it dislikes with a 500.
            Kind::Rejected | Kind::Transient if about_format && !self.no_schema => {
                (&mut self.no_schema, "refuses a JSON schema, so the format is asked for in words")
            }
            Kind::Rejected if about_format => (&mut self.no_json_mode, "refuses JSON mode too"),
            Kind::Rejected if about_cap => {
                (&mut self.other_cap_name, "has another name for the output cap, which is now used")
            }
            Kind::Rejected if model.temperature.is_some() && says(&["temperature"]) => {
                (&mut self.no_temperature, "refuses a temperature, so none is sent")
            }
            _ => return None,
        };
        (!std::mem::replace(quirk, true)).then_some((self, notice))
    }

    pub fn union(self, other: Self) -> Self {
        Self {
            other_cap_name: self.other_cap_name || other.other_cap_name,
            no_temperature: self.no_temperature || other.no_temperature,
            no_schema: self.no_schema || other.no_schema,
            no_json_mode: self.no_json_mode || other.no_json_mode,
        }
    }
}

pub fn body(model: &Model, request: &Request, quirks: Quirks) -> Value {
    let mut body = json!({"model": model.name, "messages": request.messages});
    if let Some(temperature) = model.temperature.filter(|_| !quirks.no_temperature) {
        body["temperature"] = json!(temperature);
    }
    if let Some(cap) = request.output_cap(model) {
        // OpenAI's newer models refuse the old name, and Ollama ignores the new one.
        let is_openai = model.url.starts_with("https://api.openai.com/");
        let use_new = is_openai != quirks.other_cap_name;
        body[if use_new { "max_completion_tokens" } else { "max_tokens" }] = json!(cap);
    }
    match &request.schema {
        Some(schema) if !quirks.no_schema => {
            let format = json!({"name": "answer", "strict": is_closed(schema), "schema": schema});
            body["response_format"] = json!({"type": "json_schema", "json_schema": format});
        }
        Some(_) if !quirks.no_json_mode => body["response_format"] = json!({"type": "json_object"}),
        _ => {}
    }
    body
}

/// Strict mode takes only schemas that leave no part of the reply open.
fn is_closed(schema: &Value) -> bool {
    match schema["type"].as_str() {
        Some("object") => {
            schema["properties"].as_object().is_some_and(|it| it.values().all(is_closed))
        }
        Some("array") => is_closed(&schema["items"]),
        other => other.is_some(),
    }
}

/// `None` if the body holds an error, or no reply at all.
pub fn reply(body: &Value, request: &Request) -> Option<(Reply, Tokens)> {
    let choice = body["choices"].get(0).filter(|_| body["error"].is_null())?;
    let message = choice.get("message").filter(|_| choice["error"].is_null())?;
    let mut text = match &message["content"] {
        Value::Array(parts) => parts.iter().filter_map(|part| part["text"].as_str()).collect(),
        content => content.as_str().unwrap_or_default().to_owned(),
    };
    let refusal = message["refusal"].as_str().filter(|refusal| !refusal.is_empty());
    let flaw = match choice["finish_reason"].as_str() {
        Some("error" | "insufficient_system_resource") => return None,
        Some("length") => Some(Flaw::CutOff),
        Some("content_filter") => Some(Flaw::Refused),
        _ => refusal.map(|_| Flaw::Refused),
    };
    if let Some(refusal) = refusal.filter(|_| text.is_empty()) {
        text = refusal.into();
    }

    let usage = &body["usage"];
    let tokens = match (usage["prompt_tokens"].as_u64(), usage["completion_tokens"].as_u64()) {
        (Some(input), Some(output)) if input > 0 || output > 0 => {
            // Gemini can leave thinking out of the completion's count, but not out of the total.
            let total = usage["total_tokens"].as_u64().unwrap_or(0);
            Tokens { input, output: output.max(total.saturating_sub(input)), estimated: false }
        }
        _ => Tokens {
            input: request.estimated_tokens(),
            output: estimate_tokens(text.chars().count()),
            estimated: true,
        },
    };
    Some((Reply { text, flaw }, tokens))
}

#[cfg(test)]
mod tests {
    use lathe_domain::call::Message;

    use super::*;

    fn read(choice: Value, usage: Value) -> Option<(Reply, Tokens)> {
        let request = Request {
            messages: vec![Message::user("12345678")],
            schema: None,
            max_output_tokens: None,
        };
        reply(&json!({"choices": [choice], "usage": usage}), &request)
    }

    #[test]
    fn a_reply_that_is_no_whole_answer_says_why() {
        let flaw = |choice| read(choice, Value::Null).unwrap().0.flaw;
        assert_eq!(flaw(json!({"message": {"content": "a"}, "finish_reason": "stop"})), None);
        assert_eq!(flaw(json!({"message": {}, "finish_reason": "length"})), Some(Flaw::CutOff));
        assert_eq!(
            flaw(json!({"message": {"content": null, "refusal": "No"}})),
            Some(Flaw::Refused)
        );
        assert_eq!(read(json!({"message": {}, "error": {"code": 502}}), Value::Null), None);
    }

    #[test]
    fn missing_usage_is_estimated_and_hidden_thinking_is_counted() {
        let tokens = |usage| read(json!({"message": {"content": "abcde"}}), usage).unwrap().1;
        assert_eq!(tokens(Value::Null), Tokens { input: 2, output: 2, estimated: true });
        assert_eq!(
            tokens(json!({"prompt_tokens": 10, "completion_tokens": 1, "total_tokens": 50})),
            Tokens { input: 10, output: 40, estimated: false }
        );
    }
}
