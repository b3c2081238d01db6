//! What a model's tokens cost.

use serde::{Deserialize, Serialize};

use crate::model::call::Tokens;

/// US dollars a million tokens.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Prices {
    pub input: Option<f64>,
    pub output: Option<f64>,
    pub cache_read: Option<f64>,
    pub cache_write: Option<f64>,
    pub long_context: Option<LongContext>,
    /// For a program: the most that one call can cost, in billionths of a dollar.
    pub max_call: Option<u64>,
}

/// The prices of a whole call whose input is longer than `tokens`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct LongContext {
    pub tokens: u32,
    pub input: f64,
    pub output: f64,
}

impl Prices {
    /// The same, with a cache's price that is unset taken at the most that providers ask.
    pub fn at_worst(self) -> Self {
        let cache_write = self.cache_write.or(self.input.map(|price| 2.0 * price));
        Self { cache_read: self.cache_read.or(self.input), cache_write, ..self }
    }

    /// Both vendors charge half for a call that is part of a batch.
    pub fn in_a_batch(self) -> Self {
        let half = |price: Option<f64>| price.map(|price| price / 2.0);
        Self {
            input: half(self.input),
            output: half(self.output),
            cache_read: half(self.cache_read),
            cache_write: half(self.cache_write),
            long_context: self.long_context.map(|long| LongContext {
                input: long.input / 2.0,
                output: long.output / 2.0,
                ..long
            }),
            ..self
        }
    }

    /// The prices of a call with so many input tokens. The cache's rise with the input's.
    pub fn for_input(self, tokens: u64) -> Self {
        let long = self.long_context.filter(|long| tokens > long.tokens.into());
        let Some((long, usual)) = long.zip(self.input) else { return self };
        let raised = |price: f64| if usual > 0.0 { price * long.input / usual } else { price };
        Self {
            input: Some(long.input),
            output: Some(long.output),
            cache_read: self.cache_read.map(raised),
            cache_write: self.cache_write.map(raised),
            ..self
        }
    }

    /// The most that up to so many tokens can cost, whether or not they are cached.
    pub fn bound(&self, input: u64, output: u64) -> Option<u64> {
        let bound = |prices: Self| {
            let input_price = prices.input?.max(prices.cache_write.unwrap_or(0.0));
            Some(((input as f64 * input_price + output as f64 * prices.output?) * 1e3).ceil() as u64)
        };
        bound(self.at_worst()).max(bound(self.at_worst().for_input(input)))
    }

    /// In billionths of a dollar. Unknown if some of the tokens have no price.
    pub fn cost(&self, tokens: Tokens) -> Option<u64> {
        let Tokens { input, output, cache_read, cache_write, .. } = tokens;
        let prices = self.for_input(input);
        let cached = |tokens: u64, price: Option<f64>| match (tokens, prices.input) {
            (0, _) | (_, Some(0.0)) => Some(0.0),
            _ => Some(tokens as f64 * price?),
        };
        let micro_dollars = input.saturating_sub(cache_read).saturating_sub(cache_write) as f64
            * prices.input?
            + output as f64 * prices.output?
            + cached(cache_read, prices.cache_read)?
            + cached(cache_write, prices.cache_write)?;
        Some((micro_dollars * 1e3).round() as u64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bound_covers_a_call_that_is_all_written_to_a_cache_with_no_price() {
        let prices = Prices { input: Some(1.0), output: Some(2.0), ..Prices::default() };
        let tokens = Tokens { input: 900, cache_write: 900, output: 10, ..Tokens::default() };
        assert_eq!([prices.bound(900, 10), prices.at_worst().cost(tokens)], [Some(1_820_000); 2]);
    }
}
