//! A user's change to a route, and what may stand in its way.

use lathe_domain::{
    access::{self, Role},
    invalid::{Invalid, listed},
    route::{Action, Canary, Change, Deployment, Route},
    run::Kind,
    version::Version,
};
use lathe_proto::{
    applying,
    v1::{self, change_route_request::Change as Asked},
};
use lathe_store::Db;
use uuid::Uuid;

use crate::{
    api::{ProjectApi, control::request_id},
    engine::routes,
    error::{Error, Result, find_version},
};

const MAX_REASON_CHARS: usize = 1_000;

impl ProjectApi {
    pub(super) async fn change(
        &self,
        request: v1::ChangeRouteRequest,
    ) -> Result<v1::ChangeRouteResponse> {
        let v1::ChangeRouteRequest { name, change, reason, force, .. } = request;
        let (name, id) = (access::name("name", &name)?, request_id(request.request_id)?);
        let asked = change.ok_or_else(|| Invalid::new("change", "say what to do"))?;
        let is_setting = matches!(asked, Asked::Configure(_));
        if reason.chars().count() > MAX_REASON_CHARS {
            return Err(Invalid::new(
                "reason",
                format!("keep it to {MAX_REASON_CHARS} characters"),
            )
            .into());
        }
        // Finding a precedent may read many rows, so it is done before the transaction, which then
        // only makes sure that the route's versions are still the same.
        let before = self.store.read().await?.route(name).await?.map(|(route, _)| route);
        let deployed = match &asked {
            Asked::Deploy(deployment) => Some(self.deployable(deployment).await?),
            _ => None,
        };
        let promoted = before
            .as_ref()
            .and_then(|it| it.canary.as_ref())
            .filter(|_| matches!(asked, Asked::Promote(_)));
        let rising = deployed.as_ref().map(|(_, it)| it).or(promoted.map(|it| &it.deployment));
        let precedent = match before.as_ref().zip(rising) {
            Some((route, rising)) => Box::pin(self.precedent(route, rising.version)).await?,
            None => None,
        };
        if let Some(worse) =
            precedent.as_ref().filter(|it| it.verdict() == v1::Verdict::Worse && !force)
        {
            return Err(Error::Precondition(format!(
                "{} Give --force to go on all the same",
                worse.describe()
            )));
        }

        let (mut tx, mut warnings) = (self.store.begin().await?, Vec::new());
        tx.take_turn_at_runs().await?;
        tx.take_turn_at_route(name).await?;
        if id.is_none() || !tx.has_changed_a_route(id.as_deref().unwrap_or_default()).await? {
            if let Some((version, _)) = &deployed {
                tx.freeze(version).await?;
            }
            let route = match (tx.route(name).await?, asked, deployed) {
                (None, Asked::Deploy(asked), Some((_, deployment)))
                    if asked.canary.is_none() && !asked.shadow =>
                {
                    let route = Route::new(name.into(), deployment);
                    tx.change_route(&route, Action::Deployed, &reason, None, id).await?;
                    route
                }
                (None, Asked::Deploy(_), _) => {
                    return Err(Error::Precondition(
                        "a canary needs a version in production; deploy one without --canary first"
                            .into(),
                    ));
                }
                (_, asked, deployed) => {
                    let found = routes::find(&mut tx, name).await?;
                    self.check_deployer(&found.0)?;
                    let versions =
                        |route: &Route| Vec::from_iter(route.lanes().map(|(_, it)| it.version));
                    if before.as_ref().map(versions) != Some(versions(&found.0)) {
                        return Err(Error::Precondition(
                            "the route has just been changed; look at it, and try again".into(),
                        ));
                    }
                    let change =
                        self.read_change(&mut tx, &found.0, asked, deployed, &mut warnings).await?;
                    routes::change(&mut tx, found, change, &reason, id).await?
                }
            };
            check_prices(&route)?;
        }
        tx.commit().await?;
        self.engine.wakers.trials.notify_one();
        if is_setting {
            self.engine.expire_texts().await?;
            self.engine.erase_deleted().await?;
        }
        Ok(v1::ChangeRouteResponse { route: Some(self.route(name).await?), precedent, warnings })
    }

    async fn read_change(
        &self,
        db: &mut Db,
        route: &Route,
        asked: Asked,
        deployed: Option<(Version, Deployment)>,
        warnings: &mut Vec<String>,
    ) -> Result<Change> {
        Ok(match (asked, deployed) {
            (Asked::Deploy(asked), Some((version, deployment))) => {
                let difference =
                    other_variables(&db.version(route.production.version).await?, &version);
                match (asked.canary.or(asked.shadow.then_some(1.0)), difference) {
                    (None, difference) => {
                        warnings.extend(
                            difference.map(|it| format!("Callers must change, since {it}.")),
                        );
                        Change::Deploy(deployment)
                    }
                    (Some(_), Some(difference)) => {
                        return Err(Invalid::new(
                            "canary",
                            format!("{difference}; give it a route of its own"),
                        )
                        .into());
                    }
                    (Some(share), None) => {
                        let salt = Uuid::new_v4().as_u64_pair().1;
                        Change::Canary(Canary {
                            deployment,
                            share,
                            is_shadow: asked.shadow,
                            is_automatic: asked.automatic,
                            salt,
                        })
                    }
                }
            }
            (Asked::Configure(settings), _) => {
                let settings = settings.over(route.settings.clone())?;
                if !settings.deployers.contains(&Role::Admin) {
                    return Err(Invalid::new("deployers", "admin must be among them").into());
                }
                Change::Configure(settings)
            }
            (Asked::Promote(true), _) => Change::Promote,
            (Asked::Rollback(true), _) => Change::Rollback,
            (Asked::Stop(true), _) => Change::Stop,
            _ => return Err(Invalid::new("change", "say what to do").into()),
        })
    }

    /// A version at another address is a child of the one that was asked for.
    async fn deployable(&self, asked: &v1::Deployment) -> Result<(Version, Deployment)> {
        if asked.canary.is_some_and(|share| !(share > 0.0 && share <= 1.0)) {
            return Err(Invalid::new("canary", "give a share above 0 and up to 1, like 0.1").into());
        } else if asked.automatic && asked.canary.is_none() && !asked.shadow {
            return Err(Invalid::new("automatic", "this goes with a canary").into());
        }
        let mut db = self.store.read().await?;
        let version = find_version(&mut db, &asked.version).await?.version;
        if version.is_agents() {
            return Err(Invalid::new(
                "version",
                "this version is an agent's, and a gateway calls only models; give its prompt to \
                 your own program",
            )
            .into());
        }
        let mut job =
            applying::job(&version, asked.access.clone().unwrap_or_default(), Default::default())?;
        self.engine.resolve_job(&mut db, Kind::Experiment, &mut job).await?;
        let version = version.on(&job.model);
        let deployment =
            Deployment { version: version.id, embedder: job.embedder().cloned(), model: job.model };
        Ok((version, deployment))
    }

    pub(super) fn check_deployer(&self, route: &Route) -> Result<()> {
        let deployers = &route.settings.deployers;
        match deployers.contains(&self.caller.role) {
            true => Ok(()),
            false => Err(Error::NoDeployer(listed(&Vec::from_iter(
                deployers.iter().map(|it| it.as_str()),
            )))),
        }
    }
}

fn other_variables(production: &Version, new: &Version) -> Option<String> {
    let [old, new] = [production, new].map(|version| {
        let mut names = version.prompt.variables();
        names.sort_unstable();
        (names, version.prompt.dialogue.history.as_ref().map(|it| &it.path), &version.prompt.images)
    });
    (old != new).then(|| {
        format!("it reads {}, and the version in production {}", listed(&new.0), listed(&old.0))
    })
}

fn check_prices(route: &Route) -> Result<()> {
    let mut models = route.lanes().flat_map(|(_, it)| [&it.model].into_iter().chain(&it.embedder));
    match models
        .find_map(|model| Some((model, model.missing_price()?)))
        .filter(|_| route.settings.daily_cap.is_some())
    {
        Some((model, key)) => Err(Error::Precondition(format!(
            "a daily cap cannot be kept without the {key} of {}; deploy with --set \
             model.input_price=… and model.output_price=…",
            model.name
        ))),
        None => Ok(()),
    }
}
