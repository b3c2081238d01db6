//! Routes, their canaries' trials, and the events that changed them.

use lathe_domain::{
    Timestamp,
    access::Project,
    id::{RunId, VersionId},
    route::{Action, Route, trial::Trial},
};
use serde::{Deserialize, Serialize};

use crate::{
    Db, Result,
    value::{Columns, json, params},
};

#[derive(Clone, Debug)]
pub struct RouteEvent {
    pub at: Timestamp,
    pub actor: Option<String>,
    pub action: Action,
    pub reason: String,
    /// As the event left it.
    pub route: Route,
    pub ended: Option<EndedTrial>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct EndedTrial {
    pub canary: VersionId,
    pub production: VersionId,
    pub trial: Trial,
}

impl Db {
    /// Whoever changes a route, its trial or its log takes this first.
    pub async fn take_turn_at_route(&mut self, name: &str) -> Result<()> {
        self.take_turn(&format!("route {name}")).await
    }

    pub async fn route(&mut self, name: &str) -> Result<Option<(Route, Trial)>> {
        let sql = "SELECT route, trial FROM routes WHERE project = :project AND name = ?";
        self.first(sql, params![name], |row| Ok((row.json()?, row.json()?))).await
    }

    /// By name. For the fleet, those of every project.
    pub async fn routes(&mut self) -> Result<Vec<(Project, Route)>> {
        let sql = "SELECT project, route FROM routes
                   WHERE project = COALESCE(:any_project, project) ORDER BY project, name";
        self.all(sql, params![], |row| Ok((row.get()?, row.json()?))).await
    }

    /// Differs after any change to a route or a token.
    pub async fn routes_revision(&mut self) -> Result<[u64; 3]> {
        let sql = "SELECT count(*), coalesce(max(seq), 0),
                   (SELECT count(*) + count(revoked_at) FROM tokens
                     WHERE project = COALESCE(:any_project, project))
                   FROM route_events WHERE project = COALESCE(:any_project, project)";
        self.one(sql, params![], |row| Ok([row.get()?, row.get()?, row.get()?])).await
    }

    /// Stores the route as it now is, with its event. If that `ended` a trial, the next starts afresh.
    pub async fn change_route(
        &mut self,
        route: &Route,
        action: Action,
        reason: &str,
        ended: Option<EndedTrial>,
        request: Option<String>,
    ) -> Result<()> {
        let name = route.name.as_str();
        let sql = "INSERT INTO routes (project, name, route, trial) VALUES (:project, ?, ?, ?)
                   ON CONFLICT (project, name) DO UPDATE SET route = excluded.route";
        self.execute(sql, params![name, json(route)?, json(&Trial::default())?]).await?;
        if ended.is_some() {
            self.set_trial(name, &Trial::default()).await?;
            self.execute(
                "DELETE FROM route_callers WHERE project = :project AND name = ?",
                params![name],
            )
            .await?;
        }
        let sql = "INSERT INTO route_events (project, name, request, at, actor, action, reason, route, ended)
                   VALUES (:project, ?, ?, {now}, ?, ?, ?, ?, ?)";
        let (actor, ended) = (self.actor.clone(), ended.as_ref().map(json).transpose()?);
        self.execute(sql, params![name, request, actor, action, reason, json(route)?, ended])
            .await
            .map(drop)
    }

    pub async fn has_changed_a_route(&mut self, request: &str) -> Result<bool> {
        let sql = "SELECT count(*) FROM route_events WHERE project = :project AND request = ?";
        self.one(sql, params![request], Columns::get).await
    }

    /// Newest first, from the one below `before`.
    pub async fn route_events(
        &mut self,
        name: &str,
        before: Option<i64>,
        limit: u32,
    ) -> Result<Vec<(i64, RouteEvent)>> {
        let sql = "SELECT seq, at, actor, action, reason, route, ended FROM route_events
                   WHERE project = :project AND name = ? AND seq < ? ORDER BY seq DESC LIMIT ?";
        self.all(sql, params![name, before.unwrap_or(i64::MAX), limit], |row| {
            Ok((
                row.get()?,
                RouteEvent {
                    at: row.get()?,
                    actor: row.get()?,
                    action: row.get()?,
                    reason: row.get()?,
                    route: row.json()?,
                    ended: row.json()?,
                },
            ))
        })
        .await
    }

    pub async fn set_trial(&mut self, name: &str, trial: &Trial) -> Result<()> {
        let sql = "UPDATE routes SET trial = ? WHERE project = :project AND name = ?";
        self.execute(sql, params![json(trial)?, name]).await.map(drop)
    }

    /// Notes that the trial has heard from a caller, and says whether it had not before.
    pub async fn hear_caller(&mut self, name: &str, place: u64) -> Result<bool> {
        let sql = "INSERT INTO route_callers (project, name, place)
                   VALUES (:project, ?, ?) ON CONFLICT DO NOTHING";
        Ok(self.execute(sql, params![name, place]).await? > 0)
    }

    /// A route that has the version, or once had it.
    pub async fn route_of_version(&mut self, id: VersionId) -> Result<Option<String>> {
        let sql = "SELECT name FROM route_events WHERE project = :project AND route LIKE ? LIMIT 1";
        self.first(sql, params![format!("%{id}%")], Columns::get).await
    }

    /// The latest completed runs that name the version, and so may have measured it.
    pub async fn runs_naming(&mut self, id: VersionId) -> Result<Vec<RunId>> {
        let sql = "SELECT id FROM runs
            JOIN machines ON machines.run = runs.id AND machines.project = :project
            WHERE runs.project = :project AND state = 'completed' AND machine LIKE ?
            ORDER BY seq DESC LIMIT 100";
        self.all(sql, params![format!("%{id}%")], Columns::get).await
    }

    /// With its events, log and labels.
    pub async fn delete_route(&mut self, name: &str) -> Result<()> {
        for table in [
            "routes",
            "route_events",
            "route_requests",
            "route_tallies",
            "route_costs",
            "route_callers",
        ] {
            self.execute(
                &format!("DELETE FROM {table} WHERE project = :project AND name = ?"),
                params![name],
            )
            .await?;
        }
        self.execute("DELETE FROM labels WHERE project = :project AND topic = ?", params![name])
            .await?;
        self.owe_erasure().await
    }
}
