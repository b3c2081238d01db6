//! The one way in which any step pays for a call: reserve its maximum, send it, and settle.

use std::{pin::pin, time::Duration};

use lathe_domain::{
    ledger::{Admission, Amount, Budget, Reservation},
    model::{
        call::{Call, Request, Tokens},
        reply::Flaw,
    },
    task::{Booking, Recalled, Wanted},
};
use lathe_llm::{Answer, CallError, Exchange, Purse, limiter::Slot};
use lathe_telemetry::metrics::METRICS;
use parking_lot::Mutex;
use tonic::Status;
use uuid::Uuid;

use crate::{attempt::Attempt, link::Images, spans};

/// How soon a call asks again when only open reservations are in its way.
const ASK_AGAIN: Duration = Duration::from_millis(25);

/// Hold it until its call is committed: its slot is what bounds the calls that a crash can repeat.
pub struct Payment {
    /// Committing the call settles its reservation.
    pub result: Result<Call, CallError>,
    /// Attempts that may have been charged for, and are booked already.
    pub unanswered: Vec<Call>,
    _slot: Option<Box<dyn Slot>>,
}

/// The account of one call, over its attempts.
struct Tab<'a> {
    attempt: &'a Attempt<'a>,
    /// All but what an attempt adds.
    blank: Call,
    entries: Mutex<Entries>,
}

#[derive(Default)]
struct Entries {
    open: Option<Call>,
    unanswered: Vec<Call>,
    unheard: Option<Status>,
}

impl Attempt<'_> {
    pub async fn pay(
        &self,
        key: String,
        wanted: Wanted,
        request: &Request,
    ) -> Result<Payment, Status> {
        let blank = Call {
            id: wanted.id,
            receipt: Uuid::new_v4(),
            fingerprint: wanted.fingerprint,
            key,
            account: self.account.clone(),
            model: self.model.name.clone(),
            reply: None,
            is_replayable: false,
            tokens: Tokens::default(),
            cost: None,
            reserved: None,
            latency_ms: 0,
        };
        let tab = Tab { attempt: self, blank, entries: Mutex::default() };
        let images = Images(&self.shared.link, self.root);
        let Exchange { result, slot } = {
            let call = pin!(self.endpoint.call(request, &self.hold.permission, &images, &tab));
            spans::call(wanted.id, &self.model, call).await
        };
        let Entries { open, unanswered, unheard } = std::mem::take(&mut *tab.entries.lock());
        let result = result.map(|answer| self.settled(request, open.unwrap_or(tab.blank), answer));
        result.iter().chain(&unanswered).for_each(|call| METRICS.book(&self.model, call));
        unheard.map_or(Ok(Payment { result, unanswered, _slot: slot }), Err)
    }

    /// What a reply from the record would cost now.
    pub fn worth(&self, recalled: &Recalled) -> Amount {
        let prices = self.model.settings.prices;
        let cost = prices.max_call.or(prices.at_worst().cost(recalled.tokens));
        Amount { cost: cost.unwrap_or(0), calls: 1 }
    }

    /// Under a cap on cost, whatever is unknown is taken at its worst.
    fn settled(&self, request: &Request, reserved: Call, answer: Answer) -> Call {
        let (prices, is_capped) = (self.model.settings.prices, self.budget.max_cost.is_some());
        let Answer { reply, mut tokens, cost: reported, latency } = answer;
        if is_capped && tokens.estimated {
            tokens = reserved.tokens;
        }
        let is_silent = self.model.program.is_some() && tokens == Tokens::default();
        let known = reported.or(prices.cost(tokens).filter(|_| !is_silent));
        let worst = prices.max_call.or(prices.at_worst().cost(tokens).filter(|_| is_capped));
        tokens.estimated |= known.is_none() && worst > Some(0);

        // Another budget, or none, would have let it finish.
        let is_cut_by_budget = is_capped
            && reply.flaw == Some(Flaw::CutOff)
            && request.output_cap(&self.model).is_none();
        let (cost, latency_ms) = (known.or(worst), latency.as_millis() as u32);
        let call = Call {
            reply: Some(reply),
            is_replayable: !is_cut_by_budget,
            tokens,
            cost,
            latency_ms,
            ..reserved
        };
        if is_capped && call.overran() {
            self.endpoint
                .warn("charged more for a call than was reserved, so the budget can be passed");
        }
        call
    }
}

impl Tab<'_> {
    fn go_unheard(&self, status: Status) {
        self.attempt.hold.permission.revoke();
        self.entries.lock().unheard = Some(status);
    }
}

#[async_trait::async_trait]
impl Purse for Tab<'_> {
    async fn reserve(&self, bound: Tokens) -> bool {
        let &Attempt { shared, hold, lease, run, root, budget, ref model, .. } = self.attempt;
        let prices = model.settings.prices;
        let (tokens, cost) = match model.program {
            Some(_) => (Tokens { estimated: true, ..Tokens::default() }, prices.max_call),
            None => (bound, prices.bound(bound.input, bound.output)),
        };
        // With neither money nor a limit at stake, a call is spared the wait for a commit.
        if budget == Budget::default() && cost.unwrap_or(0) == 0 {
            return true;
        }
        let (receipt, reserved) = (Uuid::new_v4(), Some(cost.unwrap_or(0)));
        let call = Call { receipt, tokens, cost, reserved, ..self.blank.clone() };
        loop {
            match shared
                .reporter
                .reserve(Reservation { lease, run, root, call: call.clone() })
                .await
            {
                Ok(Admission::Granted) => {
                    self.entries.lock().open = Some(call);
                    return true;
                }
                Ok(Admission::Wait) => {}
                Ok(Admission::Unaffordable(cause)) => {
                    hold.unaffordable.get_or_init(|| cause);
                    hold.permission.revoke();
                }
                Ok(Admission::Void) => hold.permission.revoke(),
                Err(status) => self.go_unheard(status),
            }
            if hold.permission.during(tokio::time::sleep(ASK_AGAIN)).await.is_none() {
                return false;
            }
        }
    }

    async fn lose(&self, may_be_charged: bool) {
        let Some(call) = self.entries.lock().open.take() else { return };
        let booking = match may_be_charged {
            true => self.attempt.booking(Some(call), None),
            false => Booking { released: Some(call.receipt), ..self.attempt.booking(None, None) },
        };
        self.entries.lock().unanswered.extend(booking.call.clone());
        if let Err(status) = self.attempt.commit(vec![booking]).await {
            self.go_unheard(status);
        }
    }
}
