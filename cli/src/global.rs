//! The options that every command takes.

use std::{path::PathBuf, time::Duration};

use clap::value_parser;
use lathe_client::Client;
use lathe_domain::{access::Project, invalid::Invalid};
use lathe_proto::transport::Transport;
use lathe_vault::{MASTER_KEY_VARIABLE, MasterKey};

use crate::{
    data_folder::DataFolder,
    failure::{Failure, Result},
};

pub const DEFAULT_DATA_DIR: &str = ".lathe";

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Global options")]
pub struct Global {
    /// Print one JSON document on standard output
    #[arg(long, global = true)]
    pub json: bool,
    /// Write standard error as JSON Lines for a program to read, and stop as at Ctrl-C once it has gone
    #[arg(long, global = true)]
    pub events: bool,
    /// Where runs are kept when there is no server
    #[arg(long, global = true, env = "LATHE_DATA_DIR", default_value = DEFAULT_DATA_DIR, value_name = "DIR")]
    pub data_dir: PathBuf,
    /// A server's URL, or several with commas between; without it, lathe works alone
    #[arg(long, global = true, env = "LATHE_SERVER", value_name = "URL")]
    server: Option<String>,
    /// For an operator: another project than the token's own
    #[arg(long, global = true, env = "LATHE_PROJECT", value_name = "NAME")]
    #[arg(default_value = "", hide_default_value = true, value_parser = project)]
    // Its type is in full, so that clap leaves it to the parser to say that there is none.
    pub project: std::option::Option<Project>,
    #[command(flatten)]
    pub trust: crate::trust::Trust,
    /// How long a silent worker keeps its task
    #[arg(
        long,
        global = true,
        env = "LATHE_LEASE_SECONDS",
        default_value_t = 15,
        value_name = "N"
    )]
    #[arg(value_parser = value_parser!(u64).range(1..=3600))]
    lease_seconds: u64,
}

impl Global {
    pub fn server(&self) -> Option<&str> {
        self.server.as_deref().filter(|url| !url.trim().is_empty())
    }

    pub fn client(&self, transport: Transport) -> Client {
        Client::new(&self.project.iter().fold(transport, Transport::within), self.server())
    }

    pub fn folder(&self) -> DataFolder {
        DataFolder(self.data_dir.clone())
    }

    pub fn lease(&self) -> Duration {
        Duration::from_secs(self.lease_seconds)
    }
}

fn project(name: &str) -> std::result::Result<Option<Project>, String> {
    (!name.is_empty()).then(|| name.parse()).transpose().map_err(|it: Invalid| it.message)
}

pub fn master_key() -> Result<Option<MasterKey>> {
    let hex = std::env::var(MASTER_KEY_VARIABLE).ok().filter(|hex| !hex.trim().is_empty());
    hex.map(|hex| MasterKey::new(&hex)).transpose().map_err(Failure::input)
}
