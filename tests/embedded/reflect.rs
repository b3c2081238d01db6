//! The loop that studies errors and rewrites the prompt.

use lathe_tests::{
    provider::{Request, Response},
    tickets::{
        self, ACCOUNT, BILLING, OPTIMIZER, PROMPT, REFUND, SHIPPING, TASK_MODEL, Topic,
        optimizer::{self, Step, extended, records, section},
    },
};
use serde_json::{Value, json};

use crate::scene::{
    CONCURRENCY, SELECTION, Scene, TEST, TRAIN, assert_contains, assert_has, by_round, each, goal,
    id,
};

/// A rewrite that changes no answer, and is new each round.
fn idle_rewrite(request: &Request) -> Response {
    let round = records(request, "earlier_rounds").len() + 1;
    let prompt = extended(request, &format!("Check {round} times."));
    Response::json(json!({"prompt": prompt, "appliedTips": ["self_verification"]}))
}

#[tokio::test]
async fn meets_its_goal_over_several_rounds() {
    let scene = Scene::new().await;
    let run = scene.json("run --check").await;

    let optimizer_calls = (3 + 2 + 1) + 3 + 3;
    let calls = SELECTION + 3 * (TRAIN + SELECTION) + optimizer_calls + 2 * TEST;
    let rules = [SHIPPING, REFUND, BILLING].map(Topic::rule).join("\n");
    assert_has(
        &run,
        json!({
            "kind": "optimization", "state": "completed", "reason": "goals_met", "goals_met": true,
            "rows": {"train": TRAIN, "selection": SELECTION, "test": TEST},
            "baseline": {"round": 0, "score": 0.25, "prompt": PROMPT},
            "best": {"round": 3, "prompt": format!("{rules}\n{PROMPT}"), "metrics": {"f1": 1.0}},
            "test": {
                "rows": TEST, "baseline": 0.25, "best": 1.0, "gain": 0.75,
                "verdict": "improved", "looks": 1, "goals_met": true,
            },
            "usage": {"calls": calls, "reused": 0, "cost_usd": null, "estimated": false},
        }),
    );
    let bound = |end: &str| run["test"][end].as_f64().unwrap();
    assert!((0.5..0.65).contains(&bound("low")) && (0.85..1.0).contains(&bound("high")), "{run}");
    assert_eq!(by_round(&run, "score"), json!([0.5, 0.75, 1.0]));
    assert_eq!(by_round(&run, "parent")[2], by_round(&run, "version")[1]);
    assert_has(
        &by_round(&run, "steps")[0],
        json!([
            {"name": "analyze", "status": "completed"},
            {"name": "generate", "status": "completed"},
            {"name": "experiment", "status": "completed"},
        ]),
    );
    let children = [
        "baseline",
        "baseline · train",
        "R1",
        "R1 · train",
        "R2",
        "R2 · train",
        "R3",
        "baseline · test",
        "best · test",
    ];
    assert_eq!(
        each(&run["children"], "/name"),
        json!(children.map(|it| format!("tickets · {it}")))
    );

    let forecast = |end: &str| run["forecast_calls"][end].as_u64().unwrap() as usize;
    assert!((forecast("least")..=forecast("most")).contains(&calls));
    assert_eq!(scene.provider.calls(), calls);
    assert!(scene.provider.traffic().peak_in_flight <= CONCURRENCY);
}

#[tokio::test]
async fn a_baseline_that_meets_the_goal_ends_the_search() {
    let scene = Scene::new().await;
    let run = scene.optimise(scene.job().with("goal", goal("accuracy", 0.25))).await;
    assert_has(
        &run,
        json!({
            "reason": "goals_met", "rounds": [], "best": {"round": 0},
            "test": {"gain": 0.0, "verdict": "unchanged"}, "usage": {"calls": SELECTION + TEST},
        }),
    );
}

#[tokio::test]
async fn running_out_of_rounds_is_a_success_that_check_tells_apart() {
    let scene = Scene::new().await;
    let run = scene.optimise(scene.one_round()).await;
    assert_has(&run, json!({"state": "completed", "reason": "max_rounds", "goals_met": false}));
    scene.run("run --check").await.exits(3);
    scene.run(&format!("watch {} --check", id(&run))).await.exits(3);
}

#[tokio::test]
async fn a_class_goal_is_measured_told_and_met() {
    let scene = Scene::new().await;
    let goals = json!([{"metric": "recall", "class": "Refund", "at_least": 1}]);
    let run = scene
        .optimise(
            scene
                .job()
                .with("goal", goals)
                .with("search.patience", 0)
                .with("prompt.text", format!("{}\n{PROMPT}", BILLING.rule())),
        )
        .await;
    assert_has(
        &run,
        json!({
            "reason": "goals_met", "measure": "recall[refund]",
            "best": {"round": 1, "score": 1.0, "metrics": {"accuracy": 0.75}},
            "test": {"baseline": 0.0, "best": 1.0, "verdict": "improved"},
        }),
    );
    let request = &scene.requests_for(Step::Rewrite)[0];
    assert!(request.question().contains("recall[refund] >= 1 (now 0.0, not met)"));
}

#[tokio::test]
async fn a_rewrite_that_does_harm_is_studied_and_its_parent_rewritten() {
    const HARM: &str = "Doubt every password.";
    let scene = Scene::scripted(|request| match Step::of(request) {
        Some(Step::Rewrite) if records(request, "earlier_rounds").len() == 1 => {
            Response::json(json!({"prompt": extended(request, HARM)}))
        }
        None if request.question().contains(HARM)
            && Topic::of(tickets::asked(request)) == ACCOUNT =>
        {
            tickets::answer(request, REFUND)
        }
        _ => tickets::models(request),
    })
    .await;
    let run = scene.optimise(scene.job().with("search.max_rounds", 2)).await;

    let (baseline, harmful) = (&run["baseline"]["version"], &by_round(&run, "version")[0]);
    assert_has(&run["rounds"][0]["candidates"][0], json!({"standing": "worse", "score": 0.0}));
    assert_has(
        &run["rounds"][1]["candidates"][0],
        json!({"analyzed": harmful, "parent": baseline}),
    );

    let mut buckets = scene.requests_for(Step::Bucket);
    buckets.retain(|request| section(request, "compared_prompt").is_some());
    let [regressions] = &buckets[..] else { panic!("{} regression buckets", buckets.len()) };
    assert_eq!(section(regressions, "compared_prompt"), Some(PROMPT));
    assert_eq!(section(regressions, "current_prompt").unwrap(), format!("{HARM}\n{PROMPT}"));
    let samples = records(regressions, "error_bucket").into();
    assert_has(&samples, json!(vec![json!({"expected": "account", "predicted": "refund"}); 8]));

    let retry = &scene.requests_for(Step::Rewrite)[1];
    assert_eq!(section(retry, "current_prompt"), Some(PROMPT));
    assert!(retry.question().contains("came out worse"));
}

#[tokio::test]
async fn every_call_is_told_the_earlier_rounds() {
    let scene = Scene::new().await;
    scene.json("run").await;
    for step in [Step::Bucket, Step::Summary, Step::Rewrite] {
        let requests = scene.requests_for(step);
        let baseline = json!({"name": "baseline", "score": 0.25});
        assert_eq!(records(&requests[0], "earlier_rounds"), std::slice::from_ref(&baseline));
        assert_has(
            &records(requests.last().unwrap(), "earlier_rounds").into(),
            json!([
                            baseline,
            {"name": "R1", "parent": "baseline", "score": 0.5, "change": 0.25, "isBest": false},
                            {
                                "name": "R2", "parent": "R1", "score": 0.75, "change": 0.25, "isBest": true,
                                "changeSummary": format!("Added: {}", REFUND.rule()),
                                "techniques": ["clearer_class_definitions"],
                                "appliedChanges": [{"changeId": "refund", "rationale": "Explains refund."}],
                            },
                        ]),
        );
    }
}

#[tokio::test]
async fn two_losses_ask_for_another_technique_and_three_end_the_search() {
    let scene = Scene::replacing(Step::Rewrite, idle_rewrite).await;
    let run = scene.json("run").await;
    assert_has(&run, json!({"reason": "no_improvement", "test": {"verdict": "unchanged"}}));
    assert_eq!(by_round(&run, "standing"), json!(["tied", "tied", "tied"]));

    let advice = r#"["self_verification"]. Try a different technique"#;
    let rewrites = scene.requests_for(Step::Rewrite);
    let is_advised: Vec<_> = rewrites.iter().map(|it| it.question().contains(advice)).collect();
    assert_eq!(is_advised, [false, false, true]);
}

#[tokio::test]
async fn unreadable_replies_are_shown_to_the_optimizer_as_they_came() {
    let scene = Scene::scripted(|request| match Step::of(request) {
        None => Response::text("I would rather not say."),
        Some(_) => tickets::models(request),
    })
    .await;
    scene.optimise(scene.one_round().with("output.field", "label")).await;
    let [bucket] = &scene.requests_for(Step::Bucket)[..] else { panic!("one bucket") };
    assert!(bucket.question().contains(&format!("{TRAIN} replies gave no answer")));
    let sample = json!({"error": "not_json", "reply": "I would rather not say."});
    assert_has(&records(bucket, "error_bucket").into(), json!(vec![sample; 8]));
}

#[tokio::test]
async fn a_bucket_that_gets_no_usable_reply_is_skipped_with_a_warning() {
    let scene = Scene::replacing(Step::Bucket, |request| {
        match records(request, "error_bucket")[0]["expected"] == "billing" {
            true => Response::text("No idea."),
            false => Response::text(format!("```json\n{}\n```", optimizer::reply(request))),
        }
    })
    .await;
    let run = scene.optimise(scene.one_round()).await;
    assert_contains(&by_round(&run, "warnings/0")[0], "Skipped bucket 1");
    assert_contains(&run["best"]["prompt"], &REFUND.rule());
    assert_eq!(scene.requests_for(Step::Bucket).len(), 3 + 2);
}

#[tokio::test]
async fn the_hint_reaches_only_the_steps_that_write() {
    const HINT: &str = "Rhyme if you can.";
    let scene = Scene::new().await;
    let job = scene.one_round().without("prompt").with("dataset.inputs", json!(["text"]));
    scene.optimise(job.with("search.hint", HINT)).await;

    let mut told = scene.provider.requests();
    told.retain(|request| request.transcript().contains(HINT));
    let steps: Vec<_> = told.iter().map(|request| Step::of(request)).collect();
    assert_eq!(steps, [Some(Step::Draft), Some(Step::Rewrite)]);
}

#[tokio::test]
async fn the_language_selects_all_of_our_own_text() {
    let scene = Scene::new().await;
    let job = scene.one_round().without("prompt").with("dataset.inputs", json!(["text"]));
    let run = scene.optimise(job.with("prompt.language", "zh-CN")).await;

    // Names and the rows' own text are English, but no line of ours has a run of English words.
    let is_prose = |line: &str| {
        let is_word =
            |word: &&str| !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_alphabetic());
        Vec::from_iter(line.split(' ')).windows(6).any(|words| words.iter().all(is_word))
    };
    let own = [tickets::PROMPT.replace("{{text}}", "").trim().into()]
        .into_iter()
        .chain(tickets::TOPICS.map(|topic| topic.rule()));
    let own: Vec<String> = own.collect();
    for request in scene.provider.requests() {
        let text = own.iter().fold(request.transcript(), |text, own| text.replace(own, ""));
        assert_eq!(text.lines().find(|line| is_prose(line)), None);
        assert!(request.messages().all(|message| !message.content.is_ascii()), "{request:?}");
    }
    assert!(scene.requests_to(TASK_MODEL).iter().all(|it| it.question().contains("json")));
    let version = scene.json(&format!("export {} --format version", id(&run))).await;
    assert_has(&version, json!({"number": 2, "language": "zh-CN"}));
}

#[tokio::test]
async fn requests_shrink_to_fit_a_small_window() {
    const WINDOW: usize = 4096;
    let scene = Scene::new().await;
    let wordy = |mut row: Value| {
        row["note"] = "So it goes. ".repeat(100).into();
        row
    };
    scene.write_rows(tickets::FILE, tickets::rows(80).map(wordy));
    let job = scene.one_round().with("dataset.analysis_only", json!(["note"]));
    let run = scene.optimise(job.with("optimizer.context_window", WINDOW)).await;

    for request in scene.requests_to(OPTIMIZER) {
        let cap = request.body["max_tokens"].as_u64().unwrap() as usize;
        assert!(request.input_tokens() + cap <= WINDOW, "{} + {cap}", request.input_tokens());
    }
    for bucket in scene.requests_for(Step::Bucket) {
        assert!((1..8).contains(&records(&bucket, "error_bucket").len()));
    }
    let rounds = scene.run(&format!("export {} --format rounds", id(&run))).await.json_lines();
    assert_contains(
        &rounds[0]["candidates"][0]["findings"].to_string().into(),
        r#""truncated":true"#,
    );
    assert_eq!(run["best"]["score"], 0.5);
}
