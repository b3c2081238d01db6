//! One HTTP exchange, bounded in time and size.

use std::{collections::HashMap, error::Error, sync::Arc, time::Duration};

use async_trait::async_trait;
use lathe_domain::{access::is_loopback, model::Route};
use parking_lot::Mutex;
use reqwest::{Certificate, Proxy, Url, header::HeaderMap, redirect::Policy};

use crate::{
    fault::{Fault, Kind},
    response::Response,
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(4);
pub const MAX_BODY_BYTES: usize = 8 << 20;

/// Takes a request to its server: over a connection or, in a simulation, in memory.
#[async_trait]
pub trait HttpTransport: Send + Sync {
    /// Posts the body, or with none gets the URL.
    async fn send(
        &self,
        server: &Server,
        body: Option<String>,
        timeout: Duration,
    ) -> Result<Response, Fault>;
}

#[async_trait]
impl HttpTransport for reqwest::Client {
    async fn send(
        &self,
        server: &Server,
        body: Option<String>,
        timeout: Duration,
    ) -> Result<Response, Fault> {
        let request = match body {
            Some(body) => self.post(server.url.clone()).body(body),
            None => self.get(server.url.clone()),
        };
        send(request.headers(server.headers.clone()), server.max_bytes, timeout).await
    }
}

/// Where requests are posted.
#[derive(Clone)]
pub struct Server {
    pub transport: Arc<dyn HttpTransport>,
    pub url: Url,
    pub headers: HeaderMap,
    /// Of a response.
    pub max_bytes: usize,
}

impl Server {
    pub async fn post(&self, body: &str, timeout: Duration) -> Result<Response, Fault> {
        self.transport.send(self, Some(body.into()), timeout).await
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
async fn send(
    request: reqwest::RequestBuilder,
    max_bytes: usize,
    timeout: Duration,
) -> Result<Response, Fault> {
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
        if body.len() > max_bytes {
            let message =
                format!("the reply is over {} MiB; set max_output_tokens", max_bytes >> 20);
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
