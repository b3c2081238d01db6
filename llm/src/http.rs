//! One HTTP exchange, bounded in time and size.

use std::{error::Error, sync::OnceLock, time::Duration};

use reqwest::{
    Url,
    header::{CONTENT_TYPE, HeaderMap},
    redirect::Policy,
};

use crate::fault::{Fault, Kind};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(4);
const MAX_BODY_BYTES: usize = 8 << 20;

pub struct Response {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

/// Clients are built on first use, since loading the system's certificates takes a while.
#[derive(Default)]
pub struct Http {
    local: OnceLock<Result<reqwest::Client, String>>,
    remote: OnceLock<Result<reqwest::Client, String>>,
}

impl Http {
    pub fn client(&self, url: &Url) -> Result<reqwest::Client, String> {
        let is_local = is_loopback(url);
        let build = || {
            // A redirect could take the key to another host.
            let builder = reqwest::Client::builder()
                .user_agent(concat!("promptlathe/", env!("CARGO_PKG_VERSION")))
                .redirect(Policy::none())
                .connect_timeout(CONNECT_TIMEOUT);
            let builder = if is_local { builder.no_proxy() } else { builder };
            builder.build().map_err(|error| causes(&error))
        };
        if is_local { &self.local } else { &self.remote }.get_or_init(build).clone()
    }
}

fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse::<std::net::IpAddr>().is_ok_and(|ip| ip.is_loopback())
}

/// `timeout` covers the whole exchange, so a server that drips bytes cannot hold a call for ever.
pub async fn post(
    request: reqwest::RequestBuilder,
    body: String,
    timeout: Duration,
) -> Result<Response, Fault> {
    let failed = |error: reqwest::Error| match error {
        _ if error.is_connect() => {
            Fault::new(Kind::Unreachable, format!("cannot connect: {}", causes(&error)))
        }
        _ if error.is_timeout() => {
            let seconds = timeout.as_secs();
            Fault::new(Kind::Transient, format!("no reply within {seconds} s; see timeout_seconds"))
        }
        _ => Fault::new(Kind::Transient, format!("the connection broke: {}", causes(&error))),
    };
    let request = request.header(CONTENT_TYPE, "application/json").timeout(timeout).body(body);
    let mut response = request.send().await.map_err(failed)?;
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
