//! A route that is called, given feedback and redeployed all through the faults, and whose log and
//! history must then hold each of those once.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use fastrand::Rng;
use lathe_tests::{caller::Caller, project::Project};
use serde_json::Value;
use tokio::time::sleep;

use crate::{
    audit::Audit,
    books::{Books, text},
    bout::seconds,
    recipe::Recipe,
};

/// Above every dataset's, so that no request is a job's too.
const FIRST_TICKET: usize = 1_000;
/// `route show` lists 1,000 events, and the first deployment is one.
const MAX_CHANGES: usize = 999;
/// How long after the last fault the gateway may take to write its log.
const HEALING: Duration = Duration::from_secs(60);

pub struct Route<'a> {
    project: &'a Project,
    /// The runs whose versions it serves in turn.
    runs: [&'a str; 2],
    caller: Caller,
}

/// What its callers and its operator know.
pub struct Service {
    /// The ids of the requests that were answered. Each was given feedback.
    answered: Vec<String>,
    /// Each deployment's reason, and whether it was acknowledged.
    changes: Vec<(String, bool)>,
}

pub struct Stored {
    /// By their ids.
    requests: HashMap<String, Value>,
    events: Vec<Value>,
    /// The lane, with its tally.
    production: Value,
}

impl<'a> Route<'a> {
    pub async fn deploy(project: &'a Project, references: &'a [Books], port: u16) -> Self {
        let runs = [Recipe::Experiment, Recipe::Search].map(|recipe| {
            let reference = references.iter().find(|it| it.given.recipe == recipe);
            reference.expect("a run of each recipe").given.id.as_str()
        });
        let route = Self { project, runs, caller: Caller::at(port) };
        project.run(&format!("deploy {} --route support", runs[0])).await.exits(0);
        route.caller.until(FIRST_TICKET, |reply| reply.status == 200).await;
        route
    }

    pub async fn keep_busy(&self, rng: Rng, end: Instant) -> Service {
        let (answered, changes) = tokio::join!(self.call(end), self.redeploy(rng, end));
        Service { answered, changes }
    }

    async fn call(&self, end: Instant) -> Vec<String> {
        let mut answered = Vec::new();
        for ticket in (FIRST_TICKET + 1..).take_while(|_| Instant::now() < end) {
            let reply = self.caller.ask(ticket).await;
            if reply.status != 200 {
                sleep(Duration::from_secs(1)).await;
            } else {
                self.caller.correct(&reply, ticket).await;
                answered.push(text(&reply.json()["id"]).into());
            }
        }
        answered
    }

    async fn redeploy(&self, mut rng: Rng, end: Instant) -> Vec<(String, bool)> {
        let mut changes = Vec::new();
        while Instant::now() < end && changes.len() < MAX_CHANGES {
            let (run, reason) = (self.runs[changes.len() % 2], format!("change-{}", changes.len()));
            let command = format!("deploy {run} --route support --force --reason {reason}");
            changes.push((reason, self.project.run(&command).await.code == Some(0)));
            sleep(seconds(&mut rng, 2..10)).await;
        }
        changes
    }

    /// Once the gateway has written all of its log, or has had the time to.
    pub async fn read(&self, service: &Service) -> Stored {
        let end = Instant::now() + HEALING;
        let requests = loop {
            let lines = self.project.run("route export support").await.exits(0).json_lines();
            let by_id = lines.into_iter().map(|it| (text(&it["id"]).to_owned(), it));
            let requests = HashMap::from_iter(by_id);
            if service.answered.iter().all(|id| labels(&requests, id) > 0) || Instant::now() > end {
                break requests;
            }
            sleep(Duration::from_secs(1)).await;
        };
        let mut route = self.project.json("route show support").await;
        let events = route["events"].as_array().cloned().unwrap_or_default();
        Stored { requests, events, production: route["production"].take() }
    }
}

impl Service {
    pub fn reconcile(&self, Stored { requests, events, production }: &Stored, audit: &mut Audit) {
        let is_busy = !self.answered.is_empty() && self.changes.iter().any(|(_, is_made)| *is_made);
        audit.check("the route was called and changed", is_busy, String::new);
        for id in &self.answered {
            let claim = "an answered request is logged, with its feedback once";
            audit.check(claim, labels(requests, id) == 1, || id.clone());
        }
        for (reason, is_acknowledged) in &self.changes {
            let times = events.iter().filter(|event| event["reason"] == **reason).count();
            let holds = times == 1 || times == 0 && !is_acknowledged;
            let breach = || format!("{reason} has {times} events");
            audit.check("a change of the route has one event", holds, breach);
        }
        let own = requests.values().filter(|it| it["version"] == production["version"]);
        let (logged, counted) = (own.count(), &production["requests"]);
        audit.check("a lane's tally is the sum of its log", *counted == logged, || {
            format!("{logged} are logged, and {counted} counted")
        });
    }
}

fn labels(requests: &HashMap<String, Value>, id: &str) -> usize {
    requests.get(id).and_then(|it| it["labels"].as_array()).map_or(0, Vec::len)
}
