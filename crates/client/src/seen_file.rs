//! `lathe.seen`: which rows the prompts of a folder were tuned on, for machines that lack the store.
//!
//! It has a JSON object a line, so that git can merge two branches' by keeping both.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use base64::prelude::{BASE64_STANDARD, Engine};
use futures::TryStreamExt;
use lathe_domain::seen::{Mark, SeenRows};
use lathe_ingest::text::read_to_string;
use lathe_proto::v1;
use serde::{Deserialize, Serialize};
use tonic::Code;

use crate::{Client, Error, Notice, Notify, Result, call, disk, pages};

/// Room for ten million rows, twice over.
const MAX_BYTES: u64 = 256 << 20;

type Record = (SeenRows, BTreeSet<Mark>);

#[derive(Serialize, Deserialize)]
struct Line {
    columns: Vec<String>,
    marks: String,
    rows: String,
}

pub fn beside(file: &Path) -> PathBuf {
    file.with_file_name("lathe.seen")
}

/// Tells the store what the file knows, if there is one.
pub async fn upload(client: &Client, path: &Path) -> Result<()> {
    for (rows, marks) in read(path)? {
        let request = v1::AddSeenRowsRequest { record: Some(v1::SeenRows::new(&rows, &marks)) };
        match call!(client, add_seen_rows, request.clone()).await {
            // Whoever may not write can ask for a forecast, and can start no run.
            Err(status) if status.code() == Code::PermissionDenied => break,
            added => added?,
        };
    }
    Ok(())
}

/// The file's text for one version.
pub async fn export(client: &Client, version: &str) -> Result<String> {
    Ok(text(&download(client, version).await?))
}

/// Adds what a search's result has seen. The run stands whether or not that can be written.
pub async fn update(client: &Client, run: &v1::Run, path: &Path, notify: Notify<'_>) {
    match add_result(client, run, path).await {
        Ok(false) => {}
        Ok(true) => notify(Notice::Note(format!(
            "Commit {} with the prompt. It keeps the rows that it was tuned on out of its tests on \
             other machines.",
            path.display()
        ))),
        Err(failure) => notify(Notice::Warning(format!(
            "{}; `lathe export ID --format seen` prints what it was to hold",
            failure.message
        ))),
    }
}

/// Returns whether the file has changed.
async fn add_result(client: &Client, run: &v1::Run, path: &Path) -> Result<bool> {
    let is_search = matches!(run.kind(), v1::Kind::Optimization | v1::Kind::Comparison);
    let Some(version) = run.result_version.as_ref().filter(|_| is_search) else { return Ok(false) };
    let (news, before) = (download(client, version).await?, read(path)?);
    let mut records = before.clone();
    for (rows, marks) in news {
        match records.iter_mut().find(|(known, _)| *known == rows) {
            Some((_, known)) => known.extend(marks),
            None => records.push((rows, marks)),
        }
    }
    if records != before {
        disk::write(path, text(&records).as_bytes())
            .map_err(|error| Error::other(disk::unwritable(path, &error)))?;
    }
    Ok(records != before)
}

async fn download(client: &Client, version: &str) -> Result<Vec<Record>> {
    let request = v1::ListSeenRowsRequest { version: version.into(), ..Default::default() };
    let (mut records, mut pages) = (Vec::new(), pages!(client, list_seen_rows, request));
    while let Some(page) = pages.try_next().await? {
        records.extend(page.records);
    }
    records.into_iter().map(|record| record.read().map_err(Error::other)).collect()
}

fn read(path: &Path) -> Result<Vec<Record>> {
    if !path.exists() {
        return Ok(Vec::new());
    }
    let record = |line: &str| {
        let Line { columns, marks, rows } = serde_json::from_str(line).ok()?;
        let [marks, rows] = [marks, rows].map(|text| BASE64_STANDARD.decode(text).ok());
        v1::SeenRows { columns, marks: marks?, rows: rows? }.read().ok()
    };
    let text = read_to_string(path, MAX_BYTES).map_err(Error::input)?;
    let lines = (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty());
    let damaged = |number: u32| {
        Error::input(format!(
            "{}:{number}: this line is not as lathe wrote it. After a merge, keep both sides' \
             lines and remove git's markers",
            path.display()
        ))
    };
    lines.map(|(number, line)| record(line).ok_or_else(|| damaged(number))).collect()
}

fn text(records: &[Record]) -> String {
    let line = |(rows, marks): &Record| {
        let v1::SeenRows { columns, rows, marks } = v1::SeenRows::new(rows, marks);
        let [marks, rows] = [marks, rows].map(|bytes| BASE64_STANDARD.encode(bytes));
        format!("{}\n", serde_json::json!(Line { columns, marks, rows }))
    };
    records.iter().map(line).collect()
}
