//! From a job's `[output]` table and the dataset's labels to a schema and a judgment.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    dataset::survey::Labels,
    invalid::{Invalid, listed},
    job::{BuiltIn, Output, Values},
    prompt::output::{Field, FieldType, MAX_VALUES, Schema},
    scoring::judgment::Judgment,
    text::{fold, shown},
};

/// How the task model is to answer, and how the answer is judged.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AnswerFormat {
    pub output: Option<Schema>,
    pub judgment: Judgment,
}

impl AnswerFormat {
    pub(super) fn resolve(spec: &Output, labels: &Labels) -> Result<Self, Invalid> {
        let values = allowed_values(spec, labels)?;
        let judgment = match (&spec.rule, spec.judge) {
            (Some(rule), _) => rule.clone(),
            (_, Some(BuiltIn::Contains)) => Judgment::Contains,
            (_, Some(BuiltIn::Equals)) => Judgment::Equals,
            (_, Some(BuiltIn::EnumMatch)) => {
                Judgment::EnumMatch { values: values.iter().map(|it| shown(it).into()).collect() }
            }
            // The last three have settings, and so come with their rule.
            (
                _,
                None
                | Some(BuiltIn::ExactMatch | BuiltIn::Threshold | BuiltIn::Numeric | BuiltIn::Regex),
            ) => Judgment::ExactMatch,
        };

        // Values or a type would have no effect without a schema to carry them.
        let needs_schema = spec.kind.is_some()
            || (spec.values.is_some() && spec.judge != Some(BuiltIn::EnumMatch));
        let Some(key) = spec.field.as_deref().or(needs_schema.then_some("label")) else {
            return Ok(Self { output: None, judgment });
        };
        let kind = match (spec.kind, &spec.values) {
            (Some(kind), _) => kind,
            _ if matches!(spec.judge, Some(BuiltIn::Threshold | BuiltIn::Numeric)) => {
                FieldType::Number
            }
            _ if spec.judge == Some(BuiltIn::Regex) => FieldType::String,
            (_, Some(Values::List(_))) => FieldType::String,
            _ => labels.kind,
        };
        let values = values.iter().map(|value| typed(value, kind)).collect::<Result<_, _>>()?;
        let field = Field { key: key.into(), kind, description: None, values };
        let schema =
            Schema::new(vec![field], key).map_err(|it| Invalid::new("output.field", it))?;
        Ok(Self { output: Some(schema), judgment })
    }
}

fn allowed_values(spec: &Output, labels: &Labels) -> Result<Vec<Value>, Invalid> {
    let refuse = |message: String| Err(Invalid::new("output.values", message));
    match (&spec.values, &labels.all) {
        (None, _) => Ok(vec![]),
        (Some(Values::Dataset), None) => {
            refuse(format!("the dataset has over {MAX_VALUES} different answers; remove this key"))
        }
        (Some(Values::Dataset), Some(all)) if all.is_empty() => {
            refuse("the dataset has no answers; set dataset.expected, or list the values".into())
        }
        (Some(Values::Dataset), Some(all)) => Ok(all.clone()),
        (Some(Values::List(list)), all) => {
            let allowed: Vec<_> = list.iter().map(|value| fold(value)).collect();
            let answers = all.iter().flatten().map(shown);
            let barred: Vec<_> = answers.filter(|it| !allowed.contains(&fold(it))).collect();
            if barred.is_empty() || spec.rule.is_some() || spec.judge == Some(BuiltIn::Contains) {
                return Ok(list.iter().cloned().map(Value::from).collect());
            }
            refuse(format!(
                "some rows expect {}, which the model could never answer; add them here, or leave \
                 those rows out with dataset.classes",
                listed(&barred)
            ))
        }
    }
}

/// A schema whose values are not of its type admits no reply.
fn typed(value: &Value, kind: FieldType) -> Result<Value, Invalid> {
    let text = shown(value);
    if kind == FieldType::String {
        return Ok(text.into());
    }
    let parsed = serde_json::from_str(&text).ok().filter(|value| FieldType::of(value) == kind);
    parsed.ok_or_else(|| {
        Invalid::new("output.type", format!("the value \"{text}\" is no {kind}; use \"string\""))
    })
}
