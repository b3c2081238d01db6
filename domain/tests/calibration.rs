//! Seeded simulations of how often the intervals and the gates are wrong.

use std::iter::repeat_n;

use fastrand::Rng;
use lathe_domain::{
    gate::{Gate, GateVerdict, Trial, verdict},
    stats::{ALPHA, Histogram},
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
        let scores: Histogram = repeat_n(1.0, right).chain(repeat_n(0.0, ROWS - right)).collect();
        (0..SEEDS).filter_map(|seed| scores.interval(seed)).collect()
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
