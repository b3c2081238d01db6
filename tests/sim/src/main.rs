//! The seeded simulation: the real coordinators, workers and store on a virtual clock, with faults
//! between them. A seed decides the jobs, the faults and every order of events, so it replays exactly.

mod database;
mod fleet;
mod journal;
mod models;
mod network;
mod outcome;
mod panics;
mod play;
mod provider;
mod rollout;
mod scenario;
mod simulator;
mod storm;
mod survey;
mod user;
mod world;

use std::{process::ExitCode, time::Instant};

use clap::Parser;

use crate::{simulator::Simulator, survey::Survey};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// Plays runs through seeded faults, and checks that every promise holds.
#[derive(Parser)]
struct Args {
    /// How many seeds to play
    #[arg(long, default_value_t = 1_000)]
    seeds: u64,
    /// The first of them
    #[arg(long, default_value_t = 0)]
    from: u64,
    /// Play only this seed, and print its trace
    #[arg(long, value_name = "SEED", conflicts_with_all = ["seeds", "from"])]
    replay: Option<u64>,
}

fn main() -> ExitCode {
    let Args { seeds, from, replay: seed } = Args::parse();
    match seed.map_or_else(|| play_all(from, seeds), replay) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("{error}");
            ExitCode::FAILURE
        }
    }
}

fn replay(seed: u64) -> Result<()> {
    let journal = Simulator::new()?.simulate(seed, true)?;
    println!("{}", journal.trace.unwrap_or_default().join("\n"));
    journal.breach.map_or(Ok(()), |breach| Err(format!("seed {seed}: {breach}").into()))
}

fn play_all(from: u64, seeds: u64) -> Result<()> {
    let started = Instant::now();
    let survey = Survey::of(from..from.saturating_add(seeds), |done, failure| {
        failure.inspect(|failure| eprintln!("{failure}"));
        if done % (seeds / 50).max(100) == 0 {
            eprintln!("{done} of {seeds} seeds, in {} s", started.elapsed().as_secs());
        }
    })?;
    println!("{survey}");
    survey.verdict()
}
