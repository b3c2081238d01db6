//! The `pareto` strategy: rewrite any version that is the best on some row, from a few training
//! rows, and measure only a child that does better on those.

use std::collections::BTreeMap;

use lathe_domain::{
    dataset::split::Span, digest::rng, scoring::goal::TIE, stats::contrast::Contrast,
};

use super::{
    Candidate, Contender, Standing, StepName, revise,
    turn::{Proposer, Study, Turn, side_by_side},
};
use crate::{
    design::Design,
    query::Question,
    search::analysis::{Background, Brief},
    workflow::{
        context::{Context, Flow},
        experiment::Measured,
    },
};

const WIDTH: u32 = 4;
const MINIBATCH: u32 = 3;

pub(super) struct Pareto;

impl Proposer for Pareto {
    fn width(&self) -> u32 {
        WIDTH
    }

    fn study(&self, _: &Design) -> Study {
        Study { train_rows: 2 * MINIBATCH * WIDTH, optimizer_calls: WIDTH }
    }

    fn propose(&self, cx: &mut Context, turn: &mut Turn, cohort: &mut Vec<Candidate>) -> Flow<()> {
        let (search, design) = (turn.search, &turn.search.design);
        if cohort.iter().any(|candidate| candidate.studied.is_none()) {
            deal(cx, turn, cohort)?;
        }
        let minibatch = |candidate: &Candidate| candidate.studied.unwrap_or(design.train);

        let mut parents = BTreeMap::new();
        side_by_side(cx, cohort, |cx, candidate| {
            let (parent, span) = (candidate.parent, minibatch(candidate));
            let measure = |cx: &mut Context| turn.measure(cx, parent, span);
            let tried = candidate.steps.run(StepName::Analyze, cx, measure)?;
            if tried.summary.metrics.score.is_none_or(|score| score >= 1.0) {
                candidate.conclude(Standing::Skipped, cx.now);
            }
            parents.insert(candidate.place, tried);
            Ok(())
        })?;

        turn.each(cx, cohort, |cx, candidate| {
            let Measured { experiment, summary } = parents[&candidate.place].clone();
            let (key, fields) = (turn.own_key(candidate, "trials"), design.fields.clone());
            let trials =
                cx.scan(&key, minibatch(candidate), &[experiment], || Question::Samples(fields))?;
            // What lost in one lineage may win in another, so there is no history to tell.
            let brief = || Brief { history: Vec::new(), ..search.brief() };
            revise::write(
                cx,
                turn,
                candidate,
                brief,
                summary.metrics,
                trials,
                Background::default(),
            )
        })?;

        side_by_side(cx, cohort, |cx, candidate| {
            let Some(version) = candidate.version else { return Ok(()) };
            let parent = &parents[&candidate.place];
            let (span, label) = (minibatch(candidate), search.label(turn.round, candidate));
            let key = turn.own_key(candidate, "screen");
            let screen: Contrast = candidate.steps.run(StepName::Experiment, cx, |cx| {
                let child = turn.measure_as(cx, version, span, &label)?;
                cx.scan(&key, span, &[parent.experiment, child.experiment], || Question::Contrast)
            })?;
            if screen.challenger.score <= screen.incumbent.score.map(|score| score + TIE) {
                candidate.conclude(Standing::Dropped, cx.now);
            }
            Ok(())
        })
    }
}

/// Gives each candidate a parent, drawn by how many fronts it is on, and the next minibatch.
fn deal(cx: &mut Context, turn: &Turn, cohort: &mut [Candidate]) -> Flow<()> {
    let (design, pool) = (&turn.search.design, pool(turn));
    let experiments: Vec<_> = pool.iter().map(|member| member.experiment).collect();
    let weights: Vec<u32> =
        cx.scan(&turn.key("front"), design.judged(), &experiments, || Question::Front)?;
    let mut rng = rng(design.seed, &turn.key("parents"));
    let earlier = turn.search.past().count() as u32;
    for candidate in cohort {
        let mut lot = i64::from(rng.u32(..weights.iter().sum::<u32>().max(1)));
        let drawn = pool.iter().zip(&weights).find(|&(_, &weight)| {
            lot -= i64::from(weight);
            lot < 0
        });
        let parent = drawn.map_or(turn.best, |(member, _)| member);
        candidate.parent = parent.version;
        candidate.analyzed = Some(parent.version);
        candidate.studied = Some(minibatch(design, earlier + candidate.place));
    }
    Ok(())
}

/// The baseline, and every candidate that was neither dropped nor lost on the way.
fn pool(turn: &Turn) -> Vec<Contender> {
    let finished = turn.search.past().filter(|(_, it)| it.is_ranked());
    let all = turn.search.baseline.clone().into_iter();
    let all = all.chain(finished.filter_map(|(round, candidate)| candidate.contender(round)));
    all.map(|it| if it.version == turn.best.version { turn.best.clone() } else { it }).collect()
}

/// Train is in seeded order, which serves for the first epoch. Each later one cuts it in other
/// places, and shuffles the pieces.
fn minibatch(design: &Design, number: u32) -> Span {
    let train = design.train;
    let pieces = train.len().div_ceil(MINIBATCH);
    let (epoch, mut piece) = (number / pieces, number % pieces);
    if epoch > 0 {
        let mut order: Vec<_> = (0..pieces).collect();
        rng(design.seed, &format!("epoch/{epoch}")).shuffle(&mut order);
        piece = order[piece as usize];
    }
    let start = (piece * MINIBATCH + epoch % MINIBATCH).min(train.len().saturating_sub(MINIBATCH));
    train.slice(train.start + start, MINIBATCH)
}
