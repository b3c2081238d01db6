//! `/healthz` says that the process lives, and `/readyz` that it can do its work, or why not.

use std::time::Duration;

use axum::{Router, http::StatusCode, routing::get};

use super::port::{Port, Routes};

const PATIENCE: Duration = Duration::from_secs(2);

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

/// The probes are answered for as long as the process lives.
pub fn serve(port: Port, routes: Routes) {
    tracing::info!("health checks at {}", port.url());
    tokio::spawn(port.serve(routes, std::future::pending()));
}

pub async fn within_patience(
    check: impl Future<Output = std::result::Result<(), String>>,
) -> std::result::Result<(), String> {
    let checked = tokio::time::timeout(PATIENCE, check).await;
    checked.unwrap_or_else(|_| Err("a service that it needs does not answer".into()))
}
