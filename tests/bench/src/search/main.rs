//! `make bench-search`: how many task calls each method needs, on simulated tasks.
//!
//! Given a Python that has `gepa`, it measures that package too.

#![allow(clippy::expect_used)]

mod curve;
mod gepa;
mod native;
mod tables;
mod tasks;
mod world;

use curve::{Curve, Curves};
use gepa::{Gepa, Tuning};
use lathe_tests::rehearsal::search;
use lathe_workflows::job::{Search, Strategy};
use tasks::{LATER_TASKS, TASKS, Task};
use world::World;

/// The strategies were tuned on seeds from 100.
const SEEDS: u64 = 20;
const LUCK_SEEDS: u64 = 200;

/// Every method on one task.
struct Results {
    task: Task,
    /// With a job's default rounds and patience.
    reflect: Curves,
    auto: Curves,
    /// With nothing to end them but the budget.
    budgeted: Vec<(&'static str, Curves)>,
}

fn main() {
    let mut gepa = std::env::args_os().nth(1).map(|python| Gepa::start(&python));
    let tasks = TASKS.into_iter().chain(LATER_TASKS);
    let results: Vec<_> = tasks.map(|task| measure(task, gepa.as_mut())).collect();
    println!("Simulated tasks; means over {SEEDS} seeds.\n");
    tables::against_reflect(&results);
    if gepa.is_some() {
        tables::against_gepa(&results);
    }
    tables::by_method(&results);

    for strategy in [Strategy::Reflect, Strategy::Pareto, Strategy::Auto] {
        let wins = (0..LUCK_SEEDS).filter(|&seed| native::claims_a_gain(strategy, seed)).count();
        println!("By luck alone, {strategy} claims a gain in {wins} of {LUCK_SEEDS} seeds.");
    }
}

fn measure(task: Task, gepa: Option<&mut Gepa>) -> Results {
    let worlds: Vec<_> = (0..SEEDS).map(|seed| World::new(task, seed)).collect();
    let all = |method: &mut dyn FnMut(&World) -> Curve| Curves(worlds.iter().map(method).collect());
    let native = |search: Search| all(&mut |world| native::search(world, search.clone()));
    let within_budget = |strategy, racing| {
        let (racing, max_evaluations) = (Some(racing), Some(task.budget()));
        native(Search { racing, max_rounds: 50, patience: 0, max_evaluations, ..search(strategy) })
    };
    let mut budgeted = vec![
        (tables::AUTO, within_budget(Strategy::Auto, true)),
        ("`revise`", within_budget(Strategy::Revise, true)),
        ("`revise`, no racing", within_budget(Strategy::Revise, false)),
        ("`reflect`", within_budget(Strategy::Reflect, false)),
        ("`reflect`, racing", within_budget(Strategy::Reflect, true)),
        ("`pareto`", within_budget(Strategy::Pareto, false)),
        ("`pareto`, racing", within_budget(Strategy::Pareto, true)),
    ];
    if let Some(gepa) = gepa {
        for (name, tuning) in [(tables::GEPA, Tuning::DEFAULT), (tables::TUNED, Tuning::GREEDY)] {
            budgeted.push((name, all(&mut |world| gepa.search(world, tuning))));
        }
    }
    let [reflect, auto] = [Strategy::Reflect, Strategy::Auto].map(|it| native(search(it)));
    Results { task, reflect, auto, budgeted }
}
