//! Time a row and memory, from a hundred thousand rows to a million.

use std::{
    fs::{self, File},
    io::{BufRead, BufReader},
    time::Duration,
};

use lathe_tests::project::Project;

use crate::{
    Bench,
    usage::Usage,
    workload::{Eval, eval, job, lathe, provider, write_rows},
};

const SIZES: [usize; 2] = [100_000, 1_000_000];
const STEPS: [&str; 4] = ["import (plan)", "run (eval)", "show", "export"];

pub async fn measure(bench: &Bench) {
    let [small, large] = SIZES;
    let (few, many) = (at(bench, small).await, at(bench, large).await);
    println!("               µs a row, small  large  ratio   peak MB, small  large");
    for ((step, few), many) in STEPS.iter().zip(few).zip(many) {
        let (a, b) = (few.seconds * 1e6 / small as f64, many.seconds * 1e6 / large as f64);
        let (ratio, low, high) = (b / a, few.peak_mb, many.peak_mb);
        println!("{step:<14} {a:>15.2} {b:>6.2} {ratio:>6.2} {low:>16.0} {high:>6.0}");
    }
}

async fn at(bench: &Bench, rows: usize) -> [Usage; 4] {
    let (provider, project) = (&provider(Duration::ZERO), &Project::new(&bench.lathe));
    write_rows(project, rows);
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
