//! `lathe verify`.

use lathe_client::verify::Verified;
use serde_json::json;

use crate::{
    backend::Backend,
    display,
    display::text::{inline, short},
    failure::{Exit, Result},
    global::Global,
};

pub async fn verify(global: &Global, id: String, head: Option<String>) -> Result<Exit> {
    let client = &Backend::of_run(global, &id).await?.client;
    let (mut reports, mut lines, mut exit) = (Vec::new(), Vec::new(), Exit::Done);
    for Verified { search, head, entries: checked } in
        lathe_client::verify::verify(client, &id, head).await?
    {
        let id = &search.id;
        let finding = match checked {
            Ok(length) => format!("intact, with entries 0 to {} ending at {head}", length - 1),
            Err(breach) => {
                exit = Exit::Failed;
                breach.to_string()
            }
        };
        lines.push(format!("{} ({}): {finding}.", inline(&search.name), short(id)));
        let (length, breach) = (checked.ok(), checked.err().map(|breach| breach.to_string()));
        reports.push(json!({"run": id, "head": head, "entries": length, "breach": breach}));
    }
    if global.json { display::json(&reports) } else { display::print(&lines.join("\n")) }?;
    Ok(exit)
}
