//! How long after a stop or a cancel is acknowledged a call can still start.

use std::time::{Duration, Instant};

use lathe_proto::{transport::Transport, v1};
use lathe_tests::{cluster::Cluster, provider::Provider, tickets};

const TRIALS: usize = 20;
/// Calls between one stop and the next.
const STRETCH: usize = 300;

pub async fn measure(cluster: &Cluster) {
    let latency = Duration::from_millis(100);
    let provider =
        Provider::start(move |request| tickets::task_model(request).after(latency)).await;
    let project = &cluster.project;
    project.write_rows(tickets::FILE, tickets::rows(20_000));
    project.write_job(&tickets::job(&provider).with("model.concurrency", 64));

    println!("\ncommand  given to                 last call started after it, ms: median  worst");
    // The workers listen to the first coordinator, which learns from the database what the second stores.
    let replicas = ["the workers' coordinator", "another coordinator"]
        .into_iter()
        .zip(cluster.server.split(','));
    for (replica, url) in replicas {
        let mut client = Transport::remote(url, None).expect("an address").control();
        for command in ["stop", "cancel"] {
            let mut lags = Vec::new();
            for _ in 0..TRIALS {
                let (run, before) = (project.json("eval --detach --fresh").await, provider.calls());
                let id = run["id"].as_str().expect("an id").to_owned();
                provider.wait_for(|traffic| traffic.calls >= before + STRETCH).await;
                match command {
                    "stop" => client
                        .stop_run(v1::StopRunRequest { id: id.clone(), ..Default::default() })
                        .await
                        .map(drop),
                    _ => client
                        .cancel_run(v1::CancelRunRequest { id: id.clone(), ..Default::default() })
                        .await
                        .map(drop),
                }
                .expect("an acknowledgement");
                let acknowledged = Instant::now();
                project.run(&format!("watch {id}")).await;
                let last = provider.requests().last().expect("a call").arrived;
                lags.push(last.saturating_duration_since(acknowledged).as_millis());
            }
            lags.sort_unstable();
            println!("{command:<8} {replica:<56} {:>6} {:>6}", lags[TRIALS / 2], lags[TRIALS - 1]);
        }
    }
}
