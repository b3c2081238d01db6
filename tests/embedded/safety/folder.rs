//! Who can read the data folder, and what is left in it after a deletion.

use std::{
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use lathe_tests::services::free_port;
use serde_json::Value;

use crate::scene::{Scene, id};

/// Every row holds these, and no prompt or reply does.
const OF_ROWS: [&str; 3] = ["what about my", "Note on #", "@example.com"];

fn mode(path: &Path) -> u32 {
    fs::metadata(path).unwrap().permissions().mode() & 0o777
}

fn files(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| files(&entry.unwrap().path())).collect(),
        Err(_) => vec![path.into()],
    }
}

fn files_with_rows(scene: &Scene) -> Vec<PathBuf> {
    let holds_rows = |file: &PathBuf| {
        let text = String::from_utf8_lossy(&fs::read(file).unwrap()).into_owned();
        OF_ROWS.iter().any(|part| text.contains(part))
    };
    files(&scene.path(".lathe")).into_iter().filter(holds_rows).collect()
}

async fn search_for_examples(scene: &Scene) -> Value {
    scene.optimise(scene.one_round().with("search.strategy", "examples")).await
}

#[tokio::test]
async fn the_data_folder_is_private_even_if_it_was_not() {
    let scene = Scene::new().await;
    search_for_examples(&scene).await;
    let modes = || [".lathe", ".lathe/lathe.db", ".lathe/reports"].map(|it| mode(&scene.path(it)));
    assert_eq!(modes(), [0o700, 0o600, 0o700]);

    for (name, open) in [(".lathe", 0o755), (".lathe/lathe.db", 0o644), (".lathe/reports", 0o755)] {
        fs::set_permissions(scene.path(name), Permissions::from_mode(open)).unwrap();
    }
    scene.json("list").await;
    assert_eq!(modes(), [0o700, 0o600, 0o700]);
}

#[tokio::test]
async fn of_a_folder_that_holds_other_things_only_ours_are_private() {
    let scene = Scene::new().await;
    fs::set_permissions(scene.path("."), Permissions::from_mode(0o755)).unwrap();
    scene.json("eval --data-dir .").await;
    assert_eq!([".", "lathe.db"].map(|name| mode(&scene.path(name))), [0o755, 0o600]);
}

#[tokio::test]
async fn no_byte_of_a_row_outlasts_its_runs_versions_and_dataset() {
    for has_server in [false, true] {
        let (mut scene, port) = (Scene::new().await, free_port());
        // A server keeps the database's log in being.
        let _server = has_server.then(|| scene.spawn(&format!("serve --listen 127.0.0.1:{port}")));
        if has_server {
            scene.project.set_env("LATHE_SERVER", format!("127.0.0.1:{port}"));
        }
        let run = search_for_examples(&scene).await;
        let winner = run["result_version"].as_str().unwrap();
        scene.run(&format!("version delete {winner}")).await.exits(2).says(id(&run));

        scene.json(&format!("delete {}", id(&run))).await;
        scene.json(&format!("dataset delete {}", id(&scene.json("dataset list").await[0]))).await;
        assert!(!files_with_rows(&scene).is_empty(), "the winner's examples are rows");

        let versions = scene.json("prompt list tickets").await["versions"].take();
        for version in versions.as_array().unwrap().iter().rev() {
            scene.json(&format!("export {} --format prompt", id(version))).await;
            let chosen = &scene.json("prompt list").await[0]["chosen"];
            assert_ne!(chosen, "");
            scene.json(&format!("version delete {}", id(version))).await;
        }
        assert_eq!(files_with_rows(&scene), [] as [PathBuf; 0]);
        assert_eq!(scene.json("prompt list").await, serde_json::json!([]));
    }
}

#[tokio::test]
async fn a_report_goes_with_the_rows_that_it_shows() {
    let scene = Scene::new().await;
    scene.optimise(scene.one_round()).await;
    assert_eq!(files(&scene.path(".lathe/reports")).len(), 1);
    scene.json(&format!("dataset delete {}", id(&scene.json("dataset list").await[0]))).await;
    assert_eq!(files(&scene.path(".lathe/reports")).len(), 0);
}
