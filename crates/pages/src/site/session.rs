//! A visitor's token. A browser keeps it in a cookie that scripts cannot read.

use axum::http::HeaderMap;

use super::guard::text;

pub const TOKEN: &str = "lathe_token";
/// The project that an operator has opened.
pub const PROJECT: &str = "lathe_project";

pub fn token(headers: &HeaderMap) -> Option<&str> {
    let bearer = text(headers, "authorization").and_then(|it| it.strip_prefix("Bearer "));
    bearer.or_else(|| kept(headers, TOKEN))
}

pub fn kept<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    let mut cookies = text(headers, "cookie").unwrap_or_default().split(';');
    cookies.find_map(|it| it.trim().strip_prefix(name)?.strip_prefix('='))
}

/// The `Set-Cookie` value that keeps a value until the browser closes, or forgets it.
pub fn cookie(name: &str, value: Option<&str>, request: &HeaderMap) -> String {
    let is_secure = text(request, "origin").is_some_and(|it| it.starts_with("https://"));
    let secure = if is_secure { "; Secure" } else { "" };
    let expiry = if value.is_none() { "; Max-Age=0" } else { "" };
    format!("{name}={}; Path=/; HttpOnly; SameSite=Lax{secure}{expiry}", value.unwrap_or_default())
}

/// Where to go after signing in: one of our own pages, whatever the form says.
pub fn destination(path: &str) -> &str {
    let is_plain = path.bytes().all(|byte| byte.is_ascii_graphic());
    let is_ours = path.strip_prefix('/').is_some_and(|it| it.starts_with(char::is_alphabetic));
    if is_plain && is_ours { path } else { "/" }
}
