//! Requests, replies and errors in OpenAI's shapes.

use axum::{
    Json,
    extract::Request,
    http::{HeaderName, HeaderValue, StatusCode, header},
    response::{IntoResponse, Response},
};
use lathe_domain::{
    access::Right,
    dataset::{MAX_ROW_BYTES, is_too_deep},
    model::reply::Reply,
    route::record::{Fault, RequestId},
    text::{clip, without_half_characters},
};
use serde_json::{Value, json};

use crate::lane::Outcome;

/// What would change a reply, which is to be the one that was measured.
const IGNORED: [&str; 15] = [
    "temperature",
    "top_p",
    "max_tokens",
    "max_completion_tokens",
    "n",
    "stop",
    "seed",
    "frequency_penalty",
    "presence_penalty",
    "logit_bias",
    "logprobs",
    "top_logprobs",
    "reasoning_effort",
    "response_format",
    "tool_choice",
];

pub struct Head<'a> {
    pub id: RequestId,
    pub time: i64,
    pub route: &'a str,
}

pub struct Refusal {
    status: StatusCode,
    code: &'static str,
    param: Option<String>,
    message: String,
}

/// The body, which is a JSON object.
pub async fn read(request: Request) -> Result<Value, Refusal> {
    let too_large = |_| {
        Refusal::new(
            StatusCode::PAYLOAD_TOO_LARGE,
            "request_too_large",
            format!("a request may have {} MiB", MAX_ROW_BYTES >> 20),
        )
    };
    let bytes =
        axum::body::to_bytes(request.into_body(), MAX_ROW_BYTES).await.map_err(too_large)?;
    let parsed = str::from_utf8(&bytes).map_err(|it| it.to_string());
    let parsed = parsed.and_then(|text| {
        serde_json::from_str(&without_half_characters(text)).map_err(|it| it.to_string())
    });
    let checked = parsed.and_then(|body| {
        if is_too_deep(&body) {
            Err("it is nested too deeply".into())
        } else {
            Ok(Value::Object(body))
        }
    });
    checked.map_err(|why| {
        Refusal::new(
            StatusCode::BAD_REQUEST,
            "invalid_json",
            format!("the body must be a JSON object: {why}"),
        )
    })
}

pub fn response(head: &Head, asked: &Value, outcome: &Outcome) -> Response {
    let Outcome { answer, output, reply } = outcome;
    let mut response = match reply {
        Some(reply) if asked["stream"] == true => {
            let events =
                chunks(head, outcome, reply, asked["stream_options"]["include_usage"] == true);
            (
                [(header::CONTENT_TYPE, "text/event-stream"), (header::CACHE_CONTROL, "no-cache")],
                events,
            )
                .into_response()
        }
        Some(reply) => {
            let choice = json!({
                "index": 0,
                "message": message(reply),
                "finish_reason": reply.finish_reason(),
                "logprobs": null,
            });
            let mut completion = envelope(head, "chat.completion", json!([choice]));
            (completion["usage"], completion["decision"]) =
                (usage(outcome), json!(output.decision));
            Json(completion).into_response()
        }
        None => Refusal::of(
            answer.fault.unwrap_or(Fault::Provider),
            output.error.clone().unwrap_or_default(),
        )
        .into_response(),
    };
    let ignored =
        Vec::from_iter(IGNORED.into_iter().filter(|name| !asked[name].is_null())).join(", ");
    let headers = [
        ("x-request-id", head.id.to_string()),
        ("x-lathe-version", answer.version.to_string()),
        ("x-lathe-lane", answer.lane.to_string()),
        ("x-lathe-ignored", ignored),
    ];
    for (name, value) in headers.into_iter().filter(|(_, value)| !value.is_empty()) {
        response.headers_mut().extend(
            HeaderValue::try_from(value).map(|value| (HeaderName::from_static(name), value)),
        );
    }
    response
}

/// The provider is asked for a whole reply, as it was when the version was measured. So the stream
/// comes all at once, and a canary that fails has shown the caller nothing.
fn chunks(head: &Head, outcome: &Outcome, reply: &Reply, has_usage: bool) -> String {
    let chunk = |choices| envelope(head, "chat.completion.chunk", choices);
    let mut chunks = vec![
        chunk(json!([{"index": 0, "delta": message(reply), "finish_reason": null}])),
        chunk(json!([{"index": 0, "delta": {}, "finish_reason": reply.finish_reason()}])),
    ];
    if has_usage {
        chunks.push(chunk(json!([])));
        let usages = [Value::Null, Value::Null, usage(outcome)];
        chunks.iter_mut().zip(usages).for_each(|(chunk, usage)| chunk["usage"] = usage);
    }
    chunks
        .iter()
        .map(|chunk| format!("data: {chunk}\n\n"))
        .chain(["data: [DONE]\n\n".into()])
        .collect()
}

fn envelope(head: &Head, object: &str, choices: Value) -> Value {
    json!({
        "id": head.id.to_string(),
        "object": object,
        "created": head.time / 1_000,
        "model": head.route,
        "choices": choices,
    })
}

fn message(reply: &Reply) -> Value {
    let mut message = json!({"role": "assistant", "content": reply.text});
    if !reply.tool_calls.is_empty() {
        let calls = reply.tool_calls.iter().enumerate().map(|(index, call)| {
            json!({
                "index": index,
                "id": call.id,
                "type": "function",
                "function": {"name": call.name, "arguments": call.arguments},
            })
        });
        (message["tool_calls"], message["content"]) =
            (calls.collect(), json!(Some(&reply.text).filter(|it| !it.is_empty())));
    }
    message
}

fn usage(Outcome { answer, .. }: &Outcome) -> Value {
    let (input, output) = (answer.usage.input_tokens, answer.usage.output_tokens);
    json!({"prompt_tokens": input, "completion_tokens": output, "total_tokens": input + output})
}

impl Refusal {
    fn new(status: StatusCode, code: &'static str, message: impl Into<String>) -> Self {
        Self { status, code, param: None, message: message.into() }
    }

    fn of(fault: Fault, message: String) -> Self {
        let (status, code) = match fault {
            Fault::InvalidRequest | Fault::HungUp => {
                return Self {
                    param: Some("messages".into()),
                    ..Self::new(StatusCode::BAD_REQUEST, "invalid_value", message)
                };
            }
            Fault::RateLimited => (StatusCode::TOO_MANY_REQUESTS, "rate_limit_exceeded"),
            Fault::OverCap => (StatusCode::TOO_MANY_REQUESTS, "insufficient_quota"),
            Fault::Unavailable => return Self::unavailable(&message),
            Fault::Provider => (StatusCode::BAD_GATEWAY, "provider_error"),
            Fault::Deadline => (StatusCode::GATEWAY_TIMEOUT, "deadline_exceeded"),
        };
        Self::new(status, code, message)
    }

    pub fn invalid(param: &str, message: &str) -> Self {
        Self {
            param: Some(param.into()),
            ..Self::new(StatusCode::BAD_REQUEST, "invalid_value", format!("{param}: {message}"))
        }
    }

    pub fn unavailable(message: &str) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, "unavailable", message)
    }

    pub fn bad_token() -> Self {
        Self::new(
            StatusCode::UNAUTHORIZED,
            "invalid_api_key",
            "give a token of this server as the API key; an admin makes one with `lathe token create`",
        )
    }

    pub fn forbidden() -> Self {
        Self::new(
            StatusCode::FORBIDDEN,
            "forbidden",
            format!("this takes the token of {}", Right::Call.holder()),
        )
    }

    pub fn no_such_route(name: &str) -> Self {
        let message = format!(
            "no route \"{}\" is being served; GET /v1/models lists those that are",
            clip(name, 64)
        );
        Self {
            param: Some("model".into()),
            ..Self::new(StatusCode::NOT_FOUND, "model_not_found", message)
        }
    }

    pub fn no_such_request() -> Self {
        Self {
            param: Some("id".into()),
            ..Self::new(
                StatusCode::NOT_FOUND,
                "not_found",
                "no route of this project gave a reply with that id",
            )
        }
    }

    pub fn no_such_path() -> Self {
        Self::new(
            StatusCode::NOT_FOUND,
            "unknown_url",
            "there are only POST /v1/chat/completions, POST /v1/feedback and GET /v1/models",
        )
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let Self { status, code, param, message } = self;
        let kind = match status.as_u16() {
            429 if code == "insufficient_quota" => code,
            429 => "rate_limit_error",
            500.. => "server_error",
            _ => "invalid_request_error",
        };
        // OpenAI's clients obey both. A provider's error has been retried here already.
        let advice = match code {
            "rate_limit_exceeded" | "unavailable" => ("retry-after", "1"),
            _ => ("x-should-retry", "false"),
        };
        (
            status,
            [advice],
            Json(
                json!({"error": {"message": message, "type": kind, "param": param, "code": code}}),
            ),
        )
            .into_response()
    }
}
