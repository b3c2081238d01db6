//! `lathe apply`.

use std::path::PathBuf;

use lathe_client::{apply::Application, bundle, call, job_file::Overrides};
use lathe_domain::text::{count, short};
use lathe_proto::error::as_invalid;

use super::start::unless_interrupted_twice;
use crate::{
    backend::Backend,
    display::{self, log},
    env_file,
    failure::{Exit, Failure, Result},
    follow::Follower,
    global::Global,
    signals::Signals,
};

#[derive(clap::Args)]
pub struct Args {
    /// A search, an experiment or a version, by its id; or a bundle's file
    id: String,
    /// The rows to answer, in any format that a dataset may have
    file: PathBuf,
    /// Where to write them with `prediction` and `error`: a .csv, .tsv, .jsonl, .xlsx or .parquet
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    /// Stop before the run has cost more than this, in all
    #[arg(long, value_name = "USD")]
    max_cost: Option<f64>,
    /// Stop before it has made more calls than this, in all
    #[arg(long, value_name = "N")]
    max_calls: Option<u64>,
    /// Use the provider's batch endpoint: half the price, within a day
    #[arg(long)]
    batch: bool,
    /// Say how the file is laid out or the model is reached, as in dataset.sheet=May or model.concurrency=64
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// Go on with no earlier run, and reuse no reply
    #[arg(long)]
    fresh: bool,
}

pub async fn apply(global: &Global, mut args: Args) -> Result<Exit> {
    args.set.extend(args.batch.then(|| "model.batch=true".into()));
    let mut overrides =
        Overrides::read(&args.set, &["dataset", "model", "retrieval.embedder", "budget", "tags"])?;
    let budget = &mut overrides.budget;
    (budget.max_cost, budget.max_calls) =
        (args.max_cost.or(budget.max_cost), args.max_calls.or(budget.max_calls));

    let mut backend = Backend::with_version(global, &args.id).await?;
    let client = backend.client.clone();
    let version = bundle::version(&client, &args.id, &log::notice).await?;
    let mut application = Application::prepare(
        &client,
        &version,
        [args.file.clone(), args.out.clone()],
        overrides,
        &log::notice,
    )
    .await?;
    application.request.fresh = args.fresh;

    let origin = client.root(&args.id).await.ok();
    let env_file = origin.map_or(".env".into(), |run| env_file::of_run(global, &run.id));
    backend.drive(env_file::read(global, &env_file)?);
    let mut follower = Follower {
        global,
        backend: &backend,
        signals: Signals::catch()?,
        is_in_charge: true,
        check: false,
        seen_file: None,
    };
    let creating = call!(client, apply_version, application.request.clone());
    let Some(created) = unless_interrupted_twice(&mut follower, creating).await else {
        return Ok(Exit::Interrupted);
    };
    // The keys at fault are those of a job that the user has never seen.
    let refusal = |status| match as_invalid(&status).filter(|it| it.field.starts_with("prompt")) {
        Some(invalid) => Failure::input(format!("{}: {}", args.file.display(), invalid.message)),
        None => status.into(),
    };
    let run = created.map_err(refusal)?.run.unwrap_or_default();
    env_file::remember(global, &run.id, &env_file);

    let exit = follower.complete(run.clone()).await?;
    let run = client.run(&run.id).await?;
    if exit != Exit::Done {
        display::run(global, &run)?;
        log::note(
            "No file is written until every row is answered. The same command goes on from here.",
        );
        return Ok(exit);
    }
    let errors = tokio::select! {
        errors = application.write(&client, &run.id) => errors?,
        () = follower.signals.next() => return Ok(Exit::Interrupted),
    };
    display::applied(global, &run, &args.out)?;
    if errors > 0 {
        let (rows, id) = (count(errors as u64, "row"), short(&run.id));
        log::warning(&format!(
            "There is an error in place of the answer to {rows}. `lathe resume {id}` sends any \
             failed calls again; then give this command once more."
        ));
    }
    Ok(Exit::Done)
}
