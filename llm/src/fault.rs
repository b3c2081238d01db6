//! What a failed attempt means: try again, give up on the row, or stop the run.

use std::time::{Duration, SystemTime};

use reqwest::header::HeaderMap;
use serde_json::Value;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    pub kind: Kind,
    /// The provider's own words where it has any.
    pub message: String,
    /// The least time to wait, if the provider said.
    pub wait: Option<Duration>,
    /// The request may have been carried out, and be charged for.
    pub is_uncertain: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// No connection was made.
    Unreachable,
    Transient,
    TimedOut,
    Throttled,
    /// The request does not fit the model's window.
    TooLong,
    /// A content filter turned the request down.
    Filtered,
    /// This request is at fault, and would be again.
    Rejected,
    Quota,
    /// The key, the model's name or the URL is wrong.
    Configuration,
}

const SPENT: &[&str] = &[
    "insufficient_quota",
    "credit_balance_exhausted",
    "spend_limit",
    "usage_limit_exceeded",
    "credit balance is too low",
    "specified api usage limits",
];
const TOO_LONG: &[&str] = &[
    "context_length_exceeded",
    "exceed_context_size",
    "maximum context length",
    "prompt is too long",
    "context window",
];
const FILTERED: &[&str] = &["content_filter", "content_policy", "moderation"];

impl Fault {
    pub fn new(kind: Kind, message: impl Into<String>) -> Self {
        let is_uncertain = !matches!(kind, Kind::Unreachable | Kind::Configuration);
        Self { kind, message: message.into(), wait: None, is_uncertain }
    }

    pub fn timed_out(limit: Duration) -> Self {
        Self::new(
            Kind::TimedOut,
            format!("no reply within {} s; see timeout_seconds", limit.as_secs()),
        )
    }

    /// From an error response, or from an error inside a successful one.
    pub fn of_response(status: u16, headers: &HeaderMap, body: &[u8]) -> Self {
        let json: Value = serde_json::from_slice(body).unwrap_or_default();
        // Gemini wraps its error in an array.
        let json = json.get(0).unwrap_or(&json);
        let error = json.get("error").unwrap_or(json);
        let words = error.as_str().or(error["message"].as_str()).or(error["detail"].as_str());
        let words = words.map_or_else(|| String::from_utf8_lossy(body), Into::into);
        let inner_code = error["code"].as_u64().or_else(|| error["code"].as_str()?.parse().ok());
        let status = match status {
            200..300 => inner_code.and_then(|code| code.try_into().ok()).unwrap_or(status),
            _ => status,
        };

        let wait = wait_hint(headers);
        let all = format!("{error} {words}").to_lowercase();
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| all.contains(phrase));
        let kind = match status {
            _ if says(SPENT) => Kind::Quota,
            402 if wait.is_none() => Kind::Quota,
            // It is larger than the whole minute's allowance.
            429 if says(&["request too large"]) => Kind::Rejected,
            402 | 429 => Kind::Throttled,
            200..300 | 400 | 413 | 422 | 500 if says(TOO_LONG) => Kind::TooLong,
            200..300 | 400 | 403 if says(FILTERED) => Kind::Filtered,
            200..300 if says(&["rate_limit"]) => Kind::Throttled,
            200..300 if says(&["authentication_error", "permission_error"]) => Kind::Configuration,
            200..300 | 400 if says(&["invalid_api_key", "api key not valid"]) => {
                Kind::Configuration
            }
            300..400 | 401 | 403 | 404 | 405 | 407 => Kind::Configuration,
            408 | 409 | 425 => Kind::Transient,
            400..500 => Kind::Rejected,
            _ => Kind::Transient,
        };
        let words = match status {
            300..400 => {
                "a redirect, which is never followed; put the new address in base_url".into()
            }
            _ => words.split_whitespace().collect::<Vec<_>>().join(" "),
        };
        // OpenAI may name the parameter that it refuses only here.
        let parameter = error["param"].as_str().filter(|name| !words.contains(name));
        let parameter = parameter.map(|name| format!(" ({name})")).unwrap_or_default();
        let is_uncertain = !(300..500).contains(&status);
        Self { kind, message: format!("HTTP {status}: {words}{parameter}"), wait, is_uncertain }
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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn fault(status: u16, headers: &[(&'static str, &str)], body: Value) -> Fault {
        let header =
            |&(name, value): &(&str, &str)| (name.parse().unwrap(), value.parse().unwrap());
        Fault::of_response(
            status,
            &headers.iter().map(header).collect(),
            body.to_string().as_bytes(),
        )
    }

    #[test]
    fn errors_are_classified_by_status_and_by_what_they_say() {
        for (status, error, kind) in [
            (429, json!({"type": "insufficient_quota"}), Kind::Quota),
            (429, json!({"details": {"error_code": "enforced_spend_limit_reached"}}), Kind::Quota),
            (402, json!({"message": "Pay"}), Kind::Quota),
            (429, json!({"message": "Request too large for tokens per min"}), Kind::Rejected),
            (429, json!({"message": "Slow down"}), Kind::Throttled),
            (400, json!({"type": "exceed_context_size_error"}), Kind::TooLong),
            (400, json!({"code": "content_filter"}), Kind::Filtered),
            (400, json!({"message": "Bad role"}), Kind::Rejected),
            (401, json!("Bad key"), Kind::Configuration),
            (404, json!({"message": "No such model"}), Kind::Configuration),
            (529, json!({"message": "Overloaded"}), Kind::Transient),
            (200, json!({"code": 429}), Kind::Throttled),
            (200, json!({"code": 401}), Kind::Configuration),
            (200, json!({"message": "Upstream broke"}), Kind::Transient),
        ] {
            assert_eq!(fault(status, &[], json!({"error": error})).kind, kind, "{status} {error}");
        }
    }

    #[test]
    fn the_providers_words_are_kept() {
        let body = json!([{"error": {"message": "Not\nsupported", "param": "top_p"}}]);
        assert_eq!(fault(400, &[], body).message, "HTTP 400: Not supported (top_p)");
    }

    #[test]
    fn a_wait_is_read_in_each_of_its_forms() {
        let wait = |headers| fault(429, headers, json!({})).wait.map(|wait| wait.as_millis());
        assert_eq!(wait(&[("retry-after", "1.5")]), Some(1500));
        assert_eq!(wait(&[("retry-after", "9"), ("retry-after-ms", "250")]), Some(250));
        assert_eq!(wait(&[("retry-after", "Sun, 06 Nov 1994 08:49:37 GMT")]), Some(0));
        assert_eq!(wait(&[("retry-after", "-1")]), None);
    }
}
