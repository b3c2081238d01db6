//! `lathe project`.

use lathe_client::administer;
use lathe_domain::money::{Dollars, billionths};
use lathe_proto::v1;

use super::{Change, changed, listing, or_dash, show};
use crate::{backend::Backend, failure::Result, global::Global};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Create a project, or change some of its quotas; the value "none" lifts a quota
    Set(Set),
    /// List projects, with their quotas and what they have spent this month
    List,
}

#[derive(clap::Args)]
pub struct Set {
    /// The project's name
    name: String,
    /// Requests a minute, over all of its models
    #[arg(long, value_name = "N")]
    rpm: Option<Change<u32>>,
    /// Tokens a minute
    #[arg(long, value_name = "N")]
    tpm: Option<Change<u32>>,
    /// Calls in flight
    #[arg(long, value_name = "N")]
    concurrency: Option<Change<u32>>,
    /// Runs that are running at once
    #[arg(long, value_name = "N")]
    max_active_runs: Option<Change<u32>>,
    /// US dollars in a calendar month, UTC
    #[arg(long, value_name = "USD")]
    max_monthly_cost: Option<Change<f64>>,
}

pub async fn project(global: &Global, command: Command) -> Result<()> {
    let client = Backend::open(global).await?.client;
    let projects = administer!(client, list_projects, v1::ListProjectsRequest {}).await?.projects;
    let Command::Set(set) = command else { return show(global, &projects, &table(&projects)) };

    let stored = projects.iter().find(|it| it.name == set.name).and_then(|it| it.quota);
    let stored = stored.unwrap_or_default();
    let quota = v1::Quota {
        rpm: changed(stored.rpm, set.rpm),
        tpm: changed(stored.tpm, set.tpm),
        concurrency: changed(stored.concurrency, set.concurrency),
        max_active_runs: changed(stored.max_active_runs, set.max_active_runs),
        max_monthly_cost: changed(stored.max_monthly_cost, set.max_monthly_cost),
    };
    let request = v1::SetProjectRequest { name: set.name, quota: Some(quota) };
    let project = administer!(client, set_project, request).await?.project;
    show(global, &project, &table(project.as_slice()))
}

fn table(projects: &[v1::Project]) -> String {
    let row = |it: &v1::Project| {
        let quota = it.quota.unwrap_or_default();
        let limits = [quota.rpm, quota.tpm, quota.concurrency, quota.max_active_runs].map(or_dash);
        let money = [quota.max_monthly_cost, Some(it.monthly_cost_usd)];
        let money = money.map(|usd| or_dash(usd.map(billionths).map(Dollars)));
        [it.name.clone()].into_iter().chain(limits).chain(money).collect()
    };
    let heading = "NAME,RPM,TPM,CONCURRENCY,ACTIVE RUNS,MONTHLY COST,SPENT";
    listing("<>>>>>>", heading, projects.iter().map(row))
}
