//! `[output]`: the form of the answer, and the rule that judges it.

use lathe_domain::{
    dataset::{Oversized, is_too_deep},
    invalid::Invalid,
    scoring::{
        judgment::{Judgment, Kind, Settings},
        pattern::Pattern,
    },
};
use lathe_workflows::job::{Output, Values};
use serde_json::{Map, Value, json};

use super::within;
use crate::{
    schema::{checked, dynamic, to_json, typed},
    v1,
    word::Word,
};

pub fn output(spec: v1::OutputSpec, has_judges: bool) -> Result<Output, Invalid> {
    let spec = checked(&spec)?;
    let judge = v1::Judgment::read("judge", spec.judge)?
        .or((!spec.fields.is_empty()).then_some(Kind::Fields));
    let settings = settings(judge, &spec)?;
    // A rule with settings of its own is whole already. Any other may wait for the rows' values.
    let rule = match judge {
        Some(judge) if judge == Kind::Regex || !judge.about().keys.is_empty() => {
            Some(judge.parse(&settings)?)
        }
        None if has_judges && settings.pattern.is_none() => Some(Judgment::JUDGES),
        _ => None,
    };
    let schema = spec.schema.as_deref().map(schema).transpose()?;
    let values = match (spec.values_from_dataset, spec.values.len()) {
        (false, 0) => None,
        (true, 0) => Some(Values::Dataset),
        (false, _) => Some(Values::List(spec.values)),
        (true, _) => return Err(Invalid::new("values", "give \"dataset\" or a list, not both")),
    };
    if judge.is_some_and(|judge| judge.about().checks_values) && values.is_none() {
        return Err(Invalid::new("judge", "this judge needs the allowed answers in output.values"));
    }
    let kind = v1::FieldType::read("type", spec.r#type)?;
    if schema.is_some() && (kind.is_some() || values.is_some()) {
        return Err(Invalid::new(
            "schema_file",
            "this gives the types and values itself; remove those keys",
        ));
    }
    let pattern = settings.pattern.filter(|_| rule.is_none());
    Ok(Output {
        field: spec.field,
        kind,
        values,
        judge,
        rule,
        pattern,
        schema,
        reasoning: spec.reasoning,
    })
}

/// A judgment's settings, none of which may be given in vain.
fn settings(judge: Option<Kind>, spec: &v1::OutputSpec) -> Result<Settings, Invalid> {
    let given = to_json(&dynamic(spec));
    let own = judge.map_or(&[][..], |judge| judge.about().keys);
    let is_stray =
        |key: &&&str| !own.contains(key) && ![Value::Null, json!({})].contains(&given[**key]);
    for other in Kind::ALL {
        if let Some(key) = other.about().keys.iter().find(is_stray) {
            return Err(Invalid::new(
                *key,
                format!("this has no effect without judge = \"{other}\""),
            ));
        }
    }
    let rule = |(path, rule): (&String, _)| {
        Ok((path.clone(), within(&format!("fields.{path}"), field_rule(rule))?))
    };
    let pattern = spec.pattern.clone().map(Pattern::try_from).transpose();
    Ok(Settings {
        pattern: pattern.map_err(|error| Invalid::new("pattern", error))?,
        fields: spec.fields.iter().map(rule).collect::<Result<_, Invalid>>()?,
        ..typed(spec, json!({"pattern": null, "fields": {}}))?
    })
}

fn field_rule(rule: &v1::FieldRule) -> Result<Judgment, Invalid> {
    let v1::FieldRule { judge, tolerance, pattern } = checked(rule)?;
    let kind = v1::Judgment::read("judge", judge)?.unwrap_or(Kind::ExactMatch);
    if [Kind::EnumMatch, Kind::Threshold, Kind::Set, Kind::Fields, Kind::ToolCall].contains(&kind) {
        return Err(Invalid::new(
            "judge",
            "a field takes a judge of single values; its lists and objects need none",
        ));
    }
    let settings =
        settings(Some(kind), &v1::OutputSpec { tolerance, pattern, ..Default::default() })?;
    Ok(kind.parse(&settings)?.for_a_field())
}

/// It may be wrapped, as it stands in a request to OpenAI.
fn schema(json: &str) -> Result<Value, Invalid> {
    let refuse = |message: String| Invalid::new("schema_file", message);
    let whole: Map<_, _> = serde_json::from_str(json)
        .map_err(|error| refuse(format!("this is no JSON object: {error}")))?;
    if is_too_deep(&whole) {
        return Err(refuse(Oversized::Nesting.to_string()));
    }
    let whole = Value::Object(whole);
    let mut places =
        ["", "/schema", "/json_schema/schema"].into_iter().filter_map(|place| whole.pointer(place));
    let schema = places.find(|schema| schema["properties"].is_object()).cloned();
    schema.ok_or_else(|| refuse("give the schema of an object, with its \"properties\"".into()))
}
