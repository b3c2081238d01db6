//! A coordinator on the network: its gRPC services, with health and reflection.

use std::time::Duration;

use axum::middleware::from_fn;
use lathe_coordinator::{Coordinator, Rules};
use lathe_pages::site;
use lathe_proto::{DESCRIPTOR, v1::control_service_server::SERVICE_NAME};
use lathe_store::Trouble;
use lathe_telemetry::metrics::Role;
use tokio_rustls::rustls::ServerConfig;
use tokio_util::sync::CancellationToken;
use tonic::Status;
use tonic_health::{ServingStatus, server::HealthReporter};

use super::{
    args::Listening,
    metrics,
    pages::{self, Pages},
    port::{NOT_THE_OWNER, Port, Routes, check_exposure},
    probes,
};
use crate::{
    failure::{Exit, Failure, Result},
    telemetry,
    trust::Trust,
};

/// How long requests that are under way may take once the server is leaving.
const GRACE: Duration = Duration::from_secs(5);

pub struct ControlPlane {
    grpc: Port,
    http: Port,
    is_owners_alone: bool,
}

impl ControlPlane {
    pub async fn bind(
        args: &Listening,
        rules: &Rules,
        tls: Option<ServerConfig>,
        trust: &Trust,
    ) -> Result<Self> {
        let addresses = [args.listen].into_iter().chain(args.http);
        let is_owners_alone = check_exposure(
            addresses,
            rules.sharing.is_some(),
            args.trust_network,
            tls.is_some() || trust.allow_plaintext,
        )?;
        let next_port =
            if args.listen.port() == 0 { 0 } else { args.listen.port().wrapping_add(1) };
        let grpc = Port::grpc(args.listen).await?.with_tls(tls.clone());
        let http = Port::http(args.http, next_port).await?.with_tls(tls);
        Ok(Self { grpc, http, is_owners_alone })
    }

    /// Serves, and does the coordinator's duties, until `leaving` resolves.
    pub async fn serve(
        self,
        coordinator: &Coordinator,
        roles: &'static [Role],
        beside_pages: axum::Router,
        leaving: impl Future<Output = ()>,
    ) -> Result<Exit> {
        let (probed, scraped) = (coordinator.clone(), coordinator.clone());
        let probes = probes::routes(move || {
            let coordinator = probed.clone();
            async move { coordinator.check().await }
        });
        let metrics = metrics::routes(roles, move || {
            let coordinator = scraped.clone();
            async move {
                coordinator.refresh_gauges().await.map_err(|error| error.to_string())?;
                coordinator.check().await
            }
        });
        tracing::info!("pages at {}", self.http.url());
        if roles.contains(&Role::Gateway) {
            tracing::info!("routes at {}/v1", self.http.url());
        }
        let mut open = probes.merge(metrics);
        if self.http.address.ip().is_loopback() && !coordinator.requires_tokens() {
            open = open.layer(from_fn(site::refuse_names));
        }
        let for_others = self.is_owners_alone.then(|| open.clone().merge(pages::refusal()));
        let usual = open.merge(site::router(Pages(coordinator.clone()))).merge(beside_pages);
        probes::serve(self.http, Routes { usual, for_others });

        let (reporter, health) = tonic_health::server::health_reporter();
        let reflection = || {
            tonic_reflection::server::Builder::configure()
                .register_encoded_file_descriptor_set(DESCRIPTOR)
                .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
                .register_encoded_file_descriptor_set(lathe_proto::error::DESCRIPTOR)
        };
        let refuse =
            async || Status::permission_denied(NOT_THE_OWNER).into_http::<axum::body::Body>();
        let for_others =
            tonic::service::Routes::new(health.clone()).into_axum_router().fallback(refuse);
        let usual = telemetry::observed(coordinator.routes())
            .add_service(health)
            .add_service(reflection().build_v1().map_err(Failure::other)?)
            .add_service(reflection().build_v1alpha().map_err(Failure::other)?);
        let routes = Routes {
            usual: usual.prepare().into_axum_router(),
            for_others: self.is_owners_alone.then_some(for_others),
        };
        tracing::info!("control plane at {}", self.grpc.url());

        let left = CancellationToken::new();
        let farewell = async {
            leaving.await;
            coordinator.close_streams();
            left.cancel();
            tokio::time::sleep(GRACE).await;
        };
        tokio::select! {
            () = self.grpc.serve(routes, left.cancelled()) => {}
            () = farewell => {}
            () = coordinator.run() => {}
            trouble = coordinator.trouble(Trouble::is_final) => return Err(Failure::other(trouble)),
            () = report_health(coordinator, reporter) => {}
        }
        Ok(Exit::Done)
    }
}

async fn report_health(coordinator: &Coordinator, reporter: HealthReporter) {
    let mut status = ServingStatus::NotServing;
    loop {
        for service in ["", SERVICE_NAME] {
            reporter.set_service_status(service, status).await;
        }
        let is_ready = |status| status == ServingStatus::Serving;
        while probes::within_patience(coordinator.check()).await.is_ok() == is_ready(status) {
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
        status = if is_ready(status) { ServingStatus::NotServing } else { ServingStatus::Serving };
    }
}
