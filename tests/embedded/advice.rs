//! What a newcomer is told after the ordinary mistakes.

use lathe_tests::{services::free_port, tickets};

use crate::scene::Scene;

#[tokio::test]
async fn a_mistake_in_the_command_or_the_job_names_its_remedy() {
    let scene = Scene::new().await;
    scene.run(&format!("plan {}", tickets::FILE)).await.exits(2).says("`lathe init DATA`");
    scene.run("plan --set prompt.text=Sort:{note}").await.exits(2).says("add {{note}}");
    scene.run("show abc").await.exits(2).says("`lathe list`");
}

#[tokio::test]
async fn a_wrong_url_is_not_left_to_a_resume_and_gets_no_report() {
    let scene = Scene::new().await;
    let nowhere = format!("http://127.0.0.1:{}", free_port());
    scene.write_job(&scene.job().with("model.base_url", nowhere).with("model.retries", 0));
    let output = scene.run("run").await.exits(4).says("check base_url").says("give it again");
    assert!(!output.stdout.contains("report"), "{output}");
}

#[tokio::test]
async fn the_pages_are_no_coordinator() {
    let (scene, pages) = (Scene::new().await, format!("127.0.0.1:{}", free_port()));
    let _server = scene.spawn(&format!("serve --listen 127.0.0.1:0 --http {pages}"));
    let output = scene.run(&format!("list --server http://{pages}")).await;
    output.exits(2).says("no coordinator is at this address");
}

#[tokio::test]
async fn rare_options_work_everywhere_but_only_a_server_lists_them() {
    let scene = Scene::new().await;
    assert!(!scene.run("plan --help").await.exits(0).stdout.contains("--lease-seconds"));
    scene.run("serve --help").await.exits(0).says("--lease-seconds");
    scene
        .run("model list --ca-file absent.pem --server https://127.0.0.1:1")
        .await
        .exits(2)
        .says("absent.pem");
    scene
        .run("--ca-file absent.pem list --server https://127.0.0.1:1")
        .await
        .exits(2)
        .says("absent.pem");
}
