//! Who may call. Every request passes [`AuthService`], which learns its principal, checks the
//! [rights] of its method, and hands it to an API whose store sees only that principal's project.

mod rights;
mod service;

use std::time::Instant;

use lathe_domain::access::{Principal, Project, Right, Role};
use lathe_store::Store;
use lathe_vault::hash;
use tonic::Status;

pub use self::service::AuthService;
use crate::{
    api::{Coordinator, ProjectApi},
    error::{Error, Result},
};

impl Coordinator {
    pub fn requires_tokens(&self) -> bool {
        self.engine.rules.sharing.is_some()
    }

    /// The API as it serves a principal who asks for something that takes `right`.
    fn serving(&self, caller: Principal, right: Right) -> Result<ProjectApi> {
        if self.requires_tokens() && !caller.may(right) {
            return Err(Error::Forbidden(right));
        }
        let store = self.engine.store.within(caller.project.clone(), Some(&caller.name));
        Ok(ProjectApi { engine: self.engine.clone(), interim: self.interim.clone(), store, caller })
    }

    /// Where there are no tokens, whoever can connect is an operator.
    pub async fn authenticate(
        &self,
        token: Option<&str>,
    ) -> std::result::Result<Principal, Status> {
        let Some(sharing) = &self.engine.rules.sharing else {
            return Ok(Principal::built_in("local", Role::Admin));
        };
        let hash = hash(token.ok_or(Error::NoToken)?);
        if let Some(principal) = sharing.known(&hash) {
            return Ok(principal);
        }
        let asked = Instant::now();
        let bearer = async { self.engine.store.read().await?.bearer(&hash).await };
        let principal = bearer.await.map_err(Error::from)?.ok_or(Error::BadToken)?;
        sharing.remember(hash, asked, principal.clone());
        Ok(principal)
    }
}

impl ProjectApi {
    /// The same, turned to the project that a request names. Only an operator can leave their own.
    pub(crate) fn turned_to(&self, project: Project) -> Result<Self> {
        let Principal { name, project: own, .. } = &self.caller;
        if project != *own && !self.caller.may(Right::Operate) {
            return Err(Error::Forbidden(Right::Operate));
        }
        let actor = if project == *own { name.clone() } else { format!("{own}/{name}") };
        Ok(Self { store: self.store.within(project, Some(&actor)), ..self.clone() })
    }

    /// The same for a project that must exist. With no name, it stays where it is.
    pub(crate) async fn named(&self, name: &str) -> Result<Self> {
        if name.is_empty() {
            return Ok(self.clone());
        }
        let this = self.turned_to(name.parse()?)?;
        if this.store.read().await?.projects().await?.is_empty() {
            return Err(Error::NotFound { what: "project", id: name.into() });
        }
        Ok(this)
    }

    /// The one that it serves, which an operator may have turned it to.
    pub(crate) fn project(&self) -> Project {
        self.store.project().unwrap_or(&self.caller.project).clone()
    }

    /// The store as the caller's own project sees it.
    pub(crate) fn home(&self) -> Store {
        self.store.within(self.caller.project.clone(), None)
    }

    /// For a stream, which may outlast the token that opened it.
    pub(crate) async fn check_token(&self) -> Result<()> {
        if !self.caller.is_built_in()
            && !self.home().read().await?.is_in_force(&self.caller.name).await?
        {
            return Err(Error::BadToken);
        }
        Ok(())
    }
}
