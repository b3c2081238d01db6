//! The references have the names that `compatibility/` lists, which other tests hold to the code.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
};

use lathe_tests::{
    manual::{Page, pages},
    snapshot,
};

const MODELS: [&str; 5] =
    ["optimizer.", "judge.model.", "fusion.slot.", "fusion.evaluator.", "fusion.merger."];

fn listed(name: &str) -> String {
    fs::read_to_string(snapshot::folder().join(name)).unwrap()
}

/// Each key by its whole path, with the words of all rows under its heading.
fn documented(page: &Page) -> BTreeMap<String, BTreeSet<&str>> {
    let mut keys = BTreeMap::new();
    for row in page.rows.iter().filter(|row| row.subject == "Key") {
        let table = row.heading.strip_prefix('[').map(|it| it.trim_matches(['[', ']']));
        let prefix = table.map(|table| format!("{table}.")).unwrap_or_default();
        let fellows = page.rows.iter().filter(|it| it.heading == row.heading);
        let spans = fellows.flat_map(|it| &it.cells).flat_map(|cell| &cell.spans);
        let words = BTreeSet::from_iter(spans.flat_map(|span| words(span)));
        keys.extend(row.cells[0].spans.iter().map(|key| (format!("{prefix}{key}"), words.clone())));
    }
    keys
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|it: char| !it.is_alphanumeric() && it != '_')
}

#[test]
fn the_reference_has_every_job_key_with_its_words_and_no_other() {
    let page = Page::read("docs/reference/job-file.md");
    let (documented, listed) = (documented(&page), listed("job-keys.txt").replace("[]", ""));
    let is_table = |key: &str| {
        page.spans.iter().any(|it| it.starts_with('[') && it.trim_matches(['[', ']']) == key)
    };
    let is_documented = |line: &str| {
        let (key, word) = match line.strip_prefix("dataset.split.") {
            Some(share) => ("dataset.split", Some(share)),
            None => line
                .split_once(" = ")
                .map_or((line, None), |(key, word)| (key, Some(word.trim_matches('"')))),
        };
        // Other tables take the keys of `[model]` and of `[agent]`.
        let key = match MODELS.iter().find_map(|table| key.strip_prefix(table)) {
            Some(key) => format!("model.{key}"),
            None if !documented.contains_key(key) => key.replacen("judge.", "agent.", 1),
            None => key.into(),
        };
        documented
            .get(&key)
            .map_or(is_table(&key), |words| word.is_none_or(|it| words.contains(it)))
    };
    let missing = Vec::from_iter(listed.lines().filter(|line| !is_documented(line)));
    let stale =
        Vec::from_iter(documented.keys().filter(|key| !listed.lines().any(|it| it == *key)));
    assert!(missing.is_empty() && stale.is_empty(), "missing: {missing:?}; stale: {stale:?}");
}

#[test]
fn every_variable_is_in_the_manual() {
    let text: String = pages().into_iter().map(|page| page.text).collect();
    let words = BTreeSet::from_iter(words(&text));
    let listed = listed("variables.txt");
    let missing = Vec::from_iter(listed.lines().filter(|name| !words.contains(name)));
    assert!(missing.is_empty(), "{missing:?}");
}
