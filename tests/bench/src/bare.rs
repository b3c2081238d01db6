//! The limit: an HTTP loop that reads rows, asks and counts, and keeps nothing.

use std::{fs, process::Command, sync::Arc};

use lathe_tests::{project::Project, tickets};
use serde_json::{Value, json};

use crate::usage::{Usage, measure};

/// It is measured as a process of its own, which is this program again.
pub const COMMAND: &str = "bare";

pub async fn measure_in(project: &Project, url: &str, concurrency: usize, rows: usize) -> Usage {
    let mut command = Command::new(std::env::current_exe().expect("this program"));
    command.args([COMMAND, url, &concurrency.to_string()]).current_dir(project.path(""));
    let usage = measure(command, fs::File::create(project.path("out")).expect("a file")).await;
    assert_eq!(project.read("out").trim(), (rows / 4).to_string());
    usage
}

pub async fn run(url: &str, arguments: &[String]) {
    let concurrency: usize = arguments[0].parse().expect("a concurrency");
    let file = fs::read_to_string(tickets::FILE).expect("the rows");
    let rows: Arc<[String]> = file.lines().map(String::from).collect();
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build();
    let client = client.expect("a client");
    let url: reqwest::Url = format!("{url}/chat/completions").parse().expect("a URL");

    let lane = |first| {
        let (client, url, rows) = (client.clone(), url.clone(), rows.clone());
        tokio::spawn(async move {
            let mut correct = 0;
            for row in rows[first..].iter().step_by(concurrency) {
                correct += usize::from(is_right(&client, url.clone(), row).await.expect("a reply"));
            }
            correct
        })
    };
    let counts = futures::future::try_join_all((0..concurrency).map(lane)).await;
    println!("{}", counts.expect("no panic").iter().sum::<usize>());
}

async fn is_right(client: &reqwest::Client, url: reqwest::Url, row: &str) -> Option<bool> {
    let row: Value = serde_json::from_str(row).ok()?;
    let prompt = tickets::PROMPT.replace("{{text}}", row["text"].as_str()?);
    let body = json!({"model": "fake", "messages": [{"role": "user", "content": prompt}]});
    let request = client.post(url).header("content-type", "application/json");
    let reply = request.body(body.to_string()).send().await.ok()?.bytes().await.ok()?;
    let reply: Value = serde_json::from_slice(&reply).ok()?;
    Some(reply["choices"][0]["message"]["content"] == row["label"])
}
