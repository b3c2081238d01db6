//! From a job's methods to searches that differ in nothing else.

use lathe_domain::{
    dataset::split::Part, digest::Digest, id::SplitId, invalid::Invalid, run::Kind,
    version::Version,
};
use uuid::Uuid;

use super::{AnswerFormat, Design, Inputs};
use crate::{
    job::{
        Job, Search, Strategy,
        method::{Approach, Invocation, Launch, Method, Resume},
    },
    workflow::{Comparison, External, Optimization, Workflow, comparison::Entrant},
};

impl Inputs<'_> {
    pub(super) fn comparison(
        &self,
        start: Option<&Version>,
        answer: Option<AnswerFormat>,
    ) -> Result<Comparison, Invalid> {
        let job = self.job;
        if job.methods.is_empty() {
            let message =
                "there is nothing to compare; add a [[method]] with a strategy or a command";
            return Err(Invalid::new("method", message));
        }
        if job.data.folds.is_some() {
            return Err(Invalid::new(
                "dataset.folds",
                "a comparison needs one test for all its methods; remove this",
            ));
        }
        if let Some(index) = job.judges.iter().position(|judge| judge.confirms) {
            let message = "a comparison ranks its methods without a second judge; remove this";
            return Err(Invalid::new(format!("judge[{index}].confirms"), message));
        }
        let baseline = start.ok_or_else(|| {
            Invalid::new("prompt", "methods need one baseline to start from; add a [prompt] table")
        })?;
        let test = self.split.span(Part::Test).filter(|test| test.len() >= 2).ok_or_else(|| {
            Invalid::new("dataset.split", "a comparison needs at least 2 test rows; hold more out")
        })?;
        let design = |strategy| {
            let job = &Job { search: Search { strategy, ..job.search.clone() }, ..job.clone() };
            let inputs = Inputs { job, fields: self.fields.clone(), start: None, ..*self };
            inputs.design(start, answer.clone())
        };
        let shared = design(Strategy::Auto)?;
        shared.check_evaluations()?;

        let entrant = |(index, Method { name, approach }): (usize, &Method)| {
            let search = match approach {
                Approach::Native(strategy) => {
                    let field = format!("method[{index}].strategy");
                    let design = design(*strategy).map_err(|it| Invalid::new(field, it.message))?;
                    Workflow::Optimization(
                        Optimization::new(Design { test: None, ..design }).into(),
                    )
                }
                Approach::External(invocation) => {
                    let cells = job.search.max_evaluations.ok_or_else(|| {
                        let message = "a method with a command needs a quota; say how many rows \
                                       each method may have evaluated";
                        Invalid::new("search.max_evaluations", message)
                    })?;
                    let rows = cells / u64::from(shared.scoring.repetitions);
                    let quota = u32::try_from(rows).unwrap_or(u32::MAX);
                    let launch = Launch { method: name.clone(), invocation: invocation.clone() };
                    let (terms, design) =
                        (terms(job, test.split, &launch, baseline), shared.clone());
                    let design = Design { test: None, ..design };
                    Workflow::External(
                        External::new(design, baseline.id, launch, terms, quota).into(),
                    )
                }
            };
            Ok(Entrant::new(name.clone(), search))
        };
        let entrants = job.methods.iter().enumerate().map(entrant).collect::<Result<_, _>>()?;
        Ok(Comparison::new(shared, baseline.id, test, entrants))
    }
}

/// The job's own identity, which covers rows, models, judges and limits, as if this were its only
/// method. Moving or mending a program, or waiting longer for it, changes nothing that its state could hold.
fn terms(
    job: &Job,
    split: SplitId,
    Launch { method, invocation }: &Launch,
    baseline: &Version,
) -> Uuid {
    let invocation = Invocation {
        resume: Resume::Never,
        timeout_seconds: 0,
        directory: None,
        files: Default::default(),
        ..invocation.clone()
    };
    Digest::of(&(job.identity(Kind::External), split, method, invocation, baseline.content()))
        .uuid()
}
