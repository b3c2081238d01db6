//! `lathe compare`. Optimisers that speak the protocol are tested in `clients/python`.

use std::{
    collections::BTreeSet,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
};

use lathe_tests::{project::Job, provider::Response, tickets};
use serde_json::{Value, json};

use crate::scene::{SELECTION, Scene, TEST, assert_contains, assert_has, each, id};

/// One round lifts `reflect` to 50%, and `examples` to 100%.
fn job(scene: &Scene) -> Job {
    let methods = json!([
        {"strategy": "reflect"},
        {"strategy": "examples"},
        {"strategy": "reflect", "name": "twin"},
    ]);
    let job = scene.one_round().with("method", methods).with("search.max_evaluations", 200);
    job.with("model.input_price", 1).with("model.output_price", 2)
}

fn with_command(scene: &Scene, script: &str) -> Job {
    let seconds = if script.contains("sleep") { 1 } else { 600 };
    let command =
        json!({"name": "other", "command": ["/bin/sh", "-c", script], "timeout_seconds": seconds});
    job(scene).with("method", json!([{"strategy": "examples"}, command, {"strategy": "reflect"}]))
}

async fn compare(scene: &Scene, job: Job, status: i32) -> Value {
    scene.write_job(&job);
    scene.run("compare --json").await.exits(status).json()
}

#[tokio::test]
async fn methods_are_ranked_on_one_test_and_each_is_charged_as_if_alone() {
    let scene = Scene::new().await;
    let run = compare(&scene, job(&scene), 0).await;
    let tie = json!({"gain": 0.0, "low": 0.0, "high": 0.0, "verdict": "inconclusive"});
    assert_has(
        &run,
        json!({
            "kind": "comparison",
            "test": {"rows": TEST, "baseline": 0.25, "looks": 1, "charge": {"calls": 3 * TEST}},
            "methods": [
                {"name": "examples", "rank": 1, "score": 1.0,
                 "over_baseline": {"gain": 0.75, "verdict": "improved"},
                 "over_methods": {"reflect": {"gain": 0.5, "verdict": "improved"}}},
                // Six rows to none would do for a lone interval, but not for one of six.
                {"name": "reflect", "over_baseline": {"gain": 0.25, "verdict": "inconclusive"},
                 "over_methods": {"twin": tie}},
                {"name": "twin"},
            ],
        }),
    );
    assert!((run["test"]["confidence"].as_f64().unwrap() - 0.99167).abs() < 1e-5);

    let [examples, reflect, twin] = [0, 1, 2].map(|rank| &run["methods"][rank]["charge"]);
    assert!(examples["borrowed"].as_u64() >= Some(SELECTION as u64));
    assert_eq!((&reflect["borrowed"], &twin["borrowed"]), (&json!(0), &twin["calls"]));
    assert_eq!(
        (&twin["calls"], &twin["input_tokens"]),
        (&reflect["calls"], &reflect["input_tokens"])
    );

    // Nothing is sent twice, and no test row is sent until every search is over.
    let requests = scene.provider.requests();
    let distinct: BTreeSet<_> = requests.iter().map(|it| it.body.to_string()).collect();
    assert_eq!(distinct.len(), requests.len());
    let test = json!({"id": run["test"]["baseline_experiment"]});
    let test = scene.held_out(&test).await;
    let mut searching = requests[..requests.len() - 3 * TEST].iter();
    assert!(
        searching.all(|it| tickets::mentioned(&it.transcript()).all(|row| !test.contains(&row)))
    );

    let page = scene.run(&format!("show {}", id(&run))).await.exits(0);
    assert!(page.stdout.contains("examples beats reflect: +50.0 points"), "{}", page.stdout);
    let best = scene.json(&format!("export {} --format version", id(&run))).await;
    assert_eq!(best["id"], run["methods"][0]["version"]);
}

#[tokio::test]
async fn there_is_no_result_until_every_test_cell_has_been_scored() {
    let scene = Scene::new().await;
    let job = job(&scene).with("method", json!([{"strategy": "examples"}]));
    let first = compare(&scene, job, 0).await;
    let test = scene.held_out(&json!({"id": first["test"]["baseline_experiment"]})).await;
    let (cursed, is_mended) = (*test.first().unwrap(), Arc::new(AtomicBool::new(false)));
    let mended = is_mended.clone();
    scene.provider.answer_with(move |request| match tickets::asked(request) == cursed {
        true if !mended.load(SeqCst) => Response::error(400, "no"),
        _ => tickets::models(request),
    });

    let stopped = scene.run("compare --fresh --json").await.exits(4).json();
    assert_contains(&stopped["message"], "1 cell of the baseline failed");
    assert_eq!(stopped["test"], Value::Null);
    is_mended.store(true, SeqCst);
    let calls = scene.provider.calls();
    assert_has(&scene.json("compare").await, json!({"methods": [{"score": 1.0}]}));
    assert_eq!(scene.provider.calls(), calls + 2);
}

#[tokio::test]
async fn one_budget_spans_all_methods_and_a_larger_one_goes_on() {
    let scene = Scene::new().await;
    let stopped = compare(&scene, job(&scene).with("budget.max_calls", 100), 4).await;
    assert_has(&stopped, json!({"reason": "budget", "usage": {"calls": 100}, "test": null}));
    let run = compare(&scene, job(&scene).with("budget.max_calls", 1_000), 0).await;
    assert_has(&run, json!({"id": stopped["id"], "usage": {"calls": scene.provider.calls()}}));
}

#[tokio::test]
async fn a_command_that_hangs_dies_or_chooses_nothing_fails_the_comparison_with_the_cause() {
    let scene = Scene::new().await;
    for (script, cause) in [
        ("/bin/sleep 600 & wait", "1 s"),
        ("echo out of ideas >&2; exit 3", "out of ideas"),
        ("kill -9 $$", "SIGKILL"),
        ("/usr/bin/head -c 99000000 /dev/zero", "printed over"),
        ("exit 0", "without choosing"),
    ] {
        let run = compare(&scene, with_command(&scene, script), 1).await;
        assert_has(&run, json!({"state": "failed", "reason": "method_failed", "test": null}));
        assert_contains(&run["message"], "other: ");
        assert_contains(&run["message"], cause);
        // The method before it keeps its result, and the one after it never starts.
        assert_eq!(each(&run["children"], "/state"), json!(["completed", "failed"]));
        assert!(run["methods"][0]["version"].is_string());
    }
}

#[tokio::test]
async fn a_comparison_that_cannot_be_fair_is_refused_before_any_call() {
    let scene = Scene::new().await;
    let with_method = |method: Value| job(&scene).with("method", json!([method]));
    for (job, cause) in [
        (job(&scene).without("method"), "nothing to compare"),
        (job(&scene).without("prompt"), "one baseline"),
        (job(&scene).with("dataset.split", "none"), "at least 2 test rows"),
        (with_command(&scene, "").without("search.max_evaluations"), "needs a quota"),
        (with_method(json!({"command": ["x"]})), "method[0].name"),
        (with_method(json!({"name": "x"})), "give a strategy, or a command"),
        (with_method(json!({"strategy": "auto", "command": ["x"]})), "only a name beside it"),
        (with_method(json!({"strategy": "auto", "model": "x"})), "unknown key"),
        (job(&scene).with("method", json!(vec![json!({"strategy": "auto"}); 2])), "is taken"),
    ] {
        scene.write_job(&job);
        scene.run("compare").await.exits(2).says(cause);
    }
    scene.write_job(&job(&scene).with("search.max_evaluations", 30));
    scene.run("plan").await.exits(0).says("may end before it has measured a candidate");
    assert_eq!(scene.provider.calls(), 0);
}

#[tokio::test]
async fn a_search_keeps_a_log_that_shows_tampering() {
    let scene = Scene::new().await;
    let run = scene.optimise(scene.one_round()).await;
    let export = format!("export {} --format log", id(&run));
    let log = Value::from(scene.run(&export).await.exits(0).json_lines());
    let events = each(&log, "/event");
    let events = events.as_array().unwrap();
    let of_kind = |kind: &str| events.iter().find(|event| event["kind"] == kind).unwrap();
    let (baseline, best) = (&run["baseline"]["version"], &run["best"]["version"]);
    assert_has(&events[0], json!({"kind": "planned", "baseline": baseline}));
    assert_has(of_kind("candidate_registered"), json!({"version": best, "parent": baseline}));
    assert_has(of_kind("operation_recorded"), json!({"score": 0.25}));
    assert_has(of_kind("candidate_decided"), json!({"standing": "better", "score": 0.5}));
    assert_has(events.last().unwrap(), json!({"kind": "ended", "best": best}));

    let verify = format!("verify {}", id(&run));
    let intact = json!([{"entries": events.len(), "head": run["log_head"], "breach": null}]);
    assert_has(&scene.json(&verify).await, intact);
    let other_head = scene.run(&format!("{verify} --head 00 --json")).await.exits(1).json();
    assert_contains(&other_head[0]["breach"], "not at the recorded head");
}

#[tokio::test]
async fn a_method_that_has_moved_is_the_same_job_and_runs_where_it_is_now() {
    let scene = Scene::new().await;
    std::fs::create_dir(scene.path("there")).unwrap();
    scene.write("there/cause", "moved");
    let mut ids = Vec::new();
    for (directory, cause) in [(".", "No such file"), ("there", "moved")] {
        let command = ["/bin/sh", "-c", "/bin/cat cause >&2; exit 1"];
        let method = json!({"name": "other", "command": command, "directory": directory});
        let run = compare(&scene, job(&scene).with("method", json!([method])), 1).await;
        assert_contains(&run["message"], cause);
        ids.push(run["id"].clone());
    }
    assert_eq!(ids[0], ids[1]);
}
