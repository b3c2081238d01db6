//! What is wrong with a database as a whole, so that only a person can mend it.

use std::sync::Arc;

use tokio::sync::watch;

use crate::{Error, Result, driver::Pool};

#[derive(Clone, Debug, thiserror::Error)]
pub enum Trouble {
    #[error("the disk is full{0}; make room on it and go on, since nothing recorded is lost")]
    Full(&'static str),
    #[error("the database cannot be written to; {0}")]
    ReadOnly(&'static str),
    #[error("the database is damaged ({0}); restore a backup, or move the data away to start anew")]
    Damaged(String),
    #[error(
        "the data is in format {found}, and this lathe reads up to format {known}; upgrade lathe"
    )]
    TooNew { found: u32, known: u32 },
}

impl Trouble {
    /// Whether this process must leave the database alone, rather than wait for it to be mended.
    pub fn is_final(&self) -> bool {
        matches!(self, Self::Damaged(_) | Self::TooNew { .. })
    }
}

/// Tells whoever owns a store of the trouble that any of its users has met.
#[derive(Clone)]
pub struct Alarm(Arc<Latest>);

struct Latest {
    trouble: watch::Sender<Option<Trouble>>,
    pool: Pool,
}

impl Alarm {
    pub fn new(pool: Pool) -> Self {
        Self(Arc::new(Latest { trouble: watch::Sender::default(), pool }))
    }

    pub fn note<T>(&self, result: Result<T>) -> Result<T> {
        if let Err(Error::Trouble(trouble)) = &result
            && self.allows_writing().is_ok()
        {
            self.0.trouble.send_replace(Some(trouble.clone()));
        }
        result
    }

    pub fn allows_writing(&self) -> Result<()> {
        self.0.final_trouble().map_or(Ok(()), |trouble| Err(trouble.into()))
    }

    pub async fn wait_for(&self, matters: impl Fn(&Trouble) -> bool) -> Trouble {
        let mut latest = self.0.trouble.subscribe();
        loop {
            if let Some(trouble) = latest.borrow_and_update().clone().filter(&matters) {
                return trouble;
            }
            let _ = latest.changed().await;
        }
    }
}

impl Latest {
    fn final_trouble(&self) -> Option<Trouble> {
        self.trouble.borrow().clone().filter(Trouble::is_final)
    }
}

impl Drop for Latest {
    fn drop(&mut self) {
        // SQLite folds its log into the file as the last connection closes, so none may.
        if self.final_trouble().is_some() && matches!(self.pool, Pool::Sqlite(_)) {
            std::mem::forget(self.pool.clone());
        }
    }
}
