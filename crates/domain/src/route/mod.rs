//! A route: a name that callers use as a model's, with one version in production and at most one
//! canary. It changes only through [`Route::changed`], and every change is kept as an event.

pub mod label;
pub mod question;
pub mod record;
pub mod table;
pub mod tally;
pub mod trial;

use serde::{Deserialize, Serialize};

use crate::{access::Role, digest::Digest, id::VersionId, model::Model};

/// How many rollbacks in a row are possible.
const MAX_EARLIER: usize = 10;

crate::words! {
    pub enum Lane {
        Production = "production",
        Canary = "canary",
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Route {
    pub name: String,
    pub production: Deployment,
    pub canary: Option<Canary>,
    /// What production had before, the latest last.
    pub earlier: Vec<Deployment>,
    pub is_stopped: bool,
    pub settings: Settings,
}

/// A version with its models as they were when it was deployed, whatever later runs note of them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Deployment {
    pub version: VersionId,
    pub model: Model,
    pub embedder: Option<Model>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Canary {
    pub deployment: Deployment,
    /// Of the callers.
    pub share: f64,
    /// It answers beside production, and its answers go only to the log.
    pub is_shadow: bool,
    /// The coordinator promotes or withdraws it once its [trial] is decided.
    pub is_automatic: bool,
    /// Decides who is in its share, and names its trial.
    pub salt: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    pub deadline_seconds: u32,
    /// In dollars, for each day in UTC.
    pub daily_cap: Option<f64>,
    /// With 0, no request's text leaves the gateway.
    pub keep_text_days: Option<u32>,
    pub deployers: Vec<Role>,
}

pub enum Change {
    Deploy(Deployment),
    Canary(Canary),
    Promote,
    /// Withdraws the canary or, with none, puts the version before back in production.
    Rollback,
    Stop,
    Configure(Settings),
}

crate::words! {
    /// What an event did.
    pub enum Action {
        Deployed = "deployed",
        Canary = "canary",
        Promoted = "promoted",
        Withdrawn = "withdrawn",
        RolledBack = "rolled_back",
        Stopped = "stopped",
        Configured = "configured",
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            deadline_seconds: 30,
            daily_cap: None,
            keep_text_days: None,
            deployers: vec![Role::Editor, Role::Admin],
        }
    }
}

impl Route {
    pub fn new(name: String, production: Deployment) -> Self {
        Self {
            name,
            production,
            canary: None,
            earlier: Vec::new(),
            is_stopped: false,
            settings: Settings::default(),
        }
    }

    /// The error says what stands in the way.
    pub fn changed(mut self, change: Change) -> Result<(Self, Action), &'static str> {
        let action = match (change, self.canary.take()) {
            (Change::Deploy(deployment), _) => {
                self.put_in_production(deployment);
                Action::Deployed
            }
            (Change::Canary(_), _) if self.is_stopped => {
                return Err("the route is stopped; deploy a version to production first");
            }
            (Change::Canary(new), _) if new.deployment.version == self.production.version => {
                return Err("this version is in production already");
            }
            (Change::Canary(new), old) => {
                // With its salt it keeps its callers and its evidence.
                let same = old.filter(|old| old.deployment.version == new.deployment.version);
                self.canary = Some(Canary { salt: same.map_or(new.salt, |it| it.salt), ..new });
                Action::Canary
            }
            (Change::Promote, Some(canary)) => {
                self.put_in_production(canary.deployment);
                Action::Promoted
            }
            (Change::Promote, None) => {
                return Err("the route has no canary; deploy one with --canary");
            }
            (Change::Rollback, Some(_)) => Action::Withdrawn,
            (Change::Rollback, None) => {
                self.production = self
                    .earlier
                    .pop()
                    .ok_or("the route has no earlier version; deploy one, or stop it")?;
                Action::RolledBack
            }
            (Change::Stop, _) => {
                self.is_stopped = true;
                Action::Stopped
            }
            (Change::Configure(settings), canary) => {
                (self.settings, self.canary) = (settings, canary);
                Action::Configured
            }
        };
        Ok((self, action))
    }

    fn put_in_production(&mut self, deployment: Deployment) {
        let old = std::mem::replace(&mut self.production, deployment);
        self.earlier.extend(Some(old).filter(|old| old.version != self.production.version));
        self.earlier.drain(..self.earlier.len().saturating_sub(MAX_EARLIER));
        self.is_stopped = false;
    }

    /// Production's first.
    pub fn lanes(&self) -> impl Iterator<Item = (Lane, &Deployment)> {
        [(Lane::Production, &self.production)]
            .into_iter()
            .chain(self.canary.iter().map(|it| (Lane::Canary, &it.deployment)))
    }
}

impl Canary {
    /// `caller` is the request's user, or else its inputs. Each caller has one place on a line, and the
    /// share is the start of that line, so raising it moves nobody out.
    pub fn draw(&self, caller: &str) -> Draw {
        let place = Digest::default().with(self.salt.to_le_bytes()).with(caller).number();
        Draw { salt: self.salt, place, share: self.share, is_shadow: self.is_shadow }
    }
}

/// Where a request fell, for the canary that there was at the time.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Draw {
    pub salt: u64,
    pub place: u64,
    pub share: f64,
    pub is_shadow: bool,
}

impl Draw {
    pub fn is_in_share(&self) -> bool {
        ((self.place >> 11) as f64) < self.share * (1u64 << 53) as f64
    }
}
