//! The runs that a dump holds: of every workflow one that is finished and one that was killed.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Mutex},
};

use lathe_tests::{
    bill::priced, council, project::Job, provider::Request, tickets, wait::eventually,
};
use serde_json::json;

use super::site::{JUDGE, KEY_VARIABLE, Site, base_url, job_of};

const ROWS: usize = 20;

pub struct Episode {
    pub name: &'static str,
    command: &'static str,
    end: End,
}

#[derive(Clone, Copy)]
enum End {
    /// With this exit status.
    Exit(i32),
    /// By `kill -9`, with this many calls answered and more in flight.
    Kill(usize),
}

const FUSE: &str = "fuse Whither? --job";
const REVIEW: &str = "fuse Sound? --profile validate --evidence pay.txt --job";
pub const EPISODES: &[Episode] = &[
    Episode { name: "experiment", command: "eval", end: End::Exit(0) },
    Episode { name: "optimization", command: "run", end: End::Exit(0) },
    Episode { name: "fusion", command: FUSE, end: End::Exit(0) },
    Episode { name: "comparison", command: "compare", end: End::Exit(0) },
    Episode { name: "review", command: REVIEW, end: End::Exit(0) },
    Episode { name: "pareto", command: "run", end: End::Exit(0) },
    Episode { name: "refused", command: "run", end: End::Exit(0) },
    Episode { name: "agent", command: "eval", end: End::Exit(0) },
    Episode { name: "external", command: "compare", end: End::Exit(0) },
    Episode { name: "external-failed", command: "compare", end: End::Exit(1) },
    Episode { name: "budget-spent", command: "eval", end: End::Exit(4) },
    Episode { name: "experiment-killed", command: "eval", end: End::Kill(15) },
    Episode { name: "optimization-killed", command: "run", end: End::Kill(18) },
    Episode { name: "fusion-killed", command: FUSE, end: End::Kill(2) },
    Episode { name: "comparison-killed", command: "compare", end: End::Kill(20) },
    Episode { name: "external-killed", command: "compare", end: End::Kill(3) },
    // As its analysis begins.
    Episode { name: "reflect-killed", command: "run", end: End::Kill(14) },
];

impl Episode {
    pub fn command(&self) -> String {
        format!("{} {}.toml", self.command, self.name)
    }

    /// The command that takes it to its end, unless it has failed.
    pub fn sequel(&self) -> Option<String> {
        match self.end {
            End::Exit(1) => None,
            End::Exit(4) => Some(self.command() + " --set budget.max_calls=100"),
            _ => Some(self.command()),
        }
    }

    fn job(&self, site: &Site) -> Job {
        let own = |job: Job| {
            let job = job.with("name", self.name).with("model.base_url", base_url(self.name));
            priced(job, "model").with("model.concurrency", 2)
        };
        let job = own(tickets::job(&site.provider)).without("goal").with("search.max_rounds", 1);
        match self.name.split('-').next().unwrap() {
            "experiment" => {
                let model = json!({"name": JUDGE, "base_url": base_url(self.name), "concurrency": 2, "input_price": 1, "output_price": 1});
                let judge = json!({"name": "tone", "rubric": "It is kind.", "model": model});
                let job = job.without("model").without("optimizer").with("judge", json!([judge]));
                job.with("model.registered", self.name).with("budget.max_cost", 5)
            }
            "optimization" => job
                .without("search.strategy")
                .with("search.max_rounds", 2)
                .with("budget.max_calls", 500),
            strategy @ ("pareto" | "reflect") => job
                .with("search.strategy", strategy)
                .with("search.hint", "Be brief.")
                .with("prompt.text", "{{rules}}\n\n{{text}}")
                .with("prompt.components", json!({"rules": "Classify the ticket."}))
                .with("prompt.frozen", json!(["Classify"]))
                .with("output", json!({"field": "label", "values": "dataset"}))
                .with("goal", json!([{"metric": "recall", "class": "refund", "at_least": 1}]))
                .with("gate", json!({"kind": "sequential", "max_rows": 6}))
                .with("tags", json!({"team": "support"})),
            "agent" => {
                let program = |answer: &str| json!({"command": ["/bin/echo", answer], "revision": 1, "directory": "/"});
                let mut judge = program(r#"{"score": 0.5}"#);
                judge["name"] = "code".into();
                job.without("model")
                    .without("optimizer")
                    .with("agent", program(r#"{"output": "refund"}"#))
                    .with("judge", json!([judge]))
                    .with("output", json!({"judge": "regex", "pattern": "(\\w+)"}))
                    .with("dataset.classes", json!(["refund"]))
                    .with("experiment.repetitions", 2)
            }
            "refused" => {
                job.with("search.strategy", "examples").with("search.max_prompt_chars", 80)
            }
            "fusion" | "review" => own(council::job(&site.provider)),
            "comparison" => {
                let methods = json!([{"strategy": "reflect"}, {"strategy": "examples"}]);
                job.with("method", methods).with("search.max_evaluations", 50)
            }
            "external" => {
                let command =
                    if self.name.ends_with("failed") { "true" } else { "scripted-method" };
                let method = json!({"name": "other", "command": [command], "directory": "/"});
                job.with("method", json!([method])).with("search.max_evaluations", 50)
            }
            _ => job.with("budget.max_calls", 5),
        }
    }
}

/// The rows, the evidence and the jobs, by their files' names.
pub fn files(site: &Site) -> Vec<(String, String)> {
    let rows = tickets::rows(ROWS).map(|it| json!({"text": it["text"], "label": it["label"]}));
    let rows = (tickets::FILE.into(), rows.map(|row| format!("{row}\n")).collect());
    let jobs = EPISODES.iter().map(|it| (format!("{}.toml", it.name), it.job(site).to_string()));
    jobs.chain([rows, ("pay.txt".into(), council::CODE.into())]).collect()
}

/// Stores what an admin would, a model's sealed key among it.
pub async fn administer(site: &Site) {
    site.project.json("project set support --rpm 600 --max-monthly-cost 200").await;
    if site.has_tokens() {
        site.project.json("token create reader --role viewer").await;
    }
    for name in ["experiment", "experiment-killed"] {
        let model = format!("--model {} --base-url {}", tickets::TASK_MODEL, base_url(name));
        let terms = "--concurrency 2 --input-price 2 --output-price 8";
        let set = format!("model set {name} {model} {terms} --key-env {KEY_VARIABLE}");
        site.project.json(&set).await;
    }
}

/// Returns the requests that were answered, once all are stored and the commands are dead.
pub async fn play(site: &Site) -> Vec<Arc<Request>> {
    let passed = Mutex::new(BTreeMap::<_, BTreeSet<_>>::new());
    let is_held = Arc::new(move |request: &Request| {
        let episode = EPISODES.iter().find(|it| it.name == job_of(request)).unwrap();
        let End::Kill(calls) = episode.end else { return false };
        let mut passed = passed.lock().unwrap();
        let own = passed.entry(episode.name).or_default();
        if own.len() < calls {
            own.insert(request.number);
        }
        !own.contains(&request.number)
    });
    let gate = is_held.clone();
    site.provider.hold(move |request| gate(request));
    for episode in EPISODES {
        let process = site.project.spawn(&episode.command());
        match episode.end {
            End::Exit(status) => drop(process.finish().await.exits(status)),
            End::Kill(calls) => {
                eventually(&format!("{calls} stored calls of {}", episode.name), async || {
                    (site.calls(episode.name) > calls).then_some(())?;
                    let newest = site.project.json("list --limit 1").await;
                    (newest[0]["usage"]["calls"] == calls).then_some(())
                })
                .await;
                process.kill().await;
            }
        }
    }
    site.provider.requests().into_iter().filter(|it| !is_held(it)).collect()
}
