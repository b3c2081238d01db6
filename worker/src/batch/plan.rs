//! Deciding what the next batch holds, and reserving its cost.

use futures::future::join_all;
use lathe_domain::{
    ledger::{Admission, Reservation},
    model::call::{Call, Request},
    run::Reason,
};
use lathe_llm::{batch::MAX_BATCH_BYTES, fault::Kind};
use lathe_workflows::{
    batch::Stage,
    task::{Exit, Wanted},
    workflow::is_covered,
};

use super::Buyer;
use crate::{
    attempt::{Attempt, StepError},
    cells,
    coordinator::Images,
};

/// So many setbacks in a row stop the run, or the model's `retries` if that is more, and as many
/// again after each resume.
const MAX_SETBACKS: u32 = 3;
/// How soon to ask again when only other batches' reservations are in the way.
const ASK_AGAIN_SECONDS: u32 = 5;

impl Buyer<'_> {
    pub(super) async fn plan(mut self) -> Result<Exit, StepError> {
        let (slice, done) = (&self.work.cells.slice, Ok(Exit::Done(Default::default())));
        let mut calls = cells::unbought(self.live, &self.work.cells).await?;
        self.examine_objections(&calls).await?;
        calls.retain(|(_, wanted, _)| !self.purchase.refused.contains(&wanted.id));
        if calls.is_empty() && !slice.span.is_empty() {
            return done;
        }
        let most = MAX_SETBACKS.max(self.attempt.model.retries);
        if self.purchase.setbacks >= most * (1 + self.attempt.halts) {
            // A few rows are not worth another day, but many must not be bought at the full price unasked.
            if !calls.is_empty()
                && is_covered(slice.span.len() * slice.scoring.repetitions, calls.len() as u32)
            {
                return done;
            }
            let error = self.purchase.error.as_deref().unwrap_or_default();
            let message =
                format!("{most} batches in a row brought no reply, the last with: {error}");
            return Err(self.halt(Reason::Outage, &message).await);
        }

        let after = match self.desk.newest().await {
            Ok(after) => after,
            Err(fault) if matches!(fault.kind, Kind::Configuration | Kind::Rejected) => {
                let message = format!(
                    "it has no batch endpoint, or none for this key ({}); remove batch = true",
                    fault.message
                );
                return Err(self.halt(Reason::Configuration, &message).await);
            }
            Err(fault) => return Ok(self.set_back(fault.message)),
        };
        let Some(api) = calls.first().map(|(.., request)| self.attempt.model.api_for(request))
        else {
            return done;
        };
        calls.retain(|(.., request)| self.attempt.model.api_for(request) == api);
        // An attempt that died has left these. The wait releases them.
        if !self.work.reserved.is_empty() {
            return Ok(self.later(Stage::Plan, 0, None));
        }
        let admissions = self.reserve(calls).await?;
        if admissions.contains(&Admission::Granted) {
            let attempt = self.attempt.lease.attempt + 1;
            return Ok(self.later(Stage::Send { attempt, api, after, looks: 0 }, 0, None));
        }
        Ok(match admissions.into_iter().next() {
            Some(Admission::Unaffordable(cause)) => Exit::Unaffordable(cause),
            Some(Admission::Void) => Exit::Released,
            _ => self.later(Stage::Plan, ASK_AGAIN_SECONDS, None),
        })
    }

    /// A refusal that is about a parameter adapts the model, which renames every call. Otherwise the
    /// ordinary slices would adapt it, and then buy all rows at the full price.
    async fn examine_objections(
        &mut self,
        calls: &[(String, Wanted, Request)],
    ) -> Result<(), StepError> {
        for objection in std::mem::take(&mut self.purchase.objections) {
            if let Some((.., request)) =
                calls.iter().find(|(_, wanted, _)| wanted.id == objection.call)
                && let cap = self.live.output_cap(request).first
                && let Some(rejection) =
                    self.desk.rejection(request, cap, objection.status, &objection.body)
            {
                self.live.examine(&rejection, request, &mut None).await?;
            }
        }
        Ok(())
    }

    /// What does not fit the budget or the batch's size waits for the next batch, by when this one's
    /// maxima have given way to what it really cost.
    async fn reserve(
        &mut self,
        calls: Vec<(String, Wanted, Request)>,
    ) -> Result<Vec<Admission>, StepError> {
        let attempt @ &Attempt { shared, lease, run, root, .. } = self.attempt;
        let (mut reservations, mut bytes) = (Vec::new(), 0);
        for (key, wanted, request) in calls {
            let images = Images(&shared.coordinator, root);
            let Ok((_, size, tokens)) =
                self.desk.body(&request, attempt.output_cap(&request).first, &images).await
            else {
                self.purchase.refused.insert(wanted.id);
                continue;
            };
            bytes += size;
            if bytes > MAX_BATCH_BYTES && !reservations.is_empty() {
                break;
            }
            let cost = attempt.model.settings.prices.bound(tokens.input, tokens.output);
            let reserved = Some(cost.unwrap_or(0));
            let call = Call {
                tokens,
                cost,
                reserved,
                is_batched: true,
                ..attempt.blank_call(key, wanted)
            };
            reservations.push(shared.reporter.reserve(Reservation { lease, run, root, call }));
        }
        Ok(join_all(reservations).await.into_iter().collect::<Result<_, _>>()?)
    }
}
