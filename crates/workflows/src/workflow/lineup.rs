//! An evaluation of several models: the job's own, and in a child experiment each alternative.

use lathe_domain::{
    id::VersionId,
    scoring::{Scoring, goal::Goals},
    stats::{
        ALPHA, Bootstrap,
        contrast::{Gain, Terms},
    },
    summary::Summary,
};
use serde::{Deserialize, Serialize};

use super::{
    Effect,
    context::{Break, Context, Flow, at},
    experiment::{Experiment, Measured},
};
use crate::query::Question;
use crate::{design::Alternative, job::Job};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Lineup {
    alternatives: Vec<Alternative>,
    pub goals: Goals,
    pub tolerance: f64,
    /// In the job's order, once all are measured.
    pub rivals: Vec<Rival>,
    /// Rises when a resume has the alternatives' failed cells sent again.
    pass: u32,
}

/// How an alternative fared.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rival {
    pub version: VersionId,
    pub measured: Measured,
    /// Over the job's own model.
    pub gain: Gain,
}

impl Lineup {
    pub fn of(job: &Job, scoring: &Scoring) -> Option<Self> {
        (!job.alternatives.is_empty()).then(|| Self {
            alternatives: job.alternatives.iter().map(Alternative::of).collect(),
            goals: Goals {
                has_partial_credit: scoring.judgment.gives_partial_credit(),
                ..job.goals.clone()
            },
            tolerance: job.search.tolerance(),
            rivals: Vec::new(),
            pass: 0,
        })
    }

    pub(super) fn size(&self) -> u64 {
        self.alternatives.len() as u64
    }

    pub(super) fn summaries(&self) -> impl Iterator<Item = &Summary> {
        self.rivals.iter().map(|rival| &rival.measured.summary)
    }

    /// Returns the summary of the job's `own` model.
    pub(super) fn measure(&mut self, cx: &mut Context, own: &mut Experiment) -> Flow<Summary> {
        if cx.resumed && !self.rivals.is_empty() {
            cx.forget("lineup/");
            (self.pass, self.rivals) = (self.pass + 1, Vec::new());
        }
        own.check_batch_endpoints(cx, &self.alternatives)?;
        let version = cx.version("", own.version)?;
        // Side by side, each would pay for the rows' embeddings.
        if version.prompt.retrieval.as_ref().is_some_and(|it| it.pool.comparing.embedder.is_some())
        {
            own.measure(cx)?;
        }
        let mut flows = Vec::new();
        for (index, alternative) in self.alternatives.iter().enumerate() {
            let (moved, key) =
                (alternative.take(&version), format!("lineup/{}/{index}", self.pass));
            let (id, experiment) =
                (moved.id, own.twin(moved.id).on(Some(index)).batched(alternative.is_batched));
            if !cx.has_asked(&key) {
                cx.emit(Effect::Freeze(moved.into()));
            }
            flows.push(
                at(&alternative.name, cx.measure(&key, &alternative.name, experiment))
                    .map(|it| (id, it)),
            );
        }
        let summary = own.measure(cx);
        let breaks = flows.iter().filter_map(|it| it.as_ref().err()).chain(summary.as_ref().err());
        if let Some(stop) = breaks.max_by_key(|stop| **stop != Break::Waiting) {
            return Err(stop.clone());
        }

        // Bonferroni's, so that all the intervals hold together.
        let confidence = 1.0 - ALPHA / self.size() as f64;
        let bootstrap = Bootstrap { confidence, ..Bootstrap::new(own.scoring.seed) };
        let terms = Terms { are_two_models: true, tolerance: Some(self.tolerance) };
        let rival = |(version, measured): (VersionId, Measured)| {
            let question = || Question::Gain { goals: self.goals.clone(), bootstrap, terms };
            let (key, arms) = (format!("lineup/gain/{version}"), [cx.run, measured.experiment]);
            Ok(Rival { version, gain: cx.scan(&key, own.span, &arms, question)?, measured })
        };
        self.rivals = flows.into_iter().flatten().map(rival).collect::<Flow<_>>()?;
        summary
    }
}
