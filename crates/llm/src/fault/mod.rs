//! What a failed attempt means.
//!
//! An error is classed by its status, its code and the parameter that it names. Its free text
//! counts only where it has no code, and even then not the words that our request held: gateways
//! quote requests in their errors, and a row must not be able to stop a run or change a score.

mod echo;
mod error_body;
mod rules;
#[cfg(test)]
mod tests;

use std::time::{Duration, SystemTime};

use lathe_domain::model::reply::Flaw;
use reqwest::header::HeaderMap;

use self::{echo::Message, error_body::ErrorBody};
use crate::response::Response;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    pub kind: Kind,
    /// The provider's own words where it has any.
    pub message: String,
    /// The least time to wait, if the provider said.
    pub wait: Option<Duration>,
    /// The request may have been carried out, and be charged for.
    pub is_uncertain: bool,
    /// The words by which the server says what it objects to, in lower case.
    pub objects_to: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// No connection was made.
    Unreachable,
    Transient,
    TimedOut,
    /// We ask for more than our share.
    Throttled,
    /// The provider has no room for anybody just now.
    Overloaded,
    /// An error in a reply's place, for which the prompt is answerable. It scores as wrong.
    Flawed(Flaw),
    /// The server objects to this request, and would again.
    Rejected,
    Quota,
    /// The key, the model's name or the URL is wrong.
    Configuration,
}

/// Stands in [`Fault::objects_to`] if a parameter is unknown to the server, whatever its value.
pub const UNSUPPORTED: &str = "unsupported";
/// Stands in [`Fault::objects_to`] if the server has nothing at the URL.
pub const PATH: &str = "/";

impl Fault {
    pub fn new(kind: Kind, message: impl Into<String>) -> Self {
        let is_uncertain = !matches!(kind, Kind::Unreachable | Kind::Configuration);
        Self { kind, message: message.into(), wait: None, is_uncertain, objects_to: Vec::new() }
    }

    pub fn timed_out(limit: Duration) -> Self {
        Self::new(
            Kind::TimedOut,
            format!("no reply within {} s; see timeout_seconds", limit.as_secs()),
        )
    }

    /// From the error response to the body `sent`, or from an error inside a successful one.
    pub fn of_response(response: &Response, sent: &str) -> Self {
        let error = ErrorBody::read(response);
        let (status, message) = (error.status, Message::new(&error.message, sent));
        let wait = wait_hint(&response.headers).or(error.retry_delay);
        let rule = rules::find(&error, &message);
        let kind = rule.map_or_else(|| by_status(status, wait), |rule| rule.kind);
        let is_uncertain = match kind {
            // The model has written something, which was then thrown away.
            Kind::Flawed(Flaw::CutOff | Flaw::NotJson) => true,
            // A bare 503 may be a gateway's, which cannot know what became of the request.
            Kind::Overloaded => status == 503 && rule.is_none(),
            Kind::Throttled => false,
            _ => !(300..500).contains(&status),
        };
        let objects_to = match kind {
            Kind::Rejected => rules::objects_to(rule, &error, &message),
            Kind::Configuration if rule.is_none() && matches!(status, 404 | 405) => {
                vec![PATH.into()]
            }
            _ => Vec::new(),
        };
        Self { kind, message: error.to_string(), wait, is_uncertain, objects_to }
    }
}

/// What an error means that no provider's table has.
fn by_status(status: u16, wait: Option<Duration>) -> Kind {
    match status {
        402 if wait.is_none() => Kind::Quota,
        402 | 429 => Kind::Throttled,
        503 | 529 => Kind::Overloaded,
        300..400 | 401 | 403 | 404 | 405 | 407 => Kind::Configuration,
        408 | 409 | 425 => Kind::Transient,
        413 => Kind::Flawed(Flaw::TooLong),
        400..500 => Kind::Rejected,
        _ => Kind::Transient,
    }
}

fn wait_hint(headers: &HeaderMap) -> Option<Duration> {
    let text = |name| headers.get(name)?.to_str().ok().map(str::trim);
    let number =
        |name, unit: f64| Duration::try_from_secs_f64(text(name)?.parse::<f64>().ok()? * unit).ok();
    let date = || {
        let date = httpdate::parse_http_date(text("retry-after")?).ok()?;
        Some(date.duration_since(SystemTime::now()).unwrap_or_default())
    };
    number("retry-after-ms", 1e-3).or_else(|| number("retry-after", 1.0)).or_else(date)
}
