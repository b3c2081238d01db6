//! Calls that outlast a coordinator's absence. Every RPC is safe to repeat, so one that fails for
//! a passing cause is simply sent again.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use tokio::time::Instant;
use tonic::{Response, Status};

use crate::{error::is_transient, transport::Transport};

/// Waits before another try. The time varies, so that a fleet does not come back all at once.
pub async fn pause() {
    tokio::time::sleep(Duration::from_millis(fastrand::u64(125..375))).await;
}

#[derive(Clone)]
pub struct Caller {
    pub transport: Transport,
    /// How messages name the other end.
    place: Arc<str>,
    /// How long one call waits for it.
    patience: Duration,
    /// Shared by the clones, so that an absence is told once.
    is_away: Arc<AtomicBool>,
}

/// Sends a request through [`Caller::retry`]: `retry!(caller, work.claim, request)`.
#[macro_export]
macro_rules! retry {
    ($caller:expr, $service:ident.$method:ident, $request:expr) => {{
        let request = $request;
        $caller.retry(move |transport| {
            let (mut client, request) = (transport.$service(), request.clone());
            async move { client.$method(request).await }
        })
    }};
}

impl Caller {
    pub fn new(transport: &Transport, place: &str, patience: Duration) -> Self {
        let (transport, place) = (transport.clone(), place.into());
        Self { transport, place, patience, is_away: Arc::default() }
    }

    pub async fn retry<T, F>(&self, send: impl Fn(&Transport) -> F) -> Result<T, Status>
    where
        F: Future<Output = Result<Response<T>, Status>>,
    {
        let (Self { transport, place, patience, is_away }, mut away_since) = (self, None);
        loop {
            let status = match send(transport).await {
                Err(status) if is_transient(&status) && !patience.is_zero() => status,
                result => {
                    if is_away.swap(false, Relaxed) {
                        tracing::info!("{place} answers again");
                    }
                    return result.map(Response::into_inner);
                }
            };
            if !is_away.swap(true, Relaxed) {
                tracing::warn!("waiting for {place}: {}", status.message());
            }
            if away_since.get_or_insert_with(Instant::now).elapsed() > *patience {
                let (seconds, cause) = (patience.as_secs(), status.message());
                let message = format!("{place} was away for {seconds} s: {cause}");
                return Err(Status::unavailable(message));
            }
            pause().await;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use tonic::{Code, service::Routes};

    use super::*;

    /// How a call ends, and after how many tries, if its first `failures` fail with `code`.
    async fn tried(code: Code, failures: u32) -> (Result<(), String>, u32) {
        let transport = Transport::in_process(Routes::default());
        let (caller, tries) = (Caller::new(&transport, "it", Duration::from_secs(1)), Cell::new(0));
        let send = |_: &Transport| {
            let fails = tries.replace(tries.get() + 1) < failures;
            std::future::ready(if fails { Err(Status::new(code, "no")) } else { Ok(().into()) })
        };
        (caller.retry(send).await.map_err(|status| status.message().into()), tries.get())
    }

    #[tokio::test(start_paused = true)]
    async fn only_an_absence_is_waited_out_and_only_for_so_long() {
        assert_eq!(tried(Code::Unavailable, 3).await, (Ok(()), 4));
        assert_eq!(tried(Code::NotFound, 3).await, (Err("no".into()), 1));
        assert_eq!(tried(Code::Unavailable, 99).await.0, Err("it was away for 1 s: no".into()));
    }
}
