//! One client type, whether the coordinator is in this process or across a network.

use std::{
    error::Error,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use http::{HeaderName, HeaderValue, header::AUTHORIZATION};
use lathe_domain::access::Project;
use tonic::{
    Code, Status,
    body::Body,
    service::Routes,
    transport::{Certificate, Channel, ClientTlsConfig, Endpoint},
};
use tower::{ServiceExt, util::BoxCloneSyncService};

use crate::v1::{
    admin_service_client::AdminServiceClient, control_service_client::ControlServiceClient,
    gateway_service_client::GatewayServiceClient, method_service_client::MethodServiceClient,
    route_service_client::RouteServiceClient, work_service_client::WorkServiceClient,
};

/// The largest size of a message between a worker and a coordinator: a slice of the largest rows,
/// and to spare.
pub const MAX_WORK_MESSAGE_BYTES: usize = 512 << 20;

/// The header by which an operator makes a call within another project.
pub const PROJECT_HEADER: HeaderName = HeaderName::from_static("lathe-project");

pub type ControlClient = ControlServiceClient<Wire>;
pub type RouteClient = RouteServiceClient<Wire>;
type Wire = BoxCloneSyncService<http::Request<Body>, http::Response<Body>, Status>;

#[derive(Clone)]
pub struct Transport(Wire);

impl Transport {
    /// Calls the services directly, with no socket between.
    pub fn in_process(routes: Routes) -> Self {
        let service = ServiceExt::<http::Request<Body>>::map_err(routes, |never| match never {});
        Self(Wire::new(service))
    }

    /// `urls` are separated by commas. Connections are made when they are needed, and a call
    /// that fails sends the next one to the next coordinator. For `https://`, `ca_pem` takes
    /// the place of the system's authorities.
    pub fn remote(urls: &str, ca_pem: Option<&str>) -> Result<Self, String> {
        let channels = urls.split(',').map(|url| channel(url.trim(), ca_pem));
        let channels = channels.collect::<Result<_, _>>()?;
        let replicas = Arc::new(Replicas { channels, current: AtomicUsize::new(0) });
        Ok(Self(Wire::new(tower::service_fn(move |request| {
            let replicas = replicas.clone();
            async move { replicas.send(request).await }
        }))))
    }

    /// Presents the token with every call. `None` if no header can hold it.
    pub fn with_token(self, token: &str) -> Option<Self> {
        let mut header = HeaderValue::try_from(format!("Bearer {token}")).ok()?;
        header.set_sensitive(true);
        Some(self.with_header(AUTHORIZATION, header))
    }

    /// Makes every call within this project.
    pub fn within(self, project: &Project) -> Self {
        // A project's name has no character that a header would refuse.
        let header = HeaderValue::try_from(project.to_string()).ok();
        header.into_iter().fold(self, |this, header| this.with_header(PROJECT_HEADER, header))
    }

    fn with_header(self, name: HeaderName, value: HeaderValue) -> Self {
        Self(Wire::new(self.0.map_request(move |mut request: http::Request<Body>| {
            request.headers_mut().insert(name.clone(), value.clone());
            request
        })))
    }

    /// For a call that has no generated client.
    pub fn raw(&self) -> tonic::client::Grpc<Wire> {
        tonic::client::Grpc::new(self.0.clone())
    }

    pub fn routes(&self) -> RouteClient {
        RouteServiceClient::new(self.traced()).max_decoding_message_size(MAX_WORK_MESSAGE_BYTES)
    }

    pub fn gateway(&self) -> GatewayServiceClient<Wire> {
        GatewayServiceClient::new(self.traced()).max_decoding_message_size(MAX_WORK_MESSAGE_BYTES)
    }

    pub fn admin(&self) -> AdminServiceClient<Wire> {
        AdminServiceClient::new(self.traced()).max_decoding_message_size(MAX_WORK_MESSAGE_BYTES)
    }

    pub fn control(&self) -> ControlClient {
        ControlServiceClient::new(self.traced()).max_decoding_message_size(MAX_WORK_MESSAGE_BYTES)
    }

    pub fn method(&self) -> MethodServiceClient<Wire> {
        MethodServiceClient::new(self.traced()).max_decoding_message_size(MAX_WORK_MESSAGE_BYTES)
    }

    pub fn work(&self) -> WorkServiceClient<Wire> {
        WorkServiceClient::new(self.traced()).max_decoding_message_size(MAX_WORK_MESSAGE_BYTES)
    }

    fn traced(&self) -> Wire {
        Wire::new(self.0.clone().map_request(lathe_telemetry::rpc::with_trace))
    }
}

/// Coordinators that stand in for each other.
struct Replicas {
    channels: Vec<Channel>,
    current: AtomicUsize,
}

impl Replicas {
    async fn send(&self, request: http::Request<Body>) -> Result<http::Response<Body>, Status> {
        let turn = self.current.load(Relaxed);
        let response = self.channels[turn % self.channels.len()].clone().oneshot(request).await;
        // An error comes in the headers if the call failed before its first message.
        let refusal =
            |it: &http::Response<Body>| Status::from_header_map(it.headers()).map(|it| it.code());
        if response.as_ref().map_or(true, |it| refusal(it) == Some(Code::Unavailable)) {
            let _ = self.current.compare_exchange(turn, turn + 1, Relaxed, Relaxed);
        }
        response.map_err(|error| {
            let cause = innermost(&error);
            let remedy = if cause.contains("certificate") { "; see --ca-file" } else { "" };
            Status::unavailable(cause + remedy)
        })
    }
}

fn innermost(error: &(dyn Error + 'static)) -> String {
    std::iter::successors(Some(error), |&cause| cause.source()).last().unwrap_or(error).to_string()
}

fn channel(url: &str, ca_pem: Option<&str>) -> Result<Channel, String> {
    let url = if url.contains("://") { url.to_owned() } else { format!("http://{url}") };
    let malformed = || format!("\"{url}\" is no address like http://127.0.0.1:7600");
    let endpoint = Endpoint::from_shared(url.clone()).map_err(|_| malformed())?;
    let endpoint = match endpoint.uri().scheme_str() {
        Some("http") => endpoint,
        Some("https") => {
            let tls = match ca_pem {
                Some(pem) => ClientTlsConfig::new().ca_certificate(Certificate::from_pem(pem)),
                None => ClientTlsConfig::new().with_native_roots(),
            };
            let unusable =
                |error| format!("cannot set up TLS: {}; see --ca-file", innermost(&error));
            endpoint.tls_config(tls.timeout(Duration::from_secs(5))).map_err(unusable)?
        }
        _ => return Err(malformed()),
    };
    // Pings tell a frozen or cut-off coordinator from one that has nothing to say.
    Ok(endpoint
        .connect_timeout(Duration::from_secs(3))
        .http2_keep_alive_interval(Duration::from_secs(3))
        .keep_alive_timeout(Duration::from_secs(5))
        .connect_lazy())
}
