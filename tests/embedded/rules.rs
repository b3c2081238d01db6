//! The strategy that grows the instruction a line at a time.

use lathe_tests::{
    provider::Response,
    tickets::{
        self, OPTIMIZER, REFUND, TOPICS,
        optimizer::{Step, section},
    },
};
use serde_json::json;

use crate::scene::{Scene, assert_contains, assert_has, each};

#[tokio::test]
async fn every_label_is_defined_at_once_and_ahead_of_the_row() {
    let scene = Scene::new().await;
    scene.write_job(&scene.job().with("search.strategy", "rules"));
    scene.provider.hold(|request| request.model() == OPTIMIZER);
    let process = scene.spawn("run");
    scene.provider.wait_for(|traffic| traffic.held == TOPICS.len()).await;
    scene.provider.release();
    process.finish().await.exits(0);

    let lines = TOPICS.map(|topic| format!("\n- {}: {}", topic.label, topic.rule())).concat();
    let prompt = tickets::PROMPT.replace("\n\n", &format!("{lines}\n\n"));
    let run = scene.json("run").await;
    assert_has(
        &run,
        json!({"best": {"prompt": prompt, "examples": []}, "test": {"verdict": "improved"}}),
    );
    let held_out = scene.held_out(&run).await;
    for request in scene.requests_for(Step::Rule) {
        assert!(!tickets::mentioned(&request.transcript()).any(|it| held_out.contains(&it)));
    }
}

#[tokio::test]
async fn an_unusable_answer_costs_one_rule_which_its_errors_then_bring_back() {
    let scene = Scene::replacing(Step::Rule, |request| {
        match section(request, "mistaken_rows").is_none()
            && request.transcript().contains(REFUND.cue)
        {
            true => Response::text("I would rather not."),
            false => tickets::models(request),
        }
    })
    .await;
    let run = scene.optimise(scene.job().with("search.strategy", "rules")).await;
    assert_eq!(each(&run["rounds"], "/candidates/0/standing"), json!(["better", "better"]));
    assert_eq!(run["rounds"][0]["candidates"][0]["change_summary"], "Defines 3 labels.");
    assert_contains(&run["best"]["prompt"], &format!("\n- {}\n", REFUND.rule()));
    let requests = scene.requests_for(Step::Rule);
    let shown = Vec::from_iter(requests.iter().filter_map(|it| section(it, "current_prompt")));
    assert_eq!(Vec::from_iter(shown.iter().map(|it| it.trim())), [tickets::PROMPT]);
}

#[tokio::test]
async fn a_rule_that_does_harm_is_dropped_again() {
    const HARM: &str = "Parcels too.";
    let scene = Scene::scripted(|request| match (Step::of(request), request.transcript()) {
        (Some(_), asked) if asked.contains("texts have the label \"account\"") => {
            Response::json(json!({"sentence": HARM}))
        }
        (None, sent) if sent.contains(HARM) && request.question().contains("parcel?") => {
            Response::text("account")
        }
        _ => tickets::models(request),
    })
    .await;
    let run = scene.optimise(scene.job().with("search.strategy", "rules")).await;
    assert_eq!(run["test"]["best"], 1.0);
    assert!(!run["best"]["prompt"].to_string().contains(HARM));
}

#[tokio::test]
async fn a_system_message_is_what_grows_where_the_text_is_only_a_placeholder() {
    let (instruction, text) = tickets::PROMPT.split_once("\n\n").unwrap();
    for (rewrite, changed, kept) in [(None, "system", "prompt"), (Some("text"), "prompt", "system")]
    {
        let scene = Scene::new().await;
        let job = scene
            .job()
            .with("search.strategy", "rules")
            .with("prompt.system", instruction)
            .with("prompt.text", text);
        let run = scene
            .optimise(rewrite.into_iter().fold(job, |job, it| job.with("prompt.rewrite", it)))
            .await;
        assert_contains(&run["best"][changed], &REFUND.rule());
        assert_eq!(run["best"][kept], run["baseline"][kept]);
    }
}
