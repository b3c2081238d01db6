//! The `reflect` strategy: study the errors on train, then rewrite the instruction.

use super::{Candidate, Standing, StepName, Turn, examples};
use crate::{
    analysis::{Analysis, Findings, Proposal, Rewrite, Wishes},
    evidence::Evidence,
    id::VersionId,
    job::Strategy,
    metrics::Metrics,
    query::Question,
    task::Consult,
    workflow::context::{Context, Flow},
};

pub(super) fn propose(cx: &mut Context, turn: &Turn, candidate: &mut Candidate) -> Flow<Proposal> {
    let (analysed, compared) = subjects(turn);
    candidate.analysed = Some(analysed);
    let (findings, metrics) = candidate
        .steps
        .run(StepName::ErrorAnalysis, cx, |cx| analyse(cx, turn, analysed, compared))?;
    candidate.findings = Some(findings.bundle.clone());
    candidate.warnings = findings.warnings;

    candidate.steps.run(StepName::GeneratePrompt, cx, |cx| {
        cx.consult(&turn.key("generate"), || {
            Consult::Rewrite(Rewrite {
                brief: turn.search.brief(),
                wishes: wishes(turn),
                parent: turn.parent.prompt.clone(),
                metrics,
                bundle: findings.bundle,
                is_retry: analysed != turn.best.version,
            })
        })
    })
}

/// Each worked example repeats the template, so beside them a rewrite shares their limit.
fn wishes(turn: &Turn) -> Wishes {
    let (mut wishes, parent) = (turn.search.wishes(), &turn.parent.prompt);
    if !parent.examples.is_empty() {
        let limit = examples::max_chars(&turn.search.plan, parent).max(parent.chars());
        wishes.max_prompt_chars.get_or_insert(limit as u32);
    }
    wishes
}

/// The version whose errors are studied, and the one that its regressions are counted from.
fn subjects(turn: &Turn) -> (VersionId, Option<VersionId>) {
    let (search, best) = (turn.search, turn.best.version);
    // A rewrite that did harm has the most to teach about what the next must avoid.
    let last = search.past().rev().find(|(_, it)| it.strategy == Strategy::Reflect);
    if let Some((_, last)) = last
        && let (Some(worse), Some(Standing::Worse)) = (last.version, last.standing)
        && last.parent == best
    {
        return (worse, Some(best));
    }

    let Some((round, origin)) = search.past().rev().find(|(_, it)| it.won()) else {
        return (best, None);
    };
    // Alone, this strategy compares each round with the one before. Beside others, that round
    // may be another's, and the parent is what this version was changed from.
    let before = search.past().find(|(number, it)| number + 1 == round && it.metrics.is_some());
    let before = before.filter(|_| search.strategies().len() == 1).and_then(|(_, it)| it.version);
    (best, Some(before.unwrap_or(origin.parent)))
}

fn analyse(
    cx: &mut Context,
    turn: &Turn,
    analysed: VersionId,
    compared: Option<VersionId>,
) -> Flow<(Findings, Metrics)> {
    let plan = &turn.search.plan;
    let measured = turn.train(cx, analysed, plan.train)?;
    let mut experiments = vec![measured.experiment];
    if let Some(compared) = compared {
        experiments.push(turn.train(cx, compared, plan.train)?.experiment);
    }
    let question = || Question::Evidence(plan.fields.clone());
    let evidence: Evidence = cx.scan(&turn.key("evidence"), plan.train, &experiments, question)?;
    let metrics = measured.summary.metrics;
    if evidence.buckets.is_empty() {
        return Ok((Findings::default(), metrics));
    }

    let prompt = cx.version(turn.scope, analysed)?.prompt;
    let compared = compared.map(|id| cx.version(turn.scope, id)).transpose()?.map(|it| it.prompt);
    let findings = cx.consult(&turn.key("analyze"), || {
        let (brief, metrics) = (turn.search.brief(), metrics.clone());
        Consult::Analyze(Analysis { brief, prompt, compared, metrics, evidence })
    })?;
    Ok((findings, metrics))
}
