//! `lathe verify`. The hashes are checked here, so that the server need not be believed.

use futures::TryStreamExt;
use lathe_domain::{
    id::RunId,
    search::log::{Breach, Chain},
};
use lathe_proto::v1::{self, Kind};
use serde_json::json;

use crate::{
    args::Global,
    backend::Backend,
    client::{Client, pages},
    display::{
        self,
        text::{inline, short},
    },
    failure::{Exit, Failure, Result},
};

pub async fn verify(global: &Global, id: String, head: Option<String>) -> Result<Exit> {
    let client = &Backend::existing(global).await?.client;
    let run = client.run(&id).await?;
    let searches: Vec<_> = match run.kind() {
        Kind::Comparison if head.is_some() => {
            return Err(Failure::input("each method has a head of its own; give one's run id"));
        }
        Kind::Comparison => {
            let methods = run.children.iter().filter(|child| child.kind() != Kind::Experiment);
            methods.map(|child| child.id.clone()).collect()
        }
        _ => vec![run.id],
    };

    let (mut reports, mut lines, mut exit) = (Vec::new(), Vec::new(), Exit::Done);
    for id in searches {
        let search = client.run(&id).await?;
        let recorded = search.log_head.ok_or_else(|| Failure::input("only a search has a log"))?;
        let head = head.clone().unwrap_or(recorded);
        let is_growing = search.state == v1::State::Running as i32;
        let checked = check(&entries(client, &id).await?, &id, &head, is_growing);
        let finding = match checked {
            Ok(length) => format!("intact, with entries 0 to {} ending at {head}", length - 1),
            Err(breach) => {
                exit = Exit::Failed;
                breach.to_string()
            }
        };
        lines.push(format!("{} ({}): {finding}.", inline(&search.name), short(&id)));
        let (length, breach) = (checked.ok(), checked.err().map(|breach| breach.to_string()));
        reports.push(json!({"run": id, "head": head, "entries": length, "breach": breach}));
    }
    if global.json { display::json(&reports) } else { display::print(&lines.join("\n")) }?;
    Ok(exit)
}

/// A search's log, an entry a line of JSON.
pub async fn entries(client: &Client, run: &str) -> Result<Vec<String>> {
    let request = v1::ListLogRequest { run: run.into(), ..Default::default() };
    Ok(pages!(client, list_log, request).map_ok(|page| page.entries).try_concat().await?)
}

/// Returns how many entries lead to the head. A log that is growing may have gone past it.
fn check(
    entries: &[String],
    run: &str,
    head: &str,
    is_growing: bool,
) -> std::result::Result<u32, Breach> {
    let run: RunId = run.parse().map_err(|_| Breach::Altered(0))?;
    let mut chain = Chain::default();
    for entry in entries {
        if is_growing && chain.ends_at(head).is_ok() {
            break;
        }
        let entry = serde_json::from_str(entry).map_err(|_| Breach::Altered(chain.length))?;
        chain.follow(run, &entry)?;
    }
    chain.ends_at(head).map(|()| chain.length)
}
