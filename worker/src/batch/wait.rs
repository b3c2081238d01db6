//! Asking after a batch, calling it off, and booking its replies.

use std::{collections::HashMap, time::Duration};

use lathe_domain::{
    model::call::{Call, Request},
    text::count,
};
use lathe_llm::{
    Answer,
    batch::{Batch, Outcome},
    fault::{Fault, PATH},
};
use lathe_telemetry::metrics::METRICS;
use lathe_workflows::{
    batch::{Objection, Pending, Stage},
    task::Exit,
    workflow::is_covered,
};

use super::{Buyer, line_id};
use crate::attempt::{StepError, has_run_out_thinking};

/// Enough for a probe, whatever they say.
const MAX_OBJECTIONS: usize = 4;
const CALLS_A_COMMIT: usize = 64;
/// A batch that is called off is asked after so many more times at once, a second apart. If it ends
/// by then, whoever stopped the run sees its true cost.
const LAST_POLLS: u32 = 3;

impl Buyer<'_> {
    pub(super) fn waiting(&self) -> Option<String> {
        Some(format!(
            "has a batch of {}, which may take up to a day.",
            count(self.work.reserved.len() as u64, "call")
        ))
    }

    pub(super) async fn ask_after(mut self, mut pending: Pending) -> Result<Exit, StepError> {
        (pending.polls, pending.is_called_off) = (pending.polls + 1, self.work.is_called_off);
        for id in pending.ids.clone() {
            let (batch, results) = match self.results(&id, &pending).await {
                Ok(Some(ended)) => ended,
                Ok(None) => continue,
                Err(fault) if fault.objects_to == [PATH] && pending.is_known => {
                    return self.write_off(fault).await;
                }
                Err(fault) if fault.objects_to == [PATH] => Default::default(),
                Err(fault) => return self.try_again(Stage::Wait(pending), fault).await,
            };
            let is_ours =
                |(id, _): &(String, _)| self.work.reserved.iter().any(|call| line_id(call) == *id);
            if pending.is_known || results.iter().any(is_ours) {
                self.note_errors(&batch);
                return self.book(results, pending.is_called_off).await;
            }
            pending.ids.retain(|other| *other != id);
        }
        if pending.ids.is_empty() {
            return Ok(self.set_back("it was never received".into()));
        }
        let (seconds, waiting) = (pending.polls, self.waiting());
        Ok(self.later(Stage::Wait(pending), seconds, waiting))
    }

    /// Nothing while the batch is at work. One that may be somebody else's is never cancelled.
    async fn results(
        &self,
        id: &str,
        pending: &Pending,
    ) -> Result<Option<(Batch, Vec<(String, Outcome)>)>, Fault> {
        let mut batch = self.desk.find(id).await?;
        if pending.is_called_off && pending.is_known && !batch.has_ended && !batch.is_cancelling {
            // That is refused if the batch has just ended.
            let cancelled = self.desk.cancel(id).await;
            batch = self.desk.find(id).await?;
            if !batch.has_ended {
                cancelled?;
            }
            for _ in 0..LAST_POLLS {
                if !batch.has_ended {
                    tokio::time::sleep(Duration::from_secs(1)).await;
                    batch = self.desk.find(id).await?;
                }
            }
        }
        if !batch.has_ended {
            return Ok(None);
        }
        let results = self.desk.results(&batch, pending.api).await?;
        Ok(Some((batch, results)))
    }

    /// A few lines that fail validation are left out of the next batch. Many are the batch's own fault.
    fn note_errors(&mut self, batch: &Batch) {
        let reserved = self.reserved();
        let at_fault = Vec::from_iter(
            batch
                .errors
                .iter()
                .filter_map(|(line, _)| Some(reserved.get(line.as_ref()?.checked_sub(1)?)?.id)),
        );
        let refused = self.purchase.refused.len() + at_fault.len();
        if refused == 1 || is_covered(reserved.len() as u32, refused as u32) {
            self.purchase.refused.extend(at_fault);
        }
        self.purchase.error = batch.errors.first().map(|(_, message)| message.clone());
    }

    /// A line that we did not send, or that came before, is passed over. The reservations that are
    /// left without a reply end at no cost, and the next plan finds their calls missing.
    async fn book(
        mut self,
        results: Vec<(String, Outcome)>,
        is_called_off: bool,
    ) -> Result<Exit, StepError> {
        let (attempt, work) = (self.attempt, self.work);
        let mut open =
            HashMap::<_, _>::from_iter(work.reserved.iter().map(|call| (line_id(call), call)));
        let (mut paid, mut has_refusals) = (Vec::new(), false);
        for (id, outcome) in results {
            let Some(&reserved) = open.get(&id) else { continue };
            match outcome {
                Outcome::Answered(reply, tokens) => {
                    let answer = Answer {
                        reply: *reply,
                        tokens: tokens.unwrap_or(reserved.tokens),
                        cost: None,
                        latency: Duration::ZERO,
                    };
                    paid.push(self.settle(reserved, answer));
                    open.remove(&id);
                }
                Outcome::Refused(status, body) => {
                    has_refusals |= self.purchase.refused.insert(reserved.id);
                    let objection = Objection { call: reserved.id, status, body };
                    self.purchase.objections.extend(
                        (self.purchase.objections.len() < MAX_OBJECTIONS).then_some(objection),
                    );
                }
                Outcome::Unanswered(why) => self.purchase.error = Some(why),
            }
        }
        for calls in paid.chunks(CALLS_A_COMMIT) {
            attempt
                .commit(
                    calls
                        .iter()
                        .map(|call| attempt.call_record(Some(call.clone()), None))
                        .collect(),
                )
                .await?;
        }
        // With no reservation left, an attempt that died had booked them all.
        if paid.is_empty() && !has_refusals && !is_called_off && !work.reserved.is_empty() {
            let error = self.purchase.error.take();
            return Ok(self.set_back(error.unwrap_or("it ended with no result".into())));
        }
        (self.purchase.setbacks, self.purchase.error) = (0, None);
        Ok(self.later(Stage::Plan, 0, None))
    }

    fn settle(&mut self, reserved: &Call, answer: Answer) -> Call {
        let request = Request::default();
        let mut call = self.attempt.settled(&request, reserved.clone(), answer);
        // An ordinary call is made again with more room to think.
        call.is_replayable &= self.attempt.output_cap(&request).second.is_none()
            || !has_run_out_thinking(&Ok(call.clone()));
        if !call.is_replayable {
            self.purchase.refused.insert(call.id);
        }
        METRICS.book(&self.attempt.model, call.tokens, call.cost);
        call
    }

    /// The provider no longer has the batch, and may have charged for all of it.
    async fn write_off(self, fault: Fault) -> Result<Exit, StepError> {
        let lost = self
            .work
            .reserved
            .iter()
            .map(|call| self.attempt.call_record(Some(call.clone()), None));
        self.attempt.commit(lost.collect()).await?;
        for call in &self.work.reserved {
            METRICS.book(&self.attempt.model, call.tokens, call.cost);
        }
        Ok(self.set_back(format!("its results are gone ({})", fault.message)))
    }
}
