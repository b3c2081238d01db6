//! How figures and times are written.

use lathe_domain::{
    money::{Dollars, billionths},
    text::{clip, confidence, count, number, percent, points, shown},
};
use minijinja::{Environment, value::Value as Any};
use prost_types::Timestamp;
use serde_json::json;
use url::form_urlencoded::byte_serialize;

const UNKNOWN: &str = "–";

pub fn add_to(environment: &mut Environment) {
    environment.add_filter("percent", percent);
    environment.add_filter("confidence", confidence);
    environment.add_filter("points", |gain: Option<f64>| {
        gain.map_or(UNKNOWN.into(), |gain| points(gain).replace('-', "−"))
    });
    environment.add_filter("dollars", |cost: Option<f64>| {
        cost.map_or(UNKNOWN.into(), |cost| Dollars(billionths(cost)).to_string())
    });
    environment.add_filter("number", |amount: u64| number(amount));
    environment.add_filter("many", |amount: u64, noun: &str| count(amount, noun));
    environment.add_filter("when", |time: &str| {
        format!("{} UTC", time.get(..16).unwrap_or(time).replace('T', " "))
    });
    environment.add_filter("until", until);
    environment.add_filter("duration", duration);
    environment.add_filter("clip", clip);
    environment.add_filter("shown", |value: Any| shown(&json!(value)).into_owned());
    environment.add_filter("json", |value: Any| format!("{:#}", json!(value)));
    environment.add_filter("query", |text: &str| String::from_iter(byte_serialize(text.as_ref())));
}

pub fn fit(mut text: String, limit: usize) -> String {
    if let Some((at, _)) = text.char_indices().nth(limit) {
        let rest = text.split_off(at).chars().count();
        text += &format!("… [{} more characters are left out]", number(rest as u64));
    }
    text
}

/// The time between two RFC 3339 stamps.
fn until(start: &str, end: &str) -> String {
    let seconds = |time: &str| {
        time.parse::<Timestamp>().map_or(0.0, |it| it.seconds as f64 + f64::from(it.nanos) / 1e9)
    };
    duration((seconds(end) - seconds(start)).max(0.0))
}

fn duration(seconds: f64) -> String {
    match seconds {
        span @ ..10.0 => format!("{span:.1} s"),
        span @ ..120.0 => format!("{span:.0} s"),
        span @ ..7200.0 => format!("{:.0} min", span / 60.0),
        span => format!("{:.1} h", span / 3600.0),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_span_of_time_may_pass_midnight() {
        assert_eq!(until("2026-01-01T23:58:00Z", "2026-01-02T00:04:00.5Z"), "6 min");
    }

    #[test]
    fn a_text_that_is_cut_says_by_how_much() {
        assert_eq!(fit("退款退".into(), 3), "退款退");
        assert_eq!(fit("退款退款".into(), 2), "退款… [2 more characters are left out]");
    }
}
