//! `lathe ci`, in a repository of its own.

use lathe_tests::{
    project::Job,
    provider::{Request, Response},
    tickets::{self, BILLING, Topic, mentioned},
};
use serde_json::json;

use crate::scene::{Scene, assert_has, id};

const ROWS: usize = 300;

/// Any model but "weak" is right on all but a few tickets. The prompt can mend those, and kill a class.
fn model(request: &Request) -> Response {
    let (prompt, ticket) = (request.transcript(), mentioned(request.question()).next().unwrap());
    let topic = Topic::of(ticket).label;
    let is_wrong = match request.model() {
        "weak" => ticket % 3 == 0,
        _ if prompt.contains("No billing") => topic == BILLING.label,
        _ if prompt.contains("Sloppy") => topic != BILLING.label && ticket % 5 < 3,
        _ => ticket % 29 == prompt.len() % 7,
    };
    Response::text(if is_wrong { "<b>|`@all" } else { topic })
}

fn git(scene: &Scene, arguments: &str) {
    let mut git = std::process::Command::new("git");
    git.args(["-c", "user.name=Test", "-c", "user.email=test@example.com"])
        .args(arguments.split(' '));
    assert!(git.current_dir(scene.path("")).output().unwrap().status.success(), "git {arguments}");
}

async fn committed(prompt: &str, rows: usize) -> (Scene, Job) {
    let mut scene = Scene::scripted(model).await;
    scene.project.set_env("PATH", std::env::var("PATH").unwrap());
    let job = scene
        .job()
        .without("prompt")
        .with("prompt.file", "prompt.txt")
        .with("model.concurrency", 16);
    scene.write_rows(tickets::FILE, tickets::rows(rows));
    scene.write("prompt.txt", format!("{prompt} {{{{text}}}}"));
    scene.write_job(&job);
    ["init --quiet", "add --all", "commit --quiet --message Start"]
        .iter()
        .for_each(|it| git(&scene, it));
    (scene, job)
}

#[tokio::test]
async fn an_unchanged_job_and_a_harmless_edit_pass() {
    let (scene, _) = committed("Sort teh ticket.", ROWS).await;
    scene.run("ci HEAD").await.exits(0).says("### No regression");
    assert_eq!(scene.provider.calls(), ROWS);

    scene.write("prompt.txt", "Sort the ticket now. {{text}}");
    let output = scene
        .run("ci HEAD")
        .await
        .exits(0)
        .says("### No regression")
        .says("would show a loss of about");
    output.says("| `<b>¦'@all` |");
    assert_eq!(scene.provider.calls(), 2 * ROWS);
    scene.run("ci nowhere").await.exits(2).says("no revision \"nowhere\"");
}

#[tokio::test]
async fn the_baseline_is_the_revisions_whole_job_on_the_working_trees_rows() {
    let (scene, job) = committed("Sort.", 100).await;
    scene.write_rows(tickets::FILE, tickets::rows(ROWS));
    scene.write_job(&job.with("model.name", "weak"));
    scene.run("ci HEAD").await.exits(3).says("### Regression").says("to 66.7% over 300 rows");
}

#[tokio::test]
async fn a_dead_class_is_named_although_the_score_rises() {
    let (scene, job) = committed("Sloppy.", ROWS).await;
    scene.write("prompt.txt", "No billing. {{text}}");
    scene
        .run("ci HEAD")
        .await
        .exits(3)
        .says("The recall of the class `billing` fell from 100.0% to 0.0%");
    let diff = scene.run("ci HEAD --json").await.exits(3).json();
    assert_has(
        &diff,
        json!({"verdict": "hold", "gates": [{"verdict": "ship"}, {"gate": "regression"}]}),
    );

    let run = scene
        .evaluate(job.with("goal", json!([{"metric": "recall", "class": "*", "at_least": 0.8}])))
        .await;
    let shown = scene.run(&format!("watch {} --check", id(&run))).await.exits(3);
    shown.says("recall[billing] is 0.0%, and misses 80.0% by 80.0 points.");
    assert_eq!(run["unmet_goals"].as_array().unwrap().len(), 1);
}

#[tokio::test]
async fn too_few_rows_are_called_so_and_a_new_job_passes() {
    let (scene, _) = committed("Sort.", 12).await;
    scene.run("ci HEAD").await.exits(0).says("### Too few rows to tell");
    scene.write("new.toml", scene.read("lathe.toml"));
    scene.run("ci HEAD new.toml").await.exits(0).says("has no new.toml");
}

#[tokio::test]
async fn a_row_that_fails_once_is_asked_again() {
    let (scene, _) = committed("Sort.", 100).await;
    let has_failed = std::sync::atomic::AtomicBool::new(false);
    scene.provider.answer_with(move |request| {
        let is_due = mentioned(request.question()).eq([50])
            && !has_failed.swap(true, std::sync::atomic::Ordering::SeqCst);
        if is_due { Response::error(400, "Not this time") } else { model(request) }
    });
    scene.run("ci HEAD").await.exits(0).says("100 rows: 0 fixed, 0 broken");
}

#[tokio::test]
async fn each_side_finds_its_answers_by_its_own_pattern() {
    let (scene, job) = committed("Sort.", 100).await;
    scene.provider.answer_with(|request| match model(request).words() {
        Some(label) if request.transcript().contains("Tag.") => {
            Response::text(format!("[{label}]"))
        }
        _ => model(request),
    });
    scene.write("prompt.txt", "Tag.. {{text}}");
    scene.write_job(&job.clone().with("output.pattern", r"\[(.*)\]"));
    scene.run("ci HEAD").await.exits(0).says("100 rows: 0 fixed, 0 broken");
    scene.write_job(&job.with("output.pattern", r"\((.*)\)"));
    scene.run("ci HEAD").await.exits(3).says("### Regression");
}
