//! The references have the names that `compatibility/` lists, which other tests hold to the code.

use std::{collections::BTreeSet, fs};

use lathe_domain::model::catalog::SUGGESTIONS;
use lathe_tests::{
    manual::{CHECKOUT, pages},
    snapshot,
};
use regex::Regex;

fn listed(name: &str) -> String {
    fs::read_to_string(snapshot::folder().join(name)).unwrap()
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|it: char| !it.is_alphanumeric() && it != '_')
}

#[test]
fn every_variable_is_in_the_manual_or_a_flags_help() {
    let text: String =
        pages().into_iter().map(|page| page.text).chain([listed("commands.txt")]).collect();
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
