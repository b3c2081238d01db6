//! One pass over a job's rows: how large their requests are, and which are answered on record.

use std::collections::HashMap;

use lathe_domain::{
    dataset::Row,
    id::Fingerprint,
    model::{Model, call::Request, reply::Reply},
    scoring::{Scoring, cell::mean, judge::Judge, judgment::Judgment},
    stats::Histogram,
    version::Version,
};
use serde_json::Value;

use super::{Range, load::tokens};
use crate::{job::Job, task::Recalled};

pub struct Inventory<'a> {
    pub(super) job: &'a Job,
    /// The starting version, or what stands in for one that is yet to be written.
    pub(super) version: &'a Version,
    pub(super) scoring: &'a Scoring,
    pub(super) target: Count,
    /// In the job's order. Their sizes leave out a reply that is not stored.
    pub(super) judges: Vec<Count>,
    /// The scores of the rows that are stored in full.
    pub scores: Histogram,
}

/// One role's calls, for one version over all rows.
#[derive(Clone, Copy, Default)]
pub(super) struct Count {
    pub calls: f64,
    tokens: Range,
    pub stored: f64,
    /// Verdicts that are sure to be paid for, since their replies are known.
    pub due: f64,
    stored_tokens: Range,
    /// The stored calls that have a latency, and its sum.
    timed: f64,
    stored_seconds: f64,
}

/// Replies and verdicts that a run would reuse.
pub type Stored = HashMap<Fingerprint, Recalled>;

impl Count {
    fn add(&mut self, request: &Request, stored: Option<&Recalled>) {
        let size = tokens(request);
        (self.calls, self.tokens) = (self.calls + 1.0, self.tokens + size);
        if let Some(stored) = stored {
            (self.stored, self.stored_tokens) = (self.stored + 1.0, self.stored_tokens + size);
            if let Some(latency) = stored.latency_ms {
                self.timed += 1.0;
                self.stored_seconds += f64::from(latency) / 1e3;
            }
        }
    }

    /// The mean size of the requests that are left, or of all if none is.
    pub fn input(&self) -> Range {
        let (all, stored) = (self.tokens, self.stored_tokens);
        match self.calls - self.stored {
            0.0 => all * self.calls.max(1.0).recip(),
            left => Range::new(all.least - stored.least, all.most - stored.most) * left.recip(),
        }
    }

    pub fn seconds(&self) -> Option<f64> {
        (self.timed > 0.0).then(|| self.stored_seconds / self.timed)
    }
}

impl<'a> Inventory<'a> {
    pub fn new(job: &'a Job, version: &'a Version, scoring: &'a Scoring) -> Self {
        let judges = vec![Count::default(); job.judges.len()];
        Self {
            job,
            version,
            scoring,
            target: Count::default(),
            judges,
            scores: Histogram::default(),
        }
    }

    /// What each repetition's reply would be stored under.
    pub fn replies(&self, row: &Row) -> impl Iterator<Item = Fingerprint> {
        self.requests(row).map(|request| request.fingerprint(&self.job.model))
    }

    /// The same for the verdicts on one of them.
    pub fn verdicts(&self, row: &Row, repetition: u32, reply: &Reply) -> Vec<Fingerprint> {
        let Ok(output) = self.version.answer(reply) else { return Vec::new() };
        let judges = self.job.judges.iter().filter(|judge| judge.applies_to(row));
        judges.map(|it| self.case(it, row, repetition, &output).fingerprint(&it.model)).collect()
    }

    pub fn push(&mut self, row: &Row, record: &Stored) {
        let mut scores = Vec::new();
        for (repetition, request) in (0..).zip(self.requests(row)) {
            let stored = find(record, &request, &self.job.model);
            self.target.add(&request, stored);
            let reply = stored.map(|stored| &stored.reply);
            let output = reply.map(|reply| self.version.answer(reply));
            let mut parts = Vec::from_iter(self.grade(row, reply));
            for (index, judge) in
                self.job.judges.iter().enumerate().filter(|it| it.1.applies_to(row))
            {
                let known = match &output {
                    Some(Err(_)) => {
                        parts.push(Some(0.0));
                        continue;
                    }
                    Some(Ok(output)) => Some(output),
                    None => None,
                };
                let case = self.case(judge, row, repetition, known.unwrap_or(&Value::Null));
                let verdict = known.and_then(|_| find(record, &case, &judge.model));
                let score = verdict.and_then(|it| judge.read(&it.reply).ok());
                self.judges[index].add(&case, verdict.filter(|_| score.is_some()));
                self.judges[index].due += f64::from(known.is_some() && score.is_none());
                parts.extend((!judge.confirms).then(|| score.map(|score| score.composite)));
            }
            scores.push(whole_mean(parts));
        }
        self.scores.extend(whole_mean(scores));
    }

    fn requests<'r>(&self, row: &'r Row) -> impl Iterator<Item = Request> + use<'a, 'r> {
        let Self { version, scoring, .. } = *self;
        (0..scoring.repetitions).map(move |it| version.request(&version.input(scoring, row, it)))
    }

    fn case(&self, judge: &Judge, row: &Row, repetition: u32, output: &Value) -> Request {
        Request {
            repetition,
            ..judge.request(self.scoring, row, output, self.version.prompt.language)
        }
    }

    /// The built-in judgment's part of a cell's score, if it has one.
    fn grade(&self, row: &Row, reply: Option<&Reply>) -> Option<Option<f64>> {
        let score =
            reply.and_then(|reply| self.scoring.grade(row, self.version.answer(reply)).score());
        (self.scoring.judgment != Judgment::JUDGES).then_some(score)
    }
}

fn find<'a>(record: &'a Stored, request: &Request, model: &Model) -> Option<&'a Recalled> {
    if record.is_empty() { None } else { record.get(&request.fingerprint(model)) }
}

/// None if any is missing.
fn whole_mean(scores: Vec<Option<f64>>) -> Option<f64> {
    mean(scores.into_iter().collect::<Option<Vec<_>>>()?.into_iter())
}
