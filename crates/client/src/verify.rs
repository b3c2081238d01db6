//! Checking a search's log. The hashes are checked here, so that the server need not be believed.

use futures::TryStreamExt;
use lathe_domain::id::RunId;
use lathe_proto::v1::{self, Kind};
use lathe_workflows::search::log::{Breach, Chain};

use crate::{Client, Error, Result, pages};

pub struct Verified {
    pub search: v1::Run,
    pub head: String,
    /// How many entries lead to the head.
    pub entries: Result<u32, Breach>,
}

/// A search, or each of a comparison's. Without a `head`, the run's own is taken.
pub async fn verify(client: &Client, id: &str, head: Option<String>) -> Result<Vec<Verified>> {
    let run = client.run(id).await?;
    let searches: Vec<_> = match run.kind() {
        Kind::Comparison if head.is_some() => {
            return Err(Error::input("each method has a head of its own; give one's run id"));
        }
        Kind::Comparison => {
            let methods = run.children.iter().filter(|child| child.kind() != Kind::Experiment);
            methods.map(|child| child.id.clone()).collect()
        }
        _ => vec![run.id],
    };

    let mut verified = Vec::new();
    for id in searches {
        let search = client.run(&id).await?;
        let recorded =
            search.log_head.clone().ok_or_else(|| Error::input("only a search has a log"))?;
        let (head, is_growing) =
            (head.clone().unwrap_or(recorded), search.state() == v1::State::Running);
        let entries = check(&entries(client, &id).await?, &id, &head, is_growing);
        verified.push(Verified { search, head, entries });
    }
    Ok(verified)
}

/// A search's log, an entry a line of JSON.
pub async fn entries(client: &Client, run: &str) -> Result<Vec<String>> {
    let request = v1::ListLogRequest { run: run.into(), ..Default::default() };
    Ok(pages!(client, list_log, request).map_ok(|page| page.entries).try_concat().await?)
}

/// Returns how many entries lead to the head. A log that is growing may have gone past it.
fn check(entries: &[String], run: &str, head: &str, is_growing: bool) -> Result<u32, Breach> {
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
