//! Cutting a stretch of rows into pages, so that reading it takes the same memory whatever the
//! rows' size. Both databases know a text's size without loading it.

use std::ops::Range;

use lathe_domain::{dataset::split::Span, id::DatasetId};

use crate::{
    Db, Result,
    splits::{IN_SPAN, span_params},
    value::{Columns, params},
};

const PAGE_ROWS: u32 = 1_024;
/// A page ends with the row that takes it past this.
const PAGE_BYTES: u32 = 4 << 20;

impl Db {
    /// The span in order, in pieces for [`Db::placed`].
    pub async fn pages(&mut self, span: Span) -> Result<Vec<Span>> {
        let sql = format!(
            "SELECT COALESCE((SELECT CAST(octet_length(fields) AS BIGINT) FROM dataset_rows
             WHERE project = :project AND dataset = members.dataset AND number = members.number), 0)
             FROM members WHERE project = :project AND {IN_SPAN} ORDER BY position"
        );
        let mut pages = Vec::new();
        for chunk in span.chunks(PAGE_ROWS) {
            let sizes = self.all(&sql, span_params(chunk), Columns::get).await?;
            let cuts = cut(chunk.start..chunk.end, &sizes).into_iter();
            pages.extend(cuts.map(|Range { start, end }| Span { start, end, ..span }));
        }
        Ok(pages)
    }

    /// A dataset's rows in order, counted from 0, in pieces for [`Db::dataset_rows`].
    pub async fn dataset_pages(
        &mut self,
        id: DatasetId,
        rows: Range<u32>,
    ) -> Result<Vec<Range<u32>>> {
        let sql = "SELECT CAST(octet_length(fields) AS BIGINT) FROM dataset_rows
            WHERE project = :project
            AND dataset = (SELECT seq FROM datasets WHERE project = :project AND id = ?)
            AND number > ? AND number <= ? ORDER BY number";
        let mut pages = Vec::new();
        for start in rows.clone().step_by(PAGE_ROWS as usize) {
            let end = rows.end.min(start + PAGE_ROWS);
            let sizes = self.all(sql, params![id, start, end], Columns::get).await?;
            pages.extend(cut(start..end, &sizes));
        }
        Ok(pages)
    }
}

fn cut(rows: Range<u32>, sizes: &[u32]) -> Vec<Range<u32>> {
    let (mut pages, mut start, mut bytes) = (Vec::new(), rows.start, 0);
    for (end, size) in (rows.start + 1..rows.end).zip(sizes) {
        bytes += size;
        if bytes >= PAGE_BYTES {
            pages.push(start..end);
            (start, bytes) = (end, 0);
        }
    }
    pages.push(start..rows.end);
    pages
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_page_ends_with_the_row_that_fills_it() {
        let half = PAGE_BYTES / 2;
        assert_eq!(cut(10..15, &[1, half, half, 9 * half, 1]), [10..13, 13..14, 14..15]);
        assert_eq!(cut(0..4, &[half; 4]), [0..2, 2..4]);
    }
}
