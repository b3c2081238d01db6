//! Columns that give a row's answer away, so that any prompt which reads them scores well.

use std::collections::{HashMap, HashSet};

use lathe_domain::{
    dataset::{Expected, Row, expected},
    prompt::output::MAX_VALUES,
    text::{clip, fold, shown},
};

use crate::design::is_bookkeeping;

/// The first rows of the first classes are looked at, so a file that is sorted by class will do.
const CLASSES: usize = 10;
const ROWS_A_CLASS: usize = 30;
const MAX_CHARS: usize = 2_000;
/// With fewer rows, or with shorter labels, a match may be chance.
const FEWEST_ROWS: usize = 20;
const SHORTEST_LABEL: usize = 3;

/// Takes a dataset's rows one by one, and keeps a few.
pub struct LeakFinder<'a> {
    expected: Option<&'a Expected>,
    /// Every class, with how many of its rows are kept.
    classes: HashMap<String, usize>,
    kept: Vec<FoldedRow>,
}

/// A row's class and its other columns, folded.
struct FoldedRow {
    class: String,
    values: HashMap<String, String>,
}

impl FoldedRow {
    fn value(&self, column: &str) -> &str {
        self.values.get(column).map_or("", String::as_str)
    }
}

impl<'a> LeakFinder<'a> {
    pub fn new(expected: Option<&'a Expected>) -> Self {
        Self { expected, classes: HashMap::new(), kept: Vec::new() }
    }

    pub fn push(&mut self, row: &Row) {
        let known = self.classes.len();
        let Some(answer) = expected(row, self.expected).filter(|_| known <= MAX_VALUES) else {
            return;
        };
        let class = fold(&shown(&answer));
        let full = if known < CLASSES { 0 } else { ROWS_A_CLASS };
        let kept = self.classes.entry(class.clone()).or_insert(full);
        if *kept < ROWS_A_CLASS {
            *kept += 1;
            let answers = self.expected.map_or(&[][..], |expected| &expected.paths);
            let others = row.iter().filter(|(column, _)| !answers.contains(column));
            let folded = others
                .map(|(column, value)| (column.clone(), fold(&clip(&shown(value), MAX_CHARS))));
            self.kept.push(FoldedRow { class, values: folded.collect() });
        }
    }

    pub fn is_leak(&self, column: &str) -> bool {
        let can_tell =
            (2..=MAX_VALUES).contains(&self.classes.len()) && self.kept.len() >= FEWEST_ROWS;
        can_tell && (self.quotes_the_label(column) || self.is_a_code(column))
    }

    /// Whether a column spells out both the answer and the question of another column, as the text
    /// of a fine-tuning file does. A passage that only holds the answer is a fair input.
    pub fn is_transcript(&self, column: &str) -> bool {
        let repeats = |row: &&FoldedRow| {
            let whole = row.value(column);
            let is_within = |(other, value): (&String, &String)| {
                other != column && value.contains(' ') && whole.contains(value)
            };
            row.class.len() >= SHORTEST_LABEL
                && whole.contains(&row.class)
                && row.values.iter().any(is_within)
        };
        self.kept.len() >= CLASSES / 2
            && 2 * self.kept.iter().filter(repeats).count() > self.kept.len()
    }

    /// Whether there is a column of text that a prompt could read in place of those that leak.
    pub fn has_sound_input(&self) -> bool {
        let columns: HashSet<_> = self.kept.iter().flat_map(|row| row.values.keys()).collect();
        columns.into_iter().any(|column| {
            let values: HashSet<_> = self.kept.iter().map(|row| row.value(column)).collect();
            let is_text = values.iter().any(|value| value.contains(char::is_alphabetic));
            is_text
                && 2 * values.len() > self.kept.len()
                && !is_bookkeeping(column)
                && !self.is_leak(column)
        })
    }

    /// Whether a column quotes the label, as "routed to team_1" does. A value that names other
    /// classes too may only offer the choices.
    fn quotes_the_label(&self, column: &str) -> bool {
        let tells = |row: &&FoldedRow| {
            let (class, value) = (&row.class, row.value(column));
            let is_rival = |other: &String| value.contains(other) && !class.contains(other);
            class.len() >= SHORTEST_LABEL
                && value.contains(class)
                && !self.classes.keys().any(is_rival)
        };
        10 * self.kept.iter().filter(tells).count() >= 9 * self.kept.len()
    }

    /// Whether a column is a code for the label, as `Q1` is for `team_1`: each class has a value of
    /// its own, in nearly all of its rows.
    fn is_a_code(&self, column: &str) -> bool {
        let mut rows = HashMap::<_, HashMap<_, usize>>::new();
        for row in &self.kept {
            *rows.entry(&row.class).or_default().entry(row.value(column)).or_default() += 1;
        }
        let usual = rows
            .values()
            .filter_map(|values| values.iter().max_by_key(|&(value, rows)| (rows, value)));
        let (codes, agreeing): (HashSet<&str>, Vec<usize>) =
            usual.map(|(code, rows)| (*code, *rows)).unzip();
        codes.len() == rows.len() && 20 * agreeing.iter().sum::<usize>() >= 19 * self.kept.len()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn is_leak(note: impl Fn(usize, usize) -> String) -> bool {
        let expected = "label".into();
        let mut finder = LeakFinder::new(Some(&expected));
        // Sorted by class.
        for (row, team) in (0..600).map(|row| (row, row / 200)) {
            let row = json!({"note": note(row, team), "label": format!("Team_{team}")});
            finder.push(row.as_object().unwrap());
        }
        finder.is_leak("note")
    }

    #[test]
    fn a_label_in_other_words_or_under_another_name_is_a_leak() {
        assert!(is_leak(|row, team| format!("{row}: routed to team_{team}")));
        assert!(is_leak(|_, team| format!("Q{team}")));
        assert!(is_leak(|row, team| format!("Q{}", if row == 7 { 2 } else { team })));
    }

    #[test]
    fn a_hint_or_a_list_of_choices_is_none() {
        assert!(!is_leak(|row, _| format!("{row}: team_0, team_1 or team_2?")));
        assert!(!is_leak(|row, team| format!("Q{}", if row % 4 == 0 { 0 } else { team })));
        assert!(!is_leak(|_, team| format!("floor {}", team / 2)));
        assert!(!is_leak(|row, team| if team == 0 { "team_0".into() } else { row.to_string() }));
    }
}
