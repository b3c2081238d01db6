//! `Evaluate`: debit the quota, run an experiment over the rows, and answer from its cells.

use lathe_domain::{
    dataset::split::{Part, Span},
    id::{RunId, VersionId},
    invalid::{Invalid, in_range},
    run::State,
    version::Version,
};
use lathe_proto::{error::ErrorReason, v1};
use lathe_store::{Db, Placed};
use lathe_workflows::{
    job::method::RowId,
    search::log::LogEvent,
    workflow::{
        attempt_key,
        external::{MethodRequest, candidate, evaluation_key},
    },
};

use super::{LockedSearch, entries};
use crate::{engine::Engine, error::Result};

const MAX_ROWS: usize = 10_000;
/// To read, or to show as examples.
const MAX_TRAINING_ROWS: usize = 1_000;

impl LockedSearch {
    /// `None` if it has had to wait for another evaluation, and must be heard again.
    pub(super) async fn evaluate(
        mut self,
        engine: &Engine,
        request: v1::EvaluateRequest,
    ) -> Result<Option<v1::EvaluateResponse>> {
        let v1::EvaluateRequest { request_id: id, candidate, rows, capture_traces } = request;
        if !(1..=128).contains(&id.len()) || id.contains(|c: char| c == '/' || c.is_control()) {
            return Err(Invalid::new("request_id", "give 1 to 128 characters, none a /").into());
        }
        in_range("rows", rows.len(), 1..=MAX_ROWS)?;
        let rows = self.search.rows("rows", &rows, &[Part::Train, Part::Selection])?;
        let version = self.candidate(candidate).await?;

        let mut distinct = rows.clone();
        distinct.sort_unstable();
        distinct.dedup();
        let (fields, mut remaining) = (self.search.design.fields.clone(), self.search.quota_left());
        let precedent = self.precedent(&id, &version, &rows).await?;
        if precedent.is_none() {
            if let Some(other) = self.sharing_rows(&version, &distinct).await? {
                drop(self);
                return engine.end_of(other).await.map(|()| None);
            }
            remaining = remaining.checked_sub(rows.len() as u32).ok_or_else(|| {
                let (asked, quota) = (rows.len(), self.search.quota);
                let message = format!(
                    "{asked} rows do not fit the {remaining} evaluations that are left of \
                     {quota}; choose the best candidate so far"
                );
                ErrorReason::QuotaSpent.status(message)
            })?;
        }
        let span = self.transition.tx.gather(self.search.design.train.split, &distinct).await?;
        let experiment = match precedent {
            Some(experiment) => {
                drop(self);
                experiment
            }
            None => {
                let experiment = self.run.child(&attempt_key(&evaluation_key(&id), 0));
                let rows = rows.clone();
                self.grant(engine, MethodRequest::Evaluate { id, version, rows, span }).await?;
                experiment
            }
        };

        engine.end_of(experiment).await?;
        let mut db = engine.read_for(experiment).await?;
        let (placed, cells) =
            (db.placed(span, capture_traces).await?, db.cells(experiment, span).await?);
        let entry = |row: &RowId| {
            let at = distinct.partition_point(|other| other < row);
            entries::entry(&fields, row.part, &placed[at].row, &cells[at], capture_traces)
        };
        Ok(Some(v1::EvaluateResponse { entries: rows.iter().map(entry).collect(), remaining }))
    }

    /// An experiment under way that has some of these cells. Side by side, both would pay for them.
    async fn sharing_rows(&mut self, version: &Version, sorted: &[RowId]) -> Result<Option<RunId>> {
        for key in self.search.evaluations_of(version.id) {
            if let Some((_, rows, experiment)) =
                requested(&mut self.transition.tx, self.run, key).await?
                && rows.iter().any(|row| sorted.binary_search(row).is_ok())
            {
                return Ok(Some(experiment));
            }
        }
        Ok(None)
    }

    /// The experiment of an earlier request with this id: this search's, or a forebear's.
    async fn precedent(
        &mut self,
        id: &str,
        candidate: &Version,
        asked: &[RowId],
    ) -> Result<Option<RunId>> {
        let tx = &mut self.transition.tx;
        for &run in [self.run].iter().chain(&self.search.forebears) {
            let Some((version, rows, experiment)) = requested(tx, run, &evaluation_key(id)).await?
            else {
                continue;
            };
            let is_same = rows == asked && tx.version(version).await?.prompt == candidate.prompt;
            if run == self.run && !is_same {
                let message = "this request_id was used for other rows or another candidate";
                return Err(ErrorReason::Conflict.status(message).into());
            }
            // What a forebear left unfinished, nobody will finish.
            if is_same && (run == self.run || tx.run(experiment).await?.state == State::Completed) {
                return Ok(Some(experiment));
            }
        }
        Ok(None)
    }

    pub(super) async fn candidate(&mut self, proposal: Option<v1::Proposal>) -> Result<Version> {
        let v1::Proposal { components, examples } = proposal.unwrap_or_default();
        let baseline = self.transition.tx.version(self.search.baseline).await?;
        let examples = self.read("candidate.examples", &examples).await?;
        let examples: Vec<_> = examples.iter().map(|it| (it.number, &it.row)).collect();
        Ok(candidate(&self.search, &baseline, components, &examples)?)
    }

    pub(super) async fn training_rows(&mut self, ids: &[String]) -> Result<v1::GetRowsResponse> {
        let placed = self.read("rows", ids).await?;
        let row = |it: &Placed| entries::training_row(&self.search.design.fields, &it.row);
        Ok(v1::GetRowsResponse { rows: placed.iter().map(row).collect() })
    }

    async fn read(&mut self, field: &str, ids: &[String]) -> Result<Vec<Placed>> {
        in_range(field, ids.len(), 0..=MAX_TRAINING_ROWS)?;
        let mut placed = Vec::new();
        for RowId { position, .. } in self.search.rows(field, ids, &[Part::Train])? {
            let span = Span { start: position, end: position + 1, ..self.search.design.train };
            placed.extend(self.transition.tx.placed(span, true).await?);
        }
        Ok(placed)
    }
}

/// An evaluation as a search's log has it: its version, its rows and its experiment.
async fn requested(
    db: &mut Db,
    run: RunId,
    key: &str,
) -> Result<Option<(VersionId, Vec<RowId>, RunId)>> {
    Ok(match db.logged(run, key).await?.map(|entry| serde_json::from_value(entry.event)) {
        Some(Ok(LogEvent::EvaluationRequested { version, rows, experiment })) => {
            Some((version, rows, experiment))
        }
        _ => None,
    })
}
