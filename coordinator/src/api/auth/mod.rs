//! Who may call. Every request passes [`AuthService`], which learns its principal, checks the
//! [rights] of its method, and hands it to an API whose store sees only that principal's project.

mod rights;
mod service;

use std::time::Instant;

use lathe_domain::access::{Principal, Project, Right, Role};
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
        if project == self.caller.project {
            return Ok(self.clone());
        } else if !self.caller.may(Right::Operate) {
            return Err(Error::Forbidden(Right::Operate));
        }
        let actor = format!("{}/{}", self.caller.project, self.caller.name);
        Ok(Self { store: self.store.within(project, Some(&actor)), ..self.clone() })
    }

    /// For a stream, which may outlast the token that opened it.
    pub(crate) async fn check_token(&self) -> Result<()> {
        if self.engine.rules.sharing.is_some()
            && self.store.read().await?.is_revoked(&self.caller.name).await?
        {
            return Err(Error::BadToken);
        }
        Ok(())
    }
}
