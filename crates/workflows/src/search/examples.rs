//! Choosing worked examples: as many for each class, and first among them rows that went wrong.

use std::collections::{BTreeMap, HashSet};

use lathe_domain::{
    dataset::{Row, expected, items, key, only_fields},
    prompt::{Example, Prompt},
    scoring::{cell::Cell, judgment::Judgment},
    text::{fold, shown},
};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::evidence::working;
use crate::design::{Fields, shape::conformed};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pick {
    pub parent: Prompt,
    /// Add to the parent's examples, rather than start over.
    pub extend: bool,
    /// A new set has this many times the usual number.
    pub scale: usize,
    /// Take only rows that the parent got right, each with its own working.
    pub with_working: bool,
    pub fields: Fields,
    pub judgment: Judgment,
    /// Empty for free-text answers, which are treated as one class.
    pub labels: Vec<String>,
    pub max_examples: usize,
    /// The length limit of the whole prompt.
    pub max_chars: usize,
    pub seed: u64,
}

/// Folds a stream of training rows into a set of examples.
pub struct Picker<'a> {
    pick: &'a Pick,
    rng: fastrand::Rng,
    /// Rows that duplicate one of these are passed over.
    seen: HashSet<u64>,
    classes: BTreeMap<String, Offers>,
    per_class: usize,
}

#[derive(Default)]
struct Offers {
    kept: Vec<Example>,
    /// The rows with the lowest lots, which makes each list a uniform sample.
    wrong: Vec<(u64, Example)>,
    others: Vec<(u64, Example)>,
}

impl<'a> Picker<'a> {
    pub fn new(pick: &'a Pick) -> Self {
        let classes = pick.labels.len().max(1);
        let kept = if pick.extend { &pick.parent.examples[..] } else { &[] };
        let wanted = match kept.len() {
            0 if classes > 16 => pick.scale,
            0 => pick.scale * 8usize.div_ceil(classes).max(2),
            held => held.div_ceil(classes) + (4 / classes).max(1),
        };
        let mut picker = Self {
            pick,
            rng: fastrand::Rng::with_seed(pick.seed),
            seen: kept.iter().map(|it| key(&it.inputs, &pick.fields.identifying)).collect(),
            classes: BTreeMap::new(),
            per_class: wanted.min(pick.max_examples / classes).max(1),
        };
        kept.iter().for_each(|example| picker.offers(&example.expected).kept.push(example.clone()));
        picker
    }

    /// `cell` is what the parent made of the row, if it has been tried on that.
    pub fn push(&mut self, number: u32, row: &Row, cell: Option<&Cell>) {
        let was_wrong = cell.is_some_and(|cell| cell.grade.is_wrong());
        let reply = cell
            .filter(|cell| self.pick.with_working && cell.score() >= Some(1.0))
            .and_then(working);
        if self.pick.with_working && reply.is_none() {
            return;
        }
        let Pick { fields, parent, judgment, max_chars, .. } = self.pick;
        let example = worked_example(parent, fields, judgment, &self.pick.labels, number, row);
        let Some(example) = example.map(|it| Example { reply: reply.map(Into::into), ..it }) else {
            return;
        };
        if parent.example_chars(&example) > *max_chars
            || !self.seen.insert(key(row, &fields.identifying))
        {
            return;
        }
        let (lot, per_class) = (self.rng.u64(..), self.per_class);
        let offers = self.offers(&example.expected);
        let list = if was_wrong { &mut offers.wrong } else { &mut offers.others };
        list.insert(list.partition_point(|(other, _)| *other < lot), (lot, example));
        list.truncate(per_class);
    }

    pub fn finish(mut self) -> Vec<Example> {
        let per_class = self.per_class;
        let mut classes: Vec<_> = std::mem::take(&mut self.classes).into_values().collect();
        self.rng.shuffle(&mut classes);
        classes.sort_by_key(|offers| offers.wrong.is_empty());
        let mut ranked: Vec<_> = classes.into_iter().map(|it| it.ranked(per_class)).collect();

        // One from each class at a time, so that running out of room keeps the balance.
        let mut prompt = Prompt { examples: vec![], ..self.pick.parent.clone() };
        let mut room = self.pick.max_chars.saturating_sub(prompt.chars());
        for _ in 0..per_class {
            for example in ranked.iter_mut().filter_map(Iterator::next) {
                let chars = prompt.example_chars(&example);
                if chars <= room && prompt.examples.len() < self.pick.max_examples {
                    room -= chars;
                    prompt.examples.push(example);
                }
            }
        }
        // Models favour the classes that they saw last.
        self.rng.shuffle(&mut prompt.examples);
        prompt.examples
    }

    fn offers(&mut self, answer: &Value) -> &mut Offers {
        let first = items(answer).first().filter(|_| !self.pick.labels.is_empty());
        let class = first.map(|label| fold(&shown(label))).unwrap_or_default();
        self.classes.entry(class).or_default()
    }
}

impl Offers {
    /// Errors are often the odd rows of their class, so they fill half of a new set at most.
    fn ranked(self, per_class: usize) -> impl Iterator<Item = Example> {
        let places = per_class.saturating_sub(self.kept.len()).min(per_class / 2).max(1);
        let mut wrong: Vec<_> = self.wrong.into_iter().map(|(_, example)| example).collect();
        let spare = wrong.split_off(places.min(wrong.len()));
        let others = self.others.into_iter().map(|(_, example)| example);
        wrong.into_iter().chain(self.kept).chain(others).chain(spare)
    }
}

/// A training row as an example for `parent`, if it has an answer.
pub fn worked_example(
    parent: &Prompt,
    fields: &Fields,
    judgment: &Judgment,
    labels: &[String],
    number: u32,
    row: &Row,
) -> Option<Example> {
    let answer = expected(row, fields.expected.as_ref())?;
    let expected = worked_answer(parent, judgment, labels, &answer);
    Some(Example { row: number, inputs: only_fields(row, &fields.inputs), expected, reply: None })
}

/// The reply that an example shows for a row that expects this.
fn worked_answer(
    parent: &Prompt,
    judgment: &Judgment,
    labels: &[String],
    expected: &Value,
) -> Value {
    let (schema, judged) =
        (parent.schema().unwrap_or_default(), parent.output.as_ref().and_then(|it| it.judged()));
    match conformed(
        judgment.ideal(expected),
        judged.map_or(&schema, |key| &schema["properties"][key]),
    ) {
        Value::Array(items) => {
            items.iter().map(|item| usual_spelling(parent, labels, item)).collect()
        }
        answer => usual_spelling(parent, labels, &answer),
    }
}

/// Spells each label as the schema has it, else as most rows do.
fn usual_spelling(parent: &Prompt, labels: &[String], answer: &Value) -> Value {
    let allowed = parent.output.iter().flat_map(|it| it.judged_field()).flat_map(|it| &it.values);
    let class = fold(&shown(answer));
    let in_schema = allowed.into_iter().find(|value| fold(&shown(value)) == class).cloned();
    let label = || labels.iter().find(|label| answer.is_string() && fold(label) == class);
    in_schema.or_else(|| Some(label()?.as_str().into())).unwrap_or_else(|| answer.clone())
}

#[cfg(test)]
mod tests {
    use lathe_domain::scoring::cell::Grade;
    use serde_json::json;

    use super::*;
    use crate::testing::plain;

    fn pick() -> Pick {
        let text = vec!["text".to_owned()];
        Pick {
            parent: plain("{{text}}"),
            extend: false,
            scale: 1,
            with_working: false,
            judgment: Judgment::default(),
            fields: Fields {
                expected: Some("class".into()),
                inputs: text.clone(),
                analysis_only: vec![],
                identifying: text,
            },
            labels: ["0", "1", "2", "3"].map(Into::into).into(),
            max_examples: 32,
            max_chars: 10_000,
            seed: 0,
        }
    }

    /// 100 rows, most of class 0, where those numbered in `wrong` went wrong.
    fn picked(pick: &Pick, wrong: &[u32]) -> Vec<Example> {
        let mut picker = Picker::new(pick);
        for number in 0..100 {
            let class = if number < 40 { number % 4 } else { 0 };
            let row = json!({"text": format!("row {number:02}"), "class": class, "note": "x"});
            let cell = Cell { grade: Grade::Incorrect, ..Cell::failed(number, String::new()) };
            picker.push(number, row.as_object().unwrap(), wrong.contains(&number).then_some(&cell));
        }
        picker.finish()
    }

    fn per_class(examples: &[Example]) -> [usize; 4] {
        [0, 1, 2, 3].map(|class| examples.iter().filter(|it| it.expected == json!(class)).count())
    }

    fn has(examples: &[Example], row: u32) -> bool {
        examples.iter().any(|example| example.row == row)
    }

    #[test]
    fn a_new_set_is_balanced_and_holds_errors() {
        let examples = picked(&pick(), &[13, 22]);
        assert_eq!(per_class(&examples), [2; 4]);
        assert!(has(&examples, 13) && has(&examples, 22));
        assert_eq!(examples[0].inputs.keys().collect::<Vec<_>>(), ["text"]);
    }

    #[test]
    fn extending_keeps_the_old_and_adds_new_errors() {
        let old = picked(&pick(), &[]);
        let error = (0..40).find(|&row| !has(&old, row)).unwrap();
        let parent = Prompt { examples: old.clone(), ..pick().parent };
        let extended = Pick { parent, extend: true, ..pick() };

        let new = picked(&extended, &[error, old[0].row]);
        assert_eq!(per_class(&new), [3; 4]);
        assert!(has(&new, error) && old.iter().all(|example| has(&new, example.row)));

        let at_the_limit = picked(&Pick { max_examples: 8, ..extended }, &[error]);
        assert_eq!(per_class(&at_the_limit), [2; 4]);
        assert!(has(&at_the_limit, error));
    }

    #[test]
    fn an_answer_is_spelled_as_most_rows_spell_it() {
        let pick = Pick { labels: vec!["card".into()], ..pick() };
        assert_eq!(usual_spelling(&pick.parent, &pick.labels, &json!("CARD ")), json!("card"));
    }

    #[test]
    fn a_length_limit_keeps_the_balance() {
        let (template, example) = ("{{text}}".len(), "row 00".len() + 1);
        let examples = picked(&Pick { max_chars: template + 4 * example, ..pick() }, &[]);
        assert_eq!(per_class(&examples), [1; 4]);
    }
}
