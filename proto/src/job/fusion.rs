//! A job's `[fusion]`: its question, its rules and its five seats.

use lathe_domain::{
    fusion::{Capability, Document, Input, Profile, Rules, Seat, Setup, tools::MIN_RESULT_BYTES},
    invalid::Invalid,
    job::Diagnosis,
};

use super::{model, number, text, within};
use crate::{v1, word::Word};

const MAX_TEXT_CHARS: usize = 1_000_000;

/// An open seat goes to the task model or, in an optimisation, to the optimizer. A seat that is
/// given inherits from that one.
pub fn setup(job: &v1::Job) -> Result<Option<Setup>, Invalid> {
    let fuses = job.search.as_ref().is_some_and(|search| {
        search.strategy() == v1::Strategy::Fusion || search.analysis() == v1::Analysis::Validate
    });
    let Some(spec) = job.fusion.clone().or(fuses.then(Default::default)) else { return Ok(None) };
    let task = job.model.clone().unwrap_or_default();
    let (table, usual) = match (&spec.question, job.optimizer.clone()) {
        (Some(_), _) => ("model", task),
        (None, None) => ("model", model::inherit(Default::default(), task)),
        (None, Some(optimizer)) => ("optimizer", model::inherit(optimizer, task)),
    };
    if spec.slots.len() > Seat::SLOTS.len() {
        return Err(Invalid::new("fusion.slot[3]", "a fusion has three slots; remove the rest"));
    }
    let seat = |seat: Seat, own: Option<&v1::Model>| match own {
        Some(own) => within(&seat.field(), model::optimizer(Some(own.clone()), usual.clone())),
        None => within(table, model::model(usual.clone())),
    };
    let models = [
        seat(Seat::Slot1, spec.slots.first())?,
        seat(Seat::Slot2, spec.slots.get(1))?,
        seat(Seat::Slot3, spec.slots.get(2))?,
        seat(Seat::Evaluator, spec.evaluator.as_ref())?,
        seat(Seat::Merger, spec.merger.as_ref())?,
    ];
    let rules = within("fusion", rules(&spec))?;
    Ok(Some(Setup { input: within("fusion", input(spec))?, rules, models }))
}

/// Stands in for the task model, which a question with every seat filled has no use for.
pub fn stand_in(job: &v1::Job) -> Option<v1::Model> {
    job.fusion.as_ref().filter(|spec| spec.question.is_some())?.merger.clone()
}

pub fn analysis(search: &v1::Search) -> Result<Diagnosis, Invalid> {
    let analysis = v1::Analysis::read("analysis", search.analysis)?;
    if analysis.is_some()
        && !matches!(search.strategy(), v1::Strategy::Reflect | v1::Strategy::Fusion)
    {
        return Err(Invalid::new(
            "analysis",
            "this goes with strategy = \"reflect\" or \"fusion\"",
        ));
    }
    Ok(analysis.unwrap_or(Diagnosis::Buckets))
}

fn input(spec: v1::FusionSpec) -> Result<Option<Input>, Invalid> {
    let profile = v1::Profile::read("profile", spec.profile)?;
    let capability = v1::Capability::read("capability", spec.capability)?;
    let context = text("context", spec.context, MAX_TEXT_CHARS)?;
    if spec.question.is_none() {
        let settings = [
            ("profile", profile.is_some()),
            ("capability", capability.is_some()),
            ("context", context.is_some()),
            ("evidence", !spec.evidence.is_empty()),
        ];
        let in_vain = settings.into_iter().find(|(_, is_set)| *is_set);
        let message = "this goes with the question of `lathe fuse` only; a search has search.analysis = \"validate\"";
        return in_vain.map_or(Ok(None), |(field, _)| Err(Invalid::new(field, message)));
    }
    let question = text("question", spec.question, MAX_TEXT_CHARS)?.unwrap_or_default();
    let evidence = spec.evidence.into_iter().map(|it| Document { name: it.name, text: it.text });
    let usual = match profile {
        Some(Profile::Validate) => Input::validate(question, evidence.collect()),
        _ => Input { evidence: evidence.collect(), ..Input::brainstorm(question) },
    };
    let capability: Capability = capability.unwrap_or(usual.capability);
    let input = Input { capability, context, left_out: spec.left_out, ..usual };
    input.check().map(|()| Some(input))
}

fn rules(spec: &v1::FusionSpec) -> Result<Rules, Invalid> {
    let usual = Rules::default();
    let within = |field, value, range, usual| Ok(number(field, value, range)?.unwrap_or(usual));
    let lowered = |field, value, usual| within(field, value, 1..=usual, usual);
    Ok(Rules {
        quorum: within("quorum", spec.quorum, 2..=3, usual.quorum)?,
        seed: spec.seed,
        max_draft_bytes: lowered("max_draft_bytes", spec.max_draft_bytes, usual.max_draft_bytes)?,
        max_evaluation_bytes: lowered(
            "max_evaluation_bytes",
            spec.max_evaluation_bytes,
            usual.max_evaluation_bytes,
        )?,
        max_merge_bytes: lowered("max_merge_bytes", spec.max_merge_bytes, usual.max_merge_bytes)?,
        timeout_seconds: within(
            "timeout_seconds",
            spec.timeout_seconds,
            1..=86_400,
            usual.timeout_seconds,
        )?,
        max_model_calls: within(
            "max_model_calls",
            spec.max_model_calls,
            2..=128,
            usual.max_model_calls,
        )?,
        max_tool_calls: within(
            "max_tool_calls",
            spec.max_tool_calls,
            1..=256,
            usual.max_tool_calls,
        )?,
        max_tool_result_bytes: within(
            "max_tool_result_bytes",
            spec.max_tool_result_bytes,
            MIN_RESULT_BYTES..=128 << 10,
            usual.max_tool_result_bytes,
        )?,
    })
}
