//! Seeded simulations of how often the intervals and the gates are wrong.

use std::iter::repeat_n;

use fastrand::Rng;
use lathe_domain::{
    gate::{Gate, GateVerdict, Trial, verdict},
    scoring::{
        cell::{Cell, Grade, RowCells},
        goal::Goals,
    },
    stats::{
        ALPHA, Bootstrap, Grouped, Paired,
        contrast::{Pairing, Terms, Verdict},
        level,
    },
};

const ROWS: usize = 100;

/// The chance of each number of right answers.
fn binomial(accuracy: f64) -> impl Iterator<Item = (usize, f64)> {
    (0..=ROWS).scan((1.0 - accuracy).powi(ROWS as i32), move |chance, right| {
        let this = *chance;
        *chance *= (ROWS - right) as f64 / (right + 1) as f64 * accuracy / (1.0 - accuracy);
        Some((right, this))
    })
}

/// An interval depends only on how many rows are right and on the seed. So every count is weighed
/// by its chance, and only the seeds are sampled.
#[test]
fn intervals_over_100_rows_cover_the_true_accuracy_about_95_times_in_100() {
    const SEEDS: u64 = 8;
    let intervals = |right: usize| -> Vec<(f64, f64)> {
        let scores =
            Grouped((0..).zip(repeat_n(1.0, right).chain(repeat_n(0.0, ROWS - right))).collect());
        (0..SEEDS).filter_map(|seed| scores.clone().score_interval(Bootstrap::new(seed))).collect()
    };
    let intervals: Vec<_> = (0..=ROWS).map(intervals).collect();
    for accuracy in [0.5, 0.6, 0.7, 0.8, 0.9] {
        let covers = |(low, high): &&(f64, f64)| (low - 1e-9..high + 1e-9).contains(&accuracy);
        let share = |right: usize| intervals[right].iter().filter(covers).count() as f64;
        let coverage: f64 =
            binomial(accuracy).map(|(right, chance)| chance * share(right) / SEEDS as f64).sum();
        println!("accuracy {accuracy}: coverage {coverage:.3}");
        assert!((0.92..=0.97).contains(&coverage), "{coverage} at {accuracy}");
    }
}

/// The share of trials that ship, with each row's two scores drawn by `row`.
fn shipped(gate: Gate, trials: u32, row: impl Fn(&mut Rng) -> (f64, f64)) -> f64 {
    let mut rng = Rng::with_seed(1);
    let ships = |_: &u32| {
        let trial =
            Trial { scores: (0..ROWS).map(|_| row(&mut rng)).collect(), ..Trial::default() };
        gate.rule(&trial).and_then(|(_, rulings)| verdict(&rulings)) == Some(GateVerdict::Ship)
    };
    (0..trials).filter(ships).count() as f64 / f64::from(trials)
}

fn right(rng: &mut Rng, accuracy: f64) -> f64 {
    f64::from(rng.f64() < accuracy)
}

fn gates() -> [(&'static str, Gate); 2] {
    [("held-out", Gate::default()), ("sequential", Gate::sequential(ROWS as u32))]
}

#[test]
fn a_different_but_equally_good_candidate_ships_no_more_often_than_alpha() {
    let graded = |rng: &mut Rng| f64::from(rng.u8(0..=2)) / 2.0;
    for (name, gate) in gates() {
        let rates = [
            shipped(gate, 400, |rng| (right(rng, 0.7), right(rng, 0.7))),
            shipped(gate, 400, |rng| (graded(rng), graded(rng))),
        ];
        println!("{name}: right or wrong, and graded: {rates:?}");
        assert!(rates.iter().all(|&rate| rate <= ALPHA), "{name}: {rates:?}");
    }
}

#[test]
fn a_much_better_candidate_usually_ships() {
    for (name, gate) in gates() {
        let rate = shipped(gate, 100, |rng| (right(rng, 0.6), right(rng, 0.85)));
        println!("{name}: 60% against 85%: {rate}");
        assert!(rate >= 0.8, "{name}: {rate}");
    }
}

#[test]
fn the_sequential_gate_may_be_looked_at_after_every_batch() {
    let gate = Gate::sequential(10_000);
    let ever_ships = |seed: &u64| {
        let (mut rng, mut scores) = (Rng::with_seed(*seed), Paired::default());
        (0..25).any(|_| {
            (0..20)
                .for_each(|_| scores.push(rng.u64(..), right(&mut rng, 0.5), right(&mut rng, 0.5)));
            gate.sequence(&scores).is_some_and(|ruling| ruling.verdict == GateVerdict::Ship)
        })
    };
    let shipped = (0..200).filter(ever_ships).count();
    println!("of 200 candidates that are no better, {shipped} shipped in 25 looks");
    assert!(shipped <= 10);
}

/// How many of 200 tests of a search say improved. `row` gives the baseline's grade and the best's.
fn improved(looks: u32, row: impl Fn(&mut Rng) -> [Grade; 2]) -> usize {
    let is_improved = |seed: &u64| {
        let mut rng = Rng::with_seed(*seed);
        (1..=looks).any(|look| {
            let mut pairing = Pairing::default();
            for group in 0..ROWS as u64 {
                let cells =
                    |grade| RowCells::from(Cell { grade, ..Cell::failed(0, String::new()) });
                let [baseline, best] = row(&mut rng).map(cells);
                pairing.push(group, &baseline, &best);
            }
            let bootstrap =
                Bootstrap { confidence: 1.0 - level(ALPHA, look), resamples: 400, seed: *seed };
            pairing.gain(Terms::default(), &Goals::default(), bootstrap).verdict
                == Verdict::Improved
        })
    };
    (0..200).filter(is_improved).count()
}

fn grade(rng: &mut Rng, accuracy: f64) -> Grade {
    if rng.f64() < accuracy { Grade::Correct } else { Grade::Incorrect }
}

#[test]
fn luck_is_seldom_called_a_gain_however_many_searches_try_and_whichever_calls_fail() {
    let coins = |rng: &mut Rng| [grade(rng, 0.5), grade(rng, 0.5)];
    // The calls that fail are the very ones that would have spoken against the best.
    let failing = |arm: usize| {
        move |rng: &mut Rng| {
            let mut grades = coins(rng);
            if grades == [Grade::Correct, Grade::Incorrect] && rng.f64() < 0.2 {
                grades[arm] = Grade::Failed;
            }
            grades
        }
    };
    let counts = [improved(10, coins), improved(1, failing(0)), improved(1, failing(1))];
    println!("of 200: {counts:?} in ten searches, with the baseline failing, and with the best");
    assert!(counts.iter().all(|&count| count <= 10));
}

#[test]
fn a_gain_of_20_points_on_100_rows_is_found_four_times_in_five() {
    let found = improved(1, |rng| [grade(rng, 0.5), grade(rng, 0.7)]);
    println!("of 200: {found}");
    assert!(found >= 150);
}
