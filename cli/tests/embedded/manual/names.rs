//! The references have the names that `compatibility/` lists, which other tests hold to the code.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
};

use lathe_domain::model::catalog::SUGGESTIONS;
use lathe_tests::{
    manual::{CHECKOUT, Page, pages},
    snapshot,
};
use regex::Regex;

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

/// The changelog alone may name a model that has retired.
#[test]
fn the_manual_names_only_the_suggested_models_and_at_their_prices() {
    let examples = fs::read_dir(format!("{CHECKOUT}/examples")).unwrap();
    let jobs = examples
        .filter_map(|folder| fs::read_to_string(folder.ok()?.path().join("lathe.toml")).ok());
    let pages = pages().into_iter().filter(|page| page.name != "CHANGELOG.md");
    let pages = pages.map(|page| fs::read_to_string(page.path()).unwrap());
    let name_or_price =
        Regex::new(r"(?<name>\b(gpt|claude|gemini|deepseek)-[\w.-]*\w)|(?<side>in|out)put[_-]price[ =]+(?<price>[\d.]+\d)").unwrap();
    let mut prices = 0;
    for text in pages.chain(jobs) {
        let mut model = None;
        for found in name_or_price.captures_iter(&text) {
            if let Some(name) = found.name("name") {
                model = SUGGESTIONS.iter().find(|model| model.name == name.as_str());
                assert!(model.is_some(), "{} is not in the catalog", name.as_str());
            } else if let Some(model) = model {
                let price =
                    if &found["side"] == "in" { model.input_price } else { model.output_price };
                assert_eq!(found["price"].parse(), Ok(price), "{}", model.name);
                prices += 1;
            }
        }
    }
    assert!(prices > 0);
}
