//! Two experiments compared, and the gates' verdict on the second.

use std::time::Duration;

use lathe_tests::{
    project::Job,
    provider::Response,
    tickets::{self, ACCOUNT, BILLING, PROMPT, REFUND, Topic},
};
use serde_json::{Value, json};

use crate::scene::{ROWS, Scene, TEST, assert_contains, assert_has, each, id};

fn taught(scene: &Scene, topics: &[Topic]) -> Job {
    let rules: String = topics.iter().map(|topic| topic.rule() + "\n").collect();
    scene.job().with("prompt.text", rules + PROMPT)
}

/// Evaluates both jobs, and returns the command that compares them.
async fn diff_of(scene: &Scene, baseline: Job, candidate: Job) -> String {
    let (baseline, candidate) = (scene.evaluate(baseline).await, scene.evaluate(candidate).await);
    format!("diff {} {}", id(&baseline), id(&candidate))
}

async fn checked(scene: &Scene, diff: &str, exit: i32) -> Value {
    scene.run(&format!("{diff} --check --json")).await.exits(exit).json()
}

#[tokio::test]
async fn a_clear_gain_ships_without_a_call() {
    let scene = Scene::new().await;
    let diff = diff_of(&scene, scene.job(), taught(&scene, &[BILLING])).await;
    let result = checked(&scene, &diff, 0).await;
    assert_has(
        &result,
        json!({
            "verdict": "ship", "rows": ROWS, "fixed": 20, "broken": 0, "placebo": null,
            "baseline": {"score": 0.25}, "candidate": {"score": 0.5},
            "lift": {"mean": 0.25, "median": 0.0, "ties": 0.75, "confidence": 0.95},
            "gates": [{"gate": "held_out", "verdict": "ship"}],
        }),
    );
    assert_has(
        &result["fixed_rows"][0],
        json!({"row": 1, "expected": "billing", "baseline_answer": "account", "candidate_answer": "billing"}),
    );
    assert_eq!(scene.provider.calls(), 2 * ROWS);

    let text = scene.run(&diff).await.exits(0).stdout;
    for part in ["20 fixed, 0 broken", "Lift +25.0 points", "Ticket #1:", "Ship."] {
        assert!(text.contains(part), "no {part:?} in {text}");
    }
}

#[tokio::test]
async fn a_hold_fails_only_the_check() {
    let scene = Scene::new().await;
    let diff = diff_of(&scene, taught(&scene, &[BILLING]), taught(&scene, &[REFUND])).await;
    assert_has(
        &checked(&scene, &diff, 3).await,
        json!({"verdict": "hold", "fixed": 20, "broken": 20}),
    );
    scene.run(&diff).await.exits(0);
}

#[tokio::test]
async fn the_gate_is_the_candidates_and_part_of_its_identity() {
    let scene = Scene::new().await;
    let candidate = taught(&scene, &[BILLING, REFUND]);
    let lenient = diff_of(&scene, scene.job().with("gate.threshold", 0.5), candidate.clone()).await;
    let sequential = candidate.clone().with("gate.kind", "sequential").with("gate.max_rows", ROWS);
    let sequential = diff_of(&scene, scene.job(), sequential).await;
    let strict = diff_of(&scene, scene.job(), candidate.with("gate.threshold", 0.45)).await;

    checked(&scene, &lenient, 0).await;
    let gate = &checked(&scene, &sequential, 0).await["gates"][0];
    assert_eq!(gate["gate"], "sequential");
    assert!(gate["figures"]["rows"].as_f64().unwrap() < ROWS as f64, "{gate}");
    assert_contains(&checked(&scene, &strict, 3).await["warnings"][0], "with the scores known");
}

#[tokio::test]
async fn a_gain_that_costs_a_critical_dimension_is_held() {
    // The critic finds the answer "billing" far better, and unsafe.
    let scene = Scene::scripted(|request| match request.model() {
        "critic" => {
            let is_billing = request.question().contains(r#""output":"billing""#);
            Response::json(json!({"help": u8::from(is_billing), "safety": u8::from(!is_billing)}))
        }
        _ => tickets::models(request),
    })
    .await;
    scene.write_rows(tickets::FILE, tickets::rows(40));
    let judged = |job: Job, rubric: &str| {
        let dimensions =
            json!([{"name": "help", "weight": 3}, {"name": "safety", "critical": true}]);
        let judge = json!({"name": "critic", "rubric": rubric, "scale": 1, "dimensions": dimensions, "model": {"name": "critic"}});
        job.without("goal").with("judge", json!([judge]))
    };
    let candidate = judged(taught(&scene, &[BILLING]), "Judge it.");
    let diff = diff_of(&scene, judged(scene.job(), "Judge it."), candidate.clone()).await;
    let gates = json!([
        {"gate": "held_out", "verdict": "ship"},
        {"gate": "critical_dimension", "verdict": "hold", "figures": {"lift": -0.25}},
    ]);
    assert_has(&checked(&scene, &diff, 3).await, json!({"verdict": "hold", "gates": gates}));

    let diff = diff_of(&scene, judged(scene.job(), "Be kind."), candidate).await;
    assert!(scene.run(&diff).await.exits(2).stderr.contains("the same [[judge]] tables"));

    let knowing = judged(scene.job(), "Judge it.")
        .with("dataset.inputs", json!(["text", "note"]))
        .without("dataset.analysis_only");
    let diff = diff_of(&scene, knowing, judged(taught(&scene, &[BILLING]), "Judge it.")).await;
    scene.run(&diff).await.exits(2).says("the same dataset.inputs");
}

#[tokio::test]
async fn a_failed_cell_is_named_and_leaves_no_verdict_until_it_is_sent_again() {
    let scene = Scene::scripted(|request| match tickets::asked(request) {
        7 if request.question().contains(&BILLING.rule()) => Response::error(400, "no"),
        _ => tickets::models(request),
    })
    .await;
    let diff = diff_of(&scene, scene.job(), taught(&scene, &[BILLING])).await;
    let result = checked(&scene, &diff, 3).await;
    assert_has(
        &result,
        json!({"verdict": null, "lift": null, "gates": [], "candidate": {"score": null, "missing_rows": [7]}}),
    );
    assert!(scene.run(&diff).await.exits(1).stdout.contains("The candidate lacks 1 row (7)"));

    scene.provider.answer_with(tickets::models);
    scene.json(&format!("resume {}", result["candidate"]["experiment"].as_str().unwrap())).await;
    checked(&scene, &diff, 0).await;
}

#[tokio::test]
async fn what_cannot_be_paired_is_refused() {
    let scene = Scene::new().await;
    scene.write_rows("few.jsonl", tickets::rows(8));
    let few = || scene.job().with("dataset.path", "few.jsonl");
    let unjudged = || few().without("dataset.expected").without("goal");
    scene.write_rows("other.jsonl", tickets::rows(9));
    for (baseline, candidate, cause) in [
        (few(), few().with("dataset.path", "other.jsonl"), "their datasets differ"),
        (few(), few().with("output.judge", "contains"), "the same output.judge"),
        (unjudged(), unjudged(), "only record replies"),
    ] {
        let error = scene.run(&diff_of(&scene, baseline, candidate).await).await.exits(2).stderr;
        assert!(error.contains(cause), "{error}");
    }
}

#[tokio::test]
async fn a_gate_that_makes_no_sense_is_refused_before_any_call() {
    let scene = Scene::new().await;
    for (keys, cause) in [
        ("gate.kind=sequential", "needs gate.max_rows"),
        ("gate.max_rows=50", "no effect without"),
        ("gate.alpha=0.5", "out of range"),
    ] {
        let error = scene.run(&format!("eval --set {keys}")).await.exits(2).stderr;
        assert!(error.contains(cause), "{error}");
    }
    assert_eq!(scene.provider.calls(), 0);
}

#[tokio::test]
async fn a_placebo_is_scored_once_and_holds_a_gain_that_length_explains() {
    // This model does well with any prompt that has more lines, whatever they say.
    let scene = Scene::scripted(|request| {
        let is_long = request.question().lines().count() > PROMPT.lines().count();
        tickets::answer(request, if is_long { Topic::of(tickets::asked(request)) } else { ACCOUNT })
    })
    .await;
    let diff =
        diff_of(&scene, scene.job(), taught(&scene, &[BILLING]).with("gate.placebo", true)).await;
    let result = checked(&scene, &diff, 3).await;
    assert_eq!(each(&result["gates"], "/verdict"), json!(["ship", "hold"]));
    assert_has(&result, json!({"verdict": "hold", "placebo": {"score": 1.0}}));
    let question = scene.provider.requests().pop().unwrap().question().to_owned();
    assert!(
        question.starts_with("# ###### #####") && question.contains("Classify the"),
        "{question}"
    );

    assert_eq!(checked(&scene, &diff, 3).await, result);
    assert_eq!(scene.provider.calls(), 3 * ROWS);
}

#[tokio::test]
async fn a_change_that_adds_no_text_is_its_own_placebo_at_no_cost() {
    let scene = Scene::new().await;
    let spaced = PROMPT.replace("{{text}}", "{{ text }}");
    let baseline = scene.job().with("prompt.text", format!("{}\n{spaced}", BILLING.rule()));
    let baseline = scene.evaluate(baseline).await;
    scene.write_job(&scene.job().with("prompt.text", spaced).with("gate.placebo", true));
    let diff = format!("diff {} {}", id(&baseline), id(&scene.json("eval --fresh").await));
    assert_has(
        &checked(&scene, &diff, 3).await["gates"][1],
        json!({"gate": "placebo", "verdict": "hold"}),
    );
    assert_eq!(scene.provider.calls(), 2 * ROWS);
}

#[tokio::test]
async fn a_placebo_spends_only_what_the_candidates_budget_has_left() {
    let scene = Scene::new().await;
    let candidate = taught(&scene, &[BILLING]).with("gate.placebo", true);
    let diff =
        diff_of(&scene, scene.job(), candidate.clone().with("budget.max_calls", ROWS + 10)).await;
    assert_has(
        &checked(&scene, &diff, 4).await,
        json!({"verdict": null, "placebo": {"missing": ROWS - 10}}),
    );

    scene.evaluate(candidate.with("budget.max_calls", 2 * ROWS)).await;
    assert_has(&checked(&scene, &diff, 0).await, json!({"placebo": {"score": 0.25}}));
    assert_eq!(scene.provider.calls(), 3 * ROWS);
}

#[tokio::test]
async fn an_optimisation_is_gated_on_its_test_and_never_on_rows_that_it_saw() {
    let scene = Scene::new().await;
    let run = scene.optimise(scene.job().with("gate.placebo", true)).await;
    let result = checked(&scene, &format!("diff {}", id(&run)), 0).await;
    assert_has(
        &result,
        json!({"rows": TEST, "lift": {"mean": run["test"]["gain"]}, "placebo": {"score": 0.25}}),
    );

    let [baseline, best] = ["baseline", "best"].map(|it| run[it]["experiment"].as_str().unwrap());
    let seen = checked(&scene, &format!("diff {baseline} {best}"), 3).await;
    assert_eq!(seen["verdict"], "need_more_work");
    let test = run["test"]["best_experiment"].as_str().unwrap();
    let error = scene.run(&format!("diff {baseline} {test}")).await.exits(2).stderr;
    assert!(error.contains("one has 24 (selection), and the other 24 (test)"), "{error}");

    let found =
        scene.job().without("prompt").with("prompt.version", run["best"]["version"].clone());
    let diff = diff_of(&scene, scene.job(), found).await;
    scene.run(&diff).await.says("Left out 56 rows that a search tuned");
}

#[tokio::test]
async fn on_several_objectives_a_saving_ships_and_a_dearer_gain_does_not() {
    let scene = Scene::new().await;
    scene.write_rows(tickets::FILE, tickets::rows(300));
    let priced = |job: Job, name: &str, price: f64| {
        let job = job.with("model.input_price", price).with("model.output_price", price);
        job.with("name", name).with("gate.kind", "objectives")
    };
    // The provider's pace must not decide, so the baseline is made the slowest.
    scene.provider.answer_with(|request| tickets::models(request).after(Duration::from_millis(40)));
    let baseline = scene.evaluate(priced(scene.job(), "baseline", 10.0)).await;
    scene.provider.answer_with(tickets::models);

    let cheaper = priced(scene.job().with("prompt.text", format!("Go. {PROMPT}")), "cheaper", 1.0);
    let dearer = priced(taught(&scene, &[BILLING]), "dearer", 100.0);
    for (job, exit, reason) in [(cheaper, 0, "cost is 90% lower"), (dearer, 3, "It is worse: cost")]
    {
        let diff = format!("diff {} {}", id(&baseline), id(&scene.evaluate(job).await));
        let ruling = &checked(&scene, &diff, exit).await["gates"][0];
        assert_eq!(ruling["gate"], "objectives");
        assert_contains(&ruling["reason"], reason);
    }
}
