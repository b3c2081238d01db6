//! An experiment's rows for people: counted, searched, and one in full.

use std::{cmp::Reverse, collections::BTreeMap};

use lathe_domain::{
    dataset::only_fields,
    digest::to_json,
    invalid::Invalid,
    prompt::Prompt,
    scoring::{Scoring, cell::RowCells},
    text::{clip, fold, shown},
    version::{Input, Version},
};
use lathe_proto::{v1, word::Word};
use lathe_store::{Arms, Db, Placed, RowFilter, Run};
use lathe_workflows::{
    job::Role,
    workflow::{Experiment, Workflow},
};

use super::{
    render::{dispatch, neighbours_given},
    segments::segments,
};
use crate::{
    api::{
        ProjectApi,
        page::{OF_SMALL_ITEMS, Page},
    },
    error::{Error, Result},
};

const MAX_CONFUSIONS: u32 = 20_000;
const MAX_TEXT_CHARS: usize = 1_000;
/// Neither database folds the case of every script, so text is looked for here, in so many rows.
const MAX_SEARCHED_ROWS: u32 = 20_000;
const SUMMARY_CHARS: usize = 400;
/// Rows in one such stretch of positions are read together.
const STRETCH: u32 = 32;

impl ProjectApi {
    pub async fn breakdown(&self, it: v1::GetBreakdownRequest) -> Result<v1::GetBreakdownResponse> {
        let (arms, experiment) = self.arms(&it.run, it.baseline.as_deref()).await?;
        let mut db = self.store.snapshot().await?;
        let outcomes = db.count_outcomes(&arms).await?.into_iter();
        let entries = db.confusions(&arms.run, MAX_CONFUSIONS + 1).await?;
        let mut matrix = BTreeMap::<_, u32>::new();
        if entries.len() <= MAX_CONFUSIONS as usize {
            for (class, decision, cells) in entries {
                *matrix.entry((class, decision.as_deref().map(fold))).or_default() += cells;
            }
        }
        let entry = |((expected, decision), cells)| v1::Confusion { expected, decision, cells };
        let mut confusions: Vec<_> = matrix.into_iter().map(entry).collect();
        confusions.sort_by_key(|it| Reverse(it.cells));
        let outcomes = outcomes.map(|(outcome, rows)| (outcome.to_string(), rows)).collect();
        let segments = match &it.by {
            Some(path) => segments(&mut db, &arms.run, &experiment, path).await?,
            None => Vec::new(),
        };
        Ok(v1::GetBreakdownResponse { outcomes, confusions, segments })
    }

    pub async fn rows(&self, it: v1::SearchRowsRequest) -> Result<v1::SearchRowsResponse> {
        let page = Page::<u32>::new(it.page_size, &it.page_token, OF_SMALL_ITEMS)?;
        if it.text.chars().count() > MAX_TEXT_CHARS {
            return Err(Invalid::new("text", "search for at most 1,000 characters").into());
        }
        let (arms, experiment) = self.arms(&it.run, it.baseline.as_deref()).await?;
        let Experiment { span, scoring, version, .. } = &experiment;
        let mut db = self.store.snapshot().await?;
        let inputs = inputs(&db.version(*version).await?.prompt, scoring);
        let (class, text) = (fold(&it.class), searchable(&it.text));
        let filter = RowFilter {
            outcome: v1::Outcome::read("outcome", it.outcome)?,
            class: Some(class.as_str()).filter(|class| !class.is_empty()),
        };
        let rest = span.slice(page.after.map_or(0, |last| last.saturating_add(1)), span.len());
        let limit = if text.is_empty() { page.limit() } else { MAX_SEARCHED_ROWS + 1 };
        let mut found = db.search_rows(&arms, rest, &filter, limit).await?;
        let has_unread = found.len() > MAX_SEARCHED_ROWS as usize;
        found.truncate(MAX_SEARCHED_ROWS as usize);

        let mut rows = Vec::new();
        for near in found.chunk_by(|a, b| a.0 / STRETCH == b.0 / STRETCH) {
            if rows.len() >= page.limit() as usize {
                break;
            }
            let (first, last) = (near[0].0, near[near.len() - 1].0);
            let span = span.slice(first, last - first + 1);
            let (placed, cells) =
                (db.placed(span, true).await?, db.cells(arms.run.id, span).await?);
            let former = match &arms.baseline {
                Some(baseline) => db.cells(baseline.id, span).await?,
                None => Vec::new(),
            };
            for &(position, outcome) in near {
                let at = (position - first) as usize;
                let holds_text = |it: &&Placed| text.is_empty() || holds(it, cells.get(at), &text);
                let Some(placed) = placed.get(at).filter(holds_text) else { continue };
                let fields: Vec<_> = only_fields(&placed.row, &inputs)
                    .values()
                    .map(|it| shown(it).into_owned())
                    .collect();
                let summary = v1::RowSummary {
                    row: placed.number,
                    position,
                    outcome: v1::Outcome::number(outcome),
                    input: clip(&fields.join(" | "), SUMMARY_CHARS),
                    expected: scoring
                        .expected(&placed.row)
                        .map(|it| clip(&shown(&it), SUMMARY_CHARS)),
                    answer: cells.get(at).and_then(answer),
                    baseline: former.get(at).and_then(answer),
                };
                rows.push((position, summary));
            }
        }
        let cut = found.last().filter(|_| has_unread).map(|(position, _)| *position);
        let (rows, next_page_token) = page.fill_to(rows, cut);
        Ok(v1::SearchRowsResponse { rows, next_page_token })
    }

    /// The request is not stored. It is made again by the function that made it for the worker.
    pub async fn row(&self, it: v1::GetRowRequest) -> Result<v1::GetRowResponse> {
        let run = self.find_run(&it.run).await?;
        let mut db = self.store.read().await?;
        let Experiment { span, scoring, version, alternative, .. } =
            experiment(&mut db, "run", &run).await?;
        let missing = || Error::NotFound { what: "row at position", id: it.position.to_string() };
        if !(span.start..span.end).contains(&it.position) {
            return Err(missing());
        }
        let span = span.slice(it.position, 1);
        let placed = db.placed(span, true).await?.pop().ok_or_else(missing)?;
        let cells = db.cells(run.id, span).await?.pop().unwrap_or_default();
        let job = db.job(run.root).await?;
        let model = job.model(Role::answering(alternative)).clone();
        let needs_bound = job.budget.max_cost.or(db.quota().await?.max_monthly_cost).is_some();
        let version = Version { model: Some(model.clone()), ..db.version(version).await? };

        let retrieved = cells.iter().find_map(|cell| cell.retrieved.as_deref());
        let neighbours = &neighbours_given(&mut db, &version, retrieved).await?;
        let request = |repetition| {
            version
                .request(&Input { neighbours, ..version.input(&scoring, &placed.row, repetition) })
        };
        let payloads = (0..scoring.repetitions).map_while(|it| request(it).payload);
        let payloads = payloads.map(|payload| payload.to_string()).collect();
        let body = || lathe_llm::first_body(&model, &request(0), needs_bound).to_string();
        let body = model.program.is_none().then(body);
        let dispatch = v1::Dispatch { payloads, body, ..dispatch(request(0), model.name) };
        let cells = cell_views(&placed, cells, &scoring, &inputs(&version.prompt, &scoring));
        Ok(v1::GetRowResponse { cells, dispatch: Some(dispatch) })
    }

    async fn arms(&self, run: &str, baseline: Option<&str>) -> Result<(Arms, Experiment)> {
        let mut arms = Arms { run: self.find_run(run).await?, baseline: None };
        if let Some(id) = baseline {
            arms.baseline = Some(self.find_run(id).await?);
        }
        let mut db = self.store.read().await?;
        let own = experiment(&mut db, "run", &arms.run).await?;
        if let Some(baseline) = &arms.baseline {
            let other = experiment(&mut db, "baseline", baseline).await?.span;
            if (other.split, other.part) != (own.span.split, own.span.part) {
                return Err(Invalid::new("baseline", "give an experiment on the same split").into());
            }
        }
        Ok((arms, own))
    }
}

pub async fn experiment(db: &mut Db, field: &str, run: &Run) -> Result<Experiment> {
    match db.machine(run.id).await?.workflow {
        Workflow::Experiment(experiment) => Ok(*experiment),
        _ => Err(Invalid::new(field, "only an experiment has cells; give a child's id").into()),
    }
}

/// The names of a row's input fields, those of the prompt first.
pub fn inputs(prompt: &Prompt, scoring: &Scoring) -> Vec<String> {
    let mut inputs = Vec::<String>::new();
    for name in prompt.variables().into_iter().chain(scoring.inputs.iter().map(String::as_str)) {
        if !inputs.iter().any(|known| known == name) {
            inputs.push(name.into());
        }
    }
    inputs
}

/// A text as a reader would type it: with no case, and with one space for any gap.
fn searchable(text: &str) -> String {
    Vec::from_iter(fold(text).split_whitespace()).join(" ")
}

/// Whether one of a row's fields or replies holds this searchable text.
fn holds(placed: &Placed, cells: Option<&RowCells>, text: &str) -> bool {
    let cells = cells.into_iter().flat_map(RowCells::iter);
    let replies = cells.flat_map(|cell| cell.reply.iter().chain(&cell.decision)).map(Into::into);
    placed.row.values().map(shown).chain(replies).any(|it| searchable(&it).contains(text))
}

fn answer(cells: &RowCells) -> Option<v1::RowAnswer> {
    let unscored = cells.iter().find(|cell| cell.score().is_none());
    let cell = unscored.or(cells.worst())?;
    let harshest = cell.scores.iter().min_by(|a, b| a.composite.total_cmp(&b.composite));
    let notes = harshest.map(|score| &score.notes).filter(|notes| !notes.is_empty());
    let faults = cell.credit.as_ref().and_then(|credit| credit.remark());
    let clipped = |text: &String| clip(text, SUMMARY_CHARS);
    Some(v1::RowAnswer {
        text: cell.decision.as_ref().or(cell.reply.as_ref()).map(clipped),
        remark: cell.cause.as_ref().or(notes).or(faults.as_ref()).map(clipped),
        score: cells.score(),
    })
}

/// A row's cells as clients see them, one for each repetition.
pub fn cell_views(
    placed: &Placed,
    cells: RowCells,
    scoring: &Scoring,
    inputs: &[String],
) -> Vec<v1::Cell> {
    let pending = v1::Cell {
        row: placed.number,
        inputs: to_json(&only_fields(&placed.row, inputs)).to_string(),
        columns: to_json(&placed.row).to_string(),
        expected: scoring.expected(&placed.row).map(|it| it.to_string()),
        grade: v1::Grade::Pending.into(),
        pass_rate: cells.pass_rate(),
        ..v1::Cell::default()
    };
    let view = |(repetition, cell): (u32, Option<_>)| {
        cell.into_iter().fold(v1::Cell { repetition, ..pending.clone() }, v1::Cell::with)
    };
    (1..).zip(cells.0).map(view).collect()
}
