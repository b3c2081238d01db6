//! Freezing a server, which may be many processes in several groups.

use std::process::Command;

use rustix::process::{Pid, Signal, kill_process};

/// They thaw when this is dropped.
pub struct Frozen(Vec<Pid>);

impl Frozen {
    pub fn with_descendants(process: u32) -> Self {
        let listing = Command::new("ps").args(["-A", "-o", "pid=", "-o", "ppid="]).output();
        let listing = String::from_utf8(listing.expect("to run ps").stdout).expect("text");
        let ids = Vec::from_iter(listing.split_whitespace().flat_map(str::parse::<i32>));
        let (mut family, mut next) = (vec![process.cast_signed()], 0);
        while let Some(&parent) = family.get(next) {
            let children = ids.as_chunks().0.iter().filter(|[_, other]| *other == parent);
            family.extend(children.map(|[child, _]| child));
            next += 1;
        }
        let frozen = Self(family.into_iter().filter_map(Pid::from_raw).collect());
        frozen.signal(Signal::STOP);
        frozen
    }

    pub fn kill(mut self) {
        self.signal(Signal::KILL);
        self.0.clear();
    }

    fn signal(&self, signal: Signal) {
        for &process in &self.0 {
            // It may have ended since it was listed.
            let _ = kill_process(process, signal);
        }
    }
}

impl Drop for Frozen {
    fn drop(&mut self) {
        self.signal(Signal::CONT);
    }
}
