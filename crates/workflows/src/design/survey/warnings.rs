//! What looks wrong in a dataset, although it can be used.

use std::collections::BTreeMap;

use lathe_domain::{
    dataset::split::Part,
    invalid::listed,
    text::{count, normalise},
};

use super::{Survey, labels::Class};

/// A class of one row stands out if the others have this many on average.
const USUAL_CLASS_ROWS: usize = 10;

/// Rows that have some flaw.
#[derive(Default)]
pub struct Sightings {
    rows: u32,
    first: Option<String>,
}

impl Survey<'_> {
    pub(super) fn warnings(&mut self) -> Vec<String> {
        // In place, since a second list would add much to the memory that a large file takes.
        self.members.sort_unstable_by_key(|member| (member.key, member.file, member.row));
        let all = [
            self.gaps(),
            self.blanks(),
            self.conflicts(),
            self.cases(),
            self.lookalikes(),
            self.strays(),
        ];
        self.members.sort_unstable_by_key(|member| (member.file, member.row));
        all.into_iter().flatten().collect()
    }

    fn strays(&self) -> Option<String> {
        let stands_out = self.members.len() >= USUAL_CLASS_ROWS * self.answers.classes.len();
        let classes =
            self.answers.classes.values().filter(|_| stands_out && self.answers.are_classes());
        let lone = classes.filter(|class| matches!(class.spellings[..], [(_, 1)]));
        let names: Vec<_> = lone.flat_map(Class::spelled).collect();
        (!names.is_empty()).then(|| {
            format!(
                "Only one row has each of these labels, which may be slips: {}.",
                listed(&names)
            )
        })
    }

    fn gaps(&self) -> Option<String> {
        let (field, (rows, first)) =
            (self.fields.expected.as_ref()?.paths.join("\" or \""), self.unlabelled.any()?);
        Some(format!("Set aside {rows} with no \"{field}\", first at {first}."))
    }

    fn blanks(&self) -> Option<String> {
        let (rows, first) = self.without_input.any()?;
        Some(format!("Found {rows} with nothing for the prompt to read, first at {first}."))
    }

    /// The members are in order of their keys.
    fn conflicts(&self) -> Option<String> {
        let conflicts = self.members.chunk_by(|a, b| a.key == b.key).filter_map(|group| {
            let other = group.iter().find(|member| member.stratum != group[0].stratum)?;
            Some([group[0], *other].map(|member| (member.file, member.row)))
        });
        let [one, other] = conflicts.clone().min()?.map(|(file, row)| place(file, row));
        Some(format!(
            "Found {} with conflicting labels in duplicate rows, first at {one} and {other}. No \
             prompt can get both right.",
            count(conflicts.count() as u32, "input"),
        ))
    }

    fn cases(&self) -> Option<String> {
        let spellings = self
            .answers
            .classes
            .values()
            .filter(|_| self.answers.are_classes())
            .map(Class::spelled);
        let sets = in_sets(spellings)?;
        Some(format!("Some labels differ only in case, and count as one class: {sets}."))
    }

    fn lookalikes(&self) -> Option<String> {
        let mut alike = BTreeMap::<_, Vec<_>>::new();
        for (name, class) in self.answers.classes.iter().filter(|_| self.answers.are_classes()) {
            alike.entry(outline(name)).or_default().extend(class.spelled().into_iter().next());
        }
        Some(format!(
            "Some labels differ only in spelling, yet count as different classes: {}. If they \
             mean the same, spell them alike.",
            in_sets(alike.into_values())?,
        ))
    }
}

impl Sightings {
    pub fn add(&mut self, file: Part, row: u32) {
        self.rows += 1;
        self.first.get_or_insert_with(|| place(file, row));
    }

    /// How many and where the first is, in words.
    fn any(&self) -> Option<(String, &str)> {
        Some((count(self.rows, "row"), self.first.as_deref()?))
    }
}

fn place(file: Part, row: u32) -> String {
    match file {
        Part::Train => format!("row {row}"),
        _ => format!("row {row} of the {file} file"),
    }
}

/// Equal for `lost card`, `lost-card` and `lost_card.`, but not for `A` and `A-`, or `1` and `-1`.
fn outline(label: &str) -> String {
    let label = normalise(label);
    let label = label.strip_suffix(".0").unwrap_or(&label).trim_end_matches('.');
    let is_signed = label.starts_with('-') || label.ends_with('-');
    label.replace(|c| c == ' ' || c == '_' || (c == '-' && !is_signed), "")
}

/// Names the first few of the sets that have several labels.
fn in_sets(sets: impl Iterator<Item = Vec<String>>) -> Option<String> {
    const SHOWN: usize = 3;
    let mut sets: Vec<_> = sets.filter(|set| set.len() > 1).map(|set| listed(&set)).collect();
    if sets.len() > SHOWN {
        let more = sets.split_off(SHOWN).len();
        sets.push(format!("and {more} more"));
    }
    (!sets.is_empty()).then(|| sets.join("; "))
}

#[cfg(test)]
mod tests {
    use lathe_domain::{dataset::groups::Sampler, id::DatasetId, run::Kind};
    use serde_json::json;
    use uuid::Uuid;

    use super::*;
    use crate::{
        design::{Fields, survey::Split},
        job::{Data, Overlap},
    };

    fn split(rows: &[(&str, &str)]) -> Split {
        let data = Data {
            labelled_by: None,
            route: None,
            reviewed: None,
            is_unlabelled: false,
            only_row: None,
            folds: None,
            history: None,
            tools: None,
            images: vec![],
            main: Some(DatasetId(Uuid::nil())),
            selection: None,
            test: None,
            expected: None,
            inputs: vec![],
            analysis_only: vec![],
            classes: vec![],
            group: None,
            shares: None,
            overlap: Overlap::Refuse,
            seed: 0,
            outputs: None,
        };
        let fields = Fields {
            expected: Some("label".into()),
            inputs: vec!["text".into()],
            analysis_only: vec![],
            identifying: vec!["text".into()],
        };
        let mut survey = Survey::new(
            &data,
            &fields,
            Default::default(),
            Sampler::new(fields.likeness()).into_grouper(),
            0,
        );
        for (number, (text, label)) in (1..).zip(rows) {
            let row = json!({"text": text, "label": label});
            survey.push(Part::Train, number, row.as_object().unwrap(), false);
        }
        survey.finish(Kind::Experiment).unwrap()
    }

    #[track_caller]
    fn assert_warns(rows: &[(&str, &str)], words: &str) {
        let warnings = split(rows).warnings;
        assert!(matches!(&warnings[..], [only] if only.contains(words)), "{warnings:?}");
    }

    #[test]
    fn sound_rows_draw_no_warning() {
        let rows = [("a", "A"), ("a", "A"), ("b", "A-"), ("c", "1"), ("d", "-1"), ("e", "A+")];
        assert_eq!(split(&rows).warnings, [""; 0]);
    }

    #[test]
    fn missing_labels_and_inputs_are_named() {
        assert_warns(
            &[("a", "x"), ("b", " "), ("c", "")],
            "2 rows with no \"label\", first at row 2",
        );
        assert_warns(&[("a", "x"), (" ", "x")], "nothing for the prompt to read, first at row 2");
    }

    #[test]
    fn duplicates_that_disagree_are_named() {
        let rows = [("a", "x"), ("Hi there", "x"), ("hi there", "x"), ("hi  there", "y")];
        assert_warns(
            &rows,
            "1 input with conflicting labels in duplicate rows, first at row 2 and row 4",
        );
    }

    #[test]
    fn labels_in_another_case_are_one_class_in_its_commonest_spelling() {
        let rows = [("a", "Card"), ("b", "card "), ("c", "card")];
        assert_warns(&rows, r#"count as one class: "Card", "card""#);
        assert_eq!(split(&rows).labels.all, Some(vec![json!("card")]));
    }

    #[test]
    fn a_stray_label_and_an_input_that_tells_the_answer_are_named() {
        let rows = |text: fn(usize, &str) -> String, last| {
            let labels = ["Card", "loan"].into_iter().cycle().take(40).chain([last]);
            Vec::from_iter(labels.enumerate().map(|(at, label)| (text(at, label), label)))
        };
        let warnings = |rows: Vec<(String, &str)>| {
            split(&Vec::from_iter(rows.iter().map(|(text, label)| (&**text, *label)))).warnings
        };
        let stray = warnings(rows(|at, _| at.to_string(), "#N/A"));
        assert!(matches!(&stray[..], [only] if only.ends_with("slips: \"#N/A\".")), "{stray:?}");
        let leak = warnings(rows(|at, label| format!("{at}: sent to {label}"), "loan"));
        assert!(matches!(&leak[..], [only] if only.contains("\"text\" nearly")), "{leak:?}");
        assert_eq!(warnings(rows(|at, _| format!("{at}: card or loan?"), "loan")), [""; 0]);
    }

    #[test]
    fn labels_that_look_alike_are_named() {
        let rows = [("a", "top up"), ("b", "top_up"), ("c", "topup."), ("d", "1"), ("e", "1.0")];
        assert_warns(&rows, r#"classes: "1", "1.0"; "top up", "top_up", "topup.""#);
    }
}
