//! Faults come in bouts: up to three overlap, all are healed, and a calm follows.

use std::{
    ops::Range,
    time::{Duration, Instant},
};

use fastrand::Rng;
use tokio::time::sleep;

use crate::{
    fleet::{COORDINATORS, Fault, Fleet, LEASE_SECONDS, Part, WORKERS},
    journal::Journal,
};

pub struct Bout {
    pub faults: Vec<Fault>,
    pub time: Range<Instant>,
}

pub async fn until(end: Instant, fleet: &mut Fleet, journal: &Journal, rng: &mut Rng) -> Vec<Bout> {
    let mut bouts = Vec::new();
    loop {
        // Half of the time, a batch that is made in this calm is out all through the bout.
        journal.hold_batches(rng.bool());
        sleep(seconds(rng, 2..6)).await;
        let start = Instant::now();
        let Some(left) = end.checked_duration_since(start) else {
            eprintln!("Healed. Letting the runs end");
            journal.hold_batches(false);
            return bouts;
        };
        let mut faults: Vec<Fault> = Vec::new();
        for fault in Vec::from_iter((0..rng.usize(1..=3)).map(|_| draw(rng))) {
            if !faults.iter().any(|other| other.clashes_with(fault)) {
                faults.push(fault);
            }
        }
        let names = Vec::from_iter(faults.iter().map(|fault| format!("{fault:#}")));
        eprintln!("{:>5} s left: {}", left.as_secs(), names.join(", "));

        for &fault in &faults {
            fleet.strike(fault).await;
            sleep(seconds(rng, 0..1)).await;
        }
        // Some end within a lease, and some outlast it.
        sleep(seconds(rng, 0..2 * LEASE_SECONDS)).await;
        rng.shuffle(&mut faults);
        for &fault in &faults {
            sleep(seconds(rng, 0..1)).await;
            fleet.heal(fault).await;
        }
        bouts.push(Bout { faults, time: start..Instant::now() });
    }
}

pub fn seconds(rng: &mut Rng, range: Range<u64>) -> Duration {
    Duration::from_millis(rng.u64(1000 * range.start..1000 * range.end))
}

fn draw(rng: &mut Rng) -> Fault {
    use Part::{Postgres, Provider, RabbitMq, Redis};
    let coordinator = Part::Coordinator(rng.usize(..COORDINATORS));
    let worker = Part::Worker(rng.usize(..WORKERS));
    let parts = [worker, worker, worker, coordinator, coordinator, Postgres, Redis, RabbitMq];
    let lines = [
        (coordinator, Postgres),
        (coordinator, RabbitMq),
        (worker, Part::Coordinator(0)),
        (worker, RabbitMq),
        (worker, Redis),
        (Part::Worker(0), Provider),
        (Part::Gateway, Part::Coordinator(0)),
    ];
    let (part, (from, to)) = (parts[rng.usize(..parts.len())], lines[rng.usize(..lines.len())]);
    match rng.u8(..6) {
        0 | 1 => Fault::Kill(part),
        2 | 3 => Fault::Freeze(part),
        4 => Fault::Cut(from, to),
        _ => Fault::Stall(from, to),
    }
}

impl Fault {
    /// Whether it can keep a reply from the store until its lease is lost, or for ever. No other
    /// fault may cost a single call.
    pub fn can_lose_calls(self) -> bool {
        match self {
            Self::Cut(Part::Gateway, _) | Self::Stall(Part::Gateway, _) => false,
            Self::Kill(part) => matches!(part, Part::Worker(_)),
            // The other coordinator goes on reaping while a worker waits for this one.
            Self::Freeze(part) => matches!(part, Part::Worker(_) | Part::Coordinator(_)),
            Self::Cut(_, to) => matches!(to, Part::Coordinator(_) | Part::Provider),
            Self::Stall(_, to) => matches!(to, Part::Coordinator(_) | Part::Postgres),
        }
    }

    /// Without Redis, each worker has slots of its own.
    pub fn adds_slots(self) -> bool {
        self.victim().1 == Part::Redis
    }

    fn clashes_with(self, other: Self) -> bool {
        self.victim() == other.victim()
    }

    fn victim(self) -> (Option<Part>, Part) {
        match self {
            Self::Kill(part) | Self::Freeze(part) => (None, part),
            Self::Cut(from, to) | Self::Stall(from, to) => (Some(from), to),
        }
    }
}
