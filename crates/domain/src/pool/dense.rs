//! Likeness of meaning: the cosine between two embeddings.
//!
//! A large pool is first sifted by one bit for each dimension, and only a shortlist is compared in
//! full. A graph index would look up faster still, but every worker would take a minute to build
//! its own, and no two need agree. The sums here are of integers, and so the same on any processor.

use simsimd::SpatialSimilarity;

use super::{Nearest, OtherEmbedder};
use crate::model::embedding::Embedding;

const SHORTLIST: usize = 400;
/// A pool of up to so many rows is compared in full.
const SMALL: usize = 10_000;

pub struct Dense {
    /// Embedders crowd their vectors to one side, so a bit says on which side of this one lies.
    centre: Vec<f32>,
    /// Every row's, end to end.
    values: Vec<i8>,
    bits: Vec<u64>,
    lengths: Vec<f32>,
}

impl Dense {
    /// A row without an embedding of the first one's width is near to nothing.
    pub fn new(embeddings: impl Iterator<Item = Option<Embedding>>) -> Self {
        let embeddings = Vec::from_iter(embeddings);
        let width = embeddings.iter().flatten().next().map_or(1, |first| first.0.len());
        let (mut values, mut centre) = (Vec::new(), vec![0.0; width]);
        for embedding in &embeddings {
            match embedding.as_ref().filter(|it| it.0.len() == width) {
                Some(embedding) => values.extend(embedding.values()),
                None => values.resize(values.len() + width, 0),
            }
        }
        for row in values.chunks(width) {
            centre
                .iter_mut()
                .zip(row)
                .for_each(|(mean, &value)| *mean += f32::from(value) / embeddings.len() as f32);
        }
        let bits = values.chunks(width).flat_map(|row| bits(row, &centre)).collect();
        Self { lengths: values.chunks(width).map(length).collect(), centre, values, bits }
    }

    pub fn embedding(&self, row: usize) -> Embedding {
        let width = self.centre.len();
        Embedding(self.values[row * width..][..width].iter().map(|&value| value as u8).collect())
    }

    pub fn search(
        &self,
        embedding: Option<&Embedding>,
        nearest: &mut Nearest<impl Fn(usize) -> bool>,
    ) -> Result<(), OtherEmbedder> {
        let (own, width) =
            (Vec::from_iter(embedding.into_iter().flat_map(Embedding::values)), self.centre.len());
        if own.len() != width {
            return Err(OtherEmbedder { given: own.len(), wanted: width });
        }
        let rows = match self.lengths.len() {
            all @ ..=SMALL => (0..all).collect(),
            _ => self.shortlist(&own, &nearest.is_allowed),
        };
        let own_length = length(&own);
        for row in rows {
            let product = i8::dot(&own, &self.values[row * width..][..width]).unwrap_or(0.0);
            nearest.offer(row, product as f32 / (own_length * self.lengths[row]));
        }
        Ok(())
    }

    /// In the pool's order. Distances are small whole numbers, so a count of each gives the radius
    /// that holds a shortlist, with no sorting.
    fn shortlist(&self, own: &[i8], is_allowed: impl Fn(usize) -> bool) -> Vec<usize> {
        let own = bits(own, &self.centre);
        let distances =
            Vec::from_iter(self.bits.chunks_exact(own.len()).map(|it| hamming(&own, it)));
        let mut counts = vec![0; self.centre.len() + 1];
        distances.iter().for_each(|&distance| counts[distance as usize] += 1);

        let mut wanted = SHORTLIST;
        loop {
            let mut within = counts.iter().scan(0, |sum, count| {
                *sum += count;
                Some(*sum)
            });
            let radius = within.position(|rows| rows >= wanted).unwrap_or(counts.len()) as u32;
            let near = (0..distances.len()).filter(|&row| distances[row] <= radius);
            let rows = Vec::from_iter(near.filter(|&row| is_allowed(row)));
            // The asking row's own group may fill most of it.
            if rows.len() >= SHORTLIST / 2 || wanted > distances.len() {
                return rows;
            }
            wanted *= 4;
        }
    }
}

fn bits(values: &[i8], centre: &[f32]) -> Vec<u64> {
    let word = |(values, centre): (&[i8], &[f32])| {
        let sides = values.iter().zip(centre).map(|(&value, &mean)| f32::from(value) > mean);
        sides.fold(0, |word, side| word << 1 | u64::from(side))
    };
    values.chunks(64).zip(centre.chunks(64)).map(word).collect()
}

fn hamming(one: &[u64], other: &[u64]) -> u32 {
    one.iter().zip(other).map(|(one, other)| (one ^ other).count_ones()).sum()
}

/// Never zero, since it divides.
fn length(values: &[i8]) -> f32 {
    (i8::dot(values, values).unwrap_or(0.0) as f32).sqrt().max(1.0)
}
