//! Joining the edits of a cohort's winners into one more candidate.

use lathe_domain::prompt::{Prompt, components::Rewritable, merge::merge};

use super::{Candidate, Standing, reflect, turn::Turn};
use crate::{
    search::analysis::Proposal,
    workflow::context::{Context, Flow},
};

/// Adds that candidate to a cohort whose others are decided, if there is anything to join.
pub(super) fn enter(cx: &mut Context, turn: &Turn, cohort: &mut Vec<Candidate>) -> Flow<bool> {
    let is_due = cohort.iter().all(|it| !it.trace.is_combined);
    let others = Vec::from_iter(
        cohort.iter().filter(|it| is_due && it.standing == Some(Standing::RunnerUp)),
    );
    let (Some(first), Some(last)) = (others.first(), cohort.last()) else { return Ok(false) };
    // The versions were read for their races, so none of this waits.
    let (base, best) = (turn.prompt(cx, first.parent)?, turn.prompt(cx, turn.best.version)?);
    let limit = reflect::wishes(turn, &best).max_prompt_chars.map_or(usize::MAX, |it| it as usize);
    let (mut prompt, mut joined) = (best, Vec::new());
    for (other, version) in others.iter().filter_map(|it| Some((it, it.version?))) {
        let both = join(&base, &prompt, &turn.prompt(cx, version)?);
        if let Some(both) = both.filter(|both| *both != prompt && both.chars() <= limit) {
            prompt = both;
            joined.push(other.notes.change_summary.as_str());
        }
    }
    if joined.is_empty() {
        return Ok(false);
    }

    let opening = turn
        .search
        .design
        .language
        .pick("Adds the edits of other winners:", "合并其他胜出者的修改：");
    let proposal = Proposal::new(prompt, format!("{opening} {}", joined.join(" ")));
    let mut candidate = Candidate::new(first.strategy, last.number + 1, last.place + 1, turn.best);
    candidate.pasted = others.iter().flat_map(|it| it.pasted.clone()).collect();
    (candidate.trace.is_combined, candidate.is_proposed) = (true, true);
    turn.freeze(cx, &mut candidate, proposal)?;
    cohort.push(candidate);
    Ok(true)
}

/// Nothing if the result would lose a placeholder or a frozen passage.
fn join(base: &Prompt, ours: &Prompt, theirs: &Prompt) -> Option<Prompt> {
    let changed = theirs
        .components_in(Rewritable::Both)
        .into_iter()
        .filter(|(name, text)| base.text_of(name).0 != *text);
    let texts = changed.map(|(name, text)| {
        let text = merge(&base.text_of(&name).0, &ours.text_of(&name).0, &text);
        (name, text)
    });
    let output = if ours.output == base.output { &theirs.output } else { &ours.output };
    Some(Prompt { output: output.clone(), ..ours.with_components(texts.collect()).ok()? })
}
