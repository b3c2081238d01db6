//! What the models say. Each answers from its request alone, so no order of calls changes a result.

use lathe_tests::{
    council,
    provider::{Request, Response},
    tickets::{self, BILLING, OPTIMIZER, REFUND, SHIPPING, Topic, optimizer::section},
};
use serde_json::json;

pub const JUDGE: &str = "critic";
pub const QUESTION: &str = "How do I get to the station?";

/// A broken optimizer says nothing that can be used.
pub fn reply(request: &Request, is_optimizer_broken: bool) -> String {
    let response = match request.model() {
        _ if request.is_probe() => Response::text("{}"),
        JUDGE => verdict(request),
        OPTIMIZER if is_optimizer_broken => Response::text("Who knows?"),
        OPTIMIZER if section(request, "tried_rows").is_some() => revision(request),
        _ if request.transcript().contains(QUESTION) => council::models(request),
        _ => council::rewriters([BILLING, REFUND, SHIPPING], &[BILLING, REFUND])(request),
    };
    response.words().unwrap_or_default().into()
}

fn verdict(request: &Request) -> Response {
    let ticket = tickets::mentioned(request.question()).next().unwrap_or(0);
    Response::json(json!({"notes": "It will do.", "tone": 10 - ticket % 3}))
}

/// Adds the rule for a row that went wrong, or else for any.
fn revision(request: &Request) -> Response {
    let rows = tickets::optimizer::records(request, "tried_rows");
    let wrong = rows.iter().find(|row| row["expected"] != row["predicted"]);
    let is_its_topic = |it: &Topic| wrong.is_some_and(|row| row["expected"] == it.label);
    let topic = tickets::TOPICS.into_iter().find(is_its_topic).unwrap_or(BILLING);
    council::prompt(&tickets::optimizer::extended(request, &topic.rule()))
}
