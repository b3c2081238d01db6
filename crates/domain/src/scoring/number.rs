//! Numbers as people and models write them.

use std::sync::LazyLock;

use regex::Regex;

/// A sign, digits with or without grouping commas, a fraction and an exponent.
const NUMBER: &str =
    r"[-+−]?(?:(?:[0-9]{1,3}(?:,[0-9]{3})+|[0-9]+)(?:\.[0-9]+)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?";

static FINDER: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(NUMBER).ok());

/// The number in a text that has exactly one, as "$1,200.50" and "It is 7." do. Choosing among
/// several would be a guess.
pub fn sole_number(text: &str) -> Option<f64> {
    let mut found = FINDER.as_ref()?.find_iter(text);
    let only = found.next().filter(|_| found.next().is_none())?;
    let number: f64 = only.as_str().replace(',', "").replace('−', "-").parse().ok()?;
    // In "-$5" the sign stands apart from its digits.
    let before = text[..only.start()].strip_suffix(['$', '€', '£', '¥']).unwrap_or_default();
    let sign = if before.ends_with(['-', '−']) { -1.0 } else { 1.0 };
    number.is_finite().then_some(sign * number)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn one_number_is_read_and_several_are_not_guessed_at() {
        for (text, number) in
            [("$1,200.50", 1200.5), ("It is 17.", 17.0), ("−.5", -0.5), ("-$5", -5.0), ("1e3", 1e3)]
        {
            assert_eq!(sole_number(text), Some(number), "{text}");
        }
        for text in ["3 + 4 = 7", "1,5", "1/2", "seven", "1e999", "1,2345"] {
            assert_eq!(sole_number(text), None, "{text}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_number_is_read_back(number in prop::num::f64::NORMAL) {
            prop_assert_eq!(sole_number(&format!("Answer: {number}.")), Some(number));
            prop_assert_eq!(sole_number(&format!("{number:e}")), Some(number));
        }
    }
}
