//! Bad input exits 2 before any call, naming the place and the remedy.

use lathe_tests::{project::Job, tickets};
use serde_json::{Value, json};

use crate::scene::Scene;

async fn assert_refused(scene: &Scene, arguments: &str, words: &[&str]) {
    let output = scene.run(arguments).await.exits(2);
    let output = words.iter().fold(output, |output, word| output.says(word));
    assert_eq!((output.stdout.as_str(), scene.provider.calls()), ("", 0));
}

/// The refusal must name the key with its line.
async fn assert_key_refused(scene: &Scene, job: Job, key: &str, value: Value, remedy: &str) {
    scene.write_job(&job.with(key, value));
    let line = scene.read("lathe.toml").lines().position(|it| it.starts_with(key)).unwrap() + 1;
    assert_refused(scene, "run --json", &[&format!("lathe.toml:{line}: {key}"), remedy]).await;
}

#[tokio::test]
async fn a_wrong_key_or_value() {
    let scene = Scene::new().await;
    let cases = [
        ("search.max_round", json!(3), "did you mean \"max_rounds\"?"),
        ("search.max_rounds", json!(0), "use 1 to 50"),
        ("search.max_rounds", json!("ten"), "a whole number"),
        ("search.strategy", json!("magic"), "\"reflect\""),
        ("search.hint", json!("x".repeat(4001)), "keep it to 4000"),
        ("model.temperature", json!(3), "use 0 to 2"),
        ("model.base_url", json!("127.0.0.1"), "write it like"),
        ("model.api_key_env", json!("UNSET_KEY"), "UNSET_KEY is not set"),
        ("prompt.language", json!("fr"), "en-US, zh-CN"),
        ("dataset.split", json!({"train": 0.9, "selection": 0.3, "test": 0.3}), "1"),
        ("output.values", json!(["billing", "refund"]), "could never answer"),
        ("goal", json!([{"metric": "accuracy", "at_least": 90}]), "use 0 to 1"),
        ("goal", json!([{"metric": "recall", "class": "refunds", "above": 0}]), "\"refund\"?"),
    ];
    for (key, value, remedy) in cases {
        assert_key_refused(&scene, scene.job(), key, value, remedy).await;
    }
    assert_eq!(scene.json("list").await, json!([]));
}

#[tokio::test]
async fn a_missing_column_or_a_prompt_that_may_not_be_sent() {
    let scene = Scene::new().await;
    let job = scene.job().with("dataset.analysis_only", json!(["note"]));
    let cases = [
        ("dataset.expected", json!("lable"), "did you mean \"label\"?"),
        ("dataset.inputs", json!(["txet"]), "did you mean \"text\"?"),
        ("prompt.text", json!("Sort {{txet}}"), "Did you mean {{text}}?"),
        ("prompt.text", json!("{{text}} is {{ label }}"), "{{label}} is the expected answer"),
        ("prompt.system", json!("Say {{label}}."), "{{label}} is the expected answer"),
        ("prompt.text", json!("{{text}} {{note}}"), "listed in dataset.analysis_only"),
        ("prompt.text", json!("Sort it."), "add {{text}}"),
    ];
    for (key, value, remedy) in cases {
        assert_key_refused(&scene, job.clone(), key, value, remedy).await;
    }
    let job = job.with("dataset.inputs", json!(["text"]));
    let unlisted = json!("{{text}} {{email}}");
    assert_key_refused(&scene, job, "prompt.text", unlisted, "not listed in dataset.inputs").await;
}

#[tokio::test]
async fn a_job_file_that_cannot_be_read() {
    let scene = Scene::new().await;
    assert_refused(&scene, "run other.toml", &["other.toml", "`lathe init DATA`"]).await;
    assert_refused(&scene, "run --set model", &["write it like"]).await;
    scene.write("lathe.toml", "name = \"x\"\n[dataset\n");
    assert_refused(&scene, "run", &["lathe.toml:2", "not valid TOML"]).await;
}

#[tokio::test]
async fn a_dataset_that_cannot_be_used() {
    let scene = Scene::new().await;
    scene.write("ragged.csv", "text,label\na,b\nc,d,e\n");
    scene.write("broken.jsonl", "{\"text\": \"a\"}\n{\"text\": ?}\n");
    scene.write("empty.csv", "text,label\n");
    scene.write_rows("tiny.jsonl", tickets::rows(3));
    let cases = [
        ("absent.csv", "cannot read"),
        ("ragged.csv", "ragged.csv:3"),
        ("broken.jsonl", "broken.jsonl:2"),
        ("empty.csv", "no rows"),
        ("tiny.jsonl", "dataset.split = \"none\""),
    ];
    for (file, words) in cases {
        assert_refused(&scene, &format!("run --set dataset.path={file}"), &[words]).await;
    }
}

#[tokio::test]
async fn a_key_pasted_into_the_job_is_not_repeated() {
    let scene = Scene::new().await;
    scene.write_job(&scene.job().with("model.api_key_env", "sk-live-0123456789"));
    let output = scene.run("run").await.exits(2).says("the name of the variable");
    assert!(!output.stderr.contains("0123456789"), "{output}");
}

#[tokio::test]
async fn a_command_about_a_run_that_is_not_there() {
    let scene = Scene::new().await;
    assert_refused(&scene, "show abc", &["there are no runs in .lathe"]).await;
    assert_refused(&scene, "run --detach", &["needs a server"]).await;
    assert!(!scene.path(".lathe").exists());

    scene.write_job(&scene.job().without("prompt").with("prompt.version", "abc"));
    assert_refused(&scene, "run", &["prompt.version", "there is no version \"abc\""]).await;
    for command in ["show", "watch", "stop", "resume", "cancel", "export"] {
        assert_refused(&scene, &format!("{command} abc"), &["there is no run \"abc\""]).await;
    }
}

#[tokio::test]
async fn a_schema_whose_choices_refer_to_each_other_is_checked_in_time() {
    let (scene, again) = (Scene::new().await, json!({"$ref": "#/$defs/again"}));
    let choices = json!({"anyOf": vec![again.clone(); 10]});
    let schema = json!({"type": "object", "properties": {"a": again}, "$defs": {"again": choices}});
    scene.write("schema.json", schema.to_string());
    scene.write_job(
        &scene.job().with("output", json!({"field": "a", "schema_file": "schema.json"})),
    );
    scene.run("plan").await.exits(0);
}
