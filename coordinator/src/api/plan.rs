//! A job checked as if it were to start, and forecast instead.

use std::collections::HashMap;

use lathe_domain::{
    dataset::{
        Row,
        split::{Member, Part},
    },
    id::{CallId, Fingerprint, RunId},
    invalid::Invalid,
    ledger::Spending,
    prompt::{
        Prompt,
        template::{Template, placeholder},
    },
    run::State,
    scoring::Scoring,
    stats::Power,
    version::Version,
};
use lathe_proto::{v1, word::Word};
use lathe_store::Db;
use lathe_workflows::{
    design::TOO_FEW_ROWS,
    forecast::{Forecast, Inventory, Stored},
    job::Job,
    task::Wanted,
    workflow::Workflow,
};
use uuid::Uuid;

use crate::{
    api::ProjectApi,
    engine::{
        adaptations,
        create::Submission,
        prepare::{Prepared, prepare},
        rows::{PAGE, files},
    },
    error::Result,
};

const MAX_LISTED: usize = 100_000;

impl ProjectApi {
    pub async fn plan(&self, mut submission: Submission, list_cells: bool) -> Result<v1::Plan> {
        let identity = self.engine.pin(&self.store, &mut submission).await?;
        let db = &mut self.store.read().await?;
        let Prepared { split, start, machine } =
            prepare(db, submission.kind, &submission.job, submission.fresh).await?;
        if !submission.fresh {
            adaptations::inherit(db, &mut submission.job, start.as_ref()).await?;
        }
        let (job, workflow) = (&submission.job, &machine.workflow);
        let (mut split, scoring, opening, test) = match (workflow, split) {
            (Workflow::Experiment(it), Some(split)) => (split, &it.scoring, it.span, Some(it.span)),
            (Workflow::Optimization(it), Some(split)) => {
                (split, &it.design.scoring, it.design.selection, it.design.test)
            }
            _ => {
                let message = "only an optimization or an experiment can be forecast";
                return Err(Invalid::new("kind", message).into());
            }
        };

        let run = submission.run(db, identity).await?;
        let mut spent = Spending::default();
        if let Some(run) = &run {
            spent = db.tree(run.id).await?.iter().map(|it| &it.spending).sum();
        }
        let reused = start.is_some() && !submission.fresh;
        let version = start.unwrap_or_else(|| unwritten(job, scoring));
        let mut inventory = Inventory::new(job, &version, scoring);
        let cells =
            count(db, &submission, &mut split.members, opening.part, reused, &mut inventory)
                .await?;
        let mut forecast = Forecast::new(workflow, &inventory, &spent);
        if run.as_ref().is_some_and(|run| run.state == State::Completed) {
            forecast = Forecast { stored: forecast.stored, ..Forecast::default() };
        }

        split.members.sort_unstable_by_key(|member| (member.part, member.group));
        let power = test.map(|test| {
            let groups = split.members.chunk_by(|a, b| (a.part, a.group) == (b.part, b.group));
            let rows = groups.filter(|group| group[0].part == test.part).count() as u32;
            let threshold = job.gate.unwrap_or_default().threshold;
            v1::Power::new(rows, Power::new(&inventory.scores, rows, threshold))
        });
        let mut warnings = machine.warnings.clone();
        warnings.extend(forecast.shortfalls(job.budget, spent.total()));
        let is_said = warnings.iter().any(|warning| warning.starts_with(TOO_FEW_ROWS));
        warnings.extend(power.and_then(|it| it.rows_needed).filter(|_| !is_said).map(|rows| {
            format!(
                "No prompt could gain as much as these rows need to show it; about {rows} would do."
            )
        }));
        if job.gate.is_some_and(|gate| gate.placebo) {
            let placebo = "The gate's placebo is left out: `lathe diff` pays for one more arm.";
            forecast.assumptions.push(placebo.into());
        }
        let rows = Part::ALL.iter().filter_map(|&it| Some((it.to_string(), split.span(it)?.len())));
        Ok(v1::Plan {
            kind: v1::Kind::number(submission.kind),
            name: job.name.clone(),
            rows: rows.collect(),
            run: run.as_ref().map(|run| run.id.to_string()),
            state: run.map_or(0, |run| v1::State::number(run.state)),
            cells: if list_cells { cells } else { Vec::new() },
            cells_stored: forecast.stored,
            cells_to_run: Some(forecast.cells.into()),
            total: Some(forecast.total().into()),
            roles: forecast.roles.into_iter().map(|(role, it)| (role, it.into())).collect(),
            power,
            assumptions: forecast.assumptions,
            warnings,
        })
    }
}

/// Stands in for a first version that the optimizer is to write.
fn unwritten(job: &Job, scoring: &Scoring) -> Version {
    let (inputs, images) = (&scoring.inputs, job.data.images.clone());
    let fields: Vec<_> = inputs.iter().map(|name| placeholder(name)).collect();
    let prompt = Prompt { images, ..Prompt::plain(Template(fields.join("\n"))) };
    Version::first(&job.name, prompt, scoring.judgment.clone(), Default::default()).on(&job.model)
}

/// Reads every row of the split, and the record for those of the `opening` part if that is
/// `reused`. Returns the first of that part's cells.
async fn count(
    db: &mut Db,
    submission: &Submission,
    members: &mut [Member],
    opening: Part,
    reused: bool,
    inventory: &mut Inventory<'_>,
) -> Result<Vec<v1::PlannedCell>> {
    let place = |member: &Member| (member.file, member.row);
    members.sort_unstable_by_key(place);
    let mut cells = Vec::new();
    for (file, dataset) in files(db, &submission.job).await? {
        for page in db.dataset_pages(dataset.id, 0..dataset.rows).await? {
            let (mut numbers, mut rows) = (Vec::new(), Vec::new());
            for (number, row) in db.dataset_rows(dataset.id, page).await? {
                match members.binary_search_by_key(&(file, number), place) {
                    Ok(at) if members[at].part == opening => {
                        numbers.push(number);
                        rows.push(row);
                    }
                    Ok(_) => inventory.push(&row, &Stored::new()),
                    Err(_) => {}
                }
            }
            let names: Vec<Vec<_>> =
                rows.iter().map(|row| inventory.replies(row).collect()).collect();
            let stored =
                if reused { look_up(db, &rows, &names, inventory).await? } else { Stored::new() };
            rows.iter().for_each(|row| inventory.push(row, &stored));
            for (row, names) in numbers.into_iter().zip(names) {
                let cell = |(repetition, name)| v1::PlannedCell {
                    row,
                    repetition,
                    stored: stored.contains_key(&name),
                };
                cells.extend((1..).zip(names).map(cell));
            }
            cells.truncate(MAX_LISTED);
        }
    }
    Ok(cells)
}

/// Looks for the rows' replies, and then for the verdicts on those that it finds.
async fn look_up(
    db: &mut Db,
    rows: &[Row],
    names: &[Vec<Fingerprint>],
    inventory: &Inventory<'_>,
) -> Result<Stored> {
    let mut stored = recall(db, names.concat()).await?;
    let mut cases = Vec::new();
    for (row, names) in rows.iter().zip(names) {
        let found = (0..).zip(names).filter_map(|(at, name)| Some((at, &stored.get(name)?.reply)));
        cases.extend(
            found.flat_map(|(repetition, reply)| inventory.verdicts(row, repetition, reply)),
        );
    }
    stored.extend(recall(db, cases).await?);
    Ok(stored)
}

/// Looks replies up as a run would that has no calls of its own.
async fn recall(db: &mut Db, names: Vec<Fingerprint>) -> Result<Stored> {
    let mut found = HashMap::new();
    for names in names.chunks(PAGE as usize) {
        let want = |&fingerprint| Wanted { id: CallId(Uuid::nil()), fingerprint };
        let wanted: Vec<_> = names.iter().map(want).collect();
        let recalled = db.recall(RunId(Uuid::nil()), &wanted, true).await?;
        found.extend(names.iter().zip(recalled).filter_map(|(name, it)| Some((*name, it?))));
    }
    Ok(found)
}
