//! `[[judge]]`, and the goals that name one.

use lathe_domain::{
    invalid::{Invalid, listed},
    model::{Model, Settings},
    scoring::{
        judge::{Dimension, Judge, NOTES, STEPS},
        metrics::Metric,
    },
    text::fold,
};

use super::{
    model::{inherit, model},
    plain,
    program::{self, JUDGE_SECONDS},
    within,
};
use crate::{schema::checked, v1};

/// For the verdict alone. A model that thinks gets room for that on top.
const VERDICT_TOKENS: u32 = 800;

/// `usual` is the model of a judge that names none.
pub fn judges(specs: Vec<v1::JudgeSpec>, usual: &v1::Model) -> Result<Vec<Judge>, Invalid> {
    let mut judges: Vec<Judge> = Vec::new();
    for (index, spec) in specs.into_iter().enumerate() {
        let named = check_name("name", &spec.name, judges.iter().map(|it| &it.name));
        judges.push(within(&format!("judge[{index}]"), named.and_then(|()| judge(spec, usual)))?);
    }
    let mut confirming = judges.iter().enumerate().filter(|(_, judge)| judge.confirms);
    if let Some((index, _)) = confirming.nth(usize::from(judges.len() > 1)) {
        let message = "one judge may confirm, beside another that the search goes by";
        return Err(Invalid::new(format!("judge[{index}].confirms"), message));
    }
    Ok(judges)
}

fn judge(spec: v1::JudgeSpec, usual: &v1::Model) -> Result<Judge, Invalid> {
    let spec = checked(&spec)?;
    let (pass_at, rubric) = (spec.pass_at(), spec.rubric);
    let model = match (&rubric, spec.program) {
        (Some(_), None) => within("model", grader(spec.model.unwrap_or_default(), usual))?,
        (None, Some(program)) if spec.model.is_none() => program::judge(program)?,
        (None, None) => {
            return Err(Invalid::new(
                "rubric",
                "say what a good output is, or give a command or url",
            ));
        }
        _ => {
            let message = "a judge has a rubric and a model, or else a command or url; remove one";
            return Err(Invalid::new("rubric", message));
        }
    };
    let scale = spec.scale.unwrap_or(if rubric.is_some() { 10 } else { 1 });
    if scale != 1 && scale != 10 {
        return Err(Invalid::new("scale", "give 1 for scores from 0 to 1, or 10 for 0 to 10"));
    }
    if spec.only.iter().any(|filter| filter.values.is_empty()) {
        return Err(Invalid::new("only", "give each column a value, like { kind = [\"refund\"] }"));
    }
    let folded =
        |it: v1::RowFilter| (it.column, it.values.iter().map(|value| fold(value)).collect());
    Ok(Judge {
        name: spec.name,
        rubric,
        dimensions: dimensions(spec.dimensions)?,
        scale,
        pass_at,
        confirms: spec.confirms,
        only: spec.only.into_iter().map(folded).collect(),
        model,
    })
}

fn grader(mut own: v1::Model, usual: &v1::Model) -> Result<Model, Invalid> {
    own.timeout_seconds.get_or_insert(JUDGE_SECONDS);
    let has_default_cap = own.max_output_tokens.is_none();
    own.max_output_tokens.get_or_insert(VERDICT_TOKENS);
    let model = model(inherit(own, usual.clone()))?;
    let settings = Settings { has_default_cap, ..model.settings };
    Ok(Model { deadline_is_final: true, settings, ..model })
}

fn dimensions(mut specs: Vec<v1::Dimension>) -> Result<Vec<Dimension>, Invalid> {
    if specs.is_empty() {
        specs.push(v1::Dimension { name: "score".into(), ..Default::default() });
    }
    let mut dimensions: Vec<Dimension> = Vec::new();
    for (index, spec) in specs.iter().enumerate() {
        let table = format!("dimensions[{index}]");
        within(&table, check_name("name", &spec.name, dimensions.iter().map(|it| &it.name)))?;
        if [NOTES, STEPS, "usage"].contains(&spec.name.as_str()) {
            let message = "a verdict has this key already; choose another";
            return Err(Invalid::new("name", message).within(&table));
        }
        dimensions.push(within(&table, plain(spec))?);
    }
    Ok(dimensions)
}

/// Names become keys in JSON and columns in exports, with a dot between judge and dimension.
fn check_name<'a>(
    field: &str,
    name: &str,
    mut taken: impl Iterator<Item = &'a String>,
) -> Result<(), Invalid> {
    let is_plain = |c: char| c.is_alphanumeric() || c == '_' || c == '-';
    if !(1..=64).contains(&name.chars().count()) || !name.chars().all(is_plain) {
        Err(Invalid::new(field, "give one of 1 to 64 letters, digits, _ and -"))
    } else if taken.any(|other| other == name) {
        Err(Invalid::new(field, format!("\"{name}\" is taken; give each its own")))
    } else {
        Ok(())
    }
}

/// The judge or dimension that a goal measures, if it names one.
pub fn figure(
    goal: &v1::Goal,
    metric: Metric,
    judges: &[Judge],
) -> Result<Option<String>, Invalid> {
    if judges.is_empty() && (goal.judge.is_some() || goal.dimension.is_some()) {
        return Err(Invalid::new("judge", "the job has no [[judge]]; add one, or remove this"));
    }
    let judge = match (&goal.judge, judges) {
        (None, _) if goal.dimension.is_none() => return Ok(None),
        _ if metric != Metric::Score => {
            return Err(Invalid::new("metric", "a judge gives a \"score\"; use that"));
        }
        (None, [only]) => Some(only),
        (name, _) => judges.iter().find(|judge| Some(&judge.name) == name.as_ref()),
    };
    let judge = judge.filter(|judge| !judge.confirms);
    let names: Vec<_> = judges.iter().filter(|it| !it.confirms).map(|judge| &judge.name).collect();
    let judge =
        judge.ok_or_else(|| Invalid::new("judge", format!("name one of {}", listed(&names))))?;
    let keys: Vec<_> = judge.dimensions.iter().map(|it| &it.name).collect();
    match &goal.dimension {
        Some(key) if !keys.contains(&key) => {
            Err(Invalid::new("dimension", format!("name one of {}", listed(&keys))))
        }
        Some(key) if keys.len() > 1 => Ok(Some(format!("{}.{key}", judge.name))),
        _ => Ok(Some(judge.name.clone())),
    }
}
