//! A job's `[fusion]`: its question, its rules and its five seats.

use lathe_domain::invalid::Invalid;
use lathe_workflows::fusion::{Capability, Document, Input, Profile, Seat, Setup};

use super::{model, within};
use crate::{
    schema::{checked, typed},
    v1,
    word::Word,
};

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
    let models = Box::new([
        seat(Seat::Slot1, spec.slots.first())?,
        seat(Seat::Slot2, spec.slots.get(1))?,
        seat(Seat::Slot3, spec.slots.get(2))?,
        seat(Seat::Evaluator, spec.evaluator.as_ref())?,
        seat(Seat::Merger, spec.merger.as_ref())?,
    ]);
    let is_asked = spec.question.is_some();
    let spec = within("fusion", checked(&spec))?;
    let rules = typed(&spec, Default::default())?;
    Ok(Some(Setup { input: within("fusion", input(spec, is_asked))?, rules, models }))
}

/// Stands in for the task model, which a question with every seat filled has no use for.
pub fn stand_in(job: &v1::Job) -> Option<v1::Model> {
    job.fusion.as_ref().filter(|spec| spec.question.is_some())?.merger.clone()
}

fn input(spec: v1::FusionSpec, is_asked: bool) -> Result<Option<Input>, Invalid> {
    let profile = v1::Profile::read("profile", spec.profile)?;
    let capability = v1::Capability::read("capability", spec.capability)?;
    let context = spec.context;
    if !is_asked {
        let settings = [
            ("profile", profile.is_some()),
            ("capability", capability.is_some()),
            ("context", context.is_some()),
            ("evidence", !spec.evidence.is_empty()),
        ];
        let in_vain = settings.into_iter().find(|(_, is_set)| *is_set);
        let message = "this goes with the question of `lathe fuse` only; a search has \
                       search.analysis = \"validate\"";
        return in_vain.map_or(Ok(None), |(field, _)| Err(Invalid::new(field, message)));
    }
    let question = spec.question.unwrap_or_default();
    let evidence = spec.evidence.into_iter().map(|it| Document { name: it.name, text: it.text });
    let usual = match profile {
        Some(Profile::Validate) => Input::validate(question, evidence.collect()),
        _ => Input { evidence: evidence.collect(), ..Input::brainstorm(question) },
    };
    let capability: Capability = capability.unwrap_or(usual.capability);
    let input = Input { capability, context, left_out: spec.left_out, ..usual };
    input.check().map(|()| Some(input))
}
