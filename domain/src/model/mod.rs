//! A model: where it is served, how it is asked and what it costs.

pub mod call;
pub mod limits;
pub mod program;
pub mod provider;
pub mod registration;
pub mod reply;
pub mod schema;
pub mod tool;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{
    access::quota::Pace,
    dataset::image::ImageCapability,
    fusion::Seat,
    model::{call::Tokens, limits::Limits, program::Program, provider::Provider},
};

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
    pub images: ImageCapability,
    /// Merged into every request. What we set ourselves wins.
    pub extra_body: Map<String, Value>,
    pub headers: BTreeMap<String, String>,
    /// Set if it is no model, but the user's own code.
    pub program: Option<Program>,
    /// An attempt that runs out of time is not made again.
    pub deadline_is_final: bool,
    /// Left out when blank, as in a job's identity, which a new setting thus cannot change.
    #[serde(default, skip_serializing_if = "is_default")]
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
    /// Where a program's command runs.
    pub directory: Option<String>,
    /// The registered model that it is, by name.
    pub registered: Option<String>,
    /// Added as a task is handed out, and never stored.
    #[serde(default, skip_serializing_if = "is_default")]
    pub warrant: Warrant,
}

/// On whose behalf a worker calls a model.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Warrant {
    pub project: String,
    /// An operator has set its limits, so they hold across projects.
    pub is_managed: bool,
    pub sealed_key: Option<String>,
    pub pace: Option<Pace>,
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
    /// For a program: the most that one call can cost, in billionths of a dollar.
    pub max_call: Option<u64>,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl Model {
    /// For metrics and spans. A program is named by its command or URL, which may hold a secret.
    pub fn public_name(&self) -> &str {
        if self.program.is_some() { "program" } else { &self.name }
    }

    /// Its dispatch reference: all of its own that can change a reply, and no secret.
    pub fn behaviour(&self) -> Value {
        serde_json::json!([
            self.provider,
            self.url,
            self.name,
            self.temperature,
            self.max_output_tokens,
            self.sorted_body(),
            self.headers,
            self.program.as_ref().map(|program| (&program.command, &program.revision)),
        ])
    }

    fn sorted_body(&self) -> Value {
        let mut body = Value::Object(self.extra_body.clone());
        body.sort_all_objects();
        body
    }

    /// Leaves what a job's identity covers. The body becomes text, as a digest would drop its nulls.
    pub(crate) fn keep_only_identity(&mut self) {
        self.settings = Settings::default();
        self.extra_body = Map::from_iter([(String::new(), self.sorted_body().to_string().into())]);
    }

    /// The key that it lacks for the cost of a call to have a known bound.
    pub fn missing_price(&self) -> Option<&'static str> {
        let Prices { input, output, max_call, .. } = self.settings.prices;
        match self.program {
            None if self.is_placeholder() => None,
            Some(_) => max_call.is_none().then_some("max_call_cost"),
            None if input.is_none() => Some("input_price"),
            None => output.is_none().then_some("output_price"),
        }
    }
}

impl Prices {
    /// The same, with a cache's price that is unset taken at the most that providers ask.
    pub fn at_worst(self) -> Self {
        let cache_write = self.cache_write.or(self.input.map(|price| 2.0 * price));
        Self { cache_read: self.cache_read.or(self.input), cache_write, ..self }
    }

    /// The most that so many tokens can cost, whether or not they are cached.
    pub fn bound(&self, input: u64, output: u64) -> Option<u64> {
        let input_price = self.input?.max(self.cache_write.unwrap_or(0.0));
        Some(((input as f64 * input_price + output as f64 * self.output?) * 1e3).ceil() as u64)
    }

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
