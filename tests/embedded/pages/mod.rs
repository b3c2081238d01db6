//! Reports and live pages.

mod browser;
mod guards;
mod live;
mod reports;
mod starting;
mod telling;

use lathe_tests::{project::Process, services::free_port, wait::eventually, web};
use serde_json::Value;

use crate::scene::{Scene, id};

/// A process that serves the scene's pages.
struct Site {
    process: Process,
    address: String,
}

impl Site {
    async fn start(scene: &Scene, command: &str) -> Self {
        let address = format!("127.0.0.1:{}", free_port());
        let process = scene.spawn(&format!("{command} --http {address}"));
        eventually("the pages", async || tokio::net::TcpStream::connect(&address).await.ok()).await;
        Self { process, address }
    }

    fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address)
    }

    async fn get(&self, path: &str) -> String {
        let (status, page) = web::send(&self.address, &format!("GET {path}"), &[], "").await;
        assert_eq!(status, 200, "{page}");
        page
    }

    async fn post(&self, path: &str, form: &str) -> (u16, String) {
        web::send(&self.address, &format!("POST {path}"), &[], form).await
    }
}

fn path(run: &Value) -> String {
    format!("/runs/{}", id(run))
}

pub async fn report(scene: &Scene, run: &Value) -> String {
    scene.run(&format!("report {} --out report.html", id(run))).await.exits(0);
    scene.read("report.html")
}
