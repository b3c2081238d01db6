//! The strategy that shows the model worked examples.

use lathe_tests::tickets::{self, OPTIMIZER, TASK_MODEL, mentioned};
use serde_json::{Value, json};

use crate::scene::{SELECTION, Scene, TEST, assert_contains, assert_has, by_round, each};

fn answers(run: &Value) -> Vec<String> {
    let mut answers: Vec<String> =
        serde_json::from_value(each(&run["best"]["examples"], "/expected")).unwrap();
    answers.sort();
    answers
}

#[tokio::test]
async fn are_balanced_training_rows_and_need_no_optimizer() {
    let scene = Scene::new().await;
    let run = scene.optimise(scene.job().with("search.strategy", "examples")).await;
    assert_has(
        &run,
        json!({
            "reason": "goals_met", "best": {"round": 1, "prompt": tickets::PROMPT, "score": 1.0},
            "test": {"baseline": 0.25, "best": 1.0, "verdict": "improved"},
            "usage": {"calls": 5 * SELECTION + 2 * TEST},
        }),
    );
    assert_eq!(answers(&run), tickets::TOPICS.map(|topic| [topic.label; 2]).concat());
    assert!(scene.requests_to(OPTIMIZER).is_empty());

    let held_out = scene.held_out(&run).await;
    let transcript = scene.provider.requests().pop().unwrap().transcript();
    let [examples @ .., _row] = &mentioned(&transcript).collect::<Vec<_>>()[..] else { panic!() };
    assert_eq!(json!(examples), each(&run["best"]["examples"], "/row"));
    assert!(!examples.iter().any(|ticket| held_out.contains(ticket)));
}

#[tokio::test]
async fn auto_builds_one_kind_on_the_other() {
    let scene = Scene::new().await;
    let run = scene
        .optimise(
            scene.job().without("search").with("search.max_examples", 1).with("retrieval.k", 0),
        )
        .await;
    let candidates = &run["rounds"][0]["candidates"];
    assert_has(&candidates[0], json!({"strategy": "examples", "score": 0.5, "standing": "better"}));
    assert_has(
        &candidates[1],
        json!({"strategy": "rules", "score": 1.0, "parent": candidates[0]["version"]}),
    );
}

#[tokio::test]
async fn a_row_is_never_its_own_example() {
    let scene = Scene::new().await;
    scene.write_rows(tickets::FILE, tickets::rows(12));
    let job = scene.one_round().with("search.strategy", "examples");
    let run = scene.optimise(job.with("dataset.split", "none")).await;
    assert_eq!(answers(&run).len(), 8);
    for request in scene.requests_to(TASK_MODEL) {
        let asked = tickets::asked(&request);
        assert_eq!(mentioned(&request.transcript()).filter(|&it| it == asked).count(), 1);
    }
}

#[tokio::test]
async fn with_no_room_for_one_the_baseline_stays() {
    let scene = Scene::new().await;
    let job = scene.one_round().with("search.strategy", "examples");
    let run = scene.optimise(job.with("search.max_prompt_chars", 100)).await;
    assert_eq!(by_round(&run, "standing"), json!(["refused"]));
    assert_contains(&by_round(&run, "steps/0/error")[0], "length limit");
    assert_eq!(run["test"]["verdict"], "unchanged");
}
