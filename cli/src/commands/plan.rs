//! `lathe plan`.

use lathe_domain::run::Kind;
use lathe_llm::Keys;
use lathe_proto::{v1, word::Word};

use super::start::{prepare, refusal};
use crate::{
    args::{Global, Plan},
    client::call,
    display, env_file,
    failure::{Exit, Result},
};

pub async fn plan(global: &Global, args: &Plan) -> Result<Exit> {
    let kind = if args.eval { Kind::Experiment } else { Kind::Optimization };
    let keys = match global.server() {
        Some(_) => Keys::default(),
        None => env_file::read(&env_file::beside(&args.job.path))?,
    };
    let (file, backend, job) = prepare(global, kind, &args.job, &keys).await?;
    let request = v1::PlanRunRequest {
        kind: v1::Kind::number(kind),
        job: Some(job),
        fresh: args.job.fresh,
        list_cells: args.cells,
    };
    let response = call!(backend.client, plan_run, request).await;
    let plan = response.map_err(|status| refusal(&file, status))?.plan.unwrap_or_default();
    display::plan::show(global, &plan).map(|()| Exit::Done)
}
