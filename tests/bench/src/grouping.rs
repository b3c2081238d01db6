//! The time that grouping takes, from a hundred thousand rows to a million.

use std::{collections::HashSet, time::Instant};

use fastrand::Rng;
use lathe_domain::dataset::{
    Row,
    groups::{Likeness, Sampler},
    split::Member,
};

const SIZES: [u64; 2] = [100_000, 1_000_000];
const TRIES: usize = 3;

pub fn measure() {
    let [few, many] = SIZES.map(|rows| {
        let rows: Vec<_> = (0..rows).map(row).collect();
        let (seconds, groups) =
            (0..TRIES).map(|_| group(&rows)).min_by(|a, b| a.0.total_cmp(&b.0)).expect("a try");
        println!("{} rows: {groups} groups in {seconds:.2} s", rows.len());
        seconds
    });
    println!("ten times the rows take {:.1} times as long", many / few);
}

/// Twenty words, as skewed as a language's. Every tenth row is the one before with a word more.
pub fn row(number: u64) -> Row {
    let is_copy = number % 10 == 9;
    let mut rng = Rng::with_seed(number - u64::from(is_copy));
    let label = rng.u8(..20).to_string();
    let word = |_| {
        let mut rng = Rng::with_seed(50_000_f64.powf(rng.f64()) as u64);
        String::from_iter((0..6).map(|_| rng.lowercase()))
    };
    let text = Vec::from_iter((0..20 + usize::from(is_copy)).map(word)).join(" ");
    Row::from_iter([("text".into(), text.into()), ("label".into(), label.into())])
}

fn group(rows: &[Row]) -> (f64, usize) {
    let started = Instant::now();
    let mut sampler = Sampler::new(Likeness::new(&["text".into()], Some(&"label".into())));
    rows.iter().for_each(|row| sampler.push(row));
    let mut grouper = sampler.into_grouper();
    let mut members = Vec::from_iter(rows.iter().map(|row| Member::of(grouper.push(row))));
    grouper.finish(&mut members);
    let groups = members.iter().map(|member| member.group);
    (started.elapsed().as_secs_f64(), HashSet::<_>::from_iter(groups).len())
}
