//! Takes datasets and their images into the store.

use lathe_domain::{
    dataset::{
        Dataset, Intake,
        image::{Image, MAX_IMAGE_BYTES, media_type},
    },
    invalid::Invalid,
};
use lathe_proto::v1::UploadDatasetRequest;
use lathe_store::Upload;
use tonic::{Code, Streaming};

use crate::{api::ProjectApi, error::Result};

impl ProjectApi {
    /// Each batch is its own transaction, so a slow client holds no lock.
    pub async fn upload(&self, batches: Streaming<UploadDatasetRequest>) -> Result<Dataset> {
        let mut tx = self.store.begin().await?;
        let upload = tx.start_upload().await?;
        tx.commit().await?;

        let received = self.receive(upload, batches).await;
        let mut tx = self.store.begin().await?;
        match &received {
            Ok(dataset) => tx.finish_upload(upload, dataset).await?,
            Err(_) => tx.discard_upload(upload).await?,
        }
        tx.commit().await?;
        received
    }

    pub async fn store_image(&self, bytes: &[u8]) -> Result<Image> {
        if media_type(bytes).is_none() || bytes.len() > MAX_IMAGE_BYTES {
            let message =
                format!("send a PNG, JPEG, GIF or WebP file of at most {MAX_IMAGE_BYTES} bytes");
            return Err(Invalid::new("image", message).into());
        }
        let mut tx = self.store.begin().await?;
        let id = tx.save_image(bytes).await?;
        tx.commit().await?;
        Ok(Image::Stored(id))
    }

    async fn receive(
        &self,
        mut upload: Upload,
        mut batches: Streaming<UploadDatasetRequest>,
    ) -> Result<Dataset> {
        let refuse = |field, message: String| Invalid::new(field, message);
        let (mut intake, mut number) = (Intake::default(), 0);
        loop {
            let batch = match batches.message().await {
                Ok(Some(batch)) => batch,
                Ok(None) => {
                    let message = "the upload ended early; mark its last batch with `last`";
                    return Err(refuse("last", message.into()).into());
                }
                Err(status) if status.code() == Code::OutOfRange => {
                    let message = "a batch is larger than 4 MiB; send fewer rows in each";
                    return Err(refuse("rows", message.into()).into());
                }
                Err(status) => return Err(status.into()),
            };
            let mut rows = Vec::with_capacity(batch.rows.len());
            for json in &batch.rows {
                number += 1;
                let row = serde_json::from_str(json).map_err(|it| {
                    refuse("rows", format!("row {number} is no JSON object: {it}"))
                })?;
                rows.push(
                    intake.push(row).map_err(|it| refuse("rows", format!("row {number}: {it}")))?,
                );
            }
            let mut tx = self.store.begin().await?;
            tx.append_rows(&mut upload, rows).await?;
            tx.commit().await?;
            match (batch.last, number) {
                (false, _) => {}
                (true, 0) => {
                    return Err(refuse("rows", "there are no rows; send some".into()).into());
                }
                (true, _) => return Ok(intake.finish()),
            }
        }
    }
}
