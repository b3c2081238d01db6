//! How long the provider stands idle between an experiment's last reply and the next step.

use lathe_tests::{
    project::Project,
    provider::Provider,
    tickets::{self, OPTIMIZER, TASK_MODEL},
};

use crate::Bench;

const ROWS: usize = 1_000;
const SEARCHES: usize = 10;

pub async fn measure(bench: &Bench) {
    println!("ms            to the optimizer: median  worst   to any call: worst");
    let (cluster, _redis) = bench.cluster(3).await;
    for (title, project) in
        [("embedded", &Project::new(&bench.lathe)), ("cluster", &cluster.project)]
    {
        project.write_rows(tickets::FILE, tickets::rows(ROWS));
        let (mut to_optimizer, mut worst) = (Vec::new(), 0.0_f64);
        for _ in 0..SEARCHES {
            // It answers at once, so a call's arrival is its reply's time too.
            let provider = Provider::start(tickets::models).await;
            project.write_job(&tickets::job(&provider));
            project.json("run --fresh").await;
            for [last, next] in provider.requests().array_windows() {
                let gap = (next.arrived - last.arrived).as_secs_f64() * 1e3;
                if last.model() == TASK_MODEL {
                    worst = worst.max(gap);
                    to_optimizer.extend((next.model() == OPTIMIZER).then_some(gap));
                }
            }
        }
        to_optimizer.sort_by(f64::total_cmp);
        let [median, last] =
            [to_optimizer.len() / 2, to_optimizer.len() - 1].map(|at| to_optimizer[at]);
        println!("{title:<31} {median:>6.1} {last:>6.1} {worst:>20.1}");
    }
}
