//! Axes. Charts are laid out in percentages, so that they fit any width and their text keeps its
//! size.

use minijinja::{
    Environment,
    value::{Serde, Value as Any},
};
use serde::{Deserialize, Serialize};

const MOST_STEPS: f64 = 5.0;

#[derive(Debug, Serialize, Deserialize)]
struct Scale {
    low: f64,
    high: f64,
    ticks: Vec<f64>,
}

pub fn add_to(environment: &mut Environment) {
    environment.add_function("scale", |values: Serde<Vec<Option<f64>>>, finest: f64| {
        Any::from(Serde(Scale::around(values.0.into_iter().flatten(), finest)))
    });
    environment.add_filter("along", |value: f64, scale: Serde<Scale>| {
        format!("{:.2}%", 100.0 * scale.share(value))
    });
    environment.add_filter("down", |value: f64, scale: Serde<Scale>| {
        format!("{:.2}%", 100.0 - 100.0 * scale.share(value))
    });
}

impl Scale {
    /// Ticks are at round numbers, at least `finest` apart.
    fn around(values: impl Iterator<Item = f64> + Clone, finest: f64) -> Self {
        let least = values.clone().reduce(f64::min).unwrap_or(0.0);
        let most = values.fold(least, f64::max);
        let rough = ((most - least) / MOST_STEPS).max(finest);
        let magnitude = 10f64.powf(rough.log10().floor());
        let steps = [1.0, 2.0, 5.0].map(|it| it * magnitude).into_iter();
        let step = steps.into_iter().find(|it| it * 1.001 >= rough).unwrap_or(10.0 * magnitude);
        let mut first = (least / step + 1e-9).floor() as i64;
        let mut last = (most / step - 1e-9).ceil() as i64;
        // One value alone still needs a range, and a score's cannot go past 100%.
        match (first == last, first > 0) {
            (true, true) => first -= 1,
            (true, false) => last += 1,
            (false, _) => {}
        }
        let ticks = (first..=last).map(|tick| tick as f64 * step).collect();
        Self { low: first as f64 * step, high: last as f64 * step, ticks }
    }

    fn share(&self, value: f64) -> f64 {
        (value - self.low) / (self.high - self.low)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ticks(values: &[f64], finest: f64) -> Vec<i64> {
        let scale = Scale::around(values.iter().copied(), finest);
        scale.ticks.iter().map(|tick| (tick * 100.0).round() as i64).collect()
    }

    #[test]
    fn ticks_are_round_and_cover_every_value() {
        assert_eq!(ticks(&[0.15, 0.633], 0.01), [10, 20, 30, 40, 50, 60, 70]);
        assert_eq!(ticks(&[-0.03, 0.0, 0.52], 0.01), [-20, 0, 20, 40, 60]);
        assert_eq!(ticks(&[0.0, 2.0], 1.0), [0, 100, 200]);
    }

    #[test]
    fn one_value_or_none_has_a_range() {
        assert_eq!(ticks(&[1.0], 0.05), [95, 100]);
        assert_eq!(ticks(&[], 0.05), [0, 5]);
    }
}
