//! What the other runs of a server feel while a large verdict is worked out.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use lathe_tests::{
    cluster::Node,
    project::Project,
    provider::{Provider, Request, Response},
    services::free_port,
    tickets,
};
use serde_json::json;

use crate::{Bench, workload::job};

const CLASSES: usize = 1_000;
const TEST_ROWS: usize = 12_000;
const LATENCY: Duration = Duration::from_millis(20);

pub async fn measure(bench: &Bench) {
    println!("ms        the verdict  another run's longest pause  a stop meanwhile");
    let (mut project, address) = (Project::new(&bench.lathe), format!("127.0.0.1:{}", free_port()));
    let server = Node::start(&project, &format!("serve --listen {address}"));
    server.wait_for("/readyz", 200).await;
    project.set_env("LATHE_SERVER", format!("http://{address}"));
    line("serve", &project).await;
    drop(server);
    let (cluster, _redis) = bench.cluster(3).await;
    line("cluster", &cluster.project).await;
}

async fn line(title: &str, project: &Project) {
    project.write_rows(tickets::FILE, tickets::rows(20_000));
    let bystander = async || {
        let provider = Provider::start(|request| tickets::task_model(request).after(LATENCY)).await;
        project.write_job(&tickets::job(&provider).with("model.concurrency", 2));
        let run = project.json("eval --detach --fresh").await;
        (provider, run["id"].as_str().expect("an id").to_owned())
    };
    let ((watched, _), (_provider, stopped)) = (bystander().await, bystander().await);

    let row = |n: usize| json!({"text": format!("Ticket #{n}"), "label": class(n)});
    project.write_rows(tickets::FILE, (TEST_ROWS + 1..=TEST_ROWS + 2 * CLASSES).map(row));
    project.write_rows("test.jsonl", (1..=TEST_ROWS).map(row));
    let tested = Arc::new(AtomicUsize::new(0));
    let count = tested.clone();
    let provider = Provider::start(move |request| {
        count.fetch_add(usize::from((1..=TEST_ROWS).contains(&tickets::asked(request))), Relaxed);
        better_with_examples(request)
    });
    let provider = provider.await.without_log();
    let job = job(&provider.url(), 64)
        .with("prompt.text", "Which class? {{text}}")
        .with("dataset.test", "test.jsonl")
        .with("search.strategy", "examples")
        .with("search.max_rounds", 1)
        .with("goal", json!([{"metric": "f1", "at_least": 0.99}]));
    project.write_job(&job);
    let search = project.spawn("run --json");

    provider.wait_for(|_| tested.load(Relaxed) == 2 * TEST_ROWS).await;
    let began = Instant::now();
    project.run(&format!("stop {stopped}")).await.exits(0);
    let stop = began.elapsed();
    assert_eq!(search.finish().await.json()["test"]["verdict"], "improved");
    let ended = Instant::now();

    let arrivals = watched.requests().into_iter().map(|it| it.arrived);
    let during = arrivals.filter(|at| (began..ended).contains(at));
    let marks = Vec::from_iter([began].into_iter().chain(during).chain([ended]));
    let pause = marks.array_windows().map(|[last, next]| *next - *last).max().unwrap_or_default();
    let [verdict, pause, stop] = [ended - began, pause, stop].map(|it| it.as_millis());
    println!("{title:<9} {verdict:>11} {pause:>28} {stop:>17}");
}

fn class(ticket: usize) -> String {
    format!("class {}", ticket % CLASSES)
}

/// Wrong on every third row, or with examples on every seventh.
fn better_with_examples(request: &Request) -> Response {
    let (ticket, has_examples) = (tickets::asked(request), request.messages().count() > 2);
    let is_wrong = ticket.is_multiple_of(if has_examples { 7 } else { 3 });
    Response::text(class(ticket + if is_wrong { 1 + ticket / CLASSES } else { 0 }))
}
