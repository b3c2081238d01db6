//! How one version differs from another, word by word.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use lathe_proto::v1::{Example, Version};
use parking_lot::Mutex;
use serde::Serialize;
use serde_json::Value;
use similar::{Algorithm, DiffTag, capture_diff_slices_deadline};

use crate::reader::{Reader, Result};

/// After this the diff is coarser, but still right.
const PATIENCE: Duration = Duration::from_millis(100);
/// What is kept on each side of a long unchanged passage.
const CONTEXT_CHARS: usize = 240;
/// Twice the candidates of the longest search.
const MAX_KEPT: usize = 400;

#[derive(Clone, Serialize)]
pub struct Diff {
    /// Only those that differ.
    texts: Vec<(&'static str, Vec<Piece>)>,
    added_examples: Vec<Example>,
    dropped_examples: Vec<Example>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
enum Piece {
    Same { text: String },
    Change { old: String, new: String },
    Gap { chars: usize },
}

impl Diff {
    /// The diff of the versions with these ids. A live page asks for all of a search's at each
    /// refresh, and an id stands for its version's content, so what has been worked out once is
    /// kept.
    pub async fn between(reader: &Reader, before: &str, after: &str) -> Result<Self> {
        static KEPT: Mutex<BTreeMap<[String; 2], Diff>> = Mutex::new(BTreeMap::new());
        let ids = [before, after].map(String::from);
        if let Some(diff) = KEPT.lock().get(&ids) {
            return Ok(diff.clone());
        }
        let diff = Self::new(&reader.version(before).await?, &reader.version(after).await?);
        let mut kept = KEPT.lock();
        if kept.len() >= MAX_KEPT {
            kept.clear();
        }
        Ok(kept.entry(ids).or_insert(diff).clone())
    }

    pub fn new(before: &Version, after: &Version) -> Self {
        let pairs = texts(before).into_iter().zip(texts(after));
        let changed = pairs.filter(|(old, new)| old != new);
        let only_in = |one: &Version, other: &Version| {
            one.examples.iter().filter(|it| !other.examples.contains(it)).cloned().collect()
        };
        Self {
            texts: changed.map(|((title, old), (_, new))| (title, pieces(&old, &new))).collect(),
            added_examples: only_in(after, before),
            dropped_examples: only_in(before, after),
        }
    }
}

fn texts(version: &Version) -> [(&'static str, String); 5] {
    let pretty = |json| serde_json::from_str::<Value>(json).map(|it| format!("{it:#}"));
    [
        ("System message", version.system().into()),
        ("Prompt", version.prompt.clone()),
        (
            "Retrieved examples",
            version.retrieval.as_ref().map(|it| it.describe()).unwrap_or_default(),
        ),
        ("Output schema", pretty(version.output_schema()).unwrap_or_default()),
        ("Judgment", pretty(&version.judgment).unwrap_or_default()),
    ]
}

fn pieces(before: &str, after: &str) -> Vec<Piece> {
    let (before, after, deadline) = (words(before), words(after), Instant::now() + PATIENCE);
    let operations =
        capture_diff_slices_deadline(Algorithm::Myers, &before, &after, Some(deadline));
    let mut pieces = Vec::new();
    for (index, operation) in operations.iter().enumerate() {
        let (tag, old, new) = operation.as_tag_tuple();
        let (was, is) = (before[old].concat(), after[new].concat());
        // A space that two changes share would only chop them up.
        let is_kept = tag == DiffTag::Equal && (is != " " || index + 1 == operations.len());
        match pieces.last_mut() {
            _ if is_kept => pieces.extend(unchanged(is)),
            Some(Piece::Change { old, new }) => {
                old.push_str(&was);
                new.push_str(&is);
            }
            _ => pieces.push(Piece::Change { old: was, new: is }),
        }
    }
    pieces
}

fn unchanged(text: String) -> Vec<Piece> {
    let chars: Vec<_> = text.chars().collect();
    if chars.len() <= 4 * CONTEXT_CHARS {
        return vec![Piece::Same { text }];
    }
    let same = |chars: &[char]| Piece::Same { text: chars.iter().collect() };
    let gap = Piece::Gap { chars: chars.len() - 2 * CONTEXT_CHARS };
    vec![same(&chars[..CONTEXT_CHARS]), gap, same(&chars[chars.len() - CONTEXT_CHARS..])]
}

/// Each character is a word of its own in the scripts that put no space between words.
fn words(text: &str) -> Vec<&str> {
    let joins = |c: char| (c.is_alphanumeric() || "_{}".contains(c)) && c < '\u{2e80}';
    let (mut words, mut rest) = (Vec::new(), text);
    while let Some(first) = rest.chars().next() {
        let end = rest.find(|c| !joins(c)).unwrap_or(rest.len()).max(first.len_utf8());
        words.push(&rest[..end]);
        rest = &rest[end..];
    }
    words
}

#[cfg(test)]
mod tests {
    use super::*;

    fn marked(before: &str, after: &str) -> String {
        let mark = |piece| match piece {
            Piece::Same { text } => text,
            Piece::Change { old, new } => format!("[{old}>{new}]"),
            Piece::Gap { chars } => format!("({chars})"),
        };
        pieces(before, after).into_iter().map(mark).collect()
    }

    #[test]
    fn neighbouring_words_change_as_one() {
        let marked = marked("Sort this short note: {{text}}", "Sort the long note: {{text}}");
        assert_eq!(marked, "Sort [this short>the long] note: {{text}}");
    }

    #[test]
    fn chinese_changes_by_the_character() {
        assert_eq!(marked("请给工单分类", "请给邮件分类"), "请给[工单>邮件]分类");
    }

    #[test]
    fn the_middle_of_a_long_unchanged_passage_is_counted_instead() {
        let passage = "word ".repeat(400);
        let marked = marked(&format!("{passage}old"), &format!("{passage}new"));
        assert!(marked.contains("(1520)") && marked.ends_with("word [old>new]"), "{marked}");
    }
}
