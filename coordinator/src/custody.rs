//! Which trees a coordinator drives.
//!
//! Replicas in a cluster share one queue, and all drive every tree. Processes that share only a
//! data folder each have a queue and a worker of their own, so each tree is driven by the one that
//! holds its lock file. The system frees that lock when its process dies, so a successor need not
//! wait out a lease.

use std::{
    collections::HashMap,
    fs::{File, TryLockError},
    io,
    path::PathBuf,
};

use lathe_domain::{id::RunId, run::State};
use lathe_store::Scope;
use parking_lot::Mutex;

use crate::{Coordinator, error::Result};

pub struct Custody(Option<Locks>);

struct Locks {
    folder: PathBuf,
    /// Take over every running tree whose process is gone, and not only those asked for here.
    adopts_orphans: bool,
    wanted: Mutex<HashMap<RunId, Want>>,
}

#[derive(Default)]
struct Want {
    lock: Option<File>,
    /// The last owner's leases have been voided, so work may start.
    is_ready: bool,
    /// Requests that have asked for the tree, and how many of those have returned.
    asked: u64,
    answered: u64,
}

/// Keeps a tree wanted while a request is about to set it running.
pub struct Keep<'a>(&'a Coordinator, RunId);

impl Custody {
    pub fn shared() -> Self {
        Self(None)
    }

    pub fn by_lock_files(folder: PathBuf, adopts_orphans: bool) -> io::Result<Self> {
        std::fs::create_dir_all(&folder)?;
        Ok(Self(Some(Locks { folder, adopts_orphans, wanted: Mutex::default() })))
    }

    pub(crate) fn scope(&self) -> Scope {
        let Some(locks) = &self.0 else { return Scope::All };
        let wanted = locks.wanted.lock();
        Scope::Roots(wanted.iter().filter(|(_, it)| it.is_ready).map(|(root, _)| *root).collect())
    }

    /// Whether some living process drives the tree, or this one is about to.
    pub(crate) fn is_driven(&self, root: RunId) -> io::Result<bool> {
        match &self.0 {
            Some(locks) if !locks.wanted.lock().contains_key(&root) => {
                match File::open(locks.path(root)) {
                    Ok(file) => Ok(!was_taken(file.try_lock_shared())?),
                    Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
                    Err(error) => Err(error),
                }
            }
            _ => Ok(true),
        }
    }
}

impl Locks {
    fn path(&self, root: RunId) -> PathBuf {
        self.folder.join(root.to_string())
    }

    fn try_take(&self, root: RunId, want: &mut Want) -> io::Result<()> {
        if want.lock.is_none() {
            let file = File::options().create(true).append(true).open(self.path(root))?;
            want.lock = was_taken(file.try_lock())?.then_some(file);
        }
        Ok(())
    }
}

fn was_taken(attempt: std::result::Result<(), TryLockError>) -> io::Result<bool> {
    match attempt {
        Ok(()) => Ok(true),
        Err(TryLockError::WouldBlock) => Ok(false),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

impl Coordinator {
    /// Drives the tree from now until it is at rest, as soon as no other process does.
    pub(crate) fn want(&self, root: RunId) -> io::Result<Keep<'_>> {
        if let Some(locks) = &self.custody.0 {
            let mut wanted = locks.wanted.lock();
            let want = wanted.entry(root).or_default();
            locks.try_take(root, want)?;
            want.asked += 1;
        }
        Ok(Keep(self, root))
    }

    /// Takes the locks that have come free, and gives up those of trees that are at rest.
    pub(crate) async fn tend_locks(&self) -> Result<()> {
        let Some(locks) = &self.custody.0 else { return Ok(()) };
        if locks.adopts_orphans {
            let running = self.store.read().await?.running_roots().await?;
            for root in running {
                locks.wanted.lock().entry(root).or_default();
            }
        }

        let mut settled = Vec::new();
        for (&root, want) in
            locks.wanted.lock().iter_mut().filter(|(_, it)| it.asked == it.answered)
        {
            locks.try_take(root, want)?;
            settled.push((root, want.asked, want.lock.is_some() && !want.is_ready));
        }
        for (root, asked, is_newly_taken) in settled {
            if self.is_at_rest(root).await? {
                locks.wanted.lock().retain(|other, want| (*other, want.asked) != (root, asked));
            } else if is_newly_taken {
                if asked == 0 {
                    tracing::info!(run = %root, "taking over a run whose process has died");
                }
                self.take_over(root).await?;
                locks.wanted.lock().entry(root).or_default().is_ready = true;
                self.wakers.relay.notify_one();
            }
        }
        Ok(())
    }

    async fn is_at_rest(&self, root: RunId) -> Result<bool> {
        let mut db = self.store.snapshot().await?;
        // The request that wanted it may have failed before the run was stored.
        let run = db.find_runs(&root.to_string()).await?.pop();
        Ok(run.is_none_or(|run| run.state != State::Running)
            && db.leased_runs(root).await?.is_empty())
    }
}

impl Drop for Keep<'_> {
    fn drop(&mut self) {
        let Self(coordinator, root) = self;
        if let Some(locks) = &coordinator.custody.0 {
            locks.wanted.lock().entry(*root).or_default().answered += 1;
            coordinator.wakers.custody.notify_one();
        }
    }
}
