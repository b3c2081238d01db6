//! A confusion matrix, ready to draw.

use std::collections::BTreeMap;

use lathe_proto::v1::Confusion;
use serde::Serialize;

/// More would not be legible.
const MAX_CLASSES: usize = 150;
const SHADES: u32 = 5;

#[derive(Serialize)]
pub struct Matrix<'a> {
    rows: Vec<&'a str>,
    /// The same classes, and then whichever of the two leftovers occur.
    columns: Vec<&'a str>,
    /// The entries that are not zero.
    entries: Vec<Entry>,
}

#[derive(Debug, PartialEq, Serialize)]
struct Entry {
    row: usize,
    column: usize,
    cells: u32,
    /// From 1 to [`SHADES`], by its share of its row.
    shade: u32,
}

impl<'a> Matrix<'a> {
    pub fn new(confusions: &'a [Confusion]) -> Option<Self> {
        let mut totals = BTreeMap::<&str, u32>::new();
        confusions.iter().for_each(|it| *totals.entry(&it.expected).or_default() += it.cells);
        if !(2..=MAX_CLASSES).contains(&totals.len()) {
            return None;
        }
        let rows: Vec<_> = totals.keys().copied().collect();
        let (mut columns, mut counts) = (rows.clone(), BTreeMap::<_, u32>::new());
        for Confusion { expected, decision, cells } in confusions {
            let decision = match decision.as_deref() {
                Some(class) if totals.contains_key(class) => class,
                Some(_) => "(Other)",
                None => "(Unparsed)",
            };
            if !columns.contains(&decision) {
                columns.push(decision);
            }
            let place = |name: &str| columns.iter().position(|it| *it == name);
            *counts.entry((place(expected)?, place(decision)?)).or_default() += cells;
        }
        let entry = |((row, column), cells): ((usize, usize), u32)| Entry {
            row,
            column,
            cells,
            shade: (cells * SHADES).div_ceil(totals[rows[row]]),
        };
        let entries = counts.into_iter().map(entry).collect();
        Some(Self { rows, columns, entries })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn answers_that_are_no_class_share_a_column() {
        let confusions =
            [("a", Some("a"), 8), ("a", Some("x"), 1), ("a", Some("y"), 1), ("b", None, 2)].map(
                |(expected, decision, cells)| Confusion {
                    expected: expected.into(),
                    decision: decision.map(Into::into),
                    cells,
                },
            );
        let matrix = Matrix::new(&confusions).unwrap();
        assert_eq!(matrix.columns, ["a", "b", "(Other)", "(Unparsed)"]);
        let entries = matrix.entries.iter().map(|it| (it.row, it.column, it.cells, it.shade));
        assert_eq!(Vec::from_iter(entries), [(0, 0, 8, 4), (0, 2, 2, 1), (1, 3, 2, 5)]);
    }
}
