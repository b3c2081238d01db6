//! What a job may have a shared server's workers do, beside calling registered models.

use std::str::FromStr;

use lathe_domain::{
    invalid::Invalid,
    model::{
        Model,
        provider::{Api, http_url},
        registration::Registration,
    },
    run::Kind,
};
use url::Url;

use crate::job::{Job, method::Approach};

/// Allows nothing by default.
#[derive(Clone, Debug, Default)]
pub struct Policy {
    pub endpoints: Vec<Prefix>,
    pub keys: Vec<KeyGrant>,
    pub proxies: Vec<Prefix>,
    pub commands: bool,
}

/// An origin, and the paths at or below one of its own.
#[derive(Clone, Debug)]
pub struct Prefix(Url);

/// A worker's variable, and where its value may be sent.
#[derive(Clone, Debug)]
pub struct KeyGrant {
    variable: String,
    endpoint: Prefix,
}

impl Policy {
    pub fn check_job(&self, kind: Kind, job: &Job) -> Result<(), Invalid> {
        for (table, model) in job.models(kind) {
            if model.settings.registered.is_none() {
                self.check(model).map_err(|invalid| invalid.within(&table))?;
            }
        }
        for (index, method) in job.methods.iter().enumerate() {
            if kind == Kind::Comparison && matches!(method.approach, Approach::External(_)) {
                self.check_command().map_err(|it| it.within(&format!("method[{index}]")))?;
            }
        }
        Ok(())
    }

    /// `own` is the job's model that names it.
    pub fn check_registered(&self, own: &Model, it: &Registration) -> Result<(), Invalid> {
        if !it.is_managed {
            return self.check(&Model { batch: own.batch, ..it.model.clone() });
        }
        // It could choose a dearer tier or model, or have a gateway pass the key on.
        if own.extra_body.keys().any(|key| !it.model.extra_body.contains_key(key)) {
            let message =
                "this model is an operator's, who alone can add to its requests; remove it";
            return Err(Invalid::new("extra_body", message));
        }
        Ok(())
    }

    pub fn check(&self, model: &Model) -> Result<(), Invalid> {
        if model.program.as_ref().is_some_and(|program| !program.command.is_empty()) {
            return self.check_command();
        }
        let (url, settings) = (&model.url, &model.settings);
        let mut endpoints = self.endpoints.iter().chain(self.keys.iter().map(|it| &it.endpoint));
        if !endpoints.any(|allowed| allowed.covers(url)) {
            let field = if model.program.is_some() { "url" } else { "base_url" };
            return Err(refusal(field, &format!("calls to {url}"), "--allow-endpoints"));
        }
        let headers = settings.headers_env.values().map(|it| ("headers_env", it));
        let variables = settings.api_key_env.iter().map(|it| ("api_key_env", it)).chain(headers);
        for (field, variable) in variables {
            if !self.keys.iter().any(|it| it.variable == *variable && it.endpoint.covers(url)) {
                return Err(refusal(
                    field,
                    &format!("sending {variable} to {url}"),
                    "--allow-keys",
                ));
            }
            if settings.route.ca_pem.is_some() {
                let message =
                    "a worker's key goes only to a server that the worker trusts; remove this";
                return Err(Invalid::new("ca_file", message));
            }
        }
        if model.batch
            && let Ok(url) = Url::parse(url)
        {
            for path in ["batches", "files"] {
                let url = model.provider.resource(&url, &[path]).into();
                self.check(&Model { url, batch: false, ..model.clone() })?;
            }
        }
        match &settings.route.proxy {
            Some(proxy) if !self.proxies.iter().any(|allowed| allowed.covers(proxy)) => {
                Err(refusal("proxy", &format!("the proxy {proxy}"), "--allow-proxies"))
            }
            _ => Ok(()),
        }
    }

    /// Holds a model to chat if its URL is allowed and the Responses API beside it is not.
    pub fn confine_api(&self, model: &mut Model) {
        let Ok(url) = Url::parse(&model.url) else { return };
        let beside = Model { url: Api::Responses.beside(&url).into(), ..model.clone() };
        if self.check(&beside).is_err() {
            model.api.get_or_insert(Api::Chat);
        }
    }

    fn check_command(&self) -> Result<(), Invalid> {
        let message =
            "this server does not allow commands; its operator can, with --allow-commands";
        if self.commands { Ok(()) } else { Err(Invalid::new("command", message)) }
    }
}

fn refusal(field: &str, what: &str, flag: &str) -> Invalid {
    let message = format!(
        "this server does not allow {what}; use a registered model (`lathe model list`), or ask \
         its operator for {flag}"
    );
    Invalid::new(field, message)
}

impl Prefix {
    fn covers(&self, url: &str) -> bool {
        let Ok(url) = Url::parse(url) else { return false };
        let base = self.0.path().trim_end_matches('/');
        // A server may decode what is escaped, or drop a ";parameter", and then follow a "..".
        let is_below = |rest: &str| {
            (rest.is_empty() || rest.starts_with('/'))
                && (base.is_empty() || !rest.contains(['%', ';']))
        };
        url.origin() == self.0.origin() && url.path().strip_prefix(base).is_some_and(is_below)
    }
}

impl FromStr for Prefix {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        http_url(text).map(Self)
    }
}

impl FromStr for KeyGrant {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (variable, endpoint) = text.split_once('=').ok_or("write it as VARIABLE=URL")?;
        Ok(Self { variable: variable.trim().into(), endpoint: endpoint.parse()? })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_prefix_covers_its_own_origin_and_whole_segments_only() {
        let prefix: Prefix = "https://models.example/team/".parse().unwrap();
        for url in ["https://models.example/team", "https://MODELS.example:443/team/v1/chat"] {
            assert!(prefix.covers(url), "{url}");
        }
        for url in [
            "http://models.example/team/v1",
            "https://models.example:444/team/v1",
            "https://models.example.test/team/v1",
            "https://models.example/teams/v1",
            "https://models.example/team/../other",
            "https://models.example/team/..%2Fother",
            "",
        ] {
            assert!(!prefix.covers(url), "{url}");
        }
    }
}
