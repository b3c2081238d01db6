//! Values to store.

use lathe_domain::{
    dataset::{
        image::ImageCapability,
        split::{Part, Span},
    },
    id::{DatasetId, RunId, SplitId, VersionId},
    model::{Model, Settings, provider::Provider},
    scoring::goal::Goals,
};
use lathe_store::{Db, NewRun, Origin, Result};
use lathe_workflows::{
    job::{AnalysisKind, Data, Job, Overlap, Search, Start, Strategy},
    workflow::{Experiment, Machine, Workflow},
};
use uuid::Uuid;

/// Holds NUL, and all that a statement gives a meaning to.
pub const AWKWARD: &str = "a\0b '?' $1 {now} 汉字 🙂";
/// The same, from a column of text.
pub const AWKWARD_AS_TEXT: &str = "a\u{fffd}b '?' $1 {now} 汉字 🙂";

pub fn span(part: Part, start: u32, end: u32) -> Span {
    Span { split: SplitId(Uuid::nil()), part, start, end }
}

pub fn machine(cells: u32) -> Machine {
    let experiment = Experiment::new(
        VersionId(Uuid::nil()),
        span(Part::All, 0, cells),
        Default::default(),
        true,
    );
    Machine::new(Workflow::Experiment(Box::new(experiment)), vec![AWKWARD.into()])
}

pub async fn add_root(db: &mut Db) -> Result<RunId> {
    add_root_as(db, RunId(Uuid::new_v4())).await
}

pub async fn add_root_as(db: &mut Db, id: RunId) -> Result<RunId> {
    let machine = &machine(10);
    db.insert_run(NewRun { id, root: id, origin: None, name: "root", machine }).await.map(|()| id)
}

pub async fn add_child(db: &mut Db, parent: RunId, key: &str) -> Result<RunId> {
    let (id, root, machine) = (parent.child(key), db.run(parent).await?.root, &machine(10));
    let origin = Some(Origin { parent, key: key.into(), retries: 2 });
    db.insert_run(NewRun { id, root, origin, name: key, machine }).await.map(|()| id)
}

pub fn data(main: DatasetId) -> Data {
    Data {
        labelled_by: None,
        route: None,
        reviewed: None,
        is_unlabelled: false,
        only_row: None,
        folds: None,
        history: None,
        tools: None,
        main: Some(main),
        selection: None,
        test: None,
        expected: None,
        inputs: vec![],
        analysis_only: vec![],
        images: vec![],
        classes: vec![],
        shares: None,
        group: None,
        overlap: Overlap::Refuse,
        seed: u64::MAX,
        outputs: None,
    }
}

pub fn job(name: &str) -> Job {
    let model = Model {
        batch: false,
        provider: Provider::OpenAi,
        name: "model".into(),
        url: "http://127.0.0.1/v1/chat/completions".into(),
        api: None,
        temperature: Some(0.1),
        reasoning_effort: None,
        adaptations: Default::default(),
        max_output_tokens: None,
        context_window: None,
        timeout_seconds: 1,
        retries: 0,
        images: ImageCapability::None,
        extra_body: Default::default(),
        headers: Default::default(),
        program: None,
        deadline_is_final: false,
        settings: Settings::default(),
    };
    Job {
        alternatives: vec![],
        rewrite: None,
        retrieval: None,
        gate: None,
        name: name.into(),
        description: Some(AWKWARD.into()),
        data: data(DatasetId(Uuid::nil())),
        start: Start::Dataset,
        fusion: None,
        language: None,
        output: None,
        optimizer: model.clone(),
        model,
        search: Search {
            minimize: None,
            tolerance: None,
            max_evaluations: None,
            racing: None,
            strategy: Strategy::Auto,
            analysis: AnalysisKind::Buckets,
            max_rounds: 1,
            patience: 0,
            hint: None,
            max_prompt_chars: None,
            max_examples: None,
            first_version_rows: 1,
        },
        goals: Goals::default(),
        judges: vec![],
        methods: vec![],
        experiment: Default::default(),
        budget: Default::default(),
        tags: Default::default(),
        agent_model: None,
        prompt_files: Default::default(),
    }
}
