//! Every model that the manual calls, told apart by what it is asked.

use std::collections::HashMap;

use lathe_tests::{
    council,
    provider::{Request, Response},
    tickets::optimizer::{Step, extended},
};
use serde_json::{Map, json};

pub const TICKETS: &str = include_str!("../../../examples/support/tickets.csv");
/// The task model sorts tickets rightly once it has this in its prompt, or a worked example.
pub const ADVICE: &str = "Read it to the end.";

pub fn script() -> impl Fn(&Request) -> Response + Send + Sync + 'static {
    let rows = csv::Reader::from_reader(TICKETS.as_bytes()).into_deserialize::<(String, String)>();
    let labels: HashMap<_, _> = rows.map(Result::unwrap).collect();
    move |request| {
        let text = request.transcript();
        let fields = request.schema().and_then(|schema| schema["properties"].as_object());
        let asks_for = |field| fields.is_some_and(|fields| fields.contains_key(field));
        if Step::of(request).is_some() {
            council::prompt(&extended(request, ADVICE))
        } else if let Some(label) = request.question().lines().find_map(|it| labels.get(it))
            && asks_for("label")
        {
            let has_example = request.messages().any(|message| message.role == "assistant");
            let is_taught = has_example || text.contains(ADVICE);
            Response::json(json!({"label": if is_taught { label } else { "login_help" }}))
        } else if asks_for("notes") {
            let scores = fields.into_iter().flat_map(Map::keys).map(|name| (name, 8));
            Response::json(scores.collect())
        } else if asks_for("candidate_assessments") {
            Response::json(council::evaluation(request))
        } else if council::has_tools(request) && council::tool_results(request).is_empty() {
            Response::tool_calls(&[("read", r#"{"name": "src/main.rs"}"#)])
        } else if council::has_tools(request) {
            Response::json(council::review(&[("minor", "A name is vague.")]))
        } else {
            Response::text(council::ANSWER)
        }
    }
}
