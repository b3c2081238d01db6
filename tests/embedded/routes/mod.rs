//! Routes, as `lathe serve` serves them.

mod canaries;
mod labels;
mod log;
mod requests;

use std::ops::Deref;

use lathe_tests::{
    bill::priced,
    caller::Caller,
    cluster::Node,
    project::Job,
    tickets::{PROMPT, TOPICS},
    wait::eventually,
};
use serde_json::Value;

use crate::scene::*;

/// A server on the scene's data folder, and a caller of its routes.
struct Shop {
    scene: Scene,
    server: Node,
    caller: Caller,
}

impl Shop {
    async fn open(scene: Scene) -> Self {
        let server = Node::start(&scene, "serve --listen 127.0.0.1:0");
        server.wait_for("/v1/models", 200).await;
        Self { caller: Caller::at(server.http), scene, server }
    }

    /// With a version in production that knows so many topics.
    async fn serving(topics: usize) -> Self {
        let shop = Self::open(Scene::new().await).await;
        let version = shop.measure(topics).await;
        shop.deploy(&version, "").await;
        shop
    }

    /// Each on other rows, so that nothing is known of one against another.
    async fn measure(&self, topics: usize) -> String {
        self.write_rows("few.jsonl", lathe_tests::tickets::rows(40 + 4 * topics));
        self.evaluate(knowing(&self.scene, topics).with("dataset.path", "few.jsonl")).await["version"].as_str().unwrap().into()
    }

    async fn deploy(&self, id: &str, flags: &str) -> Value {
        self.json(&format!("deploy {id} --route support {flags}")).await
    }

    async fn route_once(&self, holds: impl Fn(&Value) -> bool) -> Value {
        eventually("the route", async || Some(self.json("route show support").await).filter(&holds))
            .await
    }

    /// Once it has at least so many records.
    async fn log(&self, records: usize) -> Vec<Value> {
        eventually("the log", async || {
            Some(self.run("route export support").await.exits(0).json_lines())
                .filter(|it| it.len() >= records)
        })
        .await
    }
}

impl Deref for Shop {
    type Target = Scene;

    fn deref(&self) -> &Scene {
        &self.scene
    }
}

/// The task model always knows the first topic.
fn knowing(scene: &Scene, topics: usize) -> Job {
    let rules = String::from_iter(TOPICS[1..topics].iter().map(|it| it.rule() + "\n"));
    priced(scene.job(), "model").without("goal").with("prompt.text", rules + PROMPT)
}
