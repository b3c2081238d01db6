//! `lathe report`, and the report that a search leaves behind.

use std::path::PathBuf;

use serde_json::json;

use crate::{
    backend::Backend,
    display,
    failure::{Exit, Result},
    global::Global,
    report_file::{shown, write},
};

#[derive(clap::Args)]
pub struct Args {
    /// The run's id, or enough of its start to tell it apart
    id: String,
    /// The file to write [default: reports/ID.html in the data folder]
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
}

pub async fn report(global: &Global, Args { id, out }: Args) -> Result<Exit> {
    let client = &Backend::of_run(global, &id).await?.client;
    let path = write(global, client, &client.run(&id).await?.id, out).await?;
    match global.json {
        true => display::json(&json!({"path": path.to_string_lossy()}))?,
        false => display::print(&shown(&path))?,
    }
    Ok(Exit::Done)
}
