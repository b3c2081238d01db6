//! What a user asks for. Each value here has been checked on its own; [`crate::design`] checks them
//! against the dataset.

pub mod method;
mod role;

use std::collections::{BTreeMap, BTreeSet};

use lathe_domain::{
    dataset::{
        Expected,
        split::{Part, Shares},
    },
    digest::{Digest, to_json},
    gate::{Gate, USUAL_TOLERANCE},
    id::DatasetId,
    invalid::Invalid,
    ledger::Budget,
    model::{Model, program::FileDigests},
    prompt::{
        Dialogue, Language,
        components::{Composition, Rewritable},
        output::FieldType,
        template::Template,
    },
    run::Kind,
    scoring::{
        goal::Goals,
        judge::Judge,
        judgment,
        judgment::{Judgment, Settings},
        outputs::Outputs,
        pattern::Pattern,
    },
};
pub use role::Role;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use uuid::Uuid;

use crate::{
    fusion::{Seat, Setup},
    job::method::{Approach, Invocation, Method},
};

/// Rises whenever the same job and replies would be divided or scored otherwise. A run that was
/// completed under an earlier one is not the job's any more, but its replies are still reused.
pub const REVISION: u32 = 2;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Job {
    pub name: String,
    /// What the task is, in the user's words, for the optimizer.
    pub description: Option<String>,
    pub data: Data,
    pub start: Start,
    pub language: Option<Language>,
    pub output: Option<Output>,
    /// The target: the task model, or an agent.
    pub model: Model,
    /// Other task models to try.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub alternatives: Vec<Model>,
    pub optimizer: Model,
    pub search: Search,
    pub goals: Goals,
    pub gate: Option<Gate>,
    pub fusion: Option<Setup>,
    pub judges: Vec<Judge>,
    /// What a comparison compares.
    pub methods: Vec<Method>,
    pub experiment: ExperimentSettings,
    pub budget: Budget,
    /// The user's own labels, for telling whose spending a run is.
    pub tags: BTreeMap<String, String>,
    /// Unset, a search rewrites whichever message holds the instruction.
    pub rewrite: Option<Rewritable>,
    pub retrieval: Option<RetrievalSettings>,
    /// The model that an agent calls through the proxy.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agent_model: Option<Model>,
    /// Where the client read the prompt's texts from, by their keys.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub prompt_files: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RetrievalSettings {
    /// Unset, the search chooses. Zero is off.
    pub k: Option<u32>,
    pub embedder: Option<Model>,
}

/// How every experiment of a job is carried out.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ExperimentSettings {
    pub repetitions: u32,
    pub abort_on_error: bool,
    /// The column whose value decides a row's seeds. Without one, its group or its inputs do.
    pub seed_group: Option<String>,
}

impl Default for ExperimentSettings {
    fn default() -> Self {
        Self { repetitions: 1, abort_on_error: false, seed_group: None }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Data {
    /// All rows, or those that `selection` and `test` leave. A fusion has none.
    pub main: Option<DatasetId>,
    pub selection: Option<DatasetId>,
    pub test: Option<DatasetId>,
    /// With no paths, it is in the usual place.
    pub expected: Option<Expected>,
    /// The columns with each row's conversation and its functions.
    pub history: Option<String>,
    pub tools: Option<String>,
    pub inputs: Vec<String>,
    pub analysis_only: Vec<String>,
    /// The columns that hold images.
    pub images: Vec<String>,
    /// Folded. If there are any, rows of other classes are left out.
    pub classes: Vec<String>,
    /// Rows with one value in this column stay in one part, and count once.
    pub group: Option<String>,
    /// Without shares, the search learns from and is judged on every row.
    pub shares: Option<Shares>,
    /// In place of shares: the search is cross-validated over so many parts of the rows.
    pub folds: Option<u32>,
    /// The model that gave the expected answers. Matching those is agreement, and no accuracy.
    pub labelled_by: Option<String>,
    /// The rows are only to be answered, whatever columns they have.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_unlabelled: bool,
    /// The route whose labelled requests are added to the main file.
    pub route: Option<String>,
    /// Set once the datasets are copies with those requests, and with any labels from review.
    pub reviewed: Option<Reviewed>,
    /// Set if the rows have their outputs already, and only judges are called.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub outputs: Option<Outputs>,
    /// The one row of the main file that an experiment measures, if not all.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub only_row: Option<u32>,
    pub overlap: Overlap,
    pub seed: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Reviewed {
    /// The main file's rows from this one on are no fair sample, and may only be learnt from.
    pub unfair_from: Option<u32>,
    /// How many rows have a label from review in place of their file's.
    pub relabelled: u32,
    /// The rows, by file, whose label was changed by somebody who had seen a model's answer.
    pub revised: BTreeSet<(Part, u32)>,
}

impl Data {
    pub fn datasets(&self) -> Vec<DatasetId> {
        [self.main, self.selection, self.test].into_iter().flatten().collect()
    }
}

lathe_domain::words! {
    /// What to do about a row that is in two of the given files.
    pub enum Overlap {
        Refuse = "refuse",
        /// Keep it only in the later of train, selection and test.
        Drop = "drop",
    }
}

/// Where the first version comes from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Start {
    Text {
        system: Option<Template>,
        template: Template,
        composition: Option<Composition>,
        frozen: Vec<String>,
        #[serde(default, skip_serializing_if = "Dialogue::is_empty")]
        dialogue: Box<Dialogue>,
    },
    /// An id or a unique prefix of one.
    Version(String),
    /// The version that is chosen in the named series.
    Series(String),
    /// The version of a completed experiment, whose replies are reused.
    Experiment(String),
    /// The version that the named route has in production.
    Route(String),
    /// The optimizer writes it from training rows.
    Dataset,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Output {
    pub field: Option<String>,
    pub kind: Option<FieldType>,
    pub values: Option<Values>,
    pub judge: Option<judgment::Kind>,
    /// The judgment, if it has settings of its own or is left to judges. Any other waits for `values`.
    pub rule: Option<Judgment>,
    /// For a judgment that is not in `rule`.
    pub pattern: Option<Pattern>,
    /// The user's own JSON Schema.
    pub schema: Option<Value>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub reasoning: bool,
}

impl Output {
    /// `usual` is for a job that names no judge.
    pub fn judgment(
        &self,
        usual: judgment::Kind,
        values: Vec<String>,
    ) -> Result<Judgment, Invalid> {
        let settings = Settings { values, pattern: self.pattern.clone(), ..Settings::default() };
        self.rule.clone().map_or_else(|| self.judge.unwrap_or(usual).parse(&settings), Ok)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Values {
    Dataset,
    List(Vec<String>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Search {
    pub strategy: Strategy,
    pub analysis: AnalysisKind,
    /// Whether a candidate may be judged before it has been measured on all of selection.
    pub racing: Option<bool>,
    pub max_rounds: u32,
    /// Rounds without a new best that end the search. Zero is off.
    pub patience: u32,
    pub hint: Option<String>,
    pub max_prompt_chars: Option<u32>,
    pub max_examples: Option<u32>,
    /// How many training rows a first version is written from.
    pub first_version_rows: u32,
    /// The task model's cells, reused ones included and the test aside, at which the search ends.
    pub max_evaluations: Option<u64>,
    pub minimize: Option<Objective>,
    /// See [`Self::tolerance`].
    pub tolerance: Option<f64>,
}

lathe_domain::words! {
    /// What to have the least of, among versions that are good enough.
    pub enum Objective {
        Cost = "cost",
    }
}

lathe_domain::words! {
    pub enum Strategy {
        Auto = "auto",
        Reflect = "reflect",
        Examples = "examples",
        Fusion = "fusion",
        Pareto = "pareto",
        Revise = "revise",
        Retrieve = "retrieve",
        Rules = "rules",
    }
}

lathe_domain::words! {
    /// How a round finds out why the errors happen.
    pub enum AnalysisKind {
        /// The optimizer studies each bucket of similar errors.
        Buckets = "buckets",
        /// A fusion reviews the prompt against the training rows.
        Validate = "validate",
    }
}

impl Strategy {
    pub fn needs_optimizer(self) -> bool {
        !matches!(self, Self::Examples | Self::Retrieve)
    }
}

impl Search {
    /// The loss against the baseline that still counts as no worse.
    pub fn tolerance(&self) -> f64 {
        self.tolerance.unwrap_or(USUAL_TOLERANCE)
    }

    pub fn races(&self) -> bool {
        self.racing.unwrap_or(!matches!(
            self.strategy,
            Strategy::Reflect | Strategy::Fusion | Strategy::Pareto
        ))
    }

    pub fn fuses(&self) -> bool {
        self.strategy == Strategy::Fusion || self.analysis == AnalysisKind::Validate
    }
}

impl Job {
    pub fn model(&self, role: Role) -> &Model {
        match role {
            Role::Task => &self.model,
            Role::Alternative(index) => self.alternatives.get(index).unwrap_or(&self.model),
            Role::Optimizer => &self.optimizer,
            Role::AgentModel => self.agent_model.as_ref().unwrap_or(&self.model),
            Role::Embedder => self.embedder().unwrap_or(&self.model),
            Role::Seat(seat) => {
                self.fusion.as_ref().map_or(&self.optimizer, |it| &it.models[seat as usize])
            }
        }
    }

    /// Whether its target is given a row's inputs as they are, and not through placeholders.
    pub fn reads_whole_rows(&self) -> bool {
        self.model.program.is_some() || self.data.outputs.is_some()
    }

    pub fn embedder(&self) -> Option<&Model> {
        self.retrieval.as_ref()?.embedder.as_ref()
    }

    /// The models that a run of this kind may call, each with its table in the job file.
    pub fn models(&self, kind: Kind) -> Vec<(String, &Model)> {
        let target = Role::Task.account(&self.model);
        let seats = Seat::ALL.iter().map(|&seat| {
            // An open seat has no table of its own.
            let model = self.model(Role::Seat(seat));
            let owner =
                [Role::Task, Role::Optimizer].into_iter().find(|&it| self.model(it) == model);
            (owner.unwrap_or(Role::Seat(seat)).to_string(), model)
        });
        if kind == Kind::Fusion {
            return seats.collect();
        }
        let mut models =
            Vec::from_iter(self.data.outputs.is_none().then(|| (target.to_owned(), &self.model)));
        models.extend(self.agent_model.iter().map(|model| (Role::AgentModel.to_string(), model)));
        let alternatives = self.alternatives.iter().enumerate();
        models.extend(
            alternatives.map(|(index, model)| (Role::Alternative(index).to_string(), model)),
        );
        for (index, Judge { model, .. }) in self.judges.iter().enumerate() {
            let table = if model.program.is_some() { "" } else { ".model" };
            models.push((format!("judge[{index}]{table}"), model));
        }
        models.extend(self.embedder().map(|model| (Role::Embedder.to_string(), model)));
        let rewrites = self.search.strategy.needs_optimizer() || self.start == Start::Dataset;
        let (rewrites, fuses) = match kind {
            Kind::Optimization => (rewrites, self.search.fuses()),
            Kind::Comparison => (
                self.methods.iter().any(Method::rewrites),
                self.methods.iter().any(|method| match method.approach {
                    Approach::Native(strategy) => {
                        Search { strategy, ..self.search.clone() }.fuses()
                    }
                    Approach::External(_) => false,
                }),
            ),
            Kind::Experiment | Kind::Fusion | Kind::External => (false, false),
        };
        if rewrites {
            models.push((Role::Optimizer.to_string(), &self.optimizer));
            models.extend(seats.filter(|_| fuses));
        }
        models
    }

    pub fn invocation(&self, method: &str) -> Option<&Invocation> {
        match &self.methods.iter().find(|it| it.name == method)?.approach {
            Approach::Native(_) => None,
            Approach::External(invocation) => Some(invocation),
        }
    }

    /// Every model, whether or not it is called.
    pub fn models_mut(&mut self) -> impl Iterator<Item = &mut Model> {
        self.roles_mut().map(|(_, model)| model)
    }

    /// Every model, with the role that its calls are booked under.
    pub fn roles_mut(&mut self) -> impl Iterator<Item = (String, &mut Model)> {
        let own = [(Role::Task, &mut self.model), (Role::Optimizer, &mut self.optimizer)];
        let seats = self.fusion.iter_mut().flat_map(|setup| setup.models.iter_mut());
        let seats = Seat::ALL.iter().map(|&seat| Role::Seat(seat)).zip(seats);
        let judges = self.judges.iter_mut().map(|judge| (judge.role(), &mut judge.model));
        let embedder = self
            .retrieval
            .iter_mut()
            .flat_map(|it| &mut it.embedder)
            .map(|it| (Role::Embedder, it));
        let alternatives = self
            .alternatives
            .iter_mut()
            .enumerate()
            .map(|(index, it)| (Role::Alternative(index), it));
        own.into_iter()
            .chain(alternatives)
            .chain(embedder)
            .chain(self.agent_model.iter_mut().map(|it| (Role::AgentModel, it)))
            .chain(seats)
            .map(|(role, model)| (role.account(model), model))
            .chain(judges)
    }

    /// Every command of the user's, with where it runs and the digests of the files that it names.
    pub fn commands_mut(&mut self) -> Vec<(&[String], Option<&str>, &mut FileDigests)> {
        let judges = self.judges.iter_mut().map(|judge| &mut judge.model);
        let programs = judges.chain([&mut self.model]).filter_map(|model| {
            let program = model.program.as_mut()?;
            Some((&program.command[..], model.settings.directory.as_deref(), &mut program.files))
        });
        let methods = self.methods.iter_mut().filter_map(|method| match &mut method.approach {
            Approach::External(own) => {
                Some((&own.command[..], own.directory.as_deref(), &mut own.files))
            }
            Approach::Native(_) => None,
        });
        programs.chain(methods).collect()
    }

    /// The digests of the files that a run of this kind depends on, by command and name.
    pub fn files(&self, kind: Kind) -> BTreeMap<(usize, String), String> {
        let mut job = self.clone();
        job.methods.retain(|_| kind == Kind::Comparison);
        let commands = job.commands_mut().into_iter().enumerate();
        let own = |(at, (.., files)): (usize, (_, _, &mut FileDigests))| {
            std::mem::take(files).into_iter().map(move |(name, digest)| ((at, name), digest))
        };
        commands.flat_map(own).collect()
    }

    /// Refuses a cap that could not be kept, and an optimizer that there is not.
    pub fn check_models(&self, kind: Kind) -> Result<(), Invalid> {
        if kind == Kind::Optimization && self.search.minimize.is_some() {
            self.check_prices_to_minimize()?;
        }
        for (table, model) in self.models(kind) {
            if table == Role::Optimizer.to_string() && model.program.is_some() {
                let message = "name the model that is to rewrite the agent's prompt";
                return Err(Invalid::new("optimizer.name", message));
            }
            if let Some(key) = model.missing_price().filter(|_| self.budget.max_cost.is_some()) {
                let message = format!(
                    "budget.max_cost cannot be kept without the {key} of {}; set it (0 if it is \
                     free), or use budget.max_calls",
                    model.name
                );
                return Err(Invalid::new(key, message).within(&table));
            }
        }
        Ok(())
    }

    /// The models whose calls make up the cost of an answer.
    fn answering(&self) -> impl Iterator<Item = (Role, &Model)> {
        let alternatives = (0..self.alternatives.len()).map(Role::Alternative);
        let roles = [Role::Task]
            .into_iter()
            .chain(alternatives)
            .chain(self.embedder().map(|_| Role::Embedder));
        roles.map(|role| (role, self.model(role)))
    }

    fn check_prices_to_minimize(&self) -> Result<(), Invalid> {
        if self.model.program.is_some() {
            return Err(Invalid::new(
                "search.minimize",
                "this chooses among models, and the job has an [agent]; remove it",
            ));
        }
        for (role, model) in self.answering() {
            if let Some(key) = model.missing_price() {
                let message = format!(
                    "search.minimize needs the {key} of {}; set it (0 if it is free)",
                    model.name
                );
                return Err(Invalid::new(key, message).within(&role.to_string()));
            }
        }
        Ok(())
    }

    /// Equal for jobs that would send the same requests and draw the same conclusions, given the
    /// same [files](Self::files). Those are compared apart, since one may have been missing.
    pub fn identity(&self, kind: Kind) -> Uuid {
        let mut job = self.clone();
        job.name.clear();
        (job.budget, job.tags, job.prompt_files) = Default::default();
        job.methods.retain(|_| kind == Kind::Comparison);
        job.methods.iter_mut().for_each(Method::forget_directory);
        job.commands_mut().into_iter().for_each(|(.., files)| files.clear());
        job.models_mut().for_each(Model::keep_only_identity);
        let digest = Digest::of(&(kind, job));
        // Where costs are compared, other prices may bring another conclusion.
        let compares_costs = self.search.minimize.is_some() || !self.alternatives.is_empty();
        let prices =
            self.answering().filter(|_| compares_costs).map(|(_, it)| to_json(&it.settings.prices));
        prices.fold(digest, |digest, prices| digest.with(prices.to_string())).uuid()
    }
}
