//! `POST /v1/chat/completions` and `GET /v1/models`.

use std::{future::pending, sync::Arc, time::Duration};

use axum::{
    Json,
    extract::{Request, State},
    http::HeaderMap,
    response::Response,
};
use lathe_domain::{
    dataset::Row,
    digest::to_json,
    money::{Dollars, billionths},
    route::{
        Draw, Lane,
        record::{Fault, MAX_USER_CHARS, Record, RequestId, Text, user_key},
        table::{self, Item, Logged},
    },
    text::{clip, shown},
};
use lathe_telemetry::metrics::METRICS;
use serde_json::{Value, json};
use tokio::{sync::oneshot, time::Instant};
use uuid::Uuid;

use crate::{
    Shared,
    lane::{Outcome, Timing},
    routes::Served,
    spending::now,
    wire::{self, Refusal},
};

pub async fn models(
    State(gateway): State<Arc<Shared>>,
    headers: HeaderMap,
) -> Result<Json<Value>, Refusal> {
    let project = gateway.routes.admit(&headers).await?.project;
    let serving =
        gateway.routes.of_project(&project).into_iter().filter(|it| !it.entry.route.is_stopped);
    let model = |it: Arc<Served>| {
        json!({
            "id": it.entry.route.name,
            "object": "model",
            "created": 0,
            "owned_by": project,
        })
    };
    Ok(Json(json!({"object": "list", "data": Value::from_iter(serving.map(model))})))
}

pub async fn complete(
    State(gateway): State<Arc<Shared>>,
    request: Request,
) -> Result<Response, Refusal> {
    let (arrived, time) = (Instant::now(), now());
    let caller = gateway.routes.admit(request.headers()).await?;
    let body = wire::read(request).await?;
    let name =
        body["model"].as_str().ok_or_else(|| Refusal::invalid("model", "give a route's name"))?;
    let served =
        gateway.routes.named(&caller.project, name).await.filter(|it| !it.entry.route.is_stopped);
    let served = served.ok_or_else(|| Refusal::no_such_route(name))?;
    if gateway.requests.is_closed() {
        return Err(Refusal::unavailable("this gateway is shutting down"));
    }

    let deadline =
        arrived + Duration::from_secs(served.entry.route.settings.deadline_seconds.into());
    let exchange = Exchange {
        id: RequestId::new(time, served.tag, Uuid::new_v4()),
        time,
        timing: Timing { arrived, deadline },
        served,
        body,
    };
    // It runs apart from the connection, so that it is booked and logged whatever becomes of that.
    let (caller, response) = oneshot::channel();
    gateway.requests.clone().spawn(async move {
        if !gateway.log.push(&exchange.run(caller).await) {
            METRICS.route_log_dropped.inc();
        }
    });
    response.await.map_err(|_| Refusal::unavailable("the request was lost"))
}

struct Exchange {
    served: Arc<Served>,
    id: RequestId,
    time: i64,
    timing: Timing,
    body: Value,
}

type Caller = oneshot::Sender<Response>;

impl Exchange {
    async fn run(self, caller: Caller) -> Logged {
        let Served { entry, production, .. } = &*self.served;
        let user = ["user", "safety_identifier"]
            .iter()
            .map(|name| shown(&self.body[name]))
            .find(|it| !it.is_empty());
        let user = user.map(|it| it.into_owned());
        let row =
            production.loaded.version.prompt.row_of(&self.body["messages"], &self.body["tools"]);
        let refused = row
            .as_ref()
            .err()
            .map(|it| (Fault::InvalidRequest, it.to_string()))
            .or_else(|| self.refusal());
        let row = row.unwrap_or_default();

        let canary = entry.route.canary.as_ref().filter(|_| refused.is_none());
        let draw =
            canary.map(|it| it.draw(&user.clone().unwrap_or_else(|| to_json(&row).to_string())));
        let outcomes = match refused {
            Some(failure) => {
                self.reply(caller, vec![production.failure(Lane::Production, self.timing, failure)])
            }
            None => {
                let (mut outcomes, shadow) =
                    tokio::join!(biased; self.answer(caller, &row, draw), self.shadow(&row, draw));
                outcomes.extend(shadow);
                outcomes
            }
        };

        let (answers, outputs) = outcomes.into_iter().map(|it| (it.answer, it.output)).unzip();
        let key = user.as_ref().map(|user| user_key(&entry.project, user));
        let user = user.map(|it| clip(&it, MAX_USER_CHARS));
        let text = (entry.route.settings.keep_text_days != Some(0)).then_some(Text {
            user,
            variables: row,
            outputs,
        });
        let record = Record { id: self.id, time: self.time, user: key, draw, answers, text };
        Logged {
            project: entry.project.clone(),
            route: entry.route.name.clone(),
            item: Item::Request(record.into()),
        }
    }

    fn refusal(&self) -> Option<(Fault, String)> {
        let Served { entry, spending, .. } = &*self.served;
        match (&entry.refusal, entry.route.settings.daily_cap.map(billionths)) {
            (Some(table::Refusal::Model(cause)), _) => Some((Fault::Unavailable, cause.clone())),
            (Some(table::Refusal::Quota), _) => {
                Some((Fault::OverCap, "the project's monthly quota is used up".into()))
            }
            (None, Some(cap)) if spending.spent() >= cap => Some((
                Fault::OverCap,
                format!(
                    "the route has spent its daily cap of {}, until midnight in UTC",
                    Dollars(cap)
                ),
            )),
            (None, _) => None,
        }
    }

    /// A canary gets half of the time, so that production can still answer in its place.
    async fn answer(&self, mut caller: Caller, row: &Row, draw: Option<Draw>) -> Vec<Outcome> {
        let (Timing { arrived, deadline }, mut outcomes) = (self.timing, Vec::new());
        if let Some(canary) = self
            .served
            .canary
            .as_ref()
            .filter(|_| draw.is_some_and(|it| it.is_in_share() && !it.is_shadow))
        {
            let timing = Timing { arrived, deadline: arrived + (deadline - arrived) / 2 };
            outcomes.push(canary.answer(Lane::Canary, row, timing, caller.closed()).await);
        }
        if outcomes
            .first()
            .is_none_or(|it| it.answer.fault.is_some_and(|fault| fault != Fault::HungUp))
        {
            outcomes.insert(
                0,
                self.served
                    .production
                    .answer(Lane::Production, row, self.timing, caller.closed())
                    .await,
            );
        }
        self.reply(caller, outcomes)
    }

    async fn shadow(&self, row: &Row, draw: Option<Draw>) -> Option<Outcome> {
        let canary = self
            .served
            .canary
            .as_ref()
            .filter(|_| draw.is_some_and(|it| it.is_in_share() && it.is_shadow))?;
        let _place = self.served.shadows.try_acquire().ok()?;
        let outcome = canary.answer(Lane::Canary, row, self.timing, pending()).await;
        self.count(&outcome);
        Some(outcome)
    }

    /// Gives the caller the first of these.
    fn reply(&self, caller: Caller, outcomes: Vec<Outcome>) -> Vec<Outcome> {
        outcomes.iter().for_each(|outcome| self.count(outcome));
        let head =
            wire::Head { id: self.id, time: self.time, route: &self.served.entry.route.name };
        drop(caller.send(wire::response(&head, &self.body, &outcomes[0])));
        METRICS.route_duration.observe(self.timing.arrived.elapsed().as_secs_f64());
        outcomes
    }

    fn count(&self, Outcome { answer, .. }: &Outcome) {
        METRICS
            .route_requests
            .of([answer.lane.as_str(), answer.fault.map_or("answered", Fault::as_str)])
            .inc();
        if self.served.entry.route.settings.daily_cap.is_some() {
            self.served.spending.add(answer.usage.cost);
        }
    }
}
