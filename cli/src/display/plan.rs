//! A plan: what a job would take, and what its test could show.

use console::style;
use lathe_proto::v1::{AmountRange, CountRange, Estimate, Kind, Plan, PlannedCell, Power, State};

use super::{
    summary::indented,
    text::{count, dollars, inline, number, paragraphs, percent, short, table, warnings, word},
};
use crate::{failure::Result, global::Global};

pub fn show(global: &Global, plan: &Plan) -> Result<()> {
    if global.json {
        plan.warnings.iter().for_each(|warning| super::log::warning(warning));
        return super::json(plan);
    }
    super::print(&of(plan))
}

pub fn of(plan: &Plan) -> String {
    let assumptions = plan.assumptions.iter().map(|it| format!("  {}", inline(it)));
    let title = (!plan.assumptions.is_empty()).then(|| "The ranges assume:".to_owned());
    paragraphs(&[
        heading(plan),
        indented(cells(plan)),
        indented(estimates(plan)),
        plan.power.iter().map(|it| power(plan.kind(), it)).collect(),
        title.into_iter().chain(assumptions).collect(),
        warnings(&plan.warnings),
    ])
}

fn heading(plan: &Plan) -> Vec<String> {
    let part = |name| Some(format!("{} {name}", number(*plan.rows.get(name)?)));
    let parts: Vec<_> = ["train", "selection", "test"].into_iter().filter_map(part).collect();
    let parts = if parts.is_empty() { String::new() } else { format!(": {}", parts.join(", ")) };
    let (name, rows) =
        (style(inline(&plan.name)).bold(), count(plan.rows.values().sum::<u32>(), "row"));
    let mut lines = vec![format!("{name} is ready to run on {rows}{parts}. No model was called.")];
    lines.extend(plan.run.as_deref().map(|run| match plan.state() {
        State::Completed => format!("It has run already ({}), so no call is left.", short(run)),
        state => format!("It goes on with its run {}, which is {}.", short(run), word(state)),
    }));
    let (stored, to_run) = (number(plan.cells_stored), counted(plan.cells_to_run));
    lines.push(format!("Cells: {stored} stored, {to_run} to run."));
    lines
}

fn cells(plan: &Plan) -> Vec<String> {
    let line = |cell: &PlannedCell| {
        let state = if cell.stored { "stored" } else { "to run" };
        vec![format!("row {}, repetition {}", cell.row, cell.repetition), state.into()]
    };
    table("<<", &plan.cells.iter().map(line).collect::<Vec<_>>())
}

fn estimates(plan: &Plan) -> Vec<String> {
    let line = |name: &str, it: &Estimate| {
        let cost = it.cost_usd.map_or("no price".into(), |cost| between(cost, dollars));
        let [calls, input, output] = [it.calls, it.input_tokens, it.output_tokens].map(counted);
        vec![
            inline(name),
            calls,
            input,
            output,
            cost,
            between(it.duration_seconds.unwrap_or_default(), time),
        ]
    };
    let mut rows =
        vec![["", "calls", "tokens in", "tokens out", "cost", "time"].map(String::from).to_vec()];
    rows.extend(plan.roles.iter().map(|(role, estimate)| line(role, estimate)));
    rows.extend(plan.total.filter(|_| plan.roles.len() > 1).map(|total| line("total", &total)));
    if plan.roles.is_empty() { Vec::new() } else { table("<>>>>>", &rows) }
}

fn power(kind: Kind, power: &Power) -> String {
    let test = if kind == Kind::Experiment { "A diff over" } else { "The test's" };
    let basis = match power.headroom {
        Some(headroom) => {
            format!("going by the stored baseline of {}", percent(Some(1.0 - headroom)))
        }
        None => "and perhaps a smaller one, depending on the baseline".into(),
    };
    let (rows, gain) = (count(power.rows, "distinct row"), power.detectable_gain * 100.0);
    format!("{test} {rows} can show a gain of {gain:.1} points or more, {basis}.")
}

fn between(AmountRange { least, most }: AmountRange, show: fn(f64) -> String) -> String {
    let (least, most) = (show(least), show(most));
    if least == most { least } else { format!("{least} to {most}") }
}

fn counted(forecast: Option<CountRange>) -> String {
    let CountRange { least, most } = forecast.unwrap_or_default();
    between(AmountRange { least: least as f64, most: most as f64 }, |count| match count {
        1e6.. => format!("{:.1}M", count / 1e6),
        _ => number(count as u64),
    })
}

fn time(seconds: f64) -> String {
    match seconds {
        ..120.0 => format!("{seconds:.0} s"),
        ..7_200.0 => format!("{:.0} min", seconds / 60.0),
        _ => format!("{:.1} h", seconds / 3_600.0),
    }
}
