//! Measuring a heat's candidates on selection, and deciding which is the best.

use super::{
    Candidate, Contender, Standing, StepName,
    turn::{Turn, side_by_side},
};
use crate::{
    contrast::Contrast,
    job::Strategy,
    query::Question,
    workflow::context::{Context, Flow},
};

/// Takes the first candidate that has no standing to one. Returns it if it is the new best.
pub(super) fn decide(
    cx: &mut Context,
    turn: &mut Turn,
    heat: &mut [Candidate],
) -> Flow<Option<Contender>> {
    let (search, selection) = (turn.search, turn.search.plan.selection);
    side_by_side(search, cx, heat, |cx, candidate| {
        let (Some(version), None) = (candidate.version, candidate.experiment) else {
            return Ok(());
        };
        let label = search.label(turn.round, candidate);
        let measure = |cx: &mut Context| turn.measure_as(cx, version, selection, &label);
        let measured = candidate.steps.run(StepName::Experiment, cx, measure)?;
        candidate.record(measured, selection);
        Ok(())
    })?;

    let Some(candidate) = heat.iter_mut().find(|it| it.standing.is_none()) else { return Ok(None) };
    let Some(challenger) = candidate.contender(turn.round) else { return Ok(None) };
    let pair = [turn.best.experiment, challenger.experiment];
    let key = turn.own_key(candidate, "contrast");
    let contrast: Contrast = cx.scan(&key, selection, &pair, || Question::Contrast)?;
    let goals = &search.plan.goals;
    let standing = if goals.is_better(&contrast.challenger, &contrast.incumbent) {
        Standing::Better
    } else if goals.is_better(&contrast.incumbent, &contrast.challenger) {
        Standing::Worse
    } else if search.plan.search.strategy == Strategy::Fusion && turn.best.round == turn.round {
        // Among a fusion's prompts, a tie goes to the merge.
        Standing::Tied
    } else if turn.prompt(cx, challenger.version)?.chars()
        < turn.prompt(cx, turn.best.version)?.chars()
    {
        Standing::Shorter
    } else {
        Standing::Tied
    };
    candidate.standing = Some(standing);
    Ok(candidate.won().then_some(challenger))
}
