//! A bet on a run of outcomes, which may be looked at after each.
//!
//! If no outcome is expected to be above zero, the wealth ever reaches 1/α with a chance of at most α.
//! That is Ville's inequality, and it asks nothing of when the betting stops.

use serde::{Deserialize, Serialize};

/// The wealth is split evenly among these. A large stake wins soonest on a clear lead, and only a
/// small one wins on a slight lead.
const STAKES: [f64; 3] = [1.0, 0.5, 0.2];

/// The logarithm of the wealth at each stake.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Bet([f64; STAKES.len()]);

impl Bet {
    /// `outcome` is above −1.
    pub fn add(&mut self, outcome: f64) {
        for (wealth, stake) in self.0.iter_mut().zip(STAKES) {
            *wealth += (stake * outcome).ln_1p();
        }
    }

    /// It starts at 1.
    pub fn wealth(&self) -> f64 {
        self.0.map(f64::exp).iter().sum::<f64>() / STAKES.len() as f64
    }
}
