//! What an external optimiser is shown of a row: of one that selects, numbers only.

use std::collections::BTreeMap;

use lathe_domain::{
    dataset::{Row, split::Part},
    scoring::cell::{Cell, Grade, RowCells},
    text::{clip, shown},
};
use lathe_proto::v1;
use lathe_workflows::{design::Fields, search::evidence::Sample};

const MAX_CHARS: usize = 100_000;

pub fn training_row(fields: &Fields, row: &Row) -> v1::TrainingRow {
    let Sample { fields, expected, .. } = Sample::new(fields, 0, row, None);
    let text = |value| clip(&shown(value), MAX_CHARS);
    v1::TrainingRow {
        fields: fields.iter().map(|(name, value)| (name.clone(), text(value))).collect(),
        expected: expected.as_ref().map(text),
    }
}

pub fn entry(
    fields: &Fields,
    part: Part,
    row: &Row,
    cells: &RowCells,
    traces: bool,
) -> v1::RowResult {
    let mut judges = BTreeMap::new();
    for (name, value) in cells.iter().filter(|_| cells.is_scored()).flat_map(Cell::figures) {
        *judges.entry(name).or_default() += value / cells.0.len() as f64;
    }
    let mut entry = v1::RowResult { score: cells.score(), judges, ..Default::default() };
    let failed = cells.iter().find(|cell| cell.grade == Grade::Failed);
    if let (Part::Train, Some(cell)) = (part, failed.or(cells.worst())) {
        entry.reply = cell.reply.as_deref().map(|reply| clip(reply, MAX_CHARS));
        if traces {
            let v1::TrainingRow { fields, expected } = training_row(fields, row);
            (entry.fields, entry.feedback) = (fields, Some(feedback(cell, expected)));
        }
    }
    entry
}

fn feedback(cell: &Cell, expected: Option<String>) -> String {
    let cause = cell.cause.as_deref().unwrap_or_default();
    let grade = match cell.grade {
        Grade::Correct => "The answer is right.".into(),
        Grade::Incorrect | Grade::Recorded => "The answer is wrong.".into(),
        Grade::Unparsed => format!("No answer could be read from the reply: {cause}."),
        Grade::Failed => format!("The call failed: {cause}"),
    };
    let expected = expected.map(|answer| format!("The expected answer is: {answer}"));
    let notes = cell.scores.iter().filter(|score| !score.notes.is_empty());
    let notes = notes.map(|score| format!("{}: {}", score.judge, score.notes));
    let lines: Vec<_> = [grade].into_iter().chain(expected).chain(notes).collect();
    clip(&lines.join("\n"), MAX_CHARS)
}
