//! Ctrl-C and SIGTERM, which mean the same: leave, and lose nothing.

use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::failure::{Failure, Result};

pub struct Signals {
    streams: [Signal; 2],
    is_pending: bool,
}

impl Signals {
    /// From here on neither ends the process, and none is missed.
    pub fn catch() -> Result<Self> {
        let catch = |kind| signal(kind).map_err(Failure::other);
        let streams = [catch(SignalKind::interrupt())?, catch(SignalKind::terminate())?];
        Ok(Self { streams, is_pending: false })
    }

    /// Leaves the last one for whoever asks next.
    pub fn put_back(&mut self) {
        self.is_pending = true;
    }

    pub async fn next(&mut self) {
        if std::mem::take(&mut self.is_pending) {
            return;
        }
        let [interrupt, terminate] = &mut self.streams;
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    }
}
