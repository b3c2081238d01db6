//! Putting the neighbours' vote ahead of a model, which is then called only where they disagree.

use lathe_domain::{
    prompt::{Language, Prompt, retrieval::Retrieval},
    version::Notes,
};

use super::{Contender, Optimization, retrieve, shortlist::SCOPE, turn::costs_only_candidates};
use crate::{
    query::Question,
    workflow::{
        Context,
        context::{Break, Flow, at},
    },
};

impl Optimization {
    /// Tries each finalist behind the vote, the cheapest first.
    pub(super) fn try_cascades(&mut self, cx: &mut Context) -> Flow<()> {
        let has_vote = self.design.retrieval.as_ref().is_some_and(|it| it.has_vote);
        while has_vote
            && self.design.search.minimize.is_some()
            && let Some((place, finalist)) = self.next_for_the_vote()
        {
            match at("vote", self.try_cascade(cx, &finalist)) {
                Err(Break::Fail(cause)) if costs_only_candidates(&cause) => {}
                flow => flow?,
            }
            self.shortlist
                .iter_mut()
                .for_each(|list| list.finalists[place].has_met_the_vote = true);
        }
        Ok(())
    }

    /// Nothing is cheaper than a best that is good enough and free.
    fn next_for_the_vote(&self) -> Option<(usize, Contender)> {
        let list = self.shortlist.as_ref()?;
        let least = list.cheapest(&self.design.goals).and_then(Contender::cost);
        let due = list
            .finalists
            .iter()
            .enumerate()
            .filter(|(_, it)| !it.has_met_the_vote && least != Some(0.0));
        let priced =
            due.filter_map(|(place, it)| Some((place, &it.contender, it.contender.cost()?)));
        priced
            .min_by(|a, b| a.2.total_cmp(&b.2))
            .map(|(place, contender, _)| (place, contender.clone()))
    }

    /// The model's requests stay as they were, so both experiments find every reply on record.
    fn try_cascade(&mut self, cx: &mut Context, finalist: &Contender) -> Flow<()> {
        let (parent, alternative) =
            (cx.version(SCOPE, finalist.version)?, self.alternative_of(finalist.version));
        let retrieval = match (&parent.prompt.retrieval, &self.design.retrieval) {
            (Some(Retrieval { vote_at: Some(_), .. }), _) | (None, None) => return Ok(()),
            (Some(own), _) => own.clone(),
            (None, Some(design)) => retrieve::unshown(cx, &self.design, design, &parent.prompt)?,
        };
        let behind_vote = |vote_at| {
            let retrieval = Retrieval { vote_at: Some(vote_at), ..retrieval.clone() };
            let share = (100.0 * vote_at).round();
            let change_summary = match parent.prompt.language {
                Language::English => {
                    format!("The neighbours answer where {share}% of their vote agrees.")
                }
                Language::Chinese => format!("近邻投票达到 {share}% 时直接作答。"),
            };
            parent.child(
                Prompt { retrieval: Some(retrieval), ..parent.prompt.clone() },
                Notes { change_summary, ..Notes::default() },
            )
        };
        let all = self.design.judged();
        let alone = self.register(cx, behind_vote(0.0), alternative);
        let vote = self.experiment(cx, SCOPE, alone, all, "vote")?.experiment;
        let arms =
            [self.baseline.as_ref().unwrap_or(finalist).experiment, finalist.experiment, vote];
        let question = || Question::Threshold { bar: self.bar(), seed: self.design.seed };
        let threshold =
            cx.scan(&format!("{SCOPE}threshold/{}", parent.id), all, &arms, question)?;

        let version = self.register(cx, behind_vote(threshold), alternative);
        let measured = self.experiment(cx, SCOPE, version, all, "behind the vote")?;
        self.enlist(cx, Contender::new(version, finalist.round, all, measured), true)
    }
}
