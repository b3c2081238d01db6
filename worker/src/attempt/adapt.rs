//! What follows when a server rejects a request: its row fails, the model is adapted, or the run
//! stops.
//!
//! An error's words never decide that. They only suggest a [probe](Request::probe): the same
//! request with its text replaced. If the probe is answered, the row was at fault. If it is rejected
//! too, it is sent again with each adaptation that might help, and the first that is answered goes
//! to the coordinator. A rejected request costs nothing, so all this pays for one short call.

use std::{
    collections::{HashMap, VecDeque},
    sync::{
        OnceLock,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
};

use futures::{FutureExt, future::BoxFuture};
use lathe_domain::{
    id::Fingerprint,
    model::{
        adaptation::{Adaptation, AdaptationProposal, Adaptations},
        call::Request,
    },
    run::{Cause, Reason},
};
use lathe_llm::{CallError, Rejection, limiter::Slot};
use serde_json::Value;
use tokio::sync::{Mutex, OnceCell};

use super::{Attempt, StepError, truncation::Window};

/// So many rejections in a row earn a probe, although none of them names a parameter.
const SUSPICIOUS: u32 = 4;
/// So many rejections stop a run that has scored nothing, although its probe is answered. Its rows
/// then have something in common that the model does not take, such as images.
const HOPELESS: u32 = 100;
const MAX_PROBES: usize = 12;

/// What a worker's tasks know of one model in one role of a tree.
#[derive(Default)]
pub struct Adapter {
    /// Since the last reply.
    rejections: AtomicU32,
    /// By the probe's fingerprint. The lock is held while a probe is out, so only one is.
    findings: Mutex<HashMap<Fingerprint, Finding>>,
    /// What the coordinator has settled on, once this worker has had a reply to score.
    settled: OnceCell<Adaptations>,
    /// What the model has been adapted to since. Its tasks need not be rejected again to hear that.
    pub successor: OnceLock<Adaptations>,
    pub window: Window,
}

impl Adapter {
    /// Set while a probe is out, to what waits for its finding. Rows that were sent meanwhile would
    /// most likely be rejected too.
    pub fn probing(&self) -> Option<BoxFuture<'_, ()>> {
        let is_out = self.rejections.load(Relaxed) > 0 && self.findings.try_lock().is_err();
        is_out.then(|| self.findings.lock().map(drop).boxed())
    }
}

#[derive(Clone)]
enum Finding {
    /// Only this request fails: its row is at fault, or a candidate's own schema.
    RequestsFault,
    Adapted(Adaptations),
    /// No request can succeed until someone has seen to the cause.
    Blocked(Cause),
}

impl Attempt<'_> {
    /// Is called before a reply is used. The first to be scored in a tree settles the adaptations
    /// that it came with, and a reply that came with others is not scored.
    pub async fn accept_reply(&self, schema: Option<&Value>) -> Result<(), StepError> {
        self.adapter.rejections.store(0, Relaxed);
        if !self.is_scored || self.settled.contains(&self.account.role) {
            return Ok(());
        }
        let own = &self.model.adaptations;
        let propose = || Box::pin(self.propose(own.clone(), schema));
        let settled = self.adapter.settled.get_or_try_init(propose).await?;
        match settled.that_change_replies() == own.that_change_replies() {
            true => Ok(()),
            false => Err(self.outdated(settled.clone())),
        }
    }

    /// Finds out whether a rejection is the row's fault, and returns `Ok` if so.
    ///
    /// A row's text must not decide how other rows are asked, so the rejection is only a reason to
    /// send a probe: the same request with no row in it. If the probe is answered, the row alone
    /// fails. If it is answered only after an adaptation, such as leaving out the temperature, the
    /// step starts again with that. If nothing helps, the run stops. One probe serves every call
    /// that waits for it, and they give up their `slot` meanwhile, or the probe could find none
    /// free.
    pub async fn examine(
        &self,
        rejection: &Rejection,
        request: &Request,
        slot: &mut Option<Box<dyn Slot>>,
    ) -> Result<(), StepError> {
        let adapter = &self.adapter;
        let streak = adapter.rejections.fetch_add(1, Relaxed) + 1;
        if !rejection.is_about_parameters && streak < SUSPICIOUS {
            return Ok(());
        }
        let mut findings = match adapter.findings.try_lock() {
            Ok(findings) => findings,
            Err(_) => {
                *slot = None;
                adapter.findings.lock().await
            }
        };
        let probe = request.probe();
        let name = probe.fingerprint(&self.model);
        let finding = match findings.get(&name) {
            // The server may have changed since it last answered one.
            Some(Finding::RequestsFault) if streak == SUSPICIOUS => None,
            known => known.cloned(),
        };
        let finding = match finding {
            Some(finding) => finding,
            None => {
                *slot = None;
                self.investigate(&probe).await?
            }
        };
        findings.insert(name, finding.clone());

        let has_scored = self.settled.contains(&self.account.role) || adapter.settled.initialized();
        match finding {
            Finding::RequestsFault if streak >= HOPELESS && self.is_scored && !has_scored => {
                let advice = format!("it has rejected {streak} rows and answered none");
                Err(self.halt(&self.misconfigured(&rejection.message, &advice)).await)
            }
            Finding::RequestsFault => Ok(()),
            Finding::Adapted(adaptations) => Err(self.outdated(adaptations)),
            Finding::Blocked(cause) => Err(self.halt(&cause).await),
        }
    }

    /// Searches breadth first, so that the fewest adaptations that will do are found.
    async fn investigate(&self, probe: &Request) -> Result<Finding, StepError> {
        let own = &self.model.adaptations;
        let (mut due, mut tried) = (VecDeque::from([own.clone()]), Vec::new());
        let (mut first_objection, mut last_objection) = (None::<String>, String::new());
        while let Some(adaptations) = due.pop_front().filter(|_| tried.len() < MAX_PROBES) {
            if tried.contains(&adaptations) {
                continue;
            }
            let (role, model) =
                (self.account.role.clone(), self.model.adapted(adaptations.clone()));
            let mut prober = self.with(role, &model).await?;
            prober.endpoint = prober.endpoint.out_of_turn();
            match (prober.send_probe(probe).await?, &first_objection) {
                (Ok(_) | Err(CallError::Flawed(..)), None) => return Ok(Finding::RequestsFault),
                (Ok(_) | Err(CallError::Flawed(..)), Some(objection)) => {
                    return self.adopt(adaptations, probe, objection).await;
                }
                (Err(CallError::Rejected(Rejection { message, remedies, .. })), _) => {
                    due.extend(remedies.into_iter().map(|remedy| adaptations.with(remedy)));
                    first_objection.get_or_insert_with(|| message.clone());
                    last_objection = message;
                }
                // A server that has no Responses API answers 404.
                (Err(CallError::Blocked(cause)), Some(_))
                    if cause.reason == Reason::Configuration => {}
                (Err(CallError::Blocked(cause) | CallError::Unanswered(cause)), _) => {
                    return Ok(Finding::Blocked(cause));
                }
                (Err(CallError::Failed(_)), _) => return Ok(Finding::RequestsFault),
                (Err(CallError::Withdrawn | CallError::Dropped), _) => {
                    return Err(StepError::Released);
                }
            }
            tried.push(adaptations);
        }
        let advice = "it rejects that whatever the row; change the model's settings in the job";
        Ok(Finding::Blocked(self.misconfigured(&last_objection, advice)))
    }

    async fn adopt(
        &self,
        wanted: Adaptations,
        probe: &Request,
        objection: &str,
    ) -> Result<Finding, StepError> {
        let settled = self.propose(wanted.clone(), probe.schema.as_ref()).await?;
        let is_about_schema = |adaptation| {
            settled.has(adaptation)
                || matches!(adaptation, Adaptation::NoSchema | Adaptation::NoJsonMode)
        };
        Ok(if settled != self.model.adaptations {
            Finding::Adapted(settled)
        } else if wanted.iter().all(is_about_schema) {
            Finding::RequestsFault
        } else {
            let advice = "it took that for the rows that are scored so far; give the job again \
                          with --fresh, so that every row is asked in the same way";
            Finding::Blocked(self.misconfigured(objection, advice))
        })
    }

    async fn propose(
        &self,
        adaptations: Adaptations,
        schema: Option<&Value>,
    ) -> Result<Adaptations, StepError> {
        let proposal = AdaptationProposal {
            root: self.root,
            role: self.account.role.clone(),
            is_scored: self.is_scored,
            model: self.model.name.clone(),
            key: self.model.adaptation_key(schema),
            adaptations,
        };
        Ok(self.shared.coordinator.settle(&proposal).await?)
    }

    /// A slice is handed back at once, to be claimed again with the adapted model.
    fn outdated(&self, adaptations: Adaptations) -> StepError {
        self.adapter.successor.get_or_init(|| adaptations.clone());
        if self.is_scored {
            self.hold.permission.revoke();
        }
        StepError::Adapted(adaptations)
    }

    fn misconfigured(&self, objection: &str, advice: &str) -> Cause {
        Cause::new(
            Reason::Configuration,
            format!("{}: {objection} ({advice})", self.endpoint.title()),
        )
    }
}
