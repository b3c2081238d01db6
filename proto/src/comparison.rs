//! Comparisons and external searches on the wire.

use lathe_domain::money::dollars;
use lathe_workflows::{
    job::method::Charge,
    workflow::{
        Comparison, External,
        comparison::{Entrant, Margin, Place},
    },
};

use crate::{v1, word::Word};

impl From<&Comparison> for v1::Comparison {
    fn from(comparison: &Comparison) -> Self {
        let Comparison { design, entrants, standings, .. } = comparison;
        let placed = |places: &[Place], at: usize| {
            let (place, rest) = (&places[at], &places[at + 1..]);
            let names = rest.iter().map(|other| entrants[other.entrant].name.clone());
            v1::MethodResult {
                rank: Some(at as u32 + 1),
                score: place.score,
                test_experiment: Some(place.experiment.to_string()),
                over_baseline: Some(place.over_baseline.into()),
                over_methods: names
                    .zip(place.over_rest.iter().map(|&margin| margin.into()))
                    .collect(),
                ..(&entrants[place.entrant]).into()
            }
        };
        Self {
            measure: design.goals.headline().0.to_string(),
            baseline_version: comparison.baseline.to_string(),
            max_evaluations: design.search.max_evaluations,
            methods: match standings {
                Some(it) => (0..it.places.len()).map(|at| placed(&it.places, at)).collect(),
                None => entrants.iter().map(Into::into).collect(),
            },
            test: standings.as_ref().map(|it| v1::ComparisonTest {
                rows: comparison.test.len(),
                baseline: it.baseline_score,
                baseline_experiment: it.baseline_experiment.to_string(),
                confidence: it.confidence,
                looks: it.looks,
                goals_met: (!design.goals.listed.is_empty()).then_some(it.goals_met),
                charge: Some(it.charge.into()),
            }),
        }
    }
}

impl From<&Entrant> for v1::MethodResult {
    fn from(Entrant { name, result, .. }: &Entrant) -> Self {
        Self {
            name: name.clone(),
            run: result.map(|it| it.run.to_string()),
            version: result.map(|it| it.version.to_string()),
            charge: result.map(|it| it.charge.into()),
            duration_seconds: result.map(|it| it.duration_ms as f64 / 1e3),
            ..Self::default()
        }
    }
}

impl From<Charge> for v1::Charge {
    fn from(charge: Charge) -> Self {
        let Charge { calls, borrowed, input_tokens, output_tokens, cost, .. } = charge;
        let (cost_usd, exact) = (cost.map(dollars), charge.exact_cost().is_some());
        Self { calls, borrowed, input_tokens, output_tokens, cost_usd, exact }
    }
}

impl From<Margin> for v1::Margin {
    fn from(Margin { gain, interval, verdict }: Margin) -> Self {
        let (low, high) = interval.unzip();
        Self { gain, low, high, verdict: v1::Verdict::number(verdict) }
    }
}

impl From<&External> for v1::ExternalSearch {
    fn from(search: &External) -> Self {
        let cells = |rows| u64::from(rows) * u64::from(search.design.scoring.repetitions);
        Self {
            package: search.optimizer.as_ref().map(|it| format!("{} {}", it.package, it.version)),
            evaluations: cells(search.used.rows),
            max_evaluations: cells(search.quota),
            requests: search.used.requests,
            max_requests: search.launch.invocation.max_requests,
            resumed_from: search.forebears.last().map(ToString::to_string),
            best_version: search.choice.as_ref().map(|choice| choice.best.to_string()),
        }
    }
}
