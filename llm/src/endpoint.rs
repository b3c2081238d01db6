//! A call from admission to answer.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, Mutex, PoisonError},
    time::{Duration, Instant},
};

use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};
use lathe_domain::{
    call::{Request, Tokens},
    id::{ImageId, RunId},
    image::{Image, media_type},
    model::Model,
    reply::Reply,
    text::clip,
};
use reqwest::{Url, header::HeaderMap};
use serde_json::Value;
use uuid::Uuid;

use crate::{
    Permission,
    fault::{Fault, Kind},
    health::Health,
    http,
    keys::Credentials,
    limiter::{Demand, Limiter, Settlement, Slot},
    protocol::{self, Draft, Inline, Protocol, Quirks, cached_prefix},
    retry::{CallError, LONGEST_WAIT, Trial},
};

/// A model, ready to be called on behalf of one run.
pub struct Endpoint {
    pub(crate) model: Model,
    pub(crate) url: Url,
    pub(crate) credentials: Credentials,
    pub(crate) headers: HeaderMap,
    pub(crate) bucket: Uuid,
    pub(crate) run: RunId,
    pub(crate) http: reqwest::Client,
    pub(crate) limiter: Arc<dyn Limiter>,
    pub(crate) health: Arc<Health>,
    /// Each with whether it has been taken.
    pub(crate) warnings: Mutex<BTreeMap<&'static str, bool>>,
}

/// Where stored images come from. They are fetched once a call has its slot, so that the many
/// calls which wait hold none.
#[async_trait]
pub trait Gallery: Sync {
    async fn image(&self, id: ImageId) -> Result<Vec<u8>, String>;
}

/// How a call ended. Hold it until that is committed: its slot is what bounds the calls that a
/// crash can repeat.
pub struct Exchange {
    pub result: Result<Answer, CallError>,
    pub slot: Option<Box<dyn Slot>>,
}

pub struct Answer {
    pub reply: Reply,
    pub tokens: Tokens,
    pub latency: Duration,
}

impl Endpoint {
    pub async fn call(
        &self,
        request: &Request,
        permission: &Permission,
        gallery: &dyn Gallery,
    ) -> Exchange {
        let call = || self.persist(request, permission, gallery);
        // The cache can be read only once a first reply has begun. Until then every call would
        // pay to write it, so one goes ahead alone.
        let prefix =
            self.protocol().charges_for_caching().then(|| cached_prefix(&self.model, request));
        if let Some(is_cached) = prefix.flatten().map(|prefix| self.health.is_cached(prefix))
            && let Some(mut is_cached) = permission.during(is_cached.lock()).await
            && !*is_cached
        {
            let first = call().await;
            *is_cached = first.result.is_ok();
            return first;
        }
        call().await
    }

    /// What the run's user should know and has not been told through this endpoint.
    pub fn take_warnings(&self) -> Vec<String> {
        let mut warnings = self.warnings.lock().unwrap_or_else(PoisonError::into_inner);
        let news = warnings
            .iter_mut()
            .filter_map(|(text, taken)| (!std::mem::replace(taken, true)).then_some(text));
        news.map(|text| format!("{} {text}.", self.model.name)).collect()
    }

    /// Every attempt is admitted, and gives its slot back while it waits for the next.
    async fn persist(
        &self,
        request: &Request,
        permission: &Permission,
        gallery: &dyn Gallery,
    ) -> Exchange {
        let cap = u64::from(self.protocol().output_cap(&self.model, request).unwrap_or(0));
        let (bucket, run, limits) = (self.bucket, self.run, self.model.settings.limits);
        let demand = Demand { bucket, run, limits, tokens: request.estimated_tokens() + cap };
        let withdrawn = Exchange { result: Err(CallError::Withdrawn), slot: None };
        let mut trial = Trial::new(&self.model, &self.url, &self.health);
        loop {
            let Some(mut slot) = permission.during(self.limiter.admit(&demand)).await else {
                return withdrawn;
            };
            let Some(images) = permission.during(inline_images(request, gallery)).await else {
                return withdrawn;
            };
            let quirks = self.health.quirks(request);
            let attempt = match images {
                Ok(images) => {
                    self.attempt(&Draft { model: &self.model, request, quirks, images }).await
                }
                Err(message) => Err(Fault::new(Kind::Rejected, message)),
            };
            slot.settle(self.settlement(&attempt, cap)).await;
            let next = match attempt {
                Ok(answer) => {
                    self.health.succeeded();
                    self.note(request, quirks, answer.tokens);
                    return Exchange { result: Ok(answer), slot: Some(slot) };
                }
                Err(fault) => match quirks.diagnose(&self.model, request, &fault) {
                    Some(quirk) => {
                        self.health.learn(request, quirk);
                        Ok(Duration::ZERO)
                    }
                    None => trial.next_attempt(self.made_fit_to_show(fault)),
                },
            };
            match next {
                Ok(wait) => {
                    drop(slot);
                    if permission.during(tokio::time::sleep(wait)).await.is_none() {
                        return withdrawn;
                    }
                }
                Err(error) => return Exchange { result: Err(error), slot: Some(slot) },
            }
        }
    }

    async fn attempt(&self, draft: &Draft<'_>) -> Result<Answer, Fault> {
        let post = self
            .http
            .post(self.url.clone())
            .headers(self.headers.clone())
            .body(draft.body().to_string());
        let started = Instant::now();
        let response =
            http::send(post, Duration::from_secs(self.model.timeout_seconds.into())).await?;
        let latency = started.elapsed();

        let is_success = (200..300).contains(&response.status);
        let body: Value = serde_json::from_slice(&response.body).unwrap_or_default();
        let Some(reply) = self.protocol().reply(&body).filter(|_| is_success) else {
            return Err(Fault::of_response(response.status, &response.headers, &response.body));
        };
        let reported =
            self.protocol().tokens(&body["usage"]).filter(|it| it.input > 0 || it.output > 0);
        let tokens = reported.unwrap_or_else(|| protocol::estimated_tokens(draft.request, &reply));
        Ok(Answer { reply, tokens, latency })
    }

    fn settlement(&self, attempt: &Result<Answer, Fault>, cap: u64) -> Settlement {
        match attempt {
            Ok(answer) => {
                Settlement::Answered { tokens: self.protocol().counted(answer.tokens, cap) }
            }
            Err(Fault { kind: Kind::Throttled, wait, .. }) => {
                Settlement::Throttled { wait: wait.filter(|wait| *wait <= LONGEST_WAIT) }
            }
            Err(_) => Settlement::Failed,
        }
    }

    /// Keeps what a successful call shows that its user would not expect.
    fn note(&self, request: &Request, quirks: Quirks, tokens: Tokens) {
        let prices = self.model.settings.prices;
        let lacks_cache_price =
            prices.cost(Tokens::default()).is_some() && prices.cost(tokens).is_none();
        let findings = [
            (
                lacks_cache_price,
                "reports cached tokens, so the cost is unknown without cache_read_price and cache_write_price",
            ),
            (
                was_cut(request, tokens),
                "reports far fewer input tokens than were sent, so its server may be cutting long prompts without saying so; give it a larger context window",
            ),
        ];
        let findings = findings.into_iter().filter_map(|(holds, text)| holds.then_some(text));
        for text in quirks.iter().map(|quirk| quirk.notice()).chain(findings) {
            self.warnings
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .entry(text)
                .or_insert(false);
        }
    }

    /// The key goes before the message is shortened, so that no part of it can be left.
    fn made_fit_to_show(&self, fault: Fault) -> Fault {
        Fault { message: clip(&self.credentials.redact(&fault.message), 600), ..fault }
    }

    fn protocol(&self) -> &'static dyn Protocol {
        protocol::of(self.model.provider)
    }
}

async fn inline_images(
    request: &Request,
    gallery: &dyn Gallery,
) -> Result<HashMap<ImageId, Inline>, String> {
    let mut images = HashMap::new();
    for image in request.images() {
        if let Image::Stored(id) = image {
            let bytes = gallery.image(*id).await?;
            let media_type = media_type(&bytes).ok_or("a stored image is damaged")?;
            images.insert(*id, Inline { media_type, base64: BASE64_STANDARD.encode(bytes) });
        }
    }
    Ok(images)
}

/// Estimates are rough, so it takes either half the prompt gone, or a count that stops at the
/// size of a usual window.
fn was_cut(request: &Request, tokens: Tokens) -> bool {
    let sent = request.estimated_tokens();
    let window = tokens.input.checked_next_power_of_two().unwrap_or(u64::MAX);
    let fills_a_window = window >= 1_024 && window - tokens.input <= window / 100;
    request.images().next().is_none()
        && sent > tokens.input.saturating_add(256)
        && (sent > 2 * tokens.input || fills_a_window)
}
