//! From a job to the design of its search.

use lathe_domain::{
    dataset::split::Part,
    invalid::Invalid,
    model::Model,
    prompt::{Language, components::Rewritable, retrieval::Comparing},
    run::Kind,
    scoring::{Scoring, goal::Goals, judge::Judge},
    stats::rows_to_detect,
    text::count,
    version::Version,
};

use super::Inputs;
use crate::{
    design::{
        Alternative, AnswerFormat, Design, FEW_TEST_ROWS, RetrievalDesign, TOO_FEW_ROWS, Target,
        survey::Split,
    },
    fusion::{Input, window::Panel},
    job::{Job, Strategy, Values},
};

/// So many rows of selection tell a gain of a few points. More would cost more than they decide.
const JUDGED_ROWS: u32 = 300;
/// They are enough to hold this many of each class, and this many of one that a goal names.
const ROWS_A_CLASS: (u32, u32) = (3, 30);
/// With more rows, a test of its own says more than folds do, and costs less.
const MAX_FOLDED_ROWS: usize = 2_000;

impl Inputs<'_> {
    pub(super) fn design(
        &self,
        start: Option<&Version>,
        answer: Option<AnswerFormat>,
    ) -> Result<Design, Invalid> {
        let job = self.job;
        self.check_judges()?;
        if start.is_some_and(|version| version.prompt.chars() == 0) {
            let message = "there is nothing to improve; give the agent's present prompt here";
            return Err(Invalid::new("prompt.text", message));
        }
        let scoring = self.scoring(start, answer.as_ref());
        let (has_examples, retrieval) = (self.has_examples(&scoring), self.retrieval(&scoring));
        match job.search.strategy {
            Strategy::Examples | Strategy::Retrieve if !has_examples => {
                let message = "worked examples need a [model], dataset.expected, and answers that \
                               are no tool calls and need no output.pattern; use \"auto\"";
                return Err(Invalid::new("search.strategy", message));
            }
            Strategy::Retrieve if retrieval.is_none() => {
                let message =
                    "retrieval takes rows without images, and a retrieval.k above 0; use \"auto\"";
                return Err(Invalid::new("search.strategy", message));
            }
            _ => {}
        }
        let selection = self.span(Part::Selection)?;
        self.check_goal_support(selection.part)?;
        self.check_answers_are_kept_back()?;
        self.check_folds(start)?;
        self.check_one_model()?;
        let inherited = start.map(|version| version.prompt.language);
        Ok(Design {
            description: description(job),
            fields: self.fields.clone(),
            goals: Goals {
                has_partial_credit: scoring.judgment.gives_partial_credit(),
                ..job.goals.clone()
            },
            scoring,
            images: job.data.images.clone(),
            labels: self.split.labels.in_train.clone(),
            train: self.span(Part::Train)?,
            selection,
            test: self.split.span(Part::Test),
            start: start.map(|version| version.id),
            answer,
            language: job.language.or(inherited).unwrap_or(Language::English),
            search: job.search.clone(),
            panel: panel(job)?,
            seed: job.data.seed,
            model_digest: start.is_none().then(|| job.model.digest()),
            context_window: job.model.context_window,
            reuse: self.reuse,
            rewritable: self.rewritable(start)?,
            target: Target { is_judge: job.data.outputs.is_some(), ..Target::of(&job.model) },
            has_steps: job.model.program.is_some()
                && start.is_some_and(|it| it.prompt.components().len() > 1),
            confirming_judge: job.judges.iter().find(|it| it.confirms).map(|it| it.name.clone()),
            retrieval,
            judged_rows: self.judged_rows(selection.part, selection.len()),
            folds: job.data.folds,
            is_batched: job.model.batch
                && self.kind == Kind::Optimization
                && job.data.folds.is_none(),
            alternatives: job.alternatives.iter().map(Alternative::of).collect(),
            alternative: None,
        })
    }

    /// Comparisons and folds measure ways to search, which takes one model and one aim.
    fn check_one_model(&self) -> Result<(), Invalid> {
        let what = match (self.kind, self.job.data.folds) {
            (Kind::Comparison, _) => "a comparison",
            (_, Some(_)) => "dataset.folds",
            _ => return Ok(()),
        };
        let key = match (&self.job.alternatives[..], self.job.search.minimize) {
            ([_, ..], _) => "alternative",
            (_, Some(_)) => "search.minimize",
            _ => return Ok(()),
        };
        Err(Invalid::new(key, format!("{what} raises the score of one model; remove this")))
    }

    fn check_answers_are_kept_back(&self) -> Result<(), Invalid> {
        let values = self.job.output.as_ref().and_then(|output| output.values.as_ref());
        let are_classes = !self.split.labels.in_train.is_empty();
        let is_tested = self.split.span(Part::Test).is_some() || self.job.data.folds.is_some();
        if values == Some(&Values::Dataset) && !are_classes && is_tested {
            let message = "the answers seldom repeat, so listing them would show the models the \
                           test rows' own; remove this key";
            return Err(Invalid::new("output.values", message));
        }
        Ok(())
    }

    fn check_judges(&self) -> Result<(), Invalid> {
        let Job { data, judges, .. } = self.job;
        let confirming = judges.iter().position(|judge| judge.confirms);
        match (&data.outputs, &judges[..]) {
            (Some(outputs), _) if outputs.grade.is_none() => Err(Invalid::new(
                "dataset.grade",
                "with dataset.outputs a search improves the judge's rubric; name the column of \
                 people's grades",
            )),
            (Some(_), [_, _, ..] | [Judge { rubric: None, .. }]) => Err(Invalid::new(
                "judge",
                "a search improves one rubric; keep one [[judge]], which has one",
            )),
            _ if let Some(index) = confirming.filter(|_| self.split.span(Part::Test).is_none()) => {
                Err(Invalid::new(
                    format!("judge[{index}].confirms"),
                    "no rows are held out for a test that it could confirm; hold some out, or \
                     remove this",
                ))
            }
            _ => Ok(()),
        }
    }

    /// A goal that selection cannot measure would make every version tie.
    fn check_goal_support(&self, selection: Part) -> Result<(), Invalid> {
        for (index, goal) in self.job.goals.listed.iter().enumerate() {
            if let Some(class) = goal.measure.of_class()
                && !self.split.labels.shape.is_list()
                && self.split.support(selection, class) == 0
            {
                let message = format!(
                    "\"{class}\" has so few rows that none is left to select versions on; add \
                     some, or use an overall goal"
                );
                return Err(Invalid::new(format!("goal[{index}].class"), message));
            }
        }
        Ok(())
    }

    /// Nothing if the job's rows cannot be retrieved, or it does not ask for that.
    fn retrieval(&self, scoring: &Scoring) -> Option<RetrievalDesign> {
        let (job, labels) = (self.job, &self.split.labels);
        let k = job.retrieval.as_ref().and_then(|it| it.k);
        // Whatever the strategy, the vote is a way to spare calls.
        let has_a_use = matches!(job.search.strategy, Strategy::Auto | Strategy::Retrieve)
            || job.search.minimize.is_some();
        let is_wanted = has_a_use && k != Some(0);
        (is_wanted && self.has_examples(scoring) && job.data.images.is_empty()).then(|| {
            RetrievalDesign {
                k,
                comparing: Comparing {
                    columns: self.fields.likeness().columns,
                    group: job.data.group.clone(),
                    embedder: job.embedder().map(|model| model.name.clone()),
                },
                embedder_digest: job.embedder().map(Model::digest),
                has_vote: !labels.in_train.is_empty() && !labels.shape.is_list(),
            }
        })
    }

    fn has_examples(&self, scoring: &Scoring) -> bool {
        self.fields.expected.is_some()
            && scoring.judgment.takes_examples()
            && !self.job.reads_whole_rows()
    }

    fn rewritable(&self, start: Option<&Version>) -> Result<Rewritable, Invalid> {
        let prompt = start.map(|version| &version.prompt);
        let Some(chosen) = self.job.rewrite else {
            return Ok(prompt.map(|it| it.rewritable()).unwrap_or_default());
        };
        let message = if prompt.is_some_and(|it| it.composition.is_some()) {
            "a prompt with components has only those rewritten; remove this"
        } else if chosen != Rewritable::Text && prompt.is_none_or(|it| it.system.is_none()) {
            "the prompt has no system message; add prompt.system, or remove this"
        } else {
            return Ok(chosen);
        };
        Err(Invalid::new("prompt.rewrite", message))
    }

    /// Any range of selection has each class in its share.
    fn judged_rows(&self, selection: Part, rows: u32) -> Option<u32> {
        let classes = self.job.goals.listed.iter().filter_map(|goal| goal.measure.of_class());
        let needed = |class| {
            u64::from(ROWS_A_CLASS.1) * u64::from(rows)
                / u64::from(self.split.support(selection, class).max(1))
        };
        let usual = JUDGED_ROWS.max(ROWS_A_CLASS.0 * self.split.labels.in_train.len() as u32);
        let enough = classes.map(needed).fold(u64::from(usual), u64::max);
        u32::try_from(enough).ok().filter(|_| self.job.search.racing != Some(false))
    }

    fn check_folds(&self, start: Option<&Version>) -> Result<(), Invalid> {
        let Some(folds) = self.job.data.folds else { return Ok(()) };
        let (members, distinct) = (&self.split.members, self.split.groups_in(Part::All));
        let message = if start.is_none() {
            "the folds need one baseline to start from; add a [prompt] table".into()
        } else if members.iter().any(|member| member.is_seen) {
            "the starting version was tuned on some of these rows, so they cannot test it; start \
             from a prompt that was not"
                .into()
        } else if members.len() > MAX_FOLDED_ROWS {
            format!(
                "this is for up to {MAX_FOLDED_ROWS} rows; remove it, and the search holds out a \
                 test"
            )
        } else if distinct < 2 * folds.max(4) {
            format!(
                "{} are too few for {folds} folds; it takes {}",
                count(distinct, "distinct row"),
                2 * folds.max(4)
            )
        } else {
            return Ok(());
        };
        Err(Invalid::new("dataset.folds", message))
    }
}

/// What judges look for is part of what the task is.
fn description(job: &Job) -> Option<String> {
    let is_told = |judge: &&Judge| !judge.confirms && job.data.outputs.is_none();
    let rubrics =
        job.judges.iter().filter(is_told).filter_map(|it| Some((&it.name, it.rubric.as_ref()?)));
    let rubrics =
        rubrics.map(|(name, it)| format!("<judge_rubric name=\"{name}\">\n{it}\n</judge_rubric>"));
    job.description.clone().into_iter().chain(rubrics).reduce(|all, next| all + "\n" + &next)
}

/// A window that no question can fit is refused before the baseline is paid for.
fn panel(job: &Job) -> Result<Option<Panel>, Invalid> {
    let panel = job.fusion.as_ref().filter(|_| job.search.fuses()).map(Panel::of);
    panel.as_ref().map(|panel| panel.preflight(&Input::brainstorm(""))).transpose()?;
    Ok(panel)
}

pub(super) fn weak_proof(design: &Design, split: &Split) -> Option<String> {
    let Some(test) = design.test else {
        let warning = "No rows are held out for a test, so any gain will be overstated.";
        return design.folds.is_none().then(|| warning.into());
    };
    let distinct = split.groups_in(Part::Test);
    if design.search.minimize.is_some() && design.goals.listed.is_empty() {
        // By the same reckoning as the test's, for two versions that agree on every row.
        let needed = (3.85 / design.search.tolerance().max(1e-3)).ceil() as u32;
        return (distinct < needed).then(|| {
            format!(
                "Too few rows to show that a cheaper version is no worse: the test has {}, and this \
                 search.tolerance takes at least {needed}.",
                count(distinct, "distinct row"),
            )
        });
    }
    (distinct < FEW_TEST_ROWS).then(|| {
        let needed = rows_to_detect(0.2, 0.5);
        let in_all = (u64::from(needed) * split.members.len() as u64).div_ceil(test.len().into());
        format!(
            "{TOO_FEW_ROWS}: the test has {}. Showing a gain of 20 points takes about {needed}, \
             or {in_all} rows in all. With few rows, dataset.folds tests on every one.",
            count(distinct, "distinct row"),
        )
    })
}
