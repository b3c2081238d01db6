//! A run while it goes: a bar on a terminal, and plain lines when piped.

use std::time::{Duration, Instant};

use indicatif::{HumanDuration, ProgressBar, ProgressState, ProgressStyle};
use lathe_proto::v1::{self, CellCounts, State, StepStatus, Strategy, run::Details};
use serde_json::json;

use super::{
    fusion,
    log::{self, BARS},
    rounds,
    text::{count, inline, number, short},
};

const PIPED_EVERY: Duration = Duration::from_secs(15);
const WAITS_EVERY: Duration = Duration::from_secs(60);
const COUNTING: &str = "{msg:<22} {bar:24.cyan/dim} {human_pos}/{human_len}  {pace}";
const WAITING: &str = "{msg} {spinner:.cyan} {elapsed}";

pub struct Progress {
    /// What the bar is about, and the bar.
    current: Option<(String, ProgressBar)>,
    last_line: Instant,
    entries: usize,
    /// The lines of a fusion's seats, which end in any order.
    seats: Vec<String>,
    /// When the user was last told that the run waits for its provider.
    told_of_wait: Option<Instant>,
}

impl Progress {
    pub fn start(run: &v1::Run) -> Self {
        log::line(&opening(run));
        let mut progress = Self {
            current: None,
            last_line: Instant::now(),
            entries: 0,
            seats: Vec::new(),
            told_of_wait: None,
        };
        progress.update(run);
        progress
    }

    pub fn update(&mut self, run: &v1::Run) {
        // Those that come with the result are shown with the result.
        if run.state() == State::Running {
            run.warnings.iter().for_each(|warning| log::warning(warning));
        }
        if let Some(why) = &run.waiting
            && self.told_of_wait.is_none_or(|told| told.elapsed() >= WAITS_EVERY)
        {
            log::note(&format!("Waiting, since {}", inline(why)));
            self.told_of_wait = Some(Instant::now());
        }
        let entries = match &run.details {
            Some(Details::Optimization(search)) => rounds::entries(search),
            Some(Details::Comparison(it)) if it.test.is_none() => super::comparison::entries(it),
            _ => Vec::new(),
        };
        entries.iter().skip(self.entries).for_each(|entry| log::line(entry));
        self.entries = entries.len();
        if let Some(Details::Fusion(it)) = &run.details {
            let seats = fusion::entries(it);
            seats.iter().filter(|it| !self.seats.contains(it)).for_each(|it| log::line(it));
            self.seats = seats;
        }

        let (label, cells) = activity(run);
        let label = if run.waiting.is_some() { "Waiting for the provider".into() } else { label };
        let done = cells.map_or(0, |cells| u64::from(cells.total - cells.pending));
        if log::has_events() {
            let total = cells.map(|cells| cells.total);
            return log::event(
                &json!({"event": "progress", "text": label, "done": done, "total": total}),
            );
        }
        if self.current.as_ref().is_none_or(|(shown, _)| *shown != label) {
            self.clear();
            self.current = Some((label.clone(), bar(label.clone(), cells, done)));
        }
        let Some((_, bar)) = &self.current else { return };
        bar.set_position(done);
        if BARS.is_hidden() && self.last_line.elapsed() >= PIPED_EVERY {
            let counted =
                cells.map(|cells| format!(": {} of {}", number(done), count(cells.total, "cell")));
            log::line(&format!("          {label}{}", counted.unwrap_or_default()));
            self.last_line = Instant::now();
        }
    }

    fn clear(&mut self) {
        if let Some((_, bar)) = self.current.take() {
            bar.finish_and_clear();
            BARS.remove(&bar);
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.clear();
    }
}

fn opening(run: &v1::Run) -> String {
    let v1::CountRange { least, most } = run.forecast_calls.unwrap_or_default();
    let calls = if least == most {
        count(most, "call")
    } else {
        format!("{} to {}", number(least), count(most, "call"))
    };
    let rows = match &run.details {
        Some(Details::Optimization(v1::Optimization { rows: Some(rows), .. })) if rows.test > 0 => {
            let [train, selection, test] = [rows.train, rows.selection, rows.test].map(number);
            format!(" over {train} train, {selection} selection and {test} test rows")
        }
        _ => String::new(),
    };
    let paid = run.usage.map(|usage| usage.calls).filter(|&calls| calls > 0);
    let paid = paid.map(|calls| format!("; {} already made", number(calls))).unwrap_or_default();
    format!("{} ({}): expect {calls}{rows}{paid}.", inline(&run.name), short(&run.id))
}

/// What the run is busy with, and that thing's cells if it has any.
fn activity(run: &v1::Run) -> (String, Option<CellCounts>) {
    let search = match &run.details {
        _ if run.state() != State::Running => {
            return ("Finishing the calls in flight".into(), None);
        }
        Some(Details::Optimization(search)) => Some(search),
        Some(Details::Comparison(_) | Details::External(_)) => None,
        Some(Details::Experiment(experiment)) => return ("Measuring".into(), experiment.cells),
        Some(Details::Fusion(it)) => return (fusion::activity(it), None),
        None => return (String::new(), None),
    };
    if let Some(child) = run.children.iter().rfind(|child| child.state() == State::Running) {
        let part = child.name.strip_prefix(&run.name).and_then(|rest| rest.strip_prefix(" · "));
        return (inline(part.unwrap_or(&child.name)), child.cells.filter(|it| it.total > 0));
    }
    let Some(search) = search else { return ("Searching".into(), None) };
    let candidates = search.rounds.last().into_iter().flat_map(|round| &round.candidates);
    let running = candidates
        .flat_map(|candidate| candidate.steps.iter().map(move |step| (candidate, step)))
        .find(|(_, step)| step.status() == StepStatus::Running);
    let doing = match running.map(|(it, step)| (it.strategy(), step.name.as_str())) {
        Some((Strategy::Examples, _)) => "choosing examples",
        Some((Strategy::Retrieve, _)) => "gathering the pool of examples",
        Some((_, "analyze")) => "the optimizer is studying the errors",
        _ => "the optimizer is writing a prompt",
    };
    (format!("R{} · {doing}", search.rounds.len()), None)
}

fn bar(label: String, cells: Option<CellCounts>, done: u64) -> ProgressBar {
    // From this bar's own start, since rows that were done before it took no time.
    let pace = move |state: &ProgressState, out: &mut dyn std::fmt::Write| {
        let rate = state.pos().saturating_sub(done) as f64 / state.elapsed().as_secs_f64();
        let left = state.len().unwrap_or(0).saturating_sub(state.pos()) as f64 / rate;
        if let Ok(left) = Duration::try_from_secs_f64(left) {
            let _ = write!(
                out,
                "{rate:.*} cells/s, {} left",
                usize::from(rate < 10.0),
                HumanDuration(left)
            );
        }
    };
    let style = ProgressStyle::with_template(if cells.is_some() { COUNTING } else { WAITING });
    let style = style.unwrap_or_else(|_| ProgressStyle::default_bar()).with_key("pace", pace);
    let bar = BARS.add(ProgressBar::new(cells.map_or(0, |cells| cells.total.into())));
    let bar = bar.with_style(style.progress_chars("━╸─")).with_message(label).with_position(done);
    bar.enable_steady_tick(Duration::from_millis(200));
    bar
}
