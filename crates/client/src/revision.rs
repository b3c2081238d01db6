//! A job as a git revision has it, to be the baseline of the working tree's.

use std::{
    path::{Path, PathBuf},
    process::Command,
};

use lathe_domain::{run::Kind, text::clip};
use lathe_proto::{inherit, v1};
use tempfile::TempDir;

use crate::{Error, Notify, Result, job_file::JobFile, prepare::Prepared};

/// The revision's whole tree, since an agent may import any of it. It is deleted on drop.
pub struct Checkout {
    commit: String,
    /// Where the job file is in it.
    job: PathBuf,
    _folder: TempDir,
}

impl Checkout {
    /// Touches neither the working tree nor the index. Nothing if the revision has no such job file.
    pub fn of(revision: &str, job: &Path) -> Result<Option<Self>> {
        let place = job.with_file_name(".");
        let top = PathBuf::from(git(&place, None, &["rev-parse", "--show-toplevel"])?);
        let prefix = git(&place, None, &["rev-parse", "--show-prefix"])?;
        let commit = git(
            &top,
            None,
            &["rev-parse", "--verify", "--end-of-options", &format!("{revision}^{{commit}}")],
        );
        let commit = commit.map_err(|_| {
            Error::input(format!(
                "git has no revision \"{revision}\" here; in a shallow clone, fetch it first"
            ))
        })?;

        let folder = TempDir::new().map_err(Error::input)?;
        let (index, tree) = (folder.path().join("index"), folder.path().join("tree"));
        git(&top, Some(&index), &["read-tree", "--no-sparse-checkout", &commit])?;
        git(
            &top,
            Some(&index),
            &["checkout-index", "--all", &format!("--prefix={}/", tree.display())],
        )?;
        let job = tree.join(prefix).join(job.file_name().unwrap_or_default());
        Ok(job.is_file().then_some(Self { commit, job, _folder: folder }))
    }

    /// The revision's way of answering: its prompt, model or agent, output and retrieval. The questions
    /// are those of the job at `path`: its rows, its judges, and how strictly answers are compared.
    pub async fn baseline(
        &self,
        path: &Path,
        overrides: &[String],
        notify: Notify<'_>,
    ) -> Result<Prepared> {
        let (_, now, files) = JobFile::load(path, overrides)?;
        let (file, mut then, _) = JobFile::load(&self.job, overrides)?;
        let mut dataset = now.dataset.unwrap_or_default();
        // Judges are shown the inputs, so with any those are part of the question.
        if let Some(own) = then.dataset.take().filter(|_| now.judges.is_empty()) {
            (dataset.inputs, dataset.history, dataset.tools) = (own.inputs, own.history, own.tools);
        }
        if let Some(v1::OutputSpec { judge, threshold, operator, tolerance, fields, .. }) =
            now.output.or(then.output.as_ref().map(|_| Default::default()))
        {
            let output = v1::OutputSpec {
                judge,
                threshold,
                operator,
                tolerance,
                fields,
                ..then.output.unwrap_or_default()
            };
            then.output = Some(output).filter(|it| *it != Default::default());
        }
        // The files that an agent's command names are not all of its code.
        if let Some(agent) = then.agent.as_mut().filter(|it| it.url.is_none()) {
            agent.revision = Some(self.commit.clone());
        }
        let job = v1::Job {
            name: format!("{} · {}", clip(&now.name, 140), &self.commit[..8]),
            dataset: Some(dataset),
            judges: judges_in_full(now.judges, now.optimizer, now.model),
            experiment: now.experiment,
            budget: now.budget,
            tags: now.tags,
            goals: Vec::new(),
            alternatives: Vec::new(),
            gate: None,
            ..then
        };
        Prepared::check(Kind::Experiment, (file, job, files), notify).await
    }
}

/// A judge must not inherit from the baseline's model in place of the candidate's.
fn judges_in_full(
    mut judges: Vec<v1::JudgeSpec>,
    optimizer: Option<v1::Model>,
    task: Option<v1::Model>,
) -> Vec<v1::JudgeSpec> {
    let usual = inherit(optimizer.unwrap_or_default(), task.unwrap_or_default());
    for judge in judges.iter_mut().filter(|judge| judge.rubric.is_some()) {
        judge.model = Some(inherit(judge.model.take().unwrap_or_default(), usual.clone()));
    }
    judges
}

/// Its standard output.
fn git(folder: &Path, index: Option<&Path>, arguments: &[&str]) -> Result<String> {
    let mut command = Command::new("git");
    command.args(arguments).current_dir(folder).envs(index.map(|path| ("GIT_INDEX_FILE", path)));
    let output =
        command.output().map_err(|error| Error::input(format!("cannot run git: {error}")))?;
    match output.status.success() {
        true => Ok(String::from_utf8_lossy(&output.stdout).trim_end_matches('\n').into()),
        false => Err(Error::input(format!(
            "git {}: {}",
            arguments[0],
            String::from_utf8_lossy(&output.stderr).trim()
        ))),
    }
}
