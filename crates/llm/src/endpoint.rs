//! A call from admission to answer.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::Duration,
};

use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};
use futures::future::BoxFuture;
use lathe_domain::{
    dataset::image::{Image, media_type},
    id::{ImageId, RunId},
    model::{
        Model,
        call::{Request, Tokens},
        cap::ANSWER_TOKENS,
        provider::{Api, Provider},
        reply::Reply,
    },
    text::clip,
};
use parking_lot::Mutex;
use tokio::{sync::OwnedMutexGuard, time::Instant};
use uuid::Uuid;

use crate::{
    Permission, Rejection,
    fault::Fault,
    health::Health,
    http::Server,
    keys::Credentials,
    limiter::{Demand, Limiter, Settlement, Slot},
    protocol::{self, Draft, Inline, Protocol, prefix_to_write},
    residents::Residents,
    response::Response,
    retry::{CallError, Retries, Wait},
};

/// The most that any provider charges for one image.
const MAX_TOKENS_AN_IMAGE: u64 = 50_000;

/// A shorter hold-up is not worth telling the run's user of.
const NOTICEABLE_WAIT: Duration = Duration::from_secs(1);

/// A model, ready to be called on behalf of one run.
pub struct Endpoint {
    pub(crate) model: Model,
    /// How a message names it.
    pub(crate) title: String,
    /// Absent for a command.
    pub(crate) server: Option<Server>,
    pub(crate) credentials: Credentials,
    pub(crate) bucket: Uuid,
    pub(crate) run: RunId,
    pub(crate) created: Instant,
    pub(crate) limiter: Arc<dyn Limiter>,
    pub(crate) health: Arc<Health>,
    /// Set for a persistent command.
    pub(crate) residents: Option<Arc<Residents>>,
    /// The warnings, each with whether it has been taken.
    pub(crate) warnings: Mutex<BTreeMap<&'static str, bool>>,
}

/// Where stored images come from. They are fetched once a call has its slot, so that the many
/// calls which wait hold none.
#[async_trait]
pub trait ImageSource: Sync {
    async fn image(&self, id: ImageId) -> Result<Vec<u8>, String>;
}

/// Keeps the account of one call. Each attempt is reserved before it is sent, and each but the one
/// that is answered is then lost.
#[async_trait]
pub trait BudgetGuard: Sync {
    /// Waits for room for so many tokens. False if there will be none.
    async fn reserve(&self, bound: Tokens) -> bool;

    async fn lose(&self, may_be_charged: bool);

    /// Set while the call must not be sent, to what ends that.
    fn pause(&self) -> Option<BoxFuture<'_, ()>> {
        None
    }

    /// Hears why the call has to wait for its provider.
    async fn wait(&self, why: String);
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
    /// What a program says that it spent.
    pub cost: Option<u64>,
    pub latency: Duration,
}

impl Endpoint {
    /// `cap` is the cap on output tokens to send.
    pub async fn call(
        &self,
        request: &Request,
        cap: Option<u32>,
        permission: &Permission,
        image_source: &dyn ImageSource,
        budget: &dyn BudgetGuard,
    ) -> Exchange {
        // The cache can be read only once a first reply has begun. Until then every call would
        // pay to write it, so one attempt goes ahead alone. A live request cannot wait for that.
        let lead = match prefix_to_write(&self.model, request).filter(|_| self.run != RunId::LIVE) {
            Some(prefix) => permission.during(self.health.is_cached(prefix).lock_owned()).await,
            None => None,
        };
        let lead = lead.filter(|is_cached| !**is_cached);
        self.persist(request, cap, permission, image_source, budget, lead).await
    }

    /// The same, with a place of its own in the limiter's line, and so ahead of its run's rows.
    pub fn out_of_turn(self) -> Self {
        Self { run: self.run.child("out of turn"), ..self }
    }

    /// How a message names the model and its server.
    pub fn title(&self) -> &str {
        &self.title
    }

    /// What the run's user should know and has not been told through this endpoint.
    pub fn take_warnings(&self) -> Vec<String> {
        let mut warnings = self.warnings.lock();
        let news = warnings
            .iter_mut()
            .filter_map(|(text, taken)| (!std::mem::replace(taken, true)).then_some(text));
        news.map(|text| format!("{} {text}.", self.model.name)).collect()
    }

    /// Every attempt is admitted, and gives its slot back while it waits for the next.
    async fn persist(
        &self,
        request: &Request,
        cap: Option<u32>,
        permission: &Permission,
        image_source: &dyn ImageSource,
        budget: &dyn BudgetGuard,
        mut lead: Option<OwnedMutexGuard<bool>>,
    ) -> Exchange {
        let most = u64::from(cap.unwrap_or(0));
        let (bucket, run, limits) = (self.bucket, self.run, self.model.settings.limits);
        let demand = Demand { bucket, run, limits, tokens: request.estimated_tokens() + most };
        let withdrawn = Exchange { result: Err(CallError::Withdrawn), slot: None };
        let mut retries = Retries::new(&self.model, &self.title, &self.health, self.created);
        loop {
            let asked = Instant::now();
            let Some(mut slot) = permission.during(self.limiter.admit(&demand)).await else {
                return withdrawn;
            };
            if let Some(pause) = budget.pause() {
                drop(slot);
                permission.during(pause).await;
                continue;
            }
            self.observe_admission(asked.elapsed());
            let Some(images) = permission.during(inline_images(request, image_source)).await else {
                return withdrawn;
            };
            let draft = match images {
                Ok(images) => Draft { model: &self.model, request, cap, images },
                Err(error) => {
                    return Exchange { result: Err(CallError::Failed(error)), slot: None };
                }
            };
            // Boxed, so that the many calls which wait have no room set aside for it.
            let attempt = match Box::pin(self.paid_attempt(&draft, permission, budget)).await {
                Ok(attempt) => attempt,
                Err(error) => return Exchange { result: Err(error), slot: None },
            };
            // Kept through its retries, it would make one bad row look like an outage.
            if let Some(mut is_cached) = lead.take() {
                *is_cached = attempt.is_ok();
            }
            let fault = match attempt {
                Ok(answer) => {
                    let tokens = draft.protocol().counted(answer.tokens, most);
                    slot.settle(Settlement::Answered { tokens }).await;
                    self.health.succeeded();
                    self.note(&draft, answer.tokens);
                    return Exchange { result: Ok(answer), slot: Some(slot) };
                }
                Err(fault) => self.made_fit_to_show(fault),
            };
            let why = format!("{} turns calls away: {}", self.title, fault.message);
            let next = match Rejection::of(&fault, &draft) {
                Some(rejection) => Err(CallError::Rejected(rejection)),
                None => retries.next_attempt(fault),
            };
            let Wait { own, shared } = match next {
                Ok(wait) => wait,
                Err(error) => return Exchange { result: Err(error), slot: Some(slot) },
            };
            if let Some(wait) = shared {
                slot.settle(Settlement::Throttled { wait }).await;
            }
            drop(slot);
            if shared >= Some(NOTICEABLE_WAIT) {
                budget.wait(why).await;
            }
            if permission.during(tokio::time::sleep(own)).await.is_none() {
                return withdrawn;
            }
        }
    }

    /// The outer error is for an attempt that was not seen through.
    async fn paid_attempt(
        &self,
        draft: &Draft<'_>,
        permission: &Permission,
        budget: &dyn BudgetGuard,
    ) -> Result<Result<Answer, Fault>, CallError> {
        let body = match &draft.request.payload {
            Some(payload) => self.program_input(draft.request, payload),
            None => draft.body().to_string(),
        };
        if !budget.reserve(self.bound(draft, &body)).await {
            return Err(CallError::Withdrawn);
        }
        if !permission.holds() {
            budget.lose(false).await;
            return Err(CallError::Withdrawn);
        }
        let attempt = std::pin::pin!(self.attempt(draft, &body));
        let attempt = permission.unless_aborted(attempt);
        let attempt = match &self.residents {
            Some(residents) => residents.dismissed.run_until_cancelled(attempt).await.flatten(),
            None => attempt.await,
        };
        self.observe_attempt(attempt.as_ref());
        match &attempt {
            Some(Ok(_)) => {}
            Some(Err(fault)) => budget.lose(fault.is_uncertain).await,
            None => budget.lose(true).await,
        }
        attempt.ok_or(CallError::Dropped)
    }

    /// No tokeniser makes more than one token of a byte.
    pub(crate) fn bound(&self, draft: &Draft, body: &str) -> Tokens {
        let inline: usize = draft.images.values().map(|image| image.base64.len()).sum();
        let images = draft.request.images().count() as u64 * MAX_TOKENS_AN_IMAGE;
        Tokens {
            input: body.len().saturating_sub(inline) as u64 + images,
            output: if draft.request.embeds {
                0
            } else {
                draft.cap.unwrap_or(ANSWER_TOKENS).into()
            },
            estimated: true,
            ..Tokens::default()
        }
    }

    async fn attempt(&self, draft: &Draft<'_>, sent: &str) -> Result<Answer, Fault> {
        let (None, Some(server)) = (&self.model.program, &self.server) else {
            return Box::pin(self.run_program(draft.request, sent)).await;
        };
        let is_openai = self.model.provider != Provider::Anthropic;
        let server = match self.model.api_for(draft.request) {
            api @ (Api::Responses | Api::Embeddings) if is_openai => {
                &Server { url: api.beside(&server.url), ..server.clone() }
            }
            _ => server,
        };
        let started = Instant::now();
        let response = server.post(sent, self.timeout()).await?;
        let latency = started.elapsed();
        let (reply, tokens) = self.read(draft.protocol(), &response, sent)?;
        if draft.request.embeds && reply.embeddings().len() != draft.request.messages.len() {
            return Err(Fault::of_response(&response, sent));
        }
        let tokens = tokens.unwrap_or_else(|| protocol::estimated_tokens(draft.request, &reply));
        Ok(Answer { reply, tokens, cost: None, latency })
    }

    /// The reply to the body `sent`, with its tokens if the provider has counted them.
    pub(crate) fn read(
        &self,
        protocol: &dyn Protocol,
        response: &Response,
        sent: &str,
    ) -> Result<(Reply, Option<Tokens>), Fault> {
        let mut body = response.json();
        self.credentials.redact_reply(&mut body, sent);
        let reply = protocol.reply(&body).filter(|_| response.is_success());
        let mut reply = reply.ok_or_else(|| Fault::of_response(response, sent))?;
        reply.model =
            body["model"].as_str().filter(|name| !name.is_empty()).map(|name| clip(name, 200));
        let tokens = protocol.tokens(&body["usage"]);
        Ok((reply, tokens.filter(|used| used.is_believable() && used.input + used.output > 0)))
    }

    pub(crate) fn timeout(&self) -> Duration {
        Duration::from_secs(self.model.timeout_seconds.into())
    }

    /// Keeps what a successful call shows that its user would not expect.
    fn note(&self, draft: &Draft, tokens: Tokens) {
        let prices = self.model.settings.prices;
        let lacks_cache_price =
            prices.cost(Tokens::default()).is_some() && prices.cost(tokens).is_none();
        let findings = [
            (
                lacks_cache_price,
                "reports cached tokens, so the bill is unknown without cache_read_price and \
                 cache_write_price",
            ),
            (
                draft.leaves_schema_out(),
                "takes no schema with an open array or object, so the format is asked for in words",
            ),
            (
                self.model.lowered_effort().is_some(),
                "has no room to think under this max_output_tokens, so it is asked to think as \
                 little as it can; set reasoning_effort to choose",
            ),
        ];
        findings.into_iter().filter(|(holds, _)| *holds).for_each(|(_, text)| self.warn(text));
    }

    /// `text` follows the model's name.
    pub fn warn(&self, text: &'static str) {
        self.warnings.lock().entry(text).or_insert(false);
    }

    /// The key goes before the message is shortened, so that no part of it can be left.
    pub(crate) fn made_fit_to_show(&self, fault: Fault) -> Fault {
        Fault { message: clip(&self.credentials.redact(&fault.message), 600), ..fault }
    }
}

pub(crate) async fn inline_images(
    request: &Request,
    image_source: &dyn ImageSource,
) -> Result<HashMap<ImageId, Inline>, String> {
    let mut images = HashMap::new();
    for image in request.images() {
        if let Image::Stored(id) = image {
            let bytes = image_source.image(*id).await?;
            let media_type = media_type(&bytes).ok_or("a stored image is damaged")?;
            images.insert(*id, Inline { media_type, base64: BASE64_STANDARD.encode(bytes) });
        }
    }
    Ok(images)
}
