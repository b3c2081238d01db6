//! Frozen prompts, and where each came from.

use serde::{Deserialize, Serialize};

use crate::{digest::Digest, id::VersionId, prompt::Prompt};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Version {
    pub id: VersionId,
    /// The name of the series in which it gets its number. A version joins its parent's.
    pub series: String,
    pub parent: Option<VersionId>,
    pub prompt: Prompt,
    pub notes: Notes,
}

/// How a version differs from its parent.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Notes {
    pub change_summary: String,
    /// Why the output schema changed, if it did.
    pub schema_reason: Option<String>,
    /// Placeholders that the optimizer lost, and that were appended for it.
    pub patched: Vec<String>,
}

impl Version {
    pub fn first(series: &str, prompt: Prompt, notes: Notes) -> Self {
        Self::freeze(series, None, prompt, notes)
    }

    pub fn child(&self, prompt: Prompt, notes: Notes) -> Self {
        Self::freeze(&self.series, Some(self.id), prompt, notes)
    }

    fn freeze(series: &str, parent: Option<VersionId>, prompt: Prompt, notes: Notes) -> Self {
        let id = VersionId(Digest::of(&(series, parent, &prompt)).uuid());
        Self { id, series: series.into(), parent, prompt, notes }
    }
}
