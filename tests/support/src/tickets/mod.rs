//! A task whose every score is known: sorting tickets into four topics of equal size.
//!
//! The task model answers "account" unless its prompt teaches it the ticket's topic, by a
//! [rule](Topic::rule) or a worked example. The [`optimizer`] adds one rule a round, so accuracy
//! goes from 25% to 50%, 75% and 100%. Both answer from the request alone, whatever the order of
//! calls.

pub mod optimizer;

use serde_json::{Value, json};

use crate::{
    project::Job,
    provider::{Provider, Request, Response},
};

pub const FILE: &str = "tickets.jsonl";
pub const PROMPT: &str = "Classify the ticket as account, billing, refund or shipping.\n\n{{text}}";
pub const TASK_MODEL: &str = "apprentice";
pub const OPTIMIZER: &str = "master";
pub const EMBEDDER: &str = "geometer";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Topic {
    pub label: &'static str,
    /// The word that gives it away.
    pub cue: &'static str,
}

pub const ACCOUNT: Topic = Topic { label: "account", cue: "password" };
pub const BILLING: Topic = Topic { label: "billing", cue: "invoice" };
pub const REFUND: Topic = Topic { label: "refund", cue: "repayment" };
pub const SHIPPING: Topic = Topic { label: "shipping", cue: "parcel" };
pub const TOPICS: [Topic; 4] = [ACCOUNT, BILLING, REFUND, SHIPPING];

impl Topic {
    pub fn of(ticket: usize) -> Self {
        TOPICS[ticket % TOPICS.len()]
    }

    /// The sentence that teaches it.
    pub fn rule(self) -> String {
        format!("A ticket about the {} is {}.", self.cue, self.label)
    }
}

/// Every field but the label holds the ticket's number, so that a leak can be traced.
pub fn row(ticket: usize) -> Value {
    let Topic { label, cue } = Topic::of(ticket);
    json!({
        "text": format!("Ticket #{ticket}: what about my {cue}?"),
        "label": label,
        "note": format!("Note on #{ticket}"),
        "email": format!("customer#{ticket}@example.com"),
    })
}

/// A multiple of 40 splits evenly by topic.
pub fn rows(count: usize) -> impl Iterator<Item = Value> {
    (1..=count).map(row)
}

/// The numbers of the tickets that a text draws on.
pub fn mentioned(text: &str) -> impl Iterator<Item = usize> {
    let number = |rest: &str| rest.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok();
    text.split('#').skip(1).filter_map(number)
}

/// The ticket that the task model is asked about. A probe is about ticket 0, which no dataset has.
pub fn asked(request: &Request) -> usize {
    let ticket = mentioned(request.question()).last().or(request.is_probe().then_some(0));
    ticket.expect("a question about a ticket")
}

/// Rewrites [`PROMPT`] until accuracy reaches 90%, which takes three rounds.
pub fn job(provider: &Provider) -> Job {
    Job::default()
        .with("name", "tickets")
        .with("dataset.path", FILE)
        .with("dataset.expected", "label")
        .with("prompt.text", PROMPT)
        .with("model.name", TASK_MODEL)
        .with("model.base_url", provider.url())
        .with("optimizer.name", OPTIMIZER)
        .with("search.strategy", "reflect")
        .with("goal", json!([{"metric": "accuracy", "at_least": 0.9}]))
}

/// The script for a provider that serves both models.
pub fn models(request: &Request) -> Response {
    match request.model() {
        _ if request.is_probe() => Response::text("{}"),
        OPTIMIZER => Response::json(optimizer::reply(request)),
        _ => task_model(request),
    }
}

pub fn task_model(request: &Request) -> Response {
    let topic = Topic::of(asked(request));
    let rule = topic.rule();
    let is_taught = request.messages().any(|message| match message.role {
        "assistant" => message.content.contains(topic.label),
        _ => message.content.contains(&rule),
    });
    answer(request, if is_taught { topic } else { ACCOUNT })
}

/// The topic's label, in the form that the request asks for.
pub fn answer(request: &Request, topic: Topic) -> Response {
    match request.format() {
        Some(_) => Response::json(json!({"label": topic.label})),
        None => Response::text(topic.label),
    }
}

/// The `data` of the embedder's reply. Tickets of one topic point the same way.
pub fn embeddings(request: &Request) -> Value {
    let embed = |(index, text): (usize, &Value)| {
        let has_cue = |topic: Topic| text.as_str().is_some_and(|text| text.contains(topic.cue));
        json!({"index": index, "embedding": TOPICS.map(|topic| f64::from(has_cue(topic)))})
    };
    request.items().iter().enumerate().map(embed).collect()
}
