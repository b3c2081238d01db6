//! Amounts are whole billionths of a dollar, so that their sums are exact.

use std::fmt;

pub fn dollars(billionths: u64) -> f64 {
    billionths as f64 / 1e9
}

pub fn billionths(dollars: f64) -> u64 {
    (dollars * 1e9).round() as u64
}

/// A row's cost is too small to read, so it is reported for 1,000 rows.
pub fn per_1000(cost: f64) -> f64 {
    1_000.0 * cost
}

/// An amount as people read it: to the cent, or to two figures if it is less than a dime.
pub struct Dollars(pub u64);

impl fmt::Display for Dollars {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let places =
            self.0.checked_ilog10().map_or(2, |digits| 10u32.saturating_sub(digits).clamp(2, 9));
        write!(f, "${:.*}", places as usize, dollars(self.0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn small_amounts_keep_two_figures() {
        let shown = [5.0, 0.25, 0.012, 0.000_34, 0.0].map(|it| Dollars(billionths(it)).to_string());
        assert_eq!(shown, ["$5.00", "$0.25", "$0.012", "$0.00034", "$0.00"]);
    }
}
