//! A program of several prompts: its traces, the component at fault, and the way back to its files.

use lathe_tests::{
    project::Job,
    provider::{Request, Response},
    tickets::{self, ACCOUNT, OPTIMIZER, TOPICS, Topic, mentioned, optimizer},
};
use serde_json::{Value, json};

use crate::scene::{ROWS, Scene, assert_has, each, id};

const FIRST: &str = "Find the topic.";
const SECOND: &str = "Name the queue for the topic, in one word and nothing else.";

/// The step `read` finds a ticket's topic only if its component has the rule, and `label` passes on what
/// it is handed. The optimizer goes by traces alone.
fn models(request: &Request) -> Response {
    if request.model() == OPTIMIZER {
        let (rows, components) = (
            optimizer::records(request, "tried_rows"),
            optimizer::records(request, "the_components"),
        );
        let step = &rows[0]["trace"][0];
        let lost = |topic: &&Topic| {
            rows.iter().any(|row| row["trace"][0]["output"] == format!("lost {}", topic.label))
        };
        let text = components[0][step["step"].as_str().unwrap()].as_str().unwrap().to_owned();
        let text = TOPICS.iter().filter(lost).fold(text, |text, topic| text + "\n" + &topic.rule());
        return Response::json(
            json!({"component": step["step"], "prompt": text, "changeSummary": "Taught it."}),
        );
    }
    let text = request.body["input"]["text"].as_str().unwrap();
    let topic = Topic::of(mentioned(text).next().unwrap());
    let (found, output) =
        match request.body["components"]["read"].as_str().unwrap().contains(&topic.rule()) {
            true => (topic.label.into(), topic.label),
            false => (format!("lost {}", topic.label), ACCOUNT.label),
        };
    let trace = json!([{"step": "read", "input": text, "output": found}, {"step": "label", "input": found, "output": output}]);
    Response::raw(200, json!({"output": output, "trace": trace}))
}

fn job(scene: &Scene) -> Job {
    scene.write("read.md", format!("{FIRST}\r\n"));
    scene.write("label.md", SECOND);
    let job = scene.job().without("model").without("prompt").without("search");
    job.with("agent.url", scene.provider.url())
        .with("agent.revision", "1")
        .with("optimizer.base_url", scene.provider.url())
        .with(
            "prompt.components",
            json!({"read": {"file": "read.md"}, "label": {"file": "label.md"}}),
        )
}

#[tokio::test]
async fn the_component_at_fault_is_mended_and_written_back() {
    let scene = Scene::scripted(models).await;
    let run = scene.optimise(job(&scene)).await;
    assert_has(&run["test"], json!({"baseline": 0.25, "best": 1.0}));
    let rewritten = each(&run["rounds"][0]["candidates"], "/component");
    assert!(
        rewritten.as_array().unwrap().iter().all(|it| it == "read" || it.is_null()),
        "{rewritten}"
    );
    assert_eq!(each(&scene.cells(&run).await[0]["trace"], "/step"), json!(["read", "label"]));

    let write = format!("export {} --write", id(&run));
    scene.write("read.md", "Somebody else's edit.");
    scene.run(&write).await.exits(2).says("read.md: it has changed since the job read it");
    assert_eq!(scene.read("read.md"), "Somebody else's edit.");
    scene.write("read.md", format!("{FIRST}\r\n"));
    scene.run(&write).await.exits(0).says("read.md");
    let best = run["best"]["components"]["read"].as_str().unwrap();
    assert_eq!(
        [scene.read("read.md"), scene.read("label.md")],
        [format!("{best}\n").replace('\n', "\r\n"), SECOND.into()]
    );
    scene.run(&write).await.exits(0).says("hold the result already");
    assert_eq!(scene.json("eval").await["metrics"]["accuracy"], 1.0);
}

#[tokio::test]
async fn a_reused_answer_keeps_its_trace() {
    let scene = Scene::scripted(models).await;
    let first = scene.evaluate(job(&scene)).await;
    let again = scene.evaluate(job(&scene).with("goal", crate::scene::goal("accuracy", 0.5))).await;
    assert_has(
        &again,
        json!({"usage": {"calls": 0}, "unmet_goals": ["accuracy is 25.0%, and misses 50.0% by 25.0 points."]}),
    );
    let traces = async |run: &Value| each(&scene.cells(run).await, "/trace/1/step");
    assert_eq!(
        (traces(&again).await[0].as_str(), traces(&first).await),
        (Some("label"), traces(&again).await)
    );
}

#[tokio::test]
async fn a_plain_prompt_is_written_back_unless_its_files_cannot_hold_the_winner() {
    let scene = Scene::new().await;
    let job = scene.job().without("prompt");
    scene.write("prompt.json", json!([{"role": "user", "content": tickets::PROMPT}]).to_string());
    scene.write("prompt.txt", tickets::PROMPT);

    let run = scene
        .optimise(job.clone().with("prompt.file", "prompt.txt").with("search.strategy", "examples"))
        .await;
    scene.run(&format!("export {} --write", id(&run))).await.exits(2).says("worked examples");
    assert_eq!(scene.read("prompt.txt"), tickets::PROMPT);

    for (key, file) in [("prompt.file", "prompt.txt"), ("prompt.messages_file", "prompt.json")] {
        let run = scene.optimise(job.clone().with(key, file)).await;
        scene.run(&format!("export {} --write", id(&run))).await.exits(0).says(file);
        assert_eq!(scene.json("eval").await["metrics"]["accuracy"], 1.0, "{file}");
    }
    let run = scene.optimise(scene.job()).await;
    scene
        .run(&format!("export {} --write", id(&run)))
        .await
        .exits(2)
        .says("did not read it from a file");
}

#[tokio::test]
async fn components_are_sent_with_their_placeholders_filled() {
    let scene = Scene::scripted(models).await;
    let job = job(&scene);
    scene.write("read.md", "Find the topic of {{text}}");
    scene.evaluate(job).await;
    for request in scene.provider.requests() {
        let text = request.body["input"]["text"].as_str().unwrap();
        assert_eq!(request.body["components"]["read"], format!("Find the topic of {text}"));
    }
}

#[tokio::test]
async fn a_judges_notes_on_steps_reach_the_optimizer_and_the_export() {
    const NOTE: &str = "It lost the topic.";
    let scene = Scene::scripted(|request| match request.body.get("output") {
        Some(output) if *output == request.body["expected"] => {
            Response::raw(200, json!({"score": 1}))
        }
        Some(_) => Response::raw(200, json!({"score": 0, "steps": {"read": NOTE}})),
        None => models(request),
    })
    .await;
    let judge = json!([{"name": "steps", "url": scene.provider.url(), "revision": "1"}]);
    let job = job(&scene).without("goal").with("judge", judge);
    let cells = scene.cells(&scene.evaluate(job.clone()).await).await;
    assert_eq!(cells.to_string().matches(NOTE).count(), 3 * ROWS / 4, "{cells}");

    scene.optimise(job).await;
    let rows = optimizer::records(&scene.requests_to(OPTIMIZER)[0], "tried_rows");
    assert_eq!(rows[0]["step_notes"], json!({"read": NOTE}), "{rows:?}");
}
