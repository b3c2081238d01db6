//! Reading a stored dataset back.

use futures::TryStreamExt;
use lathe_proto::v1;

use crate::{Client, Result, pages};

/// Hands `take` each row in turn, as a JSON object.
pub async fn each(
    client: &Client,
    dataset: &str,
    mut take: impl FnMut(String) -> Result<()>,
) -> Result<()> {
    let request =
        v1::ListRowsRequest { dataset: dataset.into(), page_size: 1000, ..Default::default() };
    let mut pages = pages!(client, list_rows, request);
    while let Some(page) = pages.try_next().await? {
        page.rows.into_iter().try_for_each(&mut take)?;
    }
    Ok(())
}
