//! The neighbours' vote alone, measured beside the best version. It calls no task model.

use lathe_domain::{
    dataset::split::Span,
    id::{RunId, VersionId},
    prompt::retrieval::Retrieval,
    version::Notes,
};
use serde::{Deserialize, Serialize};

use super::{Optimization, retrieve, turn::costs_only_candidates};
use crate::{
    design::RetrievalDesign,
    workflow::{
        Effect,
        context::{Break, Context, Flow},
    },
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Vote {
    /// On test, in the headline measure.
    pub score: Option<f64>,
    pub test_experiment: RunId,
    /// It serves only to find rows whose label looks wrong.
    pub selection_experiment: RunId,
}

impl Optimization {
    /// Nothing if the rows have no classes. A verdict does not need it, so neither a failure nor a
    /// spent budget is allowed to hold that up.
    pub(super) fn vote(
        &mut self,
        cx: &mut Context,
        baseline: VersionId,
        test: Span,
    ) -> Flow<Option<Vote>> {
        // What is held back pays for the test alone, so calls on selection would wait for ever.
        let is_free = !self.design.has_embedder() && self.design.scoring.judges == 0;
        let is_affordable = cx.exhausted.is_none() || is_free;
        let Some(retrieval) =
            self.design.retrieval.clone().filter(|it| it.has_vote && is_affordable)
        else {
            return Ok(None);
        };
        match self.measure_vote(cx, &retrieval, baseline, test) {
            Err(Break::Fail(cause)) if costs_only_candidates(&cause) => Ok(None),
            flow => flow.map(Some),
        }
    }

    fn measure_vote(
        &mut self,
        cx: &mut Context,
        design: &RetrievalDesign,
        baseline: VersionId,
        test: Span,
    ) -> Flow<Vote> {
        let baseline = cx.version("", baseline)?;
        let retrieval = Retrieval {
            vote_at: Some(0.0),
            ..retrieve::unshown(cx, &self.design, design, &baseline.prompt)?
        };
        let change_summary =
            self.design.language.pick("The neighbours' vote alone.", "仅由近邻投票作答。").into();
        let version = baseline.child(
            baseline.prompt.retrieving(retrieval),
            Notes { change_summary, ..Notes::default() },
        );
        let id = version.id;
        if self.vote.replace(id).is_none() {
            cx.emit(Effect::Freeze(Box::new(version)));
        }
        let [selection, test] =
            [self.design.judged(), test].map(|span| self.experiment(cx, "", id, span, "vote"));
        let (selection_experiment, test) = (selection?.experiment, test?);
        let score = self.design.goals.score(&test.summary.metrics);
        Ok(Vote { score, test_experiment: test.experiment, selection_experiment })
    }
}
