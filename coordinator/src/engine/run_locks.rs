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

use crate::{engine::Engine, error::Result};

pub struct RunLocks(Option<LockFiles>);

struct LockFiles {
    folder: PathBuf,
    /// Take over every running tree whose process is gone, and not only those asked for here.
    adopts_orphans: bool,
    wanted: Mutex<HashMap<RunId, LockRequest>>,
}

#[derive(Default)]
struct LockRequest {
    lock: Option<File>,
    /// The last owner's leases have been voided, so work may start.
    is_ready: bool,
    /// Requests that have asked for the tree, and how many of those have returned.
    asked: u64,
    answered: u64,
}

/// Keeps a tree wanted while a request is about to set it running.
pub struct LockGuard<'a>(&'a Engine, RunId);

impl RunLocks {
    pub fn shared() -> Self {
        Self(None)
    }

    pub fn by_lock_files(folder: PathBuf, adopts_orphans: bool) -> io::Result<Self> {
        std::fs::create_dir_all(&folder)?;
        Ok(Self(Some(LockFiles { folder, adopts_orphans, wanted: Mutex::default() })))
    }

    pub fn scope(&self) -> Scope {
        let Some(locks) = &self.0 else { return Scope::All };
        let wanted = locks.wanted.lock();
        Scope::Roots(wanted.iter().filter(|(_, it)| it.is_ready).map(|(root, _)| *root).collect())
    }

    /// Whether some living process drives the tree, or this one is about to.
    pub fn is_driven(&self, root: RunId) -> io::Result<bool> {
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

impl LockFiles {
    fn path(&self, root: RunId) -> PathBuf {
        self.folder.join(root.to_string())
    }

    fn try_take(&self, root: RunId, request: &mut LockRequest) -> io::Result<()> {
        if request.lock.is_none() {
            let file = File::options().create(true).append(true).open(self.path(root))?;
            request.lock = was_taken(file.try_lock())?.then_some(file);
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

impl Engine {
    /// Drives the tree from now until it is at rest, as soon as no other process does.
    pub fn request_lock(&self, root: RunId) -> io::Result<LockGuard<'_>> {
        if let Some(locks) = &self.locks.0 {
            let mut wanted = locks.wanted.lock();
            let request = wanted.entry(root).or_default();
            locks.try_take(root, request)?;
            request.asked += 1;
        }
        Ok(LockGuard(self, root))
    }

    /// Takes the locks that have come free, and gives up those of trees that are at rest.
    ///
    /// A newly taken lock means that its last owner is dead, so that owner's leases are voided
    /// before any work starts. A tree is left alone while a request is about to set it running. The
    /// database is read without holding the list of wanted trees, so a lock is given up only if
    /// `asked` has not moved since: otherwise a resume that came in between would be left with
    /// nobody to drive it.
    pub async fn tend_locks(&self) -> Result<()> {
        let Some(locks) = &self.locks.0 else { return Ok(()) };
        if locks.adopts_orphans {
            let running = self.store.read().await?.running_roots().await?;
            for root in running {
                locks.wanted.lock().entry(root).or_default();
            }
        }

        let mut settled = Vec::new();
        for (&root, request) in
            locks.wanted.lock().iter_mut().filter(|(_, it)| it.asked == it.answered)
        {
            locks.try_take(root, request)?;
            settled.push((root, request.asked, request.lock.is_some() && !request.is_ready));
        }
        for (root, asked, is_newly_taken) in settled {
            if self.is_at_rest(root).await? {
                locks
                    .wanted
                    .lock()
                    .retain(|other, request| (*other, request.asked) != (root, asked));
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

impl Drop for LockGuard<'_> {
    fn drop(&mut self) {
        let Self(engine, root) = self;
        if let Some(locks) = &engine.locks.0 {
            locks.wanted.lock().entry(*root).or_default().answered += 1;
            engine.wakers.locks.notify_one();
        }
    }
}
