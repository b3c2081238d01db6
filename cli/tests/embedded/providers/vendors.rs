//! Fakes that refuse what each vendor refuses, and otherwise answer "account".

use lathe_tests::provider::{Request, Response};
use serde_json::{Value, json};

use super::KEY;

/// OpenAI with a reasoning model, which is the strictest.
pub fn openai(request: &Request) -> Response {
    if request.header("authorization") != Some(&format!("Bearer {KEY}")) {
        return Response::error(401, "Incorrect API key provided");
    }
    chat(request, "/v1/chat/completions")
}

pub fn azure(request: &Request) -> Response {
    if request.header("api-key") != Some(KEY) {
        return Response::error(401, "Access denied due to invalid subscription key");
    }
    chat(request, "/openai/v1/chat/completions")
}

fn chat(request: &Request, path: &str) -> Response {
    let unsupported = |name: &str| {
        let error = json!({"message": "Unsupported with this model.", "param": name});
        Response::raw(400, json!({"error": error}))
    };
    let is_strict = request.body["response_format"]["json_schema"]["strict"] == true;
    match ["max_tokens", "temperature"].into_iter().find(|&it| request.body.get(it).is_some()) {
        _ if request.uri.path() != path => Response::error(404, "Resource not found"),
        Some(parameter) => unsupported(parameter),
        None if is_strict && !request.schema().is_some_and(is_closed) => {
            unsupported("response_format")
        }
        None => Response::text(answer(request.schema())),
    }
}

pub fn anthropic(request: &Request) -> Response {
    let schema = request.body["output_config"]["format"].get("schema");
    let content = json!([{"type": "text", "text": answer(schema)}]);
    anthropic_saying(request, content, "end_turn", json!({"input_tokens": 10, "output_tokens": 2}))
}

pub fn anthropic_saying(
    request: &Request,
    content: Value,
    stop_reason: &str,
    usage: Value,
) -> Response {
    match objection(request) {
        Some((status, message)) => {
            Response::raw(status, json!({"type": "error", "error": {"message": message}}))
        }
        None => Response::raw(
            200,
            json!({"content": content, "stop_reason": stop_reason, "usage": usage}),
        ),
    }
}

fn objection(request: &Request) -> Option<(u16, &'static str)> {
    const FIELDS: [&str; 6] =
        ["model", "max_tokens", "messages", "system", "temperature", "output_config"];
    let body = &request.body;
    let turns = body["messages"].as_array()?;
    let contents = turns.iter().map(|turn| &turn["content"]).chain(body.get("system"));
    let blocks: Vec<_> = contents.filter_map(Value::as_array).flatten().collect();
    let is_blank = |block: &&Value| block["text"].as_str().is_some_and(|it| it.trim().is_empty());
    let schema = body["output_config"]["format"].get("schema");
    let objections = [
        (request.uri.path() != "/v1/messages", 404, "Not found"),
        (request.header("x-api-key") != Some(KEY), 401, "invalid x-api-key"),
        (request.header("anthropic-version").is_none(), 400, "anthropic-version: required"),
        (!body["max_tokens"].is_u64(), 400, "max_tokens: Field required"),
        (
            body.as_object()?.keys().any(|it| !FIELDS.contains(&it.as_str())),
            400,
            "Extra inputs are not permitted",
        ),
        (turns.iter().any(|turn| turn["role"] == "system"), 400, "Unexpected role"),
        (turns.last()?["role"] != "user", 400, "This model does not support prefill"),
        (blocks.iter().any(is_blank), 400, "text content blocks must contain non-whitespace text"),
        (blocks.iter().any(|it| it["type"] == "image_url"), 400, "Unknown block type"),
        (
            blocks.iter().filter(|it| it.get("cache_control").is_some()).count() > 4,
            400,
            "Too many marks",
        ),
        (schema.is_some_and(|it| !is_closed(it)), 400, "additionalProperties must be false"),
        (body.get("temperature").is_some(), 400, "`temperature` is deprecated for this model"),
    ];
    objections.into_iter().find(|it| it.0).map(|(_, status, message)| (status, message))
}

fn is_closed(schema: &Value) -> bool {
    match schema["properties"].as_object() {
        Some(properties) => {
            schema["additionalProperties"] == false
                && schema["required"] == json!(Vec::from_iter(properties.keys()))
                && properties.values().all(is_closed)
        }
        None => schema["type"] != "object" && schema.get("items").is_none_or(is_closed),
    }
}

fn answer(schema: Option<&Value>) -> String {
    schema.map_or("account".into(), |_| json!({"label": "account"}).to_string())
}
