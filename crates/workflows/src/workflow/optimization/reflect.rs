//! The `reflect` strategy: study the errors on train, then rewrite the instruction.

use lathe_domain::model::reply::Flaw;
use lathe_domain::{id::VersionId, prompt::Prompt, scoring::metrics::Metrics};

use super::{
    Candidate, Standing, StepName, examples,
    round::together,
    study,
    turn::{Proposer, Study, Turn},
    validate,
};
use crate::{
    design::Design,
    fusion::Capability,
    job::{AnalysisKind, Strategy},
    query::Question,
    search::{
        analysis::{Analysis, Findings, Guidance, Rewrite},
        evidence::{Evidence, Sample},
    },
    task::Consult,
    workflow::context::{Context, Flow},
};

/// Five confusions, ten regressions, each flaw, and a summary.
const BUCKET_CALLS: u32 = 5 + 10 + Flaw::ALL.len() as u32 + 1;

pub(super) struct Reflect;

impl Proposer for Reflect {
    fn study(&self, design: &Design) -> Study {
        Study {
            train_rows: study::whole(design).len(),
            optimizer_calls: analysis_calls(design) + 1,
        }
    }

    fn propose(&self, cx: &mut Context, turn: &mut Turn, cohort: &mut Vec<Candidate>) -> Flow<()> {
        let (rewrite, warnings) = diagnose(cx, turn, cohort)?;
        turn.each(cx, cohort, |cx, candidate| {
            candidate.component = Some(rewrite.component.clone());
            candidate.findings = Some(rewrite.bundle.clone());
            candidate.warnings = warnings.clone();
            candidate.steps.run(StepName::Generate, cx, |cx| {
                cx.consult(&turn.key("generate"), || Consult::Rewrite(rewrite.clone()))
            })
        })
    }
}

/// The most calls that an analysis takes.
pub(super) fn analysis_calls(design: &Design) -> u32 {
    match (design.search.analysis, &design.panel) {
        (AnalysisKind::Validate, Some(panel)) => panel.most_calls(Capability::Inspect),
        _ => BUCKET_CALLS,
    }
}

/// Studies the errors for a whole cohort. Returns the rewrite that they call for, and any warnings.
pub(super) fn diagnose(
    cx: &mut Context,
    turn: &mut Turn,
    cohort: &mut [Candidate],
) -> Flow<(Rewrite, Vec<String>)> {
    let (analyzed, compared) = subjects(turn);
    cohort.iter_mut().for_each(|candidate| candidate.analyzed = Some(analyzed));
    let Diagnosis { findings: Findings { bundle, warnings }, metrics, is_traced } =
        together(StepName::Analyze, cx, cohort, |cx| analyse(cx, turn, analyzed, compared))?;
    let parent = turn.prompt(cx, cohort[0].parent)?;
    let rewrite = Rewrite {
        brief: turn.search.brief(),
        wishes: wishes(turn, &parent),
        component: turn.component(&parent, &cohort[0]),
        parent,
        metrics,
        bundle,
        trials: Vec::new(),
        // A fusion merges its drafts, so they must all be of one component.
        is_traced: is_traced && cohort[0].strategy != Strategy::Fusion,
        is_retry: analyzed != turn.best.version,
        background: Default::default(),
    };
    Ok((rewrite, warnings))
}

/// Beside worked examples, a rewrite shares their limit.
pub(super) fn wishes(turn: &Turn, parent: &Prompt) -> Guidance {
    let mut wishes = turn.search.wishes();
    if !parent.examples.is_empty() {
        let limit = examples::max_chars(&turn.search.design, parent).max(parent.chars());
        wishes.max_prompt_chars.get_or_insert(limit as u32);
    }
    wishes
}

/// The version whose errors are studied, and the one that its regressions are counted from.
fn subjects(turn: &Turn) -> (VersionId, Option<VersionId>) {
    let (search, best) = (turn.search, turn.best.version);
    // A rewrite that did harm has the most to teach about what the next must avoid.
    let last = search.past().next_back();
    if let Some((_, last)) = last
        && let (Some(worse), Some(Standing::Worse | Standing::Dropped)) =
            (last.version, last.standing)
        && last.parent == best
    {
        return (worse, Some(best));
    }

    let Some((round, origin)) = search.past().rev().find(|(_, it)| it.won()) else {
        return (best, None);
    };
    let before = search.past().find(|(number, it)| number + 1 == round && it.metrics.is_some());
    let before = before.and_then(|(_, it)| it.version);
    (best, Some(before.unwrap_or(origin.parent)))
}

struct Diagnosis {
    findings: Findings,
    metrics: Metrics,
    is_traced: bool,
}

fn analyse(
    cx: &mut Context,
    turn: &mut Turn,
    analyzed: VersionId,
    compared: Option<VersionId>,
) -> Flow<Diagnosis> {
    let (design, train) = (&turn.search.design, study::whole(&turn.search.design));
    let measured = turn.measure(cx, analyzed, train)?;
    let mut experiments = vec![measured.experiment];
    if let Some(compared) = compared {
        experiments.push(turn.measure(cx, compared, train)?.experiment);
    }
    let question = || Question::Evidence(design.fields.clone());
    let evidence: Evidence = cx.scan(&turn.key("evidence"), train, &experiments, question)?;
    let metrics = measured.summary.metrics;
    let is_traced = evidence.buckets.iter().flat_map(|it| &it.samples).any(Sample::is_traced);
    let diagnosis = |findings| Diagnosis { findings, metrics: metrics.clone(), is_traced };
    if evidence.buckets.is_empty() {
        return Ok(diagnosis(Findings::default()));
    }

    let prompt = turn.prompt(cx, analyzed)?;
    if design.search.analysis == AnalysisKind::Validate {
        return validate::study(cx, turn, &prompt, measured.experiment, &evidence).map(diagnosis);
    }
    let compared = compared.map(|id| turn.prompt(cx, id)).transpose()?;
    let findings = cx.consult(&turn.key("analyze"), || {
        let (brief, metrics) = (turn.search.brief(), metrics.clone());
        Consult::Analyze(Analysis { brief, prompt, compared, metrics, evidence })
    })?;
    Ok(diagnosis(findings))
}
