//! Likeness of wording: the cosine between two texts' character n-grams, weighted by rarity.
//!
//! N-grams need no dictionary and no spaces, and forgive spelling and inflection. The index is the
//! rows' matrix stored by n-gram, so a lookup reads only the rows that share one with its text.

use sprs::CsMatI;
use twox_hash::XxHash64;

use super::Nearest;
use crate::text::normalise;

/// An n-gram has this many bytes, and at most five characters. That makes three to five letters
/// of English, and one or two characters of Chinese, each of which says as much as three letters.
const BYTES: std::ops::RangeInclusive<usize> = 3..=6;
const MAX_CHARS: usize = 5;
/// N-grams are hashed to columns. With this many for each occurrence, few share one.
const SPARE_COLUMNS: usize = 16;
const MAX_COLUMNS: usize = 1 << 22;

pub struct Lexical {
    /// A row for each text, of length one.
    weights: CsMatI<f32, u32>,
    /// By column.
    rarity: Vec<f32>,
}

impl Lexical {
    pub fn new(texts: impl Iterator<Item = String>) -> Self {
        let mut rows = Vec::from_iter(texts.map(|text| ngrams(&text)));
        let width =
            (SPARE_COLUMNS * rows.iter().map(Vec::len).sum::<usize>()).clamp(1, MAX_COLUMNS);
        let mut counts = vec![0u32; width];
        for row in &mut rows {
            *row = columns(row, width);
            row.iter().for_each(|&column| counts[column as usize] += 1);
        }
        // The system's logarithm may differ in its last bit from one machine to the next.
        let by_count = (0..=rows.len())
            .map(|count| 1.0 + libm::logf((rows.len() + 1) as f32 / (count + 1) as f32));
        let by_count = Vec::from_iter(by_count);
        let rarity = Vec::from_iter(counts.into_iter().map(|count| by_count[count as usize]));

        let (shape, mut ends, mut indices, mut weights) =
            ((rows.len(), width), vec![0], Vec::new(), Vec::new());
        for row in rows {
            weights.extend(unit_weights(&row, &rarity));
            indices.extend(row);
            ends.push(indices.len() as u32);
        }
        Self { weights: CsMatI::new(shape, ends, indices, weights).into_csc(), rarity }
    }

    pub fn search(&self, text: &str, nearest: &mut Nearest<impl Fn(usize) -> bool>) {
        let columns = columns(&ngrams(text), self.rarity.len());
        let mut cosines = vec![0.0; self.weights.rows()];
        for (&column, weight) in columns.iter().zip(unit_weights(&columns, &self.rarity)) {
            if let Some(rows) = self.weights.outer_view(column as usize) {
                rows.iter().for_each(|(row, theirs)| cosines[row] += weight * theirs);
            }
        }
        cosines.into_iter().enumerate().for_each(|(row, cosine)| nearest.offer(row, cosine));
    }
}

/// The hashes of the n-grams of each word, with a space at either end of it.
fn ngrams(text: &str) -> Vec<u32> {
    let mut hashes = Vec::new();
    for word in normalise(text).split(' ').map(|word| format!(" {word} ")) {
        let edges = Vec::from_iter(word.char_indices().map(|(at, _)| at).chain([word.len()]));
        for (at, &start) in edges.iter().enumerate() {
            let ngrams =
                edges[at + 1..].iter().take(MAX_CHARS).map(|&end| &word.as_bytes()[start..end]);
            let ngrams = ngrams.filter(|ngram| BYTES.contains(&ngram.len()));
            hashes.extend(ngrams.map(|ngram| XxHash64::oneshot(0, ngram) as u32));
        }
    }
    hashes
}

/// Sorted, and each once.
fn columns(ngrams: &[u32], width: usize) -> Vec<u32> {
    let mut columns = Vec::from_iter(ngrams.iter().map(|hash| hash % width as u32));
    columns.sort_unstable();
    columns.dedup();
    columns
}

fn unit_weights<'a>(columns: &'a [u32], rarity: &'a [f32]) -> impl Iterator<Item = f32> + 'a {
    let weights = columns.iter().map(|&column| rarity[column as usize]);
    let length = weights.clone().map(|weight| weight * weight).sum::<f32>().sqrt();
    weights.map(move |weight| weight / length)
}
