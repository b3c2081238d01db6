//! From a job and its rows to a workflow that is ready to start.

mod comparison;
mod search;

use lathe_domain::{
    dataset::split::{Part, Span},
    invalid::Invalid,
    prompt::{Language, Prompt},
    run::Kind,
    scoring::{
        Scoring,
        judge::Judge,
        judgment::{self, Judgment, Settings},
    },
    version::{Notes, Version},
};

use self::search::weak_proof;
use crate::{
    design::{
        AnswerFormat, Design, Fields,
        survey::{Labels, Split},
    },
    fusion::window::Panel,
    job::{Job, Output, Start, Values},
    workflow::{Experiment, Fusion, Lineup, Machine, Optimization, Workflow},
};

/// The job's starting version, if its text is in the job itself.
pub fn written_version(job: &Job) -> Option<Version> {
    let Start::Text { system, template, composition, frozen, dialogue } = job.start.clone() else {
        return None;
    };
    let language = job.language.unwrap_or(Language::English);
    let images = job.data.images.clone();
    let usual =
        if dialogue.has_tools() { judgment::Kind::ToolCall } else { judgment::Kind::ExactMatch };
    let prompt = Prompt {
        system,
        composition,
        frozen,
        images,
        language,
        dialogue: *dialogue,
        ..Prompt::plain(template)
    };
    Some(Version::first(
        &job.name,
        prompt,
        usual.parse(&Settings::default()).ok()?,
        Notes::default(),
    ))
}

/// A fusion has no rows, so its job is all that it needs.
pub fn fusion(job: &Job) -> Result<Machine, Invalid> {
    let asked = job.fusion.as_ref().and_then(|setup| Some((setup, setup.input.clone()?)));
    let (setup, input) = asked.ok_or_else(|| Invalid::new("fusion.question", "ask a question"))?;
    let fusion = Fusion::new(input, Panel::of(setup), job.data.seed)?;
    Ok(Machine::new(Workflow::Fusion(Box::new(fusion)), Vec::new()))
}

/// Everything that is known of a run before it starts.
pub struct Inputs<'a> {
    pub kind: Kind,
    pub job: &'a Job,
    pub fields: Fields,
    pub split: &'a Split,
    pub start: Option<Version>,
    pub reuse: bool,
}

impl Inputs<'_> {
    /// The starting version under the job's `[output]`.
    pub fn answering(mut self) -> Result<Self, Invalid> {
        let answer = self.answer()?;
        self.start = self.start.map(|version| with_answer(self.job, version, answer));
        Ok(self)
    }

    fn answer(&self) -> Result<Option<AnswerFormat>, Invalid> {
        answer_format(self.job, &self.split.labels, self.start.as_ref())
    }

    fn scoring(&self, start: Option<&Version>, answer: Option<&AnswerFormat>) -> Scoring {
        if let Some(start) = start.filter(|_| self.job.data.is_unlabelled) {
            return Scoring { inputs: self.fields.inputs.clone(), ..start.scoring() };
        }
        let judgment =
            answer.map(|answer| &answer.judgment).or(start.map(|start| &start.default_judgment));
        let allowed = match self.job.output.as_ref().and_then(|output| output.values.as_ref()) {
            Some(Values::List(list)) => list.iter().map(|value| value.as_str().into()).collect(),
            _ => Vec::new(),
        };
        self.fields.scoring(
            self.job,
            judgment.cloned().unwrap_or_default(),
            self.split.labels.classes(&allowed),
        )
    }

    /// Returns the workflow, and the starting version to store with it.
    pub fn into_workflow(self) -> Result<(Machine, Option<Version>), Invalid> {
        let (Self { job, split, .. }, answer) = (&self, self.answer()?);
        let start = self.start.clone().map(|version| version.on(&job.model));
        for (index, goal) in job.goals.listed.iter().enumerate() {
            let known = goal.measure.of_class().map_or(Ok(()), |it| split.labels.check(it));
            known.map_err(|message| Invalid::new(format!("goal[{index}].class"), message))?;
            if let Some(path) = goal
                .measure
                .of_field()
                .filter(|path| !split.labels.shape.paths().iter().any(|it| it == path))
            {
                return Err(Invalid::new(
                    format!("goal[{index}].field"),
                    split.labels.no_such_field(path),
                ));
            }
        }

        if job.judges.is_empty()
            && !job.data.is_unlabelled
            && start.as_ref().is_some_and(|it| it.default_judgment == Judgment::JUDGES)
        {
            let message = "this version was scored by judges; add a [[judge]], or set output.judge";
            return Err(Invalid::new(job.start.field(), message));
        }

        check_embedder(job, start.as_ref())?;
        let mut warnings = split.warnings.clone();
        warnings.extend(self_grading(job));
        warnings.extend(self.other_model());
        let workflow = match (self.kind, &start) {
            (Kind::Experiment, Some(start)) => {
                let mut scoring = self.scoring(Some(start), answer.as_ref());
                scoring.outputs.iter_mut().for_each(|it| it.asks_twice = it.grade.is_some());
                let lineup = Lineup::of(job, &scoring);
                let experiment = Experiment::new(start.id, self.measured()?, scoring, self.reuse);
                Workflow::Experiment(experiment.batched(job.model.batch).beside(lineup).into())
            }
            (Kind::Experiment, None) => {
                let message = "there is no prompt to evaluate; add a [prompt] table with its text";
                return Err(Invalid::new("prompt", message));
            }
            (Kind::Comparison, _) => {
                let comparison = self.comparison(start.as_ref(), answer)?;
                warnings.extend(weak_proof(&comparison.design, split));
                warnings.extend(comparison.design.few_evaluations());
                Workflow::Comparison(Box::new(comparison))
            }
            (Kind::External, _) => {
                return Err(Invalid::new("kind", "this runs only as a method of a comparison"));
            }
            (Kind::Fusion, _) => return Ok((fusion(job)?, None)),
            (Kind::Optimization, _) => {
                let design = self.design(start.as_ref(), answer)?;
                design.check_evaluations()?;
                warnings.extend(weak_proof(&design, split));
                warnings.extend(design.few_evaluations());
                Workflow::Optimization(Box::new(Optimization::new(design)))
            }
        };
        if job.model.batch
            && (self.kind == Kind::Comparison || self.kind.searches() && job.data.folds.is_some())
        {
            warnings.push(
                "A comparison or a cross-validation sends no batches, so its calls are at the \
                 full price."
                    .into(),
            );
        }
        Ok((Machine::new(workflow, warnings), start))
    }

    /// Whoever starts a search from a stored version may take its baseline for that version as it is in use.
    fn other_model(&self) -> Option<String> {
        let (own, new) =
            (self.start.as_ref()?.model.as_ref()?.public_name(), self.job.model.public_name());
        let is_stored = !matches!(self.job.start, Start::Text { .. });
        (self.kind.searches() && is_stored && own != new).then(|| {
            format!(
                "The starting version is for {own}, but the baseline is its prompt on {new}. To \
                 compare with the version as it is, set [model] to {own}."
            )
        })
    }

    /// The rows of an experiment.
    fn measured(&self) -> Result<Span, Invalid> {
        let all = self.span(Part::All)?;
        let Some(row) = self.job.data.only_row else { return Ok(all) };
        let found =
            self.split.members.iter().position(|it| (it.file, it.row) == (Part::Train, row));
        let message =
            format!("there is no row {row}, or it has no answer and is left out; try another");
        Ok(all.slice(found.ok_or_else(|| Invalid::new("dataset.only_row", message))? as u32, 1))
    }

    /// An undivided dataset stands in for every part.
    fn span(&self, part: Part) -> Result<Span, Invalid> {
        let span = self.split.span(part).or_else(|| self.split.span(Part::All));
        span.ok_or_else(|| Invalid::new("dataset.split", format!("no row is left for {part}")))
    }
}

/// A new prompt for answers that are objects is told their keys, even with no `[output]`.
pub fn answer_format(
    job: &Job,
    labels: &Labels,
    start: Option<&Version>,
) -> Result<Option<AnswerFormat>, Invalid> {
    let is_new = matches!(job.start, Start::Text { .. } | Start::Dataset);
    let spec = job.output.clone().or((is_new && labels.shape.has_objects()).then(Output::default));
    let prompt = start.map(|version| &version.prompt);
    spec.map(|spec| AnswerFormat::resolve(job, &spec, labels, prompt)).transpose()
}

/// The version, or a child of it, that answers in this format.
pub fn with_answer(job: &Job, version: Version, answer: Option<AnswerFormat>) -> Version {
    let Some(AnswerFormat { mut output, judgment }) = answer else { return version };
    if judgment == Judgment::JUDGES {
        output = output.or(version.prompt.output.clone());
    }
    // A stored version keeps the fields that it grew, as long as the job asks for nothing new.
    let is_served = match (&version.prompt.output, &output) {
        (Some(own), Some(wanted)) => own.serves(wanted),
        (own, wanted) => own == wanted,
    };
    if is_served && judgment == version.default_judgment {
        return version;
    }
    let prompt = Prompt { output, ..version.prompt.clone() };
    match job.start {
        Start::Text { .. } => Version::first(&version.series, prompt, judgment, version.notes),
        _ => {
            let change_summary = "Took the job's output settings.".into();
            Version { default_judgment: judgment, ..version }
                .child(prompt, Notes { change_summary, ..Notes::default() })
        }
    }
}

/// A pool's embeddings can be compared only with those of the model that made them.
fn check_embedder(job: &Job, start: Option<&Version>) -> Result<(), Invalid> {
    let needed =
        start.and_then(|it| it.prompt.retrieval.as_ref()?.pool.comparing.embedder.as_ref());
    match needed.filter(|&name| job.embedder().is_none_or(|model| model.name != *name)) {
        Some(name) => {
            let message =
                format!("this version finds its examples with \"{name}\"; name that model here");
            Err(Invalid::new("retrieval.embedder", message))
        }
        None => Ok(()),
    }
}

fn self_grading(job: &Job) -> Option<String> {
    let task = job.agent_model.as_ref().unwrap_or(&job.model);
    let is_own = |judge: &&Judge| {
        judge.rubric.is_some() && (&judge.model.url, &judge.model.name) == (&task.url, &task.name)
    };
    let judge = job.judges.iter().find(is_own).filter(|_| job.data.outputs.is_none())?;
    Some(format!(
        "The task model grades its own replies, as the judge \"{}\", and models tend to favour \
         their own. Give that judge another model.",
        judge.name
    ))
}
