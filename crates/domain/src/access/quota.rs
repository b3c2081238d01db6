//! What one project may use, over all of its runs and models.

use std::num::NonZeroU32;

use serde::{Deserialize, Serialize};

use crate::{
    access::Project,
    digest::Digest,
    ledger::Admission,
    model::limits::{Limits, Pace},
    money::Dollars,
    run::{Cause, Reason},
};

pub const MAX_CONCURRENCY: u32 = 100_000;
/// How the message begins of a run that this quota has stopped. A provider's has the same reason.
pub const SPENT: &str = "the project has spent";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Quota {
    pub rpm: Option<NonZeroU32>,
    pub tpm: Option<NonZeroU32>,
    pub concurrency: Option<u32>,
    /// Root runs that are running.
    pub max_active_runs: Option<u32>,
    /// Billionths of a dollar in a calendar month, UTC.
    pub max_monthly_cost: Option<u64>,
}

impl Quota {
    pub fn pace(&self, project: &Project) -> Option<Pace> {
        let &Self { rpm, tpm, concurrency, .. } = self;
        (rpm.is_some() || tpm.is_some() || concurrency.is_some()).then(|| Pace {
            bucket: Digest::default().with("project").with(project.to_string()).uuid(),
            limits: Limits { rpm, tpm, concurrency: concurrency.unwrap_or(MAX_CONCURRENCY) },
        })
    }
}

/// Where a project stands against its monthly cost.
#[derive(Clone, Copy, Debug)]
pub struct MonthlyBalance {
    pub cap: u64,
    pub settled: u64,
    pub reserved: u64,
}

impl MonthlyBalance {
    /// Reserves a call's `maximum` if it fits here, and then in its tree's `budget` too.
    pub fn admit(&mut self, maximum: u64, budget: impl FnOnce() -> Admission) -> Admission {
        let admission = match self.cap.checked_sub(self.settled.saturating_add(maximum)) {
            None => Admission::Unaffordable(self.reached(maximum)),
            Some(room) if room < self.reserved => Admission::Wait,
            Some(_) => budget(),
        };
        if admission == Admission::Granted {
            self.reserved += maximum;
        }
        admission
    }

    fn reached(&self, maximum: u64) -> Cause {
        let [cap, settled, maximum] = [self.cap, self.settled, maximum].map(Dollars);
        let message = format!(
            "{SPENT} {settled} of its {cap} for this month, and the next call may \
             cost up to {maximum}; resume next month, or have an operator raise the quota"
        );
        Cause::new(Reason::Quota, message)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_call_is_reserved_only_if_both_quota_and_budget_have_room() {
        let mut it = MonthlyBalance { cap: 100, settled: 40, reserved: 0 };
        assert_eq!(it.admit(60, || Admission::Wait), Admission::Wait);
        assert_eq!(it.admit(30, || Admission::Granted), Admission::Granted);
        assert_eq!(it.admit(31, || Admission::Granted), Admission::Wait);
        assert_eq!(it.admit(30, || Admission::Granted), Admission::Granted);
        assert_eq!(it.admit(61, || Admission::Granted), Admission::Unaffordable(it.reached(61)));
    }
}
