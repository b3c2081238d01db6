//! Image columns, from files beside the table to each protocol's parts.

use base64::prelude::{BASE64_STANDARD, Engine};
use lathe_tests::{
    project::Job,
    provider::{Request, Response},
    vendors,
};
use serde_json::json;

use super::scene;
use crate::scene::Scene;

const URL: &str = "https://example.com/b.png";

fn looking(job: Job) -> Job {
    job.with("dataset.path", "photos.csv").with("prompt.text", "Before {{photo}} after")
}

/// Returns the local image, in base64.
fn write_photos(scene: &Scene) -> String {
    image::RgbImage::new(3, 2).save(scene.path("a.png")).unwrap();
    scene.write("photos.csv", format!("photo,label\na.png,account\n{URL},billing\n"));
    BASE64_STANDARD.encode(std::fs::read(scene.path("a.png")).unwrap())
}

fn account(_: &Request) -> Response {
    Response::text("account")
}

#[tokio::test]
async fn each_protocol_gets_the_image_where_its_placeholder_stood() {
    let openai = scene(vendors::openai(account), looking).await;
    let anthropic =
        scene(vendors::anthropic(account), |job| looking(job).with("model.provider", "anthropic"))
            .await;
    let data = write_photos(&openai);
    write_photos(&anthropic);
    let urls = [format!("data:image/png;base64,{data}"), URL.into()];
    let sources = [
        json!({"type": "base64", "media_type": "image/png", "data": data}),
        json!({"type": "url", "url": URL}),
    ];
    for (scene, images) in [
        (openai, urls.map(|url| json!({"type": "image_url", "image_url": {"url": url}}))),
        (anthropic, sources.map(|source| json!({"type": "image", "source": source}))),
    ] {
        let run =
            scene.run("eval --json").await.exits(0).says("Sending \"photo\" as images").json();
        assert_eq!(run["metrics"]["accuracy"], 0.5);
        let sent: Vec<_> = scene
            .provider
            .requests()
            .iter()
            .map(|it| it.body["messages"][0]["content"].clone())
            .collect();
        for image in images {
            let parts = json!([{"type": "text", "text": "Before "}, image, {"type": "text", "text": " after"}]);
            assert!(sent.contains(&parts), "{sent:?}");
        }
    }
}

#[tokio::test]
async fn a_changed_image_is_a_changed_job() {
    let scene = scene(vendors::openai(account), looking).await;
    write_photos(&scene);
    scene.json("eval").await;
    image::RgbImage::new(5, 5).save(scene.path("a.png")).unwrap();
    let usage = &scene.json("eval").await["usage"];
    assert_eq!([&usage["calls"], &usage["reused"]], [1, 1]);
}

#[tokio::test]
async fn an_image_that_cannot_be_sent_is_refused_before_any_call() {
    let scene = scene(vendors::openai(account), looking).await;
    write_photos(&scene);
    scene.run("eval --set model.image_input=url").await.exits(2).says("row 1, column \"photo\"");
    scene.run("eval --set model.image_input=base64").await.exits(2).says("row 2, column \"photo\"");
    scene.write("photos.csv", "photo,label\na.png,account\ngone.png,billing\n");
    scene.run("eval").await.exits(2).says("photos.csv:3: the image \"gone.png\" cannot be read");
    assert_eq!(scene.provider.calls(), 0);
}
