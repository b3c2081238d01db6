//! The pools that a worker has used last. A search uses one for experiment after experiment.

use std::{num::NonZeroUsize, sync::Arc};

use lathe_domain::{id::PoolId, pool::Index};
use lru::LruCache;
use parking_lot::Mutex;
use tokio::sync::OnceCell;

const KEPT: NonZeroUsize = NonZeroUsize::MIN.saturating_add(3);

/// By project and id.
pub struct Pools(Mutex<LruCache<(String, PoolId), Arc<LazyIndex>>>);

/// Tasks that need it at once wait for one of them to build it.
type LazyIndex = OnceCell<Arc<Index>>;

impl Default for Pools {
    fn default() -> Self {
        Self(Mutex::new(LruCache::new(KEPT)))
    }
}

impl Pools {
    pub fn entry(&self, key: (String, PoolId)) -> Arc<LazyIndex> {
        self.0.lock().get_or_insert(key, Arc::default).clone()
    }
}
