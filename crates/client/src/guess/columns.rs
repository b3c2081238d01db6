//! Which of a dataset's columns hold the answers, and which the model is to read.

use std::collections::{HashMap, HashSet};

use lathe_domain::{
    dataset::{Dataset, Row, chat, is_empty, literal},
    invalid::listed,
    prompt::template::can_name,
    text::{fold, shown},
};
use lathe_workflows::design::is_bookkeeping;
use serde_json::Value;

/// What other tools call the column with the answers, the likeliest first.
const ANSWERS: [&str; 25] = [
    "expected_output",
    "expected",
    "expected_answer",
    "ground_truth",
    "groundtruth",
    "gold",
    "gold_label",
    "gold_answer",
    "ideal",
    "correct_answer",
    "correct_label",
    "answer_key",
    "answerkey",
    "final_answer",
    "reference",
    "reference_answer",
    "label",
    "labels",
    "target",
    "targets",
    "answer",
    "answers",
    "output",
    "completion",
    "response",
];
/// The answers too, in a file that has none of the above.
const CLASSES: [&str; 7] =
    ["category", "intent", "class", "sentiment", "topic", "tags", "categories"];
/// These lead up to the answer, or describe the row, so a model in use would not have them.
const NOT_INPUTS: [&str; 17] = [
    "solution",
    "rationale",
    "explanation",
    "reasoning",
    "prediction",
    "level",
    "difficulty",
    "source",
    "lang",
    "language",
    "metadata",
    "meta",
    "annotator",
    "weight",
    "note",
    "notes",
    "remarks",
];
/// A column with more different values than this holds no labels.
const MAX_VARIETY: usize = 1_000;

/// Takes a dataset's rows one by one.
#[derive(Default)]
pub struct Columns {
    columns: HashMap<String, Column>,
    rows: usize,
}

#[derive(Default)]
struct Column {
    first: Value,
    values: HashSet<String>,
    /// How many rows hold their own place in the file, counted from the first row's number.
    counting: usize,
}

impl Columns {
    pub fn push(&mut self, row: &Row) {
        for (name, value) in row.iter().filter(|(_, value)| !is_empty(value)) {
            let (column, text) = (self.columns.entry(name.clone()).or_default(), shown(value));
            if column.values.is_empty() {
                column.first = literal::parse(&text).unwrap_or(value.clone());
            }
            if column.values.len() <= MAX_VARIETY {
                column.values.insert(fold(&text));
            }
            let start = shown(&column.first).parse::<usize>().ok().filter(|start| *start <= 1);
            column.counting +=
                usize::from(start.is_some_and(|start| text.parse() == Ok(start + self.rows)));
        }
        self.rows += 1;
    }

    /// The columns of the rows or, where each is one object as in OpenAI's evals, its paths.
    pub fn names(&self, dataset: &Dataset) -> Vec<String> {
        match &dataset.columns[..] {
            [only] if let Some(members) = self.first(only).as_object() => {
                members.keys().map(|key| format!("{only}.{key}")).collect()
            }
            columns => columns.into(),
        }
    }

    /// Whether one of the inputs lists options that an answer could give the place of.
    pub fn has_options(&self, inputs: &[String]) -> bool {
        inputs.iter().any(|name| {
            ["choices", "options", "endings"].contains(&&*spelled(name))
                && self.first(name).is_array()
        })
    }

    fn first(&self, name: &str) -> &Value {
        self.columns.get(name).map_or(&Value::Null, |column| &column.first)
    }

    pub fn conversation<'a>(&self, names: &'a [String]) -> Option<&'a String> {
        let has_user =
            |messages: Vec<Value>| messages.iter().any(|it| chat::role(it) == Some("user"));
        names.iter().find(|name| chat::messages(self.first(name)).is_some_and(has_user))
    }

    fn is_bookkeeping(&self, name: &str) -> bool {
        let counts_rows = self.columns.get(name).is_some_and(|column| column.counting == self.rows);
        is_bookkeeping(name) || counts_rows && self.rows > 2
    }

    /// The path of the answers among `names`, or the question that would settle it. It is the
    /// column with a usual name, else a conversation's last turn, else the only one whose values
    /// repeat, else the second of two.
    pub fn expected(&self, names: &[String]) -> Result<String, String> {
        let named = |usual: &&str| names.iter().find(|name| spelled(name) == *usual);
        let usable: Vec<_> = names.iter().filter(|name| !self.is_bookkeeping(name)).collect();
        let repeats = |name: &&&String| {
            let variety = self.columns.get(**name).map_or(0, |column| column.values.len());
            variety > 1
                && variety <= MAX_VARIETY
                && variety < self.rows
                && !NOT_INPUTS.contains(&&*spelled(name))
        };
        let by_values = match (&Vec::from_iter(usable.iter().filter(repeats))[..], &usable[..]) {
            ([only], _) => Some(**only),
            (_, [_, second]) => Some(*second),
            _ => None,
        };
        let found = ANSWERS
            .iter()
            .find_map(named)
            .or(self.conversation(names))
            .or(CLASSES.iter().find_map(named));
        let name = found.or(by_values).ok_or_else(|| {
            format!(
                "cannot tell which of {} holds the right answers; give --set \
                 dataset.expected=COLUMN",
                listed(names)
            )
        })?;
        // A model can do more with a label's name than with its code.
        let spelled_out = names
            .iter()
            .find(|other| [format!("{name}_text"), format!("{name}_name")].contains(other));
        let name = spelled_out.unwrap_or(name);
        // As SQuAD and its many followers have it.
        let first = self.first(name);
        let is_span =
            |value: &Value| value.get("text").is_some() && value.get("answer_start").is_some();
        Ok(if is_span(first) || is_span(&first[0]) { format!("{name}.text") } else { name.clone() })
    }

    /// The paths among `names` that a model in use would be given. An object gives one for each key.
    pub fn inputs(&self, names: &[&String], expected: &[String]) -> Vec<String> {
        // A column such as `label_text` beside `label` would give the answer away.
        let is_answer = |name: &str| {
            let name = spelled(name);
            ANSWERS.iter().chain(&CLASSES).any(|usual| *usual == name)
                || expected.iter().any(|path| name.split('_').any(|word| word == spelled(path)))
        };
        let paths = names.iter().flat_map(|&name| match self.first(name).as_object() {
            Some(members) if spelled(name).starts_with("input") => {
                members.keys().map(|key| format!("{name}.{key}")).collect()
            }
            _ => vec![name.clone()],
        });
        let usable: Vec<_> = paths
            .filter(|path| can_name(path) && !self.is_bookkeeping(path) && !is_answer(path))
            .collect();
        let telling = usable.iter().filter(|path| !NOT_INPUTS.contains(&&*spelled(path)));
        // To a translator, `source` is the text.
        if telling.clone().next().is_some() { telling.cloned().collect() } else { usable }
    }
}

/// Whether a column's name says that it holds labels.
pub fn is_of_labels(name: &str) -> bool {
    let name = spelled(name);
    name.contains("label") || CLASSES.contains(&&*name)
}

fn spelled(name: &str) -> String {
    fold(name.rsplit('.').next().unwrap_or(name)).replace([' ', '-'], "_")
}
