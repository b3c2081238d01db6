//! A thousand runs at once on twenty workers, all under one model's limit.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use futures::{StreamExt, stream};
use lathe_proto::{
    transport::{ControlClient, Transport},
    v1,
};
use lathe_tests::{
    provider::{Provider, Request},
    tickets,
};

use crate::{
    Bench,
    usage::{Parts, peak_mb},
};

const RUNS: usize = 1_000;
const WORKERS: usize = 20;
const ROWS: usize = 40;
const CONCURRENCY: u32 = 128;
const LATENCY: Duration = Duration::from_millis(200);
/// So many runs are stopped, one after another, and then resumed.
const STOPS: usize = 20;

pub async fn measure(bench: &Bench) {
    let (cluster, _redis) = &bench.cluster(WORKERS).await;
    let provider = Provider::start(|request| tickets::task_model(request).after(LATENCY)).await;
    let client = &Transport::remote(&cluster.server, None).expect("an address").control();
    let before = Parts::so_far(Some(cluster));

    // Only the first few, which find the slots free, get ahead before the last has begun.
    provider.hold(|_| true);
    let (started, dataset) = (Instant::now(), upload(client).await);
    let create = |number| create(client.clone(), &provider, &dataset, number);
    let ids: Vec<_> = stream::iter(0..RUNS).map(create).buffered(8).collect().await;
    println!("{RUNS} runs of {ROWS} rows were started in {:.1?}", started.elapsed());
    provider.release();
    let opened = Instant::now();

    provider.wait_for(|traffic| traffic.calls >= RUNS * ROWS / 10).await;
    let mut stops = HashMap::new();
    for number in (0..RUNS).rev().step_by(RUNS / STOPS) {
        let (id, asked) = (ids[number].clone(), Instant::now());
        let request = v1::StopRunRequest { id, ..Default::default() };
        client.clone().stop_run(request).await.expect("a stop");
        let acknowledged = asked.elapsed();
        wait_for_rest(client.clone(), &ids[number]).await;
        stops.insert(number, (asked, acknowledged, asked.elapsed()));
    }
    let resumed = Instant::now();
    for &number in stops.keys() {
        let request = v1::ResumeRunRequest { id: ids[number].clone(), ..Default::default() };
        client.clone().resume_run(request).await.expect("a resume");
    }
    for id in &ids {
        assert_eq!(wait_for_rest(client.clone(), id).await, v1::State::Completed);
    }
    let (took, parts) = (opened.elapsed(), before.until_now(Some(cluster)));
    assert_eq!(provider.calls(), RUNS * ROWS);

    let ideal = f64::from(CONCURRENCY) / LATENCY.as_secs_f64();
    let rate = provider.calls() as f64 / took.as_secs_f64();
    println!("all completed in {took:.1?}, at {rate:.0} cells a second of the {ideal:.0} allowed");
    parts.print_per(RUNS * ROWS);
    let peak =
        cluster.workers.iter().filter_map(|it| peak_mb(it.process().id())).fold(0.0, f64::max);
    println!("    the largest worker took {peak:.0} MB");

    let calls = by_run(&provider.requests(), opened);
    let unstopped = calls.iter().filter(|(number, _)| !stops.contains_key(number));
    let waits = unstopped.flat_map(|(_, calls)| calls.array_windows().map(|[a, b]| *b - *a));
    let (longest, turn) = (waits.max().expect("calls"), RUNS as f64 / rate);
    println!("no run waited over {longest:.1?} for a call; a turn of all takes {turn:.1}s");

    let last_call = |(number, (asked, ..)): (&usize, &(Instant, _, _))| {
        Some(*calls[number].iter().rfind(|at| **at < resumed)? - *asked)
    };
    let worst = |times: &mut dyn Iterator<Item = Duration>| times.max().expect("stops");
    println!(
        "of {STOPS} stops, at worst: acknowledged in {:.0?}, last call after {:.0?}, at rest in {:.0?}",
        worst(&mut stops.values().map(|it| it.1)),
        worst(&mut stops.iter().filter_map(last_call)),
        worst(&mut stops.values().map(|it| it.2)),
    );
}

async fn upload(client: &ControlClient) -> String {
    let rows = tickets::rows(ROWS).map(|row| row.to_string()).collect();
    let batches = stream::iter([v1::UploadDatasetRequest { rows, last: true }]);
    let stored = client.clone().upload_dataset(batches).await.expect("an upload");
    stored.into_inner().dataset.expect("a dataset").id
}

/// Its prompt starts with its number.
async fn create(
    mut client: ControlClient,
    provider: &Provider,
    rows: &str,
    number: usize,
) -> String {
    let (id, expected) = (rows.into(), Some("label".into()));
    let job = v1::Job {
        name: format!("run {number}"),
        dataset: Some(v1::DatasetSpec { id, expected, ..Default::default() }),
        prompt: Some(v1::PromptSpec {
            source: Some(v1::prompt_spec::Source::Text(format!("{number} {}", tickets::PROMPT))),
            ..Default::default()
        }),
        model: Some(v1::Model {
            name: Some(tickets::TASK_MODEL.into()),
            base_url: Some(provider.url()),
            concurrency: Some(CONCURRENCY),
            ..Default::default()
        }),
        ..Default::default()
    };
    let kind = v1::Kind::Experiment.into();
    let request = v1::CreateRunRequest { kind, job: Some(job), ..Default::default() };
    client.create_run(request).await.expect("a run").into_inner().run.expect("a run").id
}

async fn wait_for_rest(mut client: ControlClient, id: &str) -> v1::State {
    let request = v1::WatchRunRequest { id: id.into(), ..Default::default() };
    let mut updates = client.watch_run(request).await.expect("a watch").into_inner();
    loop {
        let run = updates.message().await.expect("news").and_then(|it| it.run).expect("a run");
        if run.is_at_rest() {
            return run.state();
        }
    }
}

/// When each run's calls arrived, after `opened` itself.
fn by_run(requests: &[Arc<Request>], opened: Instant) -> HashMap<usize, Vec<Instant>> {
    let mut calls = HashMap::new();
    for request in requests {
        let number = request.question().split(' ').next().and_then(|it| it.parse().ok());
        let own = calls.entry(number.expect("a run's number")).or_insert(vec![opened]);
        own.push(request.arrived.max(opened));
    }
    calls
}
