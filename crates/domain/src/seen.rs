//! Which rows a version was learnt from or selected on. They never test it again.
//!
//! A search leaves a record of its train and selection rows, and puts the [marks](Mark) of every
//! version that it makes on that record, and on those of the version that it started from. Both
//! rows and marks are digests, so a record can be committed beside a prompt, and tell another
//! machine what that prompt has seen.

use std::collections::BTreeSet;

use uuid::Uuid;

use crate::{
    dataset::{Row, is_blank, key},
    digest::Digest,
    id::RunId,
    text::normalise,
    version::Version,
};

/// A search with more rows leaves several records, so that each fits in a message.
pub const MAX_KEYS: usize = 100_000;
/// A shorter sentence could well stand in two prompts that have nothing to do with each other.
const TELLING_BYTES: usize = 30;

/// Some rows, by their [keys](key) in some columns.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SeenRows {
    columns: Vec<String>,
    /// Sorted.
    keys: Vec<u64>,
}

impl SeenRows {
    /// Makes as many records as these rows take.
    pub fn of(columns: &[String], keys: impl IntoIterator<Item = u64>) -> Vec<Self> {
        let mut keys = Vec::from_iter(keys);
        keys.sort_unstable();
        keys.dedup();
        let record = |keys: &[u64]| Self { columns: columns.into(), keys: keys.into() };
        keys.chunks(MAX_KEYS).map(record).collect()
    }

    /// `None` unless `bytes` are what [`Self::bytes`] gives.
    pub fn from_bytes(columns: Vec<String>, bytes: &[u8]) -> Option<Self> {
        let (keys, []) = bytes.as_chunks() else { return None };
        let keys: Vec<_> = keys.iter().copied().map(u64::from_be_bytes).collect();
        (keys.len() <= MAX_KEYS && keys.is_sorted()).then_some(Self { columns, keys })
    }

    pub fn bytes(&self) -> Vec<u8> {
        self.keys.iter().flat_map(|key| key.to_be_bytes()).collect()
    }

    pub fn columns(&self) -> &[String] {
        &self.columns
    }

    pub fn id(&self) -> Uuid {
        Digest::of(&self.columns).with(self.bytes()).uuid()
    }
}

/// Whether any of the records holds the row, whose key in the columns that its job reads is `own`.
///
/// The row is looked up in a record's columns, in case the prompt has come to read others since.
/// And it is looked up by its own key, in case the columns have been renamed.
pub fn is_seen(records: &[SeenRows], row: &Row, own: u64) -> bool {
    records.chunk_by(|a, b| a.columns == b.columns).any(|alike| {
        let columns = &alike[0].columns;
        let theirs = (!is_blank(row, columns)).then(|| key(row, columns));
        let is_held = |key| alike.iter().any(|record| record.keys.binary_search(&key).is_ok());
        is_held(own) || theirs.is_some_and(is_held)
    })
}

/// Something by which a record's owner is recognised.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Mark(pub u64);

impl Mark {
    /// A search's own mark, on the records that it hands down to its versions.
    pub fn of_search(root: RunId) -> Self {
        Self::of("search", root.to_string())
    }

    fn of(kind: &str, text: impl AsRef<[u8]>) -> Self {
        Self(Digest::default().with(kind).with(text).number())
    }
}

impl Version {
    /// The marks of a version: its id, its whole text with its examples, its pool and each of its sentences.
    /// So a winner is still recognised after it has been copied into a file, and after that has
    /// been edited by hand.
    pub fn marks(&self) -> BTreeSet<Mark> {
        let prompt = &self.prompt;
        let components = prompt.composition.iter().flat_map(|parts| parts.components.values());
        let texts = prompt.system.iter().chain([&prompt.template]).map(|template| &template.0);
        let text = Vec::from_iter(texts.chain(components).map(String::as_str)).join("\n");

        let examples = prompt.examples.iter().map(|example| (&example.inputs, &example.expected));
        let whole = Digest::of(&(normalise(&text), Vec::from_iter(examples))).uuid();
        let sentences = text.split(['\n', '.', '!', '?', '。', '！', '？']).map(normalise);
        // Bytes, since a character of Chinese says as much as three of English.
        let telling = sentences.filter(|sentence| sentence.len() >= TELLING_BYTES);
        let pool = prompt.retrieval.iter().map(|it| Mark::of("pool", it.pool.id.to_string()));
        let marks = [Mark::of("version", self.id.to_string()), Mark::of("text", whole)];
        marks
            .into_iter()
            .chain(pool)
            .chain(telling.map(|sentence| Mark::of("sentence", sentence)))
            .collect()
    }

    /// The marks that a search has given it. What it still has of the search's `baseline` was not
    /// learnt from any row.
    pub fn marks_beyond(&self, baseline: Option<&Self>) -> BTreeSet<Mark> {
        &self.marks() - &baseline.map(Self::marks).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{
        prompt::{Prompt, template::Template},
        version::Notes,
    };

    fn version(series: &str, text: &str) -> Version {
        Version::first(
            series,
            Prompt::plain(Template(text.into())),
            Default::default(),
            Notes::default(),
        )
    }

    #[test]
    fn a_winner_is_recognised_by_what_the_search_wrote_and_not_by_what_it_started_from() {
        const START: &str = "Say which team should answer this ticket.";
        const LEARNT: &str = "Anything about a parcel goes to shipping.";
        let baseline = version("a", &format!("{START} {{{{text}}}}"));
        let winner = version("a", &format!("{START} {LEARNT}\n{{{{text}}}}"));
        let marks = winner.marks_beyond(Some(&baseline));
        let is_recognised = |text: &str| !version("b", text).marks().is_disjoint(&marks);
        assert!(is_recognised(&format!("{}\r\n", winner.prompt.template.0)));
        assert!(is_recognised(&format!("Be brief!\n{LEARNT} {{{{body}}}}")));
        assert!(!is_recognised(&format!("{START} Be brief! {{{{text}}}}")));
        assert!(!is_recognised(&baseline.prompt.template.0));
    }

    #[test]
    fn a_row_is_found_after_its_column_is_renamed_or_the_prompt_reads_another() {
        let row = |value: serde_json::Value| value.as_object().unwrap().clone();
        let records = SeenRows::of(&["text".into()], [key(&row(json!({"text": "Hi"})), &["text"])]);
        let seen = |value, read: &[&str]| {
            let row = row(value);
            is_seen(&records, &row, key(&row, read))
        };
        assert!(seen(json!({"body": " hi"}), &["body"]));
        assert!(seen(json!({"text": "Hi", "lang": "en"}), &["lang", "text"]));
        assert!(!seen(json!({"text": "Ho"}), &["text"]));
    }

    #[test]
    fn a_record_is_read_back_from_its_bytes_and_from_no_others() {
        let records = SeenRows::of(&[], (0..=MAX_KEYS as u64).rev());
        let bytes = records[0].bytes();
        assert_eq!(
            (records.len(), SeenRows::from_bytes(vec![], &bytes).as_ref()),
            (2, records.first())
        );
        assert_eq!(SeenRows::from_bytes(vec![], &bytes[1..]), None);
        assert_eq!(SeenRows::from_bytes(vec![], &[&bytes[8..16], &bytes[..8]].concat()), None);
    }
}
