//! One attempt at a [purchase](lathe_workflows::batch): it takes the batch one stage on, and says when
//! the next is due.

mod plan;
mod send;
mod wait;

use lathe_domain::{
    model::call::Call,
    run::{Cause, Reason},
};
use lathe_llm::{
    batch::Desk,
    fault::{Fault, Kind},
};
use lathe_workflows::{
    batch::{BatchWork, Purchase, Stage},
    task::Exit,
};

use crate::attempt::{Attempt, StepError};

/// The longest wait between two attempts.
const MAX_SECONDS: u32 = 60;

struct Buyer<'a> {
    /// At the batch's prices.
    attempt: &'a Attempt<'a>,
    /// At the usual prices, for a probe.
    live: &'a Attempt<'a>,
    desk: Desk<'a>,
    work: &'a BatchWork,
    purchase: Purchase,
}

pub async fn advance(live: &Attempt<'_>, work: &BatchWork) -> Result<Exit, StepError> {
    let mut model = live.model.clone();
    model.settings.prices = model.settings.prices.in_a_batch();
    let attempt = &live.with(live.account.role.clone(), &model).await?;
    let Some(desk) = attempt.endpoint.batches() else { return Ok(Exit::Done(Default::default())) };
    let buyer = Buyer { attempt, live, desk, work, purchase: work.purchase.clone() };
    match work.purchase.stage.clone() {
        Stage::Plan => buyer.plan().await,
        Stage::Send { attempt, api, .. } if attempt == live.lease.attempt => buyer.send(api).await,
        Stage::Send { api, after, looks, .. } => buyer.look_for_it(api, after, looks).await,
        Stage::Wait(pending) => buyer.ask_after(pending).await,
    }
}

impl Buyer<'_> {
    fn later(self, stage: Stage, seconds: u32, waiting: Option<String>) -> Exit {
        let waiting = waiting.map(|why| format!("{} {why}", self.attempt.endpoint.title()));
        Exit::Later {
            purchase: Purchase { stage, ..self.purchase }.into(),
            seconds: seconds.min(MAX_SECONDS),
            waiting,
        }
    }

    /// Starts over, with nothing at the provider and no reply gained.
    fn set_back(mut self, error: String) -> Exit {
        self.purchase.setbacks += 1;
        let (seconds, why) = (
            1 << (self.purchase.setbacks - 1).min(6),
            format!("did not carry a batch out: {error}"),
        );
        self.purchase.error = Some(error);
        self.later(Stage::Plan, seconds, Some(why))
    }

    /// For a fault while a batch may be out. Only one that no wait can mend stops the run.
    async fn try_again(self, stage: Stage, fault: Fault) -> Result<Exit, StepError> {
        if fault.kind == Kind::Configuration && self.work.is_running {
            return Err(self.halt(Reason::Configuration, &fault.message).await);
        }
        let seconds = fault.wait.map_or(5, |wait| wait.as_secs().max(1) as u32);
        let seconds = if self.work.is_running { seconds } else { MAX_SECONDS };
        Ok(self.later(
            stage,
            seconds,
            Some(format!("cannot say how a batch stands: {}", fault.message)),
        ))
    }

    async fn halt(&self, reason: Reason, message: &str) -> StepError {
        self.attempt
            .halt(&Cause::new(reason, format!("{}: {message}", self.attempt.endpoint.title())))
            .await
    }

    /// The open reservations, in the order of the batch's lines.
    fn reserved(&self) -> Vec<&Call> {
        let mut calls = Vec::from_iter(&self.work.reserved);
        calls.sort_by_key(|call| call.id);
        calls
    }
}

fn line_id(call: &Call) -> String {
    call.receipt.simple().to_string()
}
