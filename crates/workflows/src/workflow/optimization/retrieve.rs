//! The `retrieve` strategy: show the model, for each row, the training rows that are nearest to it.

use lathe_domain::{
    prompt::{
        Language, Prompt,
        retrieval::{Pool, Retrieval},
    },
    run::{Cause, Reason},
};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    Candidate, Optimization, Standing, StepName, examples,
    round::together,
    turn::{Proposer, Study, Turn},
};
use crate::{
    design::{Design, RetrievalDesign},
    job::Strategy,
    query::Query,
    search::{analysis::Proposal, pool::Pooler},
    task::{PoolRange, Task},
    workflow::{
        Need,
        context::{Break, Context, Flow},
    },
};

/// The number of neighbours that is tried first. Half and twice as many follow if it wins.
pub(super) const USUAL_K: u32 = 8;
/// From this many classes on, most are no neighbour's.
const MANY_CLASSES: usize = 10;
const EMBEDDED_A_TASK: u32 = 256;

pub(super) struct Retrieve;

/// One way to retrieve.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Variant {
    k: u32,
    narrows_labels: bool,
}

impl Proposer for Retrieve {
    fn width(&self) -> u32 {
        2
    }

    fn has_more(&self, search: &Optimization) -> bool {
        !untried(search).is_empty()
    }

    fn study(&self, _: &Design) -> Study {
        Study { train_rows: 0, optimizer_calls: 0 }
    }

    fn propose(&self, cx: &mut Context, turn: &mut Turn, cohort: &mut Vec<Candidate>) -> Flow<()> {
        let (design, variants) = (&turn.search.design, untried(turn.search));
        cohort.truncate(variants.len().max(1));
        let Some(retrieval) = design.retrieval.as_ref().filter(|_| !variants.is_empty()) else {
            cohort[0].conclude(Standing::Skipped, cx.now);
            return Ok(());
        };
        cohort
            .iter_mut()
            .zip(&variants)
            .for_each(|(it, &variant)| it.trace.variant = Some(variant));
        let parent = Prompt { language: design.language, ..turn.prompt(cx, turn.best.version)? };
        let pool =
            together(StepName::Generate, cx, cohort, |cx| pool(cx, design, retrieval, &parent))?;
        turn.each(cx, cohort, |cx, candidate| {
            let variant = variants[candidate.place as usize];
            candidate
                .steps
                .run(StepName::Generate, cx, |_| proposal(design, &parent, pool.clone(), variant))
        })
    }
}

/// The prompt with the way to retrieve that wins most often, if the design allows any.
pub(super) fn usual(cx: &mut Context, design: &Design, parent: &Prompt) -> Flow<Option<Proposal>> {
    let Some(retrieval) = &design.retrieval else { return Ok(None) };
    let k = retrieval.k.unwrap_or(USUAL_K.min(design.search.max_examples.unwrap_or(u32::MAX)));
    let variant = Variant { k, narrows_labels: design.labels.len() >= MANY_CLASSES };
    Ok(proposal(design, parent, pool(cx, design, retrieval, parent)?, variant).ok())
}

/// Neighbours that the model is not shown, and that are there to vote.
pub(super) fn unshown(
    cx: &mut Context,
    design: &Design,
    retrieval: &RetrievalDesign,
    prompt: &Prompt,
) -> Flow<Retrieval> {
    let (pool, k) = (pool(cx, design, retrieval, prompt)?, retrieval.k.unwrap_or(USUAL_K));
    Ok(Retrieval { pool, k, max_chars: 0, narrows_labels: false, vote_at: None })
}

fn proposal(
    design: &Design,
    parent: &Prompt,
    pool: Pool,
    Variant { k, narrows_labels }: Variant,
) -> Flow<Proposal> {
    let room = examples::max_chars(design, parent).saturating_sub(parent.bare().chars());
    let retrieval = Retrieval { pool, k, max_chars: room as u32, narrows_labels, vote_at: None };
    let (rows, language) = (retrieval.pool.rows, parent.language);
    let message = if retrieval.max_chars < retrieval.pool.example_chars {
        "no training row fits within the prompt's length limit"
    } else if parent.retrieval.as_ref() == Some(&retrieval) {
        "the prompt retrieves in this way already"
    } else {
        let only = language.pick(" Only their labels may be given.", "只能回答其中的类别。");
        let only = if retrieval.narrows_labels { only } else { "" };
        let summary = match language {
            Language::English => {
                format!("Retrieved examples: the {k} nearest of {rows} rows.{only}")
            }
            Language::Chinese => format!("检索示例：{rows} 行中最相近的 {k} 行。{only}"),
        };
        return Ok(Proposal::new(parent.retrieving(retrieval), summary));
    };
    Err(Break::Fail(Cause::new(Reason::NoExamples, message)))
}

/// The search's one pool, once every row of it has its embedding.
pub(super) fn pool(
    cx: &mut Context,
    design: &Design,
    retrieval: &RetrievalDesign,
    prompt: &Prompt,
) -> Flow<Pool> {
    let pool: Pool =
        cx.ask("pool", || Need::Query(Query::Pool(Pooler::new(design, retrieval, prompt).into())))?;
    let rows = if design.has_embedder() { pool.rows } else { 0 };
    let embed = |start| {
        let range =
            || PoolRange { pool: pool.clone(), start, end: rows.min(start + EMBEDDED_A_TASK) };
        cx.ask::<Value>(&format!("pool/{start}"), || Need::Task(Task::Embed(range().into()))).err()
    };
    let breaks = (0..rows).step_by(EMBEDDED_A_TASK as usize).filter_map(embed);
    breaks.max_by_key(|stop| *stop != Break::Waiting).map_or(Ok(pool), Err)
}

/// The usual ways on any best that does not retrieve, and once one has won, its size's neighbours.
fn untried(search: &Optimization) -> Vec<Variant> {
    let (design, past) = (&search.design, search.past().rev().map(|(_, candidate)| candidate));
    let (Some(retrieval), Some(best)) = (&design.retrieval, &search.best) else {
        return Vec::new();
    };
    let most = design.search.max_examples.unwrap_or(u32::MAX);
    let held = search.source_of_examples().and_then(|it| it.trace.variant);
    let mut variants = match held {
        Some(_) if retrieval.k.is_some() => Vec::new(),
        Some(held) => [USUAL_K / 2, 2 * USUAL_K].map(|k| Variant { k: k.min(most), ..held }).into(),
        None => {
            let k = retrieval.k.unwrap_or(USUAL_K.min(most));
            let ways = [true, false]
                .into_iter()
                .filter(|narrows| !narrows || design.labels.len() >= MANY_CLASSES);
            ways.map(|narrows_labels| Variant { k, narrows_labels }).collect()
        }
    };
    let counts = |it: &&Candidate| {
        it.strategy == Strategy::Retrieve && (held.is_some() || it.parent == best.version)
    };
    variants
        .retain(|&variant| past.clone().filter(counts).all(|it| it.trace.variant != Some(variant)));
    variants.dedup();
    variants
}
