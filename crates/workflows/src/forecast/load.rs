//! From calls of some size to tokens, money and time.

use std::num::NonZeroU32;

use lathe_domain::{
    model::{Model, Prices, call::Request},
    money::dollars,
};

use super::Range;

/// Tokenisers differ, and do worse on digits and on other scripts than on English.
const CHARS_A_TOKEN: f64 = 6.0;
pub(super) const BYTES_A_TOKEN: f64 = 2.5;
/// What a chat template adds.
const TOKENS_A_MESSAGE: Range = Range::new(0.0, 15.0);
const TOKENS_AN_IMAGE: Range = Range::new(85.0, 2_000.0);
/// How much longer than the bare limit a paced run takes.
const PACING: Range = Range::new(1.0, 1.1);

/// The calls that one role makes. All but `calls` is of a single call.
pub struct Load<'a> {
    pub model: &'a Model,
    pub calls: Range,
    pub input: Range,
    pub output: Range,
    pub seconds: Range,
    /// How many batches the calls come in at most, each waiting for the one before.
    pub batches: f64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Estimate {
    pub calls: Range,
    pub input: Range,
    pub output: Range,
    /// In dollars. Unknown if a price is.
    pub cost: Option<Range>,
    pub seconds: Range,
}

/// The tokens that a provider may count in a request.
pub fn tokens(request: &Request) -> Range {
    let schema = request.schema.as_ref().map_or(0, |schema| schema.to_string().len());
    let texts = request.messages.iter().map(|message| &message.content);
    let chars: usize = texts.clone().map(|text| text.chars().count()).sum();
    let bytes = schema + texts.map(String::len).sum::<usize>();
    Range::new(chars as f64 / CHARS_A_TOKEN, bytes as f64 / BYTES_A_TOKEN)
        + TOKENS_A_MESSAGE * request.messages.len() as f64
        + TOKENS_AN_IMAGE * request.images().count() as f64
}

impl Load<'_> {
    pub fn estimate(&self) -> Estimate {
        let Self { model, calls, .. } = *self;
        let limits = model.settings.limits;
        let window = model.context_window.map_or(f64::INFINITY, f64::from);
        let (input, output) = (calls * self.input.capped(window), calls * self.output);

        let slots = f64::from(limits.concurrency);
        let turns = (calls.most / slots + self.batches).floor().min(calls.most);
        let waiting = Range::new((calls.least / slots).ceil(), turns) * self.seconds;
        // The first call waits for no limit.
        let later = calls.less(Range::exactly(1.0));
        let paced = |amount: Range, a_minute: Option<NonZeroU32>| {
            a_minute.map_or(Range::default(), |it| amount * PACING * (60.0 / f64::from(it.get())))
        };
        let by_tokens = paced(later * (self.input + self.output), limits.tpm);
        let pacing = paced(later, limits.rpm).max(by_tokens);
        let seconds = Range::new(waiting.least.max(pacing.least), waiting.most + pacing.most);

        let prices = model.settings.prices;
        let cost = match model.program {
            _ if calls.most == 0.0 => Some(Range::default()),
            Some(_) => prices.max_call.map(|most| calls * Range::new(0.0, dollars(most))),
            None => {
                let at = |tokens: f64| cost(prices.for_input(tokens as u64), input, output);
                at(self.input.least).zip(at(self.input.most)).map(|(short, long)| short.or(long))
            }
        };
        Estimate { calls, input, output, cost, seconds }
    }
}

/// Any of the input may be read from the provider's cache, or written to it.
fn cost(prices: Prices, input: Range, output: Range) -> Option<Range> {
    let plain = prices.input?;
    let rates = [prices.cache_read, prices.cache_write].into_iter().flatten();
    let rate = Range::new(rates.clone().fold(plain, f64::min), rates.fold(plain, f64::max));
    Some((input * rate + output * prices.output?) * 1e-6)
}

impl Estimate {
    /// Holds whichever of the two comes true.
    pub fn or(self, other: Self) -> Self {
        Self {
            calls: self.calls.or(other.calls),
            input: self.input.or(other.input),
            output: self.output.or(other.output),
            cost: self.cost.zip(other.cost).map(|(one, other)| one.or(other)),
            seconds: self.seconds.or(other.seconds),
        }
    }

    /// At best the roles work side by side, and at worst one after another.
    pub fn total(parts: impl IntoIterator<Item = Self>) -> Self {
        let none = Range::default();
        let zero = Self { calls: none, input: none, output: none, cost: Some(none), seconds: none };
        parts.into_iter().fold(zero, |sum, part| Self {
            calls: sum.calls + part.calls,
            input: sum.input + part.input,
            output: sum.output + part.output,
            cost: sum.cost.zip(part.cost).map(|(sum, part)| sum + part),
            seconds: Range::new(
                sum.seconds.least.max(part.seconds.least),
                sum.seconds.most + part.seconds.most,
            ),
        })
    }
}
