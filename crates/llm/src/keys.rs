//! Secrets. They are read here, in the process that sends them, and go nowhere else.

use std::collections::HashMap;

use lathe_domain::{digest::Digest, invalid::Invalid, model::Model};
use lathe_vault::{MASTER_KEY_VARIABLE, MasterKey};
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;

const BLANK: &str = "[key]";
const MIN_SECRET_BYTES: usize = 8;

/// The environment, and behind it the variables of a `.env` file.
#[derive(Clone, Default)]
pub struct Keys(HashMap<String, SecretString>);

/// What one model is sent to prove who calls.
pub struct Credentials {
    pub key: Option<SecretString>,
    pub headers: Vec<(String, SecretString)>,
    /// All of a command's environment, since it makes calls of its own.
    pub environment: Vec<(String, SecretString)>,
}

impl FromIterator<(String, String)> for Keys {
    fn from_iter<I: IntoIterator<Item = (String, String)>>(variables: I) -> Self {
        Self(variables.into_iter().map(|(name, value)| (name, value.into())).collect())
    }
}

impl Keys {
    pub fn credentials(&self, model: &Model) -> Result<Credentials, Invalid> {
        let key = model.settings.api_key_env.as_ref().map(|it| self.get("api_key_env", it));
        let key = key.or(model.settings.caller.sealed_key.as_ref().map(|it| self.open(model, it)));
        let headers = model.settings.headers_env.iter();
        let headers = headers.map(|(name, it)| Ok((name.clone(), self.get("headers_env", it)?)));
        let is_command = model.program.as_ref().is_some_and(|it| !it.command.is_empty());
        let environment = if is_command { self.environment() } else { Vec::new() };
        Ok(Credentials {
            key: key.transpose()?,
            headers: headers.collect::<Result<_, _>>()?,
            environment,
        })
    }

    fn open(&self, model: &Model, sealed: &str) -> Result<SecretString, Invalid> {
        let name = model.settings.registered.as_deref().unwrap_or_default();
        let unusable = |why| Invalid::new("registered", format!("the model \"{name}\": {why}"));
        let unset = |_| unusable(format!("the worker needs {MASTER_KEY_VARIABLE} to read its key"));
        let master = self.get("registered", MASTER_KEY_VARIABLE).map_err(unset)?;
        let key = MasterKey::new(master.expose_secret())
            .and_then(|master| master.open(sealed, &model.destination()));
        key.map_err(|error| unusable(error.to_string()))
    }

    /// Less our own variables, which hold the cluster's credentials.
    fn environment(&self) -> Vec<(String, SecretString)> {
        let exported = std::env::vars_os().filter_map(|(name, value)| {
            Some((name.into_string().ok()?, value.into_string().ok()?.into()))
        });
        self.0
            .clone()
            .into_iter()
            .chain(exported)
            .filter(|(name, _)| !name.starts_with("LATHE_"))
            .collect()
    }

    fn get(&self, field: &str, variable: &str) -> Result<SecretString, Invalid> {
        let exported = std::env::var(variable).ok().filter(|value| !value.trim().is_empty());
        let value = exported.as_deref().or(self.0.get(variable).map(ExposeSecret::expose_secret));
        let fault = match value.unwrap_or_default().trim() {
            "" => {
                "is not set; export the key in it, or put it in a .env file beside the job. With \
                 a server, export it for the workers"
            }
            key if key.bytes().all(|byte| (b' '..=b'~').contains(&byte)) => return Ok(key.into()),
            _ => "holds more than a key; give the key alone",
        };
        Err(Invalid::new(field, format!("the variable {variable} {fault}")))
    }
}

impl Credentials {
    /// Adds them to a digest, so that calls under one key can share its limits.
    pub fn stamp(&self, digest: Digest) -> Digest {
        self.secrets().fold(digest, Digest::with)
    }

    /// Providers quote the key that they refuse.
    pub fn redact(&self, text: &str) -> String {
        self.quotable().fold(text.into(), |text: String, secret| text.replace(secret, BLANK))
    }

    /// A gateway may quote the key under a status of 200, and an agent may print it. But a reply
    /// is scored, so ordinary words must stay: a stand-in key such as `none` is too short to be
    /// blanked, and nothing is that the request, as it was `sent`, held itself.
    pub fn redact_reply(&self, reply: &mut Value, sent: &str) {
        match reply {
            Value::String(text) => {
                for secret in self.quotable().filter(|secret| secret.len() >= MIN_SECRET_BYTES) {
                    if text.contains(secret) && !sent.contains(secret) {
                        *text = text.replace(secret, BLANK);
                    }
                }
            }
            Value::Array(items) => items.iter_mut().for_each(|it| self.redact_reply(it, sent)),
            Value::Object(members) => {
                members.values_mut().for_each(|it| self.redact_reply(it, sent))
            }
            _ => {}
        }
    }

    fn quotable(&self) -> impl Iterator<Item = &str> {
        // A header's value may be "Bearer KEY", and be quoted without its first word.
        let secrets = self.secrets().filter_map(|secret| secret.rsplit(' ').next());
        let is_secret = |(name, value): &&(String, SecretString)| {
            let name = name.to_uppercase();
            ["KEY", "TOKEN", "SECRET", "PASSWORD"].iter().any(|word| name.contains(word))
                && value.expose_secret().len() >= MIN_SECRET_BYTES
        };
        secrets.chain(self.environment.iter().filter(is_secret).map(|it| it.1.expose_secret()))
    }

    fn secrets(&self) -> impl Iterator<Item = &str> {
        self.key
            .iter()
            .chain(self.headers.iter().map(|(_, value)| value))
            .map(ExposeSecret::expose_secret)
    }
}
