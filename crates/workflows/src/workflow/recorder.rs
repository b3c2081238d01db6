//! Keeps a search's log by watching what goes into its workflow and what comes out, so that no
//! strategy can forget to.

use std::collections::BTreeSet;

use lathe_domain::id::RunId;
use serde::{Deserialize, Serialize};

use super::{Effect, Event, Need, Workflow, experiment::Measured};
use crate::{
    design::Design,
    search::log::{Chain, LogEvent},
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Recorder {
    pub chain: Chain,
    /// The keys of what has been attempted, and has yet to end.
    open: BTreeSet<String>,
    /// The candidates whose decision is in the log, by round and place in it.
    decided: BTreeSet<(u32, usize)>,
}

impl Recorder {
    /// The entries for one step: the event, the state that it led to, and its effects.
    pub fn observe(
        &mut self,
        run: RunId,
        event: &Event,
        workflow: &Workflow,
        effects: &[Effect],
    ) -> Vec<Effect> {
        let (design, best) = match workflow {
            Workflow::Optimization(it) => (&it.design, it.best.as_ref().map(|best| best.version)),
            Workflow::External(it) => (&it.design, it.choice.as_ref().map(|choice| choice.best)),
            _ => return Vec::new(),
        };
        let mut notes = Vec::from_iter(self.heard(run, design, event));
        // A candidate may be given up in the very step that froze it.
        let registered = effects.iter().filter_map(|effect| match effect {
            Effect::Freeze(it) => {
                Some(LogEvent::CandidateRegistered { version: it.id, parent: it.parent })
            }
            _ => None,
        });
        notes.extend(registered.map(|event| (None, event)));
        notes.extend(self.decisions(workflow).into_iter().map(|decision| (None, decision)));
        let done = effects.iter().filter_map(|effect| match effect {
            Effect::Ask { key, need: Need::Task(_) | Need::Child { .. }, .. } => {
                self.open.insert(key.clone());
                Some(LogEvent::TaskAttempted { key: key.clone() })
            }
            Effect::End { state, cause, .. } => {
                let (state, reason) = (state.to_string(), cause.reason.to_string());
                Some(LogEvent::Ended { state, reason, best })
            }
            _ => None,
        });
        notes.extend(done.map(|event| (None, event)));
        let append = |(id, event)| Effect::Log { id, entry: self.chain.append(run, &event) };
        notes.into_iter().map(append).collect()
    }

    fn heard(
        &mut self,
        run: RunId,
        design: &Design,
        event: &Event,
    ) -> Option<(Option<String>, LogEvent)> {
        let event = match event {
            Event::Started => {
                let &Design { start: baseline, train, selection, seed, .. } = design;
                let (train_rows, selection_rows) = (train.len(), selection.len());
                LogEvent::Planned {
                    baseline,
                    split_id: train.split,
                    train_rows,
                    selection_rows,
                    seed,
                }
            }
            Event::Requested(request) => return request.event(run),
            Event::Answered { key, answer, .. } if self.open.remove(key) => {
                let measured = answer.as_ref().ok().and_then(|it| Measured::deserialize(it).ok());
                LogEvent::OperationRecorded {
                    key: key.clone(),
                    score: measured.and_then(|it| design.goals.score(&it.summary.metrics)),
                    error: answer.as_ref().err().map(|cause| cause.message.clone()),
                }
            }
            _ => return None,
        };
        Some((None, event))
    }

    fn decisions(&mut self, workflow: &Workflow) -> Vec<LogEvent> {
        let Workflow::Optimization(search) = workflow else { return Vec::new() };
        let mut decisions = Vec::new();
        for round in &search.rounds {
            for candidate in &round.candidates {
                let Some(standing) = candidate.standing else { continue };
                if self.decided.insert((round.number, candidate.number as usize - 1)) {
                    let standing = standing.to_string();
                    let score =
                        candidate.metrics.as_ref().and_then(|it| search.design.goals.score(it));
                    decisions.push(match candidate.version {
                        Some(version) => LogEvent::CandidateDecided { version, standing, score },
                        None => LogEvent::CandidateAbandoned { round: round.number, standing },
                    });
                }
            }
        }
        decisions
    }
}
