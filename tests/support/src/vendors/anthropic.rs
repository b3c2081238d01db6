//! Anthropic with a current model.

use serde_json::{Value, json};

use super::{Cache, KEY, Script, is_closed, thinks, with_thinking};
use crate::provider::{Request, Response};

const FIELDS: [&str; 8] = [
    "model",
    "max_tokens",
    "messages",
    "system",
    "temperature",
    "output_config",
    "thinking",
    "tools",
];

pub fn anthropic_error(status: u16, message: &str) -> Response {
    let kind = match status {
        401 => "authentication_error",
        404 => "not_found_error",
        529 => "overloaded_error",
        _ => "invalid_request_error",
    };
    let error = json!({"type": kind, "message": message});
    Response::raw(status, json!({"type": "error", "error": error, "request_id": "request"}))
}

pub fn anthropic(script: impl Script) -> impl Script {
    let cache = Cache::default();
    move |request: &Request| match objection(request) {
        Some((status, message)) => anthropic_error(status, message),
        None => {
            let cached = cache.serve(request, "cache_control").unwrap_or_default();
            with_thinking(request, script(request)).changed(|reply| reply.cached = cached)
        }
    }
}

fn objection(request: &Request) -> Option<(u16, &'static str)> {
    let (body, turns) = (&request.body, request.items());
    let contents = turns.iter().map(|turn| &turn["content"]).chain(body.get("system"));
    let blocks: Vec<_> = contents.filter_map(Value::as_array).flatten().collect();
    let is_blank =
        |block: &&Value| block["text"].as_str().is_some_and(|text| text.trim().is_empty());
    let follows_its_thought = |(at, block): (usize, &&Value)| {
        let signature = format!("before {}", block["id"].as_str().unwrap_or_default());
        block["type"] != "tool_use" || at > 0 && blocks[at - 1]["signature"] == signature
    };
    // The API takes a key in either header.
    let bearer = request.header("authorization").and_then(|value| value.strip_prefix("Bearer "));
    let objections = [
        (request.uri.path() != "/v1/messages", 404, "Not found"),
        (request.header("x-api-key").or(bearer) != Some(KEY), 401, "invalid x-api-key"),
        (request.header("anthropic-version").is_none(), 400, "anthropic-version: required"),
        (!body["max_tokens"].is_u64(), 400, "max_tokens: Field required"),
        (
            body.as_object()?.keys().any(|key| !FIELDS.contains(&key.as_str())),
            400,
            "Extra inputs are not permitted",
        ),
        (turns.iter().any(|turn| turn["role"] == "system"), 400, "Unexpected role"),
        (turns.last()?["role"] != "user", 400, "This model does not support prefill"),
        (blocks.iter().any(is_blank), 400, "text content blocks must contain non-whitespace text"),
        (blocks.iter().any(|block| block["type"] == "image_url"), 400, "Unknown block type"),
        (
            blocks.iter().filter(|block| block.get("cache_control").is_some()).count() > 4,
            400,
            "Too many marks",
        ),
        (
            thinks(request) && !blocks.iter().enumerate().all(follows_its_thought),
            400,
            "`thinking` blocks in the latest assistant message cannot be modified",
        ),
        (
            request.schema().is_some_and(|schema| !is_closed(schema)),
            400,
            "output_config.format.schema: additionalProperties must be false",
        ),
        (body.get("temperature").is_some(), 400, "`temperature` is deprecated for this model"),
    ];
    objections
        .into_iter()
        .find(|objection| objection.0)
        .map(|(_, status, message)| (status, message))
}
