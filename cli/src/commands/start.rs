//! `lathe run`, `eval` and `compare`.

use std::path::{Path, PathBuf};

use lathe_domain::{
    id::DatasetId,
    invalid::{Invalid, listed},
    job::{Job, Start},
    run::Kind,
};
use lathe_llm::Keys;
use lathe_proto::{error::as_invalid, v1, word::Word};
use tonic::Status;
use uuid::Uuid;

use crate::{
    args::Global,
    backend::Backend,
    client::{call, request_id},
    dataset::{self, Options, upload::Checked},
    display, env_file,
    failure::{Exit, Failure, Result},
    follow::{self, Follower},
    job_file::{Files, JobFile},
    seen_file,
    signals::Signals,
};

#[derive(clap::Args)]
pub struct JobArgs {
    /// The job file
    #[arg(default_value = "lathe.toml", value_name = "JOB")]
    pub path: PathBuf,
    /// Set a key of the job file, as in search.max_rounds=3; a path is relative to this folder
    #[arg(long, value_name = "KEY=VALUE")]
    pub set: Vec<String>,
    /// Take the job as new: go on with no earlier run, and reuse no reply
    #[arg(long)]
    pub fresh: bool,
}

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    pub job: JobArgs,
    #[command(flatten)]
    pub following: Following,
}

#[derive(clap::Args)]
pub struct Following {
    /// Exit with 3 if a [[goal]] is unmet; a search is judged on its test rows
    #[arg(long)]
    pub check: bool,
    /// With a server: return at once, and leave the run going
    #[arg(long, conflicts_with = "check")]
    pub detach: bool,
}

impl Following {
    pub fn check_detach(&self, global: &Global) -> Result<()> {
        if self.detach && global.server().is_none() {
            let message = "--detach needs a server to go on with the run; start `lathe serve`, and \
                           give --server";
            return Err(Failure::input(message));
        }
        Ok(())
    }
}

pub async fn start(global: &Global, kind: Kind, args: &Args) -> Result<Exit> {
    launch(global, kind, args, async |keys: &Keys| prepare(global, kind, &args.job, keys).await)
        .await
}

/// Starts the job that `prepare` gives, and follows its run.
pub async fn launch(
    global: &Global,
    kind: Kind,
    args: &Args,
    prepare: impl AsyncFnOnce(&Keys) -> Result<(JobFile, Backend, v1::Job)>,
) -> Result<Exit> {
    args.following.check_detach(global)?;
    let mut signals = Signals::catch()?;
    let env_file = env_file::beside(&args.job.path);
    let keys = env_file::read(global, &env_file)?;
    let (file, mut backend, job) = tokio::select! {
        prepared = prepare(&keys) => prepared?,
        () = signals.next() => return Ok(Exit::Interrupted),
    };

    if args.following.check && job.goals.is_empty() {
        return Err(follow::nothing_to_check());
    }
    backend.drive(keys);
    let request = v1::CreateRunRequest {
        kind: v1::Kind::number(kind),
        job: Some(job),
        fresh: args.job.fresh,
        request_id: request_id(),
    };
    let mut creating = std::pin::pin!(call!(backend.client, create_run, request));
    let created = tokio::select! {
        created = &mut creating => created,
        // The run may exist by now, and it takes its id to stop it.
        () = signals.next() => {
            backend.drain();
            let created = tokio::select! {
                created = creating => created,
                () = signals.next() => return Ok(Exit::Interrupted),
            };
            signals.put_back();
            created
        }
    };
    let response = created.map_err(|status| refusal(&file, status))?;
    let run = response.run.unwrap_or_default();
    env_file::remember(global, &run.id, &env_file);
    if args.following.detach {
        return display::run(global, &run).map(|()| Exit::Done);
    }
    if !response.created && run.state() == v1::State::Completed {
        display::log::note("This job has run already, so no call is made. --fresh runs it again.");
    }
    let (check, seen_file) = (args.following.check, Some(seen_file::beside(&args.job.path)));
    Follower { global, backend: &backend, signals, is_in_charge: true, seen_file, check }
        .follow(run)
        .await
}

/// Points at the job file's line, if the server names a field.
pub(super) fn refusal(file: &JobFile, status: Status) -> Failure {
    as_invalid(&status).map_or_else(|| Failure::from(status), |invalid| file.refuse(&invalid))
}

/// Checks what can be checked here, the quickest first, and stores the datasets.
pub(super) async fn prepare(
    global: &Global,
    kind: Kind,
    args: &JobArgs,
    keys: &Keys,
) -> Result<(JobFile, Backend, v1::Job)> {
    let (file, mut job, Files { main, selection, test, layout, names_images }) =
        JobFile::load(&args.path, &args.set)?;
    let missing = || Invalid::new("dataset.path", "name the file that holds the rows");
    let main = main.ok_or_else(|| file.refuse(&missing()))?;
    let unread = DatasetId(Uuid::nil()).to_string();
    let dataset = job.dataset.get_or_insert_default();
    dataset.selection = selection.as_ref().map(|_| unread.clone());
    dataset.test = test.as_ref().map(|_| unread.clone());
    dataset.id = unread;
    let checked = Job::try_from(job.clone()).map_err(|invalid| file.refuse(&invalid))?;
    checked.check_models(kind).map_err(|invalid| file.refuse(&invalid))?;

    let mut options = Options::new(layout, &checked);
    let dataset = job.dataset.get_or_insert_default();
    if !names_images {
        dataset.images = image_inputs(&main, &options, &checked)?;
    }
    options.album.columns.clone_from(&dataset.images);
    let ids = [Some(&mut dataset.id), dataset.selection.as_mut(), dataset.test.as_mut()];
    let mut files = Vec::new();
    for (path, id) in [Some(main), selection, test].into_iter().zip(ids) {
        if let (Some(path), Some(id)) = (path, id) {
            let read = Checked::new(path, options.clone()).await?;
            id.clone_from(&read.id);
            // The later files take this one's spelling of any other column.
            options.columns.extend_from_slice(&read.columns);
            files.push(read);
        }
    }
    check_keys(global, kind, &checked, keys).map_err(|invalid| file.refuse(&invalid))?;

    let backend = Backend::open(global).await?;
    for read in files {
        read.upload(&backend.client).await?;
    }
    seen_file::upload(&backend.client, &seen_file::beside(&args.path)).await?;
    Ok((file, backend, job))
}

/// The columns that the prompt reads and that look like images. Taken for text, they would send
/// the model a file's name, and that would pass for a score.
fn image_inputs(path: &Path, options: &Options, job: &Job) -> Result<Vec<String>> {
    let is_read = |column: &String| match &job.start {
        _ if job.model.program.is_some() => false,
        Start::Text { template, .. } => template.variables().contains(&column.as_str()),
        _ if job.data.inputs.is_empty() => {
            !job.data.analysis_only.contains(column) && options.expected.as_ref() != Some(column)
        }
        _ => job.data.inputs.contains(column),
    };
    let mut columns = dataset::image_columns(path, options)?;
    columns.retain(is_read);
    if !columns.is_empty() {
        display::log::note(&format!(
            "Sending {} as images; dataset.images overrides that.",
            listed(&columns)
        ));
    }
    Ok(columns)
}

/// A server's keys are in its workers' environment, and cannot be checked from here.
pub fn check_keys(
    global: &Global,
    kind: Kind,
    job: &Job,
    keys: &Keys,
) -> std::result::Result<(), Invalid> {
    if global.server().is_some() {
        return Ok(());
    }
    for (table, model) in job.models(kind) {
        keys.credentials(model).map_err(|invalid| invalid.within(&table))?;
    }
    Ok(())
}
