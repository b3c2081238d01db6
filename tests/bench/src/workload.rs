//! The work that everyone is given: sorting tickets, of which the provider gets a quarter right.

use std::{
    fs::File,
    io::{BufWriter, Write},
    time::Duration,
};

use lathe_tests::{
    project::{Job, Project},
    tickets::{self, Topic},
};
use serde_json::{Value, json};

use crate::{
    provider::{FastProvider, Traffic},
    usage::{Usage, measure},
};

pub const ANSWER: &str = "billing";

pub fn provider(latency: Duration) -> FastProvider {
    FastProvider::start(ANSWER, latency)
}

/// About 200 bytes each. `count` is a multiple of four.
pub fn write_rows(project: &Project, count: usize) {
    let mut file = BufWriter::new(File::create(project.path(tickets::FILE)).expect("a file"));
    for ticket in 1..=count {
        let Topic { label, cue } = Topic::of(ticket);
        let text = format!(
            "Ticket #{ticket}: I wrote to you last week about my {cue} and have heard nothing \
             since. Could somebody look into it, and tell me what I should do in the meantime?"
        );
        writeln!(file, "{}", json!({"text": text, "label": label})).expect("room on the disk");
    }
}

pub fn job(url: &str, concurrency: usize) -> Job {
    Job::default()
        .with("dataset.path", tickets::FILE)
        .with("dataset.expected", "label")
        .with("prompt.text", tickets::PROMPT)
        .with("model.name", "fake")
        .with("model.base_url", url)
        .with("model.concurrency", concurrency)
}

/// Each call is then reserved in the store before it is sent.
pub fn with_budget(job: Job) -> Job {
    job.with("model.input_price", 1).with("model.output_price", 1).with("budget.max_cost", 1000)
}

/// Runs `lathe`, and leaves what it printed in the file `out`.
pub async fn lathe(project: &Project, arguments: &str) -> Usage {
    measure(project.command(arguments), File::create(project.path("out")).expect("a file")).await
}

pub struct Eval {
    pub id: String,
    pub usage: Usage,
    /// From its first call to its last reply.
    pub span: Duration,
    /// See [`Traffic::in_flight`].
    pub in_flight: f64,
}

/// One whole `lathe eval`, which must call once for each row and score them all.
pub async fn eval(project: &Project, provider: &FastProvider, rows: usize) -> Eval {
    let usage = lathe(project, "eval --fresh --json").await;
    let run: Value = serde_json::from_str(&project.read("out")).expect("a run");
    let Traffic { calls, span, in_flight, .. } = provider.take_traffic();
    assert_eq!(calls, rows);
    assert_eq!(run["usage"]["calls"], rows);
    assert_eq!(run["cells"]["correct"], rows / 4);
    Eval { id: run["id"].as_str().expect("an id").into(), usage, span, in_flight }
}
