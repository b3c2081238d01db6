//! Creating a batch once, although the reply to that may be lost.

use std::collections::HashMap;

use lathe_domain::model::provider::Api;
use lathe_llm::batch::{Batch, Line};
use lathe_workflows::{
    batch::{Pending, Purchase, Stage},
    task::Exit,
};

use super::{Buyer, line_id};
use crate::{attempt::StepError, cells, coordinator::Images};

/// A creation may still be on its way, so a batch counts as never made only after so many looks,
/// this many seconds apart.
const LOOKS: (u32, u32) = (3, 2);

impl Buyer<'_> {
    pub(super) async fn send(self, api: Api) -> Result<Exit, StepError> {
        let Some(lines) = self.lines().await? else { return Ok(self.later(Stage::Plan, 0, None)) };
        Ok(match self.desk.create(api, &self.label(), lines, &self.attempt.hold.permission).await {
            Ok(batch) => self.wait_for(api, vec![batch.id], true),
            Err(fault) if fault.is_uncertain => {
                let (stage, error) = (self.purchase.stage.clone(), Some(fault.message));
                Self { purchase: Purchase { error, ..self.purchase }, ..self }.later(stage, 0, None)
            }
            Err(fault) => self.set_back(fault.message),
        })
    }

    /// Nothing if the run has stopped, or its requests have changed, since they were reserved.
    async fn lines(&self) -> Result<Option<Vec<Line>>, StepError> {
        if !self.work.is_running || self.work.is_called_off {
            return Ok(None);
        }
        let calls = cells::unbought(self.live, &self.work.cells).await?;
        let requests = HashMap::<_, _>::from_iter(
            calls.into_iter().map(|(_, wanted, request)| (wanted.id, request)),
        );
        let (mut lines, images) =
            (Vec::new(), Images(&self.attempt.shared.coordinator, self.attempt.root));
        for call in self.reserved() {
            let Some(request) = requests.get(&call.id) else { return Ok(None) };
            match self.desk.body(request, self.attempt.output_cap(request).first, &images).await {
                Ok((body, _, bound)) if bound == call.tokens => {
                    lines.push(Line { id: line_id(call), body })
                }
                _ => return Ok(None),
            }
        }
        Ok(Some(lines))
    }

    pub(super) async fn look_for_it(
        mut self,
        api: Api,
        after: Option<String>,
        looks: u32,
    ) -> Result<Exit, StepError> {
        let newer = match self.desk.since(after.as_deref()).await {
            Ok(newer) => newer,
            Err(fault) => {
                let stage = self.purchase.stage.clone();
                return self.try_again(stage, fault).await;
            }
        };
        let is_known = newer.iter().all(|batch| batch.label.is_some());
        let (label, lines) = (self.label(), self.work.reserved.len() as u64);
        let may_be_ours =
            |batch: &Batch| batch.label.as_ref().map_or(batch.lines == lines, |own| *own == label);
        let ids = Vec::from_iter(newer.into_iter().filter(may_be_ours).map(|batch| batch.id));
        Ok(if !ids.is_empty() {
            self.wait_for(api, ids, is_known)
        } else if looks + 1 < LOOKS.0 {
            self.later(Stage::Send { attempt: 0, api, after, looks: looks + 1 }, LOOKS.1, None)
        } else {
            let error = self.purchase.error.take();
            self.set_back(error.unwrap_or("it was never received".into()))
        })
    }

    /// No other batch has this one's first receipt.
    fn label(&self) -> String {
        self.reserved().first().map(|call| line_id(call)).unwrap_or_default()
    }

    fn wait_for(self, api: Api, ids: Vec<String>, is_known: bool) -> Exit {
        let waiting = self.waiting();
        self.later(
            Stage::Wait(Pending { api, ids, is_known, polls: 0, is_called_off: false }),
            0,
            waiting,
        )
    }
}
