//! Every metric. All processes export all of them, whatever their role, and no label holds an id.

use std::{
    collections::HashSet,
    sync::{LazyLock, atomic::AtomicU64},
};

use lathe_domain::{
    model::{Model, call::Tokens},
    money::dollars,
    route::{Lane, record::Fault},
    run::{Kind, State},
    ticket::{Stage, TaskKind},
    words,
};
use parking_lot::Mutex;
use prometheus_client::{
    encoding::text,
    metrics::{
        counter::Counter,
        gauge::Gauge,
        histogram::{Histogram, exponential_buckets},
    },
    registry::Registry,
};

use crate::series::Series;

lathe_domain::words! {
    pub enum RpcEnding {
        Ok = "ok",
        /// The request was at fault.
        Refused = "refused",
        /// The credentials were at fault.
        Denied = "denied",
        /// The server was at fault, or a service behind it.
        Failed = "failed",
    }
}

pub const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// Users name models, so a process tells only this many apart. The rest are [`OTHER`].
const MAX_MODELS: usize = 50;
const MAX_MODEL_CHARS: usize = 100;
const OTHER: &str = "other";
/// Only an operator makes projects, so their number needs no limit here.
const DEFAULT_PROJECT: &str = "default";
const TOKEN_TYPES: [&str; 4] = ["input", "output", "cache_read", "cache_write"];

pub static METRICS: LazyLock<Metrics> = LazyLock::new(Metrics::new);

words! {
    pub enum Role {
        Coordinator = "coordinator",
        Worker = "worker",
        Gateway = "gateway",
    }
}

words! {
    /// How one attempt at a call ended.
    pub enum CallEnding {
        Answered = "answered",
        Throttled = "throttled",
        TimedOut = "timed_out",
        /// No connection, or a fault of the provider's.
        Unavailable = "unavailable",
        /// A fault of this request's.
        Rejected = "rejected",
        /// The key, the model's name or the account's balance.
        Blocked = "blocked",
        /// Given up in flight, on a cancel or at the end of a drain.
        Dropped = "dropped",
    }
}

pub struct Metrics {
    pub role: Series<Gauge, 1>,
    pub ready: Series<Gauge, 1>,
    pub runs: Series<Gauge, 2>,
    pub tasks: Series<Gauge, 2>,
    pub backlog: Series<Gauge, 1>,
    pub oldest_task: Series<Gauge<f64, AtomicU64>, 1>,
    pub outbox_lag: Gauge<f64, AtomicU64>,
    pub lease_expiries: Counter,
    pub dead_letters: Counter,
    pub stop_latency: Histogram,
    pub call_attempts: Series<Counter, 2>,
    pub call_duration: Series<Histogram, 1>,
    pub limiter_wait: Series<Histogram, 1>,
    pub reused: Series<Counter, 1>,
    pub route_requests: Series<Counter, 2>,
    pub route_duration: Histogram,
    pub route_log_bytes: Gauge,
    pub route_log_dropped: Counter,
    pub routes_current: Gauge,
    tokens: Series<Counter, 2>,
    cost: Series<Counter<f64, AtomicU64>, 2>,
    unpriced: Series<Counter, 1>,
    pub(crate) rpcs: Series<Counter, 2>,
    pub(crate) rpc_duration: Series<Histogram, 1>,
    models: Mutex<HashSet<String>>,
    registry: Registry,
}

/// The words of an enum, as the values of a label.
macro_rules! all {
    ($words:ty) => {
        &Vec::from_iter(<$words>::ALL.iter().map(|it| it.as_str()))[..]
    };
}
pub(crate) use all;

/// From 25 ms to 7 minutes.
fn slow() -> Histogram {
    Histogram::new(exponential_buckets(0.025, 2.0, 15))
}

/// From 1 ms to 16 s.
fn quick() -> Histogram {
    Histogram::new(exponential_buckets(0.001, 4.0, 8))
}

impl Metrics {
    fn new() -> Self {
        let mut registry = Registry::with_prefix("lathe");
        macro_rules! metric {
            ($name:literal, $help:literal, $blank:path) => {{
                let metric = $blank();
                registry.register($name, $help, Clone::clone(&metric));
                metric
            }};
            ($name:literal, $help:literal, $blank:path, $($label:expr),+) => {
                Series::new(&mut registry, $name, $help, [$($label),+], $blank)
            };
        }
        let role = ("role", all!(Role));
        let (run_kind, state) = (("kind", all!(Kind)), ("state", all!(State)));
        let (kind, stage) = (("kind", all!(TaskKind)), ("stage", all!(Stage)));
        let (model, outcome) = (("model", &[OTHER][..]), ("outcome", all!(CallEnding)));
        let (method, ending) = (("method", &[][..]), ("outcome", all!(RpcEnding)));
        let endings = [all!(Fault), &["answered"]].concat();
        let (lane, fault) = (("lane", all!(Lane)), ("outcome", &endings[..]));
        let project = ("project", &[DEFAULT_PROJECT][..]);
        let token_type = ("type", &TOKEN_TYPES[..]);
        let (gauge, age) = (Gauge::default, Gauge::<f64, AtomicU64>::default);
        let (counter, sum) = (Counter::<u64>::default, Counter::default);
        Self {
            role: metric!("role", "Whether this process has the role", gauge, role),
            ready: metric!("ready", "Whether it can fill the role just now", gauge, role),
            runs: metric!("runs", "Runs, less their children", gauge, run_kind, state),
            tasks: metric!("tasks", "Unfinished tasks", gauge, kind, stage),
            backlog: metric!("backlog", "Tasks that wait for a worker or run on one", gauge, kind),
            oldest_task: metric!("oldest_task_seconds", "Longest wait for a worker", age, kind),
            outbox_lag: metric!("outbox_lag_seconds", "Longest wait to be published", age),
            lease_expiries: metric!("lease_expiries", "Tasks taken from silent workers", counter),
            dead_letters: metric!("dead_letters", "Messages that were no tickets", counter),
            stop_latency: metric!("stop_latency_seconds", "From a stop to a task's return", slow),
            call_attempts: metric!("call_attempts", "Tries at calls", counter, model, outcome),
            call_duration: metric!("call_duration_seconds", "Time to an answer", slow, model),
            limiter_wait: metric!("limiter_wait_seconds", "Time to be admitted", slow, model),
            reused: metric!("reused_replies", "Replies taken from other runs", counter, model),
            route_requests: metric!("route_requests", "Requests to routes", counter, lane, fault),
            route_duration: metric!("route_duration_seconds", "Time to a route's reply", slow),
            route_log_bytes: metric!("route_log_bytes", "What a gateway has yet to log", gauge),
            route_log_dropped: metric!(
                "route_log_dropped",
                "Records that it could not log",
                counter
            ),
            routes_current: metric!(
                "routes_current",
                "Whether a gateway hears of changes to routes",
                gauge
            ),
            tokens: metric!("tokens", "Tokens booked", counter, model, token_type),
            cost: metric!("cost_usd", "US dollars booked", sum, model, project),
            unpriced: metric!("unpriced_calls", "Calls booked at no known cost", counter, model),
            rpcs: metric!("rpcs", "RPCs served", counter, method, ending),
            rpc_duration: metric!("rpc_duration_seconds", "Time to a response", quick, method),
            models: Mutex::default(),
            registry,
        }
    }

    /// The value of the label `model`. A new one has all its series exported.
    pub fn model<'a>(&self, model: &'a Model) -> &'a str {
        self.admit(model.public_name())
    }

    fn admit<'a>(&self, name: &'a str) -> &'a str {
        let mut models = self.models.lock();
        if models.contains(name) {
            return name;
        }
        let is_fit = (1..=MAX_MODEL_CHARS).contains(&name.chars().count());
        if !is_fit || models.len() >= MAX_MODELS {
            return OTHER;
        }
        models.insert(name.into());
        self.call_attempts.open([&[name], all!(CallEnding)]);
        self.tokens.open([&[name], &TOKEN_TYPES]);
        self.call_duration.of([name]);
        self.limiter_wait.of([name]);
        self.reused.of([name]);
        self.cost.of([name, DEFAULT_PROJECT]);
        self.unpriced.of([name]);
        name
    }

    pub fn book(&self, model: &Model, tokens: Tokens, cost: Option<u64>) {
        let (project, model) = (&model.settings.caller.project, self.model(model));
        let counts = [tokens.input, tokens.output, tokens.cache_read, tokens.cache_write];
        for (of, count) in TOKEN_TYPES.into_iter().zip(counts).filter(|it| it.1 > 0) {
            self.tokens.of([model, of]).inc_by(count);
        }
        self.cost.of([model, project]).inc_by(dollars(cost.unwrap_or(0)));
        self.unpriced.of([model]).inc_by(cost.is_none().into());
    }

    pub fn render(&self) -> String {
        let mut page = String::new();
        // Writing to a string cannot fail.
        let _ = text::encode(&mut page, &self.registry);
        page
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_model_gets_every_series_that_other_has() {
        let metrics = Metrics::new();
        metrics.admit("small");
        let page = metrics.render();
        let count = |model: &str| page.matches(&format!("model=\"{model}\"")).count();
        assert!(count(OTHER) > 0);
        assert_eq!(count("small"), count(OTHER));
    }

    #[test]
    fn users_cannot_add_series_without_end() {
        let metrics = Metrics::new();
        assert_eq!(metrics.admit(&"x".repeat(MAX_MODEL_CHARS + 1)), OTHER);
        (0..MAX_MODELS).for_each(|it| assert_ne!(metrics.admit(&it.to_string()), OTHER));
        assert_eq!([metrics.admit("one more"), metrics.admit("0")], [OTHER, "0"]);
    }

    #[test]
    fn a_models_name_stays_text() {
        let metrics = Metrics::new();
        metrics.admit("a\"} 1\nb\\");
        assert!(metrics.render().contains(r#"lathe_cost_usd_total{model="a\"} 1\nb\\",project="#));
    }
}
