//! Runs, their jobs and their history.

use lathe_domain::{
    id::RunId,
    run::{Cause, Kind, Reason, State},
};
use lathe_store::{EventKind, Origin, Result, Run};
use uuid::Uuid;

use crate::{
    database::Database,
    fixtures::{AWKWARD, AWKWARD_AS_TEXT, add_child, add_root, add_root_as, job, machine},
};

on_both!(
    a_run_keeps_its_state_and_its_machine,
    a_tree_lists_parents_before_children,
    roots_are_paged_newest_first,
    a_prefix_finds_at_most_two_runs,
    a_job_finds_its_newest_run_and_may_rename_it,
    a_request_keeps_its_first_run,
    history_is_paged_oldest_first,
);

fn ids<'a>(runs: impl IntoIterator<Item = &'a Run>) -> Vec<RunId> {
    runs.into_iter().map(|run| run.id).collect()
}

async fn a_run_keeps_its_state_and_its_machine(database: &Database) -> Result<()> {
    let mut db = database.begin().await?;
    let root = add_root(&mut db).await?;
    let run = db.run(root).await?;
    assert_eq!((run.kind, run.state, run.total), (Kind::Experiment, State::Running, 10));
    assert_eq!((run.origin, run.cause), (None, None));
    assert_eq!(db.machine(root).await?, machine(10));

    let cause = Cause::new(Reason::Outage, AWKWARD);
    db.set_state(root, State::Stopped, Some(&cause)).await?;
    db.set_machine(root, &machine(7)).await?;
    let now = db.lock(root).await?;
    let run = db.run(root).await?;
    assert_eq!((run.state, run.cause), (State::Stopped, Some(cause)));
    assert_eq!((run.revision, run.updated_at), (1, now));
    assert_eq!(db.machine(root).await?, machine(7));

    db.set_state(root, State::Running, None).await?;
    assert_eq!(db.run(root).await?.cause, None);
    Ok(())
}

async fn a_tree_lists_parents_before_children(database: &Database) -> Result<()> {
    let mut db = database.begin().await?;
    let root = add_root(&mut db).await?;
    let left = add_child(&mut db, root, "left").await?;
    let right = add_child(&mut db, root, "right").await?;
    let below_left = add_child(&mut db, left, "below").await?;
    add_root(&mut db).await?;
    db.lock(root).await?;

    let tree = db.tree(root).await?;
    assert_eq!(ids(&tree), [root, left, right, below_left]);
    assert_eq!(ids(tree[1].subtree(&tree)), [left, below_left]);
    assert_eq!(tree[3].origin, Some(Origin { parent: left, key: "below".into(), retries: 2 }));
    Ok(())
}

async fn roots_are_paged_newest_first(database: &Database) -> Result<()> {
    let mut db = database.begin().await?;
    let (old, new) = (add_root(&mut db).await?, add_root(&mut db).await?);
    add_child(&mut db, old, "child").await?;
    db.set_state(old, State::Stopped, None).await?;

    let page = db.roots(None, 1).await?;
    assert_eq!(ids(&page), [new]);
    assert_eq!(ids(&db.roots(Some(page[0].seq), 5).await?), [old]);
    assert_eq!(db.running_roots().await?, [new]);
    Ok(())
}

async fn a_prefix_finds_at_most_two_runs(database: &Database) -> Result<()> {
    let mut db = database.begin().await?;
    let runs = [0xab1, 0xab2, 0xab3].map(|start| RunId(Uuid::from_u128(start << 116)));
    for id in runs {
        add_root_as(&mut db, id).await?;
    }
    assert_eq!(ids(&db.find_runs(&runs[0].to_string()).await?), [runs[0]]);
    assert_eq!(ids(&db.find_runs(" AB2 ").await?), [runs[1]]);
    assert_eq!(db.find_runs("ab").await?.len(), 2);
    for stranger in ["", "%", "a_", "b", AWKWARD] {
        assert_eq!(db.find_runs(stranger).await?, [], "{stranger:?}");
    }
    Ok(())
}

async fn a_job_finds_its_newest_run_and_may_rename_it(database: &Database) -> Result<()> {
    let (mut db, identity) = (database.begin().await?, Uuid::new_v4());
    assert_eq!(db.runs_of(identity).await?, []);
    let (old, new) = (add_root(&mut db).await?, add_root(&mut db).await?);
    let other = add_root(&mut db).await?;
    db.set_job(new, identity, &job("first")).await?;
    db.set_job(old, identity, &job("first")).await?;
    db.set_job(other, Uuid::new_v4(), &job("other")).await?;
    db.set_job(new, identity, &job("second")).await?;

    let newest = db.runs_of(identity).await?[0];
    let newest = db.run(newest).await?;
    assert_eq!((newest.id, newest.name.as_str()), (new, "second"));
    assert_eq!((db.job(old).await?, db.job(new).await?), (job("first"), job("second")));
    Ok(())
}

async fn a_request_keeps_its_first_run(database: &Database) -> Result<()> {
    let mut db = database.begin().await?;
    let (first, second) = (add_root(&mut db).await?, add_root(&mut db).await?);
    assert_eq!(db.run_of_request(AWKWARD).await?, None);
    db.remember_request(AWKWARD, first).await?;
    db.remember_request(AWKWARD, second).await?;
    assert_eq!(db.run_of_request(AWKWARD).await?, Some(first));
    Ok(())
}

async fn history_is_paged_oldest_first(database: &Database) -> Result<()> {
    let mut db = database.begin().await?;
    let (root, other) = (add_root(&mut db).await?, add_root(&mut db).await?);
    let child = add_child(&mut db, root, "child").await?;
    db.log(root, root, EventKind::Created, "first").await?;
    db.log(other, other, EventKind::Created, "elsewhere").await?;
    db.log(root, child, EventKind::TaskEnded, AWKWARD).await?;

    let [first] = db.history(root, 0, 1).await?.try_into().unwrap();
    let [second] = db.history(root, first.seq, 9).await?.try_into().unwrap();
    assert_eq!((first.run, first.kind, &*first.detail), (root, EventKind::Created, "first"));
    assert_eq!((second.run, &*second.detail), (child, AWKWARD_AS_TEXT));
    Ok(())
}
