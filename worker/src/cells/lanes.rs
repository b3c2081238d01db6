//! Room for the cells of an experiment that are under way on this worker. The limiter bounds their
//! calls; this bounds those that wait for it, each of which takes memory.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
};

use lathe_domain::id::RunId;
use parking_lot::Mutex;
use tokio::sync::Semaphore;

/// Beyond the calls in flight. It is two of the largest slices, so that one always waits.
const SPARE: u32 = 256;

#[derive(Default)]
pub struct Lanes(Mutex<HashMap<(RunId, u32), Weak<Semaphore>>>);

impl Lanes {
    /// Shared by the run's slices, for as long as this worker has any. A resume may bring another
    /// concurrency, and with it other lanes.
    pub fn of(&self, run: RunId, concurrency: u32) -> Arc<Semaphore> {
        let mut by_run = self.0.lock();
        by_run.get(&(run, concurrency)).and_then(Weak::upgrade).unwrap_or_else(|| {
            let lanes = Arc::new(Semaphore::new((concurrency + SPARE) as usize));
            by_run.retain(|_, lanes| lanes.strong_count() > 0);
            by_run.insert((run, concurrency), Arc::downgrade(&lanes));
            lanes
        })
    }
}
