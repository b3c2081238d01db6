//! An optimisation: its candidates as a tree and as points on a chart, and its best version.

use lathe_proto::v1::{self, Standing};
use serde::Serialize;
use serde_json::{Value, json};

use super::{Rows, results};
use crate::{
    diff::Diff,
    reader::{Reader, Result},
    tree,
};

/// The baseline, or a candidate.
#[derive(Default, Serialize)]
struct Entry<'a> {
    round: u32,
    candidate: Option<&'a v1::Candidate>,
    version: Option<&'a str>,
    /// The entry that it was made from.
    parent: Option<usize>,
    diff: Option<Diff>,
    score: Option<f64>,
    /// How many rows of selection the score is over.
    rows: u32,
    /// The version was the best for a time.
    led: bool,
    is_best: bool,
    /// By the end of its round.
    calls: u64,
    cost: Option<f64>,
}

pub async fn values(
    reader: &Reader,
    id: &str,
    search: &v1::Optimization,
    rows: &Rows,
) -> Result<Value> {
    let (Some(baseline), Some(best)) = (&search.baseline, &search.best) else {
        return Ok(json!({"entries": []}));
    };
    let listed = reader.rounds(id).await?;
    let mut entries = entries(baseline, best, &listed);

    for entry in &mut entries {
        if let Some((candidate, version)) = entry.candidate.zip(entry.version) {
            entry.diff = Some(Diff::between(reader, &candidate.parent, version).await?);
        }
    }
    let parents: Vec<_> = entries.iter().map(|entry| entry.parent).collect();
    let tip = entries.iter().position(|entry| entry.is_best);
    let trunk: Vec<_> = std::iter::successors(tip, |&entry| parents[entry]).collect();

    let (before, after) = match &search.test {
        Some(test) => (&test.baseline_experiment, &test.best_experiment),
        None => (&baseline.experiment, &best.experiment),
    };
    let experiment = reader.experiment(after).await?;
    let mut results = results::values(reader, (after, &experiment), Some(before), rows).await?;
    // A best that is still racing has fewer rows than the baseline's figures are over.
    if search.test.is_none() && best.rows < baseline.rows {
        results["former"] = Value::Null;
    }
    // A search that has no winner, or has lost its rows, has no diff.
    let request = v1::DiffRunsRequest { baseline: id.into(), ..Default::default() };
    let gate = match search.test.as_ref().filter(|_| before != after) {
        Some(_) => {
            reader.control().diff_runs(request).await.ok().and_then(|it| it.into_inner().diff)
        }
        None => None,
    };
    Ok(json!({
        "gate": gate,
        "entries": entries,
        "nodes": tree::lay_out(&parents, &trunk),
        "change": Diff::between(reader, &baseline.version, &best.version).await?,
        "version": reader.version(&best.version).await?,
        "results": results,
    }))
}

fn entries<'a>(
    baseline: &'a v1::Contender,
    best: &v1::Contender,
    listed: &'a v1::ListRoundsResponse,
) -> Vec<Entry<'a>> {
    let (version, score, rows) = (Some(baseline.version.as_str()), baseline.score, baseline.rows);
    let mut entries = vec![Entry { version, score, rows, led: true, ..Entry::default() }];
    for round in &listed.rounds {
        for candidate in &round.candidates {
            entries.push(Entry {
                round: round.number,
                candidate: Some(candidate),
                version: candidate.version.as_deref(),
                parent: entries.iter().position(|it| it.version == Some(&candidate.parent)),
                score: candidate.score,
                rows: candidate.rows,
                led: matches!(candidate.standing(), Standing::Better | Standing::Shorter),
                ..Entry::default()
            });
        }
    }
    for entry in &mut entries {
        let spent = listed.usage_by_round.get(entry.round as usize).copied().unwrap_or_default();
        (entry.calls, entry.cost) = (spent.calls, spent.cost_usd);
    }
    // The best may have been measured on more rows since it won.
    if let Some(entry) = entries.iter_mut().find(|it| it.led && it.version == Some(&best.version)) {
        (entry.is_best, entry.score, entry.rows) = (true, best.score, best.rows);
        // Later winners won on a few rows, and gave way on all of them.
        let later = entries.iter_mut().skip_while(|it| !it.is_best).skip(1);
        later.for_each(|entry| entry.led = false);
    }
    entries
}
