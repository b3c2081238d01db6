//! Format 1 remembered nothing of its searches' rows. This works out, from the searches themselves,
//! each row's part, what each version has seen, and which versions are the winners.

use std::collections::BTreeSet;

use lathe_domain::{
    dataset::split::{Member, Part, Span},
    id::RunId,
    run::State,
    seen::{Mark, SeenRows},
};
use lathe_workflows::{design::Design, job::Start, workflow::Workflow};

use crate::{
    Db, Result,
    value::{Columns, params},
};

pub async fn remember_all(tx: &mut Db) -> Result<()> {
    let sql = "SELECT id FROM runs WHERE project = :project AND parent IS NULL ORDER BY seq";
    for root in tx.all(sql, params![], Columns::get).await? {
        remember(tx, root).await?;
    }
    Ok(())
}

async fn remember(tx: &mut Db, root: RunId) -> Result<()> {
    let workflow = tx.machine(root).await?.workflow;
    let design = match &workflow {
        Workflow::Optimization(search) => &search.design,
        Workflow::Comparison(comparison) => &comparison.design,
        _ => return Ok(()),
    };
    let (job, has_rows) = (tx.job(root).await?, !tx.lacks_rows(root).await?);
    let mut seen = Vec::new();
    for span in [design.train, design.selection].into_iter().chain(design.test) {
        let keys = remember_part(tx, design, span, has_rows).await?;
        seen.extend(keys.into_iter().filter(|_| span.part != Part::Test));
    }
    for record in SeenRows::of(&design.fields.identifying, seen) {
        tx.add_seen_rows(&record, &job.data.datasets(), &[Mark::of_search(root)].into()).await?;
    }

    let baseline = match workflow.baseline().filter(|_| job.start != Start::Dataset) {
        Some(id) => Some(tx.version(id).await?),
        None => None,
    };
    let mut made = BTreeSet::new();
    for run in tx.tree(root).await? {
        made.extend(tx.machine(run.id).await?.workflow.result());
    }
    for id in made {
        let version = tx.version(id).await?;
        tx.note_learnt(root, baseline.as_ref(), &version).await?;
    }
    if tx.run(root).await?.state == State::Completed {
        tx.choose_result(&workflow).await?;
    }
    Ok(())
}

/// Returns the rows' keys as format 1 had them: of the columns in the prompt's order, not sorted.
async fn remember_part(
    tx: &mut Db,
    design: &Design,
    span: Span,
    has_rows: bool,
) -> Result<Vec<u64>> {
    let (likeness, mut old_keys) = (design.fields.likeness(), Vec::new());
    let is_rekeyed = has_rows && likeness.columns != design.fields.identifying;
    for page in tx.pages(span).await? {
        let mut members = Vec::new();
        for placed in tx.placed(page, is_rekeyed).await? {
            let key = if is_rekeyed { likeness.key(&placed.row) } else { placed.group };
            if is_rekeyed && span.part == Part::Test {
                let sql = "INSERT INTO looks (project, grp, times) SELECT :project, ?, times
                    FROM looks WHERE project = :project AND grp = ? ON CONFLICT DO NOTHING";
                tx.execute(sql, params![key, placed.group]).await?;
            }
            members.push(Member::new(key, 0, span.part, placed.number));
            old_keys.push(placed.group);
        }
        tx.remember_parts(&members).await?;
    }
    Ok(old_keys)
}
