//! From a dataset to a job that runs.

use lathe_tests::tickets;
use serde_json::json;

use crate::scene::{Scene, assert_has};

#[tokio::test]
async fn writes_a_job_that_runs_once_it_has_a_model() {
    let scene = Scene::new().await;
    let rows = (1..=8).map(|n| format!("{n},Ticket #{n},{}\n", tickets::Topic::of(n).label));
    scene.write("desk.csv", format!("id,message,category\n{}", rows.collect::<String>()));

    let written = scene.json("init desk.csv --out desk.toml").await;
    assert_has(&written, json!({"rows": 8, "expected": "category", "inputs": ["message"]}));

    let url = scene.provider.url();
    let run = scene.json(&format!("eval desk.toml --set model.base_url={url}")).await;
    assert_has(&run, json!({"name": "desk", "cells": {"correct": 2, "incorrect": 6}}));
    let request = &scene.provider.requests()[0];
    assert!(request.question().contains("one of: account, billing, refund, shipping."));
    let labels = tickets::TOPICS.map(|topic| topic.label);
    assert_eq!(request.schema().unwrap()["properties"]["label"]["enum"], json!(labels));
}

#[tokio::test]
async fn takes_the_columns_that_it_is_told() {
    let scene = Scene::new().await;
    scene.write(
        "desk.csv",
        "Ticket #,Text,Team,Priority\n1,a,x,low\n2,b,y,low\n3,c,y,high\n4,d,x,low\n",
    );
    let init = async |sets: &str| scene.run(&format!("init desk.csv --force --json {sets}")).await;
    let told = init("--set dataset.expected=team --set dataset.inputs=[\"Text\"]").await;
    assert_has(&told.json(), json!({"expected": "team", "inputs": ["Text"]}));
    assert!(scene.read("lathe.toml").contains("one of: x, y."));
    init("--set dataset.expected=Owner").await.exits(2).says("no column \"Owner\"");
}

#[tokio::test]
async fn replaces_a_job_file_only_when_forced() {
    let scene = Scene::new().await;
    let before = scene.read("lathe.toml");
    scene.run("init tickets.jsonl").await.exits(2).says("--force");
    assert_eq!(scene.read("lathe.toml"), before);

    scene.run("init tickets.jsonl --force").await.exits(0).says("must answer \"label\"");
    assert_ne!(scene.read("lathe.toml"), before);
}
