//! Cutting a stretch of rows into pages, so that reading it takes the same memory whatever the
//! rows' size.

use std::ops::Range;

use lathe_domain::{dataset::split::Span, id::DatasetId};

use crate::{
    Db, Result,
    splits::{IN_SPAN, span_params},
    value::{Columns, Param, params},
};

/// A page ends with the row that takes it to this.
const PAGE_BYTES: u32 = 4 << 20;
/// How many rows are sized at a time, which add up to the most that a page has. The first step is
/// short, since SQLite walks through a large row to size it.
const STEPS: [u32; 3] = [8, 120, 896];

impl Db {
    /// As much of the span's start as [`Db::placed`] should read at once.
    pub async fn first_page(&mut self, span: Span) -> Result<Span> {
        let sql = format!(
            "SELECT COALESCE((SELECT CAST(octet_length(fields) AS BIGINT) FROM dataset_rows
             WHERE project = :project AND dataset = members.dataset AND number = members.number), 0)
             FROM members WHERE project = :project AND {IN_SPAN} ORDER BY position"
        );
        let params = |start, end| span_params(Span { start, end, ..span });
        Ok(Span { end: self.end_of_page(&sql, params, span.start..span.end).await?, ..span })
    }

    pub async fn pages(&mut self, mut span: Span) -> Result<Vec<Span>> {
        let mut pages = Vec::new();
        while !span.is_empty() {
            let page = self.first_page(span).await?;
            span.start = page.end;
            pages.push(page);
        }
        Ok(pages)
    }

    /// As many of these rows, counted from 0, as [`Db::dataset_rows`] should read at once.
    pub async fn first_dataset_page(
        &mut self,
        id: DatasetId,
        rows: Range<u32>,
    ) -> Result<Range<u32>> {
        let sql = "SELECT CAST(octet_length(fields) AS BIGINT) FROM dataset_rows
            WHERE project = :project
            AND dataset = (SELECT seq FROM datasets WHERE project = :project AND id = ?)
            AND number > ? AND number <= ? ORDER BY number";
        Ok(rows.start..self.end_of_page(sql, |start, end| params![id, start, end], rows).await?)
    }

    pub async fn dataset_pages(
        &mut self,
        id: DatasetId,
        mut rows: Range<u32>,
    ) -> Result<Vec<Range<u32>>> {
        let mut pages = Vec::new();
        while !rows.is_empty() {
            let page = self.first_dataset_page(id, rows.clone()).await?;
            rows.start = page.end;
            pages.push(page);
        }
        Ok(pages)
    }

    /// `sql` gives the sizes of the rows from a start to an end.
    async fn end_of_page(
        &mut self,
        sql: &str,
        params: impl Fn(u32, u32) -> Vec<Param>,
        rows: Range<u32>,
    ) -> Result<u32> {
        let (mut start, mut bytes) = (rows.start, 0);
        for step in STEPS {
            let end = rows.end.min(start + step);
            let sizes: Vec<u32> = self.all(sql, params(start, end), Columns::get).await?;
            for (size, next) in sizes.into_iter().zip(start + 1..) {
                bytes += size;
                if bytes >= PAGE_BYTES {
                    return Ok(next);
                }
            }
            start = end;
            if end == rows.end {
                break;
            }
        }
        Ok(start)
    }
}
