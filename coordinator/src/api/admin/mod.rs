//! The admins' service: projects and tokens here, and [models] beside them.

mod models;

use lathe_domain::{
    access::{self, Principal, Project, Right, Role},
    invalid::{Invalid, in_range},
    money::dollars,
    text::clip,
};
use lathe_proto::{
    timestamp,
    v1::{self, admin_service_server::AdminService},
    word::Word,
};
use lathe_store::{Expense, Token};
use tonic::{Request, Response};

use crate::{
    api::{
        ProjectApi,
        respond::{Reply, respond},
    },
    error::{Error, Result, unique},
};

const MAX_TOKENS: usize = 10_000;
const MAX_LIFETIME_SECONDS: u64 = 100 * 365 * 24 * 60 * 60;

fn token(Token { principal, created_at, revoked_at, expires_at }: Token) -> v1::Token {
    v1::Token {
        create_time: timestamp(created_at),
        revoke_time: revoked_at.and_then(timestamp),
        expire_time: expires_at.and_then(timestamp),
        ..bearer(principal)
    }
}

fn bearer(Principal { name, project, role }: Principal) -> v1::Token {
    v1::Token {
        project: project.to_string(),
        name,
        role: v1::Role::number(role),
        ..Default::default()
    }
}

impl ProjectApi {
    async fn describe(&self, project: Project) -> Result<v1::Project> {
        let name = project.to_string();
        let mut db = self.turned_to(project)?.store.read().await?;
        let (quota, spent) = (db.quota().await?, db.spent_this_month().await?);
        let line = |Expense { spender, model, cost }| v1::Expense {
            spender,
            model,
            cost_usd: dollars(cost),
        };
        let expenses = db.expenses().await?.into_iter().map(line).collect();
        Ok(v1::Project {
            name,
            quota: Some(quota.into()),
            monthly_cost_usd: dollars(spent),
            expenses,
        })
    }

    async fn issue(&self, it: v1::CreateTokenRequest) -> Result<v1::CreateTokenResponse> {
        if self.engine.rules.sharing.is_none() {
            return Err(Error::Precondition(
                "tokens are off, so none would be checked; set LATHE_ADMIN_TOKEN for the server, \
                 and give its URL in --server"
                    .into(),
            ));
        }
        let (this, name) = (self.named(&it.project).await?, access::name("name", &it.name)?);
        let role = v1::Role::read("role", it.role)?;
        let role = role.ok_or_else(|| Invalid::new("role", "say what the token may do"))?;
        if let Some(seconds) = it.lifetime_seconds {
            in_range("lifetime_seconds", seconds, 1..=MAX_LIFETIME_SECONDS)?;
        }
        let mut tx = this.store.begin().await?;
        if role == Role::Worker && tx.projects().await? != [Project::default()] {
            let message = "a worker serves every project, so its token belongs to \"default\"";
            return Err(Invalid::new("role", message).into());
        } else if tx.tokens().await?.len() >= MAX_TOKENS {
            return Err(Error::Precondition(format!("a project may have {MAX_TOKENS} tokens")));
        }
        let secret = lathe_vault::new_token()?;
        let now = tx.now().await?;
        let expires_at = it.lifetime_seconds.map(|seconds| now + seconds as i64 * 1_000);
        let added = tx.add_token(name, role, &lathe_vault::hash(&secret), expires_at).await?;
        let taken = format!("the project has had a token \"{name}\"; choose another name");
        let added = added.ok_or_else(|| Invalid::new("name", taken))?;
        tx.commit().await?;
        let (by, project) = (&self.caller.name, &added.principal.project);
        tracing::info!(%by, %project, name, %role, "made a token");
        Ok(v1::CreateTokenResponse { token: Some(token(added)), secret })
    }
}

#[tonic::async_trait]
impl AdminService for ProjectApi {
    async fn set_project(
        &self,
        request: Request<v1::SetProjectRequest>,
    ) -> Reply<v1::SetProjectResponse> {
        respond(request, async |request| {
            let project: Project = request.name.parse()?;
            let quota = request.quota.unwrap_or_default().try_into()?;
            let this = self.turned_to(project.clone())?;
            let mut tx = this.store.begin().await?;
            tx.set_quota(&quota).await?;
            tx.commit().await?;
            tracing::info!(by = %self.caller.name, %project, "set a project");
            this.engine.reload_runs(&this.store, None).await?;
            Ok(v1::SetProjectResponse { project: Some(self.describe(project).await?) })
        })
        .await
    }

    async fn list_projects(
        &self,
        request: Request<v1::ListProjectsRequest>,
    ) -> Reply<v1::ListProjectsResponse> {
        respond(request, async |_| {
            let names = match self.caller.may(Right::Operate) {
                true => self.store.fleet().read().await?.projects().await?,
                false => vec![self.caller.project.clone()],
            };
            let mut projects = Vec::new();
            for name in names {
                projects.push(self.describe(name).await?);
            }
            Ok(v1::ListProjectsResponse { projects })
        })
        .await
    }

    async fn delete_project(
        &self,
        request: Request<v1::DeleteProjectRequest>,
    ) -> Reply<v1::DeleteProjectResponse> {
        self.remove_project(request.into_inner()).await?;
        Ok(Response::new(v1::DeleteProjectResponse {}))
    }

    async fn find_run(&self, request: Request<v1::FindRunRequest>) -> Reply<v1::FindRunResponse> {
        respond(request, async |v1::FindRunRequest { id }| {
            let mut db = self.store.fleet().read().await?;
            let run = unique("run", &id, db.find_runs(&id).await?)?;
            Ok(v1::FindRunResponse { project: db.enter(run.id).await?.to_string() })
        })
        .await
    }

    async fn get_caller(
        &self,
        request: Request<v1::GetCallerRequest>,
    ) -> Reply<v1::GetCallerResponse> {
        respond(request, async |_| {
            let stored = self.home().read().await?.token(&self.caller.name).await?;
            let token = stored.map_or_else(|| bearer(self.caller.clone()), token);
            Ok(v1::GetCallerResponse { token: Some(token) })
        })
        .await
    }

    async fn create_token(
        &self,
        request: Request<v1::CreateTokenRequest>,
    ) -> Reply<v1::CreateTokenResponse> {
        Ok(Response::new(self.issue(request.into_inner()).await?))
    }

    async fn list_tokens(
        &self,
        request: Request<v1::ListTokensRequest>,
    ) -> Reply<v1::ListTokensResponse> {
        respond(request, async |request| {
            let tokens = self.named(&request.project).await?.store.read().await?.tokens().await?;
            Ok(v1::ListTokensResponse { tokens: tokens.into_iter().map(token).collect() })
        })
        .await
    }

    async fn revoke_token(
        &self,
        request: Request<v1::RevokeTokenRequest>,
    ) -> Reply<v1::RevokeTokenResponse> {
        respond(request, async |v1::RevokeTokenRequest { project, name }| {
            let mut tx = self.named(&project).await?.store.begin().await?;
            let revoked = tx.revoke_token(&name).await?;
            let revoked = revoked.ok_or(Error::NotFound { what: "token", id: clip(&name, 160) })?;
            tx.commit().await?;
            self.engine.rules.sharing.iter().for_each(|sharing| sharing.forget());
            let (by, project) = (&self.caller.name, &revoked.principal.project);
            tracing::info!(%by, %project, name, "revoked a token");
            Ok(v1::RevokeTokenResponse { token: Some(token(revoked)) })
        })
        .await
    }

    async fn set_model(
        &self,
        request: Request<v1::SetModelRequest>,
    ) -> Reply<v1::SetModelResponse> {
        respond(request, async |request| {
            let model = self.named(&request.project).await?.register(request).await?;
            Ok(v1::SetModelResponse { model: Some(model) })
        })
        .await
    }

    async fn list_models(
        &self,
        request: Request<v1::ListModelsRequest>,
    ) -> Reply<v1::ListModelsResponse> {
        respond(request, async |request| {
            Ok(v1::ListModelsResponse {
                models: self.named(&request.project).await?.models().await?,
            })
        })
        .await
    }

    async fn delete_model(
        &self,
        request: Request<v1::DeleteModelRequest>,
    ) -> Reply<v1::DeleteModelResponse> {
        respond(request, async |request| {
            self.named(&request.project).await?.unregister(&request.name).await?;
            Ok(v1::DeleteModelResponse {})
        })
        .await
    }
}
