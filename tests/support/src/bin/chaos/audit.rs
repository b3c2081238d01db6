//! The store's books against the provider's journal.

use std::collections::{HashMap, HashSet};

use lathe_tests::{bill::booked, tickets::EMBEDDER};
use serde_json::Value;

use crate::{
    books::{Books, text},
    bout::Bout,
    fleet::Log,
    journal::Entry,
    repeats::Repeats,
};

#[derive(Default)]
pub struct Audit {
    pub checks: Vec<Check>,
    pub repeats: Repeats,
    /// Of the disturbed runs.
    pub calls: usize,
    /// Of those that have prices, in the bill's unit.
    pub bill: u64,
    pub ledger: u64,
}

pub struct Check {
    pub claim: &'static str,
    pub cases: usize,
    pub breaches: Vec<String>,
}

impl Audit {
    pub fn of(
        books: &[Books],
        references: &[Books],
        journal: &[Entry],
        bouts: &[Bout],
        logs: &[Log],
    ) -> Self {
        let mut audit = Self::default();
        for books in books {
            let entries = Vec::from_iter(journal.iter().filter(|it| it.job == books.given.job));
            audit.calls += entries.len();
            audit.ending(books, references);
            audit.calls(books, journal, &entries);
            audit.cells(books, journal);
            audit.money(books, &entries);
        }

        audit.repeats = Repeats::of(journal, bouts);
        let breach = |payments: &Vec<Entry>| {
            let Entry { job, model, row, time, .. } = &payments[0];
            let bout = bouts.iter().rfind(|bout| bout.time.start < time.end);
            let faults = bout.iter().flat_map(|it| &it.faults).map(|fault| format!("{fault:#}"));
            let (times, faults) = (payments.len(), Vec::from_iter(faults).join(", "));
            format!("job {job} paid {model} {times} times for row {row:?}, first after: {faults}")
        };
        audit.checks.push(Check {
            claim: "a repeated request was in flight at a fault that could lose it",
            cases: audit.repeats.count,
            breaches: audit.repeats.unexplained.iter().map(breach).collect(),
        });
        for Log { node, text, died_by_itself } in logs {
            let is_sound = !died_by_itself && !text.contains("panicked");
            audit.check("no process panicked or left by itself", is_sound, || node.clone());
        }
        audit
    }

    pub fn holds(&self) -> bool {
        self.calls > 0 && self.checks.iter().all(|check| check.breaches.is_empty())
    }

    fn ending(&mut self, books: &Books, references: &[Books]) {
        let Books { given, run, .. } = books;
        let is_spent = given.cap.is_some() && run["reason"] == "budget";
        let has_ended = (books.is_complete() || is_spent) && run["active_tasks"] == 0;
        self.check("a run completed, or stopped at its cap", has_ended, || {
            let [state, reason, message] = ["state", "reason", "message"].map(|key| &run[key]);
            format!("job {} ({}) is {state}: {reason} {message}", given.job, given.id)
        });
        for reference in references.iter().filter(|it| it.given.recipe == given.recipe) {
            let (found, expected) = (books.result(), reference.result());
            if books.is_complete() {
                self.check("its result is that of an undisturbed run", found == expected, || {
                    format!("job {} found {found}\n    and not {expected}", given.job)
                });
            }
        }
    }

    fn calls(&mut self, books: &Books, journal: &[Entry], entries: &[&Entry]) {
        let (job, mut stamps, mut kept) = (books.given.job, HashSet::new(), HashSet::new());
        for call in books.calls.iter().filter(|call| call["unanswered"] != true) {
            let entry = source(call, job, journal).filter(|entry| call["model"] == entry.model);
            let is_true = entry.is_some() && stamps.insert(stamp(call));
            let claim = "a booked reply was sent by the provider, and is booked once";
            self.check(claim, is_true, || format!("job {job} has {call}"));
            kept.extend(entry.map(|entry| entry.request));
        }
        // A run that stopped at its cap could not buy a lost reply again.
        let requests = entries.iter().filter(|_| books.is_complete());
        for (request, entry) in HashMap::<_, _>::from_iter(requests.map(|it| (it.request, it))) {
            let claim = "a completed run has a reply to each request that it sent";
            let breach = || format!("job {job} lacks {}'s for row {:?}", entry.model, entry.row);
            self.check(claim, kept.contains(&request), breach);
        }
    }

    fn cells(&mut self, books: &Books, journal: &[Entry]) {
        let job = books.given.job;
        let stamps = books.calls.iter().map(|call| (&call["receipt"], &call["reasoning"]));
        let stamps = HashMap::<_, _>::from_iter(stamps);
        for (run, cells) in &books.experiments {
            let rows = HashSet::<_>::from_iter(cells.iter().map(|cell| &cell["row"]));
            let [total, pending] = ["total", "pending"].map(|key| run["cells"][key].as_u64());
            let is_whole = rows.len() == cells.len()
                && total.zip(pending).is_some_and(|(all, left)| all == rows.len() as u64 + left)
                && (run["state"] != "completed" || pending == Some(0));
            self.check("an experiment has each cell once, and counts them right", is_whole, || {
                format!("job {job} has {} cells and counts {}", cells.len(), run["cells"])
            });
            // The neighbours' vote takes no call.
            for cell in cells.iter().filter(|_| !text(&run["name"]).contains("vote")) {
                let entry = source(cell, job, journal);
                let mut receipts = cell["receipts"].as_array().into_iter().flatten();
                let is_true = entry.and_then(|it| it.row).is_some_and(|row| cell["row"] == row)
                    && receipts.any(|it| stamps.get(it) == Some(&&cell["reasoning"]));
                let claim = "a cell has a reply given for its row, and that reply's receipt";
                self.check(claim, is_true, || format!("job {job} has {cell}"));
            }
        }
    }

    fn money(&mut self, books: &Books, entries: &[&Entry]) {
        let Books { given, run, calls, .. } = books;
        if !given.recipe.is_priced() {
            return;
        }
        let (job, ledger) = (given.job, booked(run));
        let bill: u64 = entries.iter().map(|entry| entry.cost).sum();
        (self.bill, self.ledger) = (self.bill + bill, self.ledger + ledger);
        let sum: f64 = calls.iter().filter_map(|call| call["cost_usd"].as_f64()).sum();
        let adds_up = (sum * 1e6).round() as u64 == ledger && run["usage"]["calls"] == calls.len();
        self.check("a ledger is the sum of its calls", adds_up, || {
            format!("job {job} has {} calls for ${sum}, and counts {}", calls.len(), run["usage"])
        });
        self.check("bill <= ledger", bill <= ledger && entries.len() <= calls.len(), || {
            let (sent, booked) = (entries.len(), calls.len());
            format!("job {job} owes {bill} for {sent} calls, and has booked {ledger} for {booked}")
        });
        if let Some(cap) = given.cap {
            let breach = || format!("job {job} has booked {ledger} of {cap}");
            self.check("ledger <= cap", ledger <= cap, breach);
        }
    }

    pub fn check(&mut self, claim: &'static str, holds: bool, breach: impl FnOnce() -> String) {
        let at = self.checks.iter().position(|check| check.claim == claim).unwrap_or_else(|| {
            self.checks.push(Check { claim, cases: 0, breaches: Vec::new() });
            self.checks.len() - 1
        });
        self.checks[at].cases += 1;
        self.checks[at].breaches.extend((!holds).then(breach));
    }
}

/// The entry that a call or a cell names, if that is of this job and has the same reply.
fn source<'a>(record: &Value, job: usize, journal: &'a [Entry]) -> Option<&'a Entry> {
    let entry = journal.get(text(stamp(record)).parse::<usize>().ok()?)?;
    let has_its_reply = entry.model == EMBEDDER || record["reply"] == entry.reply;
    (entry.job == job && has_its_reply).then_some(entry)
}

fn stamp(record: &Value) -> &Value {
    &record[if record["model"] == EMBEDDER { "reported_model" } else { "reasoning" }]
}
