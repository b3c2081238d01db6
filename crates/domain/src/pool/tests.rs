use serde_json::json;

use super::*;
use crate::prompt::{retrieval::vote, tests::row};

fn comparing(embedder: Option<&str>) -> Comparing {
    let (columns, group) = (vec!["text".into()], Some("customer".into()));
    Comparing { columns, group, embedder: embedder.map(Into::into) }
}

fn entry(inputs: Row, label: &str, group: u64) -> Entry {
    let keys = comparing(None).keys(&inputs);
    let example = Example { row: 0, inputs, expected: json!(label), reply: None };
    Entry { example, group, keys, embedding: None }
}

fn lexical(rows: &[(&str, &str)]) -> Index {
    let entries =
        rows.iter().zip(0..).map(|(&(text, label), group)| entry(row(text), label, group));
    Index::new(comparing(None), entries.collect())
}

fn nearest(index: &Index, row: &Row, group: u64, k: u32) -> Vec<Neighbour> {
    index.nearest(&Query { row, group, embedding: None }, k).unwrap()
}

fn positions(neighbours: &[Neighbour]) -> Vec<u32> {
    neighbours.iter().map(|it| it.position).collect()
}

#[test]
fn wording_is_compared_in_any_script() {
    let index = lexical(&[
        ("I want my money back", "refund"),
        ("My card has not arrived", "card"),
        ("我想申请退款", "refund"),
        ("我的银行卡还没有收到", "card"),
    ]);
    for (text, wanted) in [("when do CARDS arive?", 1), ("怎么退款", 2), ("卡什么时候能收到", 3)]
    {
        assert_eq!(positions(&nearest(&index, &row(text), 9, 1)), [wanted], "{text}");
    }
}

/// Stored replies are found by their requests, so other figures here would waste them.
#[test]
fn similarities_are_the_same_on_every_machine() {
    let index = lexical(&[("lost my card", "a"), ("my card is late", "b"), ("refund", "c")]);
    let found = nearest(&index, &row("my card was lost"), 9, 2);
    assert_eq!(Vec::from_iter(found.iter().map(|it| it.similarity)), [0.7701936, 0.35595727]);
}

#[test]
fn a_rows_own_group_is_passed_over_by_whichever_name() {
    let of = |text, customer: &str| {
        Row::from_iter(row(text).into_iter().chain([("customer".into(), json!(customer))]))
    };
    let rows = [(of("lost card", "ann"), 1), (of("lost cards", "ann"), 1), (of("card", "bo"), 2)];
    let index = Index::new(comparing(None), rows.map(|(row, group)| entry(row, "a", group)).into());
    let found = |row: Row, group| positions(&nearest(&index, &row, group, 3));
    assert_eq!(found(of("a lost card", "cy"), 9), [0, 1, 2]);
    assert_eq!(found(of("a lost card", "cy"), 1), [2], "by its name in the split");
    assert_eq!(found(row("Lost  CARD"), 9), [2], "by a duplicate");
    assert_eq!(found(of("a lost card", "ann"), 9), [2], "by the column");
}

#[test]
fn one_near_row_outvotes_two_distant_ones() {
    let index =
        lexical(&[("my pin", "pin"), ("my card was stolen", "theft"), ("my new pin", "pin")]);
    let found = nearest(&index, &row("my card got stolen"), 9, 3);
    let (answer, share) = vote(&found).unwrap();
    assert!(answer == "theft" && share > 0.9, "{answer} {share}");
    assert_eq!(vote(&[]), None);
}

#[test]
fn a_large_pool_of_embeddings_still_finds_the_nearest() {
    let mut rng = fastrand::Rng::with_seed(1);
    // All lie to one side, as a real embedder's do.
    let mut point = || Vec::from_iter((0..48).map(|_| 1.0 + rng.f64()));
    let points = Vec::from_iter((0..10_500).map(|_| point()));
    let template = entry(row("x"), "a", 0);
    let entries =
        points.iter().map(|it| Entry { embedding: Some(Embedding::new(it)), ..template.clone() });
    let index = Index::new(comparing(Some("e")), entries.collect());
    let find = |values: &[f64]| {
        index.nearest(
            &Query { row: &row("y"), group: 9, embedding: Some(&Embedding::new(values)) },
            1,
        )
    };
    for wanted in [0, 5_000, 10_499] {
        let near = Vec::from_iter(
            points[wanted].iter().zip(point()).map(|(own, other)| own + other / 4.0),
        );
        assert_eq!(positions(&find(&near).unwrap()), [wanted as u32]);
    }
    assert_eq!(find(&[1.0; 3]), Err(OtherEmbedder { given: 3, wanted: 48 }));
}

#[test]
fn a_large_pool_looks_past_a_group_that_would_fill_its_shortlist() {
    let mut rng = fastrand::Rng::with_seed(1);
    let template = entry(row("x"), "a", 0);
    let entries = (0..10_500).map(|at| {
        let is_own = at < 3_000;
        let values = Vec::from_iter((0..48).map(|_| if is_own { 1.0 } else { rng.f64() - 0.5 }));
        Entry { embedding: Some(Embedding::new(&values)), group: is_own.into(), ..template.clone() }
    });
    let index = Index::new(comparing(Some("e")), entries.collect());
    let query = Query { row: &row("y"), group: 1, embedding: Some(&Embedding::new(&[1.0; 48])) };
    let found = positions(&index.nearest(&query, 8).unwrap());
    assert!(found.len() == 8 && found.iter().all(|&at| at >= 3_000), "{found:?}");
}
