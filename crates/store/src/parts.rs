//! What a project remembers of a row by its key: the part that it was given, and how many searches
//! it has judged.

use std::collections::HashMap;

use lathe_domain::dataset::split::{Member, Part, Span};

use crate::{
    Db, Result,
    db::list,
    splits::{IN_SPAN, span_params},
    value::{Columns, params},
};

const KEYS_A_STATEMENT: usize = 1_024;

impl Db {
    pub async fn recall_parts(&mut self, members: &mut [Member]) -> Result<()> {
        for members in members.chunks_mut(KEYS_A_STATEMENT) {
            let (marks, params) = list(&Vec::from_iter(members.iter().map(|member| member.key)));
            let sql = format!(
                "SELECT key, part FROM parts WHERE project = :project AND key IN ({marks})"
            );
            let found = self.all(&sql, params, |row| Ok((row.get()?, row.get()?))).await?;
            let parts: HashMap<u64, Part> = found.into_iter().collect();
            members
                .iter_mut()
                .for_each(|member| member.remembered = parts.get(&member.key).copied());
        }
        Ok(())
    }

    pub async fn remember_parts(&mut self, members: &[Member]) -> Result<()> {
        let is_news =
            |member: &&Member| member.part != Part::All && member.remembered != Some(member.part);
        // In the order of the index, which is also the same order for every transaction.
        let mut news: Vec<_> =
            members.iter().filter(is_news).map(|member| (member.key as i64, member.part)).collect();
        news.sort_unstable();
        news.dedup_by_key(|(key, _)| *key);
        let sql = "INSERT INTO parts (project, key, part) VALUES {rows}
             ON CONFLICT (project, key) DO UPDATE SET part = excluded.part";
        for news in news.chunks(KEYS_A_STATEMENT) {
            self.insert(sql, news.iter().map(|&(key, part)| params![key, part]).collect()).await?;
        }
        Ok(())
    }

    /// Notes that these rows have judged one more search, and returns their [looks](Self::looks).
    pub async fn look(&mut self, span: Span) -> Result<u32> {
        self.take_turn("looks").await?;
        let sql = format!(
            "INSERT INTO looks (project, grp, times)
             SELECT DISTINCT :project, COALESCE(key, grp), 1 FROM members WHERE project = :project
             AND {IN_SPAN} ON CONFLICT (project, grp) DO UPDATE SET times = looks.times + 1"
        );
        self.execute(&sql, span_params(span)).await?;
        self.looks(span, span.len()).await
    }

    /// How many searches a quarter of the span's `counted` rows have judged, at the least. So new
    /// rows do not reset the count, and a few that another dataset also has do not raise it.
    pub async fn looks(&mut self, span: Span, counted: u32) -> Result<u32> {
        let sql = format!(
            "SELECT times FROM members JOIN looks ON looks.grp = COALESCE(key, members.grp)
             AND looks.project = :project WHERE members.project = :project AND {IN_SPAN}
             ORDER BY times DESC LIMIT 1 OFFSET ?"
        );
        let mut params = span_params(span);
        params.push((counted / 4).into());
        Ok(self.first(&sql, params, Columns::get).await?.unwrap_or(0))
    }
}
