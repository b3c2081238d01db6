//! `lathe run`, `eval` and `compare`.

use std::path::{Path, PathBuf};

use lathe_client::{Notify, call, prepare::Prepared, request_id, seen_file};
use lathe_domain::{invalid::Invalid, run::Kind};
use lathe_llm::Keys;
use lathe_proto::{v1, word::Word};
use lathe_workflows::{forecast::AGENTS_OWN_CALLS, job::Job};

use crate::{
    backend::Backend,
    display,
    display::text::inline,
    env_file,
    failure::{Exit, Failure, Result},
    follow,
    follow::Follower,
    global::Global,
    signals::Signals,
};

#[derive(clap::Args)]
pub struct JobArgs {
    /// The job file, or - for standard input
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
    launch(global, kind, args, async |keys: &Keys| {
        prepare(global, kind, &args.job, keys, &display::log::notice).await
    })
    .await
}

/// Starts the job that `prepare` gives, and follows its run.
pub async fn launch(
    global: &Global,
    kind: Kind,
    args: &Args,
    prepare: impl AsyncFnOnce(&Keys) -> Result<(Prepared, Backend)>,
) -> Result<Exit> {
    args.following.check_detach(global)?;
    let mut signals = Signals::catch()?;
    let env_file = env_file::beside(&args.job.path);
    let keys = env_file::read(global, &env_file)?;
    let (prepared, mut backend) = tokio::select! {
        prepared = prepare(&keys) => prepared?,
        () = signals.next() => return Ok(Exit::Interrupted),
    };

    if args.following.check && prepared.job.goals.is_empty() {
        return Err(follow::nothing_to_check());
    }
    backend.drive(keys);
    let (check, seen_file) = (args.following.check, Some(seen_file::beside(&args.job.path)));
    let mut follower =
        Follower { global, backend: &backend, signals, is_in_charge: true, seen_file, check };
    let fresh = args.job.fresh;
    let mut job = prepared.job.clone();
    if let Some(labelling) = prepared.labelling() {
        note_labelling(&prepared);
        let Some((run, _)) =
            create(&mut follower, &prepared, Kind::Experiment, labelling, fresh, &env_file).await?
        else {
            return Ok(Exit::Interrupted);
        };
        match follower.complete(run.clone()).await? {
            Exit::Done => {
                job =
                    prepared.labelled(&backend.client, &backend.client.run(&run.id).await?).await?
            }
            exit => return Ok(exit),
        }
    }
    let Some((run, is_new)) = create(&mut follower, &prepared, kind, job, fresh, &env_file).await?
    else {
        return Ok(Exit::Interrupted);
    };
    if args.following.detach {
        return display::run(global, &run).map(|()| Exit::Done);
    }
    if !is_new && run.state() == v1::State::Completed {
        display::log::note("This job has run already, so no call is made. --fresh runs it again.");
    } else if prepared.checked.agent_model.is_some() {
        display::log::note(AGENTS_OWN_CALLS);
    }
    follower.follow(run).await
}

/// The job's run, and whether that is new. Nothing if the user has given up on it.
pub(super) async fn create(
    follower: &mut Follower<'_>,
    prepared: &Prepared,
    kind: Kind,
    job: v1::Job,
    fresh: bool,
    env_file: &Path,
) -> Result<Option<(v1::Run, bool)>> {
    let (global, client) = (follower.global, &follower.backend.client);
    let request = v1::CreateRunRequest {
        kind: v1::Kind::number(kind),
        job: Some(job),
        fresh,
        request_id: request_id(),
    };
    let Some(created) =
        unless_interrupted_twice(follower, call!(client, create_run, request)).await
    else {
        return Ok(None);
    };
    let response = created.map_err(|status| prepared.file.refusal(status))?;
    let run = response.run.unwrap_or_default();
    env_file::remember(global, &run.id, env_file);
    Ok(Some((run, response.created)))
}

/// Waits for a run to be made.
pub(super) async fn unless_interrupted_twice<T>(
    follower: &mut Follower<'_>,
    creating: impl Future<Output = T>,
) -> Option<T> {
    let (Follower { backend, signals, .. }, mut creating) = (follower, std::pin::pin!(creating));
    tokio::select! {
        created = &mut creating => return Some(created),
        () = signals.next() => backend.drain(),
    }
    // The run may exist by now, and it takes its id to stop it.
    let created = tokio::select! {
        created = creating => created,
        () = signals.next() => return None,
    };
    signals.put_back();
    Some(created)
}

pub(super) fn note_labelling(prepared: &Prepared) {
    let model = inline(&prepared.checked.model.name);
    display::log::note(&format!(
        "The rows have no expected answers, so {model} answers them first. The other models are \
         scored by their agreement with it."
    ));
}

/// Checks the job and its keys, and stores its datasets.
pub async fn prepare(
    global: &Global,
    kind: Kind,
    args: &JobArgs,
    keys: &Keys,
    notify: Notify<'_>,
) -> Result<(Prepared, Backend)> {
    let mut prepared = Prepared::read(kind, &args.path, &args.set, notify).await?;
    check_keys(global, kind, &prepared.checked, keys)
        .map_err(|invalid| prepared.file.refuse(&invalid))?;
    let backend = Backend::open(global).await?;
    prepared.upload(&backend.client).await?;
    Ok((prepared, backend))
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
