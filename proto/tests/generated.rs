//! The files that are written from the job's schema and the table of judgments. Each test fails if
//! its file is stale, and `make generated` writes them all.
#![allow(clippy::unwrap_used)]

use std::{collections::HashMap, env, fs, path::Path};

use lathe_domain::{scoring::judgment, text::number};
use lathe_proto::{
    schema::{self, Form, Key, MessageDescriptor, Spelling},
    v1,
};

/// Replaces what stands between `start` and `end`, or the file's end if that is empty.
fn keep_fresh(name: &str, start: &str, end: &str, fresh: &str) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(name);
    let old = fs::read_to_string(&path).unwrap_or_default();
    let from = old.find(start).unwrap() + start.len();
    let to = if end.is_empty() { old.len() } else { from + old[from..].find(end).unwrap() };
    let new = format!("{}{fresh}{}", &old[..from], &old[to..]);
    match env::var_os("WRITE_GENERATED") {
        _ if old == new => {}
        Some(_) => fs::write(path, new).unwrap(),
        None => assert!(old == new, "{name} is stale; run `make generated`"),
    }
}

#[test]
fn the_enum_of_judgments() {
    let value = |(kind, number): (&judgment::Kind, u32)| {
        let comment = kind.about().summary.replace(". ", ".\n  // ");
        format!("  // {comment}\n  JUDGMENT_{} = {number};\n", kind.as_str().to_uppercase())
    };
    let values: String = judgment::Kind::ALL.iter().zip(1..).map(value).collect();
    keep_fresh("proto/lathe/v1/job.proto", "JUDGMENT_UNSPECIFIED = 0;\n", "}\n", &values);
}

#[test]
fn the_json_schema() {
    keep_fresh("docs/job.schema.json", "", "", &format!("{:#}\n", schema::json_schema()));
}

#[test]
fn the_reference() {
    let mut page = String::new();
    section(&mut page, "", &schema::descriptor::<v1::Job>(), &mut HashMap::new());
    let mark = "<!-- The rest is written from the schema: `make generated`. -->\n";
    keep_fresh("docs/job-file.md", mark, "", &page);
}

/// A table's plain keys, and then a section for each table within it. `seen` has the heading under
/// which each message's keys stand, since several tables take those of a model.
fn section(
    page: &mut String,
    prefix: &str,
    table: &MessageDescriptor,
    seen: &mut HashMap<String, String>,
) {
    let mut all = schema::spellings(table);
    all.retain(|own| {
        own.key.field.parent_message() == table
            || !seen.contains_key(own.key.field.parent_message().name())
    });
    let (tables, plain): (Vec<_>, Vec<_>) =
        all.into_iter().partition(|own| own.form == Form::Value && own.key.table().is_some());
    *page += "\n| Key | Meaning |\n|---|---|\n";
    page.extend(plain.iter().map(row));
    for Spelling { name, key, .. } in tables {
        let (path, inner) = (format!("{prefix}{name}"), key.table().unwrap());
        let heading =
            if key.field.is_list() { format!("`[[{path}]]`") } else { format!("`[{path}]`") };
        *page += &format!(
            "\n{} {heading}\n\n{}{}\n",
            if prefix.is_empty() { "##" } else { "###" },
            key.about(),
            limits(&key)
        );
        match seen.get(inner.name()) {
            Some(first) => *page += &format!("It has the keys of {first}.\n"),
            None => {
                seen.insert(inner.name().into(), heading);
                section(page, &format!("{path}."), &inner, seen);
            }
        }
    }
}

fn row(Spelling { name, key, form }: &Spelling) -> String {
    match form {
        Form::Word(word) => format!("| `{name} = \"{word}\"` | {} |\n", key.about()),
        Form::File if key.rules.api_only => format!("| `{name}` | A file. {} |\n", key.about()),
        Form::File => format!("| `{name}` | The same, from a file. |\n"),
        Form::Value => {
            let choices =
                key.choices().into_iter().filter(|choice| !key.rules.except.contains(&choice.word));
            let words =
                Vec::from_iter(choices.map(|choice| format!("`{}`", choice.word))).join(", ");
            let choices = if words.is_empty() { words } else { format!(" Choices: {words}.") };
            format!("| `{name}` | {}{choices}{} |\n", key.about(), limits(key))
        }
    }
}

fn limits(key: &Key) -> String {
    let figure = |value: f64| if value >= 1e4 { number(value as u64) } else { value.to_string() };
    let range =
        key.rules.min.zip(key.rules.max).map(|(least, most)| match most >= f64::from(u32::MAX) {
            true => format!(" At least {}.", figure(least)),
            false => format!(" {} to {}.", figure(least), figure(most)),
        });
    let most = |limit: u32, unit| (limit > 0).then(|| format!(" Up to {}{unit}.", number(limit)));
    let default = key.default().map(|default| format!(" Default `{default}`."));
    [range, most(key.rules.max_chars, " characters"), most(key.rules.max_items, ""), default]
        .into_iter()
        .flatten()
        .collect()
}
