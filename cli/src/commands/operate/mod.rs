//! The commands of those who look after a server or a data folder.

mod backup;
mod housekeeping;
mod model_flags;
mod models;
mod projects;
mod prompts;
mod routes;
mod tokens;

use std::{path::PathBuf, str::FromStr};

use serde::Serialize;

use crate::{
    display,
    display::text::table,
    failure::{Exit, Result},
    global::Global,
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Put a version behind a name that OpenAI's clients can call, or make it that route's canary
    Deploy(routes::Deploy),
    /// List, show, promote, roll back, stop and configure routes
    #[command(subcommand)]
    Route(routes::Command),
    /// Show what has happened to a run, and at whose request
    History {
        /// The run's id, or enough of its start to tell it apart
        id: String,
    },
    /// Delete a completed or cancelled run, with its cells, stored replies and report
    Delete {
        /// The run's id, or enough of its start to tell it apart
        id: String,
    },
    /// List prompts and their versions, and choose the one that a name stands for
    #[command(subcommand)]
    Prompt(prompts::Command),
    /// Delete prompt versions
    #[command(subcommand)]
    Version(housekeeping::Version),
    /// List and delete stored datasets
    #[command(subcommand)]
    Dataset(housekeeping::Dataset),
    /// Register models, for jobs to name
    #[command(subcommand)]
    Model(models::Command),
    /// Create and delete projects, set their quotas, and see what they spend
    #[command(subcommand)]
    Project(projects::Command),
    /// Make and revoke a server's tokens
    #[command(subcommand)]
    Token(tokens::Command),
    /// Show your token's name, project and role
    Whoami,
    /// Copy the data folder's database to a file, even while it is in use
    Backup {
        /// The file to write
        file: PathBuf,
    },
    /// Fill a new data folder from a backup
    Restore {
        /// What `lathe backup` wrote
        file: PathBuf,
    },
}

pub async fn operate(global: &Global, command: Command) -> Result<Exit> {
    match command {
        Command::Deploy(args) => routes::deploy(global, args).await,
        Command::Route(command) => routes::route(global, command).await,
        Command::History { id } => housekeeping::history(global, id).await,
        Command::Delete { id } => housekeeping::delete(global, id).await,
        Command::Prompt(command) => prompts::prompt(global, command).await,
        Command::Version(command) => housekeeping::version(global, command).await,
        Command::Dataset(command) => housekeeping::dataset(global, command).await,
        Command::Model(command) => models::model(global, command).await,
        Command::Project(command) => projects::project(global, command).await,
        Command::Token(command) => tokens::token(global, command).await,
        Command::Whoami => tokens::whoami(global).await,
        Command::Backup { file } => backup::back_up(global, &file),
        Command::Restore { file } => backup::restore(global, &file),
    }
    .map(|()| Exit::Done)
}

/// A flag's value, or `none` to remove what is stored.
#[derive(Clone, Copy)]
pub struct Change<T>(Option<T>);

impl<T: FromStr> FromStr for Change<T> {
    type Err = T::Err;

    fn from_str(text: &str) -> std::result::Result<Self, T::Err> {
        (text != "none").then(|| text.parse()).transpose().map(Self)
    }
}

fn changed<T>(stored: Option<T>, change: Option<Change<T>>) -> Option<T> {
    change.map_or(stored, |change| change.0)
}

fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or("-".into(), |value| value.to_string())
}

fn show(global: &Global, json: &impl Serialize, text: &str) -> Result<()> {
    if global.json { display::json(json) } else { display::print(text) }
}

/// `heading` has its columns' names with commas between.
fn listing(layout: &str, heading: &str, rows: impl Iterator<Item = Vec<String>>) -> String {
    let heading = heading.split(',').map(String::from).collect();
    table(layout, &Vec::from_iter([heading].into_iter().chain(rows))).join("\n")
}

fn when(seconds: Option<i64>) -> String {
    let time = seconds.and_then(|seconds| chrono::DateTime::from_timestamp(seconds, 0));
    or_dash(time.map(|time| time.naive_utc()))
}
