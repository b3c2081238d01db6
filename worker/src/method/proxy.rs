//! The model proxy: OpenAI's chat completions in front, and the job's optimizer behind.

use std::sync::Arc;

use axum::{
    Json, Router,
    body::{Body, to_bytes},
    extract::State,
    http::{HeaderMap, StatusCode},
    response::{IntoResponse, Response},
    routing::post,
};
use lathe_domain::model::{
    Model,
    call::{Message, Request},
    reply::Flaw,
};
use lathe_workflows::job::method::DEFAULT_OUTPUT_CAP;
use serde_json::{Value, json};
use tokio::sync::oneshot;

use super::gateway::{BAD_TOKEN, Gateway};
use crate::attempt::Answered;

const MAX_REQUEST_BYTES: usize = 4 << 20;

/// A request on its way to the attempt, which alone can pay for it.
pub type Chat = (Request, oneshot::Sender<Result<Answered, Refusal>>);

#[derive(Debug, PartialEq)]
pub struct Refusal(pub StatusCode, pub String);

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        // We have retried what can be, and OpenAI's clients would otherwise do so again.
        let body = Json(json!({"error": {"message": self.1}}));
        (self.0, [("x-should-retry", "false")], body).into_response()
    }
}

impl Refusal {
    pub fn stopped() -> Self {
        Self(StatusCode::SERVICE_UNAVAILABLE, "the search has been stopped".into())
    }
}

pub fn router(gateway: Arc<Gateway>) -> Router {
    Router::new().route("/v1/chat/completions", post(complete)).with_state(gateway)
}

async fn complete(
    State(gateway): State<Arc<Gateway>>,
    headers: HeaderMap,
    body: Body,
) -> Result<Json<Value>, Refusal> {
    if !gateway.admits(&headers) {
        return Err(Refusal(StatusCode::UNAUTHORIZED, BAD_TOKEN.into()));
    }
    let too_large = |_| Refusal(StatusCode::PAYLOAD_TOO_LARGE, "keep a request to 4 MiB".into());
    let body = to_bytes(body, MAX_REQUEST_BYTES).await.map_err(too_large)?;
    let body = serde_json::from_slice(&body).map_err(|error| format!("this is not JSON: {error}"));
    let request = body.and_then(|body| read(&body, &gateway.model));
    let request = request.map_err(|message| Refusal(StatusCode::BAD_REQUEST, message))?;

    let (sender, answer) = oneshot::channel();
    gateway.chats.send((request, sender)).map_err(|_| Refusal::stopped())?;
    let Answered { reply, tokens, .. } = answer.await.map_err(|_| Refusal::stopped())??;
    let finish_reason = match reply.flaw {
        Some(Flaw::CutOff) => "length",
        Some(Flaw::Refused) => "content_filter",
        _ => "stop",
    };
    let message = json!({"role": "assistant", "content": reply.text});
    Ok(Json(json!({
        "id": "proxied",
        "object": "chat.completion",
        "created": 0,
        "model": gateway.model.name,
        "choices": [{"index": 0, "message": message, "finish_reason": finish_reason}],
        "usage": {
            "prompt_tokens": tokens.input,
            "completion_tokens": tokens.output,
            "total_tokens": tokens.input + tokens.output,
        },
    })))
}

/// Sampling is the job's to set, so the request's own settings of it are passed over.
fn read(body: &Value, model: &Model) -> Result<Request, String> {
    if body["model"] != model.name && body["model"] != "optimizer" {
        return Err(format!("the only model here is \"{}\"", model.name));
    }
    if body["stream"] == true || !(body["n"].is_null() || body["n"] == 1) {
        return Err("ask for one completion, without streaming".into());
    }
    if !body["tools"].is_null() {
        return Err("tools are not passed on; remove them".into());
    }
    let cap = model.max_output_tokens.unwrap_or(DEFAULT_OUTPUT_CAP);
    let limit = body["max_completion_tokens"].as_u64().or(body["max_tokens"].as_u64());
    let limit = limit.filter(|limit| (1..=cap.into()).contains(limit));
    let limit = limit.ok_or(format!("give max_tokens, from 1 to {cap}"))?;

    let messages = body["messages"].as_array().filter(|messages| !messages.is_empty());
    let messages = messages.and_then(|all| all.iter().map(message).collect());
    let format = &body["response_format"];
    let any_object = || (format["type"] == "json_object").then(|| json!({"type": "object"}));
    Ok(Request {
        messages: messages.ok_or("give messages of text, from system, user or assistant")?,
        schema: format["json_schema"].get("schema").cloned().or_else(any_object),
        max_output_tokens: Some(limit as u32),
        ..Request::default()
    })
}

fn message(message: &Value) -> Option<Message> {
    let text: String = match &message["content"] {
        Value::Array(parts) => parts.iter().map(|it| it["text"].as_str()).collect::<Option<_>>()?,
        content => content.as_str()?.into(),
    };
    match message["role"].as_str()? {
        "system" | "developer" => Some(Message::system(text)),
        "user" => Some(Message::user(text)),
        "assistant" => Some(Message::assistant(text)),
        _ => None,
    }
}
