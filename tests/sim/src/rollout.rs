//! A route's rollout, beside the jobs. An operator deploys a version, and a better one as an automatic
//! canary. A gateway logs requests and their labels in any order, the coordinators promote the canary,
//! and the operator rolls that back.
//!
//! Both send each message until it is acknowledged, and the network loses, repeats and delays them.

use fastrand::Rng;
use futures::FutureExt;
use lathe_domain::{
    Timestamp,
    access::{Principal, Project, Role},
    id::VersionId,
    model::call::Usage,
    route::{
        Action, Draw, Lane, Route,
        label::{Judged, Label, Source},
        record::{Answer, Output, Record, RequestId, Text},
        table::{Item, Logged},
    },
};
use lathe_proto::{
    error::is_transient,
    v1::{self, change_route_request::Change, gateway_service_server::GatewayService},
    work::encode,
};
use lathe_store::{Db, Result, Topic};
use tokio::{task::JoinHandle, time::sleep};
use tonic::Request;
use uuid::Uuid;

use crate::{
    journal::{Promise, Sequel, millis},
    storm::Fault,
    world::{Server, Shared, World},
};

const ROUTE: &str = "support";
/// Enough to prove a canary that is always right against a version that never is.
const REQUESTS: u64 = 24;
const ITEMS_A_MESSAGE: usize = 8;
const ACTIONS: [Action; 4] =
    [Action::Deployed, Action::Canary, Action::Promoted, Action::RolledBack];

pub struct Rollout {
    /// The worse first.
    versions: [VersionId; 2],
    stage: usize,
    /// The stage's messages that are not acknowledged, each with its try that is under way.
    outbox: Vec<(Message, Option<JoinHandle<tonic::Result<()>>>)>,
    /// As last read.
    route: Option<Route>,
}

#[derive(Clone)]
enum Message {
    Change(Box<v1::ChangeRouteRequest>),
    Log(v1::LogRequestsRequest),
}

impl Rollout {
    pub fn new(versions: [VersionId; 2]) -> Self {
        Self { versions, stage: 0, outbox: Vec::new(), route: None }
    }

    pub async fn follow(&mut self, db: &mut Db) -> Result<()> {
        self.route = db.route(ROUTE).await?.map(|(route, _)| route);
        Ok(())
    }

    /// Returns whether it has nothing more to do or wait for.
    pub fn act(&mut self, world: &mut World) -> bool {
        self.outbox.retain_mut(|(message, attempt)| !deliver(world, message, attempt));
        if !self.outbox.is_empty() {
            return false;
        }
        let canary = self.route.as_ref().and_then(|route| route.canary.as_ref());
        let deploy = |at: usize, is_canary| {
            let (version, shadow, automatic) =
                (self.versions[at].to_string(), is_canary, is_canary);
            Change::Deploy(v1::Deployment { version, shadow, automatic, ..Default::default() })
        };
        let messages = match (self.stage, canary) {
            (0, _) => vec![self.change(deploy(0, false))],
            (1, _) => vec![self.change(deploy(1, true))],
            (2, Some(canary)) => self.log(canary.salt, &mut world.rng),
            (3, None) => vec![self.change(Change::Rollback(true))],
            (stage, _) => return stage > 3,
        };
        self.stage += 1;
        self.outbox.extend(messages.into_iter().map(|message| (message, None)));
        false
    }

    fn change(&self, change: Change) -> Message {
        Message::Change(Box::new(v1::ChangeRouteRequest {
            name: ROUTE.into(),
            change: Some(change),
            request_id: format!("change-{}", self.stage),
            ..Default::default()
        }))
    }

    fn log(&self, salt: u64, rng: &mut Rng) -> Vec<Message> {
        let mut items = Vec::from_iter((0..REQUESTS).flat_map(|it| self.request(salt, it)));
        rng.shuffle(&mut items);
        let logged = |item: &Item| {
            encode(&Logged { project: Project::default(), route: ROUTE.into(), item: item.clone() })
        };
        let message = |items: &[Item]| {
            Message::Log(v1::LogRequestsRequest { items: items.iter().map(logged).collect() })
        };
        items.chunks(ITEMS_A_MESSAGE).map(message).collect()
    }

    /// Its record and its label. Each lane answers with its own name.
    fn request(&self, salt: u64, number: u64) -> [Item; 2] {
        let (id, lanes) = (Uuid::from_u64_pair(0, number), [Lane::Production, Lane::Canary]);
        let answer = |lane: Lane| Answer {
            lane,
            version: self.versions[lane as usize],
            latency_ms: 1,
            usage: Usage { calls: 1, cost: 1, ..Usage::default() },
            fault: None,
            class: None,
            is_outvoted: false,
        };
        let output =
            |lane: Lane| Output { answer: Some(lane.as_str().into()), ..Output::default() };
        let record = Record {
            id: RequestId(id),
            time: 0,
            user: None,
            draw: Some(Draw { salt, place: number, share: 1.0, is_shadow: true }),
            answers: lanes.map(answer).into(),
            text: Some(Text { outputs: lanes.map(output).into(), ..Text::default() }),
        };
        let judged = Judged::Expected(Lane::Canary.as_str().into());
        let label = Label { id, subject: id, judged, source: Source::Feedback, row: None };
        [Item::Request(record.into()), Item::Feedback(label.into(), "app".into())]
    }

    /// At the end.
    pub async fn audit(&self, db: &mut Db, world: &Shared) -> Result<()> {
        let events = db.route_events(ROUTE, None, 100).await?;
        let counts = [
            db.route_requests(ROUTE, 0, 1_000).await?.len() as u64,
            db.labels(Topic::Route(ROUTE)).await?.len() as u64,
            db.tally(ROUTE, Lane::Production, self.versions[0]).await?.requests,
            db.tally(ROUTE, Lane::Canary, self.versions[1]).await?.requests,
            db.route_cost(ROUTE, 0).await? / 2,
        ];
        let journal = &mut world.get().journal;
        journal.sequel(Sequel::Rollout, format_args!("{ROUTE}"));
        let evidence = format_args!("records, labels, tallies and costs come to {counts:?}");
        journal.require(counts == [REQUESTS; 5], Promise::LoggedOnce, evidence);

        let actions = Vec::from_iter(events.iter().rev().map(|(_, event)| event.action));
        let is_current = events.first().map(|(_, last)| &last.route) == self.route.as_ref();
        let is_back = self.route.as_ref().map(|it| it.production.version) == Some(self.versions[0]);
        let evidence = format_args!("its events are {actions:?}");
        journal.require(
            actions == ACTIONS && is_current && is_back,
            Promise::ChangedOnce,
            evidence,
        );
        Ok(())
    }
}

/// Takes a message one step on, and returns whether it has been acknowledged.
fn deliver(
    world: &mut World,
    message: &Message,
    attempt: &mut Option<JoinHandle<tonic::Result<()>>>,
) -> bool {
    match attempt.as_mut().map(FutureExt::now_or_never) {
        Some(None) => return false,
        Some(Some(Ok(Ok(())))) if !world.strikes(Fault::LostResponse, ROUTE) => return true,
        Some(Some(Ok(Err(status)))) => {
            let refusal = format_args!("the route's message was refused: {}", status.message());
            world.journal.require(is_transient(&status), Promise::Sound, refusal);
        }
        _ => {}
    }
    *attempt = world.server().map(|server| {
        if world.strikes(Fault::DuplicatedRequest, ROUTE) {
            let delay = world.spell();
            send(world, &server, message.clone(), delay);
        }
        let delay = if world.strikes(Fault::LateRequest, ROUTE) { world.spell() } else { 0 };
        send(world, &server, message.clone(), delay)
    });
    false
}

fn send(
    world: &mut World,
    server: &Server,
    message: Message,
    delay: Timestamp,
) -> JoinHandle<tonic::Result<()>> {
    world.expect_message(delay);
    let coordinator = server.coordinator.clone();
    server.runtime.spawn(async move {
        sleep(millis(delay)).await;
        match message {
            Message::Log(it) => {
                coordinator.worker_api().log_requests(Request::new(it)).await.map(drop)
            }
            Message::Change(it) => {
                let transport = coordinator.transport(Principal::built_in("operator", Role::Admin));
                transport.routes().change_route(*it).await.map(drop)
            }
        }
    })
}
