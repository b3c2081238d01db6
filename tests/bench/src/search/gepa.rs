//! The real `gepa` package, in a simulated world. `run_gepa.py` runs it, and calls back over its
//! standard streams, so both sides of the comparison meet one implementation of the world.

use std::{
    collections::HashSet,
    ffi::OsStr,
    io::{BufRead, BufReader, Write},
    process::{Child, ChildStdout, Command, Stdio},
};

use lathe_tests::rehearsal::Effort;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    curve::Curve,
    world::{BASELINE, Reading, World},
};

pub struct Gepa {
    python: Child,
    requests: BufReader<ChildStdout>,
}

#[derive(Clone, Copy, Serialize)]
pub struct Tuning {
    minibatch: u32,
    parents: &'static str,
}

impl Tuning {
    pub const DEFAULT: Self = Self { minibatch: 3, parents: "pareto" };
    /// What suits these tasks, as it does `auto`: many errors to go on, and one lineage.
    pub const GREEDY: Self = Self { minibatch: 50, parents: "current_best" };
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Request {
    Score { text: String, rows: Vec<u32> },
    Rewrite { text: String, rows: Vec<u32> },
    Done { bests: Vec<(u64, String)> },
}

impl Gepa {
    pub fn start(python: &OsStr) -> Self {
        let mut command = Command::new(python);
        command.args(["-c", include_str!("run_gepa.py")]);
        let started = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut python = started.expect("a Python to run");
        let requests = BufReader::new(python.stdout.take().expect("a pipe"));
        Self { python, requests }
    }

    /// As for our own strategies, a prompt's cell for a row counts once, however often it is asked.
    pub fn search(&mut self, world: &World, tuning: Tuning) -> Curve {
        let task = world.task;
        self.send(json!({
            "baseline": BASELINE, "train": task.train, "selection": task.selection,
            "budget": task.budget(), "seed": world.seed, "tuning": tuning,
        }));
        let (mut cells, mut optimizer_calls) = (HashSet::new(), 0);
        let read = |text: &str| Reading::new(text, vec![]);
        loop {
            let mut line = String::new();
            self.requests.read_line(&mut line).expect("a readable pipe");
            match serde_json::from_str(&line).expect("a request; is gepa installed?") {
                Request::Score { text, rows } => {
                    let prompt = read(&text);
                    cells.extend(rows.iter().map(|&row| (text.clone(), row)));
                    let right: Vec<_> =
                        rows.iter().map(|&row| world.is_right(&prompt, row)).collect();
                    self.send(json!({"right": right, "calls": cells.len()}));
                }
                Request::Rewrite { text, rows } => {
                    optimizer_calls += 1;
                    let call = optimizer_calls.to_string();
                    self.send(json!(world.rewrite(&text, &read(&text), &rows, &call)));
                }
                Request::Done { bests } => {
                    // Only its calls are compared, so it has no clock.
                    let point = |(cells, text): &(u64, String)| {
                        (Effort { cells: *cells, time: 0 }, world.test_score(&read(text)))
                    };
                    return Curve {
                        points: bests.iter().map(point).collect(),
                        time: 0,
                        calls: cells.len() as u64,
                        optimizer_calls,
                    };
                }
            }
        }
    }

    fn send(&mut self, message: Value) {
        let pipe = self.python.stdin.as_mut().expect("a pipe");
        pipe.write_all(format!("{message}\n").as_bytes()).expect("Python to listen");
    }
}

impl Drop for Gepa {
    /// Waiting closes its input, at which it ends.
    fn drop(&mut self) {
        let _ = self.python.wait();
    }
}
