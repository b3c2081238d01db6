//! From a seed to its jobs and its storm, and from their endings to a judgment.

use std::collections::BTreeMap;

use fastrand::Rng;
use lathe_domain::{digest::rng, ledger::Amount};

use crate::{
    Result,
    database::Database,
    journal::{Journal, Promise, Sequel},
    panics,
    play::{Ending, Job, Play},
    rollout::Rollout,
    scenario::{Scenario, Terms},
    storm::Storm,
};

/// It plays one seed at a time, on the calling thread.
pub struct Simulator {
    database: Database,
    /// Each scenario's ending with no fault and no budget, and how many steps it took.
    undisturbed: BTreeMap<Scenario, (Ending, u32)>,
}

impl Simulator {
    pub fn new() -> Result<Self> {
        panics::watch();
        Ok(Self { database: Database::new()?, undisturbed: BTreeMap::new() })
    }

    pub fn simulate(&mut self, seed: u64, is_traced: bool) -> Result<Journal> {
        let mut rng = rng(seed, "simulation");
        let (mut jobs, mut expected, mut steps) = (Vec::new(), Vec::new(), 0);
        // Now and then, two trees share the fleet.
        for _ in 0..1 + u32::from(rng.u8(..16) == 0) {
            let scenario = Scenario::draw(&mut rng);
            let (Ending { result, owed }, own_steps) = self.undisturbed(scenario)?;
            let terms = Terms::draw(&mut rng, owed.cost, owed.calls);
            jobs.push(Job {
                scenario,
                terms,
                raise: Amount { cost: owed.cost / 2, calls: owed.calls / 2 },
            });
            expected.push(result);
            steps += own_steps;
        }
        let (has_rollout, storm) = (rng.u8(..6) == 0, Storm::new(&mut rng, steps));
        let journal = Journal { trace: is_traced.then(Vec::new), ..Journal::default() };
        let (endings, mut journal, _) = self.play(&jobs, has_rollout, rng, storm, journal)?;

        for (place, (ending, expected)) in endings.iter().zip(&expected).enumerate() {
            if let (Some(result), Some(expected)) = (&ending.result, expected) {
                journal.sequel(Sequel::SameResult, format_args!("job {place}"));
                let difference = result.clone().difference(expected.clone(), place > 0);
                let evidence =
                    format_args!("job {place}{}", difference.as_deref().unwrap_or_default());
                journal.require(difference.is_none(), Promise::SameResult, evidence);
            }
        }
        Ok(journal)
    }

    fn undisturbed(&mut self, scenario: Scenario) -> Result<(Ending, u32)> {
        if let Some(known) = self.undisturbed.get(&scenario) {
            return Ok(known.clone());
        }
        let job = Job { scenario, terms: Terms::PLAIN, raise: Amount::default() };
        let (mut endings, journal, steps) =
            self.play(&[job], false, Rng::with_seed(0), Storm::default(), Journal::default())?;
        match (endings.pop(), journal.breach) {
            (Some(ending), None) => {
                Ok(self.undisturbed.entry(scenario).or_insert((ending, steps)).clone())
            }
            (_, breach) => {
                Err(format!("with no fault, in {scenario:?}, {}", breach.unwrap_or_default())
                    .into())
            }
        }
    }

    /// Also returns how many steps it took.
    fn play(
        &self,
        jobs: &[Job],
        has_rollout: bool,
        rng: Rng,
        storm: Storm,
        journal: Journal,
    ) -> Result<(Vec<Ending>, Journal, u32)> {
        let mut play = Play::new(&self.database, rng, storm, journal)?;
        jobs.iter().try_for_each(|&job| play.submit(job))?;
        play.rollout = has_rollout.then(|| Rollout::new(self.database.versions));
        let endings = play.run()?;
        let mut world = play.world.get();
        Ok((endings, std::mem::take(&mut world.journal), world.storm.steps))
    }
}
