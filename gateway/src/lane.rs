//! One lane's answer to one row. It drives [`Version::next`] as a worker's cell does, with the same
//! models and the same cap, so the provider gets the request that was measured.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use async_trait::async_trait;
use lathe_domain::{
    bundle::Bundle,
    dataset::{MAX_NESTING, Row, depth, key},
    id::{ImageId, RunId},
    model::{
        Model,
        call::{Request, Tokens, Usage},
        cap::OutputCap,
        reply::{Flaw, Reply},
    },
    pool::{Index, Query},
    prompt::retrieval::{Neighbour, vote},
    route::{
        Deployment, Lane,
        record::{Answer, Fault, Output},
    },
    scoring::Scoring,
    text::{fold, shown},
    version::{Input, Step, Version},
};
use lathe_llm::{BudgetGuard, CallError, Client, Endpoint, ImageSource, Permission};
use lathe_telemetry::metrics::METRICS;
use parking_lot::Mutex;
use tokio::{
    sync::Notify,
    time::{Instant, sleep, sleep_until},
};
use tokio_util::sync::CancellationToken;

/// A live request that has waited so long for its limits is told to come back.
const MAX_QUEUE: Duration = Duration::from_secs(2);

type Failure = (Fault, String);

/// A version, with what takes time to make of it.
pub struct Loaded {
    pub version: Version,
    scoring: Scoring,
    index: Option<Index>,
    images: BTreeMap<ImageId, Vec<u8>>,
}

pub struct Runner {
    pub loaded: Arc<Loaded>,
    model: Target,
    embedder: Option<Target>,
    /// Somebody waits for its answers, so they go ahead of runs.
    is_live: bool,
}

struct Target {
    model: Model,
    /// It fails where this process lacks the model's key.
    endpoint: Result<Endpoint, String>,
}

pub struct Outcome {
    pub answer: Answer,
    pub output: Output,
    pub reply: Option<Reply>,
}

/// When a request came, and by when a lane must have answered it.
#[derive(Clone, Copy)]
pub struct Timing {
    pub arrived: Instant,
    pub deadline: Instant,
}

impl Loaded {
    pub fn new(bundle: Bundle) -> Self {
        let images =
            bundle.images_by_id().into_iter().map(|(id, bytes)| (id, bytes.into())).collect();
        let Bundle { version, pool, .. } = bundle;
        let index =
            version.prompt.retrieval.as_ref().map(|it| Index::new(it.pool.comparing.clone(), pool));
        Self { scoring: version.scoring(), version, index, images }
    }
}

#[async_trait]
impl ImageSource for Loaded {
    async fn image(&self, id: ImageId) -> Result<Vec<u8>, String> {
        self.images
            .get(&id)
            .cloned()
            .ok_or_else(|| "an image of the version's examples is missing".into())
    }
}

impl Runner {
    pub fn new(
        client: &Client,
        deployment: &Deployment,
        loaded: Arc<Loaded>,
        is_live: bool,
    ) -> Self {
        let run = if is_live { RunId::LIVE } else { RunId(deployment.version.0) };
        let target = |model: &Model| Target {
            model: model.clone(),
            endpoint: client.endpoint(model, run).map_err(|cause| cause.message),
        };
        Self {
            loaded,
            model: target(&deployment.model),
            embedder: deployment.embedder.as_ref().map(target),
            is_live,
        }
    }

    /// A call that is in flight at the deadline, or when the caller has `left`, is dropped and booked.
    pub async fn answer(
        &self,
        lane: Lane,
        row: &Row,
        timing: Timing,
        left: impl Future<Output = ()>,
    ) -> Outcome {
        let (usage, permission) =
            (Mutex::default(), Permission::new(CancellationToken::new(), timing.deadline));
        let result = tokio::select! {
            biased;
            result = self.run(row, &permission, &usage) => result,
            () = left => Err((Fault::HungUp, "the caller hung up".into())),
            () = sleep_until(timing.deadline) => Err(too_late()),
        };
        let mut outcome = match result {
            Ok(answered) => self.outcome(lane, timing, answered),
            Err(failure) => self.failure(lane, timing, failure),
        };
        outcome.answer.usage = usage.into_inner();
        outcome
    }

    pub fn failure(&self, lane: Lane, timing: Timing, (fault, message): Failure) -> Outcome {
        let answer = Answer { fault: Some(fault), ..self.blank(lane, timing) };
        Outcome {
            answer,
            output: Output { error: Some(message), ..Output::default() },
            reply: None,
        }
    }

    fn blank(&self, lane: Lane, timing: Timing) -> Answer {
        let (version, latency_ms) =
            (self.loaded.version.id, timing.arrived.elapsed().as_millis() as u32);
        Answer {
            lane,
            version,
            latency_ms,
            usage: Usage::default(),
            fault: None,
            class: None,
            is_outvoted: false,
        }
    }

    fn outcome(
        &self,
        lane: Lane,
        timing: Timing,
        Answered { reply, answer, neighbours }: Answered,
    ) -> Outcome {
        let scoring = &self.loaded.scoring;
        let graded = scoring.judgment.grade(answer.clone(), None, &scoring.classes);
        let decision = graded.decision.as_deref().map(fold);
        let class = decision.as_ref().and_then(|it| scoring.classes.get(it)).cloned();
        let is_outvoted = class.is_some()
            && vote(&neighbours)
                .is_some_and(|(favoured, _)| Some(fold(&shown(favoured))) != decision);
        let error = graded.flaw.map(|flaw| flaw.to_string());
        let output = Output {
            reply: Some(reply.text.clone()),
            // One record that is too deep to be read again would lose its whole batch of the log.
            answer: answer.ok().filter(|it| depth(it) <= MAX_NESTING),
            decision: graded.decision,
            error,
        };
        Outcome {
            answer: Answer { class, is_outvoted, ..self.blank(lane, timing) },
            output,
            reply: Some(reply),
        }
    }

    async fn run(
        &self,
        row: &Row,
        permission: &Permission,
        usage: &Mutex<Usage>,
    ) -> Result<Answered, Failure> {
        let Loaded { version, scoring, .. } = &*self.loaded;
        let neighbours = self.neighbours(row, permission, usage).await?;
        let (input, mut replies) =
            (Input { neighbours: &neighbours, ..version.input(scoring, row, 0) }, Vec::new());
        loop {
            match version.next(&input, &replies) {
                Step::Call(request) => {
                    let cap = OutputCap::of(
                        &self.model.model,
                        &request,
                        version.measurement.as_ref().is_some_and(|it| it.was_bounded),
                    );
                    let (mut reply, tokens) =
                        self.call(&self.model, &request, cap.first, permission, usage).await?;
                    if cap.second.is_some() && reply.has_run_out_thinking(tokens) {
                        (reply, _) =
                            self.call(&self.model, &request, cap.second, permission, usage).await?;
                    }
                    replies.push(reply);
                }
                Step::Answer(answer) => {
                    let voted = || Reply {
                        text: answer.iter().map(|it| version.prompt.reply_with(it, None)).collect(),
                        ..Reply::default()
                    };
                    return Ok(Answered {
                        reply: replies.pop().unwrap_or_else(voted),
                        answer,
                        neighbours,
                    });
                }
            }
        }
    }

    async fn neighbours(
        &self,
        row: &Row,
        permission: &Permission,
        usage: &Mutex<Usage>,
    ) -> Result<Vec<Neighbour>, Failure> {
        let Some((retrieval, index)) =
            self.loaded.version.prompt.retrieval.as_ref().zip(self.loaded.index.as_ref())
        else {
            return Ok(Vec::new());
        };
        let (comparing, mut embedding) = (&retrieval.pool.comparing, None);
        if let Some(embedder) = &self.embedder {
            let request = Request::to_embed([comparing.text(row)]);
            embedding =
                self.call(embedder, &request, None, permission, usage).await?.0.embeddings().pop();
        }
        let query =
            Query { row, group: key(row, &comparing.columns), embedding: embedding.as_ref() };
        index.nearest(&query, retrieval.k).map_err(|error| (Fault::Provider, error.to_string()))
    }

    async fn call(
        &self,
        target: &Target,
        request: &Request,
        cap: Option<u32>,
        permission: &Permission,
        usage: &Mutex<Usage>,
    ) -> Result<(Reply, Tokens), Failure> {
        let endpoint = target.endpoint.as_ref().map_err(|why| (Fault::Unavailable, why.clone()))?;
        let account = Account {
            model: &target.model,
            embeds: request.embeds,
            usage,
            open: Mutex::default(),
            was_admitted: false.into(),
            turned_away: Notify::new(),
        };
        let has_waited = async {
            tokio::select! {
                () = account.turned_away.notified() => {}
                () = async {
                    sleep(MAX_QUEUE).await;
                    if account.was_admitted.load(Relaxed) { std::future::pending().await }
                } => {}
            }
        };
        let exchange = tokio::select! {
            biased;
            exchange = endpoint.call(request, cap, permission, &*self.loaded, &account) => exchange,
            () = has_waited, if self.is_live => return Err((Fault::RateLimited, format!("{} is at its limit", target.model.name))),
        };
        match exchange.result {
            Ok(answer) => {
                account.settle(answer.tokens);
                Ok((answer.reply, answer.tokens))
            }
            // Some providers answer with an error where thinking has used up the cap.
            Err(CallError::Flawed(flaw @ Flaw::CutOff, _)) => {
                Ok((Reply { flaw: Some(flaw), ..Reply::default() }, Tokens::default()))
            }
            Err(CallError::Withdrawn | CallError::Dropped) => Err(too_late()),
            Err(CallError::Flawed(_, message) | CallError::Failed(message)) => {
                Err((Fault::Provider, message))
            }
            Err(CallError::Rejected(rejection)) => Err((Fault::Provider, rejection.message)),
            Err(CallError::Unanswered(cause) | CallError::Blocked(cause)) => {
                Err((Fault::Provider, cause.message))
            }
        }
    }
}

struct Answered {
    reply: Reply,
    answer: Result<serde_json::Value, Flaw>,
    neighbours: Vec<Neighbour>,
}

fn too_late() -> Failure {
    (Fault::Deadline, "the model gave no reply within the route's deadline".into())
}

/// Books one call's attempts. One that may have been charged for and brought no reply is booked at its
/// maximum, as in a run's ledger.
struct Account<'a> {
    model: &'a Model,
    embeds: bool,
    usage: &'a Mutex<Usage>,
    /// The most that the attempt in flight can take.
    open: Mutex<Option<Tokens>>,
    was_admitted: AtomicBool,
    turned_away: Notify,
}

impl Account<'_> {
    fn settle(&self, tokens: Tokens) {
        self.open.lock().take();
        self.book(tokens, false);
    }

    fn book(&self, tokens: Tokens, is_unanswered: bool) {
        let prices = self.model.settings.prices;
        let cost = prices.cost(tokens).or_else(|| prices.bound(tokens.input, tokens.output));
        METRICS.book(self.model, tokens, cost);
        // An embedder's tokens are far cheaper than the task model's, so only their cost is added.
        let shown = if self.embeds { Tokens::default() } else { tokens };
        *self.usage.lock() += Usage {
            calls: 1,
            reused: 0,
            input_tokens: shown.input,
            output_tokens: shown.output,
            cost: cost.unwrap_or(0),
            unpriced_calls: cost.is_none().into(),
            estimated_calls: tokens.estimated.into(),
            unanswered_calls: is_unanswered.into(),
        };
    }
}

#[async_trait]
impl BudgetGuard for Account<'_> {
    async fn reserve(&self, bound: Tokens) -> bool {
        self.was_admitted.store(true, Relaxed);
        *self.open.lock() = Some(bound);
        true
    }

    async fn lose(&self, may_be_charged: bool) {
        if let Some(bound) = self.open.lock().take().filter(|_| may_be_charged) {
            self.book(bound, true);
        }
    }

    async fn wait(&self, _: String) {
        self.turned_away.notify_one();
    }
}

impl Drop for Account<'_> {
    fn drop(&mut self) {
        if let Some(bound) = self.open.get_mut().take() {
            self.book(bound, true);
        }
    }
}
