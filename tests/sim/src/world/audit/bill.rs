//! Money: the provider's own bill, held against the caps and the record.

use std::{collections::BTreeSet, fmt};

use lathe_domain::{
    id::{CallId, RunId},
    ledger::{Amount, Budget},
    model::call::Call,
};

use crate::{
    journal::{Journal, Promise, Sequel},
    world::Name,
};

pub struct Bill {
    /// One for each job.
    pub accounts: Vec<Account>,
    /// In the order of their arrival. They are numbered from 1.
    charges: Vec<Charge>,
}

/// What the provider and a job's user know between them.
#[derive(Default)]
pub struct Account {
    pub owed: Amount,
    /// The highest that the user has asked for.
    pub cap: Budget,
    pub is_optimizer_broken: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Payer {
    Worker(Name),
    /// No fault excuses the loss of its reply, which waits at the provider.
    Batch,
}

struct Charge {
    job: usize,
    payer: Payer,
    /// Its caller waited for the end of it.
    is_answered: bool,
    /// What its reply is on record as.
    recorded: Option<Entry>,
    /// It was in flight at a fault: before its reply was on record, the provider failed it, or its
    /// worker crashed or lost a lease.
    is_excused: bool,
}

struct Entry {
    run: RunId,
    id: CallId,
    is_verdict: bool,
}

impl Entry {
    /// Experiments that run side by side each pay their judge, even where their outputs agree.
    fn repeats(&self, earlier: &Self) -> bool {
        self.id == earlier.id && (self.run == earlier.run || !self.is_verdict)
    }
}

impl Bill {
    pub fn new(accounts: Vec<Account>) -> Self {
        Self { accounts, charges: Vec::new() }
    }

    /// Returns the charge's number.
    pub fn charge(
        &mut self,
        journal: &mut Journal,
        job: usize,
        payer: Payer,
        cost: u64,
        will_fail: bool,
    ) -> usize {
        self.charges.push(Charge {
            job,
            payer,
            is_answered: false,
            recorded: None,
            is_excused: will_fail,
        });
        journal.note(format_args!("{payer} pays for call {}", self.charges.len()));
        let Account { owed, cap, .. } = &mut self.accounts[job];
        *owed = *owed + Amount { cost, calls: 1 };
        let fits = cap.max_cost.is_none_or(|cap| owed.cost <= cap)
            && cap.max_calls.is_none_or(|cap| owed.calls <= cap);
        journal.require(
            fits,
            Promise::Capped,
            format_args!("job {job} owes {owed:?} under {cap:?}"),
        );
        self.charges.len()
    }

    pub fn answered(&mut self, number: usize) {
        self.charges[number - 1].is_answered = true;
    }

    pub fn excuse(&mut self, worker: Name) {
        let in_flight =
            |it: &&mut Charge| it.payer == Payer::Worker(worker) && it.recorded.is_none();
        self.charges.iter_mut().filter(in_flight).for_each(|charge| charge.is_excused = true);
    }

    /// Takes note of a call that has appeared in the record.
    pub fn booked(&mut self, journal: &mut Journal, run: RunId, call: &Call) {
        let stamp = call.reply.as_ref().and_then(|reply| reply.model.as_ref()?.parse().ok());
        let (number, key) = (stamp.unwrap_or(call.tokens.reasoning as usize), &call.key);
        let Some(charge) = number.checked_sub(1).and_then(|at| self.charges.get_mut(at)) else {
            return journal.note(format_args!("a call for {key} is booked at its maximum"));
        };
        journal.note(format_args!("call {number} is recorded, for {key}"));
        let entry = Entry { run, id: call.id, is_verdict: call.account.role.starts_with("judge") };
        let is_news = charge.recorded.replace(entry).is_none();
        journal.require(is_news, Promise::Booked, format_args!("call {number} is booked twice"));
    }

    /// At the end. For the calls of an `aborted` run, that is the fault.
    pub fn reconcile(&self, journal: &mut Journal, job: usize, aborted: &BTreeSet<RunId>) {
        for (number, charge) in (1..).zip(&self.charges).filter(|(_, it)| it.job == job) {
            let (promise, can_abort) = match charge.payer {
                Payer::Worker(_) => (Promise::PaidOnce, true),
                Payer::Batch => (Promise::BoughtOnce, false),
            };
            let Some(entry) = &charge.recorded else {
                let is_aborted = can_abort && !aborted.is_empty() && !charge.is_answered;
                let is_excused = charge.is_excused || is_aborted;
                let evidence = format_args!("the reply to call {number} was lost with no fault");
                journal.require(is_excused, promise, evidence);
                continue;
            };
            let repeats =
                |(_, it): &(_, &Charge)| it.recorded.as_ref().is_some_and(|it| it.repeats(entry));
            if let Some((again, _)) = (1..).zip(&self.charges).skip(number).find(repeats) {
                let evidence = format_args!("call {again} repeats call {number}");
                journal.sequel(Sequel::Repayment, evidence);
                let is_excused = charge.is_excused || can_abort && aborted.contains(&entry.run);
                journal.require(is_excused, promise, evidence);
            }
        }
    }
}

impl fmt::Display for Payer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Worker(name) => name.fmt(f),
            Self::Batch => f.write_str("a batch"),
        }
    }
}
