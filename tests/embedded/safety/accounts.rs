//! Another account on the same machine.

use std::{net::TcpStream as StdStream, thread};

use lathe_tests::{services::free_port, wait::eventually, web};
use rustix::{process::Uid, thread::set_thread_uid};
use serde_json::json;
use tokio::net::{TcpListener, TcpStream};

use crate::scene::Scene;

const REFUSAL: &str = "only the account that started it";

/// An address whose connections reach `port` from sockets that belong to `nobody`.
async fn as_another_account(port: u16) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let connect = move || {
        set_thread_uid(Uid::from_raw(65_534)).unwrap();
        let stream = StdStream::connect(("127.0.0.1", port)).unwrap();
        stream.set_nonblocking(true).map(|()| stream).unwrap()
    };
    tokio::spawn(async move {
        while let Ok((mut near, _)) = listener.accept().await {
            let mut far = TcpStream::from_std(thread::spawn(connect).join().unwrap()).unwrap();
            tokio::spawn(async move { tokio::io::copy_bidirectional(&mut near, &mut far).await });
        }
    });
    address
}

async fn get(address: &str, path: &str) -> (u16, String) {
    web::send(address, &format!("GET {path}"), &["Host: localhost"], "").await
}

async fn wait_for_port(port: u16) {
    eventually("the port", async || TcpStream::connect(("127.0.0.1", port)).await.ok()).await;
}

#[tokio::test]
#[ignore = "needs root, to act as another account"]
async fn a_server_without_tokens_answers_its_owner_alone() {
    let scene = Scene::new().await;
    let command = json!(["/bin/sh", "-c", r#": > ran; echo '{"output": "account"}'"#]);
    let job = scene.job().without("model").without("optimizer").with("agent.revision", "1");
    scene.write_job(&job.with("agent.command", command));

    for (flag, is_open) in [("", false), ("--trust-network", true)] {
        let [grpc, http] = [(); 2].map(|()| free_port());
        let server =
            scene.spawn(&format!("serve --listen 127.0.0.1:{grpc} --http 127.0.0.1:{http} {flag}"));
        server.wait_for_stderr("control plane at").await;
        let (their_grpc, their_http) =
            (as_another_account(grpc).await, as_another_account(http).await);

        let theirs = scene.run(&format!("eval --server {their_grpc}")).await;
        let page = get(&their_http, "/").await;
        assert_eq!(scene.path("ran").exists(), is_open, "{theirs}");
        assert_eq!(
            (theirs.stderr.contains(REFUSAL), page.1.contains(REFUSAL)),
            (!is_open, !is_open)
        );
        assert_eq!(get(&their_http, "/metrics").await.0, 200);

        scene.json(&format!("eval --server 127.0.0.1:{grpc}")).await;
        assert_eq!(get(&format!("127.0.0.1:{http}"), "/").await.0, 200);
        server.kill().await;
    }
}

#[tokio::test]
#[ignore = "needs root, to act as another account"]
async fn the_pages_of_a_data_folder_are_its_owners_alone() {
    let (scene, port) = (Scene::new().await, free_port());
    let _ui = scene.spawn(&format!("ui --http 127.0.0.1:{port}"));
    wait_for_port(port).await;
    assert_eq!(get(&as_another_account(port).await, "/").await.0, 403);
    assert_eq!(get(&format!("127.0.0.1:{port}"), "/").await.0, 200);
}
