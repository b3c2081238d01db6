//! A call reserves its maximum before it is sent, and settles once. One budget spans a whole tree.

use serde::{Deserialize, Serialize};

use crate::{
    dataset::split::Part,
    id::{Lease, RunId},
    model::call::{Account, Call, Usage},
    money::Dollars,
    run::{Cause, Reason},
};

/// Test rows cost about what the others did, and this allows for the difference.
const HOLD_BACK_PERCENT: u64 = 120;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Budget {
    pub max_cost: Option<u64>,
    pub max_calls: Option<u64>,
}

impl Budget {
    /// Whether it has a kind of limit that the other lacks.
    pub fn adds_to(self, other: Self) -> bool {
        self.max_cost.is_some() && other.max_cost.is_none()
            || self.max_calls.is_some() && other.max_calls.is_none()
    }
}

/// Usage by account, in their order.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Spending(pub Vec<(Account, Usage)>);

impl Spending {
    pub fn of(&mut self, account: &Account) -> &mut Usage {
        let index = self.0.binary_search_by(|(other, _)| other.cmp(account)).unwrap_or_else(|at| {
            self.0.insert(at, (account.clone(), Usage::default()));
            at
        });
        &mut self.0[index].1
    }

    pub fn total(&self) -> Usage {
        self.0.iter().map(|(_, usage)| *usage).sum()
    }
}

impl<'a> std::iter::Sum<&'a Spending> for Spending {
    fn sum<I: Iterator<Item = &'a Spending>>(parts: I) -> Self {
        let mut all = Self::default();
        parts.flat_map(|part| &part.0).for_each(|(account, usage)| *all.of(account) += *usage);
        all
    }
}

/// A worker's wish to send a call.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reservation {
    pub lease: Lease,
    pub run: RunId,
    pub root: RunId,
    /// The call as it is booked if no more is ever heard of it: unanswered, at its maximum.
    pub call: Call,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Admission {
    Granted,
    /// The call may fit once the calls in flight have settled.
    Wait,
    Unaffordable(Cause),
    /// The lease is no longer the task's.
    Void,
}

/// What a search keeps for its test: an arm for its best, and one for its baseline.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct HoldBack {
    pub calls_an_arm: u64,
    /// The baseline's arm has been paid for, by a test that an earlier budget brought on.
    pub is_baseline_tested: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Amount {
    pub cost: u64,
    pub calls: u64,
}

impl std::ops::Add for Amount {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { cost: self.cost.saturating_add(other.cost), calls: self.calls + other.calls }
    }
}

impl From<Usage> for Amount {
    fn from(Usage { cost, calls, .. }: Usage) -> Self {
        Self { cost, calls }
    }
}

/// Where a tree stands against its budget.
pub struct Balance {
    budget: Budget,
    settled: Amount,
    reserved: Amount,
    held_back: Option<Amount>,
}

/// In the key of a call that a program makes through the proxy.
pub const CHAT: &str = "/chat/";

impl Balance {
    /// `experiments` are what the replies of each of the tree's are worth, oldest first.
    pub fn new(
        budget: Budget,
        settled: Amount,
        reserved: Amount,
        hold_back: Option<HoldBack>,
        experiments: &[Amount],
    ) -> Self {
        // The first is the baseline's. Any candidate may win, so the other arm is priced at
        // the dearest, which is known from its first replies on.
        let rates = experiments.iter().filter_map(|it| it.cost.checked_div(it.calls));
        let (first, dearest) = (rates.clone().next().unwrap_or(0), rates.max().unwrap_or(0));
        let held_back = hold_back.map(|HoldBack { calls_an_arm, is_baseline_tested }| {
            let (arms, rate) =
                if is_baseline_tested { (1, dearest) } else { (2, first.saturating_add(dearest)) };
            let cost = rate.saturating_mul(calls_an_arm * HOLD_BACK_PERCENT) / 100;
            Amount { cost, calls: calls_an_arm * arms }
        });
        Self { budget, settled, reserved, held_back }
    }

    /// Reserves the call's maximum if that fits.
    pub fn admit(&mut self, call: &Call) -> Admission {
        let maximum = call.cost.unwrap_or(0);
        let held = match (self.held_back, call.account.phase.parse()) {
            (None, _) | (_, Ok(Part::Test)) => Amount::default(),
            // The test's last call will need room for a maximum like this one.
            (Some(held), Ok(_)) => Amount { cost: held.cost.saturating_add(maximum), ..held },
            (Some(held), Err(_)) => held,
        };
        let sides = [
            (
                Limit::Cost,
                self.budget.max_cost,
                [self.settled, held, self.reserved].map(|it| it.cost),
                maximum,
            ),
            (
                Limit::Calls,
                self.budget.max_calls,
                [self.settled, held, self.reserved].map(|it| it.calls),
                1,
            ),
        ];
        let mut admission = Admission::Granted;
        for (limit, cap, [settled, held, reserved], wanted) in sides {
            let Some(cap) = cap else { continue };
            // An agent's own reservation stays open until its chats are answered, so they cannot wait for it.
            let is_nested = matches!(limit, Limit::Calls) && call.key.contains(CHAT);
            let taken =
                settled.saturating_add(held).saturating_add(if is_nested { reserved } else { 0 });
            let reserved = if is_nested { 0 } else { reserved };
            match cap.checked_sub(taken.saturating_add(wanted)) {
                None => return Admission::Unaffordable(limit.reached(cap, held > 0, wanted)),
                Some(room) if room < reserved => admission = Admission::Wait,
                Some(_) => {}
            }
        }
        if admission == Admission::Granted {
            self.reserved = self.reserved + Amount { cost: maximum, calls: 1 };
        }
        admission
    }
}

#[derive(Clone, Copy)]
enum Limit {
    Cost,
    Calls,
}

impl Limit {
    fn reached(self, cap: u64, is_held_back: bool, wanted: u64) -> Cause {
        let beside = if is_held_back { " beside what the test needs" } else { "" };
        let message = match self {
            Self::Cost => format!(
                "budget.max_cost is {}, and the next call, which may cost up to {}, does not \
                 fit{beside}",
                Dollars(cap),
                Dollars(wanted),
            ),
            Self::Calls => format!("budget.max_calls is {cap}, and no further call fits{beside}"),
        };
        Cause::new(Reason::Budget, message)
    }
}

#[cfg(test)]
mod tests {
    use uuid::Uuid;

    use super::*;
    use crate::id::{CallId, Fingerprint};

    fn call(phase: &str, maximum: u64) -> Call {
        Call {
            is_batched: false,
            id: CallId(Uuid::nil()),
            receipt: Uuid::nil(),
            fingerprint: Fingerprint(Uuid::nil()),
            key: String::new(),
            account: Account { role: "model".into(), phase: phase.into() },
            model: String::new(),
            reply: None,
            is_replayable: false,
            tokens: Default::default(),
            cost: Some(maximum),
            reserved: Some(maximum),
            latency_ms: 0,
        }
    }

    fn used(calls: u64, cost: u64) -> Amount {
        Amount { calls, cost }
    }

    fn is_refused(admission: Admission) -> bool {
        matches!(admission, Admission::Unaffordable(Cause { reason: Reason::Budget, .. }))
    }

    #[test]
    fn a_call_waits_for_open_reservations_and_is_refused_only_by_what_is_settled() {
        let budget = Budget { max_cost: Some(100), max_calls: None };
        let mut balance = Balance::new(budget, used(1, 40), Amount::default(), None, &[]);
        assert_eq!(balance.admit(&call("all", 30)), Admission::Granted);
        assert_eq!(balance.admit(&call("all", 31)), Admission::Wait);
        assert_eq!(balance.admit(&call("all", 30)), Admission::Granted);
        assert_eq!(balance.admit(&call("all", 60)), Admission::Wait);
        assert!(is_refused(balance.admit(&call("all", 61))));
    }

    #[test]
    fn only_the_test_may_use_the_calls_that_are_held_back() {
        let budget = Budget { max_cost: None, max_calls: Some(30) };
        let hold_back = Some(HoldBack { calls_an_arm: 10, is_baseline_tested: false });
        let admit = |calls, phase| {
            Balance::new(budget, used(calls, 0), Amount::default(), hold_back, &[])
                .admit(&call(phase, 0))
        };
        assert_eq!(admit(9, "selection"), Admission::Granted);
        assert!(is_refused(admit(10, "selection")) && is_refused(admit(10, "analyze")));
        assert_eq!(admit(29, "test"), Admission::Granted);
        assert!(is_refused(admit(30, "test")));
    }

    #[test]
    fn a_dearer_candidate_raises_what_is_held_back() {
        let budget = Budget { max_cost: Some(1_000), max_calls: None };
        let hold_back = Some(HoldBack { calls_an_arm: 10, is_baseline_tested: false });
        let admit = |candidate| {
            let experiments = [used(10, 100), used(1, candidate)];
            Balance::new(
                budget,
                used(11, 100 + candidate),
                Amount::default(),
                hold_back,
                &experiments,
            )
            .admit(&call("selection", 50))
        };
        assert_eq!(admit(50), Admission::Granted);
        assert!(is_refused(admit(60)));
    }
}
