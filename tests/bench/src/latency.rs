//! How near a run comes to the ideal rate, which is concurrency over latency.

use std::time::Duration;

use lathe_tests::project::Project;

use crate::{
    Bench,
    provider::FastProvider,
    workload::{ANSWER, Eval, eval, job, provider, with_budget, write_rows},
};

/// Latency in milliseconds, concurrency, and how many calls each slot makes.
const CASES: [(u64, usize, usize); 2] = [(200, 256, 80), (2_000, 999, 12)];

pub async fn measure(bench: &Bench) {
    println!(
        "                         latency ms  concurrency  of the ideal rate  with its import"
    );
    let (cluster, _redis) = bench.cluster(3).await;
    let embedded = Project::new(&bench.lathe);
    for (milliseconds, concurrency, turns) in CASES {
        let latency = Duration::from_millis(milliseconds);
        let share = |seconds: f64| 100.0 * latency.as_secs_f64() * turns as f64 / seconds;
        let line = |title: &str, Eval { usage, span, .. }| {
            let (calling, whole) = (share(span.as_secs_f64()), share(usage.seconds));
            println!(
                "{title:<24} {milliseconds:>10} {concurrency:>12} {calling:>17.1}% {whole:>15.1}%"
            );
        };
        let (provider, rows) = (&provider(latency), concurrency * turns);
        let plain = job(&provider.url, concurrency);
        for (title, project) in [("embedded", &embedded), ("cluster", &cluster.project)] {
            write_rows(project, rows);
            for (how, job) in [("", plain.clone()), (", with a budget", with_budget(plain.clone()))]
            {
                project.write_job(&job);
                line(&format!("{title}{how}"), eval(project, provider, rows).await);
            }
        }
    }
}

/// One call in a hundred takes a hundred times as long. The last of those may start at the very end,
/// and no run can hasten it, so the share is that of its slots in use until its last call is sent.
pub async fn with_slow_rows(bench: &Bench) {
    let (milliseconds, concurrency, turns) = CASES[0];
    let latency = move |call: usize| {
        Duration::from_millis(milliseconds) * if call.is_multiple_of(100) { 100 } else { 1 }
    };
    let (provider, rows) = (&FastProvider::uneven(ANSWER, latency), concurrency * turns);
    let (cluster, _redis) = bench.cluster(3).await;
    println!("            of the slots in use  seconds in all");
    for (title, project) in
        [("embedded", &Project::new(&bench.lathe)), ("cluster", &cluster.project)]
    {
        write_rows(project, rows);
        project.write_job(&job(&provider.url, concurrency));
        let Eval { span, in_flight, .. } = eval(project, provider, rows).await;
        let (share, seconds) = (100.0 * in_flight / concurrency as f64, span.as_secs_f64());
        println!("{title:<11} {share:>18.1}% {seconds:>15.1}");
    }
}
