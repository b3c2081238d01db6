//! Passing on the trouble that any user of a store has met to whoever owns the store.

use std::sync::Arc;

use tokio::sync::watch;

use crate::{Error, Result, Trouble, driver::Pool};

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
