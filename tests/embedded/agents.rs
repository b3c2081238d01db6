//! The user's own program as the target: behind a URL, or as a command.

use lathe_tests::{
    project::Job,
    provider::{Request, Response},
    tickets::{self, ACCOUNT, OPTIMIZER, Topic, mentioned},
    wait::eventually,
};
use rustix::process::{Pid, test_kill_process};
use serde_json::{Value, json};

use crate::scene::{ROWS, Scene, assert_contains, assert_has, each, id};

/// Answers as the task model would, and says that it spent a cent.
fn agent(request: &Request) -> Response {
    if request.model() == OPTIMIZER {
        return tickets::models(request);
    }
    let ticket = mentioned(request.body["input"]["text"].as_str().unwrap()).next().unwrap();
    let topic = Topic::of(ticket);
    let is_taught = request.body["prompt"].as_str().unwrap().contains(&topic.rule());
    let output = if is_taught { topic.label } else { ACCOUNT.label };
    Response::raw(200, json!({"output": output, "usage": {"input_tokens": 7, "cost_usd": 0.01}}))
}

fn job(scene: &Scene) -> Job {
    let job = scene.job().without("model").without("optimizer").with("agent.revision", "1");
    job.with("prompt.text", "Sort the ticket.").with("dataset.inputs", json!(["text"]))
}

fn served(scene: &Scene) -> Job {
    job(scene).with("agent.url", scene.provider.url())
}

/// A shell script over these texts, whose right answer is "yes".
pub fn scripted(scene: &Scene, script: &str, texts: &[&str]) -> Job {
    scene.write("agent.sh", format!("read -r input\n{script}"));
    scene.write_rows(tickets::FILE, texts.iter().map(|text| json!({"text": text, "label": "yes"})));
    job(scene).without("prompt").with("agent.command", json!(["/bin/sh", "agent.sh"]))
}

#[tokio::test]
async fn an_agent_gets_inputs_and_a_seed_but_never_the_answer() {
    let scene = Scene::scripted(agent).await;
    let job = served(&scene).with("experiment.repetitions", 2);
    let run = scene.evaluate(job.clone()).await;
    assert_has(
        &run,
        json!({
            "metrics": {"accuracy": 0.25},
            "usage": {"calls": 2 * ROWS, "input_tokens": 14 * ROWS, "cost_usd": 1.6},
            "ledger": [{"role": "agent"}],
        }),
    );

    scene.evaluate(job.clone().with("prompt.text", "Sort it well.")).await;
    let first = |request: &&std::sync::Arc<Request>| {
        request.body["input"]["text"] == tickets::row(1)["text"]
    };
    let sent: Vec<_> =
        scene.provider.requests().iter().filter(first).map(|it| it.body.clone()).collect();
    assert!(sent.iter().all(|body| !body.to_string().contains(Topic::of(1).label)));
    let seeds = |bodies: &[Value]| {
        std::collections::BTreeSet::from_iter(bodies.iter().map(|it| it["seed"].as_u64()))
    };
    assert_eq!((seeds(&sent[..2]).len(), seeds(&sent[..2])), (2, seeds(&sent[2..])));
    assert_ne!(sent[0]["cell"], sent[1]["cell"]);

    // One more row, at the top, costs only its own cells. A new revision costs all.
    scene.write_rows(tickets::FILE, [tickets::row(999)].into_iter().chain(tickets::rows(ROWS)));
    assert_eq!(scene.evaluate(job.clone()).await["usage"]["calls"], 2);
    assert_eq!(scene.evaluate(job.with("agent.revision", "2")).await["usage"]["reused"], 0);
}

#[tokio::test]
async fn an_agents_prompt_can_be_optimised() {
    let scene = Scene::scripted(agent).await;
    scene.write_job(&served(&scene));
    scene.run("run").await.exits(2).says("optimizer.name");

    let job = served(&scene)
        .with("optimizer.name", OPTIMIZER)
        .with("optimizer.base_url", scene.provider.url());
    let run = scene.optimise(job).await;
    assert_has(&run, json!({"reason": "goals_met", "test": {"baseline": 0.25, "best": 1.0}}));
}

#[tokio::test]
async fn a_capped_agent_declares_its_maximum_and_silence_costs_that_much() {
    let scene = Scene::scripted(|_| Response::raw(200, json!({"output": "account"}))).await;
    let job = served(&scene).with("budget.max_cost", 0.5);
    scene.write_job(&job);
    scene.run("eval").await.exits(2).says("agent.max_call_cost");

    scene.write_job(&job.clone().with("agent.max_call_cost", 0.05));
    let run = scene.run("eval --json").await.exits(4).json();
    assert_has(&run["usage"], json!({"calls": 10, "cost_usd": 0.5, "estimated": true}));
    assert!(run["warnings"].to_string().contains("reports no usage"), "{run}");

    scene.write_job(&served(&scene).with("agent.expect_usage", "assert"));
    let run = scene.run("eval --fresh --json").await;
    assert!(run.code != Some(0) && run.json()["cells"]["correct"] == 0, "{run}");
    run.says("reported no usage");
}

#[tokio::test]
async fn a_command_that_goes_wrong_leaves_a_cell_without_a_score() {
    let mut scene = Scene::new().await;
    scene.project.set_env("AGENT_KEY", "sk-very-private");
    let script = r#"
        case $input in
        *crash*) echo "loading" >&2; echo "refused $AGENT_KEY" >&2; exit 3 ;;
        *hang*) sleep 600 & echo $! > grandchild; wait ;;
        *flood*) exec yes ;;
        *mumble*) echo "maybe" ;;
        *) echo "$input $LATHE_LEASE_SECONDS" > seen; echo '{"output": "yes"}' ;;
        esac"#;
    let quoted = "$(touch ran); `touch ran` '\" ; touch ran";
    let job = scripted(&scene, script, &["crash", "hang", "flood", "mumble", quoted]);
    scene.write_job(&job.with("agent.timeout_seconds", 5));
    let run = scene.run("eval --json").await.exits(4).json();
    assert_has(&run, json!({"cells": {"correct": 1, "failed": 4}, "metrics": {"accuracy": 1.0}}));

    let cells = scene.cells(&run).await;
    let errors = [
        "exit status: 3: loading / refused [key]",
        "within 5 s",
        "over 8 MiB",
        "no JSON object: maybe",
    ];
    for (cell, error) in cells.as_array().unwrap().iter().zip(errors) {
        assert_contains(&cell["cause"], error);
        assert_has(cell, json!({"score": null, "failure": {"stage": "dispatch"}}));
    }
    assert_eq!(each(&cells, "/score"), json!([null, null, null, null, 1.0]));
    assert!(!scene.path("ran").exists() && !scene.read("seen").contains("3600\n"));
    is_gone(&scene).await;
}

#[tokio::test]
async fn leaving_at_once_kills_the_commands_in_flight() {
    let scene = Scene::new().await;
    scene.write_job(&scripted(
        &scene,
        "sleep 600 & echo $! > pid; mv pid grandchild; wait",
        &["a"],
    ));
    let eval = scene.spawn("eval");
    eventually("the agent", async || scene.path("grandchild").exists().then_some(())).await;
    eval.interrupt();
    eval.wait_for_stderr("Ctrl-C again").await;
    eval.interrupt();
    eval.finish().await.exits(130);
    is_gone(&scene).await;
}

#[tokio::test]
async fn a_command_that_cannot_start_stops_the_run_until_it_can() {
    let scene = Scene::new().await;
    let job = scripted(&scene, r#"echo '{"output": "yes"}'"#, &["a"]);
    scene.write_job(&job.clone().with("agent.command", "sh agent.sh"));
    scene.run("eval").await.exits(2).says("no shell reads it");
    scene.write_job(&job.clone().without("agent.revision"));
    scene.run("eval").await.exits(2).says("agent.revision");

    scene.write_job(&job.clone().with("agent.directory", "absent"));
    let stopped = scene.run("eval --json").await.exits(4).says("cannot start it").json();
    let run = scene.evaluate(job).await;
    assert_has(&run, json!({"id": id(&stopped), "cells": {"correct": 1}}));
}

/// A process that nobody has reaped yet is dead all the same.
pub async fn is_gone(scene: &Scene) {
    let pid: i32 = scene.read("grandchild").trim().parse().unwrap();
    let is_zombie =
        || std::fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|it| it.contains(") Z"));
    let is_dead = || test_kill_process(Pid::from_raw(pid).unwrap()).is_err() || is_zombie();
    eventually("the grandchild's end", async || is_dead().then_some(())).await;
}

#[tokio::test]
async fn the_example_runs() {
    let mut scene = Scene::new().await;
    scene.project.set_env("PATH", std::env::var("PATH").unwrap());
    // Thirty rows of its own, since Python takes a while to start.
    let example = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples");
    let rows = std::fs::read_to_string(format!("{example}/support/tickets.csv")).unwrap();
    scene.write("few.csv", rows.split_inclusive('\n').take(31).collect::<String>());
    let run =
        scene.json(&format!("eval {example}/agent/lathe.toml --set dataset.path=few.csv")).await;
    assert_has(
        &run,
        json!({"coverage": 1.0, "warnings": [], "usage": {"calls": 30, "cost_usd": 0.0}}),
    );
    assert!(run["metrics"]["accuracy"].as_f64() > Some(1.0 / 6.0), "{run}");
}
