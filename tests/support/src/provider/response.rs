//! What the provider is to answer.

use std::time::Duration;

use axum::{
    http::{HeaderMap, StatusCode},
    response::IntoResponse,
};
use serde_json::{Value, json};

use super::{Completion, Request};

#[derive(Clone, Debug)]
pub struct Response {
    status: StatusCode,
    headers: HeaderMap,
    body: Body,
    delay: Duration,
}

#[derive(Clone, Debug)]
enum Body {
    Reply(Completion),
    Raw(String),
}

impl Response {
    pub fn text(text: impl Into<String>) -> Self {
        Self::new(200, Body::Reply(Completion { text: text.into(), ..Completion::default() }))
    }

    /// A reply whose text is this JSON.
    pub fn json(value: Value) -> Self {
        Self::text(value.to_string())
    }

    /// A reply that ran into the output cap.
    pub fn cut_off(text: impl Into<String>) -> Self {
        Self::text(text).changed(|reply| reply.is_cut_off = true)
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
        self.changed(|reply| reply.reasoning = Some(reasoning))
    }

    /// A reply that calls tools, each a name and its arguments.
    pub fn tool_calls(calls: &[(&str, &str)]) -> Self {
        let calls = calls.iter().map(|&(name, arguments)| (name.into(), arguments.into()));
        Self::text("").changed(|reply| reply.tool_calls = calls.collect())
    }

    /// Changes a reply, and leaves an error as it is.
    pub fn changed(mut self, change: impl FnOnce(&mut Completion)) -> Self {
        if let Body::Reply(reply) = &mut self.body {
            change(reply);
        }
        self
    }

    /// What the model says, if this is a reply.
    pub fn words(&self) -> Option<&str> {
        match &self.body {
            Body::Reply(reply) => Some(&reply.text),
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
        let response = Self { status, headers, body, delay };
        response.header("content-type", "application/json")
    }

    pub(super) async fn send(self, request: &Request) -> axum::response::Response {
        // Even an empty sleep would cost a tick of the timer.
        if !self.delay.is_zero() {
            tokio::time::sleep(self.delay).await;
        }
        let (status, body) = self.written(request);
        (status, self.headers, body).into_response()
    }

    pub(super) fn written(&self, request: &Request) -> (StatusCode, String) {
        match &self.body {
            Body::Reply(reply) => (self.status, reply.to_json(request).to_string()),
            Body::Raw(body) => (self.status, body.clone()),
        }
    }
}
