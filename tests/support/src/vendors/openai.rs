//! OpenAI with a current model, and the vendors that speak its protocol.

use serde_json::{Value, json};

use super::{Cache, KEY, Script, THINKING_TOKENS, is_closed, thinks, with_thinking};
use crate::{
    council::has_tools,
    provider::{Protocol, Request, Response},
};

/// OpenAI's shortest cached prefix.
const CACHEABLE_TOKENS: usize = 1_024;

pub fn openai_error(
    status: u16,
    message: &str,
    param: Option<&str>,
    code: Option<&str>,
) -> Response {
    let error =
        json!({"message": message, "type": "invalid_request_error", "param": param, "code": code});
    Response::raw(status, json!({"error": error}))
}

pub fn openai(script: impl Script) -> impl Script {
    let bearer = format!("Bearer {KEY}");
    current_model("/v1/", ("authorization", bearer), script)
}

pub fn azure(script: impl Script) -> impl Script {
    current_model("/openai/v1/", ("api-key", KEY.into()), script)
}

fn current_model(
    root: &'static str,
    key: (&'static str, String),
    script: impl Script,
) -> impl Script {
    let cache = Cache::default();
    move |request: &Request| {
        let path = request.uri.path().strip_prefix(root);
        if request.header(key.0) != Some(&key.1) {
            return openai_error(401, "Incorrect API key provided.", None, Some("invalid_api_key"));
        } else if !matches!(path, Some("chat/completions" | "responses")) {
            return openai_error(404, "Resource not found", None, None);
        } else if let Some(refusal) = refusal(request) {
            return refusal;
        }
        // Unless it is told not to, it writes all of a long request to its cache.
        let is_implicit = request.body["prompt_cache_options"]["mode"] != "explicit";
        let whole =
            Some(request.input_tokens()).filter(|&all| is_implicit && all >= CACHEABLE_TOKENS);
        let cached = cache.serve(request, "prompt_cache_breakpoint").or(whole.map(|all| (0, all)));
        with_thinking(request, script(request))
            .changed(|reply| reply.cached = cached.unwrap_or_default())
    }
}

fn refusal(request: &Request) -> Option<Response> {
    let (body, model, is_chat) =
        (&request.body, request.model(), request.protocol() == Protocol::Chat);
    let format = request.format().map(|format| format.get("json_schema").unwrap_or(format));
    let is_strict = format.is_some_and(|format| format["strict"] == true);
    let count = |kind: &str| request.items().iter().filter(|item| item["type"] == kind).count();
    let refuse = |message: &str, param, code| Some(openai_error(400, message, Some(param), code));

    if body.get("max_tokens").is_some() {
        let message = "Unsupported parameter: 'max_tokens' is not supported with this model. Use \
                       'max_completion_tokens' instead.";
        refuse(message, "max_tokens", Some("unsupported_parameter"))
    } else if let Some(name) =
        ["temperature", "top_p"].into_iter().find(|&name| body.get(name).is_some())
        && request.effort() != Some("none")
    {
        refuse("This model takes only the default value.", name, Some("unsupported_value"))
    } else if model.ends_with("-sol") && request.effort() == Some("none") {
        refuse("This model does not support 'none'.", "reasoning_effort", Some("unsupported_value"))
    } else if is_chat && model.ends_with("-pro") {
        let message =
            "This model is only supported in v1/responses and not in v1/chat/completions.";
        Some(openai_error(404, message, Some("model"), None))
    } else if is_chat && has_tools(request) && thinks(request) {
        let message = format!(
            "Function tools with reasoning_effort are not supported for {model} in \
             /v1/chat/completions. To use function tools, use /v1/responses or set \
             reasoning_effort to 'none'."
        );
        refuse(&message, "reasoning_effort", None)
    } else if is_strict && !request.schema().is_some_and(can_be_strict) {
        refuse("Invalid schema for response_format 'answer'.", "response_format", None)
    } else if thinks(request) && count("function_call") > 0 && count("reasoning") == 0 {
        refuse(
            "A 'function_call' was provided without its required 'reasoning' item.",
            "input",
            None,
        )
    } else if is_chat
        && thinks(request)
        && request.output_cap().is_some_and(|cap| cap <= THINKING_TOKENS as u64 / 10)
    {
        let message = "Could not finish the message because max_tokens or model output limit was \
                       reached. Please try again with higher max_tokens.";
        Some(openai_error(400, message, None, None))
    } else {
        None
    }
}

fn can_be_strict(schema: &Value) -> bool {
    is_closed(schema) && !schema["properties"]["label"]["enum"].to_string().contains("\\n")
}

/// It has JSON mode but no schemas, and wants its reasoning back with each turn's tool calls.
pub fn deepseek(script: impl Script) -> impl Script {
    let thinker = wanting_back("reasoning_content", json!("Let me see."), script);
    move |request: &Request| match request.schema() {
        Some(_) => {
            let message = "This response_format type is unavailable now";
            openai_error(400, message, None, Some("invalid_request_error"))
        }
        None => thinker(request),
    }
}

/// With Gemini behind it, whose signed reasoning must come back.
pub fn openrouter(script: impl Script) -> impl Script {
    let details = json!([{"type": "reasoning.encrypted", "data": "sealed"}]);
    wanting_back("reasoning_details", details, script)
}

fn wanting_back(member: &'static str, reasoning: Value, script: impl Script) -> impl Script {
    move |request: &Request| {
        let mut turns =
            request.items().iter().filter(|message| message.get("tool_calls").is_some());
        match turns.all(|message| message[member] == reasoning) {
            true => script(request).changed(|reply| reply.extra = Some(json!({member: reasoning}))),
            false => openai_error(400, &format!("The `{member}` must be passed back."), None, None),
        }
    }
}
