//! The tools that make, forecast and start jobs.

use std::path::Path;

use lathe_client::{
    Client, Notice, Notices, call,
    follow::watch,
    guess::Request,
    job_file::{JobFile, UNNAMED},
    prepare::Prepared,
    request_id, seen_file,
};
use lathe_domain::run::Kind;
use lathe_llm::Keys;
use lathe_proto::{v1, word::Word};
use serde_json::{Value, json};

use super::{Tools, answers::brief, arguments};
use crate::{
    commands::{
        init,
        start::{JobArgs, prepare},
    },
    display, env_file,
    failure::{Failure, Result},
};

impl From<arguments::Kind> for Kind {
    fn from(kind: arguments::Kind) -> Self {
        match kind {
            arguments::Kind::Optimization => Self::Optimization,
            arguments::Kind::Experiment => Self::Experiment,
            arguments::Kind::Comparison => Self::Comparison,
        }
    }
}

pub fn guess(it: &arguments::Guess) -> Result<Value> {
    let arguments::Guess { data, out, prompt, tools, set, force } = it;
    let (prompt, tools) = (prompt.as_deref(), tools.as_deref());
    let request = Request { data, out, prompt, tools, overrides: set };
    if out.extension().is_none_or(|extension| extension != "toml") {
        return Err(Failure::input("out: end the job file's name with .toml"));
    }
    let notices = Notices::default();
    let guess =
        tokio::task::block_in_place(|| init::write(&request, *force, &|it| notices.add(it)))?;
    Ok(json!({
        "job": out.to_string_lossy(),
        "rows": guess.rows,
        "expected": guess.expected,
        "inputs": guess.inputs,
        "task": guess.task,
        "first_row": init::first_row(&guess.preview),
        "text": guess.text,
        "notices": notices.all(),
    }))
}

impl Tools {
    async fn prepare(
        &self,
        kind: Kind,
        it: &arguments::Job,
        notices: &Notices,
    ) -> Result<(Prepared, Client, Keys)> {
        let (path, mut set) = (it.job.as_path(), it.set.clone());
        set.extend(it.max_cost.map(|cost| format!("budget.max_cost={cost}")));
        set.extend(it.max_calls.map(|calls| format!("budget.max_calls={calls}")));
        if path == Path::new(UNNAMED) {
            return Err(Failure::input("job: name a file, since standard input is this session's"));
        }
        refuse_new_commands(path, &set)?;
        let (keys, job) = (
            env_file::read(&self.global, &env_file::beside(path))?,
            JobArgs { path: path.into(), set, fresh: false },
        );
        let (prepared, backend) =
            prepare(&self.global, kind, &job, &keys, &|it| notices.add(it)).await?;
        Ok((prepared, backend.client, keys))
    }

    pub(super) async fn plan(&self, it: arguments::Job) -> Result<Value> {
        let notices = Notices::default();
        let kind =
            Some(it.kind.into()).filter(|&it| it != Kind::Comparison).unwrap_or(Kind::Optimization);
        let (prepared, client, _) = self.prepare(kind, &it, &notices).await?;
        let (kind, job) = prepared
            .labelling()
            .map_or((kind, prepared.job.clone()), |job| (Kind::Experiment, job));
        let request = v1::PlanRunRequest {
            kind: v1::Kind::number(kind),
            job: Some(job),
            ..Default::default()
        };
        let planned =
            call!(client, plan_run, request).await.map_err(|it| prepared.file.refusal(it))?;
        let plan = planned.plan.unwrap_or_default();
        let v1::Estimate { calls, cost_usd, .. } = plan.total.unwrap_or_default();
        Ok(json!({
            "calls": calls,
            "cost_usd": cost_usd,
            "summary": display::plan::of(&plan),
            "notices": notices.all(),
        }))
    }

    pub(super) async fn start(&self, it: arguments::Job) -> Result<Value> {
        let (kind, notices) = (it.kind.into(), Notices::default());
        let (prepared, client, keys) = self.prepare(kind, &it, &notices).await?;
        if prepared.job.budget.unwrap_or_default() == v1::Budget::default() {
            return Err(Failure::input(
                "a run that starts here needs a budget; give max_cost or max_calls, going by plan_run",
            ));
        }

        let create = async |kind, job| {
            let request = v1::CreateRunRequest {
                kind: v1::Kind::number(kind),
                job: Some(job),
                fresh: false,
                request_id: request_id(),
            };
            let created = self.drivers.create(keys.clone(), request).await;
            let run = created.map_err(|status| prepared.file.refusal(status))?;
            env_file::remember(&self.global, &run.id, &env_file::beside(&it.job));
            Ok::<_, Failure>(run)
        };
        let run = match prepared.labelling() {
            None => create(kind, prepared.job.clone()).await?,
            Some(labelling) => match create(Kind::Experiment, labelling).await? {
                run if run.state() == v1::State::Completed => {
                    create(kind, prepared.labelled(&client, &run).await?).await?
                }
                run => {
                    notices.add(Notice::Note(
                        "The rows have no expected answers, so this run has the job's model give \
                         them. Once it has completed, call start_run again."
                            .into(),
                    ));
                    run
                }
            },
        };
        tokio::spawn(note_seen_rows(client, run.id.clone(), seen_file::beside(&it.job)));
        let mut answer = brief(&run);
        answer["notices"] = json!(notices.all());
        Ok(answer)
    }
}

/// An agent's host asks its user before it runs a command or edits a file. A tool must be no way
/// around that.
fn refuse_new_commands(path: &Path, set: &[String]) -> Result<()> {
    let commands = |set| {
        let v1::Job { agent, judges, methods, .. } = JobFile::load(path, set)?.1;
        let programs = agent.into_iter().chain(judges.into_iter().filter_map(|it| it.program));
        let programs = programs.map(|it| (it.command, it.directory, Default::default()));
        let all = programs.chain(methods.into_iter().map(|it| (it.command, it.directory, it.env)));
        Ok::<_, Failure>(Vec::from_iter(all.filter(|(command, ..)| !command.is_empty())))
    };
    if commands(set)? != commands(&[])? {
        return Err(Failure::input("set: a command can be given or changed only in the job file"));
    }
    Ok(())
}

/// As the command line does once a search has ended.
async fn note_seen_rows(client: Client, id: String, path: std::path::PathBuf) {
    let mut last = None;
    if watch(&client, &id, |run| last = Some(run)).await.is_ok()
        && let Some(run) = last
    {
        seen_file::update(&client, &run, &path, &display::log::notice).await;
    }
}
