//! An agent that stays alive for many rows.

use lathe_tests::{project::Job, wait::eventually};
use serde_json::json;

use crate::{
    agents::{is_gone, scripted},
    scene::{Scene, assert_contains, assert_has},
};

const SCRIPT: &str = r#"
    echo started >> starts
    sleep 600 & echo $! > pid; mv pid grandchild
    while :; do
      cell=${input##*\"cell\":\"}; answer="{\"cell\": \"${cell%%\"*}\", \"output\": \"yes\"}"
      case $input in
      *crash*) echo "out of memory" >&2; exit 3 ;;
      *hang*) touch hanging; wait ;;
      *mumble*) echo "maybe" ;;
      *twice*) echo "$answer"; echo "$answer" ;;
      *) echo "$answer" ;;
      esac
      read -r input || exit
    done"#;

fn job(scene: &Scene, texts: &[&str]) -> Job {
    scripted(scene, SCRIPT, texts).with("agent.persistent", true).with("agent.concurrency", 1)
}

#[tokio::test]
async fn one_process_answers_every_row_and_leaves_nothing_behind() {
    let (scene, texts) =
        (Scene::new().await, Vec::from_iter((0..40).map(|row| format!("row {row}"))));
    let run = scene.evaluate(job(&scene, &Vec::from_iter(texts.iter().map(String::as_str)))).await;
    assert_has(&run["cells"], json!({"correct": 40}));
    assert_eq!(scene.read("starts"), "started\n");
    is_gone(&scene).await;
}

#[tokio::test]
async fn one_that_goes_wrong_fails_its_row_and_is_started_again() {
    let scene = Scene::new().await;
    let texts = ["crash", "a", "hang", "b", "mumble", "twice", "c", "d"];
    scene.write_job(&job(&scene, &texts).with("agent.timeout_seconds", 3));
    let run = scene.run("eval --json").await.exits(4).json();
    assert_has(&run["cells"], json!({"correct": 4, "failed": 4}));
    let cells = scene.cells(&run).await;
    // The stray line is not taken for the next row's answer.
    for (row, cause) in [
        (0, "status: 3: out of memory"),
        (2, "within 3 s"),
        (4, "maybe"),
        (6, "request's \"cell\""),
    ] {
        assert_contains(&cells[row]["cause"], cause);
    }
    assert_eq!(scene.read("starts").lines().count(), 5);
}

#[tokio::test]
async fn a_stop_ends_it_and_its_children_without_waiting_for_an_answer() {
    let scene = Scene::new().await;
    scene.write_job(&job(&scene, &["hang"]));
    let eval = scene.spawn("eval --json");
    eventually("the agent", async || scene.path("hanging").exists().then_some(())).await;
    eval.interrupt();
    assert_has(&eval.finish().await.exits(130).json()["cells"], json!({"pending": 1, "failed": 0}));
    is_gone(&scene).await;
}
