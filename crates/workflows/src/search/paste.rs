//! Training rows that a rewrite has pasted into the instruction. Such a prompt has learnt its rows
//! rather than its task, and carries their text to wherever it is used.

use lathe_domain::{
    dataset::{Row, field},
    text::{normalise, shown},
};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::design::Fields;

/// A shorter text could be any phrase of the task's.
const TELLING_BYTES: usize = 24;
/// A longer one is looked for in pieces of this many characters, since it may be quoted in part.
const PIECE_CHARS: usize = 48;
const MAX_LISTED: usize = 20;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Paste {
    columns: Vec<String>,
    before: String,
    after: String,
}

impl Paste {
    pub fn new(fields: &Fields, before: &str, after: &str) -> Self {
        let columns = fields.inputs.iter().chain(&fields.analysis_only).cloned().collect();
        Self { columns, before: normalise(before), after: normalise(after) }
    }

    /// Adds the row to those `found`, if the rewrite quotes it and its parent did not.
    pub fn push(&self, found: &mut Vec<u32>, number: u32, row: &Row) {
        let is_new = |piece: &[char]| {
            let piece = String::from_iter(piece);
            piece.len() >= TELLING_BYTES
                && self.after.contains(&piece)
                && !self.before.contains(&piece)
        };
        let is_quoted = |value: &Value| {
            let chars: Vec<_> = normalise(&shown(value)).chars().collect();
            chars.windows(chars.len().clamp(1, PIECE_CHARS)).step_by(PIECE_CHARS / 2).any(is_new)
        };
        if found.len() < MAX_LISTED
            && self.columns.iter().filter_map(|it| field(row, it)).any(|value| is_quoted(&value))
        {
            found.insert(found.partition_point(|&other| other < number), number);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::row;

    fn is_pasted(text: &str, before: &str, after: &str) -> bool {
        let (before, after) = (normalise(before), normalise(after));
        let mut found = Vec::new();
        Paste { columns: vec!["text".into()], before, after }.push(&mut found, 1, &row(text));
        !found.is_empty()
    }

    #[test]
    fn a_row_is_found_whole_or_in_large_part() {
        let text = "Where is the card that I ordered?";
        assert!(is_pasted(text, "", "If \"where is the card\nthat I ordered?\", say arrival."));
        assert!(is_pasted("我上周申请的卡怎么还没到", "", "例如：我上周申请的卡怎么还没到。"));
        let long: String = (0..100).map(|word| format!("w{word} ")).collect();
        assert!(is_pasted(&long, "", &long[100..180]));
    }

    #[test]
    fn a_short_phrase_or_an_old_quotation_is_not() {
        assert!(!is_pasted("lost card", "", "A lost card is urgent."));
        let text = "Where is the card that I ordered?";
        assert!(!is_pasted(text, text, &format!("{text} Be brief.")));
    }
}
