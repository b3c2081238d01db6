//! A coordinator on the network: its gRPC services, with health and reflection.

use std::{error::Error, net::SocketAddr, time::Duration};

use axum::middleware::from_fn;
use lathe_coordinator::{Coordinator, Rules};
use lathe_pages::site;
use lathe_proto::{DESCRIPTOR, v1::control_service_server::SERVICE_NAME};
use lathe_store::Trouble;
use lathe_telemetry::metrics::Role;
use tokio::net::TcpListener;
use tonic::transport::{Server, ServerTlsConfig, server::TcpIncoming};
use tonic_health::{ServingStatus, server::HealthReporter};

use super::{args::Listening, metrics, pages::Pages, probes};
use crate::{
    failure::{Exit, Failure, Result},
    telemetry,
};

/// How long requests that are under way may take once the server is leaving.
const GRACE: Duration = Duration::from_secs(5);

pub struct ControlPlane {
    grpc: TcpListener,
    http: TcpListener,
    server: Server,
    scheme: &'static str,
}

impl ControlPlane {
    pub async fn bind(
        args: &Listening,
        rules: &Rules,
        tls: Option<ServerTlsConfig>,
    ) -> Result<Self> {
        let is_exposed = |address: &SocketAddr| !address.ip().is_loopback();
        let exposed = [args.listen].into_iter().chain(args.http).find(is_exposed);
        match (exposed, &rules.sharing, &tls) {
            (Some(address), None, _) if !args.trust_network => {
                return Err(Failure::input(format!(
                    "with no tokens, whoever can reach {address} could read every run and use the \
                     workers' keys; set LATHE_ADMIN_TOKEN, listen on loopback, or give --trust-network"
                )));
            }
            (_, Some(_), None) if is_exposed(&args.listen) => {
                tracing::warn!("tokens will cross the network in the clear; see --tls-cert");
            }
            _ => {}
        }
        let (server, scheme) = match tls {
            Some(tls) => (Server::builder().tls_config(tls).map_err(unusable_pair)?, "https"),
            None => (Server::builder(), "http"),
        };
        let next_port =
            if args.listen.port() == 0 { 0 } else { args.listen.port().wrapping_add(1) };
        let grpc = probes::listen("--listen", args.listen).await?;
        Ok(Self { grpc, http: probes::bind(args.http, next_port).await?, server, scheme })
    }

    /// Serves, and does the coordinator's duties, until `leaving` resolves.
    pub async fn serve(
        self,
        coordinator: &Coordinator,
        roles: &'static [Role],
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
        if let Ok(address) = self.http.local_addr() {
            tracing::info!("pages at http://{address}");
        }
        let mut open = probes.merge(metrics);
        let is_local = self.http.local_addr().is_ok_and(|address| address.ip().is_loopback());
        if is_local && !coordinator.requires_tokens() {
            open = open.layer(from_fn(site::refuse_names));
        }
        probes::serve(self.http, open.merge(site::router(Pages(coordinator.clone()))));

        let (reporter, health) = tonic_health::server::health_reporter();
        let reflection = || {
            tonic_reflection::server::Builder::configure()
                .register_encoded_file_descriptor_set(DESCRIPTOR)
                .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
                .register_encoded_file_descriptor_set(lathe_proto::error::DESCRIPTOR)
        };
        let routes = telemetry::observed(coordinator.routes())
            .add_service(health)
            .add_service(reflection().build_v1().map_err(Failure::other)?)
            .add_service(reflection().build_v1alpha().map_err(Failure::other)?);
        if let Ok(address) = self.grpc.local_addr() {
            tracing::info!("control plane at {}://{address}", self.scheme);
        }

        let (leave, left) = tokio::sync::oneshot::channel();
        let incoming = TcpIncoming::from(self.grpc).with_nodelay(Some(true));
        let server = self
            .server
            .http2_keepalive_interval(Some(Duration::from_secs(30)))
            .add_routes(routes)
            .serve_with_incoming_shutdown(incoming, async { left.await.unwrap_or_default() });
        let farewell = async {
            leaving.await;
            coordinator.close_streams();
            let _ = leave.send(());
            tokio::time::sleep(GRACE).await;
        };
        tokio::select! {
            served = server => served.map_err(Failure::other)?,
            () = farewell => {}
            () = coordinator.run() => {}
            trouble = coordinator.trouble(Trouble::is_final) => return Err(Failure::other(trouble)),
            () = report_health(coordinator, reporter) => {}
        }
        Ok(Exit::Done)
    }
}

fn unusable_pair(error: tonic::transport::Error) -> Failure {
    let cause = error.source().unwrap_or(&error);
    Failure::input(format!("--tls-cert and --tls-key must be a certificate and its key: {cause}"))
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
