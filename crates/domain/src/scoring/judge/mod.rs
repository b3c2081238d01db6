//! Judges that a job names: a model with a rubric, or the user's own program. Either is shown a
//! row and an output, never the prompt, and answers with notes and a number for each dimension.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use uuid::Uuid;

use crate::{
    dataset::{Row, field, only_fields},
    digest::Digest,
    model::{
        Model,
        call::{Message, Request},
        reply::{Flaw, Reply},
        schema::{object, string},
    },
    prompt::Language,
    scoring::{Scoring, cell::Score},
    text::{clip, fold, shown},
};

/// The member of a verdict that says why.
pub const NOTES: &str = "notes";
/// The member that holds notes by step.
pub const STEPS: &str = "steps";
const MAX_STEPS: usize = 100;
const MAX_NOTES_CHARS: usize = 4_000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Judge {
    pub name: String,
    /// Absent for a program.
    pub rubric: Option<String>,
    pub dimensions: Vec<Dimension>,
    /// The highest number that it gives.
    pub scale: u32,
    /// The composite from which a cell counts as correct.
    pub pass_at: f64,
    /// The judge judges only the rows that have, in each of these columns, one of the folded
    /// values.
    pub only: BTreeMap<String, Vec<String>>,
    /// It scores only the test of a search, as a second opinion that the search cannot have played to.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub confirms: bool,
    pub model: Model,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Dimension {
    pub name: String,
    pub description: Option<String>,
    pub weight: f64,
    /// A release may not get worse in it, whatever it gains elsewhere.
    pub critical: bool,
}

impl Judge {
    /// What its calls are forecast and booked under.
    pub fn role(&self) -> String {
        format!("judge[{}]", self.name)
    }

    pub fn applies_to(&self, row: &Row) -> bool {
        let has = |column: &String, values: &Vec<_>| {
            field(row, column).is_some_and(|value| values.contains(&fold(&shown(&value))))
        };
        self.only.iter().all(|(column, values)| has(column, values))
    }

    /// Holds no weight or pass mark, so changing those costs no call.
    pub fn request(
        &self,
        scoring: &Scoring,
        row: &Row,
        output: &Value,
        language: Language,
    ) -> Request {
        let mut case = json!({"input": only_fields(row, &scoring.inputs)});
        if let Some(answer) = scoring.expected(row) {
            case["expected"] = answer;
        }
        if !scoring.analysis_only.is_empty() {
            case["context"] = only_fields(row, &scoring.analysis_only).into();
        }
        case["output"] = output.clone();
        let Some(rubric) = &self.rubric else {
            return Request { payload: Some(case), ..Request::default() };
        };

        let preamble = match language {
            Language::English => include_str!("en-US.md"),
            Language::Chinese => include_str!("zh-CN.md"),
        };
        let preamble = preamble.replace("SCALE", &self.scale.to_string());
        let line = |Dimension { name, description, .. }: &Dimension| match description {
            Some(description) => format!("\"{name}\": {description}\n"),
            None => format!("\"{name}\"\n"),
        };
        let dimensions: String = self.dimensions.iter().map(line).collect();
        let system = format!(
            "{preamble}\n<rubric>\n{rubric}\n</rubric>\n\n<dimensions>\n{dimensions}</dimensions>"
        );
        Request {
            messages: vec![Message::system(system), Message::user(case.to_string())],
            schema: Some(self.schema()),
            shared_bytes: Some(0),
            ..Request::default()
        }
    }

    /// The JSON Schema of a model's verdict.
    pub fn schema(&self) -> Value {
        let numbers = self.dimensions.iter().map(|it| (&*it.name, json!({"type": "number"})));
        object([(NOTES, string())].into_iter().chain(numbers))
    }

    /// Nothing is guessed or clamped: a verdict that is not whole is no verdict.
    pub fn read(&self, reply: &Reply) -> Result<Score, String> {
        let unreadable = |flaw| match flaw {
            Flaw::CutOff => {
                "its verdict was cut off; raise max_output_tokens in the judge's model, \
                             or lower its reasoning_effort"
                    .into()
            }
            _ => format!("its verdict is unreadable ({flaw}): {}", clip(&reply.text, 200)),
        };
        let verdict: Map<_, _> = reply.object().map_err(unreadable)?;
        let scale = f64::from(self.scale);
        let number = |key: &str| match verdict.get(key).map(|value| (value, value.as_f64())) {
            Some((_, Some(number))) if (0.0..=scale).contains(&number) => Ok(number / scale),
            Some((value, _)) => {
                let value = clip(&value.to_string(), 40);
                Err(format!("it gave {value} for \"{key}\", which is no number from 0 to {scale}"))
            }
            None => Err(format!("its verdict lacks \"{key}\"")),
        };
        let values = self.dimensions.iter().map(|it| number(&it.name));
        let notes = verdict.get(NOTES).map(|notes| clip(&shown(notes), MAX_NOTES_CHARS));
        let score = self.score(&values.collect::<Result<Vec<_>, _>>()?, notes.unwrap_or_default());
        let steps =
            verdict.get(STEPS).and_then(Value::as_object).into_iter().flatten().take(MAX_STEPS);
        let steps =
            steps.map(|(step, note)| (clip(step, 100), clip(&shown(note), MAX_NOTES_CHARS)));
        Ok(Score { model: reply.model.clone(), steps: steps.collect(), ..score })
    }

    /// For a reply that holds no output to judge. The prompt is answerable for that.
    pub fn zero(&self) -> Score {
        self.score(&vec![0.0; self.dimensions.len()], String::new())
    }

    /// Equal for judges that would score alike.
    pub fn definition(&self) -> Uuid {
        let Self { name, rubric, scale, only, .. } = self;
        let dimensions = self.dimensions.iter().map(|it| (&it.name, &it.description, it.weight));
        let dimensions: Vec<_> = dimensions.collect();
        Digest::of(&(name, rubric, dimensions, scale, only, self.model.behaviour())).uuid()
    }

    fn score(&self, values: &[f64], notes: String) -> Score {
        let weighed = self.dimensions.iter().zip(values).map(|(it, value)| it.weight * value);
        let composite =
            weighed.sum::<f64>() / self.dimensions.iter().map(|it| it.weight).sum::<f64>();
        let names = self.dimensions.iter().map(|it| it.name.clone());
        let dimensions = names.zip(values.iter().copied()).collect();
        Score {
            judge: self.name.clone(),
            composite,
            dimensions,
            notes,
            confirms: self.confirms,
            ..Score::default()
        }
    }
}
