//! Cross-validation, for too few rows to hold a test out of. The whole search is run once for each
//! fold, without that fold's rows, and is then tested on them. So every row judges one search that
//! never saw it. That measures the method: the prompt that the user takes away comes from one more
//! search, on all rows, and no row has tested it.

use std::collections::HashMap;

use lathe_domain::{
    dataset::split::{Part, Span},
    stats::contrast::{Gain, Terms},
};
use serde::{Deserialize, Serialize};

use super::Optimization;
use crate::{
    design::Design,
    query::{Query, Question, Scan},
    workflow::{
        Choice, Need, Workflow,
        context::{Context, Flow, at},
    },
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CrossValidation {
    pub folds: u32,
    /// Of each fold's best over the baseline, on all rows.
    pub gain: Gain,
}

/// The part of each row in one fold's search, from the rows' groups in their stratified order. A
/// `fold` beyond the last has no test.
pub fn divide_into_folds(groups: &[u64], folds: u32, fold: u32) -> Vec<Part> {
    let (mut parts, mut kept) = (HashMap::new(), 0);
    let part = |group: &u64| {
        let is_tested = parts.len() as u32 % folds == fold;
        *parts.entry(*group).or_insert_with(|| {
            kept += u32::from(!is_tested);
            match kept % 2 {
                _ if is_tested => Part::Test,
                1 => Part::Train,
                _ => Part::Selection,
            }
        })
    };
    groups.iter().map(part).collect()
}

impl Optimization {
    /// Leaves the design with the train and selection of the last search.
    pub(super) fn cross_validate(&mut self, cx: &mut Context) -> Flow<()> {
        let is_due = self.cross_validation.is_none();
        let Some((folds, baseline)) = self.design.folds.zip(self.design.start).filter(|_| is_due)
        else {
            return Ok(());
        };
        let all = self.design.train;
        let parts: Vec<[Span; 3]> = cx.ask("folds", || Need::Query(Query::Folds(all, folds)))?;
        let mut tests = Vec::new();
        // One at a time, so that each finds on record the replies that those before have paid for.
        for (number, &[train, selection, test]) in (1..=folds).zip(&parts) {
            let (scope, name) = (format!("folds/{number}/"), format!("fold {number}"));
            let search = || {
                Optimization::new(Design { train, selection, folds: None, ..self.design.clone() })
            };
            let child = cx.child_name(&name);
            let need =
                || Need::Child { name: child, workflow: Workflow::Optimization(search().into()) };
            let Choice { best, .. } = at(&name, cx.ask(&scope, need))?;
            let mut experiments = Vec::new();
            for (version, arm) in [(baseline, "baseline"), (best, "best")] {
                let measured =
                    self.experiment(cx, &scope, version, test, &format!("{name} · {arm}"));
                experiments.push(at(&name, measured)?.experiment);
            }
            tests.push((test, experiments));
        }

        let looks = cx.ask("folds/looks", || Need::Query(Query::Look(all)))?;
        let question = Question::Gain {
            goals: self.design.goals.clone(),
            bootstrap: self.bootstrap(looks),
            terms: Terms::default(),
        };
        let scans = tests.into_iter().map(|(span, experiments)| Scan {
            span,
            experiments,
            question: question.clone(),
        });
        let gain = cx.ask("folds/gain", || Need::Query(Query::Scan(scans.collect())))?;
        cx.forget("folds");
        self.cross_validation = Some(CrossValidation { folds, gain });
        if let Some(&[train, selection, _]) = parts.last() {
            (self.design.train, self.design.selection) = (train, selection);
        }
        Ok(())
    }
}
