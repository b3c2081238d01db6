//! A provider's batch endpoints. Each line of a batch is answered by the provider's script.

mod wire;

use std::{collections::VecDeque, sync::Mutex};

use axum::http::HeaderMap;
use serde_json::Value;
use tokio::sync::watch;

pub(super) use self::wire::routes;
use super::{Shared, lock};

/// Marks a [`Request`](super::Request) that came in a batch.
pub(super) const HEADER: &str = "x-in-batch";

/// What goes wrong with one batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mishap {
    /// After so many lines.
    Expires(usize),
    /// With the number of the line that is at fault, if it is one. Only OpenAI does this.
    FailsValidation(Option<usize>),
    /// The batch is made, and its creation is answered with a gateway's error.
    LosesReply,
    /// The same error, for a batch that was never made.
    LosesRequest,
    /// Its last line is never run. The results come with a repeat, an unknown id and a torn line.
    Garbles,
    /// Once cancelled, it never gets further than cancelling.
    Lingers,
}

#[derive(Default)]
pub struct Batches {
    state: Mutex<State>,
    /// Whether an exchange hangs.
    hanging: watch::Sender<bool>,
}

#[derive(Default)]
struct State {
    files: Vec<String>,
    batches: Vec<Batch>,
    mishaps: VecDeque<Mishap>,
    is_held: bool,
    steps: usize,
    hangs_at: Option<usize>,
}

struct Batch {
    /// What each line would have been posted to.
    path: String,
    headers: HeaderMap,
    metadata: Value,
    /// Each line's id and body.
    lines: Vec<(String, Value)>,
    mishap: Option<Mishap>,
    is_cancelled: bool,
    /// Set once it has ended: the status and body of each line that was run.
    replies: Option<Vec<(u16, Value)>>,
}

impl Batches {
    /// One for each of the next batches.
    pub fn suffer(&self, mishaps: &[Mishap]) {
        lock(&self.state).mishaps.extend(mishaps);
    }

    /// Whether batches stay at work. One that is cancelled ends with half of its lines run.
    pub fn hold(&self, is_held: bool) {
        lock(&self.state).is_held = is_held;
    }

    /// An exchange is two steps: its arrival and its reply. This one never goes on.
    pub fn hang_at(&self, step: usize) {
        let mut state = lock(&self.state);
        state.hangs_at = Some(state.steps + step);
        self.hanging.send_replace(false);
    }

    pub async fn hangs(&self) {
        let mut hanging = self.hanging.subscribe();
        let hangs = tokio::time::timeout(crate::wait::PATIENCE, hanging.wait_for(|hangs| *hangs));
        hangs.await.expect("the step in time").expect("a sender");
    }

    pub fn steps(&self) -> usize {
        lock(&self.state).steps
    }

    /// The lines of each batch, the oldest first.
    pub fn sizes(&self) -> Vec<usize> {
        lock(&self.state).batches.iter().map(|batch| batch.lines.len()).collect()
    }

    pub fn cancelled(&self) -> usize {
        lock(&self.state).batches.iter().filter(|batch| batch.is_cancelled).count()
    }

    async fn step(&self) {
        let hangs = {
            let mut state = lock(&self.state);
            state.steps += 1;
            state.hangs_at == Some(state.steps)
        };
        if hangs {
            self.hanging.send_replace(true);
            std::future::pending().await
        }
    }
}

impl State {
    /// A batch is run, and charged for, whether or not anybody asks after it.
    fn work(&mut self, provider: &Shared) {
        let is_due = |batch: &&mut Batch| {
            let lingers = batch.mishap == Some(Mishap::Lingers);
            batch.replies.is_none() && if batch.is_cancelled { !lingers } else { !self.is_held }
        };
        for batch in self.batches.iter_mut().filter(is_due) {
            let lines = match batch.mishap {
                _ if batch.is_cancelled => batch.lines.len() / 2,
                Some(Mishap::Expires(lines)) => lines,
                Some(Mishap::FailsValidation(_)) => 0,
                Some(Mishap::Garbles) => batch.lines.len() - 1,
                _ => batch.lines.len(),
            };
            let run = |(_, body): &(String, Value)| {
                let (request, _) = provider.arrive(
                    batch.path.parse().expect("a path"),
                    batch.headers.clone(),
                    body.clone(),
                );
                let script = lock(&provider.script).clone();
                let (status, body) = script(&request).written(&request);
                (status.as_u16(), serde_json::from_str(&body).unwrap_or_default())
            };
            batch.replies = Some(batch.lines.iter().take(lines).map(run).collect());
        }
    }
}
