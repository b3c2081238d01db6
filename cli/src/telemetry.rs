//! Where this process's logs and spans go.

use std::env;

use lathe_telemetry::{export::Exporter, logs::Json, rpc, spans::Spans};
use tonic::service::Routes;
use tracing_subscriber::{
    EnvFilter, Layer,
    filter::{FilterExt, filter_fn},
    fmt,
    layer::SubscriberExt,
    util::SubscriberInitExt,
};

use crate::{
    display::log::{AboveTheBar, Brief},
    failure::{Failure, Result},
    global::Global,
};

const FORMAT: &str = "LATHE_LOG_FORMAT";
const COLLECTOR: &str = "OTEL_EXPORTER_OTLP_ENDPOINT";

/// A server logs with times and levels; a command only warns. `LATHE_LOG` sets the levels.
pub fn init(global: &Global, role: Option<&'static str>) -> Result<Option<Exporter>> {
    let is_json = match variable(FORMAT).as_deref() {
        None | Some("text") => false,
        Some("json") => true,
        Some(other) => {
            return Err(Failure::input(format!("{FORMAT} is \"{other}\"; give text or json")));
        }
    };
    // A user's shell may name a collector for other programs' sake.
    let collector = variable(COLLECTOR).zip(role);
    let exporter = collector.map(|(url, role)| exporter(url, role)).transpose()?;

    let default = match (role, global.server()) {
        (Some(_), _) => "lathe=info",
        (None, Some(_)) => "lathe=warn",
        // A command does not wait for its own coordinator, but ends with the cause.
        (None, None) => {
            "lathe=warn,lathe_proto::caller=off,lathe_coordinator::engine::background=off"
        }
    };
    let levels = EnvFilter::try_from_env("LATHE_LOG").unwrap_or_else(|_| EnvFilter::new(default));
    let spans = filter_fn(|it| it.is_span() && it.target().starts_with("lathe"));
    let events = filter_fn(|it| it.is_event());
    let lines = fmt::layer().with_writer(|| AboveTheBar);
    let lines = match role {
        _ if is_json => lines.event_format(Json).with_filter(levels.or(spans.clone())).boxed(),
        Some(_) => lines.with_target(false).with_filter(levels.and(events)).boxed(),
        None => lines.event_format(Brief).with_filter(levels.and(events)).boxed(),
    };
    // Spans cost nothing unless something reads them.
    let spans =
        (is_json || exporter.is_some()).then(|| Spans::new(exporter.clone()).with_filter(spans));
    let layers = Vec::from_iter(spans.map(Layer::boxed).into_iter().chain([lines]));
    tracing_subscriber::registry().with(layers).init();
    Ok(exporter)
}

/// The coordinator's services, counted, timed and traced.
pub fn observed(routes: Routes) -> Routes {
    rpc::observed(routes, lathe_proto::methods())
}

fn exporter(url: String, role: &str) -> Result<Exporter> {
    let bad = |why: &str| Failure::input(format!("{COLLECTOR}: {why}"));
    let collector = tonic::transport::Endpoint::from_shared(url).ok();
    let collector = collector.filter(|it| it.uri().scheme_str() == Some("http"));
    let collector = collector
        .ok_or_else(|| bad("give a collector's gRPC address, like http://127.0.0.1:4317"))?;
    let service = variable("OTEL_SERVICE_NAME").unwrap_or_else(|| format!("lathe-{role}"));
    Exporter::new(collector.connect_lazy(), service).map_err(|why| bad(&why))
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|it| !it.is_empty())
}
