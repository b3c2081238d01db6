//! `lathe prompt`.

use futures::TryStreamExt;
use lathe_client::{Client, call, export, pages};
use lathe_domain::text::{clip, number};
use lathe_proto::v1;
use serde_json::json;

use super::{listing, show};
use crate::{
    backend::Backend,
    display::text::{inline, short},
    failure::{Failure, Result},
    global::Global,
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List prompts with the version that each name stands for, or one prompt's versions
    List {
        /// A prompt's name
        name: Option<String>,
    },
    /// Make a version the one that prompt.name stands for, until a search finds a better
    Use {
        /// A version's id, or a run's for its result
        id: String,
    },
}

pub async fn prompt(global: &Global, command: Command) -> Result<()> {
    let client = &Backend::existing(global).await?.client;
    match command {
        Command::List { name: None } => {
            let prompts = prompts(client).await?;
            let row = |prompt: &v1::Prompt| {
                vec![inline(&prompt.name), number(prompt.versions), short(&prompt.chosen).into()]
            };
            show(global, &prompts, &listing("<><", "NAME,VERSIONS,CHOSEN", prompts.iter().map(row)))
        }
        Command::List { name: Some(name) } => versions(global, client, name).await,
        Command::Use { id } => {
            let request = v1::ChooseVersionRequest { id: export::version(client, &id).await?.id };
            let version =
                call!(client, choose_version, request.clone()).await?.version.unwrap_or_default();
            let (name, id) = (inline(&version.name), short(&version.id));
            show(
                global,
                &version,
                &format!("\"{name}\" now stands for version {} ({id}).", version.number),
            )
        }
    }
}

async fn prompts(client: &Client) -> Result<Vec<v1::Prompt>> {
    let request = v1::ListPromptsRequest::default();
    Ok(pages!(client, list_prompts, request).map_ok(|page| page.prompts).try_concat().await?)
}

async fn versions(global: &Global, client: &Client, name: String) -> Result<()> {
    let Some(prompt) = prompts(client).await?.into_iter().find(|prompt| prompt.name == name) else {
        return Err(Failure::input(format!(
            "there is no prompt \"{name}\"; `lathe prompt list` names them"
        )));
    };
    let request = v1::ListVersionsRequest { name, page_size: 100, ..Default::default() };
    let versions =
        pages!(client, list_versions, request).map_ok(|page| page.versions).try_concat().await?;
    let row = |version: &v1::Version| {
        let chosen = if version.id == prompt.chosen { "chosen" } else { "" };
        let change = inline(&clip(&version.change_summary, 70));
        vec![number(version.number), short(&version.id).into(), chosen.into(), change]
    };
    let table = listing("><<<", "NUMBER,ID,,CHANGE", versions.iter().map(row));
    show(global, &json!({"chosen": prompt.chosen, "versions": versions}), &table)
}
