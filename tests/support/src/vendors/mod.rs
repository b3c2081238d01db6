//! Fakes that refuse what each vendor documents that it refuses, in that vendor's words. Each wraps
//! a script, which says what the model answers to a request that gets through.

mod anthropic;
mod openai;

use std::{collections::HashSet, sync::Mutex};

use serde_json::{Value, json};

pub use self::{
    anthropic::{anthropic, anthropic_error},
    openai::{azure, deepseek, openai, openai_error, openrouter},
};
use crate::{
    council,
    provider::{Request, Response},
    tickets::{self, optimizer},
};

pub const KEY: &str = "sk-test-0123456789";
/// How long a model thinks before each reply, if it does.
pub const THINKING_TOKENS: usize = 6_000;
/// A model that thinks, although its name does not say so.
pub const THINKER: &str = "thinker";

pub trait Script: Fn(&Request) -> Response + Send + Sync + 'static {}

impl<F: Fn(&Request) -> Response + Send + Sync + 'static> Script for F {}

/// One model that plays any part, going by what it is asked and not by its name.
pub fn any_part(request: &Request) -> Response {
    let asks_for = |field: &str| request.transcript().contains(&format!("\"{field}\""));
    if request.is_probe() {
        Response::text("{}")
    } else if optimizer::Step::of(request).is_some() {
        Response::json(optimizer::reply(request))
    } else if request.transcript().contains("<rubric>") {
        Response::json(json!({"notes": "Fine.", "score": 8}))
    } else if asks_for("candidate_assessments") && asks_for("required") {
        Response::json(council::evaluation(request))
    } else if council::has_tools(request) && council::tool_results(request).is_empty() {
        Response::tool_calls(&[council::READ, council::READ])
    } else if asks_for("verified") && asks_for("required") {
        Response::json(council::review(&[("critical", "Divides by zero.")]))
    } else if tickets::mentioned(request.question()).next().is_some() {
        tickets::task_model(request)
    } else {
        Response::text(council::ANSWER)
    }
}

/// Whether the model is one of those that think unless they are told not to.
fn thinks(request: &Request) -> bool {
    let families = ["gpt-6", "claude-", "deepseek-", THINKER];
    families.iter().any(|family| request.model().contains(family))
        && request.effort() != Some("none")
}

/// Adds the model's thinking to a reply, which leaves nothing of it if the cap is too small.
fn with_thinking(request: &Request, response: Response) -> Response {
    let cap = request.output_cap().map_or(usize::MAX, |cap| cap as usize);
    response.changed(|reply| {
        if thinks(request) {
            reply.reasoning = Some("Let me see.".into());
            reply.thinking_tokens = THINKING_TOKENS.min(cap);
            if cap <= THINKING_TOKENS {
                (reply.text, reply.tool_calls, reply.is_cut_off) =
                    (String::new(), Vec::new(), true);
            }
        }
    })
}

/// The prefixes that a vendor has cached.
#[derive(Default)]
struct Cache(Mutex<HashSet<String>>);

impl Cache {
    /// The tokens read and written for the text up to the part that has the member `mark`.
    fn serve(&self, request: &Request, mark: &str) -> Option<(usize, usize)> {
        let mut prefix = String::new();
        let contents = request.items().iter().map(|item| &item["content"]);
        for content in request.body.get("system").into_iter().chain(contents) {
            prefix += content.as_str().unwrap_or_default();
            for part in content.as_array().into_iter().flatten() {
                prefix += part["text"].as_str().unwrap_or_default();
                if part.get(mark).is_some() {
                    let tokens = prefix.len() / 4;
                    let is_new = self.0.lock().expect("no panic under the lock").insert(prefix);
                    return Some(if is_new { (0, tokens) } else { (tokens, 0) });
                }
            }
        }
        None
    }
}

fn is_closed(schema: &Value) -> bool {
    match schema["properties"].as_object() {
        Some(properties) => {
            schema["additionalProperties"] == false
                && schema["required"] == json!(Vec::from_iter(properties.keys()))
                && properties.values().all(is_closed)
        }
        None => {
            schema["type"].is_string()
                && schema["type"] != "object"
                && schema.get("items").is_none_or(is_closed)
        }
    }
}
