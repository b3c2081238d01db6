//! What keeps other web sites out. A browser sends their requests from the user's own machine,
//! where a server without tokens would otherwise obey them.

use std::net::IpAddr;

use axum::{
    extract::Request,
    http::{HeaderMap, StatusCode, header, uri::Authority},
    middleware::Next,
    response::{IntoResponse, Response},
};

/// A site can make its own name resolve to this server, and would then count as its origin. It
/// cannot do that with `localhost` or an address.
pub async fn refuse_names(request: Request, next: Next) -> Response {
    let host = text(request.headers(), header::HOST.as_str());
    if host.is_some_and(|host| !is_beyond_rebinding(host)) {
        let message = "This server answers only at localhost or at its IP address.\n";
        return (StatusCode::MISDIRECTED_REQUEST, message).into_response();
    }
    next.run(request).await
}

pub async fn refuse_other_origins(request: Request, next: Next) -> Response {
    if !request.method().is_safe() && is_from_elsewhere(request.headers()) {
        return (StatusCode::FORBIDDEN, "Another site may not send this.\n").into_response();
    }
    next.run(request).await
}

fn is_beyond_rebinding(host: &str) -> bool {
    host.parse::<Authority>().is_ok_and(|authority| {
        let name = authority.host().trim_matches(['[', ']']);
        name.eq_ignore_ascii_case("localhost") || name.parse::<IpAddr>().is_ok()
    })
}

/// A browser sends at least one of these two with every form or script, and pages cannot set them.
fn is_from_elsewhere(headers: &HeaderMap) -> bool {
    match (text(headers, "sec-fetch-site"), text(headers, "origin")) {
        (Some(site), _) => site != "same-origin",
        (None, Some(origin)) => {
            origin.split_once("://").is_none_or(|(_, host)| Some(host) != text(headers, "host"))
        }
        (None, None) => false,
    }
}

pub(super) fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name).map(|value| value.to_str().unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_localhost_and_addresses_are_beyond_rebinding() {
        for host in ["localhost", "LocalHost:7601", "127.0.0.1:7601", "[::1]:7601"] {
            assert!(is_beyond_rebinding(host), "{host}");
        }
        for host in ["", "site.example", "localhost.site.example:7601", "127.0.0.1.site.example"] {
            assert!(!is_beyond_rebinding(host), "{host}");
        }
    }
}
