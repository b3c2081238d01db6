//! Finding a row's neighbours in the largest pool, beside comparing it with every row.

use std::{collections::HashMap, hint::black_box, time::Instant};

use fastrand::Rng;
use lathe_domain::{
    dataset::Row,
    model::embedding::Embedding,
    pool::{Entry, Index, MAX_ROWS, Query},
    prompt::{Example, retrieval::Comparing},
};

use crate::grouping::row;

const LOOKUPS: u64 = 50;
const K: usize = 8;
const DIMENSIONS: usize = 384;
const TOPICS: u64 = 1_000;

pub fn measure() {
    let (pool, asking) =
        (0..u64::from(MAX_ROWS), (1..=LOOKUPS).map(|it| 10 * it + u64::from(MAX_ROWS)));
    let mut names = HashMap::new();
    let sparse =
        Vec::from_iter(pool.clone().chain(asking.clone()).map(|it| ngrams(&row(it), &mut names)));
    let (sparse, wanted) = sparse.split_at(MAX_ROWS as usize);
    let (scan, _) =
        timed(wanted.iter().map(|own| nearest(sparse.iter().map(|it| shared(own, it)))));
    let (index, rows) = (build(None), Vec::from_iter(asking.clone().map(row)));
    let (lookup, _) = timed(rows.iter().map(|row| look_up(&index, row, None)));
    report("wording", lookup, scan);

    let dense = Vec::from_iter(pool.map(point));
    let (index, wanted) = (build(Some(&dense)), Vec::from_iter(asking.map(point)));
    let (scan, exact) =
        timed(wanted.iter().map(|own| nearest(dense.iter().map(|it| dot(own, it)))));
    let (lookup, found) =
        timed(wanted.iter().map(|own| look_up(&index, &rows[0], Some(&embedding(own)))));
    report("embeddings", lookup, scan);
    let same = exact
        .iter()
        .zip(found)
        .map(|(exact, found)| found.iter().filter(|it| exact.contains(it)).count());
    println!("{} of {} neighbours are the scan's", same.sum::<usize>(), K as u64 * LOOKUPS);
}

fn report(kind: &str, lookup: f64, scan: f64) {
    println!(
        "by {kind}: a lookup takes {lookup:.2} ms and a scan {scan:.1} ms, a ratio of {:.3}",
        lookup / scan
    );
}

/// Milliseconds for each.
fn timed(lookups: impl Iterator<Item = Vec<usize>>) -> (f64, Vec<Vec<usize>>) {
    let started = Instant::now();
    let found = black_box(Vec::from_iter(lookups));
    (started.elapsed().as_secs_f64() * 1e3 / found.len() as f64, found)
}

fn build(points: Option<&[Vec<f32>]>) -> Index {
    let entry = |number: u32| Entry {
        example: Example {
            row: number,
            inputs: row(number.into()),
            expected: "a".into(),
            reply: None,
        },
        group: number.into(),
        keys: Vec::new(),
        embedding: points.map(|all| embedding(&all[number as usize])),
    };
    let comparing = Comparing {
        columns: vec!["text".into()],
        group: None,
        embedder: points.map(|_| String::new()),
    };
    let (entries, started) = ((0..MAX_ROWS).map(entry).collect(), Instant::now());
    let index = Index::new(comparing, entries);
    println!("an index of {MAX_ROWS} rows is built in {:.1} s", started.elapsed().as_secs_f64());
    index
}

fn look_up(index: &Index, row: &Row, embedding: Option<&Embedding>) -> Vec<usize> {
    let found =
        index.nearest(&Query { row, group: u64::MAX, embedding }, K as u32).expect("one width");
    found.iter().map(|it| it.position as usize).collect()
}

fn nearest(similarities: impl Iterator<Item = f32>) -> Vec<usize> {
    let mut all = Vec::from_iter(similarities.enumerate());
    all.select_nth_unstable_by(K, |a, b| b.1.total_cmp(&a.1));
    all[..K].iter().map(|&(at, _)| at).collect()
}

/// Numbered and sorted ahead, so that the scan has only to compare them.
fn ngrams(row: &Row, numbers: &mut HashMap<Vec<u8>, u32>) -> Vec<u32> {
    let mut own = Vec::new();
    for word in row["text"].as_str().expect("a text").split(' ').map(|word| format!(" {word} ")) {
        for ngram in (3..=5).flat_map(|length| word.as_bytes().windows(length)) {
            let next = numbers.len() as u32;
            own.push(*numbers.entry(ngram.into()).or_insert(next));
        }
    }
    own.sort_unstable();
    own.dedup();
    own
}

fn shared(one: &[u32], other: &[u32]) -> f32 {
    let (mut here, mut there, mut both) = (0, 0, 0u16);
    while let (Some(a), Some(b)) = (one.get(here), other.get(there)) {
        (here, there, both) =
            (here + usize::from(a <= b), there + usize::from(b <= a), both + u16::from(a == b));
    }
    both.into()
}

/// Of length one, and about as far from its topic's centre as that is from the origin.
fn point(number: u64) -> Vec<f32> {
    let (mut topic, mut own) = (Rng::with_seed(number % TOPICS), Rng::with_seed(TOPICS + number));
    let values = Vec::from_iter((0..DIMENSIONS).map(|_| topic.f32() + own.f32() - 1.0));
    let length = dot(&values, &values).sqrt();
    values.into_iter().map(|value| value / length).collect()
}

fn embedding(point: &[f32]) -> Embedding {
    Embedding::new(&Vec::from_iter(point.iter().copied().map(f64::from)))
}

/// In eight lanes, which lets the compiler use vector instructions.
fn dot(one: &[f32], other: &[f32]) -> f32 {
    let mut lanes = [0.0; 8];
    for (one, other) in one.as_chunks::<8>().0.iter().zip(other.as_chunks::<8>().0) {
        (0..8).for_each(|lane| lanes[lane] += one[lane] * other[lane]);
    }
    lanes.iter().sum()
}
