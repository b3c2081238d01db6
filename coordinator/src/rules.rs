//! What the operator of a server has decided.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use lathe_domain::{
    access::{Principal, Role},
    id::RunId,
};
use lathe_vault::{MasterKey, hash};
use lathe_workflows::policy::Policy;
use parking_lot::Mutex;

/// How long a token is believed without asking the database again.
const MEMORY: Duration = Duration::from_secs(1);

/// What the operator has decided. By default every caller is trusted, and nothing expires.
#[derive(Default)]
pub struct Rules {
    pub sharing: Option<Sharing>,
    pub master_key: Option<MasterKey>,
    /// How long finished runs and unused datasets are kept.
    pub retention: Option<Duration>,
    /// Removes what is kept of a run outside the store, before the run or its rows are deleted.
    pub remove_copies: Option<Box<dyn Fn(RunId) -> std::io::Result<()> + Send + Sync>>,
    /// Makes a task of every scan, so that a simulation's few rows go the way of many.
    pub defers_every_scan: bool,
}

/// Makes a server one that does not trust its clients.
pub struct Sharing {
    pub policy: Policy,
    /// By their tokens' hashes.
    built_in: HashMap<String, Principal>,
    remembered: Mutex<HashMap<String, (Instant, Principal)>>,
}

impl Sharing {
    /// These tokens are never stored, so they change when the operator's secret does.
    pub fn new(admin_token: &str, worker_token: Option<&str>, policy: Policy) -> Self {
        let given = [(Some(admin_token), Role::Admin), (worker_token, Role::Worker)];
        let built_in = given.into_iter().filter_map(|(token, role)| {
            Some((hash(token?), Principal::built_in(role.as_str(), role)))
        });
        Self { policy, built_in: built_in.collect(), remembered: Mutex::default() }
    }

    pub(crate) fn built_in(&self) -> impl Iterator<Item = (String, Principal)> {
        self.built_in.clone().into_iter()
    }

    pub(crate) fn remember(&self, hash: String, asked: Instant, principal: Principal) {
        self.remembered.lock().insert(hash, (asked, principal));
    }

    pub(crate) fn known(&self, hash: &str) -> Option<Principal> {
        let recent = self.remembered.lock().get(hash).filter(|it| it.0.elapsed() < MEMORY).cloned();
        self.built_in.get(hash).cloned().or(recent.map(|(_, principal)| principal))
    }

    pub(crate) fn forget(&self) {
        self.remembered.lock().clear();
    }
}
