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

use crate::scene::{SELECTION, Scene, TRAIN, assert_contains, assert_has, by_round, each, id};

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
async fn a_bad_proposal_fails_the_run_before_it_costs_an_experiment() {
    type Script = fn(&Request) -> Response;
    let cases: [(Script, &str); 8] = [
        (|it| Response::cut_off(optimizer::reply(it).to_string()), "cut off"),
        (|_| Response::text("Gladly!"), "no JSON object"),
        (echoing, "echoes the request"),
        (|_| proposing(PROMPT), "unchanged"),
        (|_| proposing("Is it billing? {{text}}"), "labels account, refund, shipping"),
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
        scene.write_job(&scene.job().with("search.max_prompt_chars", 500));
        let run = scene.run("run --json").await.exits(1).json();
        assert_has(
            &run,
            json!({"state": "failed", "reason": "invalid_reply", "best": {"round": 0}}),
        );
        assert_contains(&run["message"], "round 1: generate");
        assert_contains(&run["message"], fault);
        assert_eq!(scene.requests_for(Step::Rewrite).len(), 3, "{fault}");
        assert_eq!(scene.requests_to(TASK_MODEL).len(), SELECTION + TRAIN, "{fault}");
    }))
    .await;
}

#[tokio::test]
async fn a_failed_run_resumes_at_the_step_that_failed() {
    let scene = Scene::replacing(Step::Rewrite, |_| Response::text("Gladly!")).await;
    scene.write_job(&scene.one_round());
    let failed = scene.run("run --json").await.exits(1).json();

    scene.provider.answer_with(tickets::models);
    let run = scene.json(&format!("resume {}", id(&failed))).await;
    assert_has(&run, json!({"id": failed["id"], "state": "completed", "best": {"score": 0.5}}));
    let calls = [Step::Bucket, Step::Summary, Step::Rewrite].map(|it| scene.requests_for(it).len());
    assert_eq!(calls, [3, 1, 3 + 1]);
}

#[tokio::test]
async fn a_refusal_names_its_fault_to_the_optimizer() {
    let scene = Scene::replacing(Step::Rewrite, |request| match is_first_try(request) {
        true => proposing("Is it billing or refund? {{text}}"),
        false => tickets::models(request),
    })
    .await;
    assert_eq!(scene.optimise(scene.one_round()).await["best"]["score"], 0.5);
    let [_, again] = &scene.requests_for(Step::Rewrite)[..] else { panic!("two tries") };
    assert!(again.question().contains(r#"no longer names these labels: ["account","shipping"]"#));
}

#[tokio::test]
async fn under_auto_a_failing_optimizer_costs_only_its_own_candidates() {
    let scene = Scene::replacing(Step::Revise, echoing).await;
    let job = scene.job().without("search").without("goal");
    let run = scene.optimise(job.with("search.max_rounds", 3)).await;

    assert_has(&run, json!({"best": {"score": 1.0}, "test": {"verdict": "improved"}}));
    let steps = json!([{"status": "completed"}, {"status": "failed"}, {"status": "skipped"}]);
    let refused = json!({"strategy": "revise", "standing": "refused", "steps": steps});
    let examples = json!({"strategy": "examples"});
    let [first, second, _] = &run["rounds"].as_array().unwrap()[..] else { panic!("three rounds") };
    assert_has(&first["candidates"], json!([refused, refused, examples]));
    assert_has(&second["candidates"], json!([examples]));
    assert!(run["warnings"].to_string().contains("can only find a shorter prompt"));
}

#[tokio::test]
async fn a_gain_is_tested_although_the_optimizer_then_only_repeats_itself() {
    let only = format!("{}\n{}", BILLING.rule(), tickets::PROMPT);
    let scene = Scene::replacing(Step::Revise, move |_| proposing(only.clone())).await;
    let run = scene.optimise(scene.one_round().with("search.strategy", "revise")).await;
    assert_eq!(each(&run["rounds"][0]["candidates"], "/standing"), json!(["better", "refused"]));
    assert_has(&run["test"], json!({"baseline": 0.25, "best": 0.5}));
}

#[tokio::test]
async fn a_lost_placeholder_is_asked_for_twice_and_then_appended() {
    let bare = format!("{} Else account, refund or shipping.", BILLING.rule());
    let appended = format!("{bare}\n\ntext: {{{{text}}}}");
    let scene = Scene::replacing(Step::Rewrite, move |_| proposing(bare.clone())).await;
    let run = scene.optimise(scene.one_round()).await;

    assert_has(&run["best"], json!({"prompt": appended, "score": 0.5}));
    assert_eq!(by_round(&run, "patched"), json!([["text"]]));
    let tries = scene.requests_for(Step::Rewrite);
    let is_repair: Vec<_> =
        tries.iter().map(|it| it.question().contains("lost {{text}}")).collect();
    assert_eq!(is_repair, [false, true, true]);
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
