//! The tools of an inspecting slot. They are pure functions of the evidence: a name is only ever
//! compared with the documents' names, so no path can reach a file.

use lathe_domain::{
    model::tool::{Tool, ToolCall, ToolResult},
    text::clip,
};
use regex::RegexBuilder;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Document, size};

/// Kept free in a result, to say how to go on.
const NOTE_BYTES: usize = 120;
const MATCH_CHARS: usize = 240;
const MAX_ERROR_CHARS: usize = 120;
/// The least room in which a result is of any use.
pub const MIN_RESULT_BYTES: u32 = 1 << 10;

#[derive(Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
enum Use {
    List { skip: Option<usize> },
    Find { name_contains: String, skip: Option<usize> },
    Search { pattern: String, name: Option<String>, skip: Option<usize> },
    Read { name: String, line: Option<usize>, column: Option<usize> },
}

pub fn offered() -> Vec<Tool> {
    let tool = |name: &str, description: &str, properties: Value, required: &[&str]| Tool {
        name: name.into(),
        description: description.into(),
        parameters: json!({"type": "object", "properties": properties, "required": required}),
    };
    let (text, whole) = (json!({"type": "string"}), json!({"type": "integer"}));
    vec![
        tool("list", "Lists the documents in the evidence.", json!({"skip": whole}), &[]),
        tool(
            "find",
            "Lists the documents whose names contain some text, in any case.",
            json!({"name_contains": text, "skip": whole}),
            &["name_contains"],
        ),
        tool(
            "search",
            "Gives the lines that match a regular expression, in all documents or the named one.",
            json!({"pattern": text, "name": text, "skip": whole}),
            &["pattern"],
        ),
        tool(
            "read",
            "Reads a document with its line numbers, from the start or from a line and column.",
            json!({"name": text, "line": whole, "column": whole}),
            &["name"],
        ),
    ]
}

/// The other tools give only names.
pub fn shows_text(call: &ToolCall) -> bool {
    matches!(call.name.as_str(), "search" | "read")
}

/// The result takes at most `limit` bytes, even as a JSON string.
pub fn call(evidence: &[Document], call: &ToolCall, limit: usize) -> ToolResult {
    let result = parse(call).and_then(|it| answer(evidence, it, limit.saturating_sub(NOTE_BYTES)));
    result.map_err(|error| clip(&error, MAX_ERROR_CHARS))
}

fn parse(ToolCall { name, arguments, .. }: &ToolCall) -> Result<Use, String> {
    let arguments = if arguments.trim().is_empty() { "{}" } else { arguments };
    let arguments: Value = serde_json::from_str(arguments)
        .map_err(|error| format!("the arguments are not JSON: {error}"))?;
    serde_json::from_value(json!({name: arguments})).map_err(|error| error.to_string())
}

fn answer(evidence: &[Document], wish: Use, room: usize) -> ToolResult {
    let entry = |it: &Document| format!("{} ({} bytes)", it.name, it.text.len());
    let named = |name: &str| {
        let found = evidence.iter().find(|it| it.name == name);
        found.ok_or("the evidence has no document of this name; `list` gives the names")
    };
    Ok(match wish {
        Use::List { skip } => page(evidence.iter().map(entry), skip, room),
        Use::Find { name_contains, skip } => {
            let part = name_contains.to_lowercase();
            let found = evidence.iter().filter(|it| it.name.to_lowercase().contains(&part));
            page(found.map(entry), skip, room)
        }
        Use::Search { pattern, name, skip } => {
            let pattern = RegexBuilder::new(&pattern).size_limit(1 << 20).build();
            let pattern = &pattern.map_err(|_| "the pattern is no valid regular expression")?;
            let only = name.as_deref().map(named).transpose()?;
            let matches = only.map_or(evidence, std::slice::from_ref).iter().flat_map(|it| {
                (1..).zip(it.text.lines()).filter_map(move |(number, line)| {
                    let start = pattern.find(line)?.start().saturating_sub(MATCH_CHARS / 2);
                    let shown = clip(&line[line.floor_char_boundary(start)..], MATCH_CHARS);
                    Some(format!("{}:{number}: {shown}", it.name))
                })
            });
            page(matches, skip, room)
        }
        Use::Read { name, line, column } => {
            read(named(&name)?, line.unwrap_or(1).max(1), column.unwrap_or(1).max(1), room)?
        }
    })
}

fn page(entries: impl Iterator<Item = String>, skip: Option<usize>, mut room: usize) -> String {
    let mut page = String::new();
    for (at, entry) in entries.enumerate().skip(skip.unwrap_or(0)) {
        let fitting = fitting(&entry, &mut room);
        if fitting.len() < entry.len() && !page.is_empty() {
            return page + &format!("[There is more: call again with skip {at}.]");
        }
        page.extend([fitting, "\n"]);
    }
    if page.is_empty() { "[Nothing was found.]".into() } else { page }
}

fn read(document: &Document, from_line: usize, from_column: usize, mut room: usize) -> ToolResult {
    let mut page = String::new();
    for (number, line) in (1..).zip(document.text.lines()).skip(from_line - 1) {
        let skipped = if number == from_line { from_column - 1 } else { 0 };
        let (margin, rest) = (format!("{number}: "), String::from_iter(line.chars().skip(skipped)));
        room = room.saturating_sub(margin.len());
        let shown = fitting(&rest, &mut room);
        page.extend([&margin, shown, "\n"]);
        if room == 0 {
            let column = 1 + skipped + shown.chars().count();
            return Ok(
                page + &format!("[There is more: read on from line {number}, column {column}.]")
            );
        }
    }
    match page.is_empty() {
        true => Err(format!("the document has {} lines", document.text.lines().count())),
        false => Ok(page),
    }
}

/// As much of a line as there is room for, which is taken from the room with the line's end.
fn fitting<'a>(line: &'a str, room: &mut usize) -> &'a str {
    for (at, c) in line.char_indices() {
        let bytes = size(c.encode_utf8(&mut [0; 4])) - size("");
        if bytes > *room {
            *room = 0;
            return &line[..at];
        }
        *room -= bytes;
    }
    *room = room.saturating_sub(size("\n") - size(""));
    line
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn run(text: &str, name: &str, arguments: &str) -> ToolResult {
        let evidence = [("src/Main.rs", text), ("notes.md", "todo: pay\n")]
            .map(|(name, text)| Document { name: name.into(), text: text.into() });
        let wish =
            ToolCall { name: name.into(), arguments: arguments.into(), ..Default::default() };
        call(&evidence, &wish, MIN_RESULT_BYTES as usize)
    }

    #[test]
    fn the_evidence_can_be_listed_found_searched_and_read() {
        let run = |name, arguments| run("fn pay() {}\nfn refund() {}\n", name, arguments).unwrap();
        assert_eq!(run("list", ""), "src/Main.rs (27 bytes)\nnotes.md (10 bytes)\n");
        assert_eq!(run("find", r#"{"name_contains": "main"}"#), "src/Main.rs (27 bytes)\n");
        assert_eq!(
            run("search", r#"{"pattern": "p.y"}"#),
            "src/Main.rs:1: fn pay() {}\nnotes.md:1: todo: pay\n"
        );
        assert_eq!(run("read", r#"{"name": "src/Main.rs", "line": 2}"#), "2: fn refund() {}\n");
    }

    #[test]
    fn a_bad_call_is_an_error_for_the_model() {
        for (name, arguments, error) in [
            ("write", "{}", "unknown variant `write`"),
            ("read", "{\"name\": ", "not JSON"),
            ("read", "{}", "missing field `name`"),
            ("read", r#"{"name": "notes.md", "mode": "w"}"#, "unknown field `mode`"),
            ("read", r#"{"name": "notes.md", "line": 9}"#, "has 1 lines"),
            ("read", r#"{"name": "src/../notes.md"}"#, "no document of this name"),
            ("search", r#"{"pattern": "("}"#, "no valid regular expression"),
        ] {
            let said = run("", name, arguments).unwrap_err();
            assert!(said.contains(error), "{said}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 24, ..crate::testing::seeded() })]

        #[test]
        fn all_of_a_document_can_be_read_in_results_that_fit(text in "(x{0,1500}|\"|\t|退|\n){0,12}x") {
            let (mut from, mut read) = (json!({"name": "src/Main.rs"}), String::new());
            loop {
                let page = run(&text, "read", &from.to_string()).unwrap();
                prop_assert!(size(&page) <= MIN_RESULT_BYTES as usize);
                read.extend(page.lines().filter_map(|it| it.strip_prefix(char::is_numeric)?.split(": ").nth(1)));
                let Some((_, rest)) = page.split_once("from line ") else { break };
                let (line, column) = rest.trim_end_matches(".]").split_once(", column ").unwrap();
                from["line"] = json!(line.parse::<u32>().unwrap());
                from["column"] = json!(column.parse::<u32>().unwrap());
            }
            prop_assert_eq!(read, text.replace('\n', ""));
        }
    }
}
