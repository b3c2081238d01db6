//! Ctrl-C, SIGTERM and a closed terminal, which mean the same: leave, and lose nothing.

use std::process::Command;

use futures::future::OptionFuture;
use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::failure::{Failure, Result};

pub struct Signals {
    interrupt: Signal,
    terminate: Signal,
    /// A hangup counts only as the first signal. A second one drops the calls in flight, and both a
    /// closing terminal and its shell send this.
    hangup: Option<Signal>,
    is_pending: bool,
}

impl Signals {
    /// From here on none of them ends the process, and none is missed.
    pub fn catch() -> Result<Self> {
        let catch = |kind| signal(kind).map_err(Failure::other);
        Ok(Self {
            interrupt: catch(SignalKind::interrupt())?,
            terminate: catch(SignalKind::terminate())?,
            hangup: (!is_hangup_ignored()).then(|| catch(SignalKind::hangup())).transpose()?,
            is_pending: false,
        })
    }

    /// Leaves the last one for whoever asks next.
    pub fn put_back(&mut self) {
        self.is_pending = true;
    }

    pub async fn next(&mut self) {
        if std::mem::take(&mut self.is_pending) {
            return;
        }
        tokio::select! {
            _ = self.interrupt.recv() => {}
            _ = self.terminate.recv() => {}
            Some(_) = OptionFuture::from(self.hangup.as_mut().map(Signal::recv)) => {}
        }
        self.hangup = None;
    }
}

/// Whether hangups are ignored, as under `nohup`, which a handler would undo. A child inherits
/// that, and asking one takes no unsafe code.
fn is_hangup_ignored() -> bool {
    Command::new("/bin/sh").args(["-c", "kill -HUP $$"]).status().is_ok_and(|it| it.success())
}
