//! Finding which of a job's rows its prompts have seen.

use std::collections::{BTreeSet, HashSet};

use lathe_domain::{
    dataset::{
        Dataset, Row,
        groups::{Likeness, Sampler},
        is_blank,
        split::{Member, Part},
    },
    id::RunId,
    seen::{Mark, SeenRows, is_seen},
    version::Version,
};
use lathe_store::{Db, RecordNumber};
use lathe_workflows::design::Fields;

use crate::{
    engine::rows::{each_row, files},
    error::Result,
};

/// The rows of some files that a prompt was tuned on, with the rest of their groups.
pub struct Seen {
    likeness: Likeness,
    keys: HashSet<u64>,
}

impl Seen {
    pub fn holds(&self, row: &Row) -> bool {
        self.keys.contains(&self.likeness.key(row))
    }

    /// `None` if the version is no search's work.
    pub async fn by_version(
        db: &mut Db,
        version: &Version,
        files: &[(Part, Dataset)],
        fields: &Fields,
    ) -> Result<Option<Self>> {
        let records = db.records_marked(&version.marks()).await?.into_keys().collect();
        Self::find(db, records, files, fields).await
    }

    /// By the versions of some experiments, in the rows of the last one's job. `None` if there is
    /// nothing to look for but what that job's search had already kept out of its test.
    pub async fn by_arms(db: &mut Db, experiments: &[RunId]) -> Result<Option<Self>> {
        let (mut marks, mut last) = (BTreeSet::new(), None);
        for &experiment in experiments {
            let Some(id) = db.machine(experiment).await?.workflow.result() else { continue };
            let version = db.version(id).await?;
            marks.extend(version.marks());
            last = Some((db.run(experiment).await?.root, version));
        }
        let Some((root, version)) = last else { return Ok(None) };
        let kept_out = db.records_marked(&[Mark::of_search(root)].into()).await?;
        let records = db.records_marked(&marks).await?.into_keys();
        let records: Vec<_> = records.filter(|record| !kept_out.contains_key(record)).collect();
        if records.is_empty() {
            return Ok(None);
        }
        let (job, kind) = (db.job(root).await?, db.run(root).await?.kind);
        let files = files(db, &job).await?;
        let fields = Fields::resolve(kind, &job, &files, Some(&version))?;
        Self::find(db, records, &files, &fields).await
    }

    /// A seen row may since have been edited a little, and so have another key. To find what it has
    /// become, the rows that are no longer in the files are read from the datasets that did hold
    /// them, and are grouped along with the files' own.
    async fn find(
        db: &mut Db,
        numbers: Vec<RecordNumber>,
        files: &[(Part, Dataset)],
        fields: &Fields,
    ) -> Result<Option<Self>> {
        let (mut records, mut earlier) = (Vec::new(), BTreeSet::new());
        for number in numbers {
            let (record, datasets) = db.seen_rows(number).await?;
            records.push(record);
            earlier.extend(
                datasets.into_iter().filter(|id| files.iter().all(|(_, own)| own.id != *id)),
            );
        }
        if records.is_empty() {
            return Ok(None);
        }
        records.sort_by(|a: &SeenRows, b| a.columns().cmp(b.columns()));

        let likeness = fields.likeness();
        let mut grouper = sample(db, files, &likeness).await?.into_grouper();
        let mut rows = Vec::new();
        for (_, dataset) in files {
            each_row(db, dataset, |_, row| {
                let key = grouper.push(row);
                rows.push(Member { is_seen: is_seen(&records, row, key), ..Member::of(key) });
            })
            .await?;
        }
        let mut known: HashSet<_> = rows.iter().map(|row| row.key).collect();
        for id in earlier {
            let Some(dataset) = db.dataset(id).await? else { continue };
            each_row(db, &dataset, |_, row| {
                let key = likeness.key(row);
                if !is_blank(row, &likeness.columns)
                    && is_seen(&records, row, key)
                    && known.insert(key)
                {
                    rows.push(Member { is_seen: true, ..Member::of(grouper.push(row)) });
                }
            })
            .await?;
        }

        grouper.finish(&mut rows);
        let groups: HashSet<_> =
            rows.iter().filter(|row| row.is_seen).map(|row| row.group).collect();
        let keys = rows.iter().filter(|row| groups.contains(&row.group)).map(|row| row.key);
        Ok(Some(Self { likeness, keys: keys.collect() }))
    }
}

/// The first pass of grouping.
pub async fn sample(
    db: &mut Db,
    files: &[(Part, Dataset)],
    likeness: &Likeness,
) -> Result<Sampler> {
    let mut sampler = Sampler::new(likeness.clone());
    for (_, dataset) in files {
        each_row(db, dataset, |_, row| sampler.push(row)).await?;
    }
    Ok(sampler)
}
