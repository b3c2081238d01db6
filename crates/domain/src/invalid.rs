//! Input that is refused before anything is spent.

use std::{fmt::Display, ops::RangeInclusive};

/// A refusal that names its place, and gives cause and remedy.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{field}: {message}")]
pub struct Invalid {
    /// A path as the job file spells it, such as `search.max_rounds` or `goal[1].class`.
    pub field: String,
    pub message: String,
}

impl Invalid {
    pub fn new(field: impl Into<String>, message: impl Display) -> Self {
        Self { field: field.into(), message: message.to_string() }
    }

    /// The same refusal, seen from the table that holds the field.
    pub fn within(self, table: &str) -> Self {
        Self { field: format!("{table}.{}", self.field), ..self }
    }
}

pub fn in_range<T>(field: &str, value: T, range: RangeInclusive<T>) -> Result<T, Invalid>
where
    T: PartialOrd + Display,
{
    if range.contains(&value) {
        return Ok(value);
    }
    let (least, most) = range.into_inner();
    Err(Invalid::new(field, format!("{value} is out of range; use {least} to {most}")))
}

/// The known name that a mistyped one most resembles.
pub fn nearest<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let name = name.to_lowercase();
    let likeness = |other: &str| {
        let other = other.to_lowercase();
        // `message` is nearer to `customer message` than its letters say.
        let is_named = other == name || other.split(' ').any(|word| word == name);
        strsim::jaro_winkler(&name, &other) + f64::from(is_named)
    };
    known.into_iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b)))
}

/// Lists names for a message, leaving out the tail of a long list.
pub fn listed(names: &[impl AsRef<str>]) -> String {
    const SHOWN: usize = 12;
    let quoted = names.iter().take(SHOWN).map(|name| format!("\"{}\"", name.as_ref()));
    let shown = quoted.collect::<Vec<_>>().join(", ");
    match names.len().saturating_sub(SHOWN) {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

#[test]
fn a_word_of_a_name_finds_that_name() {
    assert_eq!(nearest("Message", ["Created", "Customer Message"]), Some("Customer Message"));
    assert_eq!(nearest("message", ["customer message", "message"]), Some("message"));
}
