//! A review with tools, on each vendor's terms.

use lathe_tests::{
    council::{self, has_tools, tool_results},
    provider::{Protocol, Request, Response},
    vendors::{self, Script, THINKER, any_part},
};
use serde_json::{Value, json};

use super::{scene, warnings};
use crate::scene::{Scene, assert_has};

/// Has one model sit in every seat of a review, which must complete.
async fn review(server: impl Script, mut model: Value) -> (Scene, Value) {
    let scene = scene(server, |job| job).await;
    (model["base_url"], model["api_key_env"]) = (scene.provider.url().into(), "TEST_KEY".into());
    scene.write_job(&lathe_tests::project::Job::default().with("model", model));
    scene.write("pay.txt", council::CODE);
    let run = scene.json("fuse Sound? --profile validate --evidence pay.txt").await;
    assert_has(&run, json!({"state": "completed", "answer": council::ANSWER}));
    (scene, run)
}

/// The protocol and the effort of each request that brought the results of tool calls.
fn turns(scene: &Scene) -> Vec<(Protocol, Option<String>)> {
    let requests = scene.provider.requests();
    let turns = requests.iter().filter(|request| !tool_results(request).is_empty());
    turns.map(|request| (request.protocol(), request.effort().map(Into::into))).collect()
}

#[tokio::test]
async fn a_current_openai_model_gets_its_tools_through_responses_unasked() {
    for name in ["gpt-6-luna", "gpt-6.2-sol"] {
        let (scene, run) = review(vendors::openai(any_part), json!({"name": name})).await;
        assert_eq!(turns(&scene), vec![(Protocol::Responses, None); 3]);
        assert_eq!(run["usage"]["calls"], scene.provider.calls());
    }
}

#[tokio::test]
async fn a_model_whose_name_says_nothing_is_found_to_need_responses() {
    let (scene, run) = review(vendors::openai(any_part), json!({"name": THINKER})).await;
    assert_eq!(turns(&scene), vec![(Protocol::Responses, None); 3]);
    assert!(warnings(&run).contains("the Responses API is used"), "{run}");
}

#[tokio::test]
async fn where_there_is_only_chat_tools_come_without_thinking() {
    let openai = vendors::openai(any_part);
    let only_chat = move |request: &Request| match request.protocol() {
        Protocol::Chat => openai(request),
        _ => Response::error(404, "Not found"),
    };
    let only_chat = std::sync::Arc::new(only_chat);
    for model in [
        json!({"name": THINKER}),
        json!({"name": "gpt-6-luna"}),
        json!({"name": "gpt-6-luna", "api": "chat"}),
    ] {
        let server = only_chat.clone();
        let (scene, _) = review(move |request: &Request| server(request), model).await;
        assert_eq!(turns(&scene), vec![(Protocol::Chat, Some("none".into())); 3]);
    }
}

#[tokio::test]
async fn a_model_that_takes_no_tools_is_sent_the_evidence() {
    let ollama = |request: &Request| match has_tools(request) {
        true => Response::error(400, "library/small:latest does not support tools"),
        false => any_part(request),
    };
    let servers: [(Box<dyn Script>, _); 2] = [
        (Box::new(ollama), json!({"name": "small"})),
        (Box::new(vendors::openai(any_part)), json!({"name": "gpt-6.2-sol", "api": "chat"})),
    ];
    for (server, model) in servers {
        let (scene, run) = review(server, model).await;
        assert!(warnings(&run).contains("refuses tools"), "{run}");
        let requests = scene.provider.requests();
        let readers = requests.iter().filter(|request| request.question().contains("total / 0"));
        assert_eq!(readers.count(), 3);
    }
}

#[tokio::test]
async fn reasoning_is_handed_back_with_the_results_of_tool_calls() {
    let servers: [(Box<dyn Script>, _); 3] = [
        (Box::new(vendors::deepseek(any_part)), json!({"name": "deepseek-flash"})),
        (Box::new(vendors::openrouter(any_part)), json!({"name": "google/gemini-3.5-flash-lite"})),
        (
            Box::new(vendors::anthropic(any_part)),
            json!({"name": "claude-opus-5-5", "provider": "anthropic"}),
        ),
    ];
    for (server, model) in servers {
        let (scene, _) = review(server, model).await;
        assert_eq!(turns(&scene).len(), 3);
    }
}

#[tokio::test]
async fn a_seat_on_anthropic_has_room_for_as_many_bytes_as_it_is_told() {
    let model = json!({"name": "older", "provider": "anthropic"});
    let (scene, _) = review(vendors::anthropic(any_part), model).await;
    let draft = &scene.provider.requests()[0];
    assert!(draft.transcript().contains("under 49152 bytes"));
    assert!(draft.output_cap() >= Some(49_152 / 4), "{:?}", draft.output_cap());
}
