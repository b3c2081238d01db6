//! An experiment's result.

use console::style;
use lathe_domain::text::clip;
use lathe_proto::v1::{self, Experiment};

use super::{
    summary::{Page, indented},
    text::{count, inline, number, percent, table},
};

const CLASSES_SHOWN: usize = 12;

/// `accuracy` is what the run calls the share of right answers.
pub fn page(experiment: &Experiment, accuracy: &str, in_full: bool) -> Page {
    let v1::CellCounts { total, correct, incorrect, unparsed, failed, pending, recorded } =
        experiment.cells.unwrap_or_default();
    let grades = [
        (correct, "correct"),
        (incorrect, "incorrect"),
        (unparsed, "unparsed"),
        (recorded, "recorded"),
        (failed, "failed"),
        (pending, "pending"),
    ];
    let grades = grades
        .iter()
        .filter(|(cells, _)| *cells > 0)
        .map(|(cells, it)| format!("{} {it}", number(*cells)));
    let rows = count(total / experiment.repetitions.max(1), "row");
    let design = match experiment.repetitions {
        ..=1 => rows,
        repetitions => format!("{rows}, {repetitions} times each"),
    };
    let mut lines = vec![format!("{design}: {}.", grades.collect::<Vec<_>>().join(", "))];

    let metrics = experiment.metrics.clone().unwrap_or_default();
    let (measure, value) = match metrics.judges.is_empty() && !metrics.partial_credit {
        true => (accuracy, metrics.accuracy.or(metrics.agreement)),
        false => ("score", metrics.score),
    };
    let title = measure[..1].to_uppercase() + &measure[1..];
    if value.is_some() {
        let interval = experiment.spreads.get(measure).and_then(interval);
        let interval = interval.map(|it| format!(" (95% interval {it})")).unwrap_or_default();
        let coverage = match experiment.coverage {
            1.0 => String::new(),
            share => format!(", over the {} of rows that are complete", percent(Some(share))),
        };
        lines.insert(0, format!("{title} {}{interval}{coverage}.", style(percent(value)).bold()));
    }
    if failed > 0 {
        lines.push(
            "A failed cell has no score, and counts against a goal; `--format jsonl` exports the \
             receipt of each."
                .into(),
        );
    }
    if unparsed > total / 10 {
        lines.push(
            "An unparsed reply counts as wrong; `--format csv` exports the cause of each.".into(),
        );
    }
    lines.extend(
        experiment.latency.map(|it| {
            format!("Latency: median {} ms, 95th percentile {} ms.", it.p50_ms, it.p95_ms)
        }),
    );
    lines.extend(
        experiment
            .goals_met
            .map(|is_met| format!("The goals are {}met.", if is_met { "" } else { "not " })),
    );
    lines.extend(experiment.unmet_goals.iter().map(|it| format!("  {}", inline(it))));
    let limit = if in_full { usize::MAX } else { CLASSES_SHOWN };
    vec![
        lines,
        indented(judges(experiment, &metrics)),
        indented(fields(experiment, &metrics, accuracy, limit)),
        indented(classes(&metrics, limit)),
    ]
}

/// The weakest first.
fn classes(metrics: &v1::Metrics, limit: usize) -> Vec<String> {
    // Free text makes a class of nearly every row, which says nothing.
    let cells: u32 = metrics.classes.values().map(|class| class.support).sum();
    let is_free_text =
        metrics.classes.len() > CLASSES_SHOWN && 3 * metrics.classes.len() > cells as usize;
    if metrics.classes.is_empty() || is_free_text && limit < usize::MAX {
        return Vec::new();
    }
    let mut classes: Vec<_> = metrics.classes.iter().collect();
    classes.sort_by(|a, b| a.1.f1.total_cmp(&b.1.f1));
    let row = |name: String, figures: [Option<f64>; 3], rows: String| {
        [name].into_iter().chain(figures.map(percent)).chain([rows]).collect::<Vec<_>>()
    };
    let mut rows = vec![["class", "precision", "recall", "f1", "rows"].map(String::from).to_vec()];
    rows.extend(classes.iter().take(limit).map(|(name, it)| {
        row(inline(&clip(name, 40)), [it.precision, it.recall, it.f1].map(Some), number(it.support))
    }));
    rows.extend((classes.len() > limit).then(|| vec![format!("({} more)", classes.len() - limit)]));
    rows.push(row("mean".into(), [metrics.precision, metrics.recall, metrics.f1], String::new()));
    table("<>>>>", &rows)
}

/// The weakest first.
fn fields(
    experiment: &Experiment,
    metrics: &v1::Metrics,
    accuracy: &str,
    limit: usize,
) -> Vec<String> {
    let mut fields: Vec<_> = metrics.fields.iter().collect();
    fields.sort_by(|a, b| a.1.accuracy.total_cmp(&b.1.accuracy));
    let mut rows = vec![
        ["field", accuracy, "95% interval", "wrong", "missed", "invented"]
            .map(String::from)
            .to_vec(),
    ];
    rows.extend(fields.iter().take(limit).map(|(path, it)| {
        let interval = experiment.spreads.get(&format!("{accuracy}[{path}]")).and_then(interval);
        let figures =
            [inline(&clip(path, 40)), percent(Some(it.accuracy)), interval.unwrap_or_default()];
        figures.into_iter().chain([it.wrong, it.missed, it.invented].map(number)).collect()
    }));
    rows.extend((fields.len() > limit).then(|| vec![format!("({} more)", fields.len() - limit)]));
    if fields.is_empty() { Vec::new() } else { table("<>>>>>", &rows) }
}

pub fn segments(column: &str, segments: &[v1::Segment]) -> Vec<String> {
    let header = [&inline(column), "rows", "score", "95% interval"].map(String::from).to_vec();
    let row = |&v1::Segment { ref value, rows, score, low, high }| {
        let interval =
            interval(&v1::Spread { low, high, ..Default::default() }).unwrap_or_default();
        vec![inline(&clip(value, 40)), number(rows), percent(Some(score)), interval]
    };
    table("<>>>", &Vec::from_iter([header].into_iter().chain(segments.iter().map(row))))
}

fn interval(spread: &v1::Spread) -> Option<String> {
    spread.low.map(|_| format!("{} to {}", percent(spread.low), percent(spread.high)))
}

fn judges(experiment: &Experiment, metrics: &v1::Metrics) -> Vec<String> {
    let row = |(figure, &mean): (&String, &f64)| {
        let name = figure.split_once('.').map_or(figure.clone(), |(_, key)| format!("  {key}"));
        let spread = experiment.spreads.get(&format!("score[{figure}]"));
        let spread = spread.into_iter().flat_map(|it| {
            [percent(it.deviation), interval(it).unwrap_or_default(), number(it.rows)]
        });
        [inline(&name), percent(Some(mean))].into_iter().chain(spread).collect()
    };
    let header = ["judge", "mean", "deviation", "95% interval", "rows"].map(String::from);
    let header = header[..if experiment.spreads.is_empty() { 2 } else { 5 }].to_vec();
    let mut figures: Vec<_> = metrics.judges.iter().collect();
    figures.sort_by_key(|(figure, _)| figure.split('.').collect::<Vec<_>>());
    let rows: Vec<_> = [header].into_iter().chain(figures.into_iter().map(row)).collect();
    if metrics.judges.is_empty() { Vec::new() } else { table("<>>>>", &rows) }
}
