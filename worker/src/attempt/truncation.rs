//! Catching a server that cuts a long prompt to fit its window, and answers as if it had read all.
//!
//! Its count of input tokens is the only sign, and a low count proves nothing: some text takes few
//! tokens, and some servers leave out what they had cached. So a low count earns one more call, with
//! the same request behind some new text. No cache holds that, and if the count does not grow by it,
//! the server is cutting.

use futures::{FutureExt, future::BoxFuture};
use lathe_domain::{
    model::call::{Message, Request, Tokens},
    run::{Cause, Reason},
    text::number,
};
use lathe_llm::limiter::Slot;
use tokio::sync::Mutex;
use uuid::Uuid;

use super::{Attempt, StepError};

/// No window is smaller.
const SMALLEST_WINDOW: u64 = 128;
const FILLER: &str = "Pay no heed to it. ";
/// The fewest tokens that any tokenizer makes of it.
const FILLER_TOKENS: u64 = 4;

/// What a worker has found out about one model's window. It is locked while a probe is out.
#[derive(Default)]
pub struct Window(Mutex<Finding>);

impl Window {
    /// Set while a probe is out, to what waits for its finding. Replies that were bought meanwhile
    /// might be of no use.
    pub fn probing(&self) -> Option<BoxFuture<'_, ()>> {
        self.0.try_lock().is_err().then(|| self.0.lock().map(drop).boxed())
    }
}

#[derive(Default)]
struct Finding {
    /// Requests of up to so many estimated tokens have been read whole.
    read_whole: u64,
    is_cutting: bool,
}

/// Whether a count is too low for its request, or stops just at a usual window.
pub fn looks_cut(request: &Request, counted: Tokens) -> bool {
    let (sent, input) = (sent(request), counted.input);
    !counted.estimated
        && request.payload.is_none()
        && !request.embeds
        && request.images().next().is_none()
        && input >= SMALLEST_WINDOW
        && (4 * input < 3 * sent || fills_a_window(input) && sent > input)
}

/// The estimated tokens of its messages. Servers count tools in too many ways to go by those.
fn sent(request: &Request) -> u64 {
    request.messages.iter().map(Message::estimated_tokens).sum()
}

fn fills_a_window(input: u64) -> bool {
    let window = input.checked_next_power_of_two().unwrap_or(u64::MAX);
    window >= 1_024 && window - input <= window / 100
}

impl Attempt<'_> {
    /// Returns why the run must stop, if a request that [looks cut](looks_cut) was. Its `slot` is
    /// given up, since a probe may need that.
    pub async fn check_window(
        &self,
        request: &Request,
        counted: u64,
        slot: &mut Option<Box<dyn Slot>>,
    ) -> Result<Option<Cause>, StepError> {
        let (window, sent) = (&self.adapter.window.0, sent(request));
        if window.try_lock().is_ok_and(|finding| sent <= finding.read_whole) {
            return Ok(None);
        }
        *slot = None;
        let mut finding = window.lock().await;
        if sent > finding.read_whole && !finding.is_cutting {
            let padding = (counted / 8).max(SMALLEST_WINDOW);
            let padded = padded(request, padding);
            let has_no_room = |grown: u64| {
                let was_cached = grown > counted + 3 * padding;
                grown < counted + padding / 4 || was_cached && fills_a_window(grown) && sent > grown
            };
            // A server that makes its counts up gives a short request the same.
            finding.is_cutting = self.count(&padded).await?.is_some_and(has_no_room)
                && self.count(&request.shortest_probe()).await?.is_none_or(|least| least < counted);
            if !finding.is_cutting {
                finding.read_whole = self::sent(&padded);
            }
        }
        Ok((sent > finding.read_whole).then(|| {
            let message = format!(
                "{} read only {} tokens of a prompt of about {}, and cut the rest without saying \
                 so. Give the server a larger context window (for Ollama, OLLAMA_CONTEXT_LENGTH), \
                 and resume",
                self.endpoint.title(),
                number(counted),
                number(sent),
            );
            Cause::new(Reason::Configuration, message)
        }))
    }

    /// The server's count of a probe's input, unless it gives none or refuses the probe.
    async fn count(&self, probe: &Request) -> Result<Option<u64>, StepError> {
        use lathe_llm::CallError::{Blocked, Dropped, Unanswered, Withdrawn};
        match self.send_probe(probe).await? {
            Ok(tokens) => Ok((!tokens.estimated).then_some(tokens.input)),
            Err(Withdrawn | Dropped) => Err(StepError::Released),
            Err(Blocked(cause) | Unanswered(cause)) => Err(self.halt(&cause).await),
            Err(_) => Ok(None),
        }
    }
}

/// The request with a new first word, and at least so many more tokens in its last message.
fn padded(request: &Request, tokens: u64) -> Request {
    let mut padded = Request { shared_bytes: None, ..request.clone() };
    if let Some(first) = padded.messages.first_mut() {
        first.content.insert_str(0, &format!("{} ", Uuid::new_v4()));
    }
    if let Some(last) = padded.messages.last_mut() {
        last.content += &format!("\n{}", FILLER.repeat((tokens / FILLER_TOKENS) as usize));
    }
    padded
}
