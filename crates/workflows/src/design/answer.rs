//! From a job's `[output]` table and the dataset's labels to a schema and a judgment.

use lathe_domain::{
    invalid::{Invalid, listed},
    model::schema::{array, object, string},
    prompt::{
        Language, Prompt,
        output::{Field, FieldType, MAX_VALUES, Schema},
    },
    scoring::judgment::{Judgment, Kind},
    text::{fold, shown},
    version::Version,
};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::shape::Given;
use crate::{
    design::survey::Labels,
    job::{Job, Output, Values},
};

/// How the task model is to answer, and how the answer is judged.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AnswerFormat {
    pub output: Option<Schema>,
    pub judgment: Judgment,
}

/// The job's judgment as far as it is known before any row is read.
pub fn provisional_judgment(job: &Job, start: Option<&Version>) -> Result<Judgment, Invalid> {
    let has_tools = start.is_some_and(|version| version.prompt.dialogue.has_tools());
    let usual = if has_tools { Kind::ToolCall } else { Kind::ExactMatch };
    match &job.output {
        // The allowed values may be the rows' own.
        Some(output) => {
            Output { judge: output.judge.filter(|it| !it.about().checks_values), ..output.clone() }
                .judgment(usual, Vec::new())
        }
        None => Ok(start.map(|version| version.default_judgment.clone()).unwrap_or_default()),
    }
}

impl AnswerFormat {
    pub(crate) fn resolve(
        job: &Job,
        spec: &Output,
        labels: &Labels,
        start: Option<&Prompt>,
    ) -> Result<Self, Invalid> {
        let has_tools = start.is_some_and(|prompt| prompt.dialogue.has_tools());
        let values = allowed_values(spec, labels)?;
        let names = values.iter().map(|value| shown(value).into()).collect();
        let mut judgment = spec.judgment(usual_judge(spec, labels, has_tools), names)?;
        if values.len() == 1
            && labels.all.as_ref().is_some_and(|all| all.len() == 1)
            && !labels.shape.is_list()
        {
            let message = format!(
                "every row expects {}, so a model that may give no other answer is always right; \
                 use rows with their real labels",
                values[0]
            );
            return Err(Invalid::new("output.values", message));
        }
        let paths = labels.shape.paths();
        if let Some(unknown) =
            judgment.ruled_fields().into_iter().find(|path| !paths.contains(path))
        {
            return Err(Invalid::new("output.fields", labels.no_such_field(unknown)));
        }

        let mut output = schema(job, spec, labels, &judgment, values)?;
        if let Some(given) = &spec.schema {
            judgment =
                judgment.ignoring(Given::new(given, spec.field.as_deref()).beyond(&labels.shape));
        }
        if spec.reasoning {
            let language =
                job.language.or(start.map(|prompt| prompt.language)).unwrap_or(Language::English);
            output = output.map(|schema| schema.with_reasoning(language));
        }
        match &output {
            Some(_) if judgment.kind() == Some(Kind::ToolCall) => {
                let message = "a tool call is no JSON reply; remove field, type, values, \
                               schema_file and reasoning";
                Err(Invalid::new("output", message))
            }
            Some(_) => Ok(Self { output, judgment: judgment.for_a_field() }),
            None => Ok(Self { output, judgment }),
        }
    }
}

/// The judge of a job that names none. Expected lists are sets if the answer is to be a list too,
/// which it is by default where their items repeat, as labels do.
fn usual_judge(spec: &Output, labels: &Labels, has_tools: bool) -> Kind {
    let given = spec
        .schema
        .as_ref()
        .zip(spec.field.as_ref())
        .map(|(schema, key)| schema["properties"][key]["type"] == "array");
    let has_field = spec.field.is_some() || spec.values.is_some() || spec.reasoning;
    let are_labels = labels.shape.is_list() && (labels.repeat || spec.values.is_some());
    match spec.kind.map(|kind| kind == FieldType::Array).or(given) {
        _ if has_tools => Kind::ToolCall,
        _ if labels.shape.has_objects() => Kind::Fields,
        Some(true) => Kind::Set,
        None if has_field && are_labels => Kind::Set,
        _ => Kind::ExactMatch,
    }
}

/// What the reply is asked to follow, if it is to be JSON.
fn schema(
    job: &Job,
    spec: &Output,
    labels: &Labels,
    judgment: &Judgment,
    values: Vec<Value>,
) -> Result<Option<Schema>, Invalid> {
    let refuse = |error| Invalid::new("output.field", error);
    let (key, about) = (spec.field.as_deref(), judgment.kind().unwrap_or(Kind::ExactMatch).about());
    if let Some(given) = &spec.schema {
        return Schema::given(given.clone(), key).map(Some).map_err(refuse);
    }
    // A model must be told the keys. An agent knows them, and may print a bare list.
    let is_by_field = matches!(judgment.kind(), Some(Kind::Fields | Kind::ExactMatch));
    if labels.shape.has_objects() && is_by_field && (job.model.program.is_none() || key.is_some()) {
        let key = key.or(labels.shape.is_list().then_some("items"));
        let inferred =
            key.map_or(labels.shape.schema(), |key| object([(key, labels.shape.schema())]));
        return Schema::given(inferred, key).map(Some).map_err(refuse);
    }
    // Values or a type would have no effect without a schema to carry them.
    let needs_schema = spec.kind.is_some() || (spec.values.is_some() && !about.checks_values);
    let Some(key) = key.or(needs_schema.then_some("label")).or(spec.reasoning.then_some("answer"))
    else {
        return Ok(None);
    };
    let is_whole = judgment.kind() == Some(Kind::Equals);
    let usual = match labels.kind {
        _ if matches!(spec.values, Some(Values::List(_))) => FieldType::String,
        FieldType::Array if !is_whole => FieldType::String,
        kind => kind,
    };
    let kind = spec.kind.or(about.field_type).unwrap_or(usual);
    let of_a_value = if kind == FieldType::Array && !is_whole { FieldType::String } else { kind };
    if of_a_value != kind && values.is_empty() {
        return Schema::given(object([(key, array(string()))]), Some(key))
            .map(Some)
            .map_err(refuse);
    }
    let values = values.iter().map(|value| typed(value, of_a_value)).collect::<Result<_, _>>()?;
    Schema::new(vec![Field { key: key.into(), kind, description: None, values }], key)
        .map(Some)
        .map_err(refuse)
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
            if barred.is_empty()
                || spec.rule.is_some()
                || spec.judge.is_some_and(|judge| !judge.about().is_literal)
            {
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
