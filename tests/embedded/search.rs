//! The thrifty strategies, prompts with components, and control over what a rewrite may change.

use lathe_tests::{
    provider::{Request, Response},
    tickets::{
        self, BILLING, OPTIMIZER, PROMPT, TASK_MODEL, mentioned,
        optimizer::{Step, extended, records, section},
    },
};
use serde_json::{Value, json};

use crate::scene::{SELECTION, Scene, assert_contains, assert_has, by_round, each, id};

fn proposing(prompt: String) -> Response {
    Response::json(json!({"prompt": prompt}))
}

#[tokio::test]
async fn pareto_learns_from_three_training_rows_at_a_time() {
    let scene = Scene::new().await;
    let run = scene.optimise(scene.job().with("search.strategy", "pareto")).await;
    assert_has(&run, json!({"reason": "goals_met", "test": {"best": 1.0, "verdict": "improved"}}));
    assert_eq!(each(&run["rounds"][0]["candidates"], "/strategy"), json!(["pareto"; 4].to_vec()));

    let held_out = scene.held_out(&run).await;
    for request in scene.requests_to(OPTIMIZER) {
        assert_eq!(records(&request, "tried_rows").len(), 3);
        assert!(mentioned(&request.transcript()).all(|ticket| !held_out.contains(&ticket)));
    }
}

#[tokio::test]
async fn a_race_pays_for_no_cell_twice_and_shows_each_version_once() {
    let scene = Scene::new().await;
    scene.write_rows(tickets::FILE, tickets::rows(200));
    let run = scene.optimise(scene.job().with("search.strategy", "revise")).await;
    assert_has(&run, json!({"best": {"score": 1.0, "rows": 60}, "usage": {"reused": 0}}));
    assert_eq!(by_round(&run, "rows"), json!([32]));
    assert_eq!(run["evaluations"], scene.requests_to(TASK_MODEL).len() - 2 * 60);

    let shown = scene.run(&format!("show {}", id(&run))).await.exits(0).stdout;
    assert!(shown.contains("revise on 32 rows, new best"), "{shown}");
    assert_eq!(shown.matches("tickets · R1.7 ").count(), 1, "{shown}");
}

#[tokio::test]
async fn one_bad_row_does_not_stop_a_search_in_small_batches() {
    let scene = Scene::scripted(|request| match Step::of(request) {
        None if tickets::asked(request) == 1 => Response::error(400, "no such thing"),
        _ => tickets::models(request),
    })
    .await;
    scene.write_rows(tickets::FILE, (1..=24).map(tickets::row));
    scene.write_rows("dev.jsonl", (31..=38).map(tickets::row));
    let job = scene.job().without("goal").with("dataset.selection", "dev.jsonl");
    let job = job.with("dataset.split", json!({"train": 1.0})).with("search.strategy", "pareto");
    scene.optimise(job.with("search.max_rounds", 2)).await;
    assert!(scene.requests_to(TASK_MODEL).iter().any(|it| tickets::asked(it) == 1));
}

#[tokio::test]
async fn a_search_ends_at_its_evaluations_and_is_still_tested() {
    let scene = Scene::new().await;
    scene.write_job(&scene.job().with("search.max_evaluations", SELECTION));
    scene.run("run").await.exits(2).says("the baseline alone takes 24");

    let run = scene.optimise(scene.job().with("search.max_evaluations", 100)).await;
    assert_has(
        &run,
        json!({"reason": "max_evaluations", "evaluations": 80, "test": {"best": 0.5}}),
    );
}

#[tokio::test]
async fn components_take_turns_and_their_frame_stays() {
    let scene = Scene::new().await;
    let job = scene.job().with("search.strategy", "revise").with("prompt.system", "{{role}}");
    let job = job.with("prompt.text", format!("{{{{rules}}}}\n{PROMPT}"));
    let components = json!({"role": "You sort.", "rules": "Be exact."});
    let run = scene.optimise(job.with("prompt.components", components)).await;

    assert_eq!(
        each(&run["rounds"][0]["candidates"], "/component").as_array().unwrap()[..2],
        ["role", "rules"]
    );
    let best = &run["best"];
    let text = |name: &str| best["components"][name].as_str().unwrap();
    assert!([text("role"), text("rules")].iter().all(|it| it.contains("A ticket about the")));
    let prompt = format!("{}\n{PROMPT}", text("rules"));
    assert_has(best, json!({"score": 1.0, "system": text("role"), "prompt": prompt}));
}

#[tokio::test]
async fn a_component_or_passage_that_is_not_in_the_prompt_is_refused() {
    let scene = Scene::new().await;
    scene.write_job(&scene.job().with("prompt.components.rules", "Be exact."));
    scene.run("run").await.exits(2).says("prompt.components.rules: it is never sent");
    scene.write_job(&scene.job().with("prompt.frozen", json!(["Be exact."])));
    scene.run("run").await.exits(2).says("prompt.frozen: the prompt does not hold \"Be exact.\"");
    assert_eq!(scene.provider.calls(), 0);
}

#[tokio::test]
async fn a_rewrite_that_touches_a_frozen_passage_is_sent_back() {
    let scene = Scene::replacing(Step::Rewrite, |request| {
        let prompt = extended(request, &BILLING.rule());
        proposing(if request.messages().count() > 2 {
            prompt
        } else {
            prompt.replace("Classify", "Sort")
        })
    })
    .await;
    let run =
        scene.optimise(scene.one_round().with("prompt.frozen", json!(["Classify the"]))).await;
    assert_contains(&run["best"]["prompt"], "Classify the");
    let [first, again] = &scene.requests_for(Step::Rewrite)[..] else { panic!("two tries") };
    assert!(first.question().contains(r#"word for word: ["Classify the"]"#));
    assert!(again.question().contains("no longer holds this frozen passage"));
}

#[tokio::test]
async fn a_tie_goes_to_the_shorter_prompt_and_is_no_gain() {
    let shorter = |request: &Request| {
        proposing(section(request, "current_prompt").unwrap().replacen("Please. ", "", 1))
    };
    let scene = Scene::replacing(Step::Rewrite, shorter).await;
    let job = scene.job().with("prompt.text", format!("Please. Please. {PROMPT}"));
    let run = scene.optimise(job.with("search.patience", 2)).await;
    assert_eq!(by_round(&run, "standing"), json!(["shorter", "shorter"]));
    assert_has(&run, json!({"reason": "no_improvement", "best": {"prompt": PROMPT}}));
}

#[tokio::test]
async fn a_rewrite_that_pastes_a_training_row_is_flagged() {
    fn quoted(request: &Request) -> Value {
        records(request, "tried_rows").swap_remove(0)
    }
    let scene = Scene::replacing(Step::Revise, |request| {
        let line = format!("{} Take {}.", BILLING.rule(), quoted(request)["fields"]["text"]);
        proposing(extended(request, &line))
    })
    .await;
    let run = scene.optimise(scene.one_round().with("search.strategy", "revise")).await;
    // The rewrites are asked for together, so their requests come in any order.
    let row = &by_round(&run, "pasted_rows")[0][0];
    assert!(
        scene.requests_for(Step::Revise).iter().any(|request| quoted(request)["id"] == *row),
        "{row}"
    );
    let candidates = run["rounds"][0]["candidates"].as_array().unwrap();
    let best = candidates.iter().find(|it| it["version"] == run["best"]["version"]).unwrap();
    let warning = format!("such as row {}.", best["pasted_rows"][0]);
    assert_contains(&json!(run["warnings"].to_string()), &warning);
}
