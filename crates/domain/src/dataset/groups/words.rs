//! A row as the set of its telling words, by which two rows are found to be alike.

use std::collections::{BTreeMap, HashMap};

use twox_hash::XxHash64;

/// How many rows it takes to learn which words are common.
const SAMPLE_ROWS: usize = 2_000;
/// A word that up to the first share of rows have counts in full. From the second on it counts for
/// nothing.
const COMMON: (f64, f64) = (0.05, 0.5);
/// Of a longer text, only so many words are read.
const MAX_WORDS: usize = 4_096;
/// Of more telling words than this, those with the lowest hashes stand for the rest.
const SKETCH_WORDS: usize = 32;

/// The weight of a word that counts in full. It is also the mask of a [`Word`]'s weight.
const FULL: u32 = 15;
/// Two rows are alike if they share this much weight, and it is this share of all that they have.
const ALIKE: (u32, f64) = (3 * FULL, 0.6);

/// A word's hash, with its weight in the lowest bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Word(u32);

impl Word {
    /// A number is more often an id or an amount than what a row is about, so it counts half.
    fn new(text: &str) -> Self {
        let weight = if text.bytes().any(|byte| byte.is_ascii_digit()) { FULL / 2 } else { FULL };
        Self(hash(0, text.as_bytes()) as u32).weighing(weight)
    }

    fn weighing(self, weight: u32) -> Self {
        Self(self.0 & !FULL | weight)
    }

    fn weight(self) -> u32 {
        self.0 & FULL
    }
}

pub fn hash(seed: u64, bytes: &[u8]) -> u64 {
    XxHash64::oneshot(seed, bytes)
}

/// The words of a normalised text, in order. In a script without spaces, each pair of neighbouring
/// characters is one.
pub fn words(text: &str) -> Vec<Word> {
    let is_unspaced = |character| {
        // Thai and Lao, Burmese, Khmer, kana and Han.
        matches!(character, '\u{e00}'..='\u{eff}' | '\u{1000}'..='\u{109f}' | '\u{1780}'..='\u{17ff}'
            | '\u{3040}'..='\u{9fff}')
    };
    let mut words = Vec::new();
    for run in text.split(|character: char| !character.is_alphanumeric()) {
        if run.contains(is_unspaced) && run.chars().count() > 2 {
            let edges: Vec<_> = run.char_indices().map(|(at, _)| at).chain([run.len()]).collect();
            words.extend(edges.windows(3).map(|edges| Word::new(&run[edges[0]..edges[2]])));
        } else if !run.is_empty() {
            words.push(Word::new(run));
        }
        if words.len() >= MAX_WORDS {
            break;
        }
    }
    words
}

/// Equal for texts that have the same words in the same order. `None` for a text without any.
pub fn outline(words: &[Word], seed: u64) -> Option<u64> {
    let bytes: Vec<_> = words.iter().flat_map(|word| word.0.to_le_bytes()).collect();
    (!words.is_empty()).then(|| hash(seed, &bytes))
}

/// The rows with the lowest keys, which are much the same rows after a file is sorted or extended.
#[derive(Default)]
pub struct Sample(BTreeMap<u64, Vec<Word>>);

impl Sample {
    pub fn offer(&mut self, key: u64, words: impl FnOnce() -> Vec<Word>) {
        let is_full = self.0.len() == SAMPLE_ROWS;
        if !is_full || self.0.last_key_value().is_some_and(|(&highest, _)| key < highest) {
            self.0.entry(key).or_insert_with(|| distinct(words()));
            if self.0.len() > SAMPLE_ROWS {
                self.0.pop_last();
            }
        }
    }

    pub fn into_weights(self) -> Weights {
        let mut rows_with = HashMap::<Word, u32>::new();
        self.0.values().flatten().for_each(|&word| *rows_with.entry(word).or_default() += 1);
        let lowered = |(word, rows): (Word, u32)| {
            let share = f64::from(rows) / self.0.len() as f64;
            let factor = ((COMMON.1 - share) / (COMMON.1 - COMMON.0)).max(0.0);
            (factor < 1.0).then(|| (word, (factor * f64::from(word.weight())).round() as u32))
        };
        Weights(rows_with.into_iter().filter_map(lowered).collect())
    }
}

/// The weights of the words that are common in a dataset.
pub struct Weights(HashMap<Word, u32>);

impl Weights {
    /// A row's telling words, sorted.
    pub fn sketch(&self, words: Vec<Word>) -> impl Iterator<Item = Word> {
        let weighed = |word: Word| self.0.get(&word).map_or(word, |&weight| word.weighing(weight));
        distinct(words).into_iter().map(weighed).filter(|word| word.weight() > 0).take(SKETCH_WORDS)
    }
}

fn distinct(mut words: Vec<Word>) -> Vec<Word> {
    words.sort_unstable();
    words.dedup();
    words
}

/// Whether a sketch has enough in it to be like any other.
pub fn has_substance(sketch: &[Word]) -> bool {
    sketch.iter().map(|word| word.weight()).sum::<u32>() >= ALIKE.0
}

/// The winner of a lottery in which a word's chance follows its weight. Two sketches have the same
/// winner about as often as they are alike.
pub fn min_hash(sketch: &[Word], lottery: u32) -> u32 {
    // Odd, so that multiplying by it only reorders the hashes.
    let scramble = 0x9e37_79b9_u32.wrapping_mul(2 * lottery + 1);
    let ticket = |word: &&Word| word.0.rotate_left(lottery).wrapping_mul(scramble) / word.weight();
    sketch.iter().min_by_key(ticket).map_or(0, |word| word.0)
}

/// By the weighted Jaccard index. A sketch that is full says nothing of higher hashes than its own,
/// so those are left out of both.
pub fn are_alike(one: &[Word], other: &[Word]) -> bool {
    let horizon = [one, other].into_iter().filter_map(|sketch| sketch.get(SKETCH_WORDS - 1)).min();
    let is_known = |word: &&Word| horizon.is_none_or(|horizon| *word <= horizon);
    let both: u32 = one.iter().chain(other).filter(is_known).map(|word| word.weight()).sum();
    let shared = one.iter().filter(|word| other.binary_search(word).is_ok());
    let shared: u32 = shared.map(|word| word.weight()).sum();
    shared >= ALIKE.0 && f64::from(shared) >= ALIKE.1 * f64::from(both - shared)
}
