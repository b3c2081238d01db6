//! Standard error, which the progress bar shares with every other line.

use std::{
    collections::BTreeSet,
    fmt,
    io::{self, Write},
    sync::{
        LazyLock, Mutex, Once,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use console::style;
use indicatif::MultiProgress;
use lathe_client::Notice;
use rustix::process::{Signal, getpid, kill_process};
use serde_json::{Value, json};
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::{
    fmt::{FmtContext, FormatEvent, FormatFields, format::Writer},
    registry::LookupSpan,
};

use super::text::safe;

pub static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

static HAS_EVENTS: AtomicBool = AtomicBool::new(false);

/// From here on each line is a JSON object, for the program that started this one.
pub fn use_events(is_wanted: bool) {
    HAS_EVENTS.store(is_wanted, Relaxed);
}

pub fn has_events() -> bool {
    HAS_EVENTS.load(Relaxed)
}

/// A reader that has died, like a notebook's kernel, could no longer stop the run from spending.
/// So that stops it, once, as a second signal would drop the calls in flight.
pub fn event(event: &Value) {
    static IS_ALONE: Once = Once::new();
    if io::stderr().write_all(format!("{event}\n").as_bytes()).is_err() {
        IS_ALONE.call_once(|| _ = kill_process(getpid(), Signal::TERM));
    }
}

/// `line` must hold no raw text of users or models.
pub fn line(line: &str) {
    let _ = AboveTheBar.write_all(format!("{line}\n").as_bytes());
}

pub fn note(text: &str) {
    if has_events() {
        return event(&json!({"event": "note", "text": text}));
    }
    line(&style(safe(text)).for_stderr().dim().to_string());
}

/// Prints a warning, unless it has been printed before.
pub fn warning(text: &str) {
    static GIVEN: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    if GIVEN.lock().is_ok_and(|mut given| !given.insert(text.into())) {
        return;
    } else if has_events() {
        return event(&json!({"event": "warning", "text": text}));
    }
    line(&format!("{} {}", style("warning:").for_stderr().yellow().bold(), safe(text)));
}

pub fn error(text: &str) {
    if has_events() {
        return event(&json!({"event": "error", "text": text}));
    }
    line(&format!("{} {}", style("error:").for_stderr().red().bold(), safe(text)));
}

pub struct AboveTheBar;

impl Write for AboveTheBar {
    /// Never fails: the logger would panic at a terminal that has closed, in the midst of a drain.
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if has_events() {
            event(&json!({"event": "line", "text": String::from_utf8_lossy(bytes).trim_end()}));
        } else {
            let _ = BARS.suspend(|| io::stderr().write_all(bytes));
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub struct Brief;

impl<S, N> FormatEvent<S, N> for Brief
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    N: for<'a> FormatFields<'a> + 'static,
{
    fn format_event(
        &self,
        cx: &FmtContext<'_, S, N>,
        mut out: Writer<'_>,
        event: &Event<'_>,
    ) -> fmt::Result {
        if *event.metadata().level() <= Level::WARN {
            write!(out, "{} ", style("warning:").for_stderr().yellow().bold())?;
        }
        cx.format_fields(out.by_ref(), event)?;
        writeln!(out)
    }
}

pub fn notice(notice: Notice) {
    match notice {
        Notice::Note(text) => note(&text),
        Notice::Warning(text) => warning(&text),
    }
}
