//! Getting a file's rows to the coordinator.
//!
//! A file is read twice: once to check all of it and learn its id, and again, only if the
//! coordinator lacks that id, to send it. Neither pass holds more than a batch in memory.

use std::{
    ops::ControlFlow,
    path::{Path, PathBuf},
    sync::Arc,
};

use lathe_ingest::{Options, Remarks};
use lathe_proto::v1;
use tokio::{sync::mpsc, task::spawn_blocking};
use tonic::Code;

use crate::{Client, Error, Notice, Notify, Result, call};

const BATCH_BYTES: usize = 512 << 10;

/// From a row's number and its JSON to the JSON to send.
pub type Edit = Arc<dyn Fn(u32, String) -> String + Send + Sync>;

pub struct Checked {
    pub id: String,
    pub columns: Vec<String>,
    pub rows: u32,
    pub path: PathBuf,
    pub options: Options,
}

impl Checked {
    /// Also says what was detected, and what looks wrong.
    pub async fn new(path: PathBuf, options: Options, notify: Notify<'_>) -> Result<Self> {
        let (file, how) = (path.clone(), options.clone());
        let check = move || lathe_ingest::read(&file, &how, |_| {}, |_| ControlFlow::Continue(()));
        let (dataset, remarks) =
            spawn_blocking(check).await.map_err(Error::other)?.map_err(Error::input)?;
        report(&remarks, &path, notify);
        for name in &remarks.image_columns {
            let warning = format!(
                "{}: \"{name}\" holds images that are not sent, so it is read as empty",
                path.display()
            );
            notify(Notice::Warning(warning));
        }
        Ok(Self {
            id: dataset.id.to_string(),
            columns: dataset.columns,
            rows: dataset.rows,
            path,
            options,
        })
    }

    pub async fn upload(&self, client: &Client) -> Result<()> {
        match call!(client, get_dataset, v1::GetDatasetRequest { id: self.id.clone() }).await {
            Err(status) if status.code() == Code::NotFound => {}
            found => return Ok(found.map(drop)?),
        }
        // First, so that a dataset which is stored has its images too.
        for file in self.options.image_cache.files() {
            let unreadable =
                |error| Error::input(format!("cannot read {}: {error}", file.display()));
            let image = std::fs::read(&file).map_err(unreadable)?;
            call!(client, upload_image, v1::UploadImageRequest { image }).await?;
        }
        if self.store(client, Arc::new(|_, row| row)).await? != self.id {
            return Err(Error::input(format!(
                "{} changed while it was read; try again",
                self.path.display()
            )));
        }
        Ok(())
    }

    /// Returns the id of the dataset that the rows make, once `edit` has had each.
    pub async fn store(&self, client: &Client, edit: Edit) -> Result<String> {
        let stored = client.0.retry(|transport| {
            let mut control = transport.control();
            let (sender, mut batches) = mpsc::channel(2);
            let (path, options, edit) = (self.path.clone(), self.options.clone(), edit.clone());
            spawn_blocking(move || send(&path, &options, &edit, &sender));
            async move {
                control
                    .upload_dataset(futures::stream::poll_fn(move |cx| batches.poll_recv(cx)))
                    .await
            }
        });
        Ok(stored.await?.dataset.unwrap_or_default().id)
    }
}

/// If the file fails now, no batch is marked as the last, and the coordinator keeps nothing.
fn send(
    path: &Path,
    options: &Options,
    edit: &Edit,
    batches: &mpsc::Sender<v1::UploadDatasetRequest>,
) {
    let (mut rows, mut bytes, mut number) = (Vec::new(), 0, 0);
    let take = |row: String| {
        number += 1;
        let row = edit(number, row);
        bytes += row.len();
        rows.push(row);
        if bytes < BATCH_BYTES {
            return ControlFlow::Continue(());
        }
        bytes = 0;
        let batch = v1::UploadDatasetRequest { rows: std::mem::take(&mut rows), last: false };
        batches.blocking_send(batch).map_or(ControlFlow::Break(()), ControlFlow::Continue)
    };
    if lathe_ingest::read(path, options, |_| {}, take).is_ok() {
        let _ = batches.blocking_send(v1::UploadDatasetRequest { rows, last: true });
    }
}

pub fn report(remarks: &Remarks, path: &Path, notify: Notify) {
    remarks.note(path).into_iter().map(Notice::Note).for_each(notify);
    remarks.warnings(path).into_iter().map(Notice::Warning).for_each(notify);
}
