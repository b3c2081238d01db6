//! What a run has cost.

use lathe_proto::v1::{self, Run};

use super::text::{count, dollars, inline, number, table};

pub fn totals(run: &Run) -> Vec<String> {
    let (usage, budget) = (run.usage.unwrap_or_default(), run.budget.unwrap_or_default());
    let clause = |text: Option<String>| text.unwrap_or_default();
    let of_calls = clause(budget.max_calls.map(|cap| format!(" of {}", number(cap))));
    let of_cost = clause(budget.max_cost.map(|cap| format!(" of {}", dollars(cap))));
    let reused =
        clause((usage.reused > 0).then(|| format!(" and {} reused", number(usage.reused))));
    let about = if usage.estimated { "about " } else { "" };
    let cost = match usage.cost_usd {
        Some(0.0) if budget.max_cost.is_none() => "no cost".into(),
        Some(cost) => format!("{about}{}{of_cost}", dollars(cost)),
        None => "cost unknown without prices".into(),
    };
    let (calls, input, output) =
        (count(usage.calls, "call"), number(usage.input_tokens), number(usage.output_tokens));
    let tokens = match usage.input_tokens + usage.output_tokens {
        0 => String::new(),
        _ => format!(" · {about}{input} tokens in, {output} out"),
    };
    let unanswered = (usage.unanswered > 0).then(|| {
        let calls = count(usage.unanswered, "call");
        format!("That counts {calls} that brought no reply, each at the most it could cost.")
    });
    [format!("{calls}{of_calls}{reused}{tokens} · {cost}")].into_iter().chain(unanswered).collect()
}

/// By role and phase, if there are several.
pub fn ledger(run: &Run) -> Vec<String> {
    let row = |v1::LedgerLine { role, phase, usage }: &v1::LedgerLine| {
        let usage = usage.unwrap_or_default();
        let counts = [usage.calls, usage.input_tokens, usage.output_tokens].map(number);
        let cost = usage.cost_usd.map_or("–".into(), dollars);
        [inline(role), inline(phase)].into_iter().chain(counts).chain([cost]).collect()
    };
    let header = ["role", "phase", "calls", "tokens in", "out", "cost"].map(String::from).to_vec();
    let rows: Vec<_> = [header].into_iter().chain(run.ledger.iter().map(row)).collect();
    if run.ledger.len() > 1 { table("<<>>>>", &rows) } else { Vec::new() }
}
