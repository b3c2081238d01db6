//! What becomes of a rewrite that is not quite right.

use futures::future::join_all;
use lathe_tests::{
    provider::{Request, Response},
    tickets::{
        self, BILLING, PROMPT, TASK_MODEL,
        optimizer::{self, Step, extended},
    },
};
use serde_json::{Value, json};

use crate::scene::{SELECTION, Scene, TEST, TRAIN, assert_contains, assert_has, by_round, id};

fn proposing(prompt: impl Into<Value>) -> Response {
    Response::json(json!({"prompt": prompt.into()}))
}

fn echoing(request: &Request) -> Response {
    proposing(request.messages().nth(1).unwrap().content)
}

fn is_first_try(request: &Request) -> bool {
    request.messages().count() == 2
}

/// A search of one round, whose rewrite also proposes these output fields.
async fn evolve(fields: Value) -> (Scene, Value) {
    let scene = Scene::replacing(Step::Rewrite, move |request| {
        let mut reply = optimizer::reply(request);
        reply["newOutputSchema"] = fields.clone();
        reply["outputSchemaChangeReason"] = "Think first.".into();
        Response::json(reply)
    })
    .await;
    let job = scene.one_round().with("output.field", "label").with("output.values", "dataset");
    let run = scene.optimise(job).await;
    (scene, run)
}

#[tokio::test]
async fn a_bad_proposal_is_refused_before_it_costs_an_experiment() {
    type Script = fn(&Request) -> Response;
    let cases: [(Script, &str); 7] = [
        (|it| Response::cut_off(optimizer::reply(it).to_string()), "cut off"),
        (|_| Response::text("Gladly!"), "no JSON object"),
        (echoing, "echoes the request"),
        (|_| proposing(PROMPT), "unchanged"),
        (|it| proposing(extended(it, &"Well. ".repeat(100))), "room for 500"),
        (|it| proposing(extended(it, "It is {{label}}.")), "{{label}}, which is no input"),
        (
            |it| {
                let changes = json!([{"changeId": "made-up"}]);
                Response::json(json!({"prompt": extended(it, "So."), "appliedChanges": changes}))
            },
            "made-up, which nobody suggested",
        ),
    ];
    join_all(cases.map(async |(script, fault)| {
        let scene = Scene::replacing(Step::Rewrite, script).await;
        let run = scene.optimise(scene.one_round().with("search.max_prompt_chars", 500)).await;
        assert_eq!(by_round(&run, "standing"), json!(["refused"]));
        assert_contains(&by_round(&run, "steps/1/error")[0], fault);
        assert_eq!(scene.requests_for(Step::Rewrite).len(), 3, "{fault}");
        assert_eq!(scene.requests_to(TASK_MODEL).len(), SELECTION + TRAIN + TEST, "{fault}");
    }))
    .await;
}

#[tokio::test]
async fn a_refusal_names_its_fault_to_the_optimizer() {
    let scene = Scene::replacing(Step::Rewrite, |request| match is_first_try(request) {
        true => proposing("Is it {{label}}? {{text}}"),
        false => tickets::models(request),
    })
    .await;
    assert_eq!(scene.optimise(scene.one_round()).await["best"]["score"], 0.5);
    let [_, again] = &scene.requests_for(Step::Rewrite)[..] else { panic!("two tries") };
    assert!(again.question().contains("Your prompt uses {{label}}."));
}

#[tokio::test]
async fn a_gain_is_tested_although_the_optimizer_then_only_repeats_itself() {
    let only = format!("{}\n{}", BILLING.rule(), tickets::PROMPT);
    let scene = Scene::replacing(Step::Revise, move |_| proposing(only.clone())).await;
    let run = scene
        .optimise(scene.job().with("search.strategy", "revise").with("search.max_rounds", 2))
        .await;
    assert_eq!(by_round(&run, "standing"), json!(["better", "refused"]));
    assert_has(&run["test"], json!({"baseline": 0.25, "best": 0.5}));
}

#[tokio::test]
async fn a_schema_may_grow_and_keeps_its_allowed_values() {
    let fields = json!([{"key": "why", "type": "string"}, {"key": "label", "type": "string"}]);
    let (scene, run) = evolve(fields).await;
    assert_eq!(by_round(&run, "schema_reason"), json!(["Think first."]));

    let labels = tickets::TOPICS.map(|topic| topic.label);
    let grown = json!({"required": ["why", "label"], "properties": {"label": {"enum": labels}}});
    assert_has(scene.provider.requests().last().unwrap().schema().unwrap(), grown.clone());
    let version = scene.json(&format!("export {} --format version", id(&run))).await;
    assert_has(&version["output_schema"], grown);
}

#[tokio::test]
async fn a_schema_that_retypes_a_field_is_set_aside_and_the_rewrite_kept() {
    let (scene, run) = evolve(json!([{"key": "label", "type": "number"}])).await;
    assert_contains(&by_round(&run, "warnings/0")[0], "changes the type of \"label\"");
    assert_eq!(run["best"]["score"], 0.5);
    let requests = scene.requests_to(TASK_MODEL);
    assert!(requests.iter().all(|request| request.schema() == requests[0].schema()));
}
