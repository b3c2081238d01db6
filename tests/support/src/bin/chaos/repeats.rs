//! Requests that were paid for twice, and whether faults account for them.
//!
//! Of a request's payments all but one must have been in flight during a bout that can lose calls.
//! And a fault loses at most a model's slots, since a call keeps its slot until it is committed.

use std::{collections::HashMap, time::Duration};

use crate::{bout::Bout, journal::Entry, recipe::CONCURRENCY};

/// The provider cannot see the way from a reply to its commit, or from a thaw to a request.
const UNSEEN: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Repeats {
    pub count: usize,
    /// The calls in flight that the faults could have lost.
    pub bound: usize,
    /// The payments of each request that has more than the faults account for.
    pub unexplained: Vec<Vec<Entry>>,
}

impl Repeats {
    pub fn of(entries: &[Entry], bouts: &[Bout]) -> Self {
        let mut repeats = Self::default();
        // How many more calls each bout may have lost, for each model of each job.
        let mut room = HashMap::new();
        let mut requests = HashMap::<_, Vec<_>>::new();
        for entry in entries {
            for account in accounts(entry, bouts) {
                let room = room.entry(account).or_insert(0);
                *room = most_lost(&bouts[account.0]).min(*room + 1);
            }
            requests.entry((entry.job, entry.request)).or_default().push(entry);
        }
        repeats.bound = room.values().sum();

        let mut requests = Vec::from_iter(requests.into_values().filter(|it| it.len() > 1));
        requests.sort_by_key(|payments| payments[0].time.start);
        for payments in requests {
            let mut charge = |account| {
                let room = room.get_mut(&account).filter(|room| **room > 0);
                room.map(|room| *room -= 1).is_some()
            };
            let lost = payments.iter().filter(|it| accounts(it, bouts).any(&mut charge));
            let over = payments.len() - 1;
            repeats.count += over;
            if lost.take(over).count() < over {
                repeats.unexplained.push(payments.into_iter().cloned().collect());
            }
        }
        repeats
    }
}

/// The bouts during which it was in flight, each with its job and model. None can lose a batch's reply,
/// which waits at the provider.
fn accounts<'a>(entry: &'a Entry, bouts: &[Bout]) -> impl Iterator<Item = (usize, usize, &'a str)> {
    let overlaps = |bout: &Bout| {
        entry.time.start < bout.time.end + UNSEEN && bout.time.start < entry.time.end + UNSEEN
    };
    let bouts =
        bouts.iter().enumerate().filter(move |(_, bout)| !entry.is_batched && overlaps(bout));
    bouts.map(|(bout, _)| (bout, entry.job, entry.model.as_str()))
}

fn most_lost(bout: &Bout) -> usize {
    match bout.faults.iter().filter(|fault| fault.can_lose_calls()).count() {
        0 => 0,
        faults => {
            CONCURRENCY * (faults + usize::from(bout.faults.iter().any(|it| it.adds_slots())))
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Instant;

    use uuid::Uuid;

    use super::*;
    use crate::fleet::{Fault, Part};

    #[test]
    fn a_repeat_needs_a_fault_that_loses_calls_at_its_time_and_a_slot_to_spare() {
        let start = Instant::now();
        let during = |second| start + UNSEEN * second..start + UNSEEN * (second + 1);
        let unexplained = |fault, first_paid, requests: usize| {
            let entries = [first_paid, 100].map(|second| {
                (0..requests).map(move |request| Entry {
                    job: 0,
                    model: "model".into(),
                    request: Uuid::from_u128(request as u128),
                    row: None,
                    reply: String::new(),
                    cost: 0,
                    is_batched: false,
                    time: during(second),
                })
            });
            let entries = Vec::from_iter(entries.into_iter().flatten());
            let repeats = Repeats::of(&entries, &[Bout { faults: vec![fault], time: during(10) }]);
            assert_eq!(repeats.count, requests);
            repeats.unexplained.len()
        };
        let death = Fault::Kill(Part::Worker(0));
        assert_eq!(unexplained(death, 10, CONCURRENCY), 0);
        assert_eq!(unexplained(death, 10, CONCURRENCY + 1), 1);
        assert_eq!(unexplained(death, 5, 1), 1);
        assert_eq!(unexplained(Fault::Kill(Part::Postgres), 10, 1), 1);
    }
}
