//! `make chaos`: a real cluster under random faults, and then its store reconciled with the
//! provider's own journal.
//!
//! Usage: `chaos LATHE MINUTES [SEED]`. The seed decides the faults and the jobs. What each fault
//! hits depends on timing, so the same seed need not fail again.

#![allow(clippy::expect_used)]

mod audit;
mod books;
mod bout;
mod fleet;
mod journal;
mod proxy;
mod recipe;
mod repeats;
mod route;
mod tables;
mod user;

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::ExitCode,
    time::{Duration, Instant},
};

use fastrand::Rng;
use futures::{StreamExt, future::join_all, stream};

use crate::{
    audit::Audit, books::Books, fleet::Fleet, journal::Journal, recipe::Recipe, route::Route,
    user::Desk,
};

const USERS: usize = 4;

#[tokio::main]
async fn main() -> ExitCode {
    let arguments: Vec<_> = env::args().skip(1).collect();
    let Some((lathe, length, seed)) = parse(&arguments) else {
        eprintln!("usage: chaos LATHE MINUTES [SEED]");
        return ExitCode::from(2);
    };
    // Dropping the trial thaws and ends all that it has started.
    tokio::select! {
        holds = trial(&lathe, length, seed) => if holds { ExitCode::SUCCESS } else { ExitCode::FAILURE },
        _ = tokio::signal::ctrl_c() => ExitCode::from(130),
    }
}

fn parse(arguments: &[String]) -> Option<(PathBuf, Duration, u64)> {
    let [lathe, minutes, rest @ ..] = arguments else { return None };
    let length = Duration::try_from_secs_f64(60.0 * minutes.parse::<f64>().ok()?).ok()?;
    let seed = rest.first().map_or(Some(fastrand::u64(..1_000_000)), |it| it.parse().ok())?;
    Some((fs::canonicalize(lathe).ok()?, length, seed))
}

async fn trial(lathe: &Path, length: Duration, seed: u64) -> bool {
    let mut rng = Rng::with_seed(seed);
    eprintln!("Seed {seed}. Starting the cluster");
    let journal = Journal::start().await;
    let mut fleet = Fleet::start(lathe, &journal.url()).await;
    let desk = Desk::new(lathe, &fleet, seed);

    eprintln!("Running each job undisturbed");
    let references = join_all(Recipe::ALL.map(|recipe| desk.run_undisturbed(recipe))).await;

    let route = Route::deploy(&desk.project, &references, fleet.gateway_port()).await;

    journal.slow_down();
    let (start, end) = (Instant::now(), Instant::now() + length);
    let users = join_all((0..USERS).map(|_| desk.keep_busy(rng.fork(), &references, end)));
    let (runs, service, bouts) = tokio::join!(
        users,
        route.keep_busy(rng.fork(), end),
        bout::until(end, &mut fleet, &journal, &mut rng)
    );

    eprintln!("Reconciling");
    let books = stream::iter(runs.into_iter().flatten()).map(|it| Books::read(&desk.project, it));
    let books: Vec<_> = books.buffered(USERS).collect().await;
    let stored = route.read(&service).await;
    let (entries, logs) = (journal.entries(), fleet.end().await);
    let mut audit = Audit::of(&books, &references, &entries, &bouts, &logs);
    service.reconcile(&stored, &mut audit);
    tables::print(&bouts, &books, &audit);

    let (seconds, holds) = (start.elapsed().as_secs(), audit.holds());
    if holds {
        println!("All holds, with seed {seed}, after {seconds} s.");
    } else {
        let file = lathe.with_file_name(format!("chaos-{seed}.log"));
        let text: String =
            logs.iter().map(|log| format!("=== {}\n{}", log.node, log.text)).collect();
        fs::write(&file, text).expect("to write the logs");
        println!("FAILED, with seed {seed}. The processes' logs are in {}", file.display());
    }
    holds
}
