//! What the provider is to answer.

use std::time::Duration;

use axum::{
    http::{HeaderMap, StatusCode},
    response::IntoResponse,
};
use serde_json::{Value, json};

use super::Request;

#[derive(Clone, Debug)]
pub struct Response {
    status: StatusCode,
    headers: HeaderMap,
    body: Body,
    reasoning: Option<String>,
    delay: Duration,
}

#[derive(Clone, Debug)]
enum Body {
    /// The model's words, which the protocol wraps.
    Reply {
        text: String,
        is_cut_off: bool,
    },
    Raw(String),
}

impl Response {
    pub fn text(text: impl Into<String>) -> Self {
        Self::new(200, Body::Reply { text: text.into(), is_cut_off: false })
    }

    /// A reply whose text is this JSON.
    pub fn json(value: Value) -> Self {
        Self::text(value.to_string())
    }

    /// A reply that ran into the output cap.
    pub fn cut_off(text: impl Into<String>) -> Self {
        Self::new(200, Body::Reply { text: text.into(), is_cut_off: true })
    }

    pub fn error(status: u16, message: &str) -> Self {
        Self::raw(status, json!({"error": {"message": message}}))
    }

    pub fn raw(status: u16, body: impl ToString) -> Self {
        Self::new(status, Body::Raw(body.to_string()))
    }

    pub fn header(mut self, name: &'static str, value: &str) -> Self {
        self.headers.insert(name, value.parse().expect("a header's value"));
        self
    }

    pub fn after(self, delay: Duration) -> Self {
        Self { delay, ..self }
    }

    /// What a reply says that the model thought on the way.
    pub fn reasoning(self, reasoning: String) -> Self {
        Self { reasoning: Some(reasoning), ..self }
    }

    /// What the model says, if this is a reply.
    pub fn words(&self) -> Option<&str> {
        match &self.body {
            Body::Reply { text, .. } => Some(text),
            Body::Raw(_) => None,
        }
    }

    /// As a reply reports them.
    pub fn output_tokens(&self) -> Option<usize> {
        self.words().map(|text| text.len().div_ceil(4))
    }

    fn new(status: u16, body: Body) -> Self {
        let status = StatusCode::from_u16(status).expect("a status");
        let (headers, delay) = (HeaderMap::new(), Duration::ZERO);
        let response = Self { status, headers, body, reasoning: None, delay };
        response.header("content-type", "application/json")
    }

    pub(super) async fn send(self, request: &Request) -> axum::response::Response {
        // Even an empty sleep would cost a tick of the timer.
        if !self.delay.is_zero() {
            tokio::time::sleep(self.delay).await;
        }
        let body = match self.body {
            Body::Reply { text, is_cut_off } => {
                let mut completion = completion(request, &text, is_cut_off);
                if let Some(reasoning) = self.reasoning {
                    completion["choices"][0]["message"]["reasoning"] = reasoning.into();
                }
                completion.to_string()
            }
            Body::Raw(body) => body,
        };
        (self.status, self.headers, body).into_response()
    }
}

fn completion(request: &Request, text: &str, is_cut_off: bool) -> Value {
    json!({
        "choices": [{
            "message": {"role": "assistant", "content": text},
            "finish_reason": if is_cut_off { "length" } else { "stop" },
        }],
        "usage": {
            "prompt_tokens": request.input_tokens(),
            "completion_tokens": text.len().div_ceil(4),
        },
    })
}
