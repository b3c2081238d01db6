//! A run's report, as a file.

use std::path::{Path, PathBuf};

use lathe_client::{Client, disk};
use lathe_proto::v1;
use tonic::Response;

use crate::{
    data_folder::REPORTS,
    display,
    display::{log, text::inline},
    failure::{Failure, Result},
    global::Global,
};

/// The run stands whether or not its report can be written.
pub async fn leave(global: &Global, client: &Client, run: &v1::Run) {
    let has_replies = run.usage.is_some_and(|usage| usage.calls + usage.reused > 0);
    if !has_replies || !matches!(run.kind(), v1::Kind::Optimization | v1::Kind::Comparison) {
        return;
    }
    match write(global, client, &run.id, None).await {
        Ok(path) if global.json => log::note(&format!("The report is {}", shown(&path))),
        Ok(path) => drop(display::print(&format!("The report is {}", shown(&path)))),
        Err(failure) => log::warning(&format!("there is no report: {}", failure.message)),
    }
}

pub async fn write(
    global: &Global,
    client: &Client,
    id: &str,
    out: Option<PathBuf>,
) -> Result<PathBuf> {
    let draw = |control| async move { lathe_pages::report(control, id).await.map(Response::new) };
    let report = client.0.retry(|transport| draw(transport.control())).await?;
    let path = out.unwrap_or_else(|| {
        // If this fails, so does the write, which says why.
        let _ = global.folder().make_within(REPORTS);
        global.folder().report(id)
    });
    disk::write(&path, report.as_bytes()).map_err(|error| {
        let (path, why) = (shown(&path), disk::explain(&error));
        let message = format!("cannot write {path}: {why}, or see `lathe report --out`");
        if disk::is_full(&error) { Failure::other(message) } else { Failure::input(message) }
    })?;
    Ok(path)
}

pub fn shown(path: &Path) -> String {
    inline(&path.to_string_lossy())
}
