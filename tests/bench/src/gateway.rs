//! What a route adds to a call with its log on, and how many requests it takes beside LiteLLM's proxy.

use std::{
    process::Command,
    time::{Duration, Instant},
};

use futures::future::join_all;
use lathe_tests::{
    caller::question,
    cluster::{Node, get},
    project::{Process, Project},
    services::free_port,
    wait::eventually,
};

use crate::{
    Bench,
    provider::FastProvider,
    workload::{job, provider, write_rows},
};

/// Requests a second.
const RATE: u32 = 2_000;
const SPAN: Duration = Duration::from_secs(10);
const WIDTH: usize = 64;

pub async fn measure(bench: &Bench) {
    let (provider, project) = (provider(Duration::ZERO), Project::new(&bench.lathe));
    write_rows(&project, 4);
    project.write_job(&job(&provider.url, 256));
    let version = project.json("eval").await["version"].take();
    project.json(&format!("deploy {} --route support", version.as_str().expect("an id"))).await;
    let server = Node::start(&project, "serve --listen 127.0.0.1:0");
    server.wait_for("/v1/models", 200).await;
    let gateway = format!("http://127.0.0.1:{}/v1", server.http);

    println!("at {RATE} a second     median     p99");
    let direct = latencies(&provider.url).await;
    provider.take_traffic();
    let routed = latencies(&gateway).await;
    for (name, [median, tail]) in [
        ("direct", direct),
        ("a route", routed),
        ("added", [routed[0] - direct[0], routed[1] - direct[1]]),
    ] {
        println!("{name:<16} {median:>7.2} ms {tail:>5.2} ms");
    }

    let ours = rate(&gateway).await;
    let requests = provider.take_traffic().calls;
    let logged =
        async || project.json("route show support").await["production"]["requests"] == requests;
    eventually("a record of every request", async || logged().await.then_some(())).await;
    println!("a route takes {ours:.0} a second, and all {requests} requests are logged");
    let (proxy, url) = litellm(bench, &project, &provider).await;
    let theirs = rate(&url).await;
    println!("LiteLLM's proxy takes {theirs:.0} a second, a ratio of {:.1}", ours / theirs);
    // Killed, it would leave its workers behind.
    proxy.interrupt();
    proxy.finish().await;
}

#[derive(Clone)]
struct Asker {
    client: reqwest::Client,
    url: reqwest::Url,
    body: String,
}

impl Asker {
    fn new(base: &str) -> Self {
        let client = reqwest::Client::builder().no_proxy().build().expect("a client");
        Self {
            client,
            url: format!("{base}/chat/completions").parse().expect("a URL"),
            body: question(1).to_string(),
        }
    }

    async fn ask(&self) {
        let request = self
            .client
            .post(self.url.clone())
            .header("content-type", "application/json")
            .body(self.body.clone());
        request
            .send()
            .await
            .and_then(|it| it.error_for_status())
            .expect("a reply")
            .bytes()
            .await
            .expect("its body");
    }
}

/// The median and the 99th percentile, in milliseconds. Requests go out by the clock, however slow the
/// earlier ones are, and a thread sends them, since a runtime's timers tick only once a millisecond.
async fn latencies(url: &str) -> [f64; 2] {
    let (asker, runtime) = (Asker::new(url), tokio::runtime::Handle::current());
    join_all((0..WIDTH).map(|_| asker.ask())).await;
    let send = move || {
        let started = Instant::now();
        let at = |number| started + Duration::from_secs(1) * number / RATE;
        Vec::from_iter((0..RATE * SPAN.as_secs() as u32).map(|number| {
            std::thread::sleep(at(number).saturating_duration_since(Instant::now()));
            let (asker, sent) = (asker.clone(), Instant::now());
            runtime.spawn(async move {
                asker.ask().await;
                sent.elapsed()
            })
        }))
    };
    let requests = join_all(tokio::task::spawn_blocking(send).await.expect("no panic")).await;
    let mut times = Vec::from_iter(requests.into_iter().map(|it| it.expect("no panic")));
    times.sort_unstable();
    [50, 99].map(|percent| 1e3 * times[times.len() * percent / 100].as_secs_f64())
}

async fn rate(url: &str) -> f64 {
    let asker = Asker::new(url);
    join_all((0..WIDTH).map(|_| asker.ask())).await;
    let started = Instant::now();
    let keep_asking = async |_| {
        let mut replies = 0;
        while started.elapsed() < SPAN {
            asker.ask().await;
            replies += 1;
        }
        replies
    };
    f64::from(join_all((0..WIDTH).map(keep_asking)).await.into_iter().sum::<u32>())
        / started.elapsed().as_secs_f64()
}

/// With a worker for each core, no key and no log.
async fn litellm(bench: &Bench, project: &Project, provider: &FastProvider) -> (Process, String) {
    let model = serde_json::json!({"model_name": "support", "litellm_params": {"model": "openai/fake", "api_base": provider.url, "api_key": "-"}});
    project.write("litellm.yaml", serde_json::json!({"model_list": [model]}).to_string());
    let (port, workers) = (free_port(), std::thread::available_parallelism().expect("a count"));
    let mut command = Command::new(bench.python.with_file_name("litellm"));
    command.args(format!("--config litellm.yaml --host 127.0.0.1 --port {port} --num_workers {workers} --telemetry False").split(' '));
    // No proxy, key or collector is inherited, and it fetches no price list.
    command.current_dir(project.path("")).env_clear().env("HOME", project.path(""));
    command.envs([
        ("LITELLM_LOCAL_MODEL_COST_MAP", "True"),
        ("DO_NOT_TRACK", "1"),
        ("LITELLM_LOG", "ERROR"),
        // Like our route here, it checks no key. It listens on loopback, and holds none.
        ("LITELLM_DANGEROUSLY_PERMIT_WEAK_OR_UNSET_MASTER_KEY", "true"),
    ]);
    let process = Process::start(command.into());
    eventually("LiteLLM's proxy", async || get(port, "/health/liveliness", 200).await).await;
    (process, format!("http://127.0.0.1:{port}/v1"))
}
