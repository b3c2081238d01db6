//! Publishing tasks, and the leases that fence them.

use std::{collections::HashMap, time::Duration};

use futures::future::try_join_all;
use lathe_domain::{
    dataset::split::Part,
    id::{Lease, RunId, VersionId},
    run::State,
    scoring::Scoring,
    ticket::{Stage, TaskKind, Ticket},
    trace::Trace,
};
use lathe_store::{Db, LeaseEnd, Result, Scope, StoredTask};
use lathe_tests::wait::eventually;
use lathe_workflows::{slice::Slice, task::Task};
use uuid::Uuid;

use crate::{
    database::Database,
    fixtures::{AWKWARD, add_child, add_root, span},
};

on_both!(
    a_task_is_published_once_until_it_falls_due_again,
    only_running_trees_in_scope_are_published,
    relays_that_work_together_share_the_tickets,
    a_claim_has_one_winner,
    a_released_lease_is_fenced_out,
    only_an_expired_lease_can_be_lost,
    progress_clears_losses_and_halts,
    a_stop_bars_claims_and_names_the_leases_to_end,
    a_withdrawn_task_is_to_end_although_its_run_goes_on,
    only_a_halted_runs_tasks_are_parked,
    a_new_owner_voids_the_leases_of_one_tree,
    free_tasks_of_an_ended_run_are_dropped,
    the_census_follows_a_task_through_its_stages,
);

pub const LONG: Duration = Duration::from_secs(3600);

pub fn slice() -> Slice {
    Slice {
        alternative: None,
        version: VersionId(Uuid::nil()),
        span: span(Part::All, 0, 10),
        scoring: Scoring { expected: Some(AWKWARD.into()), ..Scoring::default() },
        reuse: true,
        whole: 10,
    }
}

pub fn task(root: RunId, run: RunId, key: &str) -> StoredTask {
    let (id, key, task) = (run.task(key), key.into(), Task::Slice(Box::new(slice())));
    StoredTask { id, root, run, key, retries: 1, losses: 0, halts: 0, task }
}

/// Returns the lease that its first claim will present.
async fn add_task(db: &mut Db, run: RunId, key: &str) -> Result<Lease> {
    let task = task(db.run(run).await?.root, run, key);
    db.insert_task(&task).await.map(|()| Lease { task: task.id, attempt: 0 })
}

pub async fn root_with_task(db: &mut Db) -> Result<(RunId, Lease)> {
    let root = add_root(db).await?;
    Ok((root, add_task(db, root, "task").await?))
}

async fn expire(db: &mut Db, lease: Lease) -> Result<()> {
    db.renew(&[lease], Duration::ZERO).await?;
    let expired = async || db.expired_leases(&Scope::All).await.unwrap().pop();
    assert_eq!(eventually("the lease to expire", expired).await, lease);
    Ok(())
}

fn ticket(root: RunId, Lease { task, attempt }: Lease) -> Ticket {
    Ticket { task, attempt, kind: TaskKind::Experiment, trace: Trace::of_tree(root) }
}

fn next(lease: Lease) -> Lease {
    Lease { attempt: lease.attempt + 1, ..lease }
}

async fn a_task_is_published_once_until_it_falls_due_again(database: &Database) -> Result<()> {
    let mut db = database.begin().await?;
    let (root, lease) = root_with_task(&mut db).await?;
    add_task(&mut db, root, "task").await?;
    assert_eq!(db.take_due(&Scope::All, 9).await?, [ticket(root, lease)]);
    assert_eq!(db.take_due(&Scope::All, 9).await?, []);

    db.make_due(&Scope::Roots(vec![root])).await?;
    assert_eq!(db.take_due(&Scope::All, 9).await?, [ticket(root, lease)]);

    assert!(db.claim(lease, "holder", LONG).await?);
    db.make_due(&Scope::All).await?;
    assert_eq!(db.take_due(&Scope::All, 9).await?, []);
    Ok(())
}

async fn only_running_trees_in_scope_are_published(database: &Database) -> Result<()> {
    let mut db = database.begin().await?;
    let (ours, our_lease) = root_with_task(&mut db).await?;
    let (theirs, their_lease) = root_with_task(&mut db).await?;
    let (stopped, _) = root_with_task(&mut db).await?;
    db.set_state(stopped, State::Stopped, None).await?;

    assert_eq!(db.take_due(&Scope::Roots(vec![]), 9).await?, []);
    assert_eq!(
        db.take_due(&Scope::Roots(vec![ours, stopped]), 9).await?,
        [ticket(ours, our_lease)]
    );
    assert_eq!(db.take_due(&Scope::All, 9).await?, [ticket(theirs, their_lease)]);
    Ok(())
}

async fn relays_that_work_together_share_the_tickets(database: &Database) -> Result<()> {
    let mut tx = database.begin().await?;
    let root = add_root(&mut tx).await?;
    for key in 0..20 {
        add_task(&mut tx, root, &key.to_string()).await?;
    }
    tx.commit().await?;

    let relay = async |_| {
        let mut tx = database.begin().await?;
        let tickets = tx.take_due(&Scope::All, 5).await?;
        tx.commit().await.map(|()| tickets)
    };
    let shares = try_join_all((0..4).map(relay)).await?;
    assert_eq!(shares.iter().map(Vec::len).collect::<Vec<_>>(), [5; 4]);
    assert_eq!(shares.concat().into_iter().collect::<std::collections::HashSet<_>>().len(), 20);
    Ok(())
}

async fn a_claim_has_one_winner(database: &Database) -> Result<()> {
    let mut tx = database.begin().await?;
    let (root, lease) = root_with_task(&mut tx).await?;
    assert_eq!(tx.leased_task(lease).await?, None);
    tx.commit().await?;

    let claim = async |holder: &str| {
        let mut tx = database.begin().await?;
        let won = tx.claim(lease, holder, LONG).await?;
        tx.commit().await.map(|()| won)
    };
    let holders = ["a", "b", "c", "d"];
    let won = try_join_all(holders.map(&claim)).await?;
    assert_eq!(won.iter().filter(|won| **won).count(), 1);
    assert_eq!(try_join_all(holders.map(&claim)).await?, won, "the winner may ask again");

    let mut db = database.begin().await?;
    assert_eq!(db.leased_task(lease).await?, Some(task(root, root, "task")));
    assert_eq!(db.leased_runs(root).await?, [root]);
    assert_eq!(db.root_of_task(lease.task).await?, Some(root));
    db.delete_task(lease.task).await?;
    assert_eq!(db.root_of_task(lease.task).await?, None);
    Ok(())
}

async fn a_released_lease_is_fenced_out(database: &Database) -> Result<()> {
    let mut db = database.begin().await?;
    let (root, old) = root_with_task(&mut db).await?;
    assert!(!db.release(old, LeaseEnd::HandedBack).await?);
    assert!(db.claim(old, "old", LONG).await?);
    assert!(db.release(old, LeaseEnd::HandedBack).await?);
    assert!(!db.claim(old, "old", LONG).await?);

    let new = next(old);
    assert_eq!(db.take_due(&Scope::All, 9).await?, [ticket(root, new)]);
    assert!(db.claim(new, "new", LONG).await?);
    assert_eq!(db.leased_task(old).await?, None);
    assert_eq!(db.renew(&[old], LONG).await?, HashMap::new());
    assert!(!db.release(old, LeaseEnd::HandedBack).await?);
    assert_eq!(db.renew(&[old, new], LONG).await?, [(new, State::Running)].into());
    assert_eq!(db.renew(&[], LONG).await?, HashMap::new());
    assert_eq!(db.leased_task(new).await?.unwrap().losses, 0);
    Ok(())
}

async fn only_an_expired_lease_can_be_lost(database: &Database) -> Result<()> {
    let mut db = database.begin().await?;
    let (root, lease) = root_with_task(&mut db).await?;
    db.claim(lease, "holder", LONG).await?;
    expire(&mut db, lease).await?;
    assert_eq!(db.expired_leases(&Scope::Roots(vec![])).await?, []);

    db.renew(&[lease], LONG).await?;
    assert_eq!(db.expired_leases(&Scope::All).await?, []);
    assert!(!db.release(lease, LeaseEnd::Lost).await?, "a heartbeat came in between");

    expire(&mut db, lease).await?;
    assert!(db.release(lease, LeaseEnd::Lost).await?);
    assert_eq!(db.take_due(&Scope::All, 9).await?, [ticket(root, next(lease))]);
    Ok(())
}

async fn progress_clears_losses_and_halts(database: &Database) -> Result<()> {
    let mut db = database.begin().await?;
    let (_, lost) = root_with_task(&mut db).await?;
    db.claim(lost, "first", LONG).await?;
    expire(&mut db, lost).await?;
    db.release(lost, LeaseEnd::Lost).await?;
    db.note_halt(lost.task).await?;
    db.claim(next(lost), "second", LONG).await?;

    for (progressed, trouble) in [(vec![], (1, 1)), (vec![lost.task], (0, 0))] {
        db.note_progress(&progressed).await?;
        let task = db.leased_task(next(lost)).await?.unwrap();
        assert_eq!((task.losses, task.halts), trouble);
    }
    Ok(())
}

async fn a_stop_bars_claims_and_names_the_leases_to_end(database: &Database) -> Result<()> {
    let mut db = database.begin().await?;
    let (root, held) = root_with_task(&mut db).await?;
    let free = add_task(&mut db, root, "free").await?;
    db.claim(held, "holder", LONG).await?;
    assert_eq!(db.leases_to_end(&Scope::All, LONG).await?, []);

    db.set_state(root, State::Stopped, None).await?;
    assert!(!db.claim(free, "holder", LONG).await?);
    let scope = Scope::Roots(vec![root]);
    assert_eq!(db.leases_to_end(&scope, LONG).await?, [(held, State::Stopped)]);
    assert_eq!(db.renew(&[held], LONG).await?, [(held, State::Stopped)].into());
    Ok(())
}

async fn a_withdrawn_task_is_to_end_although_its_run_goes_on(database: &Database) -> Result<()> {
    let mut db = database.begin().await?;
    let (_, held) = root_with_task(&mut db).await?;
    db.claim(held, "holder", LONG).await?;
    db.withdraw_task(held.task).await?;
    assert_eq!(db.leases_to_end(&Scope::All, Duration::ZERO).await?, [(held, State::Cancelled)]);
    Ok(())
}

async fn only_a_halted_runs_tasks_are_parked(database: &Database) -> Result<()> {
    let mut db = database.begin().await?;
    let (root, free) = root_with_task(&mut db).await?;
    db.park_halted(root).await?;
    assert_eq!(db.take_due(&Scope::All, 9).await?, [ticket(root, free)]);

    db.make_due(&Scope::All).await?;
    db.set_state(root, State::Stopped, None).await?;
    db.park_halted(root).await?;
    db.set_state(root, State::Running, None).await?;
    assert_eq!(db.take_due(&Scope::All, 9).await?, []);
    db.make_due(&Scope::All).await?;
    assert_eq!(db.take_due(&Scope::All, 9).await?, [ticket(root, free)]);
    Ok(())
}

async fn a_new_owner_voids_the_leases_of_one_tree(database: &Database) -> Result<()> {
    let mut db = database.begin().await?;
    let (orphan, void) = root_with_task(&mut db).await?;
    let (other, kept) = root_with_task(&mut db).await?;
    for lease in [void, kept] {
        db.claim(lease, "holder", LONG).await?;
    }
    db.void_leases(orphan).await?;

    assert_eq!(
        (db.leased_runs(orphan).await?, db.leased_runs(other).await?),
        (vec![], vec![other])
    );
    assert_eq!(db.take_due(&Scope::All, 9).await?, [ticket(orphan, next(void))]);
    Ok(())
}

async fn free_tasks_of_an_ended_run_are_dropped(database: &Database) -> Result<()> {
    let mut db = database.begin().await?;
    let root = add_root(&mut db).await?;
    for &state in State::ALL {
        let run = add_child(&mut db, root, state.as_str()).await?;
        let (held, free) = (add_task(&mut db, run, "a").await?, add_task(&mut db, run, "b").await?);
        db.claim(held, "holder", LONG).await?;
        db.set_state(run, state, None).await?;
        db.drop_needless_tasks(root).await?;

        let is_final = matches!(state, State::Cancelled | State::Completed);
        assert_eq!(db.root_of_task(free.task).await?.is_none(), is_final, "{state}");
        assert_eq!(db.root_of_task(held.task).await?, Some(root), "{state}");
    }
    Ok(())
}

async fn the_census_follows_a_task_through_its_stages(database: &Database) -> Result<()> {
    let mut db = database.begin().await?;
    let census = async |db: &mut Db| {
        let cohorts = db.count_tasks().await.unwrap();
        Vec::from_iter(cohorts.iter().map(|it| (it.stage, it.is_published, it.count)))
    };
    let (root, lease) = root_with_task(&mut db).await?;
    assert_eq!(census(&mut db).await, [(Stage::Waiting, false, 1)]);
    db.take_due(&Scope::All, 9).await?;
    assert_eq!(census(&mut db).await, [(Stage::Waiting, true, 1)]);
    db.claim(lease, "worker", LONG).await?;
    assert_eq!(census(&mut db).await, [(Stage::Running, true, 1)]);
    assert_eq!(db.stopped_for(root).await?, None);

    db.set_state(root, State::Stopped, None).await?;
    assert_eq!(census(&mut db).await, [(Stage::Stopping, true, 1)]);
    assert!(db.stopped_for(root).await?.is_some_and(|it| it < LONG));
    db.release(lease, LeaseEnd::HandedBack).await?;
    assert_eq!(census(&mut db).await, [(Stage::Paused, false, 1)]);

    add_child(&mut db, root, "child").await?;
    let roots = Vec::from_iter(db.count_roots().await?.into_iter().map(|it| (it.1, it.2)));
    assert_eq!(roots, [(State::Stopped, 1)]);
    Ok(())
}
