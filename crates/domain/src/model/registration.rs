//! A model that an admin has stored under a name, for jobs to use without knowing its key.

use serde::{Deserialize, Serialize};

use crate::model::{Model, Route, Settings};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Registration {
    pub name: String,
    pub model: Model,
    /// Opens only for the model's [destination](Model::destination).
    pub sealed_key: Option<String>,
    /// The key, masked.
    pub key_hint: Option<String>,
    pub is_disabled: bool,
    /// An operator stored it, so the project's own admins cannot change it.
    pub is_managed: bool,
    /// It is the default project's, and every project may use it.
    #[serde(default)]
    pub is_shared: bool,
}

impl Registration {
    /// A job's model that names this one, with all that the job may not say filled in.
    pub fn complete(&self, own: &Model) -> Model {
        let stored = self.model.clone();
        Model {
            temperature: own.temperature.or(stored.temperature),
            reasoning_effort: own.reasoning_effort.or(stored.reasoning_effort),
            max_output_tokens: own.max_output_tokens.or(stored.max_output_tokens),
            context_window: own.context_window.or(stored.context_window),
            timeout_seconds: own.timeout_seconds,
            retries: own.retries,
            batch: own.batch,
            deadline_is_final: own.deadline_is_final,
            extra_body: own.extra_body.clone().into_iter().chain(stored.extra_body).collect(),
            adaptations: own.adaptations.clone(),
            settings: Settings {
                registered: Some(self.name.clone()),
                max_wait_seconds: own.settings.max_wait_seconds,
                has_default_cap: own.settings.has_default_cap,
                ..stored.settings
            },
            ..stored
        }
    }
}

impl Model {
    /// Whether the model only names a registered model, which the coordinator has yet to look up.
    pub fn is_placeholder(&self) -> bool {
        self.settings.registered.is_some() && self.url.is_empty()
    }

    /// All that decides who receives its key. Stored keys are sealed for this very text, so it is
    /// spelled out here, where a new field of a route cannot change it unnoticed.
    pub fn destination(&self) -> String {
        let Route { proxy, ca_pem } = &self.settings.route;
        serde_json::json!([self.url, proxy, ca_pem]).to_string()
    }
}

/// Enough to tell two keys apart, and only of a key that can spare it.
pub fn mask(key: &str) -> String {
    let tail = key.get(key.len().saturating_sub(4)..).filter(|_| key.len() >= 20);
    format!("****{}", tail.unwrap_or_default())
}
