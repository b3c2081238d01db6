//! Identifiers. Everything below a root run derives from the run and a key, so doing a step
//! again names the same things, and writing them twice changes nothing.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};
use uuid::Uuid;

macro_rules! id {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub struct $name(pub Uuid);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }

        impl FromStr for $name {
            type Err = uuid::Error;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                text.parse().map(Self)
            }
        }
    };
}

id!(
    /// A descendant's is derived from its parent's.
    RunId
);
id!(TaskId);
id!(CallId);
id!(
    /// Derived from the version's content and parent.
    VersionId
);
id!(
    /// Derived from the dataset's parsed rows.
    DatasetId
);
id!(
    /// Derived from the image's bytes.
    ImageId
);
id!(
    /// Derived from the rows and from how they are divided.
    SplitId
);
id!(
    /// Derived from the pool's rows and from how they are compared.
    PoolId
);
id!(
    /// Names a request by its content, whichever run sends it.
    Fingerprint
);

impl RunId {
    /// Stands for every live request in a limiter's line, where those go ahead of all runs.
    pub const LIVE: Self = Self(Uuid::max());

    pub fn child(self, key: &str) -> RunId {
        RunId(self.derive("run", key))
    }

    pub fn task(self, key: &str) -> TaskId {
        TaskId(self.derive("task", key))
    }

    pub fn call(self, key: &str, request: Fingerprint) -> CallId {
        CallId(self.derive("call", &format!("{key}/{request}")))
    }

    fn derive(self, kind: &str, key: &str) -> Uuid {
        Uuid::new_v5(&self.0, format!("{kind}/{key}").as_bytes())
    }
}

/// One attempt's hold on a task. Every change to the task must present it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Lease {
    pub task: TaskId,
    pub attempt: u32,
}
