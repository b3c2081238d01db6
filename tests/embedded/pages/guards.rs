//! Other sites, and other machines.

use lathe_tests::web::send;

use super::{Site, path};
use crate::scene::Scene;

const SERVE: &str = "serve --listen 127.0.0.1:0";

#[tokio::test]
async fn another_origin_cannot_trigger_an_action() {
    let scene = Scene::new().await;
    let _eval = scene.spawn_held("eval", 0).await;
    let (run, site) = (scene.newest_run().await, Site::start(&scene, "ui").await);
    let (host, stop) = (format!("Host: {}", site.address), format!("POST {}/stop", path(&run)));
    for header in [
        "Sec-Fetch-Site: cross-site",
        "Sec-Fetch-Site: same-site",
        "Origin: http://site.example",
        "Origin: http://127.0.0.1:1",
        "Origin: null",
    ] {
        assert_eq!(send(&site.address, &stop, &[&host, header], "").await.0, 403, "{header}");
    }
    assert_eq!(send(&site.address, &stop.replace("POST", "GET"), &[&host], "").await.0, 405);
    assert_eq!(scene.newest_run().await["state"], "running");

    let own = format!("Origin: {}", site.url(""));
    assert_eq!(send(&site.address, &stop, &[&host, &own], "").await.0, 303);
    assert_eq!(scene.newest_run().await["state"], "stopped");
}

#[tokio::test]
async fn a_rebound_name_reads_nothing() {
    let scene = Scene::new().await;
    for (command, paths) in [("ui", &["/"][..]), (SERVE, &["/", "/healthz", "/metrics"])] {
        let site = Site::start(&scene, command).await;
        for request in paths.iter().map(|path| format!("GET {path}")) {
            assert_eq!(
                send(&site.address, &request, &["Host: site.example:7601"], "").await.0,
                421
            );
            assert_eq!(send(&site.address, &request, &["Host: localhost:7601"], "").await.0, 200);
        }
    }
}

#[tokio::test]
async fn pages_may_not_be_framed_or_load_anything() {
    let scene = Scene::new().await;
    let page = Site::start(&scene, SERVE).await.get("/").await;
    let policy = page.lines().find(|line| line.starts_with("content-security-policy")).unwrap();
    assert!(policy.contains("default-src 'none'") && policy.contains("frame-ancestors 'none'"));
    assert!(!policy.contains("unsafe"), "{policy}");
}

#[tokio::test]
async fn without_tokens_there_are_no_pages_beyond_loopback() {
    let scene = Scene::new().await;
    for command in ["ui", SERVE] {
        scene.run(&format!("{command} --http 0.0.0.0:0")).await.exits(2).says("loopback");
    }
}
