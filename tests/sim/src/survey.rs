//! Many seeds, on all cores.

use std::{collections::BTreeMap, fmt, ops::Range, thread};

use lathe_domain::Timestamp;
use parking_lot::Mutex;

use crate::{
    Result,
    journal::{Sequel, Tally},
    simulator::Simulator,
    storm::Fault,
};

/// More would most likely tell of the same bug.
const MAX_FAILURES: usize = 10;

#[derive(Default)]
pub struct Survey {
    /// Those still to be played.
    seeds: Range<u64>,
    played: u64,
    virtual_millis: Timestamp,
    tally: Tally,
    failures: BTreeMap<u64, String>,
}

impl Survey {
    /// After each, `progress` is told how many have been played, and of its failure if it failed.
    pub fn of(seeds: Range<u64>, progress: impl Fn(u64, Option<&str>) + Sync) -> Result<Self> {
        let survey = Mutex::new(Self { seeds, ..Self::default() });
        thread::scope(|scope| {
            let cores = thread::available_parallelism().map_or(1, usize::from);
            let threads: Vec<_> =
                (0..cores).map(|_| scope.spawn(|| work(&survey, &progress))).collect();
            threads
                .into_iter()
                .try_for_each(|it| it.join().map_err(|_| "the simulation panicked")?)
        })?;
        Ok(survey.into_inner())
    }

    pub fn verdict(&self) -> Result<()> {
        if self.failures.is_empty() {
            return Ok(());
        }
        Err(Vec::from_iter(self.failures.values().map(String::as_str)).join("\n").into())
    }

    /// How often each fault and sequel came about, even if never.
    fn counts(&self) -> impl Iterator<Item = (&'static str, u64)> {
        let faults = Fault::ALL.iter().map(|it| it.as_str());
        let kinds = faults.chain(Sequel::ALL.iter().map(|it| it.as_str()));
        kinds.map(|kind| (kind, self.tally.get(kind).copied().unwrap_or(0)))
    }

    fn next_seed(&mut self) -> Option<u64> {
        self.seeds.next().filter(|_| self.failures.len() < MAX_FAILURES)
    }
}

fn work(survey: &Mutex<Survey>, progress: impl Fn(u64, Option<&str>)) -> Result<()> {
    let mut simulator = Simulator::new()?;
    while let Some(seed) = { survey.lock().next_seed() } {
        let played = simulator.simulate(seed, false);
        let mut survey = survey.lock();
        let failure = played.map_or_else(
            |error| Some(error.to_string()),
            |journal| {
                survey.virtual_millis += journal.now;
                for (kind, count) in journal.tally {
                    *survey.tally.entry(kind).or_default() += count;
                }
                journal.breach
            },
        );
        let failure =
            failure.map(|why| format!("seed {seed}: {why}\n  to see it: make replay SEED={seed}"));
        survey.played += 1;
        progress(survey.played, failure.as_deref());
        survey.failures.extend(failure.map(|told| (seed, told)));
    }
    Ok(())
}

impl fmt::Display for Survey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.counts().try_for_each(|(kind, count)| writeln!(f, "{count:>9}  {kind}"))?;
        let (played, minutes, failed) =
            (self.played, self.virtual_millis / 60_000, self.failures.len());
        write!(f, "{played} seeds played, over {minutes} virtual minutes; {failed} failed")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_promise_holds_through_every_kind_of_fault() {
        let survey = Survey::of(0..300, |_, _| {}).unwrap();
        survey.verdict().unwrap_or_else(|failures| panic!("{failures}"));
        assert!(survey.counts().all(|(_, count)| count > 0), "some never happened:\n{survey}");
    }

    #[test]
    fn a_seed_replays_exactly_whatever_was_played_before() {
        let traces = |seeds: &mut dyn Iterator<Item = u64>| {
            let mut simulator = Simulator::new().unwrap();
            let trace = |seed| (seed, simulator.simulate(seed, true).unwrap().trace.unwrap());
            BTreeMap::from_iter(seeds.map(trace))
        };
        let (first, second) = (traces(&mut (0..30)), traces(&mut (0..30).rev()));
        for (seed, trace) in &first {
            let parting = trace.iter().zip(&second[seed]).find(|(a, b)| a != b);
            assert!(*trace == second[seed], "seed {seed} parts from itself at {parting:?}");
        }
        assert_ne!(first[&0], first[&1]);
    }
}
