//! Time a row and memory, for ten times as many rows.

use std::{
    fs::{self, File},
    io::{BufRead, BufReader},
    time::Duration,
};

use lathe_tests::{project::Project, tickets};
use serde_json::Value;

use crate::{
    Bench,
    usage::Usage,
    workload::{Eval, eval, job, lathe, provider, write_rows},
};

const STEPS: [&str; 4] = ["import (plan)", "run (eval)", "show", "export"];

pub async fn many_rows(bench: &Bench) {
    measure(bench, 100_000, write_rows).await;
}

/// Each has 2 MB in a column that is not sent.
pub async fn large_rows(bench: &Bench) {
    measure(bench, 20, |project, count| {
        let with_notes = |mut row: Value| {
            row["notes"] = "a word. ".repeat(250_000).into();
            row
        };
        project.write_rows(tickets::FILE, tickets::rows(count).map(with_notes));
    })
    .await;
}

async fn measure(bench: &Bench, small: usize, write: fn(&Project, usize)) {
    let large = 10 * small;
    let (few, many) = (at(bench, small, write).await, at(bench, large, write).await);
    println!("               µs a row, small    large  ratio   peak MB, small  large");
    for ((step, few), many) in STEPS.iter().zip(few).zip(many) {
        let (a, b) = (few.seconds * 1e6 / small as f64, many.seconds * 1e6 / large as f64);
        let (ratio, low, high) = (b / a, few.peak_mb, many.peak_mb);
        println!("{step:<14} {a:>15.2} {b:>8.2} {ratio:>6.2} {low:>16.0} {high:>6.0}");
    }
}

async fn at(bench: &Bench, rows: usize, write: fn(&Project, usize)) -> [Usage; 4] {
    let (provider, project) = (&provider(Duration::ZERO), &Project::new(&bench.lathe));
    write(project, rows);
    project.write_job(&job(&provider.url, 256));

    let import = lathe(project, "plan --eval").await;
    let of_rows = stored(project);
    let Eval { id, usage: run, .. } = eval(project, provider, rows).await;
    let of_cells = stored(project) - of_rows;
    println!("{rows} rows: {} bytes stored a row, and {} a cell", of_rows / rows, of_cells / rows);

    let show = lathe(project, &format!("show {id}")).await;
    let export = lathe(project, &format!("export {id} --format jsonl")).await;
    let exported = BufReader::new(File::open(project.path("out")).expect("the export"));
    assert_eq!(exported.lines().count(), rows);
    [import, run, show, export]
}

/// A backup has what is stored, without the log and the free pages.
fn stored(project: &Project) -> usize {
    let made = project.command("backup copy.db").output().expect("a backup");
    assert!(made.status.success(), "{made:?}");
    let bytes = fs::metadata(project.path("copy.db")).expect("the backup").len();
    fs::remove_file(project.path("copy.db")).expect("to remove the backup");
    bytes as usize
}
