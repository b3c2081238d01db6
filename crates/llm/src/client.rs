//! What all of a worker's calls share: connections, keys, limits and what is known of each model.

use std::{collections::HashMap, sync::Arc, time::Duration};

use lathe_domain::{
    digest::Digest,
    id::RunId,
    model::Model,
    run::{Cause, Reason},
};
use parking_lot::Mutex;
use reqwest::{
    Url,
    header::{HeaderMap, HeaderName, HeaderValue},
};
use secrecy::ExposeSecret;
use tokio::{sync::watch, time::Instant};
use uuid::Uuid;

use crate::{
    Endpoint, Keys,
    health::Health,
    http::{Http, HttpTransport, MAX_BODY_BYTES, Server},
    keys::Credentials,
    limiter::{Limiter, Paced},
    protocol,
    residents::Residents,
};

const REVIEW: Duration = Duration::from_millis(100);

pub struct Client {
    http: Http,
    transport: Option<Arc<dyn HttpTransport>>,
    keys: Keys,
    limiter: Arc<dyn Limiter>,
    health: Mutex<HashMap<Uuid, Arc<Health>>>,
    residents: watch::Sender<HashMap<RunId, Arc<Residents>>>,
}

impl Client {
    pub fn new(limiter: Arc<dyn Limiter>, keys: Keys) -> Self {
        Self {
            http: Http::default(),
            transport: None,
            keys,
            limiter,
            health: Mutex::default(),
            residents: watch::Sender::default(),
        }
    }

    /// Gives every request to `transport`, and makes no connection.
    pub fn through(self, transport: Arc<dyn HttpTransport>) -> Self {
        Self { transport: Some(transport), ..self }
    }

    pub fn endpoint(&self, model: &Model, run: RunId) -> Result<Endpoint, Cause> {
        let misconfigured = |message: String| Cause::new(Reason::Configuration, message);
        let credentials = self.keys.credentials(model).map_err(|it| misconfigured(it.message))?;
        let server = match &model.program {
            Some(program) if !program.command.is_empty() => None,
            _ => Some(self.server(model, &credentials).map_err(misconfigured)?),
        };
        let title = match (&server, &model.program) {
            (Some(it), None) => {
                format!("{} at {}", model.name, it.url.origin().ascii_serialization())
            }
            _ => model.name.clone(),
        };
        // One project's limits, outages and refused requests must not change another's calls.
        let caller = &model.settings.caller;
        let served = || credentials.stamp(Digest::default().with(&model.url).with(&model.name));
        let own = served().with(&caller.project).uuid();
        let bucket = if caller.is_managed { served().uuid() } else { own };
        let mut health = self.health.lock();
        Ok(Endpoint {
            health: health.entry(own).or_default().clone(),
            limiter: match caller.pace {
                Some(pace) => Arc::new(Paced { limiter: self.limiter.clone(), pace }),
                None => self.limiter.clone(),
            },
            model: model.clone(),
            residents: model
                .program
                .as_ref()
                .filter(|it| it.is_persistent)
                .map(|_| self.residents(run)),
            warnings: Mutex::default(),
            title,
            server,
            credentials,
            bucket,
            created: Instant::now(),
            run,
        })
    }

    fn residents(&self, run: RunId) -> Arc<Residents> {
        let mut own = Arc::new(Residents::new());
        self.residents.send_modify(|all| own = all.entry(run).or_insert(own.clone()).clone());
        own
    }

    /// Ends the persistent commands of the runs that have no more use for them. Never returns.
    pub async fn review_residents(&self, is_wanted: impl Fn(RunId) -> bool) {
        let mut all = self.residents.subscribe();
        while all.wait_for(|all| !all.is_empty()).await.is_ok() {
            tokio::time::sleep(REVIEW).await;
            self.residents.send_modify(|all| all.retain(|&run, own| own.review(is_wanted(run))));
        }
    }

    fn server(&self, model: &Model, credentials: &Credentials) -> Result<Server, String> {
        let url = Url::parse(&model.url).map_err(|error| error.to_string())?;
        let transport = match &self.transport {
            Some(transport) => transport.clone(),
            None => Arc::new(self.http.client(&url, &model.settings.route)?),
        };
        Ok(Server {
            transport,
            url,
            headers: headers(model, credentials)?,
            max_bytes: MAX_BODY_BYTES,
        })
    }
}

/// The job's own come after the protocol's, so that it can choose a version or a beta.
fn headers(model: &Model, credentials: &Credentials) -> Result<HeaderMap, String> {
    let required = protocol::headers(
        model.provider,
        credentials.key.as_ref().map(ExposeSecret::expose_secret),
    );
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
