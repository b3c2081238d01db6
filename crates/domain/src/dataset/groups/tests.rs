use std::collections::HashSet;

use fastrand::Rng;
use serde_json::json;

use super::*;

fn groups(rows: &[(String, String)]) -> Vec<u64> {
    let row = |(text, label): &(String, String)| {
        Row::from_iter([("text".into(), json!(text)), ("label".into(), json!(label))])
    };
    let mut sampler = Sampler::new(Likeness::new(&["text".into()], Some(&"label".into())));
    for each in rows {
        sampler.push(&row(each));
    }
    let mut grouper = sampler.into_grouper();
    let mut members = Vec::from_iter(rows.iter().map(|each| Member::of(grouper.push(&row(each)))));
    grouper.finish(&mut members);
    members.iter().map(|member| member.group).collect()
}

fn count(rows: impl IntoIterator<Item = (String, String)>) -> usize {
    HashSet::<_>::from_iter(groups(&Vec::from_iter(rows))).len()
}

/// So many made-up words, out of 5,000.
fn sentence(seed: u64, words: usize) -> String {
    let mut rng = Rng::with_seed(seed);
    let word = |_| {
        let mut rng = Rng::with_seed(rng.u64(..5_000));
        String::from_iter((0..6).map(|_| rng.lowercase()))
    };
    Vec::from_iter((0..words).map(word)).join(" ")
}

fn complaints(words: usize) -> Vec<(String, String)> {
    let openings = ["", "Hi, ", "Hello! ", "Dear team: ", "URGENT "];
    let filed = |row: usize| {
        let (complaint, copy) = (row % 30, row / 30);
        let (opening, text) = (openings[copy % 5], sentence(complaint as u64, words));
        (format!("{opening}{text} (ref {})", 1_000 + row), format!("team {}", complaint % 3))
    };
    (0..300).map(filed).collect()
}

#[test]
fn thirty_complaints_filed_ten_times_are_thirty_groups_however_long() {
    for words in [6, 12, 40, 500] {
        assert_eq!(count(complaints(words)), 30, "{words}");
    }
}

#[test]
fn the_order_of_the_rows_does_not_matter() {
    let mut rows = complaints(6);
    let mut forwards = groups(&rows);
    rows.reverse();
    forwards.reverse();
    assert_eq!(groups(&rows), forwards);
}

#[test]
fn rows_from_a_template_stay_apart() {
    let label = |row: usize, classes: usize| (row % classes).to_string();
    let tickets =
        (0..300).map(|row| (format!("ticket {row} about topic {}", row % 7), label(row, 7)));
    assert_eq!(count(tickets), 300);

    let sums = (0..900).map(|row| (row / 30, row % 30));
    assert_eq!(count(sums.map(|(a, b)| (format!("What is {a} + {b}?"), (a + b).to_string()))), 900);

    let form = sentence(0, 200);
    let filled = (1..=300).map(|row| (format!("{form} {}", sentence(row, 5)), String::new()));
    assert_eq!(count(filled), 300);

    let by_class = |row| (format!("{} {row}", sentence(row as u64 % 4, 20)), label(row, 4));
    assert_eq!(count((0..300).map(by_class)), 300);
}

fn are_together(one: (&str, &str), other: (&str, &str)) -> bool {
    let pair = [one, other].map(|(text, label)| (text.to_owned(), label.to_owned()));
    let others = (0..60).map(|row| (sentence(row, 8), "other".into()));
    let groups = groups(&Vec::from_iter(pair.into_iter().chain(others)));
    groups[0] == groups[1]
}

#[test]
fn a_slip_or_punctuation_makes_no_new_row() {
    for (one, other) in [
        ("Where is it?", "where is it"),
        ("My new kettle leaks around the handle", "My new kettle leeks around the handle!"),
        ("我上周买的水壶一直漏水，想要退款", "你好，我上周买的水壶一直漏水，想退款"),
    ] {
        assert!(are_together((one, "a"), (other, "A")), "{other}");
    }
}

#[test]
fn another_answer_or_another_image_makes_another_row() {
    let review = "The room was clean and the staff were very";
    assert!(!are_together((&format!("{review} kind"), "good"), (&format!("{review} rude"), "bad")));
    assert!(are_together((review, "good"), (review, "bad")), "duplicates are together regardless");

    let [one, other] =
        ["a", "b"].map(|name| format!("https://shop.test/img/spring/shoes/{name}.png"));
    assert!(!are_together((&one, "shoe"), (&other, "shoe")));
}

#[test]
fn a_declared_group_joins_rows_and_their_duplicates() {
    let mut grouper = Sampler::new(Likeness::new(&["text".into()], None)).into_grouper();
    let mut members = [("a", 1), ("b", 1), ("b", 0), ("c", 0), ("d", 0)].map(|(text, declared)| {
        let key = grouper.push(&Row::from_iter([("text".into(), json!(text))]));
        Member { declared: NonZeroU64::new(declared), ..Member::of(key) }
    });
    grouper.finish(&mut members);
    let groups = members.map(|member| member.group);
    assert_eq!(groups[..3], [groups[0]; 3]);
    assert_eq!(HashSet::<_>::from_iter(groups).len(), 3);
}
