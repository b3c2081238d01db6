//! `lathe gateway`.

use std::{sync::Arc, time::Duration};

use axum::{
    Router,
    http::{HeaderValue, header::CONNECTION},
    middleware::{from_fn, map_response},
    response::Response,
};
use lathe_gateway::{Counting, Gateway};
use lathe_llm::Keys;
use lathe_pages::site;
use lathe_telemetry::metrics::Role;

use super::{
    args, metrics, on_signal, pages,
    port::{Port, Routes, check_exposure},
    probes, redis,
};
use crate::{
    failure::{Exit, Failure, Result},
    global::{Global, master_key},
};

const USUAL_PORT: u16 = 7602;

/// With no tokens, a web page in the owner's browser could otherwise spend the owner's money.
pub fn routes(gateway: &Gateway, has_tokens: bool, is_owners_alone: bool) -> Router {
    let mut routes = gateway.router();
    if !has_tokens {
        routes = routes.layer(from_fn(site::refuse_other_origins));
    }
    if is_owners_alone { routes.layer(from_fn(site::refuse_names)) } else { routes }
}

pub async fn gateway(global: &Global, args: &args::Gateway) -> Result<Exit> {
    let shutdown = on_signal(args.draining.drain_seconds)?;
    let server =
        global.server().ok_or_else(|| Failure::input("give a coordinator's URL in --server"))?;
    let (has_tokens, tls) = (global.trust.has_token(), args.tls.config()?);
    let is_owners_alone = check_exposure(
        args.http,
        has_tokens,
        args.trust_network,
        tls.is_some() || global.trust.allow_plaintext,
    )?;
    master_key()?;
    let counting = Counting::Shared(Arc::new(redis(global, &args.redis_url, global.lease())?));
    let gateway =
        Gateway::new(&global.trust.connect(server)?, counting, Keys::default(), has_tokens);

    let (probed, drain) = (gateway.clone(), shutdown.drain.clone());
    let readiness = move || {
        std::future::ready(if drain.is_cancelled() {
            Err("it is draining".into())
        } else {
            probed.check()
        })
    };
    let open =
        probes::routes(readiness.clone()).merge(metrics::routes(&[Role::Gateway], readiness));
    // A client that is told to close its connection makes its next one to a gateway that is staying.
    let drain = shutdown.drain.clone();
    let send_away = move |mut response: Response| {
        response.headers_mut().extend(
            drain.is_cancelled().then_some((CONNECTION, HeaderValue::from_static("close"))),
        );
        std::future::ready(response)
    };
    let usual = open
        .clone()
        .merge(routes(&gateway, has_tokens, is_owners_alone).layer(map_response(send_away)));
    let routes =
        Routes { usual, for_others: is_owners_alone.then(|| open.merge(pages::refusal())) };

    let port = Port::http(args.http, USUAL_PORT).await?.with_tls(tls);
    tracing::info!("routes at {}/v1", port.url());
    let serve = async {
        let notice = Duration::from_secs(args.notice_seconds.into());
        let after = async |wait| {
            shutdown.drain.cancelled().await;
            tokio::time::sleep(wait).await;
        };
        tokio::select! {
            () = port.serve(routes, after(notice)) => {}
            () = after(notice + shutdown.deadline) => {}
        }
        gateway.drain(shutdown.deadline).await;
    };
    tokio::select! {
        () = serve => {}
        () = gateway.run() => {}
    }
    Ok(Exit::Done)
}
