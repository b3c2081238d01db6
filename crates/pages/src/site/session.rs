//! A visitor's token. A browser keeps it in a cookie that scripts cannot read.

use axum::http::HeaderMap;

use super::guard::text;

const COOKIE: &str = "lathe_token";

pub fn token(headers: &HeaderMap) -> Option<&str> {
    let bearer = text(headers, "authorization").and_then(|it| it.strip_prefix("Bearer "));
    let mut cookies = text(headers, "cookie").unwrap_or_default().split(';');
    bearer.or_else(|| cookies.find_map(|it| it.trim().strip_prefix(COOKIE)?.strip_prefix('=')))
}

/// The `Set-Cookie` value that keeps a token until the browser closes, or forgets it.
pub fn cookie(token: Option<&str>, request: &HeaderMap) -> String {
    let is_secure = text(request, "origin").is_some_and(|it| it.starts_with("https://"));
    let secure = if is_secure { "; Secure" } else { "" };
    let expiry = if token.is_none() { "; Max-Age=0" } else { "" };
    let token = token.unwrap_or_default();
    format!("{COOKIE}={token}; Path=/; HttpOnly; SameSite=Lax{secure}{expiry}")
}

/// Where to go after signing in: one of our own pages, whatever the form says.
pub fn destination(path: &str) -> &str {
    let is_plain = path.bytes().all(|byte| byte.is_ascii_graphic());
    let is_ours = path.strip_prefix('/').is_some_and(|it| it.starts_with(char::is_alphabetic));
    if is_plain && is_ours { path } else { "/" }
}
