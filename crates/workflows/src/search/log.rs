//! A search's log: entries that each hash the one before, so that none can be changed, dropped or
//! moved unseen.

use lathe_domain::{
    digest::{sha256, to_json},
    id::{CallId, RunId, SplitId, VersionId},
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::job::method::{Declaration, RowId};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum LogEvent {
    Planned {
        baseline: Option<VersionId>,
        /// Derives from the rows and their division.
        split_id: SplitId,
        train_rows: u32,
        selection_rows: u32,
        seed: u64,
    },
    CandidateRegistered {
        version: VersionId,
        parent: Option<VersionId>,
    },
    /// A try at a candidate came to nothing.
    CandidateAbandoned {
        round: u32,
        standing: String,
    },
    TaskAttempted {
        key: String,
    },
    OperationRecorded {
        key: String,
        score: Option<f64>,
        error: Option<String>,
    },
    CandidateDecided {
        version: VersionId,
        standing: String,
        score: Option<f64>,
    },
    OptimizerDeclared {
        optimizer: Declaration,
        resumed_from: Option<RunId>,
    },
    EvaluationRequested {
        version: VersionId,
        rows: Vec<RowId>,
        experiment: RunId,
    },
    ChatRequested {
        call: CallId,
    },
    /// A search that is stopped or has failed may go on, and end again.
    Ended {
        state: String,
        reason: String,
        best: Option<VersionId>,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub run: RunId,
    pub sequence: u32,
    pub previous: Option<String>,
    /// A [`LogEvent`], as it was written.
    pub event: Value,
    pub hash: String,
}

/// Where a log has got to. It is kept apart from the entries, and so exposes a removed tail.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Chain {
    pub length: u32,
    pub head: Option<String>,
}

/// The first entry that is not as it was written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Breach {
    #[error("entry {0} has been altered")]
    Altered(u32),
    #[error("entry {0} is missing or out of its place")]
    Missing(u32),
    #[error("entry {0} does not follow from the one before, so one of them has been replaced")]
    Unlinked(u32),
    #[error("the log ends after {0} entries, but not at the recorded head")]
    WrongHead(u32),
}

impl Entry {
    /// SHA-256 of the other fields, as compact JSON with its keys in byte order.
    fn digest(&self) -> String {
        let Self { run, sequence, previous, event, .. } = self;
        let mut fields =
            json!({"run": run, "sequence": sequence, "previous": previous, "event": event});
        fields.sort_all_objects();
        sha256(&fields.to_string())
    }
}

impl Chain {
    pub fn append(&mut self, run: RunId, event: &LogEvent) -> Entry {
        let (sequence, previous, event) = (self.length, self.head.take(), to_json(event));
        let mut entry = Entry { run, sequence, previous, event, hash: String::new() };
        entry.hash = entry.digest();
        *self = Self { length: sequence + 1, head: Some(entry.hash.clone()) };
        entry
    }

    /// Goes on over an entry that was read back, if that is the next of this run's log.
    pub fn follow(&mut self, run: RunId, entry: &Entry) -> Result<(), Breach> {
        if entry.sequence != self.length {
            Err(Breach::Missing(self.length))
        } else if entry.run != run || entry.hash != entry.digest() {
            Err(Breach::Altered(self.length))
        } else if entry.previous != self.head {
            Err(Breach::Unlinked(self.length))
        } else {
            *self = Self { length: self.length + 1, head: Some(entry.hash.clone()) };
            Ok(())
        }
    }

    pub fn ends_at(&self, head: &str) -> Result<(), Breach> {
        if self.head.as_deref() == Some(head) {
            Ok(())
        } else {
            Err(Breach::WrongHead(self.length))
        }
    }
}

#[cfg(test)]
mod tests {
    use uuid::Uuid;

    use super::*;

    const RUN: RunId = RunId(Uuid::nil());

    fn attempt(key: impl ToString) -> LogEvent {
        LogEvent::TaskAttempted { key: key.to_string() }
    }

    fn verify(tamper: impl FnOnce(&mut Vec<Entry>)) -> Result<(), Breach> {
        let mut written = Chain::default();
        let mut entries = (0..4).map(|key| written.append(RUN, &attempt(key))).collect();
        tamper(&mut entries);
        let mut read = Chain::default();
        entries.iter().try_for_each(|entry| read.follow(RUN, entry))?;
        read.ends_at(&written.head.unwrap())
    }

    #[test]
    fn the_first_entry_that_was_tampered_with_is_named() {
        assert_eq!(verify(|_| {}), Ok(()));
        assert_eq!(verify(|log| log[2].event["key"] = "x".into()), Err(Breach::Altered(2)));
        assert_eq!(verify(|log| drop(log.remove(1))), Err(Breach::Missing(1)));
        assert_eq!(verify(|log| log.swap(2, 3)), Err(Breach::Missing(2)));
        assert_eq!(verify(|log| log.truncate(3)), Err(Breach::WrongHead(3)));
    }

    #[test]
    fn an_entry_that_is_hashed_anew_breaks_the_next_link() {
        let forge = |log: &mut Vec<Entry>| {
            let mut chain = Chain { length: 1, head: Some(log[0].hash.clone()) };
            log[1] = chain.append(RUN, &attempt("forged"));
        };
        assert_eq!(verify(forge), Err(Breach::Unlinked(2)));
    }
}
