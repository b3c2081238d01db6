//! The parts of an error, from the several shapes in which providers send one.

use std::{fmt, time::Duration};

use serde_json::Value;

use crate::response::Response;

/// Codes that say no more than the status does.
const VAGUE_CODES: [&str; 5] =
    ["invalid_request_error", "invalid_request", "bad_request", "badrequest", "server_error"];

#[derive(Debug, Default)]
pub struct ErrorBody {
    /// The response's, or the error's own if it came inside a successful response.
    pub status: u16,
    /// The error's code, type and the like, in lower case.
    pub codes: Vec<String>,
    /// One of the codes says what is wrong, so the message need not be read.
    pub has_telling_code: bool,
    pub parameter: Option<String>,
    pub message: String,
    pub retry_delay: Option<Duration>,
}

impl ErrorBody {
    pub fn read(response: &Response) -> Self {
        let mut body = Self { status: response.status, ..Self::default() };
        let json = response.json();
        let error = error_in(&json);
        body.add(error);
        if response.is_success() {
            let code = error["code"].as_u64().or_else(|| error["code"].as_str()?.parse().ok());
            body.status = code.and_then(|code| code.try_into().ok()).unwrap_or(body.status);
            if body.message.is_empty() {
                // The body may hold what a model wrote, which must not be read as an error.
                body.has_telling_code = true;
            }
        }
        if body.message.is_empty() {
            body.message = String::from_utf8_lossy(&response.body).into();
        }
        // OpenRouter passes its upstream's error on as a string.
        if let Some(raw) = error["metadata"]["raw"].as_str() {
            let upstream = serde_json::from_str(raw).unwrap_or_else(|_| Value::from(raw));
            body.message += ": ";
            body.add(error_in(&upstream));
        }
        body
    }

    fn add(&mut self, error: &Value) {
        let words = error.as_str().or(error["message"].as_str()).or(error["detail"].as_str());
        self.message += words.unwrap_or_default();
        self.parameter = self.parameter.take().or(error["param"].as_str().map(Into::into));

        let lower = |value: &Value| value.as_str().map(str::to_lowercase);
        let telling = [&error["code"], &error["details"]["error_code"]];
        for code in telling.into_iter().filter_map(lower) {
            self.has_telling_code |= code.parse::<u16>().is_err() && !VAGUE_CODES.contains(&&*code);
            self.codes.push(code);
        }
        self.codes.extend([&error["type"], &error["status"]].into_iter().filter_map(lower));

        // Google's errors have a list of details.
        for detail in error["details"].as_array().into_iter().flatten() {
            let violations = detail["violations"].as_array().into_iter().flatten();
            let quotas = violations.map(|violation| &violation["quotaId"]);
            self.codes.extend(quotas.chain([&detail["reason"]]).filter_map(lower));
            self.retry_delay = self.retry_delay.or_else(|| seconds(&detail["retryDelay"]));
        }
    }
}

/// Gemini wraps its error in an array, and OpenRouter may put one in a choice.
fn error_in(json: &Value) -> &Value {
    let json = json.get(0).unwrap_or(json);
    let places = [&json["error"], &json["choices"][0]["error"]];
    places.into_iter().find(|error| !error.is_null()).unwrap_or(json)
}

/// Reads a delay as in `"45.8s"`.
fn seconds(delay: &Value) -> Option<Duration> {
    Duration::try_from_secs_f64(delay.as_str()?.strip_suffix('s')?.parse().ok()?).ok()
}

impl fmt::Display for ErrorBody {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let words = match self.status {
            300..400 => {
                "a redirect, which is never followed; put the new address in base_url".into()
            }
            _ => self.message.split_whitespace().collect::<Vec<_>>().join(" "),
        };
        write!(f, "HTTP {}: {words}", self.status)?;
        // OpenAI may name the parameter that it refuses only in `param`.
        match self.parameter.as_ref().filter(|name| !words.contains(*name)) {
            Some(name) => write!(f, " ({name})"),
            None => Ok(()),
        }
    }
}
