//! A run as clients see it.

use futures::{StreamExt, stream::BoxStream};
use lathe_domain::{
    id::RunId,
    ledger::Spending,
    model::call::Usage,
    money::per_1000,
    run::{Kind, Reason, State},
    summary::Summary,
};
use lathe_proto::{timestamp, v1, word::Word};
use lathe_store::{Db, Run};
use lathe_workflows::{
    job::{Job, Role},
    workflow::{Experiment, Optimization, Workflow, optimization::Contender},
};
use prost::Message;
use tonic::Status;

use crate::{
    api::{ProjectApi, fusion, interim::Interim},
    engine::POLL,
    error::{Error, Result, unique},
};

pub type Updates = BoxStream<'static, std::result::Result<v1::WatchRunResponse, Status>>;

impl ProjectApi {
    pub async fn find_run(&self, id: &str) -> Result<Run> {
        unique("run", id, self.store.read().await?.find_runs(id).await?)
    }

    pub async fn view(&self, id: RunId, root: RunId) -> Result<v1::Run> {
        let was_driven = self.engine.locks.is_driven(root)?;
        let mut db = self.store.snapshot().await?;
        let (mut tree, mut leased) = (db.tree(root).await?, db.leased_runs(root).await?);
        // Asked on both sides of the read, since a process may have come or gone during it.
        if !was_driven && !self.engine.locks.is_driven(root)? {
            leased.clear();
            // Whoever takes the tree over will book these, apart from a batch's, which is still at work.
            let reserved = db.reservations(root, None).await?;
            for (id, call) in reserved.into_iter().filter(|(_, call)| !call.is_batched) {
                let own = tree.iter_mut().filter(|run| run.id == id);
                own.for_each(|run| *run.spending.of(&call.account) += Usage::of(&call));
            }
            for run in tree.iter_mut().filter(|run| run.state == State::Running) {
                (run.state, run.cause) = (State::Stopped, Some(Reason::Interrupted.into()));
            }
        }
        let run = unique("run", "", tree.iter().filter(|run| run.id == id).collect())?;
        let subtree = run.subtree(&tree);
        let ledger: Spending = subtree.iter().map(|run| &run.spending).sum();
        leased.retain(|leased| subtree.iter().any(|run| run.id == *leased));

        let (machine, job) = (db.machine(id).await?, db.job(root).await?);
        let details = match &machine.workflow {
            Workflow::Experiment(it) => v1::run::Details::Experiment(
                experiment(&mut db, run, it, &job, &self.interim).await?,
            ),
            Workflow::Comparison(it) => v1::run::Details::Comparison(it.as_ref().into()),
            Workflow::External(it) => v1::run::Details::External(it.as_ref().into()),
            Workflow::Fusion(it) => v1::run::Details::Fusion(fusion::view(&mut db, run, it).await?),
            Workflow::Optimization(it) => {
                v1::run::Details::Optimization(optimization(&mut db, it, &job).await?)
            }
        };
        let (answering, lineup) = match &machine.workflow {
            Workflow::Experiment(it) => (it.alternative, v1::Lineup::of(id, it, &job)),
            Workflow::Optimization(it) => (it.result().and_then(|id| it.alternative_of(id)), None),
            Workflow::Fusion(_) | Workflow::Comparison(_) | Workflow::External(_) => (None, None),
        };
        let run = v1::Run {
            model: (run.kind != Kind::Fusion)
                .then(|| job.model(Role::answering(answering)).public_name().into()),
            lineup: lineup.filter(|_| run.state == State::Completed),
            open_batches: db.open_batches(root).await?,
            agreement_with: job.data.labelled_by,
            project: self.project().to_string(),
            id: id.to_string(),
            kind: v1::Kind::number(run.kind),
            name: run.name.clone(),
            state: v1::State::number(run.state),
            reason: run.cause.as_ref().map(|cause| cause.reason.to_string()),
            message: run.cause.clone().map(|cause| cause.message).filter(|it| !it.is_empty()),
            parent: run.parent().map(|parent| parent.to_string()),
            create_time: timestamp(run.created_at),
            update_time: timestamp(run.updated_at),
            usage: Some(subtree.iter().map(|run| run.usage()).sum::<Usage>().into()),
            ledger: ledger.0.into_iter().map(Into::into).collect(),
            budget: Some(job.budget.into()),
            tags: job.tags,
            forecast_calls: Some(machine.workflow.forecast().into()),
            active_tasks: leased.len() as u32,
            waiting: db.waiting(root).await?.filter(|_| run.state == State::Running),
            result_version: machine.workflow.result().map(|id| id.to_string()),
            log_head: machine.log_head(),
            warnings: machine.warnings,
            children: tree.iter().filter(|it| it.parent() == Some(id)).map(child).collect(),
            details: Some(details),
        };
        Ok(run.with_agreement_named())
    }

    pub async fn given_job(&self, id: &str) -> Result<v1::GetJobResponse> {
        let root = self.find_run(id).await?.root;
        let mut db = self.store.read().await?;
        let given = db.given_job(root).await?.and_then(|it| v1::Job::decode(&it[..]).ok());
        let message = "this run has no job to start again from, since it applies a version, scores a \
                       placebo or was made by release 0.1.0; give its job file once more";
        let job = given.ok_or_else(|| Error::Precondition(message.into()))?;
        let (kind, budget) = (db.run(root).await?.kind, Some(db.budget(root).await?.0.into()));
        Ok(v1::GetJobResponse {
            job: Some(v1::Job { budget, ..job }),
            kind: v1::Kind::number(kind),
        })
    }

    /// The cursor is the tree's revision, so it means the same at every replica.
    pub fn updates(&self, run: Run, mut seen: String) -> Updates {
        let this = self.clone();
        let updates = async_stream::try_stream! {
            let mut is_first = true;
            loop {
                let woken = this.engine.wakers.watchers.notified();
                let cursor = this.cursor(run.root).await?;
                if cursor != seen || std::mem::take(&mut is_first) {
                    this.check_token().await?;
                    let view = this.view(run.id, run.root).await?;
                    let is_at_rest = view.is_at_rest();
                    if cursor != seen || is_at_rest {
                        yield v1::WatchRunResponse { run: Some(view), cursor: cursor.clone() };
                    }
                    if is_at_rest {
                        break;
                    }
                    seen = cursor;
                }
                tokio::select! {
                    () = woken => {}
                    () = tokio::time::sleep(POLL) => {}
                }
                if this.engine.closing.is_cancelled() {
                    Err(Error::ShuttingDown)?;
                }
            }
        };
        updates.boxed()
    }

    async fn cursor(&self, root: RunId) -> Result<String> {
        let revision = self.store.read().await?.run(root).await?.revision;
        Ok(format!("{revision}.{}", u8::from(self.engine.locks.is_driven(root)?)))
    }
}

fn child(run: &Run) -> v1::Child {
    v1::Child {
        id: run.id.to_string(),
        kind: v1::Kind::number(run.kind),
        name: run.name.clone(),
        state: v1::State::number(run.state),
        cells: Some(v1::CellCounts::new(run.total, run.counts)),
    }
}

async fn experiment(
    db: &mut Db,
    run: &Run,
    experiment: &Experiment,
    job: &Job,
    interim: &Interim,
) -> Result<v1::Experiment> {
    let summary = match (&experiment.summary, run.state) {
        (_, State::Running) => Summary::default(),
        (Some(summary), _) => summary.clone(),
        (None, _) => interim.summary(db, run, experiment.span).await?,
    };
    // Goals belong to the root: an optimisation's children are judged by their parent.
    let goals = if run.id == run.root { job.goals.clone() } else { Default::default() };
    let is_met = run.state == State::Completed && goals.are_met(&summary.metrics);
    let unmet_goals =
        if run.state == State::Completed { goals.shortfalls(&summary.metrics) } else { Vec::new() };
    let lost = run.counts.failed.max(summary.incomplete_rows * run.repetitions);
    let covered = run.counts.done().saturating_sub(lost);
    Ok(v1::Experiment {
        version: experiment.version.to_string(),
        split: experiment.span.part.to_string(),
        cells: Some(v1::CellCounts::new(run.total, run.counts)),
        coverage: f64::from(covered) / f64::from(run.total),
        repetitions: run.repetitions,
        spreads: summary.spreads.iter().map(|(name, it)| (name.clone(), it.into())).collect(),
        metrics: Some((&summary.metrics).into()),
        cost_per_1000_usd: summary.per_row.and_then(|it| it.cost).map(per_1000),
        reported_models: summary.models.into_iter().collect(),
        latency: summary.latency.map(Into::into),
        goals_met: (!goals.listed.is_empty()).then_some(is_met),
        unmet_goals,
    })
}

async fn optimization(db: &mut Db, search: &Optimization, job: &Job) -> Result<v1::Optimization> {
    let (design, goals, all) = (&search.design, &search.design.goals, search.points());
    let points = |is_on_front| {
        all.iter()
            .filter(|it| it.is_on_front == is_on_front)
            .map(|it| v1::Point::new(it, job))
            .collect()
    };
    Ok(v1::Optimization {
        measure: goals.headline().0.to_string(),
        goals: goals.listed.iter().map(ToString::to_string).collect(),
        goals_met: search.goals_met(),
        prompt_files: job.prompt_files.clone(),
        rows: Some(v1::SplitRows {
            train: design.train.len(),
            selection: design.selection.len(),
            judged: design.judged().len(),
            test: design.test.map_or(0, |test| test.len()),
        }),
        first_version_steps: search.opening.0.iter().map(Into::into).collect(),
        baseline: contender(db, search, job, search.baseline.as_ref()).await?,
        rounds: search.rounds.iter().map(|round| lathe_proto::round(round, goals, false)).collect(),
        best: contender(db, search, job, search.best.as_ref()).await?,
        evaluations: search.meter.evaluations,
        cross_validation: search
            .cross_validation
            .as_ref()
            .map(|it| v1::CrossValidation::new(it, goals)),
        test: search.test.as_ref().map(|test| v1::Test::new(test, search)),
        minimize: design.search.minimize.map_or(0, v1::Objective::number),
        alternatives: v1::Trial::all(search),
        front: points(true),
        beaten: points(false),
    })
}

async fn contender(
    db: &mut Db,
    search: &Optimization,
    job: &Job,
    contender: Option<&Contender>,
) -> Result<Option<v1::Contender>> {
    let Some(contender) = contender else { return Ok(None) };
    let prompt = db.version(contender.version).await?.prompt;
    let model =
        job.model(Role::answering(search.alternative_of(contender.version))).public_name().into();
    Ok(Some(v1::Contender { model, ..v1::Contender::new(contender, prompt, &search.design) }))
}
