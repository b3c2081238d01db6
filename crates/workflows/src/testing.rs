//! What this crate's tests share.

use lathe_domain::{
    dataset::Row,
    prompt::{Prompt, template::Template},
    scoring::cell::{Cell, Grade, Score},
};
use proptest::test_runner::{Config, RngSeed};

pub fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

pub fn row(text: &str) -> Row {
    Row::from_iter([("text".into(), text.into())])
}

pub fn plain(template: &str) -> Prompt {
    Prompt::plain(Template(template.into()))
}

/// A cell for each `expected>decision`, where `?` is an unparsed reply and `!` a failed call.
pub fn cells(text: &str) -> Vec<Cell> {
    let cell = |(position, text): (u32, &str)| {
        let (class, reply) = text.split_once('>').unwrap();
        let (grade, decision, cause) = match reply {
            "?" => (Grade::Unparsed, None, Some("not_json".into())),
            "!" => (Grade::Failed, None, Some("not_json".into())),
            _ if reply.eq_ignore_ascii_case(class) => (Grade::Correct, Some(reply.into()), None),
            _ => (Grade::Incorrect, Some(reply.into()), None),
        };
        let (class, reply) = (Some(class.into()), Some(reply.into()));
        Cell { grade, class, decision, cause, reply, ..Cell::failed(position, String::new()) }
    };
    (0..).zip(text.split_whitespace()).map(cell).collect()
}

/// A cell that the judge "quality" scored on two dimensions.
pub fn judged(facts: f64, tone: f64) -> Cell {
    let (composite, dimensions) =
        ((facts + tone) / 2.0, [("facts".into(), facts), ("tone".into(), tone)].into());
    let scores = vec![Score {
        judge: "quality".into(),
        composite,
        dimensions,
        notes: "n".into(),
        model: None,
        confirms: false,
        steps: Default::default(),
    }];
    let grade = if composite >= 0.7 { Grade::Correct } else { Grade::Incorrect };
    Cell { grade, scores, cause: None, ..Cell::failed(0, String::new()) }
}
