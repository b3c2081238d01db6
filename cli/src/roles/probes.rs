//! `/healthz` says that the process lives, and `/readyz` that it can do its work, or why not.

use std::{
    net::{Ipv4Addr, SocketAddr},
    time::Duration,
};

use axum::{Router, http::StatusCode, routing::get};
use tokio::net::TcpListener;

use crate::failure::{Failure, Result};

const PATIENCE: Duration = Duration::from_secs(2);

/// The given address, else `usual_port` on loopback, else any free port there.
pub async fn bind(given: Option<SocketAddr>, usual_port: u16) -> Result<TcpListener> {
    let on_loopback = |port| SocketAddr::from((Ipv4Addr::LOCALHOST, port));
    match (listen("--http", given.unwrap_or(on_loopback(usual_port))).await, given) {
        (Err(_), None) => listen("--http", on_loopback(0)).await,
        (bound, _) => bound,
    }
}

pub async fn listen(flag: &str, address: SocketAddr) -> Result<TcpListener> {
    TcpListener::bind(address).await.map_err(|error| {
        Failure::other(format!(
            "cannot listen on {address}: {error}; give another address in {flag}"
        ))
    })
}

pub fn routes<F>(readiness: impl Fn() -> F + Clone + Send + Sync + 'static) -> Router
where
    F: Future<Output = std::result::Result<(), String>> + Send,
{
    let ready = move || async move {
        match within_patience(readiness()).await {
            Ok(()) => (StatusCode::OK, "ready\n".into()),
            Err(why) => (StatusCode::SERVICE_UNAVAILABLE, format!("not ready: {why}\n")),
        }
    };
    Router::new().route("/healthz", get(|| async { "ok\n" })).route("/readyz", get(ready))
}

pub fn serve(listener: TcpListener, routes: Router) {
    if let Ok(address) = listener.local_addr() {
        tracing::info!("health checks at http://{address}");
    }
    tokio::spawn(async move { axum::serve(listener, routes).await });
}

pub async fn within_patience(
    check: impl Future<Output = std::result::Result<(), String>>,
) -> std::result::Result<(), String> {
    let checked = tokio::time::timeout(PATIENCE, check).await;
    checked.unwrap_or_else(|_| Err("a service that it needs does not answer".into()))
}
