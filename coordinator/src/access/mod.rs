//! Who may call. Every request passes the [door], which learns its principal, checks the
//! [rights] of its method, and hands it to a coordinator that sees only that principal's project.

mod door;
mod rights;

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use lathe_domain::{
    access::{Principal, Project, Right, Role, policy::Policy},
    id::RunId,
};
use lathe_store::Db;
use lathe_vault::{MasterKey, hash};
use parking_lot::Mutex;
use tonic::Status;

pub use self::door::Door;
use crate::{
    Coordinator,
    error::{Error, Result},
};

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

    fn known(&self, hash: &str) -> Option<Principal> {
        let recent = self.remembered.lock().get(hash).filter(|it| it.0.elapsed() < MEMORY).cloned();
        self.built_in.get(hash).cloned().or(recent.map(|(_, principal)| principal))
    }

    pub(crate) fn forget(&self) {
        self.remembered.lock().clear();
    }
}

impl Coordinator {
    pub fn requires_tokens(&self) -> bool {
        self.rules.sharing.is_some()
    }

    /// Where there are no tokens, whoever can connect is an operator.
    pub async fn authenticate(
        &self,
        token: Option<&str>,
    ) -> std::result::Result<Principal, Status> {
        let Some(sharing) = &self.rules.sharing else {
            return Ok(Principal::built_in("local", Role::Admin));
        };
        let hash = hash(token.ok_or(Error::NoToken)?);
        if let Some(principal) = sharing.known(&hash) {
            return Ok(principal);
        }
        let asked = Instant::now();
        let bearer = async { self.store.fleet().read().await?.bearer(&hash).await };
        let principal = bearer.await.map_err(Error::from)?.ok_or(Error::BadToken)?;
        sharing.remembered.lock().insert(hash, (asked, principal.clone()));
        Ok(principal)
    }

    /// This coordinator as it serves a principal who asks for something that takes `right`.
    fn serving(&self, caller: Principal, right: Right) -> Result<Self> {
        if self.requires_tokens() && !caller.may(right) {
            return Err(Error::Forbidden(right));
        }
        let store = match right {
            Right::Work => self.store.fleet(),
            _ => self.store.within(caller.project.clone(), Some(&caller.name)),
        };
        Ok(Self { inner: self.inner.clone(), store, caller })
    }

    /// The same, turned to the project that a request names. Only an operator can leave their own.
    pub(crate) fn turned_to(&self, project: Project) -> Result<Self> {
        if project == self.caller.project {
            return Ok(self.clone());
        } else if !self.caller.may(Right::Operate) {
            return Err(Error::Forbidden(Right::Operate));
        }
        let actor = format!("{}/{}", self.caller.project, self.caller.name);
        Ok(Self { store: self.store.within(project, Some(&actor)), ..self.clone() })
    }

    /// For a worker's request, which has no project but that of the run it is about.
    pub(crate) async fn read_for(&self, run: RunId) -> Result<Db> {
        let mut db = self.store.read().await?;
        db.enter(run).await?;
        Ok(db)
    }

    /// For a stream, which may outlast the token that opened it.
    pub(crate) async fn check_token(&self) -> Result<()> {
        if self.requires_tokens() && self.store.read().await?.is_revoked(&self.caller.name).await? {
            return Err(Error::BadToken);
        }
        Ok(())
    }
}
