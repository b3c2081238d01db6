//! A model: where it is served, how it is asked and what it costs.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{call::Tokens, fusion::Seat, image::Capability, limits::Limits, provider::Provider};

/// Which of a job's models a task calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Task,
    Optimizer,
    Seat(Seat),
}

/// Its table in the job file.
impl std::fmt::Display for Role {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Task => f.pad("model"),
            Self::Optimizer => f.pad("optimizer"),
            Self::Seat(seat) => f.pad(&seat.field()),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Model {
    pub provider: Provider,
    pub name: String,
    /// The whole URL that requests are posted to.
    pub url: String,
    pub temperature: Option<f64>,
    pub max_output_tokens: Option<u32>,
    pub context_window: Option<u32>,
    pub timeout_seconds: u32,
    /// Attempts after the first.
    pub retries: u32,
    pub images: Capability,
    /// Merged into every request. What we set ourselves wins.
    pub extra_body: Map<String, Value>,
    pub headers: BTreeMap<String, String>,
    pub settings: Settings,
}

/// What cannot change a reply, and so may change while a run goes on.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    /// The variable that holds the key. The key itself is only ever read by a worker.
    pub api_key_env: Option<String>,
    /// Secret headers, each with the variable that holds its value.
    pub headers_env: BTreeMap<String, String>,
    pub route: Route,
    pub limits: Limits,
    pub prices: Prices,
    /// Ask the provider to cache what requests have in common.
    pub prompt_cache: bool,
}

/// How a model's server is reached.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Route {
    /// In place of the one that the environment names.
    pub proxy: Option<String>,
    /// Certificates to trust beside the system's.
    pub ca_pem: Option<String>,
}

/// US dollars a million tokens.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Prices {
    pub input: Option<f64>,
    pub output: Option<f64>,
    pub cache_read: Option<f64>,
    pub cache_write: Option<f64>,
}

impl Model {
    /// All of its own that can change a reply.
    pub fn behaviour(&self) -> Value {
        serde_json::json!([
            self.provider,
            self.url,
            self.name,
            self.temperature,
            self.max_output_tokens,
            self.extra_body,
            self.headers,
        ])
    }
}

impl Prices {
    /// In billionths of a dollar. Unknown if some of the tokens have no price.
    pub fn cost(&self, tokens: Tokens) -> Option<u64> {
        let Tokens { input, output, cache_read, cache_write, .. } = tokens;
        let cached = |tokens: u64, price: Option<f64>| match (tokens, self.input) {
            (0, _) | (_, Some(0.0)) => Some(0.0),
            _ => Some(tokens as f64 * price?),
        };
        let micro_dollars = input.saturating_sub(cache_read).saturating_sub(cache_write) as f64
            * self.input?
            + output as f64 * self.output?
            + cached(cache_read, self.cache_read)?
            + cached(cache_write, self.cache_write)?;
        Some((micro_dollars * 1e3).round() as u64)
    }
}
