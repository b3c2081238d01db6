//! Both ends of an RPC: the client passes its trace on, and the server counts, times and traces.

use std::{collections::HashSet, sync::Arc, time::Instant};

use axum::{
    extract::{Request, State},
    middleware::{self, Next},
    response::Response,
};
use tonic::{Code, Status, service::Routes};
use tracing::{Instrument, Span, field::Empty};

use crate::{
    metrics::{METRICS, RpcEnding, all},
    spans::trace_of,
};

const HEADER: &str = "traceparent";

/// Exports the series of these methods, which are the only ones that [`observed`] knows.
pub fn announce(methods: &[String]) {
    let methods = Vec::from_iter(methods.iter().map(String::as_str));
    METRICS.rpcs.open([&methods, all!(RpcEnding)]);
    METRICS.rpc_duration.open([&methods]);
}

pub fn with_trace<B>(mut request: http::Request<B>) -> http::Request<B> {
    let header = trace_of(&Span::current()).and_then(|it| it.to_string().try_into().ok());
    if let Some(header) = header {
        request.headers_mut().insert(HEADER, header);
    }
    request
}

pub fn observed(routes: Routes, methods: Vec<String>) -> Routes {
    let methods = Arc::new(HashSet::from_iter(methods));
    routes.into_axum_router().layer(middleware::from_fn_with_state(methods, observe)).into()
}

/// A stream is judged by how it begins.
async fn observe(
    State(methods): State<Arc<HashSet<String>>>,
    request: Request,
    next: Next,
) -> Response {
    let path = request.uri().path();
    let Some(method) = path.rsplit('/').next().and_then(|it| methods.get(it)) else {
        return next.run(request).await;
    };
    let span = tracing::info_span!(
        "rpc",
        parent = request.headers().get(HEADER).and_then(|it| it.to_str().ok()),
        otel.name = method.as_str(),
        otel.kind = "server",
        rpc.system = "grpc",
        "error.type" = Empty,
    );
    let began = Instant::now();
    let response = next.run(request).instrument(span.clone()).await;
    let code = Status::from_header_map(response.headers()).map_or(Code::Ok, |it| it.code());
    let ending = match code {
        Code::Ok => RpcEnding::Ok,
        Code::Unauthenticated | Code::PermissionDenied => RpcEnding::Denied,
        Code::Unknown | Code::Internal | Code::Unavailable | Code::DataLoss => RpcEnding::Failed,
        _ => RpcEnding::Refused,
    };
    if ending != RpcEnding::Ok {
        span.record("error.type", format!("{code:?}"));
    }
    METRICS.rpcs.of([method, ending.as_str()]).inc();
    METRICS.rpc_duration.of([method]).observe(began.elapsed().as_secs_f64());
    response
}
