//! What a search had used by the end of each round.

use lathe_domain::{dataset::split::Part, model::call::Usage};
use lathe_proto::v1;
use lathe_store::{Db, Run};
use lathe_workflows::workflow::Optimization;

use crate::error::Result;

/// From round 0, the baseline's. The test belongs to no round.
pub async fn by_round(db: &mut Db, run: &Run, search: &Optimization) -> Result<Vec<v1::Usage>> {
    let mut call_records: Vec<_> =
        db.usage_by_key(run).await?.into_iter().map(|(key, it)| (round_in(&key), it)).collect();
    let tree = db.tree(run.root).await?;
    for child in tree.iter().filter(|it| it.parent() == Some(run.id)) {
        let key = child.origin.as_ref().map_or("", |origin| &origin.key);
        // An experiment that several rounds share counts in the one that started it.
        let begun = search.rounds.iter().rfind(|round| {
            let mut steps = round.candidates.iter().flat_map(|candidate| &candidate.steps.0);
            steps.any(|step| step.started <= child.created_at)
        });
        if !key.starts_with(Part::Test.as_str()) {
            let round = round_in(key).or(begun.map(|round| round.number));
            call_records.push((round, child.subtree(&tree).iter().map(|it| it.usage()).sum()));
        }
    }
    let by_end_of = |round| {
        let earlier = call_records.iter().filter(|(of, _)| of.unwrap_or(0) <= round);
        earlier.map(|(_, usage)| *usage).sum::<Usage>().into()
    };
    Ok((0..=search.rounds.len() as u32).map(by_end_of).collect())
}

/// What a round asks for has a key such as `r3/0/generate`.
fn round_in(key: &str) -> Option<u32> {
    key.strip_prefix('r')?.split('/').next()?.parse().ok()
}
