//! What kind of task some expected answers make, and how to ask for it and score it.

use std::collections::{HashMap, HashSet};

use lathe_domain::{
    dataset::{chat, items},
    scoring::{
        find::{stated, whole_number},
        same::{date, quantity},
    },
    text::{fold, shown},
};
use lathe_workflows::design::survey::Labels;
use serde_json::Value;

/// Up to this many labels are named in the prompt.
const NAMED_LABELS: usize = 20;
/// An answer of more words than this on average is no phrase that a reply could contain.
const PHRASE_WORDS: usize = 6;
const SAMPLE: usize = 2_000;

lathe_domain::words! {
    pub enum Task {
        Label = "label",
        Labels = "labels",
        Number = "number",
        Value = "value",
        Sequence = "sequence",
        Phrase = "phrase",
        Text = "text",
        Extraction = "extraction",
        ToolCall = "tool_call",
    }
}

/// The first different answers.
#[derive(Default)]
pub struct Sample {
    answers: Vec<Value>,
    seen: HashSet<String>,
}

impl Sample {
    pub fn push(&mut self, answer: &Value) {
        if self.answers.len() < SAMPLE && self.seen.insert(fold(&shown(answer))) {
            self.answers.push(answer.clone());
        }
    }

    fn items(&self) -> impl Iterator<Item = &Value> + Clone {
        self.answers.iter().flat_map(items)
    }

    /// A mark that parts the answers into labels, which then recur in other company.
    pub fn separator(&self) -> Option<&'static str> {
        let texts: Vec<_> = self.answers.iter().map(Value::as_str).collect::<Option<_>>()?;
        let parts_labels = |mark: &&str| {
            let mut answers = HashMap::<_, usize>::new();
            texts
                .iter()
                .flat_map(|text| text.split(mark))
                .for_each(|label| *answers.entry(fold(label)).or_default() += 1);
            let is_list = |text: &&str| text.contains(mark) && quantity(&(*text).into()).is_none();
            let recurring = answers.values().filter(|&&answers| answers > 1).count();
            texts.iter().any(is_list)
                && answers.len() <= texts.len()
                && 4 * recurring >= 3 * answers.len()
        };
        [",", ";", "|"].into_iter().find(parts_labels)
    }

    /// `is_named_labels` is whether the column's name says that it holds labels.
    pub fn task(&self, labels: &Labels, is_named_labels: bool) -> Task {
        let is_call =
            |item: &Value| chat::call(item).is_some_and(|call| call["arguments"].is_object());
        let is_number = |answer: &Value| {
            quantity(answer).or_else(|| whole_number(stated(&shown(answer))?)).is_some()
        };
        let has_repeats =
            |list: &&Value| HashSet::<_>::from_iter(items(list)).len() < items(list).len();
        // Words in common say nothing of a formula or a date.
        let is_notation =
            |item: &&Value| shown(item).contains(['\\', '^']) || date(&shown(item)).is_some();
        let words: usize = self.items().map(|item| shown(item).split_whitespace().count()).sum();
        let are_labels =
            self.answers.len() > 1 && (labels.repeat || is_named_labels && labels.are_classes);
        let are_few = self.answers.len() <= NAMED_LABELS;
        match labels.shape.is_list() {
            _ if labels.shape.has_objects() && self.items().all(is_call) => Task::ToolCall,
            _ if labels.shape.has_objects() => Task::Extraction,
            true if labels.repeat
                && 5 * self.answers.iter().filter(has_repeats).count() > self.answers.len() =>
            {
                Task::Sequence
            }
            true if are_labels => Task::Labels,
            false if are_labels && (are_few || is_named_labels) => Task::Label,
            _ if self.items().all(is_number) => Task::Number,
            false if are_labels => Task::Label,
            _ if 4 * self.items().filter(is_notation).count() > self.items().count() => Task::Value,
            _ if words <= PHRASE_WORDS * self.items().count() => Task::Phrase,
            _ => Task::Text,
        }
    }
}

impl Task {
    /// A first instruction. `column` is where the answers are. It shows no sample answer, since a
    /// small model would copy that.
    pub fn instruction(self, column: &str, is_named_labels: bool, labels: &Labels) -> String {
        let names: Vec<_> = labels.all.iter().flatten().map(shown).collect();
        let list = Some(names.join(", ")).filter(|_| names.len() <= NAMED_LABELS);
        let instruction = match (self, list) {
            (Self::Label, Some(list)) if is_named_labels => {
                format!("Classify the following as one of: {list}.")
            }
            (Self::Label, Some(list)) => format!("Answer the following with one of: {list}."),
            (Self::Label, None) => format!("Choose the {column} that best fits the following."),
            (Self::Labels, Some(list)) => {
                format!("Give every label that applies to the following, out of: {list}.")
            }
            (Self::Labels, None) => "Give every label that applies to the following.".into(),
            (Self::Number, _) => {
                "Solve the following step by step. On the last line, write \"Answer:\" and the number.".into()
            }
            (Self::Value, _) => {
                "Answer the following. On the last line, write \"Answer:\" and the answer.".into()
            }
            (Self::Sequence, list) => format!(
                "Give the {column} of the following as a list, in order{}.",
                list.map(|list| format!(", out of: {list}")).unwrap_or_default()
            ),
            (Self::Phrase, _) => "Answer the following in a few words.".into(),
            (Self::Text, _) => "Respond to the following.".into(),
            (Self::Extraction, _) => {
                "Extract the fields from the following. Use null for any that it does not give."
                    .into()
            }
            (Self::ToolCall, _) => {
                "Call the function that the following asks for, if there is one.".into()
            }
        };
        // Labels are data, so braces in them must not become placeholders.
        instruction.replace("{{", "{ {")
    }

    /// The lines of `[output]`. A prompt of the user's own is measured in the form that it asks for.
    pub fn output(self, is_own_prompt: bool) -> &'static str {
        match self {
            Self::Label if is_own_prompt => {
                "judge = \"exact_match\"  # the reply is the label, or concludes with it\n"
            }
            Self::Label => {
                "field = \"label\"  # ask for JSON, and judge this field\n\
                 values = \"dataset\"  # allow only the answers that the dataset has\n\
                 # reasoning = true  # ask for a short explanation first\n"
            }
            Self::Labels if is_own_prompt => "judge = \"set\"  # the labels, in any order\n",
            Self::Labels => {
                "judge = \"set\"  # the labels, in any order\n\
                 field = \"labels\"  # ask for JSON, and judge this field\n\
                 values = \"dataset\"  # allow only the labels that the dataset has\n"
            }
            Self::Number => {
                "judge = \"numeric\"  # the number that the reply concludes with\n# tolerance = 0.01\n"
            }
            Self::Phrase => {
                "judge = \"contains\"  # or \"exact_match\", or \"token_f1\" for partial credit\n"
            }
            Self::Text => {
                "judge = \"token_f1\"  # shared words; a [[judge]] with a rubric tells more of free text\n"
            }
            Self::Extraction => {
                "judge = \"fields\"  # field by field\n\
                 # fields = { total = { judge = \"numeric\", tolerance = 0.01 } }\n\
                 # schema_file = \"schema.json\"  # your own JSON Schema; by default it follows from the answers\n"
            }
            Self::Value => "judge = \"exact_match\"  # the answer that the reply concludes with\n",
            Self::Sequence => "judge = \"equals\"  # the same list, in the same order\n",
            Self::ToolCall => "judge = \"tool_call\"  # by name and arguments\n",
        }
    }
}
