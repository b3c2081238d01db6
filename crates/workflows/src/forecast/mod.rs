//! What a run would take, told before it starts. Each amount is a range, and what the ranges rest
//! on is said beside them.

mod inventory;
mod load;
mod range;
mod roles;

pub use inventory::{Inventory, Stored};
use lathe_domain::{
    ledger::{Budget, Spending},
    model::call::Usage,
    money::{Dollars, billionths},
};
pub use load::Estimate;
pub use range::Range;
use roles::Work;

use crate::workflow::Workflow;

/// Nothing tells beforehand how often an agent will call the job's model.
pub const AGENTS_OWN_CALLS: &str =
    "The forecast leaves out the agent's own calls to the model. A budget counts them.";

#[derive(Clone, Debug, Default)]
pub struct Forecast {
    pub stored: u64,
    /// The cells whose replies must be paid for.
    pub cells: Range,
    pub roles: Vec<(String, Estimate)>,
    pub assumptions: Vec<String>,
}

impl Forecast {
    /// `spent` is what the job's run has used so far, if it has one.
    pub fn new(workflow: &Workflow, inventory: &Inventory, spent: &Spending) -> Self {
        let search = match workflow {
            Workflow::Optimization(search) => Some(&**search),
            _ => None,
        };
        let consults = search.map(|it| Range::from(it.optimizer_calls())).unwrap_or_default();
        let Range { least, most } = workflow.forecast_of_its_model().into();
        let a_cell = f64::from(inventory.scoring.calls_a_cell());
        let confirming = search.map_or(0.0, |it| it.confirming_calls() as f64);
        let others = Range::new(consults.least + confirming, consults.most + 2.0 * confirming);
        let cells = Range::new((least - others.least) / a_cell, (most - others.most) / a_cell);
        let (alternatives, each) = workflow.forecast_of_alternatives();
        let each = Range::from(each);
        let alternative_cells = Range::new(each.least / a_cell, (each.most - others.most) / a_cell);
        let consults = Range::new(consults.least, consults.most * (1 + alternatives) as f64);
        let work = Work { search, inventory, spent, cells, alternative_cells };

        let mut forecast = Self { stored: inventory.target.stored as u64, ..Self::default() };
        forecast.cells = work.cells_left();
        if inventory.scoring.outputs.is_none() {
            forecast.add_target(&work);
        }
        forecast.add_alternatives(&work);
        forecast.add_judges(&work);
        forecast.add_embedder(&work);
        if consults.most > 0.0 {
            forecast
                .add_optimizer(inventory, consults.less(Range::exactly(work.paid("optimizer"))));
        }
        forecast.assume("No call is retried, and no other run shares the rate limits.".into());
        forecast
    }

    pub fn total(&self) -> Estimate {
        Estimate::total(self.roles.iter().map(|(_, estimate)| *estimate))
    }

    /// A sentence for each limit that is below the forecast.
    pub fn shortfalls(&self, budget: Budget, used: Usage) -> Vec<String> {
        let total = self.total();
        let short = |key: &str, cap: Option<u64>, ends: [u64; 2], show: fn(u64) -> String| {
            let ([least, most], cap) = (ends, cap.filter(|&cap| cap < ends[1])?);
            let (is, end, will) = match cap < least {
                true => ("is below even the forecast's low end", least, "will"),
                false => ("is below the forecast's high end", most, "may"),
            };
            let (cap, end) = (show(cap), show(end));
            Some(format!("budget.{key}, {cap}, {is}, {end}, so the run {will} stop early."))
        };
        let calls = [total.calls.least, total.calls.most].map(|it| used.calls + it as u64);
        let cost = total.cost.unwrap_or_default();
        let cost = [cost.least, cost.most].map(|it| used.cost + billionths(it));
        let cost = short("max_cost", budget.max_cost, cost, |it| Dollars(it).to_string());
        cost.into_iter()
            .chain(short("max_calls", budget.max_calls, calls, |it| it.to_string()))
            .collect()
    }

    fn assume(&mut self, sentence: String) {
        if !self.assumptions.contains(&sentence) {
            self.assumptions.push(sentence);
        }
    }
}
