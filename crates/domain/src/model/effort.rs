//! How much a model thinks before it answers.

use crate::model::{Model, adaptation::Adaptation, catalog::Family};

crate::words! {
    pub enum Effort {
        None = "none",
        Minimal = "minimal",
        Low = "low",
        Medium = "medium",
        High = "high",
        XHigh = "xhigh",
        Max = "max",
    }
}

/// Under a smaller cap, a model that thinks as it likes often has no token left to answer with.
const CAP_TO_THINK_UNDER: u32 = 1_000;
/// The members of an `extra_body` by which a user may have set the effort.
const EFFORT_NAMES: [&str; 4] = ["reasoning_effort", "reasoning", "thinking", "output_config"];

impl Model {
    /// The effort that is sent. Without one the provider's default holds.
    pub fn effort(&self) -> Option<Effort> {
        match self.adaptations.has(Adaptation::NoThinking) {
            true => Some(Effort::None),
            false => self.reasoning_effort.or_else(|| self.lowered_effort()),
        }
    }

    /// The model's least effort, if it thinks by default and the user's cap leaves no room for that.
    pub fn lowered_effort(&self) -> Option<Effort> {
        let is_open = self.reasoning_effort.is_none()
            && !self.has_effort_in_body()
            && !self.adaptations.has(Adaptation::UsualEffort);
        self.users_cap().filter(|&cap| is_open && cap < CAP_TO_THINK_UNDER)?;
        Family::of(&self.name).least_effort
    }

    pub(super) fn has_effort_in_body(&self) -> bool {
        EFFORT_NAMES.iter().any(|&name| self.extra_body.contains_key(name))
    }

    /// Whether it is known to think before it answers.
    pub fn thinks(&self) -> bool {
        match self.effort() {
            Some(effort) => effort != Effort::None,
            None => Family::of(&self.name).least_effort.is_some(),
        }
    }
}
