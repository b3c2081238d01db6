//! The long-lived processes: `lathe serve`, `coordinator`, `worker` and `gateway`.
//!
//! None of them needs its services to be up. Each starts, reports that it is not ready, and
//! keeps trying.

pub mod args;
mod control_plane;
mod gateway;
mod guard;
mod metrics;
mod owner;
mod pages;
mod port;
mod probes;
mod tls;
pub mod ui;

use std::{pin::pin, sync::Arc, time::Duration};

pub use gateway::gateway;
use lathe_coordinator::{Coordinator, RunLocks};
use lathe_domain::ticket::TaskKind;
use lathe_llm::{Keys, limiter::RedisLimiter};
use lathe_proto::{caller::pause, error::ErrorReason};
use lathe_queue::{Queue, RabbitQueue};
use lathe_store::Store;
use lathe_telemetry::metrics::Role;
use lathe_worker::{Shutdown, Worker, lease_length};
use tokio::sync::OnceCell;
use tokio_util::sync::CancellationToken;
use tonic::{Code, Status};

use self::{
    control_plane::ControlPlane,
    port::{Port, Routes},
};
use crate::{
    embedded::Embedded,
    failure::{Exit, Failure, Result},
    global::{Global, master_key},
    signals::Signals,
};

pub async fn serve(global: &Global, args: &args::Serve) -> Result<Exit> {
    let shutdown = on_signal(args.draining.drain_seconds)?;
    let rules = args.guard.rules()?;
    let plane =
        ControlPlane::bind(&args.listening, &rules, args.guard.tls.config()?, &global.trust)
            .await?;
    let embedded = Embedded::open(global, true, rules).await?;
    let (worker, gateway) = (embedded.worker(Keys::default()), embedded.gateway());
    let drain_gateway = async {
        shutdown.drain.cancelled().await;
        gateway.drain(shutdown.deadline).await;
    };
    // The control plane stays up while the worker and the gateway drain.
    let work = async {
        tokio::select! {
        _ = futures::future::join(embedded.work(&worker, shutdown.clone()), drain_gateway) => {}
        _ = log_faults(&worker) => {}
        () = gateway.run() => {}
        }
    };
    let has_tokens = embedded.coordinator.requires_tokens();
    let routes =
        gateway::routes(&gateway, has_tokens, !has_tokens && !args.listening.trust_network);
    plane.serve(&embedded.coordinator, Role::ALL, routes, work).await
}

pub async fn coordinator(global: &Global, args: &args::Coordinator) -> Result<Exit> {
    let shutdown = on_signal(0)?;
    let (ca_file, plaintext) = (global.trust.ca_file.as_deref(), global.trust.allow_plaintext);
    let store = Store::postgres(&args.database_url, ca_file, plaintext);
    let store = store.map_err(bad_flag("--database-url"))?;
    let queue = rabbit(global, &args.amqp_url)?;
    let rules = args.guard.rules()?;
    let plane =
        ControlPlane::bind(&args.listening, &rules, args.guard.tls.config()?, &global.trust)
            .await?;
    let coordinator = Coordinator::new(store, queue, RunLocks::shared(), global.lease(), rules);
    plane
        .serve(&coordinator, &[Role::Coordinator], axum::Router::new(), shutdown.drain.cancelled())
        .await
}

pub async fn worker(global: &Global, args: &args::Worker) -> Result<Exit> {
    let shutdown = on_signal(args.draining.drain_seconds)?;
    let server =
        global.server().ok_or_else(|| Failure::input("give a coordinator's URL in --server"))?;
    let (transport, queue) = (global.trust.connect(server)?, rabbit(global, &args.amqp_url)?);
    master_key()?;
    let connect = |lease| redis(global, &args.redis_url, lease);
    connect(global.lease())?;

    let limiter = Arc::new(OnceCell::<Arc<RedisLimiter>>::new());
    let services = (transport.clone(), queue.clone(), limiter.clone(), shutdown.drain.clone());
    let readiness = move || {
        let (transport, queue, limiter, drain) = services.clone();
        async move {
            if drain.is_cancelled() {
                return Err("it is draining".into());
            }
            lease_length(&transport)
                .await
                .map_err(|it| format!("no coordinator answers: {}", it.message()))?;
            queue.check().await.map_err(|error| error.to_string())?;
            let limiter = limiter.get().ok_or("it is starting")?;
            limiter.check().await.map_err(|error| error.to_string())
        }
    };
    let routes = probes::routes(readiness.clone());
    let routes = routes.merge(metrics::routes(&[Role::Worker], readiness));
    probes::serve(Port::http(args.http, 0).await?, Routes { usual: routes, for_others: None });

    // A dead worker's slots must go when its leases do, and the coordinator decides when that is.
    let Some(lease) = shutdown.drain.run_until_cancelled(wait_for_lease(&transport)).await else {
        return Ok(Exit::Done);
    };
    let connected = Arc::new(connect(lease.min(global.lease()))?);
    let worker = Worker::new(
        &transport,
        limiter.get_or_init(|| async { connected }).await.clone(),
        Keys::default(),
    );
    tracing::info!("working for {server}");
    let drain = shutdown.drain.clone();
    let kinds = if args.task_kinds.is_empty() { TaskKind::ALL } else { &args.task_kinds };
    let mut work = pin!(worker.run(queue.as_ref(), kinds, shutdown));
    let refusal = tokio::select! {
        () = &mut work => return Ok(Exit::Done),
        refusal = log_faults(&worker) => refusal,
    };
    if ErrorReason::OtherRelease.is_of(&refusal) {
        // Its calls in flight are paid for, and their replies are still taken.
        drain.cancel();
        work.await;
    }
    Err(refusal.into())
}

fn redis(global: &Global, url: &str, lease: Duration) -> Result<RedisLimiter> {
    global.trust.check_encrypted("--redis-url", url, "rediss")?;
    RedisLimiter::new(url, global.trust.authorities()?.as_deref(), lease)
        .map_err(bad_flag("--redis-url"))
}

fn rabbit(global: &Global, url: &str) -> Result<Arc<RabbitQueue>> {
    global.trust.check_encrypted("--amqp-url", url, "amqps")?;
    let queue = RabbitQueue::new(url, global.trust.authorities()?.as_deref());
    queue.map(Arc::new).map_err(bad_flag("--amqp-url"))
}

async fn wait_for_lease(transport: &lathe_proto::transport::Transport) -> Duration {
    let mut has_warned = false;
    loop {
        match lease_length(transport).await {
            Ok(lease) => return lease,
            Err(status) if !std::mem::replace(&mut has_warned, true) => {
                tracing::warn!("waiting for a coordinator: {}", status.message());
            }
            Err(_) => {}
        }
        pause().await;
    }
}

/// Returns if its token or its release is refused, since it would then take tickets that it cannot serve.
async fn log_faults(worker: &Worker) -> Status {
    loop {
        let fault = worker.fault().await;
        if fault.code() == Code::Unauthenticated || ErrorReason::OtherRelease.is_of(&fault) {
            return fault;
        }
        tracing::error!("a task was left to its lease: {}", fault.message());
    }
}

/// The first signal starts the drain, and a second ends the process.
pub fn on_signal(drain_seconds: u32) -> Result<Shutdown> {
    let (mut signals, drain) = (Signals::catch()?, CancellationToken::new());
    let shutdown =
        Shutdown { drain: drain.clone(), deadline: Duration::from_secs(drain_seconds.into()) };
    tokio::spawn(async move {
        signals.next().await;
        tracing::info!("shutting down");
        drain.cancel();
        signals.next().await;
        lathe_llm::process::kill_all();
        std::process::exit(Exit::Interrupted as i32);
    });
    Ok(shutdown)
}

fn bad_flag<E: std::fmt::Display>(flag: &str) -> impl Fn(E) -> Failure {
    move |error| Failure::input(format!("{flag}: {error}"))
}
