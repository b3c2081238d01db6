//! `/metrics`. The gauges are read when it is asked for.

use axum::{Router, http::header::CONTENT_TYPE, routing::get};
use lathe_telemetry::{
    metrics::{self, METRICS, Role},
    rpc,
};

use super::probes::within_patience;

/// `refresh` succeeds if the process is ready.
pub fn routes<F>(
    roles: &'static [Role],
    refresh: impl Fn() -> F + Clone + Send + Sync + 'static,
) -> Router
where
    F: Future<Output = Result<(), String>> + Send,
{
    rpc::announce(&lathe_proto::methods());
    let scrape = move || async move {
        let is_ready = within_patience(refresh()).await.is_ok();
        for role in roles {
            METRICS.role.of([role.as_str()]).set(1);
            METRICS.ready.of([role.as_str()]).set(is_ready.into());
        }
        ([(CONTENT_TYPE, metrics::CONTENT_TYPE)], METRICS.render())
    };
    Router::new().route("/metrics", get(scrape))
}
