//! The parts of a run on the wire.

use lathe_domain::{
    Timestamp,
    money::per_1000,
    prompt::Prompt,
    scoring::{
        cell::Counts,
        credit::Matches,
        goal::Goals,
        metrics::{ClassMetrics, FieldMetrics, Metrics},
    },
    summary::{Latency, Spread},
};
use lathe_workflows::{
    design::Design,
    workflow::{
        CallRange, Optimization,
        optimization::{Candidate, Contender, CrossValidation, Round, Step, Test},
    },
};
use serde_json::json;

use crate::{v1, word::Word};

pub fn timestamp(millis: Timestamp) -> Option<prost_types::Timestamp> {
    let nanos = (millis.rem_euclid(1000) * 1_000_000) as i32;
    Some(prost_types::Timestamp { seconds: millis.div_euclid(1000), nanos })
}

pub fn round(round: &Round, goals: &Goals, with_findings: bool) -> v1::Round {
    let candidates = round.candidates.iter().map(|it| candidate(it, goals, with_findings));
    v1::Round {
        number: round.number,
        merge_lead: round.merge_lead(goals),
        finished: round.is_finished(),
        candidates: candidates.collect(),
    }
}

fn candidate(candidate: &Candidate, goals: &Goals, with_findings: bool) -> v1::Candidate {
    let findings = candidate.findings.as_ref().filter(|_| with_findings).map(|bundle| {
        let mut findings = json!(bundle);
        findings["appliedChanges"] = json!(candidate.applied);
        findings["unappliedSuggestions"] = json!(candidate.unapplied);
        findings.to_string()
    });
    v1::Candidate {
        strategy: v1::Strategy::number(candidate.strategy),
        author: candidate.author().map(|seat| seat.to_string()),
        standing: candidate.standing.map_or(0, v1::Standing::number),
        parent: candidate.parent.to_string(),
        analyzed: candidate.analyzed.map(|id| id.to_string()),
        version: candidate.version.map(|id| id.to_string()),
        score: candidate.metrics.as_ref().and_then(|metrics| goals.score(metrics)),
        metrics: candidate.metrics.as_ref().map(Into::into),
        change_summary: candidate.notes.change_summary.clone(),
        techniques: candidate.techniques.clone(),
        patched: candidate.notes.patched.clone(),
        schema_reason: candidate.notes.schema_reason.clone(),
        warnings: candidate.warnings.clone(),
        steps: candidate.steps.0.iter().map(Into::into).collect(),
        findings,
        rows: candidate.rows,
        pasted_rows: candidate.pasted.clone(),
        component: candidate.component.clone(),
    }
}

impl v1::Run {
    /// Nothing more will happen to it without a command.
    pub fn is_at_rest(&self) -> bool {
        self.state() != v1::State::Running && self.active_tasks == 0
    }
}

impl v1::Contender {
    pub fn new(contender: &Contender, prompt: Prompt, design: &Design) -> Self {
        let (goals, per_row) = (&design.goals, contender.per_row);
        Self {
            version: contender.version.to_string(),
            round: contender.round,
            model: String::new(),
            experiment: contender.experiment.to_string(),
            rows: contender.rows,
            components: prompt.components_in(design.rewritable).into_iter().collect(),
            retrieval: prompt.retrieval.map(Into::into),
            input_tokens: per_row.map(|it| it.input_tokens),
            output_tokens: per_row.map(|it| it.output_tokens),
            cost_per_1000_usd: per_row.and_then(|it| it.cost).map(per_1000),
            system: prompt.system.map(|system| system.0),
            prompt: prompt.template.0,
            examples: prompt.examples.into_iter().map(Into::into).collect(),
            score: goals.score(&contender.metrics),
            metrics: Some((&contender.metrics).into()),
        }
    }
}

impl v1::Test {
    pub fn new(test: &Test, search: &Optimization) -> Self {
        let (contrast, goals) = (&test.gain.contrast, &search.design.goals);
        let costs = test.costs.map(|costs| costs.map(per_1000));
        let (low, high) = test.gain.interval.unzip();
        Self {
            rows: contrast.rows,
            baseline: goals.score(&contrast.incumbent),
            best: goals.score(&contrast.challenger),
            gain: test.gain.gain,
            low,
            high,
            verdict: v1::Verdict::number(test.gain.verdict),
            looks: test.looks,
            goals_met: test.goals_met(goals),
            unmet_goals: goals.shortfalls(test.metrics()),
            baseline_reply_chars: test.reply_chars.map(|[old, _]| old),
            best_reply_chars: test.reply_chars.map(|[_, new]| new),
            confirmation: search
                .design
                .confirming_judge
                .clone()
                .zip(test.confirmation.as_ref())
                .map(|(judge, it)| {
                    let (low, high) = it.interval.unzip();
                    v1::Confirmation {
                        judge,
                        gain: it.gain,
                        low,
                        high,
                        verdict: v1::Verdict::number(it.verdict),
                    }
                }),
            confidence: test.gain.confidence,
            baseline_experiment: test.baseline_experiment.to_string(),
            best_experiment: test.best_experiment.to_string(),
            tolerance: search.tolerance(),
            lost: search.has_lost(),
            baseline_cost_per_1000_usd: costs.map(|[old, _]| old),
            best_cost_per_1000_usd: costs.map(|[_, new]| new),
            saving_per_1000_usd: costs.map(|[old, new]| old - new),
            neighbours: test.vote.as_ref().and_then(|vote| vote.score),
        }
    }
}

impl v1::CrossValidation {
    pub fn new(CrossValidation { folds, gain }: &CrossValidation, goals: &Goals) -> Self {
        let (low, high) = gain.interval.unzip();
        Self {
            folds: *folds,
            rows: gain.contrast.rows,
            baseline: goals.score(&gain.contrast.incumbent),
            best: goals.score(&gain.contrast.challenger),
            gain: gain.gain,
            low,
            high,
            verdict: v1::Verdict::number(gain.verdict),
            confidence: gain.confidence,
        }
    }
}

impl v1::CellCounts {
    pub fn new(total: u32, counts: Counts) -> Self {
        let Counts { correct, incorrect, unparsed, failed, recorded } = counts;
        let pending = total.saturating_sub(counts.done());
        Self { total, correct, incorrect, unparsed, failed, pending, recorded }
    }
}

impl From<&Step> for v1::Step {
    fn from(step: &Step) -> Self {
        Self {
            name: step.name.to_string(),
            status: v1::StepStatus::number(step.status),
            start_time: timestamp(step.started),
            end_time: step.ended.and_then(timestamp),
            error: step.error.clone(),
        }
    }
}

impl From<&Metrics> for v1::Metrics {
    fn from(metrics: &Metrics) -> Self {
        let Metrics {
            accuracy,
            precision,
            recall,
            f1,
            score,
            ref classes,
            ref judges,
            has_partial_credit: partial_credit,
            ..
        } = *metrics;
        let class = |(name, &ClassMetrics { precision, recall, f1, support }): (&String, _)| {
            (name.clone(), v1::ClassMetrics { precision, recall, f1, support })
        };
        let (classes, judges) = (classes.iter().map(class).collect(), judges.clone());
        let field = |(path, &FieldMetrics { accuracy, values }): (&String, _)| {
            let Matches { right, wrong, missed, invented } = values;
            (path.clone(), v1::FieldMetrics { accuracy, right, wrong, missed, invented })
        };
        let fields = metrics.fields.iter().map(field).collect();
        Self {
            accuracy,
            agreement: None,
            precision,
            recall,
            f1,
            classes,
            score,
            judges,
            fields,
            partial_credit,
        }
    }
}

impl From<Latency> for v1::Latency {
    fn from(Latency { mean_ms, p50_ms, p95_ms }: Latency) -> Self {
        Self { mean_ms, p50_ms, p95_ms }
    }
}

impl From<CallRange> for v1::CountRange {
    fn from(CallRange { least, most }: CallRange) -> Self {
        Self { least, most }
    }
}

impl From<&Spread> for v1::Spread {
    fn from(&Spread { rows, mean, deviation, interval }: &Spread) -> Self {
        let (low, high) = interval.unzip();
        Self { rows, mean, deviation, low, high }
    }
}
