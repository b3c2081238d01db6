//! Fusions within a search.

use std::{collections::BTreeSet, time::Duration};

use lathe_tests::{
    council::{self, EVALUATOR, MERGER, SLOTS, prompt, review, rewriters, tool_results},
    project::Job,
    provider::{Request, Response},
    tickets::{
        self, BILLING, REFUND, SHIPPING, TASK_MODEL,
        optimizer::{Step, records},
    },
};
use serde_json::{Value, json};

use crate::scene::{SELECTION, Scene, TEST, TRAIN, assert_contains, assert_has, each, id};

fn fusing(scene: &Scene) -> Job {
    council::seated(scene.one_round().with("search.strategy", "fusion"))
}

fn cohort(run: &Value, member: &str) -> Value {
    each(&run["rounds"][0]["candidates"], member)
}

#[tokio::test]
async fn the_merge_and_every_draft_are_measured_and_the_best_wins() {
    let scene = Scene::scripted(rewriters([BILLING, REFUND, BILLING], &[])).await;
    let run = scene.optimise(fusing(&scene)).await;
    assert_eq!(cohort(&run, "/author"), json!(["merger", "slot-1", "slot-2", "slot-3"]));
    assert_eq!(cohort(&run, "/score"), json!([0.25, 0.5, 0.5, 0.5]));
    assert_eq!(run["rounds"][0]["merge_lead"], -0.25);
    assert_eq!(run["best"]["version"], cohort(&run, "/version")[1]);
    // The baseline and three distinct prompts on selection, and two on test.
    assert_eq!(scene.requests_to(TASK_MODEL).len(), TRAIN + 4 * SELECTION + 2 * TEST);

    let asked = &scene.requests_to(SLOTS[0])[0];
    assert_eq!(asked.schema().unwrap()["properties"]["prompt"], json!({"type": "string"}));
    assert!(asked.question().contains(&BILLING.rule()));
    let seen: BTreeSet<_> = tickets::mentioned(asked.question()).collect();
    assert!(!seen.is_empty() && seen.is_disjoint(&scene.held_out(&run).await));
    assert_eq!(run["usage"]["calls"], scene.provider.calls());
}

#[tokio::test]
async fn the_order_of_answers_decides_nothing_and_the_forecast_bounds_the_calls() {
    let mut outcomes = Vec::new();
    for late in SLOTS {
        let script = rewriters([BILLING, REFUND, BILLING], &[]);
        let delay = move |model: &str| Duration::from_millis(if model == late { 200 } else { 0 });
        let scene =
            Scene::scripted(move |request| script(request).after(delay(request.model()))).await;
        let run = scene.optimise(fusing(&scene)).await;
        let [least, most] =
            ["least", "most"].map(|end| run["forecast_calls"][end].as_u64().unwrap() as usize);
        assert!(scene.provider.calls() <= most && least < most, "{}", run["forecast_calls"]);
        outcomes.push((cohort(&run, "/standing"), run["best"]["prompt"].clone()));
    }
    assert!(outcomes.iter().all(|outcome| *outcome == outcomes[0]), "{outcomes:?}");
}

#[tokio::test]
async fn components_take_turns_from_round_to_round() {
    let scene = Scene::scripted(|request| {
        match council::slot(request).is_some() || request.model() == MERGER {
            true => prompt(&format!("Try {}.", request.number)),
            false if request.model() == EVALUATOR => council::models(request),
            false => tickets::models(request),
        }
    })
    .await;
    let job =
        fusing(&scene).with("search.max_rounds", 2).with("prompt.text", "{{a}} {{b}}\n\n{{text}}");
    let run =
        scene.optimise(job.with("prompt.components", json!({"a": "Sort.", "b": "Do."}))).await;
    assert_eq!(crate::scene::by_round(&run, "component"), json!(["a", "b"]));
}

#[tokio::test]
async fn a_tie_goes_to_the_merge_although_a_draft_is_shorter() {
    let scene = Scene::scripted(rewriters([BILLING, REFUND, SHIPPING], &[SHIPPING])).await;
    let run = scene.optimise(fusing(&scene)).await;
    assert_eq!(cohort(&run, "/standing"), json!(["better", "tied", "tied", "tied"]));
    assert_eq!(run["rounds"][0]["merge_lead"], 0.0);
}

#[tokio::test]
async fn a_broken_draft_is_left_out_and_a_failed_evaluation_leaves_the_rest() {
    let usual = rewriters([BILLING, REFUND, SHIPPING], &[]);
    let scene = Scene::scripted(move |request| match request.model() {
        EVALUATOR => Response::text("B is best."),
        "kestrel" => prompt("Say {{label}}."),
        _ => usual(request),
    })
    .await;
    let run = scene.optimise(fusing(&scene)).await;
    assert_eq!(cohort(&run, "/standing"), json!(["failed", "refused", "better", "tied"]));
    let errors = cohort(&run, "/steps/1/error");
    assert_contains(&errors[0], "invalid even after a repair");
    assert_contains(&errors[1], "which is no input");
    assert!(scene.requests_to(MERGER).is_empty());
}

#[tokio::test]
async fn a_slot_that_fails_costs_its_round_and_not_the_search() {
    let usual = rewriters([BILLING, REFUND, SHIPPING], &[BILLING, REFUND]);
    let scene = Scene::scripted(move |request| match request.model() {
        "pike" => Response::cut_off("{"),
        _ => usual(request),
    })
    .await;
    let run = scene.optimise(fusing(&scene)).await;
    assert_eq!(run["test"]["verdict"], "unchanged");
    assert!(run["warnings"].to_string().contains("slot-3"), "{}", run["warnings"]);
}

#[tokio::test]
async fn a_fusion_shares_the_budget_of_its_search() {
    let scene = Scene::scripted(rewriters([BILLING, REFUND, SHIPPING], &[])).await;
    // The baseline, train, three buckets and their summary, two drafts, and the test's reserve.
    let calls = SELECTION + TRAIN + 4 + 2 + 2 * TEST;
    scene.write_job(&fusing(&scene).with("budget.max_calls", calls));
    let run = scene.run("run --json").await.exits(4).json();
    assert_eq!(run["reason"], "budget");
    let drafts = || SLOTS.iter().map(|model| scene.requests_to(model).len()).sum::<usize>();
    assert_eq!(drafts(), 2);

    let run = scene.json(&format!("resume {} --max-calls 1000", id(&run))).await;
    assert_eq!((cohort(&run, "/score"), drafts()), (json!([0.25, 0.5, 0.5, 0.5]), 3));
}

/// Reads all that there is, and blames the first error and a row that it was not shown.
fn reviewer(request: &Request) -> Response {
    let [errors, ..] = tool_results(request)[..] else {
        return Response::tool_calls(&[
            ("read", r#"{"name": "errors.jsonl"}"#),
            ("read", r#"{"name": "rows.jsonl"}"#),
            ("search", r#"{"pattern": "."}"#),
        ]);
    };
    let mut review = review(&[("critical", "Billing is never explained.")]);
    let row = tickets::mentioned(errors).next().unwrap();
    review["findings"][0]["evidence"] = format!("See rows {row} and 999.").into();
    Response::json(review)
}

#[tokio::test]
async fn validate_analyses_training_rows_only_and_its_findings_reach_the_rewrite() {
    let scene = Scene::scripted(|request| match request.model() {
        EVALUATOR | MERGER => council::models(request),
        _ if council::slot(request).is_some() => reviewer(request),
        _ => tickets::models(request),
    })
    .await;
    let job = council::seated(scene.one_round().with("search.analysis", "validate"));
    let run = scene.optimise(job.clone()).await;
    assert!(scene.requests_for(Step::Bucket).is_empty());

    let read = scene.requests_to(SLOTS[0])[1].transcript();
    let seen: BTreeSet<_> = tickets::mentioned(&read).collect();
    assert!(seen.len() == TRAIN && seen.is_disjoint(&scene.held_out(&run).await));
    assert!(read.contains("Classify the ticket") && !read.contains("@example.com"));
    // A row that went right, which only the sample of all rows can hold.
    assert!(read.contains(r#""expected":"account","predicted":"account""#));

    let row = tickets::mentioned(&read).next().unwrap().to_string();
    let change =
        json!({"change": "Mend this: Billing is never explained.", "evidenceSampleIds": [row]});
    let bundle = &records(&scene.requests_for(Step::Rewrite)[0], "error_analysis")[0];
    assert_has(&bundle["suggestedChanges"], json!([change]));

    scene.run("run --set fusion.profile=validate").await.exits(2).says("search.analysis");
    scene.write_job(&job.with("search.strategy", "examples"));
    scene.run("run").await.exits(2).says("search.analysis");
    scene.write_job(&fusing(&scene).with("fusion.merger.context_window", 256));
    scene.run("run").await.exits(2).says("fusion.merger.context_window");
}
