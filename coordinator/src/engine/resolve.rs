//! What the server adds to a job, and holds it to: registered models, the policy and the project's
//! quota. They are looked up anew for each task, so a change reaches the runs that are under way.

use std::collections::HashMap;

use lathe_domain::{
    access::{Project, quota::Quota},
    id::RunId,
    invalid::{Invalid, listed},
    model::{CallerScope, Model, registration::Registration},
    run::{Cause, Kind, Reason, State},
};
use lathe_store::{Db, Store};
use lathe_workflows::job::Job;

use crate::{
    engine::{Engine, transition::Transition},
    error::{Error, Result},
};

/// What a job has been found fit to run with.
pub struct ResolvedModels {
    models: HashMap<String, Registration>,
    quota: Quota,
}

impl ResolvedModels {
    /// Adds what a worker needs and no stored job may hold.
    pub fn attach_credentials(&self, job: &mut Job, project: &Project) {
        // A worker then bounds each call, as under a budget of the job's own.
        job.budget.max_cost = job.budget.max_cost.or(self.quota.max_monthly_cost);
        for model in job.models_mut() {
            model.settings.caller = CallerScope {
                project: project.to_string(),
                is_managed: self.of(model).is_some_and(|it| it.is_managed),
                sealed_key: self.of(model).and_then(|it| it.sealed_key.clone()),
                pace: self.quota.pace(project),
            };
        }
    }

    fn of(&self, model: &Model) -> Option<&Registration> {
        self.models.get(model.settings.registered.as_ref()?)
    }
}

impl Engine {
    /// Completes the job's registered models, or says why it may not run.
    pub async fn resolve_job(
        &self,
        db: &mut Db,
        kind: Kind,
        job: &mut Job,
    ) -> Result<ResolvedModels> {
        let mut resolved = ResolvedModels { models: HashMap::new(), quota: db.quota().await? };
        let policy = self.rules.sharing.as_ref().map(|it| &it.policy);
        policy.map(|policy| policy.check_job(kind, job)).transpose()?;
        for (table, model) in job.models(kind) {
            if let Some(name) = &model.settings.registered {
                let found = usable(db, name, model).await?.map_err(|it| it.within(&table))?;
                let checked = policy.map(|policy| policy.check_registered(model, &found));
                checked.transpose().map_err(|it| it.within(&table))?;
                resolved.models.insert(name.clone(), found);
            }
        }
        for model in job.models_mut() {
            match (resolved.of(model), &model.settings.registered) {
                (Some(registration), _) => *model = registration.complete(model),
                // It will not be called, but a task may still be handed it.
                (None, Some(name)) if model.is_placeholder() => {
                    if let Some(registration) = db.available_model(name).await? {
                        *model = registration.complete(model);
                    }
                }
                (None, _) => {}
            }
        }

        job.check_models(kind)?;
        for (table, model) in job.models(kind) {
            if let Some(key) =
                model.missing_price().filter(|_| resolved.quota.max_monthly_cost.is_some())
            {
                let message = format!(
                    "the project's monthly quota cannot be kept without this price of {}; set it",
                    model.name
                );
                return Err(Invalid::new(key, message).within(&table).into());
            }
        }
        Ok(resolved)
    }

    /// A stored job as it may run now, or the cause for which it must stop.
    pub async fn runnable_job(
        &self,
        db: &mut Db,
        root: RunId,
    ) -> Result<std::result::Result<Job, Cause>> {
        let project = db.enter(root).await?;
        let (kind, mut job) = (db.run(root).await?.kind, db.job(root).await?);
        self.authorise(db, &project, kind, &mut job).await.map(|outcome| outcome.map(|()| job))
    }

    /// Makes a job's models ready to be called, or says why they must not be.
    pub async fn authorise(
        &self,
        db: &mut Db,
        project: &Project,
        kind: Kind,
        job: &mut Job,
    ) -> Result<std::result::Result<(), Cause>> {
        match self.resolve_job(db, kind, job).await {
            Ok(resolved) => resolved.attach_credentials(job, project),
            Err(Error::Invalid(why)) => {
                return Ok(Err(Cause::new(Reason::Configuration, why.to_string())));
            }
            Err(other) => return Err(other),
        }
        if let Some(sharing) = &self.rules.sharing {
            let models = job.models_mut().filter(|model| !model.settings.caller.is_managed);
            models.for_each(|model| sharing.policy.confine_api(model));
        }
        Ok(Ok(()))
    }

    /// After a change to a model, or else to the quota: stops the runs that may not go on, and
    /// has the others' tasks claimed afresh. Calls in flight are seen through.
    pub async fn reload_runs(&self, store: &Store, model: Option<&str>) -> Result<()> {
        let running = store.read().await?.running_roots().await?;
        for root in running {
            let mut transition = Transition::begin(store.begin().await?, root).await?;
            match self.runnable_job(&mut transition.tx, root).await? {
                Ok(mut job) => {
                    let is_changed = |it: &mut Model| it.settings.registered.as_deref() == model;
                    if model.is_none() || job.models_mut().any(is_changed) {
                        transition.tx.outdate_leases(root).await?;
                    }
                }
                Err(cause) => transition.stop(&cause).await?,
            }
            transition.commit(self).await?;
        }
        self.wakers.orders.notify_one();
        Ok(())
    }

    /// The last word on a tree that a transaction starts or resumes.
    pub async fn admit(&self, tx: &mut Db, root: RunId) -> Result<()> {
        if tx.run(root).await?.state != State::Running {
            return Ok(());
        }
        self.runnable_job(tx, root).await?.map_err(|cause| Error::Precondition(cause.message))?;
        tx.take_turn_at_runs().await?;
        if tx.lacks_rows(root).await? {
            return Err(lathe_store::Error::RowsDeleted.into());
        }
        match tx.quota().await?.max_active_runs {
            Some(most) if tx.running_roots().await?.len() > most as usize => {
                Err(Error::TooManyRuns(most))
            }
            _ => Ok(()),
        }
    }
}

async fn usable(
    db: &mut Db,
    name: &str,
    model: &Model,
) -> Result<std::result::Result<Registration, Invalid>> {
    let message = match db.available_model(name).await? {
        Some(it) if it.is_disabled => {
            format!("\"{name}\" is disabled; an admin can enable it with `lathe model enable`")
        }
        // One run's scores must all be of one model.
        Some(it)
            if !model.is_placeholder() && it.complete(model).behaviour() != model.behaviour() =>
        {
            format!(
                "\"{name}\" is no longer the model that this run began with; have it changed back, \
                 or give the job again to start anew"
            )
        }
        Some(it) => return Ok(Ok(it)),
        None => {
            match &Vec::from_iter(db.available_models().await?.into_iter().map(|it| it.0.name))[..]
            {
                [] => format!(
                    "there is no model \"{name}\"; an admin can add it with `lathe model set`"
                ),
                known => format!("there is no model \"{name}\"; the project has {}", listed(known)),
            }
        }
    };
    Ok(Err(Invalid::new("registered", message)))
}
