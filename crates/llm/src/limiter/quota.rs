//! A project's limits, in front of each model's.

use std::sync::Arc;

use async_trait::async_trait;
use lathe_domain::model::limits::Pace;

use super::{Demand, Limiter, Settlement, Slot};

/// The project's slot comes first, so that a call which waits for it holds none of a model that
/// other projects share.
pub struct Paced {
    pub limiter: Arc<dyn Limiter>,
    pub pace: Pace,
}

struct Slots {
    project: Box<dyn Slot>,
    model: Box<dyn Slot>,
}

#[async_trait]
impl Limiter for Paced {
    async fn admit(&self, demand: &Demand) -> Box<dyn Slot> {
        let Pace { bucket, limits } = self.pace;
        let project = self.limiter.admit(&Demand { bucket, limits, ..demand.clone() }).await;
        Box::new(Slots { project, model: self.limiter.admit(demand).await })
    }
}

#[async_trait]
impl Slot for Slots {
    async fn settle(&mut self, settlement: Settlement) {
        self.model.settle(settlement).await;
        // One provider's back-off is not for the project's other models.
        if let Settlement::Answered { .. } = settlement {
            self.project.settle(settlement).await;
        }
    }
}
