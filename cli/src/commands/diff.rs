//! `lathe diff`.

use lathe_proto::v1::{self, GateVerdict};

use crate::{
    backend::Backend,
    display, env_file,
    failure::{Exit, Result},
    follow::Follower,
    global::Global,
    signals::Signals,
};

#[derive(clap::Args)]
pub struct Args {
    /// The id of the baseline's `lathe eval`; or alone, of a `lathe run`, for its baseline and best
    baseline: String,
    /// The id of the candidate's `lathe eval`, whose job's [gate] applies
    candidate: Option<String>,
    /// List this many fixed rows, and as many broken ones [default: 10, or 1000 with --json]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(0..=1000))]
    limit: Option<u32>,
    /// Exit with 3 unless the verdict is ship
    #[arg(long)]
    check: bool,
    /// How to write it
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
    /// For a terminal
    Text,
    /// As a pull request's comment
    Markdown,
}

impl Format {
    /// Prints the diff, and ends with `exit`.
    pub fn show(self, global: &Global, diff: &v1::Diff, exit: Exit) -> Result<Exit> {
        let shown = match self {
            Self::Markdown if !global.json => display::markdown::show(global, diff),
            _ => display::gates::show(global, diff),
        };
        // A reader that has left must not turn a hold into a pass.
        match shown {
            Err(failure) if failure.exit != Exit::Done => Err(failure),
            _ => Ok(exit),
        }
    }
}

pub fn usual_limit(global: &Global) -> u32 {
    if global.json { 1_000 } else { 10 }
}

pub async fn diff(global: &Global, args: &Args) -> Result<Exit> {
    let mut backend = Backend::of_run(global, &args.baseline).await?;
    let request = v1::DiffRunsRequest {
        baseline: args.baseline.clone(),
        candidate: args.candidate.clone().unwrap_or_default(),
        limit: args.limit.unwrap_or(usual_limit(global)),
    };
    let (mut diff, mut placebo) = (backend.client.diff(request.clone()).await?, Exit::Done);
    if diff.needs_placebo {
        placebo = score_placebo(global, &mut backend, &diff).await?;
        diff = backend.client.diff(request.clone()).await?;
    }

    let exit = match diff.verdict() {
        _ if placebo != Exit::Done => placebo,
        GateVerdict::Ship => Exit::Done,
        _ if args.check => Exit::GoalUnmet,
        GateVerdict::Unspecified => Exit::Failed,
        GateVerdict::Hold | GateVerdict::NeedMoreWork => Exit::Done,
    };
    args.format.show(global, &diff, exit)
}

async fn score_placebo(global: &Global, backend: &mut Backend, diff: &v1::Diff) -> Result<Exit> {
    let candidate = diff.candidate.clone().unwrap_or_default().experiment;
    let env_file = env_file::of_run(global, &backend.client.root(&candidate).await?.id);
    backend.drive(env_file::read(global, &env_file)?);
    display::log::note("The gate has a placebo, which is scored once, at the model's usual price.");
    let signals = Signals::catch()?;
    let run = backend.client.score_placebo(diff).await?;
    env_file::remember(global, &run.id, &env_file);
    Follower { global, backend, signals, is_in_charge: true, check: false, seen_file: None }
        .complete(run)
        .await
}
