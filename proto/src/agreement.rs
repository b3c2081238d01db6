//! Where a model gave the expected answers, nobody knows them to be right. What would be an accuracy
//! is then shown as agreement.

use crate::v1::{self, run::Details};

impl v1::Run {
    pub fn with_agreement_named(mut self) -> Self {
        match self.details.as_mut().filter(|_| self.agreement_with.is_some()) {
            Some(Details::Experiment(it)) => {
                it.metrics.iter_mut().for_each(v1::Metrics::name_agreement);
                it.unmet_goals.iter_mut().for_each(|text| *text = renamed(text));
                it.spreads = std::mem::take(&mut it.spreads)
                    .into_iter()
                    .map(|(key, spread)| (renamed(&key), spread))
                    .collect();
                self.lineup.iter_mut().for_each(|lineup| lineup.measure = renamed(&lineup.measure));
            }
            Some(Details::Optimization(it)) => {
                let unmet = it.test.iter_mut().flat_map(|test| &mut test.unmet_goals);
                it.goals
                    .iter_mut()
                    .chain(unmet)
                    .chain([&mut it.measure])
                    .for_each(|text| *text = renamed(text));
                let contenders =
                    it.baseline.iter_mut().chain(&mut it.best).map(|it| &mut it.metrics);
                let candidates = it
                    .rounds
                    .iter_mut()
                    .flat_map(|it| &mut it.candidates)
                    .map(|it| &mut it.metrics);
                contenders.chain(candidates).flatten().for_each(v1::Metrics::name_agreement);
            }
            Some(Details::Comparison(it)) => it.measure = renamed(&it.measure),
            Some(Details::Fusion(_) | Details::External(_)) | None => {}
        }
        self
    }

    /// What the share of right answers is called in this run.
    pub fn accuracy_word(&self) -> &'static str {
        if self.agreement_with.is_some() { "agreement" } else { "accuracy" }
    }
}

impl v1::Metrics {
    pub fn name_agreement(&mut self) {
        self.agreement = self.accuracy.take();
    }
}

fn renamed(measure: &str) -> String {
    measure.strip_prefix("accuracy").map_or(measure.into(), |rest| format!("agreement{rest}"))
}
