//! One play of some jobs, from their creation until all is quiet.

use fastrand::Rng;
use lathe_domain::{Timestamp, access::Project, ledger::Amount};
use lathe_proto::v1;
use tokio::runtime::Runtime;

use crate::{
    Result,
    database::Database,
    fleet::{Fleet, TICK, paused_runtime},
    journal::{Journal, Promise},
    outcome::Outcome,
    panics,
    rollout::Rollout,
    scenario::{Scenario, Terms, Work},
    storm::Storm,
    user::{self, User},
    world::{
        Shared, World,
        audit::{self, Account, Bill, Leases, Record},
        batches, broker,
    },
};

/// No fault starts after this, in milliseconds.
const HEALED: Timestamp = 30_000;
/// Longer than the longest wait for a ticket to be published again.
const DEADLINE: Timestamp = HEALED + 90_000;

#[derive(Clone, Copy, Debug)]
pub struct Job {
    pub scenario: Scenario,
    pub terms: Terms,
    /// What its budget is raised by when it is spent.
    pub raise: Amount,
}

/// How a job ended.
#[derive(Clone)]
pub struct Ending {
    /// Absent if its user cancelled any of it.
    pub result: Option<Outcome>,
    pub owed: Amount,
}

pub struct Play<'a> {
    // Dropped first, so that no task is left to touch the rest.
    fleet: Fleet,
    pub world: Shared,
    database: &'a Database,
    /// For what is done from outside the nodes.
    runtime: Runtime,
    trees: Vec<(Job, User, Record)>,
    pub rollout: Option<Rollout>,
}

impl<'a> Play<'a> {
    pub fn new(
        database: &'a Database,
        mut rng: Rng,
        storm: Storm,
        journal: Journal,
    ) -> Result<Self> {
        // The jitter of retries comes from the thread's generator.
        fastrand::seed(rng.u64(..));
        database.reset()?;
        let world = Shared::new(World {
            rng,
            storm,
            journal,
            servers: Vec::new(),
            cut_off: Default::default(),
            last_arrival: 0,
            broker: Default::default(),
            batches: Default::default(),
            leases: Leases::open(&database.path)?,
            bill: Bill::new(Vec::new()),
        });
        let (fleet, runtime) = (Fleet::new(&world, &database.store)?, paused_runtime()?);
        Ok(Self { fleet, world, database, runtime, trees: Vec::new(), rollout: None })
    }

    pub fn submit(&mut self, job: Job) -> Result<()> {
        let place = self.trees.len();
        let request = job.scenario.request(place, &self.database.dataset, job.terms);
        let created = self.runtime.block_on(self.control()?.create_run(request))?;
        let root = created.into_inner().run.unwrap_or_default().id.parse()?;
        self.trees.push((job, User::new(place, job.raise), Record::new(root)));

        let mut world = self.world.get();
        world.journal.note(format_args!("job {place} is {:?} on {:?}", job.scenario, job.terms));
        world.bill.accounts.push(Account {
            cap: job.terms.budget,
            is_optimizer_broken: job.scenario.work == Work::RefusedPareto,
            ..Account::default()
        });
        Ok(())
    }

    /// Returns nothing if a promise was broken on the way.
    pub fn run(&mut self) -> Result<Vec<Ending>> {
        for now in (0..).step_by(TICK as usize) {
            let is_over = self.tick(now)?;
            let mut world = self.world.get();
            if let Some(panic) = panics::take() {
                world.journal.require(false, Promise::Sound, format_args!("{panic}"));
            }
            if now >= DEADLINE {
                let (tasks, reservations) = world.leases.left_behind()?;
                let evidence = format_args!(
                    "{} s after the last fault, {tasks} tasks and {reservations} reservations are left",
                    (now - HEALED) / 1_000,
                );
                world.journal.require(false, Promise::Ends, evidence);
            }
            if world.journal.breach.is_some() {
                return Ok(Vec::new());
            } else if is_over {
                break;
            }
        }
        self.follow(true)?;
        (0..self.trees.len()).map(|place| self.conclude(place)).collect()
    }

    /// Returns whether every run has ended, and all is quiet.
    fn tick(&mut self, now: Timestamp) -> Result<bool> {
        self.database.set_clock(now);
        self.world.get().journal.now = now;
        broker::deliver(&mut self.world.get());
        batches::work(&mut self.world.get());
        self.fleet.tick(now)?;
        if self.world.get().leases.has_news()? {
            audit::note_expiries(&mut self.world.get())?;
            self.follow(false)?;
            self.runtime.block_on(self.fleet.stall_the_store());
        }

        let (world, mut have_ended) = (&mut *self.world.get(), true);
        for (_, user, record) in &mut self.trees {
            have_ended &= user.act(world, &record.tree);
        }
        have_ended &= self.rollout.as_mut().is_none_or(|rollout| rollout.act(world));
        if have_ended || now >= HEALED {
            world.storm.calm();
        }
        Ok(have_ended
            && self.fleet.is_whole(now)
            && world.is_quiet()
            && world.leases.left_behind()? == (0, 0))
    }

    fn follow(&mut self, is_last: bool) -> Result<()> {
        self.runtime.block_on(async {
            let mut db = self.database.store.within(Project::default(), None).snapshot().await?;
            for (_, _, record) in &mut self.trees {
                record.follow(&mut db, &self.world, is_last).await?;
            }
            if let Some(rollout) = &mut self.rollout {
                rollout.follow(&mut db).await?;
                if is_last {
                    rollout.audit(&mut db, &self.world).await?;
                }
            }
            Ok(())
        })
    }

    fn conclude(&self, place: usize) -> Result<Ending> {
        let (job, user, record) = &self.trees[place];
        let request = v1::GetRunRequest { id: record.root.to_string() };
        let run = self.runtime.block_on(self.control()?.get_run(request))?.into_inner().run;

        let World { bill, journal, .. } = &mut *self.world.get();
        bill.reconcile(journal, place, &record.aborted);
        // A call that is neither priced nor counted is not reserved, so a crash leaves no sign of it.
        let (owed, booked) = (bill.accounts[place].owed, record.usage());
        let is_covered = (!job.terms.is_priced || booked.cost >= owed.cost)
            && (!job.terms.is_reserved() || booked.calls >= owed.calls);
        let evidence = format_args!("job {place} owes {owed:?}, and has booked {booked:?}");
        journal.require(is_covered, Promise::Booked, evidence);
        Ok(Ending { result: run.as_ref().filter(|_| !user.has_cancelled).map(Outcome::of), owed })
    }

    fn control(&self) -> Result<lathe_proto::transport::ControlClient> {
        Ok(user::control(self.world.get().servers.first().ok_or("no coordinator is up")?))
    }
}
