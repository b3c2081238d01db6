//! `lathe ci`.

use lathe_client::{call, request_id};
use lathe_proto::v1::run::Details;
use std::path::PathBuf;

use lathe_client::{prepare::Prepared, revision::Checkout};
use lathe_domain::run::Kind;
use lathe_proto::v1;

use super::{
    diff::{Format, usual_limit},
    start::{check_keys, create},
};
use crate::{
    backend::Backend,
    display::{log, markdown::has_regressed},
    env_file,
    failure::{Exit, Result},
    follow::Follower,
    global::Global,
    signals::Signals,
};

#[derive(clap::Args)]
pub struct Args {
    /// The git revision whose job is the baseline, such as origin/main
    revision: String,
    /// The job file
    #[arg(default_value = "lathe.toml", value_name = "JOB")]
    path: PathBuf,
    /// Set a key in both jobs, as in model.concurrency=4
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// Reuse no reply, as after a change of the model behind a name
    #[arg(long)]
    fresh: bool,
}

pub async fn ci(global: &Global, Args { revision, path, set, fresh }: &Args) -> Result<Exit> {
    let env_file = env_file::beside(path);
    let keys = env_file::read(global, &env_file)?;
    let mut candidate = Prepared::read(Kind::Experiment, path, set, &log::notice).await?;
    candidate.job.alternatives.clear();
    candidate.job.gate.iter_mut().for_each(|gate| gate.placebo = false);
    // Caught from here on, so that the copy of the revision is removed after Ctrl-C too.
    let signals = Signals::catch()?;
    let Some(checkout) = Checkout::of(revision, path)? else {
        log::note(&format!("{revision} has no {}, so nothing can have regressed.", path.display()));
        return Ok(Exit::Done);
    };
    let mut arms = [checkout.baseline(path, set, &log::notice).await?, candidate];
    for arm in &arms {
        check_keys(global, Kind::Experiment, &arm.checked, &keys)
            .map_err(|invalid| arm.file.refuse(&invalid))?;
    }
    let mut backend = Backend::open(global).await?;
    for arm in &mut arms {
        arm.upload(&backend.client).await?;
    }
    backend.drive(keys);

    let mut follower = Follower {
        global,
        backend: &backend,
        signals,
        is_in_charge: true,
        seen_file: None,
        check: false,
    };
    let mut ids = [String::new(), String::new()];
    for (is_candidate, (arm, id)) in [false, true].into_iter().zip(arms.iter().zip(&mut ids)) {
        // Nothing says whether the code behind the working tree's agent is what it was.
        let fresh = *fresh || is_candidate && arm.job.agent.is_some();
        let Some((run, _)) =
            create(&mut follower, arm, Kind::Experiment, arm.job.clone(), fresh, &env_file).await?
        else {
            return Ok(Exit::Interrupted);
        };
        id.clone_from(&run.id);
        match complete(&mut follower, run).await? {
            Exit::Done => {}
            exit => return Ok(exit),
        }
    }

    let [baseline, candidate] = ids;
    let request = v1::DiffRunsRequest { baseline, candidate, limit: usual_limit(global) };
    let diff = backend.client.diff(request).await?;
    let exit = match diff.lift {
        _ if has_regressed(&diff) => Exit::GoalUnmet,
        // Some rows have no score yet.
        None if diff.gates.is_empty() => Exit::Failed,
        _ => Exit::Done,
    };
    Format::Markdown.show(global, &diff, exit)
}

/// A failed row has no score, and one mishap should not leave a pull request without a verdict. So those
/// rows get one more try.
async fn complete(follower: &mut Follower<'_>, run: v1::Run) -> Result<Exit> {
    let (client, id) = (&follower.backend.client, run.id.clone());
    let exit = follower.complete(run).await?;
    match client.run(&id).await?.details {
        Some(Details::Experiment(it))
            if exit == Exit::Done && it.cells.is_some_and(|it| it.failed > 0) =>
        {
            let request = v1::ResumeRunRequest { id, budget: None, request_id: request_id() };
            follower
                .complete(call!(client, resume_run, request).await?.run.unwrap_or_default())
                .await
        }
        _ => Ok(exit),
    }
}
