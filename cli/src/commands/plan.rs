//! `lathe plan`.

use lathe_client::call;
use lathe_domain::run::Kind;
use lathe_proto::{v1, word::Word};

use super::start::{JobArgs, note_labelling, prepare};
use crate::{
    display, env_file,
    failure::{Exit, Result},
    global::Global,
};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    job: JobArgs,
    /// Forecast `lathe eval`, not `lathe run`
    #[arg(long)]
    eval: bool,
    /// List the rows, and whether the starting prompt's reply to each is stored
    #[arg(long)]
    cells: bool,
}

pub async fn plan(global: &Global, args: &Args) -> Result<Exit> {
    let kind = if args.eval { Kind::Experiment } else { Kind::Optimization };
    let keys = env_file::read(global, &env_file::beside(&args.job.path))?;
    let (prepared, backend) =
        prepare(global, kind, &args.job, &keys, &display::log::notice).await?;
    let (kind, job) = match prepared.labelling() {
        Some(labelling) => {
            note_labelling(&prepared);
            display::log::note("This forecasts that first step alone.");
            (Kind::Experiment, labelling)
        }
        None => (kind, prepared.job),
    };
    if !args.eval && !job.methods.is_empty() {
        display::log::note(
            "This forecasts `lathe run`. `lathe compare` runs a search for each [[method]].",
        );
    }
    let request = v1::PlanRunRequest {
        kind: v1::Kind::number(kind),
        job: Some(job),
        fresh: args.job.fresh,
        list_cells: args.cells,
    };
    let response = call!(backend.client, plan_run, request).await;
    let plan = response.map_err(|status| prepared.file.refusal(status))?.plan.unwrap_or_default();
    display::plan::show(global, &plan).map(|()| Exit::Done)
}
