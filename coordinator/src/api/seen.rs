//! Passing records of seen rows between stores.

use lathe_proto::v1;

use crate::{
    api::{
        ProjectApi,
        page::{OF_LARGE_ITEMS, Page},
    },
    error::{Result, find_version},
};

impl ProjectApi {
    pub async fn seen_records(
        &self,
        request: v1::ListSeenRowsRequest,
    ) -> Result<v1::ListSeenRowsResponse> {
        let page = Page::<i64>::new(request.page_size, &request.page_token, OF_LARGE_ITEMS)?;
        let mut db = self.store.read().await?;
        let found = find_version(&mut db, &request.version).await?;
        let marked = db.records_marked(&found.version.marks()).await?;
        let rest = marked.into_iter().filter(|(number, _)| Some(number.0) > page.after);
        let mut fetched = Vec::new();
        for (number, marks) in Vec::from_iter(rest.take(page.limit() as usize)) {
            fetched.push((number.0, v1::SeenRows::new(&db.seen_rows(number).await?.0, &marks)));
        }
        let (records, next_page_token) = page.fill(fetched);
        Ok(v1::ListSeenRowsResponse { records, next_page_token })
    }

    pub async fn add_seen_record(&self, record: v1::SeenRows) -> Result<()> {
        let (record, marks) = record.read()?;
        let mut tx = self.store.begin().await?;
        tx.add_seen_rows(&record, &[], &marks).await?;
        Ok(tx.commit().await?)
    }
}
