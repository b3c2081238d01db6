//! The provider's batch endpoints, as OpenAI has them. A batch is run and charged for when its time
//! is up, whether or not anybody knows of it.

use lathe_domain::Timestamp;
use serde_json::{Value, json};

use crate::{
    journal::Sequel,
    storm::Fault,
    world::{World, audit::Payer, completion::complete},
};

/// In milliseconds. It is long enough for a few timers to run out.
const DURATION: std::ops::Range<Timestamp> = 0..3_000;

#[derive(Default)]
pub struct Batches {
    /// The lines of each.
    files: Vec<Vec<Value>>,
    /// An id is a place in here.
    all: Vec<Batch>,
}

struct Batch {
    job: usize,
    metadata: Value,
    lines: Vec<Value>,
    ends_at: Timestamp,
    is_cancelled: bool,
    /// Set once it has ended.
    results: Option<String>,
}

impl Batches {
    pub fn have_ended(&self) -> bool {
        self.all.iter().all(|batch| batch.results.is_some())
    }

    fn describe(&self, id: usize) -> Value {
        let Batch { metadata, lines, is_cancelled, results, .. } = &self.all[id];
        let status = match (results, is_cancelled) {
            (None, false) => "in_progress",
            (None, true) => "cancelling",
            (Some(_), false) => "completed",
            (Some(_), true) => "cancelled",
        };
        json!({
            "id": id.to_string(), "status": status, "metadata": metadata,
            "request_counts": {"total": lines.len()},
            "output_file_id": results.as_ref().map(|_| id.to_string()),
        })
    }
}

/// The body of the response, if the path is one of these endpoints'.
pub fn exchange(
    world: &mut World,
    job: usize,
    path: &[&str],
    body: Option<&str>,
) -> Option<String> {
    let World { batches, journal, rng, storm, .. } = world;
    let id = path.get(1).and_then(|id| id.parse::<usize>().ok());
    let reply = match (path, id, body) {
        (["files"], _, Some(form)) => {
            batches.files.push(form.lines().filter_map(|line| line.parse().ok()).collect());
            json!({"id": (batches.files.len() - 1).to_string()})
        }
        (["batches"], _, Some(creation)) => {
            let creation: Value = creation.parse().ok()?;
            let file: usize = creation["input_file_id"].as_str()?.parse().ok()?;
            let (metadata, lines) = (creation["metadata"].clone(), batches.files[file].clone());
            let (id, ends_at) = (batches.all.len(), journal.now + rng.i64(DURATION));
            journal.note(format_args!("batch {id} is made, of {} lines", lines.len()));
            let (is_cancelled, results) = (false, None);
            batches.all.push(Batch { job, metadata, lines, ends_at, is_cancelled, results });
            storm.steps += 1;
            batches.describe(id)
        }
        (["batches"], _, None) => {
            let ids = (0..batches.all.len()).rev();
            json!({"data": Value::from_iter(ids.map(|id| batches.describe(id))), "has_more": false})
        }
        (["batches", _], Some(id), None) => batches.describe(id),
        (["batches", _, "cancel"], Some(id), Some(_)) => {
            journal.sequel(Sequel::CalledOffBatch, format_args!("{id}"));
            batches.all[id].is_cancelled = true;
            batches.describe(id)
        }
        (["files", _, "content"], Some(id), None) => return batches.all[id].results.clone(),
        _ => return None,
    };
    Some(reply.to_string())
}

/// Ends the batches whose time is up. One that is cancelled or expires runs half of its lines.
pub fn work(world: &mut World) {
    for id in 0..world.batches.all.len() {
        let Batch { job, ref lines, ends_at, is_cancelled, ref results, .. } =
            world.batches.all[id];
        if results.is_some() || ends_at > world.journal.now {
            continue;
        }
        let mut lines = lines.clone();
        if is_cancelled || world.strikes(Fault::BatchExpiry, id) {
            lines.truncate(lines.len() / 2);
        }
        let run = |line: &Value| {
            let (_, body) = complete(world, job, Payer::Batch, &line["body"].to_string(), false);
            let response = json!({"status_code": 200, "body": body});
            format!("{}\n", json!({"custom_id": line["custom_id"], "response": response}))
        };
        world.batches.all[id].results = Some(lines.iter().map(run).collect());
    }
}
