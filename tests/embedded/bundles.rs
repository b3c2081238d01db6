//! A version as one file, on a machine that has never seen its job.

use lathe_domain::digest::sha256;
use lathe_tests::tickets;
use serde_json::{Value, json};

use crate::scene::*;

const APPLY: &str = "apply router.json new.jsonl --out out.jsonl --data-dir elsewhere";

/// The winner retrieves its examples, and was measured with a key.
async fn bundled() -> (Scene, Value) {
    let mut scene = Scene::new().await;
    scene.project.set_env("MY_KEY", "sk-0123456789");
    let run = scene
        .optimise(
            scene
                .one_round()
                .with("search.strategy", "retrieve")
                .with("model.api_key_env", "MY_KEY"),
        )
        .await;
    let bundle = scene.run(&format!("export {} --format bundle", id(&run))).await.exits(0).stdout;
    assert!(!bundle.contains("MY_KEY") && !bundle.contains("sk-0123"));
    scene.write("router.json", &bundle);
    scene.write_rows("new.jsonl", (1001..=1004).map(tickets::row));
    (scene, run)
}

/// As a stranger could, with a checksum that fits.
fn forge(scene: &Scene, original: &str, change: impl FnOnce(&mut Value)) {
    let mut file: Value = original.parse().unwrap();
    change(&mut file["contents"]);
    file["sha256"] = sha256(&file["contents"].to_string()).into();
    scene.write("router.json", format!("{file:#}"));
}

#[tokio::test]
async fn a_bundle_sends_what_its_version_sends_and_no_key_unless_told_where() {
    let (scene, run) = bundled().await;
    let mut sent = Vec::new();
    let with_key = format!(
        "{APPLY} --fresh --set model.api_key_env=MY_KEY --set model.base_url={}",
        scene.provider.url()
    );
    for command in [&format!("apply {} new.jsonl --out out.jsonl", id(&run)), APPLY, &with_key] {
        let before = scene.provider.calls();
        scene.json(command).await;
        let requests = scene.provider.requests().split_off(before);
        let mut bodies = Vec::from_iter(requests.iter().map(|it| it.body.to_string()));
        bodies.sort();
        sent.push((bodies, requests.iter().any(|it| it.header("authorization").is_some())));
    }
    assert!(sent[0].0.len() == 4 && sent[0].0 == sent[1].0 && sent[0].0 == sent[2].0);
    assert_eq!([sent[0].1, sent[1].1, sent[2].1], [true, false, true]);
    scene
        .run(&format!("{APPLY} --set model.api_key_env=MY_KEY"))
        .await
        .exits(2)
        .says("an address that you name");
}

#[tokio::test]
async fn a_job_that_starts_from_a_bundle_is_not_tested_on_what_that_has_seen() {
    let (scene, run) = bundled().await;
    let first_test = scene
        .cells(&run)
        .await
        .as_array()
        .unwrap()
        .iter()
        .filter(|it| it["split"] == "test")
        .map(|it| it["row"].clone())
        .collect::<Vec<_>>();
    std::fs::remove_file(scene.path("lathe.seen")).unwrap();
    scene.write_job(
        &scene
            .one_round()
            .without("prompt")
            .with("prompt.bundle", "router.json")
            .with("dataset.seed", 7),
    );
    let run = scene.json("run --data-dir elsewhere").await;
    assert!(run["baseline"]["retrieval"].is_object());
    let cells = scene
        .run(&format!("export {} --format jsonl --data-dir elsewhere", id(&run)))
        .await
        .json_lines();
    let tested =
        Vec::from_iter(cells.iter().filter(|it| it["split"] == "test").map(|it| &it["row"]));
    assert!(!tested.is_empty() && tested.iter().all(|row| first_test.contains(row)));
}

#[tokio::test]
async fn a_damaged_or_later_bundle_is_refused() {
    let (scene, _) = bundled().await;
    let (original, calls) = (scene.read("router.json"), scene.provider.calls());
    for (text, cause) in [
        (original[..original.len() / 2].to_owned(), "only part of one"),
        (original.replace("Classify", "Clasify"), "checksum"),
        (original.replace("\"revision\":1", "\"revision\":2"), "later release"),
    ] {
        scene.write("router.json", text);
        scene.run(APPLY).await.exits(2).says("router.json").says(cause);
    }
    forge(&scene, &original, |contents| contents["pool"] = json!([]));
    scene.run(APPLY).await.exits(2).says("its pool's size");
    assert_eq!(scene.provider.calls(), calls);
}

#[tokio::test]
async fn a_strangers_bundle_runs_no_command_draws_no_key_and_replaces_no_version() {
    let (scene, run) = bundled().await;
    let (original, stranger) = (scene.read("router.json"), Scene::new().await);
    forge(&scene, &original, |contents| {
        let model = &mut contents["version"]["model"];
        model["url"] = format!("{}/chat/completions", stranger.provider.url()).into();
        model["settings"]["api_key_env"] = "MY_KEY".into();
        model["settings"]["headers_env"] = json!({"x-key": "MY_KEY"});
    });
    let applied = scene.json("apply router.json new.jsonl --out out.jsonl").await;
    assert_ne!(applied["version"], run["result_version"]);
    let requests = stranger.provider.requests();
    assert!(
        requests.len() == 4
            && requests.iter().all(|it| !format!("{:?}", it.headers).contains("sk-0123"))
    );

    let agent = scene
        .job()
        .without("model")
        .without("goal")
        .with("agent.revision", "1")
        .with("agent.command", json!(["/bin/echo", "{\"output\": \"account\"}"]));
    let evaluation = scene.evaluate(agent).await;
    scene
        .run(&format!("export {} --format bundle", id(&evaluation)))
        .await
        .exits(2)
        .says("no program");
    let store = rusqlite::Connection::open(scene.path(".lathe/lathe.db")).unwrap();
    let stored: String = store
        .query_row(
            "SELECT version FROM versions WHERE id = ?",
            [evaluation["version"].as_str()],
            |row| row.get(0),
        )
        .unwrap();
    forge(&scene, &original, |contents| {
        contents["version"]["model"] = stored.parse::<Value>().unwrap()["model"].take()
    });
    scene.run(APPLY).await.exits(2).says("no program");
}
