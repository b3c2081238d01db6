//! A model: where it is served, how it is asked and what it costs.

pub mod adaptation;
pub mod call;
pub mod cap;
pub mod catalog;
mod effort;
pub mod embedding;
pub mod limits;
mod prices;
pub mod program;
pub mod provider;
pub mod registration;
pub mod reply;
pub mod schema;
pub mod tool;
pub mod trace;

use std::{collections::BTreeMap, time::Duration};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

pub use self::{
    effort::Effort,
    prices::{LongContext, Prices},
};
use crate::{
    dataset::image::ImageCapability,
    model::{
        adaptation::Adaptations,
        limits::{Limits, Pace},
        program::Program,
        provider::{Api, Provider},
    },
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Model {
    pub provider: Provider,
    pub name: String,
    /// The whole URL that requests are posted to.
    pub url: String,
    /// Unset, each request goes to the one that [suits it](Self::api_for).
    pub api: Option<Api>,
    pub temperature: Option<f64>,
    /// The effort as the user has set it. See [`Self::effort`] for what is sent.
    pub reasoning_effort: Option<Effort>,
    pub max_output_tokens: Option<u32>,
    pub context_window: Option<u32>,
    pub timeout_seconds: u32,
    /// Attempts after the first.
    pub retries: u32,
    pub images: ImageCapability,
    /// Whole experiments go through its provider's batch endpoint.
    #[serde(default, skip_serializing_if = "is_default")]
    pub batch: bool,
    /// Merged into every request. What we set ourselves wins.
    pub extra_body: Map<String, Value>,
    pub headers: BTreeMap<String, String>,
    /// Set if it is no model, but the user's own code.
    pub program: Option<Program>,
    /// An attempt that runs out of time is not made again.
    pub deadline_is_final: bool,
    /// What its server has been found to demand in this tree of runs.
    #[serde(default, skip_serializing_if = "Adaptations::is_empty")]
    pub adaptations: Adaptations,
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
    /// How long to wait for a provider that is overloaded or throttles. See [`Model::patience`].
    pub max_wait_seconds: Option<u32>,
    /// `max_output_tokens` is lathe's default and not the user's choice, so thinking may pass it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub has_default_cap: bool,
    /// Where a program's command runs.
    pub directory: Option<String>,
    /// The registered model that it is, by name.
    pub registered: Option<String>,
    /// Added as a task is handed out, and never stored.
    #[serde(default, skip_serializing_if = "is_default")]
    pub caller: CallerScope,
}

/// On whose behalf a worker calls a model.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CallerScope {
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

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl Model {
    /// For metrics and spans. A program is named by its command or URL, which may hold a secret.
    pub fn public_name(&self) -> &str {
        if self.program.is_some() { "program" } else { &self.name }
    }

    /// The model's settings that can change a reply, and no secret. `api` is not among them, since
    /// both protocols carry the same request.
    pub fn behaviour(&self) -> Value {
        let mut parts = serde_json::json!([
            self.provider,
            self.url,
            self.name,
            self.temperature,
            self.max_output_tokens,
            self.sorted_body(),
            self.headers,
            self.program.as_ref().map(|program| (&program.command, &program.revision)),
        ]);
        // These come last and only if they are set, so that stored replies keep their fingerprints.
        let (effort, adaptations) = (self.effort(), self.adaptations.that_change_replies());
        let is_adapted = effort.is_some() || !adaptations.is_empty();
        let files = self.program.as_ref().map(|program| &program.files);
        if let Some(parts) = parts.as_array_mut() {
            parts.extend(is_adapted.then(|| serde_json::json!([effort, adaptations])));
            parts.extend(
                files.filter(|files| !files.is_empty()).map(|files| serde_json::json!(files)),
            );
        }
        parts
    }

    /// Stands for the model in the ids of what is made with it.
    pub fn digest(&self) -> uuid::Uuid {
        crate::digest::Digest::of(&self.unadapted().behaviour()).uuid()
    }

    /// How long its provider may turn every call away before the run stops.
    pub fn patience(&self) -> Duration {
        Duration::from_secs(self.settings.max_wait_seconds.unwrap_or(600).into())
    }

    fn sorted_body(&self) -> Value {
        let mut body = Value::Object(self.extra_body.clone());
        body.sort_all_objects();
        body
    }

    /// Leaves what a job's identity covers. The body becomes text, as a digest would drop its nulls.
    pub fn keep_only_identity(&mut self) {
        (self.settings, self.adaptations) = Default::default();
        self.program.iter_mut().for_each(|program| program.files.clear());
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
