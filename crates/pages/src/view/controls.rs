//! What a run's page must say before its visitor cancels or resumes it.

use lathe_domain::access::quota;
use lathe_proto::v1::{self, Standing, run::Details};
use serde_json::{Value, json};

use crate::reader::{Reader, Result};

pub async fn values(reader: &Reader, run: &v1::Run) -> Result<Value> {
    let (mut parent, mut root) = (None, run.clone());
    if let Some(id) = &run.parent {
        (parent, root) = (Some(reader.run(id).await?), reader.root(id).await?);
    }
    Ok(json!({
        "parent": parent.as_ref().map(|parent| &parent.name),
        "is_candidates": parent.is_some_and(|parent| is_candidates(run, &parent)),
        "is_projects_quota": run.message().starts_with(quota::SPENT),
        "spent": root.usage,
        "enough": enough(&root),
    }))
}

/// Whether it measures a candidate that is still open, which is all that a cancel would then cost.
fn is_candidates(run: &v1::Run, parent: &v1::Run) -> bool {
    let (Some(Details::Experiment(own)), Some(Details::Optimization(search))) =
        (&run.details, &parent.details)
    else {
        return false;
    };
    let mut candidates = search.rounds.iter().flat_map(|round| &round.candidates);
    candidates.any(|it| it.standing() == Standing::Unspecified && it.version() == own.version)
}

/// A budget that sees the tree to its end, if the rest of its calls cost what the first did. A
/// quarter is added for retries, and for the maxima that calls in flight reserve.
fn enough(root: &v1::Run) -> v1::Budget {
    let (spent, had) = (root.usage.unwrap_or_default(), root.budget.unwrap_or_default());
    let calls = root.forecast_calls.unwrap_or_default().most.max(spent.calls + 1) as f64 * 1.25;
    let cost = spent.cost_usd.unwrap_or(0.0) * calls / spent.calls.max(1) as f64;
    v1::Budget {
        max_calls: had.max_calls.map(|_| calls.ceil() as u64),
        max_cost: had.max_cost.map(|cap| (cost.max(2.0 * cap) * 100.0).ceil().max(1.0) / 100.0),
    }
}
