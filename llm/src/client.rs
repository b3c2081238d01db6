//! What all of a worker's calls share: connections, keys, limits and what is known of each model.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, PoisonError},
};

use lathe_domain::{
    digest::Digest,
    id::RunId,
    model::Model,
    run::{Cause, Reason},
};
use reqwest::{
    Url,
    header::{HeaderMap, HeaderName, HeaderValue},
};
use secrecy::ExposeSecret;
use uuid::Uuid;

use crate::{
    Endpoint, Keys, health::Health, http::Http, keys::Credentials, limiter::Limiter, protocol,
};

pub struct Client {
    http: Http,
    keys: Keys,
    limiter: Arc<dyn Limiter>,
    health: Mutex<HashMap<Uuid, Arc<Health>>>,
}

impl Client {
    pub fn new(limiter: Arc<dyn Limiter>, keys: Keys) -> Self {
        Self { http: Http::default(), keys, limiter, health: Mutex::default() }
    }

    pub fn endpoint(&self, model: &Model, run: RunId) -> Result<Endpoint, Cause> {
        let misconfigured = |message: String| Cause::new(Reason::Configuration, message);
        let credentials = self.keys.credentials(model).map_err(|it| misconfigured(it.message))?;
        let url = Url::parse(&model.url).map_err(|error| misconfigured(error.to_string()))?;
        let bucket = credentials.stamp(Digest::default().with(&model.url).with(&model.name)).uuid();
        let mut health = self.health.lock().unwrap_or_else(PoisonError::into_inner);
        Ok(Endpoint {
            http: self.http.client(&url, &model.settings.route).map_err(misconfigured)?,
            headers: headers(model, &credentials).map_err(misconfigured)?,
            health: health.entry(bucket).or_default().clone(),
            limiter: self.limiter.clone(),
            model: model.clone(),
            warnings: Mutex::default(),
            url,
            credentials,
            bucket,
            run,
        })
    }
}

/// The job's own come after the protocol's, so that it can choose a version or a beta.
fn headers(model: &Model, credentials: &Credentials) -> Result<HeaderMap, String> {
    let required = protocol::of(model.provider)
        .headers(credentials.key.as_ref().map(ExposeSecret::expose_secret));
    let required = required.iter().map(|(name, value)| (*name, value.as_str()));
    let plain = model.headers.iter().map(|(name, value)| (name.as_str(), value.as_str()));
    let secret =
        credentials.headers.iter().map(|(name, value)| (name.as_str(), value.expose_secret()));

    let mut headers = HeaderMap::new();
    for (name, value) in [("content-type", "application/json")]
        .into_iter()
        .chain(required)
        .chain(plain)
        .chain(secret)
    {
        let (Ok(header), Ok(mut value)) =
            (HeaderName::try_from(name), HeaderValue::try_from(value))
        else {
            return Err(format!("the header \"{name}\" cannot be sent as it is written"));
        };
        value.set_sensitive(true);
        headers.insert(header, value);
    }
    Ok(headers)
}
