//! Conversations are sent as turns, in every protocol.

use lathe_tests::{provider::Response, tickets::OPTIMIZER};
use serde_json::{Value, json};

use crate::scene::{Scene, assert_has};

fn said(role: &str, content: &str) -> Value {
    json!({"role": role, "content": content})
}

#[tokio::test]
async fn earlier_tool_calls_are_turns_and_the_last_is_expected() {
    let scene =
        Scene::scripted(|_| Response::tool_calls(&[("refund", r#"{"order": "A1"}"#)])).await;
    let calling = |name: &str| {
        let call = json!({"id": "c1", "type": "function", "function": {"name": name, "arguments": "{\"order\": \"A1\"}"}});
        json!({"role": "assistant", "tool_calls": [call]})
    };
    let result = json!({"role": "tool", "tool_call_id": "c1", "content": "lost"});
    let messages = [
        said("system", "Be fair."),
        said("user", "Where is A1?"),
        calling("track"),
        result,
        calling("refund"),
    ];
    scene.write_rows(
        "rows.jsonl",
        [json!({"messages": messages, "tools": [{"name": "track"}, {"name": "refund"}]})],
    );
    let job = scene
        .job()
        .without("goal")
        .without("prompt")
        .without("dataset")
        .with("dataset.path", "rows.jsonl");
    let job = job.with("dataset.history", "messages").with("dataset.tools", "tools");

    for (key, value) in
        [("model.api", "chat"), ("model.api", "responses"), ("model.provider", "anthropic")]
    {
        let run = scene.evaluate(job.clone().with(key, value)).await;
        assert_eq!(run["cells"]["correct"], 1, "{value}");
        let request = scene.provider.requests().pop().unwrap();
        let last = request.messages().last().unwrap();
        assert_eq!((last.role, last.content), ("tool", "lost"), "{value}");
        assert_eq!(request.body["tools"].as_array().unwrap().len(), 2);
        assert!(!json!(request.items()).to_string().contains("refund"));
    }
}

#[tokio::test]
async fn a_search_rewrites_the_system_message_that_the_rows_share() {
    let scene = Scene::scripted(|request| match request.model() {
        OPTIMIZER => Response::json(
            json!({"prompt": "Say whether the number is odd or even.", "changeSummary": "Told."}),
        ),
        _ if request.transcript().starts_with("Say whether") => {
            assert!(!request.transcript().contains("Guess"));
            Response::text(["Even.", "Odd."][request.question().parse::<usize>().unwrap() % 2])
        }
        _ => Response::text("Hm."),
    })
    .await;
    let row = |n: usize| json!({"input": [said("system", "Guess."), said("user", &n.to_string())], "ideal": (["even", "odd"][n % 2])});
    scene.write_rows("rows.jsonl", (0..60).map(row));
    let job = scene
        .one_round()
        .without("prompt")
        .with("dataset.path", "rows.jsonl")
        .with("search.strategy", "revise");
    let job = job
        .with("dataset.history", "input")
        .with("dataset.expected", "ideal")
        .with("prompt.system", "Guess.");
    assert_has(
        &scene.optimise(job).await["test"],
        json!({"baseline": 0.0, "best": 1.0, "verdict": "improved"}),
    );
    assert!(scene.requests_to(OPTIMIZER)[0].transcript().contains("is sent as chat turns"));
}
