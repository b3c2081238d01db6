//! Somebody who calls a gateway.

use serde_json::{Value, json};

use crate::{tickets, wait::eventually, web};

#[derive(Clone)]
pub struct Caller {
    pub port: u16,
    pub token: String,
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    head: String,
    pub text: String,
}

impl Caller {
    pub fn at(port: u16) -> Self {
        Self { port, token: "unused".into() }
    }

    pub async fn send(&self, request: &str, body: impl ToString) -> Reply {
        let bearer = format!("Authorization: Bearer {}", self.token);
        let (status, whole) =
            web::send(&format!("127.0.0.1:{}", self.port), request, &[&bearer], &body.to_string())
                .await;
        let (head, text) = whole.split_once("\r\n\r\n").expect("a response");
        Reply { status, head: head.into(), text: text.into() }
    }

    pub async fn chat(&self, body: Value) -> Reply {
        self.send("POST /v1/chat/completions", body).await
    }

    /// Asks the route "support" about a ticket.
    pub async fn ask(&self, ticket: usize) -> Reply {
        self.chat(question(ticket)).await
    }

    /// Says what the ticket's topic really is.
    pub async fn correct(&self, reply: &Reply, ticket: usize) -> Reply {
        self.send(
            "POST /v1/feedback",
            json!({"id": reply.json()["id"], "expected": tickets::Topic::of(ticket).label}),
        )
        .await
    }

    /// Asks until a reply shows that a change has arrived.
    pub async fn until(&self, ticket: usize, has_arrived: impl Fn(&Reply) -> bool) -> Reply {
        eventually("a change to the route", async || {
            Some(self.ask(ticket).await).filter(&has_arrived)
        })
        .await
    }
}

pub fn question(ticket: usize) -> Value {
    json!({"model": "support", "messages": [{"role": "user", "content": tickets::row(ticket)["text"]}]})
}

impl Reply {
    pub fn header(&self, name: &str) -> &str {
        self.head
            .lines()
            .find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
            .unwrap_or_default()
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        self.text.parse().unwrap_or_else(|_| panic!("no JSON in {self:?}"))
    }

    /// What the assistant says, in a reply that must be one.
    #[track_caller]
    pub fn content(&self) -> Value {
        assert_eq!(self.status, 200, "{self:?}");
        self.json()["choices"][0]["message"]["content"].take()
    }

    /// The status and the code of an error in OpenAI's shape.
    #[track_caller]
    pub fn error(&self) -> (u16, String) {
        let error = self.json()["error"].take();
        assert!(error["message"].is_string() && error["type"].is_string(), "{self:?}");
        (self.status, error["code"].as_str().unwrap_or_default().into())
    }
}
