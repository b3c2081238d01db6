//! `lathe project`.

use lathe_client::administer;
use lathe_domain::money::{Dollars, billionths};
use lathe_proto::v1;
use serde_json::json;

use super::{Change, changed, listing, or_dash, show};
use crate::{backend::Backend, display::text::inline, failure::Result, global::Global};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Create a project, or change some of its quotas; the value "none" lifts a quota
    Set(Set),
    /// List projects, with their quotas, and who has spent what on which model this month
    List,
    /// Delete a project with its tokens and models, for good; cancel its unfinished runs first
    Delete {
        /// The project's name
        name: String,
        /// Delete its runs, datasets, prompts and routes too
        #[arg(long)]
        force: bool,
    },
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
    let set = match command {
        Command::Set(set) => set,
        Command::List => {
            return show(global, &projects, &(table(&projects) + &expenses(&projects)));
        }
        Command::Delete { name, force } => {
            let request = v1::DeleteProjectRequest { name: name.clone(), force };
            administer!(client, delete_project, request).await?;
            return show(global, &json!({"name": name}), &format!("Deleted the project {name}."));
        }
    };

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

/// A second table, if anything has been spent.
fn expenses(projects: &[v1::Project]) -> String {
    let mut rows = Vec::new();
    for project in projects {
        for v1::Expense { spender, model, cost_usd } in &project.expenses {
            let cost = Dollars(billionths(*cost_usd)).to_string();
            rows.push(vec![project.name.clone(), inline(spender), inline(model), cost]);
        }
    }
    if rows.is_empty() {
        return String::new();
    }
    format!("\n\n{}", listing("<<<>", "PROJECT,BY,MODEL,SPENT", rows.into_iter()))
}
