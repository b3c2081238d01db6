//! Standard error, which the progress bar shares with every other line.

use std::{
    collections::BTreeSet,
    fmt,
    io::{self, Write},
    sync::{LazyLock, Mutex},
};

use console::style;
use indicatif::MultiProgress;
use lathe_client::Notice;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::{
    fmt::{FmtContext, FormatEvent, FormatFields, format::Writer},
    registry::LookupSpan,
};

use super::text::safe;

pub static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

/// `line` must hold no raw text of users or models.
pub fn line(line: &str) {
    let _ = AboveTheBar.write_all(format!("{line}\n").as_bytes());
}

pub fn note(text: &str) {
    line(&style(safe(text)).for_stderr().dim().to_string());
}

/// Prints a warning, unless it has been printed before.
pub fn warning(text: &str) {
    static GIVEN: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    if GIVEN.lock().is_ok_and(|mut given| !given.insert(text.into())) {
        return;
    }
    line(&format!("{} {}", style("warning:").for_stderr().yellow().bold(), safe(text)));
}

pub fn error(text: &str) {
    line(&format!("{} {}", style("error:").for_stderr().red().bold(), safe(text)));
}

pub struct AboveTheBar;

impl Write for AboveTheBar {
    /// Never fails: the logger would panic at a terminal that has closed, in the midst of a drain.
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let _ = BARS.suspend(|| io::stderr().write_all(bytes));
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
