//! From a job's `[output]` table and the dataset's labels to a schema and a judgment.

use lathe_domain::{
    invalid::{Invalid, listed},
    prompt::output::{Field, FieldType, MAX_VALUES, Schema},
    scoring::judgment::{About, Judgment, Kind, Settings},
    text::{fold, shown},
};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    design::survey::Labels,
    job::{Output, Values},
};

/// How the task model is to answer, and how the answer is judged.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AnswerFormat {
    pub output: Option<Schema>,
    pub judgment: Judgment,
}

impl AnswerFormat {
    pub(crate) fn resolve(spec: &Output, labels: &Labels) -> Result<Self, Invalid> {
        let values = allowed_values(spec, labels)?;
        let (judge, about) = (spec.judge.unwrap_or(Kind::ExactMatch), about(spec));
        let judgment = match &spec.rule {
            Some(rule) => rule.clone(),
            None => {
                let values = values.iter().map(|value| shown(value).into()).collect();
                judge.parse(&Settings { values, ..Settings::default() })?
            }
        };
        // Values or a type would have no effect without a schema to carry them.
        let needs_schema = spec.kind.is_some() || (spec.values.is_some() && !about.checks_values);
        let Some(key) = spec.field.as_deref().or(needs_schema.then_some("label")) else {
            return Ok(Self { output: None, judgment });
        };
        let is_listed = matches!(spec.values, Some(Values::List(_)));
        let usual = if is_listed { FieldType::String } else { labels.kind };
        let kind = spec.kind.or(about.field_type).unwrap_or(usual);
        let values = values.iter().map(|value| typed(value, kind)).collect::<Result<_, _>>()?;
        let field = Field { key: key.into(), kind, description: None, values };
        let schema =
            Schema::new(vec![field], key).map_err(|it| Invalid::new("output.field", it))?;
        Ok(Self { output: Some(schema), judgment })
    }
}

fn about(spec: &Output) -> About {
    spec.judge.unwrap_or(Kind::ExactMatch).about()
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
            if barred.is_empty() || spec.rule.is_some() || !about(spec).is_literal {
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
