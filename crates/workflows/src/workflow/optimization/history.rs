//! A search looking back: its past candidates, their names, and what the optimizer is told of them.

use lathe_domain::{
    id::VersionId,
    text::{count, points},
};

use super::{Candidate, Contender, Optimization, Standing, turn::proposer};
use crate::{
    design::Design,
    search::analysis::{Brief, Guidance, PastCandidate},
    workflow::Context,
};

/// A smaller lead might not pay for its length even on the 300 rows that a search reads.
const WORTHWHILE_LEAD: f64 = 0.05;

impl Optimization {
    pub(super) fn label(
        &self,
        round: u32,
        Candidate { strategy, number, .. }: &Candidate,
    ) -> String {
        match (proposer(*strategy).width(), self.strategies().len()) {
            (1, 1) => format!("R{round}"),
            (_, 1) => format!("R{round}.{number}"),
            _ => format!("R{round}.{number} · {strategy}"),
        }
    }

    /// An earlier version is named after the candidate that made it.
    pub(super) fn label_of(&self, version: VersionId) -> String {
        let origin = self.past().find(|(_, it)| it.version == Some(version));
        origin.map_or("baseline".into(), |(round, candidate)| self.label(round, candidate))
    }

    /// Concluded candidates, oldest first, each with its round.
    pub(super) fn past(&self) -> impl DoubleEndedIterator<Item = (u32, &Candidate)> + Clone {
        let all = self
            .rounds
            .iter()
            .flat_map(|round| round.candidates.iter().map(|candidate| (round.number, candidate)));
        all.filter(|(_, candidate)| candidate.standing.is_some())
    }

    /// The last winner that chose examples, fixed or retrieved. Later rewrites have kept those.
    pub(super) fn source_of_examples(&self) -> Option<&Candidate> {
        self.past().rev().map(|(_, it)| it).find(|it| it.won() && !it.strategy.needs_optimizer())
    }

    pub(super) fn brief(&self) -> Brief {
        let Design { language, description, fields, images, labels, goals, .. } =
            self.design.clone();
        let best = self.best.as_ref().map(|best| best.version);
        let attempt = |(round, candidate): (u32, &Candidate)| PastCandidate {
            round,
            strategy: candidate.strategy,
            name: self.label(round, candidate),
            parent: self.label_of(candidate.parent),
            standing: candidate.standing.map(|it| it.to_string()).unwrap_or_default(),
            score: candidate.metrics.as_ref().and_then(|metrics| goals.score(metrics)),
            rows: candidate.rows,
            change: self.change(candidate),
            flaws: candidate.trace.flaws.clone(),
            change_summary: candidate.notes.change_summary.clone(),
            applied: candidate.applied.clone(),
            techniques: candidate.techniques.clone(),
            won: candidate.won(),
            is_best: candidate.won() && candidate.version == best,
        };
        let history = self.past().filter(|(_, it)| it.version.is_some()).map(attempt).collect();
        let judgment = self.design.scoring.judgment.clone();
        let baseline_score = self.baseline.as_ref().and_then(|it| goals.score(&it.metrics));
        let target = self.design.target.clone();
        Brief {
            language,
            description,
            fields,
            images,
            labels,
            judgment,
            goals,
            history,
            target,
            baseline_score,
        }
    }

    /// A candidate's gain over its parent, if the two have been measured on the same rows.
    fn change(&self, candidate: &Candidate) -> Option<f64> {
        if candidate.trace.met_parent {
            return candidate.trace.gain;
        }
        let earlier = self.past().filter_map(|(round, it)| it.contender(round));
        let parent = earlier
            .chain(self.baseline.clone())
            .find(|it| (it.version, it.rows) == (candidate.parent, candidate.rows))?;
        let goals = &self.design.goals;
        Some(
            (goals.score(candidate.metrics.as_ref()?)? - goals.score(&parent.metrics)?)
                * goals.headline().1,
        )
    }

    /// Looks back along the best's lineage, since a rewrite keeps most of its parent's text.
    pub(super) fn warn_of_pasted_rows(&self, cx: &mut Context, best: &Contender) {
        let mut version = best.version;
        for (round, candidate) in self.past().rev() {
            if candidate.version != Some(version) {
                continue;
            }
            version = candidate.parent;
            if let Some(row) = candidate.pasted.first() {
                cx.warn(format!(
                    "Round {round} pasted training rows into the prompt, such as row {row}. Read \
                     the best prompt for their text before you use it."
                ));
            }
        }
    }

    /// For a search that ends on its baseline, which would else suggest that nothing came near.
    pub(super) fn warn_of_a_refused_lead(&self, cx: &mut Context) {
        let refused = self.past().filter(|(_, it)| it.standing == Some(Standing::Costlier));
        let lead = refused.filter_map(|(_, it)| it.trace.gain).fold(0.0, f64::max);
        if lead >= WORTHWHILE_LEAD {
            cx.warn(format!(
                "A longer candidate led on selection ({} points), but on {} that could be luck, \
                 so it was not kept. Add rows.",
                points(lead),
                count(self.design.judged().len(), "row"),
            ));
        }
    }

    pub(super) fn wishes(&self) -> Guidance {
        let search = &self.design.search;
        Guidance { hint: search.hint.clone(), max_prompt_chars: search.max_prompt_chars }
    }
}
