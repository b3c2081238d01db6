//! The table that gateways serve from, and its changes.

use std::sync::Arc;

use futures::Stream;
use lathe_domain::{
    access::{Project, Right},
    route::{
        Deployment, Route,
        record::DAY_MS,
        table::{Entry, Refusal, Table},
    },
    run::Kind,
};
use lathe_proto::{applying, v1};
use lathe_store::Db;

use super::{Engine, POLL};
use crate::error::Result;

/// Models, quotas and spending leave no mark on the routes' revision, and are read once in so many polls.
const POLLS_A_READING: u32 = 8;

impl Engine {
    pub fn tables(self: Arc<Self>) -> impl Stream<Item = Result<Table>> {
        async_stream::try_stream! {
            let (mut revision, mut sent) = (None, None);
            for poll in (0..POLLS_A_READING).cycle() {
                let latest = Some(self.store.read().await?.routes_revision().await?);
                if std::mem::replace(&mut revision, latest) != latest || poll == 0 {
                    let table = self.table().await?;
                    if sent.as_ref() != Some(&table) {
                        yield sent.insert(table).clone();
                    }
                }
                tokio::time::sleep(POLL).await;
            }
        }
    }

    async fn table(&self) -> Result<Table> {
        let mut db = self.store.read().await?;
        let (routes, stored, day) =
            (db.routes().await?, db.bearers().await?, db.now().await? / DAY_MS);
        drop(db);
        let tokens =
            self.rules.sharing.as_ref().map(|sharing| sharing.built_in().chain(stored).collect());
        let mut table = Table { routes: Vec::new(), tokens };
        table
            .tokens
            .iter_mut()
            .for_each(|tokens| tokens.retain(|_, bearer| !bearer.may(Right::Work)));
        for (project, route) in routes {
            let db = &mut self.store.within(project.clone(), None).read().await?;
            table.routes.push(self.entry(db, project, route, day).await?);
        }
        Ok(table)
    }

    async fn entry(
        &self,
        db: &mut Db,
        project: Project,
        mut route: Route,
        day: i64,
    ) -> Result<Entry> {
        let mut refusal =
            self.complete(db, &project, &mut route.production).await?.map(Refusal::Model);
        if let Some(canary) = &mut route.canary
            && self.complete(db, &project, &mut canary.deployment).await?.is_some()
        {
            route.canary = None;
        }
        route.earlier.drain(..route.earlier.len().saturating_sub(1));
        if let Some(cap) = db.quota().await?.max_monthly_cost
            && db.spent_this_month().await? >= cap
        {
            refusal = Some(Refusal::Quota);
        }
        let spent = if route.settings.daily_cap.is_some() {
            db.route_cost(&route.name, day).await?
        } else {
            0
        };
        Ok(Entry { project, route, refusal, spent: (day, spent) })
    }

    /// Makes a deployment's models ready to be called, or returns why they must not be.
    async fn complete(
        &self,
        db: &mut Db,
        project: &Project,
        deployment: &mut Deployment,
    ) -> Result<Option<String>> {
        let mut job =
            applying::calling(deployment, v1::Job { name: "route".into(), ..Default::default() })?;
        let refused = self.authorise(db, project, Kind::Experiment, &mut job).await?.err();
        (deployment.embedder, deployment.model) = (job.embedder().cloned(), job.model);
        Ok(refused.map(|cause| cause.message))
    }
}
