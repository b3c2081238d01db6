//! How much of a provider's limit three workers use, and how often they overstep it.

use std::{
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use lathe_tests::{
    cluster::Cluster,
    provider::{Provider, Request, Response},
    tickets,
};

/// About a minute's worth under either limit.
const ROWS: usize = 600;
const TOKEN_ROWS: usize = 3_000;
const LATENCY: Duration = Duration::from_millis(200);

/// Enforces a limit in fixed windows of one second, the strictest way that providers do.
struct Meter {
    per_second: usize,
    opened: Instant,
    window: (u64, usize),
    admitted: Vec<(Instant, usize)>,
    refused: usize,
}

impl Meter {
    fn admits(&mut self, at: Instant, units: usize) -> bool {
        let second = at.duration_since(self.opened).as_secs();
        if second > self.window.0 {
            self.window = (second, 0);
        }
        let fits = self.window.1 + units <= self.per_second;
        if fits {
            self.window.1 += units;
            self.admitted.push((at, units));
        } else {
            self.refused += 1;
        }
        fits
    }

    /// From the first call to the last, whose own units fall after that.
    fn share_used(&self) -> f64 {
        let [(first, _), .., (last, _)] = self.admitted[..] else { return 0.0 };
        let units: usize = self.admitted.iter().rev().skip(1).map(|(_, units)| units).sum();
        units as f64 / last.duration_since(first).as_secs_f64() / self.per_second as f64
    }
}

pub async fn measure(cluster: &Cluster) {
    println!("limit          rows  scored   used  refused");
    under(cluster, "rpm", 600, ROWS, |_| 1).await;
    under(cluster, "tpm", 90_000, TOKEN_ROWS, |request| request.input_tokens() + 2).await;
}

async fn under(
    cluster: &Cluster,
    key: &str,
    limit: usize,
    rows: usize,
    units: fn(&Request) -> usize,
) {
    let (per_second, opened) = (limit / 60, Instant::now());
    let meter = Meter { per_second, opened, window: (0, 0), admitted: Vec::new(), refused: 0 };
    let meter = Arc::new(Mutex::new(meter));
    let shared = meter.clone();
    let provider = Provider::start(move |request| {
        match shared.lock().expect("the meter").admits(request.arrived, units(request)) {
            true => tickets::task_model(request).after(LATENCY),
            false => Response::error(429, "Rate limit reached").header("retry-after", "1"),
        }
    })
    .await;

    let project = &cluster.project;
    project.write_rows(tickets::FILE, tickets::rows(rows));
    project.write_job(
        &tickets::job(&provider).with(&format!("model.{key}"), limit).with("model.concurrency", 64),
    );
    let cells = &project.json("eval").await["cells"];
    let scored = cells["correct"].as_u64().unwrap_or(0) + cells["incorrect"].as_u64().unwrap_or(0);

    let meter = meter.lock().expect("the meter");
    let (used, refused) =
        (100.0 * meter.share_used(), 100.0 * meter.refused as f64 / provider.calls() as f64);
    println!("{limit:>6} {key}   {rows:>6}  {scored:>6}  {used:>4.1}%  {refused:>6.2}%");
}
