//! The gauges that are read from the database. Every replica reports the same.

use lathe_domain::{
    run::{Kind, State},
    ticket::{Stage, TaskKind},
};
use lathe_store::TaskCount;
use lathe_telemetry::metrics::METRICS;

use crate::engine::Engine;

impl Engine {
    /// If it fails they keep their values, so that an outage does not look like an idle cluster.
    pub async fn refresh_gauges(&self) -> lathe_store::Result<()> {
        let mut db = self.store.read().await?;
        let (runs, tasks) = (db.count_roots().await?, db.count_tasks().await?);
        for &kind in Kind::ALL {
            for &state in State::ALL {
                let count = runs.iter().find(|it| (it.0, it.1) == (kind, state)).map(|it| it.2);
                METRICS.runs.of([kind.as_str(), state.as_str()]).set(count.unwrap_or(0) as i64);
            }
        }
        for &kind in TaskKind::ALL {
            let at = |stage| tasks.iter().filter(move |it| (it.kind, it.stage) == (kind, stage));
            let count = |stage| at(stage).map(|it| it.count as i64).sum::<i64>();
            for &stage in Stage::ALL {
                METRICS.tasks.of([kind.as_str(), stage.as_str()]).set(count(stage));
            }
            METRICS.backlog.of([kind.as_str()]).set(count(Stage::Waiting) + count(Stage::Running));
            METRICS.oldest_task.of([kind.as_str()]).set(oldest(at(Stage::Waiting)));
        }
        let unpublished = tasks.iter().filter(|it| it.stage == Stage::Waiting && !it.is_published);
        METRICS.outbox_lag.set(oldest(unpublished));
        Ok(())
    }
}

fn oldest<'a>(counts: impl Iterator<Item = &'a TaskCount>) -> f64 {
    counts.map(|it| it.age).max().unwrap_or_default().as_secs_f64()
}
