//! The one way in which any step pays for a call: reserve its maximum, send it, and settle.

use std::{pin::pin, sync::atomic::Ordering::Relaxed, time::Duration};

use futures::future::BoxFuture;
use lathe_domain::{
    ledger::{Admission, Amount, Budget, Reservation},
    model::{
        call::{Call, Request, Tokens},
        cap::OutputCap,
        reply::Flaw,
    },
    scoring::cell::Expense,
};
use lathe_llm::{Answer, BudgetGuard, CallError, Exchange, limiter::Slot};
use lathe_telemetry::metrics::METRICS;
use lathe_workflows::task::{CallRecord, Recalled, Wanted};
use parking_lot::Mutex;
use tonic::Status;
use uuid::Uuid;

use super::{Attempt, StepError, truncation::looks_cut};
use crate::{coordinator::Images, spans};

/// How soon a call asks again when only open reservations are in its way.
const ASK_AGAIN: Duration = Duration::from_millis(25);

/// The key that a probe is booked under.
const PROBE: &str = "probe";

/// Hold it until its call is committed: its slot is what bounds the calls that a crash can repeat.
pub struct Payment {
    /// Committing the call settles its reservation.
    pub result: Result<Call, CallError>,
    /// Earlier attempts that were or may have been charged for. They are booked already.
    pub earlier: Vec<Call>,
    slot: Option<Box<dyn Slot>>,
}

/// The account of one call, over its attempts.
struct CallAccount<'a> {
    attempt: &'a Attempt<'a>,
    /// All but what an attempt adds.
    blank: Call,
    entries: Mutex<Entries>,
}

#[derive(Default)]
struct Entries {
    open: Option<Call>,
    unanswered: Vec<Call>,
    refusal: Option<Status>,
}

impl Attempt<'_> {
    /// A rejection in the result is this request's own fault.
    pub async fn pay(
        &self,
        key: String,
        wanted: Wanted,
        request: &Request,
    ) -> Result<Payment, StepError> {
        let cap = self.output_cap(request);
        let mut payment = self.send(key.clone(), wanted, request, cap.first).await?;
        if cap.second.is_some() && has_run_out_thinking(&payment.result) {
            payment = Box::pin(self.send_again(payment, key, wanted, request, cap.second)).await?;
        }
        if let Ok(call) = &payment.result
            && looks_cut(request, call.tokens)
        {
            Box::pin(self.refuse_if_cut(request, call, &mut payment.slot)).await?;
        }
        match &payment.result {
            Ok(_) | Err(CallError::Flawed(..)) => {
                self.is_waiting.store(false, Relaxed);
                if let Err(error) = self.accept_reply(request.schema.as_ref()).await {
                    Box::pin(self.commit(vec![self.call_record(payment.result.ok(), None)]))
                        .await?;
                    return Err(error);
                }
            }
            Err(CallError::Rejected(rejection)) => {
                Box::pin(self.examine(rejection, request, &mut payment.slot)).await?;
            }
            Err(_) => {}
        }
        Ok(payment)
    }

    /// A reply that may be to a cut prompt is booked, and never used.
    async fn refuse_if_cut(
        &self,
        request: &Request,
        call: &Call,
        slot: &mut Option<Box<dyn Slot>>,
    ) -> Result<(), StepError> {
        let Some(finding) = self.check_window(request, call.tokens.input, slot).await.transpose()
        else {
            return Ok(());
        };
        self.book_unused(call.clone()).await?;
        Err(self.halt(&finding?).await)
    }

    /// A probe asks how the server is now, so it is booked and never replayed.
    pub async fn send_probe(&self, probe: &Request) -> Result<Result<Tokens, CallError>, Status> {
        let cap = self.output_cap(probe).first;
        let payment = self.send(PROBE.into(), self.name(PROBE, probe), probe, cap).await?;
        if let Ok(call) = &payment.result {
            self.book_unused(call.clone()).await?;
        }
        Ok(payment.result.map(|call| call.tokens))
    }

    pub fn output_cap(&self, request: &Request) -> OutputCap {
        OutputCap::of(&self.model, request, self.budget.max_cost.is_some())
    }

    /// Sends a request whose reply was cut off once more, under a larger cap.
    async fn send_again(
        &self,
        mut first: Payment,
        key: String,
        wanted: Wanted,
        request: &Request,
        cap: Option<u32>,
    ) -> Result<Payment, Status> {
        self.endpoint.warn(
            "thinks for longer than lathe's default cap allows, so some calls are made twice; set \
             its max_output_tokens or its reasoning_effort",
        );
        if let Ok(call) = first.result {
            self.book_unused(call.clone()).await?;
            first.earlier.push(call);
        }
        drop(first.slot);
        let mut second = self.send(key, wanted, request, cap).await?;
        second.earlier.extend(first.earlier);
        // The larger cap is more than the model or its window takes.
        if let Err(CallError::Rejected(_) | CallError::Flawed(Flaw::TooLong, _)) = second.result {
            second.result = Err(CallError::Flawed(Flaw::CutOff, String::new()));
        }
        Ok(second)
    }

    async fn book_unused(&self, call: Call) -> Result<(), Status> {
        self.commit(vec![self.call_record(Some(Call { is_replayable: false, ..call }), None)]).await
    }

    async fn send(
        &self,
        key: String,
        wanted: Wanted,
        request: &Request,
        cap: Option<u32>,
    ) -> Result<Payment, Status> {
        let blank = self.blank_call(key, wanted);
        let account = CallAccount { attempt: self, blank, entries: Mutex::default() };
        let images = Images(&self.shared.coordinator, self.root);
        let Exchange { result, slot } = {
            let call =
                pin!(self.endpoint.call(request, cap, &self.hold.permission, &images, &account));
            spans::call(wanted.id, &self.model, call).await
        };
        let Entries { open, unanswered, refusal } = std::mem::take(&mut *account.entries.lock());
        let result =
            result.map(|answer| self.settled(request, open.unwrap_or(account.blank), answer));
        result
            .iter()
            .chain(&unanswered)
            .for_each(|call| METRICS.book(&self.model, call.tokens, call.cost));
        refusal.map_or(Ok(Payment { result, earlier: unanswered, slot }), Err)
    }

    /// A call that has yet to be reserved or answered.
    pub fn blank_call(&self, key: String, wanted: Wanted) -> Call {
        Call {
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
            is_batched: false,
        }
    }

    /// What a reply from the record would cost now.
    pub fn worth(&self, recalled: &Recalled) -> Amount {
        let prices = self.model.settings.prices;
        let cost = prices.max_call.or(prices.at_worst().cost(recalled.tokens));
        Amount { cost: cost.unwrap_or(0), calls: 1 }
    }

    /// Nothing unless the tokens were counted, since under a budget a guess is taken at its worst.
    /// Versions are chosen by this cost, so a cache that has no price must not leave it unknown.
    pub fn expense(&self, tokens: Tokens) -> Option<Expense> {
        let cost = self.model.settings.prices.at_worst().cost(tokens);
        let is_counted = !tokens.estimated && tokens != Tokens::default();
        is_counted.then_some(Expense {
            input_tokens: tokens.input,
            output_tokens: tokens.output,
            cost,
        })
    }

    /// Under a cap on cost, whatever is unknown is taken at its worst.
    pub fn settled(&self, request: &Request, reserved: Call, answer: Answer) -> Call {
        let (prices, is_capped) = (self.model.settings.prices, self.budget.max_cost.is_some());
        let Answer { reply, mut tokens, cost: mut reported, latency } = answer;
        if is_capped && tokens.estimated {
            tokens = reserved.tokens;
            reported = reported.or(reserved.cost);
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

/// A model that only rambles gets no second attempt, which would be as long and as useless.
pub fn has_run_out_thinking(result: &Result<Call, CallError>) -> bool {
    match result {
        Ok(Call { reply: Some(reply), tokens, .. }) => reply.has_run_out_thinking(*tokens),
        other => matches!(other, Err(CallError::Flawed(Flaw::CutOff, _))),
    }
}

impl CallAccount<'_> {
    fn note_refusal(&self, status: Status) {
        self.attempt.hold.permission.revoke();
        self.entries.lock().refusal = Some(status);
    }
}

#[async_trait::async_trait]
impl BudgetGuard for CallAccount<'_> {
    /// Holds a call's greatest possible cost against the budget, and says whether it may be sent.
    ///
    /// The caller already has its slot, so open reservations are exactly the calls in flight. A
    /// call that would fit once those have settled asks again, under the same receipt. One that can
    /// never fit ends the whole task's permission, and the task is handed back with the cause.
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
                Err(status) => self.note_refusal(status),
            }
            if hold.permission.during(tokio::time::sleep(ASK_AGAIN)).await.is_none() {
                return false;
            }
        }
    }

    async fn lose(&self, may_be_charged: bool) {
        let Some(call) = self.entries.lock().open.take() else { return };
        let call_record = match may_be_charged {
            true => self.attempt.call_record(Some(call), None),
            false => {
                CallRecord { released: Some(call.receipt), ..self.attempt.call_record(None, None) }
            }
        };
        self.entries.lock().unanswered.extend(call_record.call.clone());
        if let Err(status) = self.attempt.commit(vec![call_record]).await {
            self.note_refusal(status);
        }
    }

    fn pause(&self) -> Option<BoxFuture<'_, ()>> {
        let adapter = &self.attempt.adapter;
        adapter.probing().or_else(|| adapter.window.probing()).filter(|_| self.blank.key != PROBE)
    }

    async fn wait(&self, why: String) {
        if !self.attempt.is_waiting.swap(true, Relaxed) {
            let call_record =
                CallRecord { waiting: Some(why), ..self.attempt.call_record(None, None) };
            if let Err(status) = self.attempt.commit(vec![call_record]).await {
                self.note_refusal(status);
            }
        }
    }
}
