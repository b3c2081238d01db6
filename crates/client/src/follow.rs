//! Following a run to its end.

use lathe_proto::{
    caller::pause,
    error::is_transient,
    v1::{self, run::Details},
};
use tonic::Status;

use crate::{Client, call};

/// Returns when the run is at rest. A watch that breaks off goes on from its cursor.
pub async fn watch(
    client: &Client,
    id: &str,
    mut on_update: impl FnMut(v1::Run),
) -> Result<(), Status> {
    let mut request = v1::WatchRunRequest { id: id.into(), cursor: String::new() };
    loop {
        let mut updates = call!(client, watch_run, request.clone()).await?;
        loop {
            match updates.message().await {
                Ok(Some(v1::WatchRunResponse { run: Some(run), cursor })) => {
                    let is_at_rest = run.is_at_rest();
                    on_update(run);
                    if is_at_rest {
                        return Ok(());
                    }
                    request.cursor = cursor;
                }
                Err(status) if !is_transient(&status) => return Err(status),
                _ => break,
            }
        }
        pause().await;
    }
}

/// `None` if it has no goals.
pub fn goals_met(run: &v1::Run) -> Option<bool> {
    match run.details.as_ref()? {
        Details::Optimization(search) => {
            let are_met = search.test.as_ref().map_or(search.goals_met, |test| test.goals_met);
            (!search.goals.is_empty()).then_some(are_met)
        }
        Details::Experiment(experiment) => experiment.goals_met,
        Details::Comparison(comparison) => comparison.test.as_ref()?.goals_met,
        Details::Fusion(_) | Details::External(_) => None,
    }
}
