//! What a part of a tree would have cost alone.

use std::collections::BTreeSet;

use lathe_domain::id::{Fingerprint, RunId};
use lathe_workflows::job::method::Charge;
use uuid::Uuid;

use crate::{Db, Result, db::list, value::params};

impl Db {
    /// Notes that a run took the replies of these receipts from the record.
    pub async fn note_cache_hits(
        &mut self,
        run: RunId,
        replies: &[(Fingerprint, Uuid)],
    ) -> Result<()> {
        let rows =
            replies.iter().map(|&(request, receipt)| params![run, request.0, receipt]).collect();
        let sql = "INSERT INTO cache_hits (project, run, fingerprint, receipt) VALUES {rows}
            ON CONFLICT DO NOTHING";
        self.insert(sql, rows).await
    }

    /// Over these runs and their children: the calls that they paid for, and once each reply that
    /// they borrowed from others.
    pub async fn charge(&mut self, runs: &[RunId]) -> Result<Charge> {
        let (marks, ids) = list(runs);
        let sql = format!(
            "WITH given AS (SELECT id, root FROM runs WHERE project = :project
             AND id IN ({marks})), ours AS (SELECT seq, id FROM runs WHERE project = :project
             AND root IN (SELECT root FROM given) AND (id IN (SELECT id FROM given) OR parent IN
             (SELECT id FROM given))), paid AS (SELECT seq FROM calls WHERE project = :project
             AND run IN (SELECT seq FROM ours) AND root IN (SELECT runs.seq FROM runs
             JOIN given ON runs.id = given.root WHERE project = :project)), charged AS (
             SELECT seq, 0 AS borrowed FROM paid UNION SELECT seq, 1 FROM cache_hits
             JOIN calls USING (fingerprint, receipt) WHERE cache_hits.project = :project
             AND calls.project = :project AND cache_hits.run IN (SELECT id FROM ours) AND seq NOT IN
             (SELECT seq FROM paid)) SELECT count(*), count(cost), CAST(sum(borrowed) AS BIGINT),
             CAST(sum(input_tokens) AS BIGINT), CAST(sum(output_tokens) AS BIGINT), CAST(sum(cost)
             AS BIGINT), CAST(sum(estimated) AS BIGINT), (SELECT count(*) FROM given) FROM charged
             JOIN calls USING (seq) WHERE project = :project"
        );
        self.one(&sql, ids, |row| {
            let mut sum = || row.get::<Option<u64>>().map(Option::unwrap_or_default);
            let (calls, priced) = (sum()?, sum()?);
            Ok(Charge {
                calls,
                borrowed: sum()?,
                input_tokens: sum()?,
                output_tokens: sum()?,
                cost: (priced == calls).then_some(sum()?),
                // What a run spent is forgotten when it is deleted.
                is_rough: (sum()? > 0) | (sum()? < BTreeSet::from_iter(runs).len() as u64),
            })
        })
        .await
    }
}
