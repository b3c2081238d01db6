//! Each parser, with what the product next does with its result.

use std::{collections::BTreeMap, fs, ops::ControlFlow, sync::LazyLock};

use lathe_domain::{
    bundle::Bundle,
    dataset::{Row, literal},
    digest::sha256,
    model::reply::Reply,
    pool::{Index, Query},
    prompt::{
        Prompt,
        template::{self, Template},
    },
    scoring::judgment::{Judgment, Kind, Settings},
    version::{Input, Step},
};
use lathe_ingest::Options;
use serde_json::{Value, json};
use tempfile::NamedTempFile;

/// Returns whether it took the input.
pub type Parser = fn(&[u8]) -> bool;

pub const ALL: [(&str, Parser); 5] = [
    ("csv", |bytes| dataset(".csv", bytes)),
    ("json", |bytes| dataset(".json", bytes) | dataset(".jsonl", bytes)),
    ("template", |bytes| str::from_utf8(bytes).is_ok_and(template)),
    ("reply", |bytes| str::from_utf8(bytes).is_ok_and(reply)),
    ("bundle", |bytes| bundle(bytes).is_some()),
];

static JUDGMENTS: LazyLock<Vec<Judgment>> = LazyLock::new(|| {
    let settings =
        [json!({"values": ["billing", "退款"]}), json!({"threshold": 0.5, "pattern": "(\\w+)"})];
    let settings = settings.map(|it| serde_json::from_value::<Settings>(it).expect("settings"));
    let judgment = |kind: &Kind| settings.iter().find_map(|it| kind.parse(it).ok());
    Kind::ALL.iter().filter_map(judgment).collect()
});

fn row() -> Row {
    Row::from_iter([("text".into(), json!("my {{text}} parcel")), ("label".into(), json!("a"))])
}

fn dataset(extension: &str, bytes: &[u8]) -> bool {
    let file = NamedTempFile::with_suffix(extension).expect("a file");
    fs::write(&file, bytes).expect("room on the disk");
    let (columns, expected) = (vec!["label".into(), "text".into()], Some("label".into()));
    let options = Options { columns, expected, ..Options::default() };
    // A cell may spell a list or an object, as Python prints them.
    let visit = |row: &Row| {
        row.values().filter_map(Value::as_str).for_each(|text| drop(literal::parse(text)));
    };
    let take = |json: String| {
        serde_json::from_str::<Row>(&json).expect("a row that the store can read back");
        ControlFlow::Continue(())
    };
    lathe_ingest::read(file.path(), &options, visit, take).is_ok()
}

fn template(text: &str) -> bool {
    let escaped = Template(template::literal(text));
    assert_eq!(escaped.render(&row()), text, "an escaped text is sent as it is");

    let template = Template(text.into());
    let rendered = template.render(&row());
    assert!(rendered.is_char_boundary(template.lead()));
    assert_eq!(template.rename(|name| name).render(&row()), rendered);
    let prompt = Prompt { system: Some(template.clone()), ..Prompt::plain(template) };
    prompt.open_request();
    // The gateway reads a row back out of the messages that a caller has rendered.
    let messages = json!([{"role": "user", "content": rendered}]);
    drop(prompt.row_of(&messages, &Value::Null));
    !prompt.variables().is_empty()
}

/// The first line is the expected answer, and the rest is what the model says.
fn reply(text: &str) -> bool {
    let (expected, said) = text.split_once('\n').unwrap_or(("billing", text));
    let expected = literal::parse(expected).unwrap_or_else(|| expected.into());
    let classes =
        BTreeMap::from(["billing", "not billing", "退款"].map(|it| (it.into(), it.into())));
    let reply = Reply::new(said.into(), None, None);
    let answers = [reply.answer().map(Value::from), reply.object().map(Value::from)];
    for judgment in JUDGMENTS.iter().filter(|it| it.check_expected(&expected).is_ok()) {
        for answer in &answers {
            let score = judgment.grade(answer.clone(), Some(&expected), &classes).score();
            assert!(score.is_none_or(|it| (0.0..=1.0).contains(&it)), "{judgment:?}: {score:?}");
        }
    }
    answers[0].is_ok()
}

/// The input is a bundle's contents, since no change to a whole file would pass its checksum.
fn bundle(bytes: &[u8]) -> Option<()> {
    let contents: Value = serde_json::from_slice(bytes).ok()?;
    let checksum = sha256(&contents.to_string());
    let file = json!({"format": "lathe-bundle", "sha256": checksum, "contents": contents});
    let Bundle { version, pool, .. } = Bundle::read(&file.to_string()).ok()?.identified();

    let (row, scoring) = (&row(), &version.scoring());
    let neighbours = match &version.prompt.retrieval {
        Some(retrieval) => {
            let embedding = pool[0].embedding.clone();
            let query = Query { row, group: 0, embedding: embedding.as_ref() };
            Index::new(retrieval.pool.comparing.clone(), pool).nearest(&query, retrieval.k).ok()?
        }
        None => Vec::new(),
    };
    let input = Input { neighbours: &neighbours, ..version.input(scoring, row, 0) };
    for replies in [&[][..], &[Reply::new(r#"{"label": "billing"}"#.into(), None, None)]] {
        if let Step::Answer(answer) = version.next(&input, replies) {
            scoring.judgment.grade(answer, Some(&json!("billing")), &scoring.classes);
        }
    }
    Some(())
}
