//! Rows whose label looks wrong. They are only listed: about half of such flags are mistaken.

use lathe_domain::{
    dataset::only_fields,
    scoring::cell::{Cell, Grade, Record, RowCells},
    text::{clip, fold, shown},
};
use lathe_proto::v1;
use lathe_workflows::{design::Design, workflow::Workflow};

use super::ProjectApi;
use crate::{
    engine::rows::visit,
    error::{Error, Result},
};

const MAX_SUSPECTS: usize = 1_000;
const MAX_FIELD_CHARS: usize = 1_000;

impl ProjectApi {
    pub async fn suspects(&self, run: &str) -> Result<v1::ListSuspectsResponse> {
        let run = self.find_run(run).await?;
        let mut db = self.store.read().await?;
        let refusal = || {
            let message = "suspects need the neighbours' vote, which a search by auto or retrieve \
                           measures with its test, if each row has one class";
            Error::Precondition(message.into())
        };
        let Workflow::Optimization(search) = db.machine(run.id).await?.workflow else {
            return Err(refusal());
        };
        let design = &search.design;
        let (Some(baseline), Some(best), Some(test), Some(span)) =
            (&search.baseline, &search.best, &search.test, design.test)
        else {
            return Err(refusal());
        };
        let vote = test.vote.as_ref().ok_or_else(refusal)?;

        let mut suspects = Vec::new();
        for (span, experiments) in [
            (design.judged(), [vote.selection_experiment, baseline.experiment, best.experiment]),
            (span, [vote.test_experiment, test.baseline_experiment, test.best_experiment]),
        ] {
            let each =
                |record: Record| suspects.extend(suspect(design, span.part.as_str(), record));
            visit(&mut db, span, &experiments, true, each).await?;
        }
        suspects.sort_by(|a, b| b.agreement.total_cmp(&a.agreement).then(a.row.cmp(&b.row)));
        suspects.truncate(MAX_SUSPECTS);
        Ok(v1::ListSuspectsResponse { suspects })
    }
}

/// The vote's cells come first.
fn suspect(
    design: &Design,
    split: &str,
    Record { number, row, cells, .. }: Record,
) -> Option<v1::Suspect> {
    let vote = cells.first()?.iter().next()?;
    let (suggested, agreement) = (vote.decision.clone()?, vote.retrieved.as_ref()?.agreement);
    let concurs = |cell: &Cell| {
        cell.grade == Grade::Incorrect
            && cell.decision.as_deref().map(fold) == Some(fold(&suggested))
    };
    if !cells.iter().all(|it: &RowCells| it.is_scored() && it.iter().all(concurs)) {
        return None;
    }
    let inputs = only_fields(row, &design.fields.inputs).into_iter();
    Some(v1::Suspect {
        row: number,
        split: split.into(),
        inputs: inputs.map(|(name, value)| (name, clip(&shown(&value), MAX_FIELD_CHARS))).collect(),
        expected: shown(&design.scoring.expected(row)?).into(),
        suggested,
        agreement,
    })
}
