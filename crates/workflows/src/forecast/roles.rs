//! How many calls each role has left to make, and what is assumed of their size and speed.

use lathe_domain::{ledger::Spending, model::Model, pool};

use super::{
    AGENTS_OWN_CALLS, Estimate, Forecast, Inventory, Range,
    load::{BYTES_A_TOKEN, Load},
};
use crate::{job::Role, workflow::Optimization};

/// For a model that has no output cap.
const REPLY_TOKENS: f64 = 1_000.0;
const THINKING_TOKENS: f64 = 3_000.0;
/// What rewriting may add to a prompt.
const GROWTH_TOKENS: f64 = 1_000.0;
/// An optimizer's request holds a few prompts and some dozens of rows, beside its own wording.
const BRIEF_TOKENS: Range = Range::new(300.0, 8_000.0);
const ROWS_A_BRIEF: f64 = 20.0;
const OPTIMIZER_REPLY_TOKENS: f64 = 4_000.0;

const CALL_SECONDS: Range = Range::new(0.2, 10.0);
const PROGRAM_SECONDS: Range = Range::new(0.0, 30.0);
const OPTIMIZER_SECONDS: Range = Range::new(1.0, 60.0);
const BATCH_SECONDS: f64 = 86_400.0;
/// New calls take these multiples of the time that stored calls took. Longer prompts are slower.
const DRIFT: Range = Range::new(0.5, 3.0);
/// What lathe itself may add to a call, in storing it and starting its task.
const OVERHEAD_SECONDS: Range = Range::new(0.0, 0.25);

/// A search waits for each of its experiments, which may be as small as this.
const FEWEST_CELLS: f64 = 4.0;

pub(super) struct Work<'a> {
    pub search: Option<&'a Optimization>,
    pub inventory: &'a Inventory<'a>,
    pub spent: &'a Spending,
    /// From the start, stored or not.
    pub cells: Range,
    /// The same for each alternative model.
    pub alternative_cells: Range,
}

impl Work<'_> {
    pub fn cells_left(&self) -> Range {
        let (stored, is_new) = (self.inventory.target.stored, self.spent.0.is_empty());
        let Some(search) = self.search.filter(|_| stored > 0.0 || !is_new) else {
            return self.cells.less(Range::exactly(stored));
        };
        // If a search's start is stored its candidates may be too, but never its test.
        let test = search.design.test.filter(|_| is_new).map_or(0, |test| test.len());
        let sure = f64::from(test) * f64::from(self.inventory.scoring.repetitions);
        let done = stored.max(self.paid(&self.target()));
        Range::new(sure, (self.cells.most - done).max(sure))
    }

    pub fn paid(&self, role: &str) -> f64 {
        let own = self.spent.0.iter().filter(|(account, _)| account.role == role);
        own.map(|(_, usage)| usage.calls - usage.unanswered_calls).sum::<u64>() as f64
    }

    fn target(&self) -> String {
        Role::Task.account(&self.inventory.job.model)
    }

    fn batches(&self) -> f64 {
        self.search.map_or(1.0, |_| self.cells.most / FEWEST_CELLS)
    }
}

impl Forecast {
    pub(super) fn add_target(&mut self, work: &Work) {
        let (model, calls, batches) = (&work.inventory.job.model, self.cells, work.batches());
        let (input, output) = (self.input(work.search, work.inventory), self.output(model));
        let seconds = self.seconds(&work.target(), model, work.inventory.target.seconds());
        if work.inventory.job.agent_model.is_some() {
            self.assume(AGENTS_OWN_CALLS.into());
        }
        self.add_answering(
            work,
            &work.target(),
            Load { model, calls, input, output, seconds, batches },
        );
    }

    pub(super) fn add_alternatives(&mut self, work: &Work) {
        for (index, model) in work.inventory.job.alternatives.iter().enumerate() {
            let role = Role::Alternative(index).to_string();
            let calls = work.alternative_cells.less(Range::exactly(work.paid(&role)));
            let (input, output) = (self.input(work.search, work.inventory), self.output(model));
            let seconds = self.seconds(&role, model, None);
            self.add_answering(
                work,
                &role,
                Load { model, calls, input, output, seconds, batches: work.batches() },
            );
        }
    }

    /// Batches halve the cost of an evaluation, and of some of a search.
    fn add_answering(&mut self, work: &Work, role: &str, load: Load) {
        let is_batched = load.model.batch;
        self.add(role, load);
        if let Some((_, estimate)) = self.roles.last_mut().filter(|_| is_batched) {
            let share = Range::new(0.5, if work.search.is_some() { 1.0 } else { 0.5 });
            estimate.cost = estimate.cost.map(|cost| cost * share);
            estimate.seconds.most += BATCH_SECONDS * if work.search.is_some() { 3.0 } else { 1.0 };
            self.assume("A batch costs half, and ends within a day.".into());
        }
    }

    pub(super) fn add_judges(&mut self, work: &Work) {
        let Inventory { job, target, judges, .. } = work.inventory;
        for (judge, count) in job.judges.iter().zip(judges) {
            // A new reply may be one that another version gave, and then its verdict is stored.
            let cells =
                work.cells.most + job.alternatives.len() as f64 * work.alternative_cells.most;
            let all = cells * count.calls / target.calls;
            let calls = match (&work.inventory.scoring.outputs, work.search) {
                (Some(outputs), _) => Range::new(0.0, all * f64::from(outputs.askings())),
                (None, search) if judge.confirms => {
                    let test = search.and_then(|it| it.design.test).map_or(0, |test| test.len());
                    Range::new(0.0, 2.0 * f64::from(test * work.inventory.scoring.repetitions))
                }
                (None, _) => Range::new(count.due, (all.round() - count.stored).max(count.due)),
            };
            let (name, model) = (judge.role(), &judge.model);
            let input = count.input() + Range::new(0.0, reply_tokens(&job.model));
            let (output, seconds) = (
                self.output(model),
                self.seconds(&format!("judge {}", judge.name), model, count.seconds()),
            );
            self.add(&name, Load { model, calls, input, output, seconds, batches: work.batches() });
        }
    }

    /// Each row is embedded once as it is asked about, and those of train once more for the pool.
    pub(super) fn add_embedder(&mut self, work: &Work) {
        let (Inventory { job, version, target, .. }, role) = (work.inventory, "embedder");
        let is_used = version.prompt.retrieval.is_some()
            || work.search.is_some_and(|it| it.design.has_embedder());
        let Some(model) = job.embedder().filter(|_| is_used) else { return };
        let rows = work.search.map_or(work.cells.most, |search| {
            let design = &search.design;
            f64::from(
                2 * design.train.len().min(pool::MAX_ROWS)
                    + design.judged().len()
                    + design.test.map_or(0, |it| it.len()),
            )
        });
        let calls = Range::new(0.0, rows).less(Range::exactly(work.paid(role)));
        let (input, output) = (Range::new(1.0, target.input().most), Range::default());
        let seconds = self.seconds(role, model, None);
        self.add(role, Load { model, calls, input, output, seconds, batches: 1.0 });
    }

    pub(super) fn add_optimizer(&mut self, inventory: &Inventory, calls: Range) {
        let (job, seconds) = (inventory.job, OPTIMIZER_SECONDS);
        let input = BRIEF_TOKENS + Range::new(0.0, ROWS_A_BRIEF * inventory.target.input().most);
        let estimate = |model: &Model| {
            let cap = model.max_output_tokens.map_or(OPTIMIZER_REPLY_TOKENS, f64::from);
            let output = Range::new(1.0, cap + thinking_tokens(model));
            Load { model, calls, input, output, seconds, batches: calls.most }.estimate()
        };
        // Any of the calls may go to any seat of a fusion.
        let seats =
            job.fusion.iter().filter(|_| job.search.fuses()).flat_map(|it| it.models.iter());
        self.roles.push((
            "optimizer".into(),
            seats.map(estimate).fold(estimate(&job.optimizer), Estimate::or),
        ));
        self.assume(format!(
            "An optimizer's call takes {} to {} s, and writes up to its cap or \
             {OPTIMIZER_REPLY_TOKENS} tokens.",
            seconds.least, seconds.most
        ));
    }

    fn add(&mut self, role: &str, mut load: Load) {
        if load.model.program.is_some() {
            (load.input, load.output) = Default::default();
            self.assume("The tokens that your own programs use are left out.".into());
        }
        self.roles.push((role.into(), load.estimate()));
    }

    /// The target's, which grows as a search goes on.
    fn input(&mut self, search: Option<&Optimization>, inventory: &Inventory) -> Range {
        // The requests that were sized have no neighbours in them.
        let prompt = &inventory.version.prompt;
        let retrieved =
            prompt.retrieval.as_ref().map_or(0, |_| prompt.chars() - prompt.bare().chars());
        let start = inventory.target.input() + Range::new(0.0, retrieved as f64 / BYTES_A_TOKEN);
        let Some(search) = search else { return start };
        let examples = search.most_examples();
        let rewriting = if search.optimizer_calls().most > 0 { GROWTH_TOKENS } else { 0.0 };
        let growth = rewriting + start.most * examples as f64;
        let limit = search.design.search.max_prompt_chars;
        let growth = limit.map_or(growth, |chars| growth.min(f64::from(chars) / BYTES_A_TOKEN));
        self.assume(format!("The search adds up to {growth:.0} tokens to a prompt."));
        start + Range::new(0.0, growth)
    }

    fn output(&mut self, model: &Model) -> Range {
        let most = reply_tokens(model) + thinking_tokens(model);
        if model.max_output_tokens.is_none() && model.program.is_none() {
            self.assume(format!(
                "A reply has up to {most} tokens, thinking included; max_output_tokens narrows that."
            ));
        }
        Range::new(1.0, most)
    }

    fn seconds(&mut self, role: &str, model: &Model, stored: Option<f64>) -> Range {
        let usual = if model.program.is_some() { PROGRAM_SECONDS } else { CALL_SECONDS };
        let seconds = stored.map_or(usual, |mean| DRIFT * mean + OVERHEAD_SECONDS);
        let basis = if stored.is_some() { ", going by the stored ones" } else { "" };
        self.assume(format!(
            "A call to the {role} takes {:.1} to {:.1} s{basis}, with {} at a time.",
            seconds.least, seconds.most, model.settings.limits.concurrency
        ));
        seconds
    }
}

fn reply_tokens(model: &Model) -> f64 {
    model.max_output_tokens.map_or(REPLY_TOKENS, f64::from)
}

/// What thinking adds to a reply, unless the user's cap covers both.
fn thinking_tokens(model: &Model) -> f64 {
    if model.thinks() && model.users_cap().is_none() { THINKING_TOKENS } else { 0.0 }
}
