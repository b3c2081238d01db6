//! The two experiments that a diff names, and whether they can be compared.

use std::collections::BTreeSet;

use lathe_domain::{
    dataset::split::Part,
    invalid::Invalid,
    prompt::Prompt,
    run::{Kind, State},
};
use lathe_store::{Db, Run};
use lathe_workflows::{
    job::{Job, Role},
    workflow::{Experiment, Workflow},
};

use crate::{
    engine::rows::PAGE,
    error::{Result, unique},
};

pub struct Side {
    pub run: Run,
    pub experiment: Experiment,
    pub prompt: Prompt,
    /// The job of the experiment's root, with the model that answered as its only one.
    pub job: Job,
    pub root: Run,
}

pub struct Pair {
    pub baseline: Side,
    pub candidate: Side,
}

impl Side {
    pub async fn load(db: &mut Db, field: &str, id: &str) -> Result<Self> {
        let run = unique("run", id, db.find_runs(id).await?)?;
        let Workflow::Experiment(experiment) = db.machine(run.id).await?.workflow else {
            let message = format!(
                "{id} is no experiment. Give an optimization alone to compare its baseline and \
                 best, or two experiments; `lathe show {id}` lists its children"
            );
            return Err(Invalid::new(field, message).into());
        };
        let prompt = db.version(experiment.version).await?.prompt;
        let (mut job, root) = (db.job(run.root).await?, db.run(run.root).await?);
        job.model = job.model(Role::answering(experiment.alternative)).clone();
        job.alternatives.clear();
        Ok(Self { run, experiment: *experiment, prompt, job, root })
    }

    fn shown_to_judges(&self) -> [BTreeSet<&String>; 2] {
        let scoring = &self.experiment.scoring;
        [&scoring.inputs, &scoring.analysis_only].map(BTreeSet::from_iter)
    }

    /// Whether its missing rows can still be filled. A search never goes back to a completed child.
    pub fn can_go_on(&self) -> bool {
        self.run.state != State::Completed || self.run.id == self.root.id
    }

    /// Whether a search made or chose versions by its rows.
    pub fn is_seen(&self) -> bool {
        self.root.kind != Kind::Experiment && self.experiment.span.part != Part::Test
    }
}

impl Pair {
    /// With no candidate, `baseline` is an optimization.
    pub async fn load(db: &mut Db, baseline: &str, candidate: &str) -> Result<Self> {
        let [baseline, candidate] = match candidate {
            "" => tested(db, baseline).await?,
            _ => [baseline.into(), candidate.into()],
        };
        let pair = Self {
            baseline: Side::load(db, "baseline", &baseline).await?,
            candidate: Side::load(db, "candidate", &candidate).await?,
        };
        let message = match (pair.other_rows(db).await?, pair.other_judging()) {
            (Some(how), _) => {
                format!(
                    "the experiments are over different rows: {how}. Give both jobs the same [dataset]"
                )
            }
            (None, Some(keys)) => format!(
                "the experiments were judged differently, so their scores cannot be compared. \
                 Give both jobs the same {keys}; stored replies are judged anew, not asked for again"
            ),
            (None, None) if pair.is_adapted_otherwise() => {
                "their server took different requests from them, as their warnings say, so a \
                 change of prompt is not all that lies between them. Measure both again with --fresh"
                    .into()
            }
            (None, None) => return Ok(pair),
        };
        Err(Invalid::new("candidate", message).into())
    }

    pub fn is_unchanged(&self) -> bool {
        let Self { baseline, candidate } = self;
        baseline.prompt == candidate.prompt
            && baseline.job.model.behaviour() == candidate.job.model.behaviour()
    }

    pub fn asks_one_model(&self) -> bool {
        let [ours, theirs] = [&self.baseline, &self.candidate].map(|side| &side.job.model);
        (&ours.url, &ours.name) == (&theirs.url, &theirs.name)
    }

    /// Whether one model, asked for one form of reply, was sent different parameters.
    fn is_adapted_otherwise(&self) -> bool {
        let sides = [&self.baseline, &self.candidate];
        let [ours, theirs] =
            sides.map(|side| side.job.model.adaptation_key(side.prompt.schema().as_ref()));
        ours == theirs
            && self.baseline.job.model.behaviour() != self.candidate.job.model.behaviour()
    }

    async fn other_rows(&self, db: &mut Db) -> Result<Option<String>> {
        let sides = [&self.baseline, &self.candidate];
        let [ours, theirs] = sides.map(|it| it.experiment.span);
        let files = sides.map(|it| (it.job.data.main, it.job.data.selection, it.job.data.test));
        if ours == theirs {
            return Ok(None);
        } else if files[0] != files[1] {
            return Ok(Some("their datasets differ".into()));
        } else if (ours.part, ours.start, ours.end) != (theirs.part, theirs.start, theirs.end) {
            let [a, b] = [ours, theirs].map(|it| format!("{} ({})", it.len(), it.part));
            return Ok(Some(format!("one has {a}, and the other {b}")));
        }
        // Prompts that read different fields have splits of their own, which may still agree.
        for (ours, theirs) in ours.chunks(PAGE).zip(theirs.chunks(PAGE)) {
            let (ours, theirs) = (db.placed(ours, false).await?, db.placed(theirs, false).await?);
            if ours.iter().zip(&theirs).any(|(a, b)| a.number != b.number) {
                return Ok(Some("their dataset is divided in two ways".into()));
            }
        }
        Ok(None)
    }

    /// The keys in which they differ.
    fn other_judging(&self) -> Option<&'static str> {
        let Self { baseline: a, candidate: b } = self;
        let judges = |side: &Side| {
            let mut judges: Vec<_> = side.job.judges.iter().map(|it| it.definition()).collect();
            judges.sort_unstable();
            judges
        };
        // Where the answer stands in a reply is the prompt's to say, and may change with it.
        let rule = |side: &Side| side.experiment.scoring.judgment.clone().without_pattern();
        if a.experiment.scoring.expected != b.experiment.scoring.expected {
            Some("dataset.expected")
        } else if rule(a) != rule(b) {
            Some("output.judge")
        } else if judges(a) != judges(b) {
            Some("[[judge]] tables")
        } else {
            (!a.job.judges.is_empty() && a.shown_to_judges() != b.shown_to_judges())
                .then_some("dataset.inputs and dataset.analysis_only")
        }
    }
}

/// The ids of an optimization's two experiments on its test.
async fn tested(db: &mut Db, id: &str) -> Result<[String; 2]> {
    let run = unique("run", id, db.find_runs(id).await?)?;
    let message = match db.machine(run.id).await?.workflow {
        Workflow::Optimization(search) => match (search.test, search.design.test) {
            (Some(it), _) => {
                return Ok([it.baseline_experiment, it.best_experiment].map(|id| id.to_string()));
            }
            (None, Some(_)) => "this optimization has not reached its test; let it finish first",
            (None, None) => "this optimization holds out no test; give two of its experiments",
        },
        _ => "give the candidate's experiment too; only an optimization can stand alone",
    };
    Err(Invalid::new("candidate", message).into())
}
