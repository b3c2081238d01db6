//! One task per bucket, which owns its line, and the handle through which a call talks to it.

use std::{
    collections::HashMap,
    sync::atomic::{AtomicU64, Ordering},
    time::Duration,
};

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::{
    sync::{mpsc, oneshot},
    time::{Instant, timeout_at},
};
use uuid::Uuid;

use super::{
    Demand, Settlement, Slot,
    line::{Call, Line},
};

/// A bucket forgets everything after this long without use, so no wait is longer.
pub const MEMORY: Duration = Duration::from_secs(30 * 60);

/// Decides when calls may start.
pub trait Bucket: Send + 'static {
    /// Learns from the feedback, admits whoever may go, and says when to ask again if nothing
    /// happens before.
    fn serve(
        &mut self,
        line: &mut Line,
        feedback: &[Feedback],
    ) -> impl Future<Output = Option<Instant>> + Send;
}

/// What a bucket learns from a call that it admitted.
#[derive(Clone, Copy)]
pub enum Feedback {
    Answered {
        estimate: u64,
        tokens: u64,
    },
    Throttled {
        wait: Duration,
    },
    /// An answered call gave up its slot.
    Freed {
        held: Duration,
    },
    /// The caller gave up before it saw that it was admitted.
    Unused {
        estimate: u64,
    },
}

enum Event {
    Join { call: Call, admitted: oneshot::Sender<()> },
    Settle { feedback: Feedback, done: oneshot::Sender<()> },
    Leave { call: Call, feedback: [Option<Feedback>; 2] },
    Wake { at: Instant },
}

/// The dispatchers of one limiter, started on first use.
#[derive(Default)]
pub struct Dispatchers {
    by_bucket: Mutex<HashMap<Uuid, mpsc::UnboundedSender<Event>>>,
    arrivals: AtomicU64,
}

impl Dispatchers {
    pub async fn admit<B: Bucket>(&self, demand: &Demand, open: impl Fn() -> B) -> Box<dyn Slot> {
        let call = Call {
            number: self.arrivals.fetch_add(1, Ordering::Relaxed),
            run: demand.run,
            limits: demand.limits,
            tokens: demand.tokens,
            arrived: Instant::now(),
        };
        // Goes round again only if an idle dispatcher retired just as the call arrived.
        loop {
            let events = self.dispatcher(demand.bucket, &open);
            let mut place = Place { call, events, stage: Stage::Waiting, untold: None };
            let (admitted, admission) = oneshot::channel();
            place.send(Event::Join { call, admitted });
            if admission.await.is_ok() {
                place.stage = Stage::Admitted { at: Instant::now(), answered: false };
                return Box::new(place);
            }
        }
    }

    /// Has a bucket's line served no later than `at`.
    pub fn wake(&self, bucket: Uuid, at: Instant) {
        if let Some(events) = self.by_bucket.lock().get(&bucket) {
            events.send(Event::Wake { at }).ok();
        }
    }

    pub fn wake_all(&self) {
        for events in self.by_bucket.lock().values() {
            events.send(Event::Wake { at: Instant::now() }).ok();
        }
    }

    fn dispatcher<B: Bucket>(
        &self,
        bucket: Uuid,
        open: impl Fn() -> B,
    ) -> mpsc::UnboundedSender<Event> {
        let mut by_bucket = self.by_bucket.lock();
        if let Some(events) = by_bucket.get(&bucket).filter(|events| !events.is_closed()) {
            return events.clone();
        }
        let (events, inbox) = mpsc::unbounded_channel();
        tokio::spawn(dispatch(open(), inbox));
        by_bucket.retain(|_, events| !events.is_closed());
        by_bucket.insert(bucket, events.clone());
        events
    }
}

/// Serves the line after each batch of events, and when the bucket asks for it.
async fn dispatch(mut bucket: impl Bucket, mut inbox: mpsc::UnboundedReceiver<Event>) {
    let mut line = Line::default();
    let mut events = Vec::new();
    let mut due = None;
    loop {
        let deadline = due.unwrap_or_else(|| Instant::now() + MEMORY);
        match timeout_at(deadline, inbox.recv_many(&mut events, usize::MAX)).await {
            Ok(0) => return,
            Err(_) if due.is_none() && line.limits().is_none() => return,
            Ok(_) | Err(_) => {}
        }

        let changed = events.iter().any(|event| !matches!(event, Event::Wake { .. }));
        let (mut learnt, mut settled) = (Vec::new(), Vec::new());
        for event in events.drain(..) {
            match event {
                Event::Join { call, admitted } => line.join(call, admitted),
                Event::Settle { feedback, done } => {
                    learnt.push(feedback);
                    settled.push(done);
                }
                Event::Leave { call, feedback } => {
                    if line.leave(&call) {
                        learnt.extend(feedback.into_iter().flatten());
                    }
                }
                Event::Wake { at } => due = due.into_iter().chain([at]).min(),
            }
        }
        if !changed && due.is_some_and(|due| due > Instant::now()) {
            continue;
        }

        let lapse = line.lapse(Instant::now());
        due = bucket.serve(&mut line, &learnt).await.into_iter().chain(lapse).min();
        for done in settled {
            done.send(()).ok();
        }
    }
}

/// A call's place in the line, which becomes its slot. Either is given up on drop.
struct Place {
    call: Call,
    events: mpsc::UnboundedSender<Event>,
    stage: Stage,
    /// What the bucket is to hear when the slot is freed.
    untold: Option<Feedback>,
}

enum Stage {
    Waiting,
    Admitted { at: Instant, answered: bool },
}

impl Place {
    fn send(&self, event: Event) {
        // A dispatcher that is gone has nothing to keep count of.
        self.events.send(event).ok();
    }
}

#[async_trait]
impl Slot for Place {
    async fn settle(&mut self, settlement: Settlement) {
        let feedback = match settlement {
            Settlement::Answered { tokens } => {
                if let Stage::Admitted { answered, .. } = &mut self.stage {
                    *answered = true;
                }
                Feedback::Answered { estimate: self.call.tokens, tokens }
            }
            Settlement::Throttled { wait } => Feedback::Throttled { wait: wait.min(MEMORY) },
        };
        // With no tokens to correct it can wait, which spares the call a round trip.
        if matches!(feedback, Feedback::Answered { .. }) && self.call.limits.tpm.is_none() {
            self.untold = Some(feedback);
            return;
        }
        let (done, applied) = oneshot::channel();
        self.send(Event::Settle { feedback, done });
        applied.await.ok();
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        let feedback = match self.stage {
            Stage::Waiting => Some(Feedback::Unused { estimate: self.call.tokens }),
            Stage::Admitted { at, answered: true } => Some(Feedback::Freed { held: at.elapsed() }),
            Stage::Admitted { answered: false, .. } => None,
        };
        self.send(Event::Leave { call: self.call, feedback: [self.untold, feedback] });
    }
}
