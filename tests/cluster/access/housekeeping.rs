//! Deletion, retention, and backups of both databases.

use lathe_proto::v1;
use lathe_tests::{project::Project, services::Postgres};
use serde_json::{Value, json};

use super::{ADMIN_TOKEN, ROWS, Server};
use crate::{id, lathe};

async fn deletes_only_what_no_unfinished_run_needs(server: Server) {
    let (red, blue) = (server.team("red").await, server.team("blue").await);
    let (search, theirs) = (red.json("run").await, blue.json("eval").await);
    let _eval = server.caught(&red, 4).await;
    let (run, dataset) =
        (red.json("list").await[0].clone(), red.json("dataset list").await[0].clone());
    let (run, dataset) = (id(&run), id(&dataset));
    red.json(&format!("stop {run}")).await;
    red.run(&format!("delete {run}")).await.exits(2).says("cancel it first");
    red.run(&format!("dataset delete {dataset}")).await.exits(2).says(run);
    red.run(&format!("delete {}", id(&search["children"][0]))).await.exits(2).says("a part of");
    red.json(&format!("cancel {run}")).await;
    red.delete_once_allowed(run).await;
    server.provider.release();

    let export = format!("export {} --format jsonl", id(&search["children"][0]));
    let cells = red.run(&export).await.exits(0).stdout;
    red.json(&format!("dataset delete {}", &dataset[..8])).await;
    assert_eq!(red.json(&format!("show {}", id(&search))).await["test"], search["test"]);
    red.run(&export).await.exits(2).says("has been deleted");
    assert_eq!(id(&red.json("run").await), id(&search));
    assert_eq!(red.run(&export).await.exits(0).stdout, cells);

    red.json(&format!("delete {}", id(&search))).await;
    red.json(&format!("dataset delete {dataset}")).await;
    assert_eq!([red.json("list").await, red.json("dataset list").await], [json!([]), json!([])]);
    assert_eq!(red.json("run").await["usage"], search["usage"]);
    let theirs = blue.run(&format!("export {} --format jsonl", id(&theirs))).await;
    assert_eq!(theirs.exits(0).json_lines().len(), ROWS);
}

#[tokio::test]
async fn deleting_on_sqlite() {
    deletes_only_what_no_unfinished_run_needs(Server::single().await).await;
}

#[tokio::test]
async fn deleting_on_postgres() {
    deletes_only_what_no_unfinished_run_needs(Server::clustered().await).await;
}

#[tokio::test]
async fn a_dataset_takes_with_it_the_images_that_no_other_holds() {
    let server = Server::single().await;
    let mut control = server.transport(Some(ADMIN_TOKEN)).control();
    let (mut images, mut datasets) = (Vec::new(), Vec::new());
    for pixels in ["GIF89a, shared", "GIF89a, its own"] {
        let stored = control.upload_image(v1::UploadImageRequest { image: pixels.into() }).await;
        images.push(stored.unwrap().into_inner().reference);
        let rows = vec![json!({"photos": images}).to_string()];
        let batches = futures::stream::iter([v1::UploadDatasetRequest { rows, last: true }]);
        datasets.push(control.upload_dataset(batches).await.unwrap().into_inner().dataset.unwrap());
    }
    server.home.json(&format!("dataset delete {}", datasets[1].id)).await;
    for (reference, is_kept) in images.into_iter().zip([true, false]) {
        assert_eq!(control.get_image(v1::GetImageRequest { reference }).await.is_ok(), is_kept);
    }
}

/// A completed run on a dataset of its own, and then one that is stopped after four calls.
async fn two_runs(server: &Server, red: &Project) -> Value {
    red.write_rows("few.jsonl", lathe_tests::tickets::rows(8));
    red.json("eval --set dataset.path=few.jsonl").await;
    server.set_model("red", "small", "--input-price 1 --output-price 1").await;
    let eval = server.caught(red, 4).await;
    red.json(&format!("stop {}", id(&red.json("list").await[0]))).await;
    server.provider.release();
    eval.finish().await.exits(4);
    red.json("list").await
}

#[tokio::test]
async fn retention_takes_old_finished_runs_and_the_datasets_that_they_leave() {
    let server = Server::clustered().await;
    let red = server.team("red").await;
    let runs = two_runs(&server, &red).await;
    let server = server.started("--retention-days 1").await;
    assert_eq!(red.json("list").await, runs);

    let server = server.started("--retention-days 0.000001").await;
    server.nodes[0].wait_for_stderr("deleted a dataset").await;
    assert_eq!(red.json("list").await, json!([runs[0]]));
    assert_eq!(red.json("dataset list").await.as_array().unwrap().len(), 1);
    assert_eq!(red.json(&format!("resume {}", id(&runs[0]))).await["state"], "completed");
}

/// With its old tokens and keys, and paying for no reply again.
async fn goes_on_from_the_copy(server: &Server, red: &Project, runs: &Value) {
    assert_eq!(&red.json("list").await, runs);
    assert_eq!(red.json(&format!("resume {}", id(&runs[0]))).await["usage"]["calls"], ROWS);
    assert_eq!(server.provider.calls(), 8 + ROWS);
    assert_eq!(red.json("eval --fresh").await["state"], "completed");
}

#[tokio::test]
async fn a_data_folder_is_backed_up_while_in_use_and_restored() {
    let server = Server::single().await;
    let red = server.team("red").await;
    let runs = two_runs(&server, &red).await;
    let (shell, home) = (Project::new(lathe()), server.home.path("").display().to_string());
    let backup = format!("backup copy.db --data-dir {home}/.lathe");
    shell.run(&backup).await.exits(0);
    shell.run(&backup).await.exits(2).says("name a new file");
    shell
        .run(&format!("restore copy.db --data-dir {home}/.lathe"))
        .await
        .exits(2)
        .says("holds data");
    let whole = std::fs::read(shell.path("copy.db")).unwrap();
    assert!(!String::from_utf8_lossy(&whole).contains(ADMIN_TOKEN));
    shell.write("half.db", &whole[..whole.len() / 2]);
    shell.run("restore half.db").await.exits(2).says("is no backup");

    shell.run(&format!("restore copy.db --data-dir {home}/new")).await.exits(0);
    goes_on_from_the_copy(&server.started("--data-dir new").await, &red, &runs).await;
}

#[tokio::test]
async fn postgres_is_dumped_while_in_use_and_restored() {
    let (mut server, postgres) = (Server::clustered().await, Postgres::shared().await);
    let red = server.team("red").await;
    let runs = two_runs(&server, &red).await;
    let (urls, empty) = (&mut server.cluster.as_mut().unwrap().0, postgres.new_database().await);
    postgres.tool("pg_dump", &["--format=custom", "--file=lathe.dump", &urls.database]).await;
    let restore = ["--single-transaction", "--no-owner", "--dbname", &empty, "lathe.dump"];
    postgres.tool("pg_restore", &restore).await;

    urls.database = empty;
    goes_on_from_the_copy(&server.started("").await, &red, &runs).await;
}
