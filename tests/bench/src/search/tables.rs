//! The results, as the tables of `docs/figures.md`.

use super::{Results, curve::Curves};

pub const AUTO: &str = "`auto`";
pub const GEPA: &str = "GEPA";
pub const TUNED: &str = "GEPA, tuned";

pub fn against_reflect(results: &[Results]) {
    let line = |it: &Results| {
        let spent = |curves: &Curves| curves.mean(|curve| curve.calls as f64);
        let end = |curves: &Curves| format!("{} in {:.0}", percent(curves.score()), spent(curves));
        let time = |curves: &Curves| curves.mean(|curve| curve.time as f64);
        let needed = it.budgeted(AUTO).calls_to_reach(it.reflect.score());
        let needed = share(needed, spent(&it.reflect));
        vec![
            it.task.name.into(),
            percent(it.reflect.score_at(0)),
            end(&it.reflect),
            end(&it.auto),
            needed,
            format!("{:.0} / {:.0}", time(&it.reflect), time(&it.auto)),
        ]
    };
    let heads = [
        "Task",
        "Baseline",
        "`reflect`",
        "`auto`",
        "`auto` reaches `reflect`'s score in",
        "Time of each",
    ];
    print(&heads, results.iter().map(line));
}

pub fn against_gepa(results: &[Results]) {
    let line = |it: &Results| {
        let (auto, budget) = (it.budgeted(AUTO), it.task.budget());
        let mut cells = vec![it.task.name.into(), percent(auto.score_at(budget))];
        for gepa in [GEPA, TUNED].map(|name| it.budgeted(name)) {
            let score = gepa.score_at(budget);
            let own = gepa.calls_to_reach(score).unwrap_or(budget);
            cells.push(format!("{} in {own}", percent(score)));
            cells.push(share(auto.calls_to_reach(score), own as f64));
        }
        cells
    };
    let reaches = "`auto` reaches that in";
    print(&["Task", AUTO, GEPA, reaches, TUNED, reaches], results.iter().map(line));
}

/// Means over the tasks.
pub fn by_method(results: &[Results]) {
    let line = |&(name, _): &(&str, _)| {
        let mean = |value: &dyn Fn(&Results) -> f64| {
            results.iter().map(value).sum::<f64>() / results.len() as f64
        };
        let score =
            |parts| percent(mean(&|it| it.budgeted(name).score_at(it.task.budget() / parts)));
        let optimizer = mean(&|it| it.budgeted(name).mean(|curve| curve.optimizer_calls as f64));
        vec![name.into(), score(5), score(2), score(1), format!("{optimizer:.0}")]
    };
    let heads = ["Method", "A fifth of the budget", "Half", "All", "Optimizer calls"];
    print(&heads, results[0].budgeted.iter().map(line));
}

impl Results {
    fn budgeted(&self, method: &str) -> &Curves {
        &self.budgeted.iter().find(|(name, _)| *name == method).expect("a measured method").1
    }
}

fn percent(score: f64) -> String {
    format!("{:.1}%", 100.0 * score)
}

fn share(calls: Option<u64>, of: f64) -> String {
    calls.map_or("never".into(), |calls| format!("{calls} ({:.2})", calls as f64 / of))
}

fn print(heads: &[&str], lines: impl Iterator<Item = Vec<String>>) {
    println!("| {} |\n|{}", heads.join(" | "), "---|".repeat(heads.len()));
    lines.for_each(|cells| println!("| {} |", cells.join(" | ")));
    println!();
}
