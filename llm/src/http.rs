//! One HTTP exchange, bounded in time and size.

use std::{collections::HashMap, error::Error, sync::Arc, time::Duration};

use async_trait::async_trait;
use lathe_domain::{access::is_loopback, model::Route, text::without_half_characters};
use parking_lot::Mutex;
use reqwest::{Certificate, Proxy, Url, header::HeaderMap, redirect::Policy};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde_json::Value;

use crate::fault::{Fault, Kind};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(4);
/// The most that macOS grants.
const OPEN_FILES: u64 = 10_240;
pub const MAX_BODY_BYTES: usize = 8 << 20;

pub struct Response {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

/// Takes a request to its server: over a connection or, in a simulation, in memory.
#[async_trait]
pub trait Carrier: Send + Sync {
    async fn post(
        &self,
        server: &Server,
        body: String,
        timeout: Duration,
    ) -> Result<Response, Fault>;
}

#[async_trait]
impl Carrier for reqwest::Client {
    async fn post(
        &self,
        server: &Server,
        body: String,
        timeout: Duration,
    ) -> Result<Response, Fault> {
        send(self.post(server.url.clone()).headers(server.headers.clone()).body(body), timeout)
            .await
    }
}

/// Where requests are posted.
#[derive(Clone)]
pub struct Server {
    pub carrier: Arc<dyn Carrier>,
    pub url: Url,
    pub headers: HeaderMap,
}

impl Server {
    pub async fn post(&self, body: &str, timeout: Duration) -> Result<Response, Fault> {
        self.carrier.post(self, body.into(), timeout).await
    }
}

impl Response {
    pub fn is_success(&self) -> bool {
        (200..300).contains(&self.status)
    }

    /// Null if the body is not JSON. A reply that was cut off within a character is still a reply.
    pub fn json(&self) -> Value {
        let text = String::from_utf8_lossy(&self.body);
        serde_json::from_str(&without_half_characters(&text)).unwrap_or_default()
    }
}

/// A client, with its connections, for each route to each server.
#[derive(Default)]
pub(crate) struct Http(Mutex<HashMap<(Route, String), reqwest::Client>>);

impl Http {
    pub fn client(&self, url: &Url, route: &Route) -> Result<reqwest::Client, String> {
        let key = (route.clone(), url.origin().ascii_serialization());
        let mut clients = self.0.lock();
        if let Some(client) = clients.get(&key) {
            return Ok(client.clone());
        }
        let client = build(url, route)
            .map_err(|error| format!("cannot set up TLS or the proxy: {}", causes(&error)))?;
        Ok(clients.entry(key).or_insert(client).clone())
    }
}

fn build(url: &Url, route: &Route) -> reqwest::Result<reqwest::Client> {
    let authorities =
        Certificate::from_pem_bundle(route.ca_pem.as_deref().unwrap_or_default().as_bytes())?;
    let builder = reqwest::Client::builder()
        .user_agent(concat!("promptlathe/", env!("CARGO_PKG_VERSION")))
        // A redirect could take the key to another host.
        .redirect(Policy::none())
        // HTTP/2 would put every call on one connection, where those beyond the server's limit of
        // streams wait, and their wait would count as the model's.
        .http1_only()
        .connect_timeout(CONNECT_TIMEOUT);
    // The system's certificates are slow to load, and a small container may have none.
    let builder = match url.scheme() == "http" && route.proxy.is_none() {
        true => builder.tls_certs_only(authorities),
        false => builder.tls_certs_merge(authorities),
    };
    match &route.proxy {
        Some(proxy) => builder.proxy(Proxy::all(proxy)?),
        // The environment's proxy is for the internet, and could not reach this machine.
        None if url.host_str().is_some_and(is_loopback) => builder.no_proxy(),
        None => builder,
    }
    .build()
}

/// `timeout` covers the whole exchange, so a server that drips bytes cannot hold a call for ever.
async fn send(request: reqwest::RequestBuilder, timeout: Duration) -> Result<Response, Fault> {
    let failed = |error: reqwest::Error| match error {
        _ if error.is_connect() => {
            Fault::new(Kind::Unreachable, format!("cannot connect: {}", causes(&error)))
        }
        _ if error.is_timeout() => Fault::timed_out(timeout),
        _ => Fault::new(Kind::Transient, format!("the connection broke: {}", causes(&error))),
    };
    let mut response = request.timeout(timeout).send().await.map_err(failed)?;
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(failed)? {
        body.extend_from_slice(&chunk);
        if body.len() > MAX_BODY_BYTES {
            let message =
                format!("the reply is over {} MiB; set max_output_tokens", MAX_BODY_BYTES >> 20);
            return Err(Fault::new(Kind::Rejected, message));
        }
    }
    let headers = std::mem::take(response.headers_mut());
    Ok(Response { status: response.status().as_u16(), headers, body })
}

/// The innermost cause is the telling one, and holds no URL.
fn causes(error: &(dyn Error + 'static)) -> String {
    let innermost = std::iter::successors(Some(error), |&error| error.source()).last();
    innermost.unwrap_or(error).to_string()
}

/// Each call in flight holds a socket, and a process usually starts with room for 1,024 files, or
/// 256 on macOS.
pub fn allow_many_connections() {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let wanted = maximum.map_or(OPEN_FILES, |maximum| maximum.min(OPEN_FILES));
    if current.is_some_and(|current| current < wanted) {
        let _ = setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), maximum });
    }
}
