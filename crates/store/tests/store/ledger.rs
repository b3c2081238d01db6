//! Reservations, and how each ends.

use lathe_domain::{
    id::{Lease, RunId},
    ledger::{Admission, Budget, Reservation},
    model::call::{Call, Usage},
    run::State,
};
use lathe_store::{Db, LeaseEnd, Result, Scope, StoredTask};
use lathe_workflows::{batch::Purchase, job::Job, task::Task};
use uuid::Uuid;

use crate::{
    database::Database,
    fixtures::job,
    records::call,
    tasks::{LONG, root_with_task, slice, task},
};

on_both!(
    settling_a_call_makes_room_for_the_next,
    a_late_copy_opens_no_reservation_that_has_ended,
    only_the_current_lease_of_a_running_run_can_reserve,
    a_lost_call_is_booked_at_its_maximum_until_the_truth_comes,
    a_lost_batch_task_is_charged_for_its_ordinary_calls_alone,
    all_the_lines_of_many_batches_can_be_reserved_at_once,
    a_parked_task_waits_until_it_is_made_due,
);

/// A claimed task, under a cap of 100.
async fn capped(db: &mut Db) -> Result<(RunId, Lease)> {
    let (root, lease) = root_with_task(db).await?;
    let budget = Budget { max_cost: Some(100), max_calls: None };
    db.set_job(root, Uuid::nil(), &Job { budget, ..job("capped") }).await?;
    assert!(db.claim(lease, "worker", LONG).await?);
    Ok((root, lease))
}

fn wish(root: RunId, lease: Lease, maximum: u64) -> Reservation {
    let (cost, reserved) = (Some(maximum), Some(maximum));
    let call = Call { reply: None, is_replayable: false, cost, reserved, ..call(root, 1, "") };
    Reservation { lease, run: root, root, call }
}

fn answered(wish: &Reservation, cost: u64) -> Call {
    let Call { receipt, reserved, .. } = wish.call;
    Call { receipt, reserved, cost: Some(cost), ..call(wish.root, 1, "reply") }
}

async fn settling_a_call_makes_room_for_the_next(database: &Database) -> Result<()> {
    let mut db = database.begin().await?;
    let (root, lease) = capped(&mut db).await?;
    let wishes = [60, 60].map(|maximum| wish(root, lease, maximum));
    for _delivery in 0..2 {
        assert_eq!(db.reserve(root, &wishes).await?, [Admission::Granted, Admission::Wait]);
    }
    db.record(root, vec![answered(&wishes[0], 40)], vec![]).await?;
    let next = db.reserve(root, &[wish(root, lease, 61), wishes[1].clone()]).await?;
    assert!(matches!(next[..], [Admission::Unaffordable(_), Admission::Granted]), "{next:?}");

    db.release_reservations(&[wishes[1].call.receipt]).await?;
    assert_eq!(
        (db.reservations(root, None).await?, db.run(root).await?.usage().cost),
        (vec![], 40)
    );
    Ok(())
}

async fn a_late_copy_opens_no_reservation_that_has_ended(database: &Database) -> Result<()> {
    let mut db = database.begin().await?;
    let (root, lease) = capped(&mut db).await?;
    let wishes = [40, 40].map(|maximum| wish(root, lease, maximum));
    db.reserve(root, &wishes).await?;
    db.record(root, vec![answered(&wishes[0], 10)], vec![]).await?;
    db.release_reservations(&[wishes[1].call.receipt]).await?;

    assert_eq!(db.reserve(root, &wishes).await?, [Admission::Void, Admission::Void]);
    assert_eq!(db.reserve(root, &[wish(root, lease, 90)]).await?, [Admission::Granted]);
    db.forfeit(root, Some(lease.task)).await?;
    let usage = db.run(root).await?.usage();
    assert_eq!((usage.calls, usage.cost), (2, 100));
    Ok(())
}

async fn only_the_current_lease_of_a_running_run_can_reserve(database: &Database) -> Result<()> {
    let mut db = database.begin().await?;
    let (root, lease) = capped(&mut db).await?;
    let stale = wish(root, Lease { attempt: 7, ..lease }, 1);
    assert_eq!(db.reserve(root, &[stale]).await?, [Admission::Void]);
    db.set_state(root, State::Stopped, None).await?;
    assert_eq!(db.reserve(root, &[wish(root, lease, 1)]).await?, [Admission::Void]);
    Ok(())
}

async fn a_lost_call_is_booked_at_its_maximum_until_the_truth_comes(
    database: &Database,
) -> Result<()> {
    let mut db = database.begin().await?;
    let (root, lease) = capped(&mut db).await?;
    let wishes = [wish(root, lease, 60)];
    db.reserve(root, &wishes).await?;
    db.forfeit(root, Some(root.task("another"))).await?;
    assert_eq!(db.run(root).await?.usage(), Usage::default());
    db.void_leases(root).await?;
    assert_eq!(db.run(root).await?.usage(), Usage::of(&wishes[0].call));

    let late = answered(&wishes[0], 5);
    for _delivery in 0..2 {
        db.record(root, vec![late.clone()], vec![]).await?;
        assert_eq!(db.run(root).await?.usage(), Usage::of(&late));
    }
    let [booked] = db.calls(root, 0, 9).await?.try_into().unwrap();
    assert_eq!(booked.call, late);
    Ok(())
}

async fn a_lost_batch_task_is_charged_for_its_ordinary_calls_alone(
    database: &Database,
) -> Result<()> {
    let mut db = database.begin().await?;
    let (root, _) = capped(&mut db).await?;
    let purchase = Task::Batch(Purchase::new(slice()).into());
    let task = StoredTask { task: purchase, ..task(root, root, "batch") };
    let lease = Lease { task: task.id, attempt: 0 };
    db.insert_task(&task).await?;
    assert!(db.claim(lease, "worker", LONG).await?);

    let [embedding, mut line] = [7, 60].map(|maximum| wish(root, lease, maximum));
    line.call.is_batched = true;
    db.reserve(root, &[embedding, line]).await?;
    db.forfeit(root, Some(task.id)).await?;
    assert_eq!((db.reservations(root, None).await?, db.run(root).await?.usage().cost), (vec![], 7));
    Ok(())
}

async fn all_the_lines_of_many_batches_can_be_reserved_at_once(database: &Database) -> Result<()> {
    let mut db = database.begin().await?;
    let (root, lease) = capped(&mut db).await?;
    let wishes = Vec::from_iter((0..17_000).map(|_| wish(root, lease, 1)));
    let admissions = db.reserve(root, &wishes).await?;
    assert_eq!(admissions.iter().filter(|it| **it == Admission::Granted).count(), 100);
    Ok(())
}

async fn a_parked_task_waits_until_it_is_made_due(database: &Database) -> Result<()> {
    let mut db = database.begin().await?;
    let (root, lease) = capped(&mut db).await?;
    let scope = &Scope::Roots(vec![root]);
    assert!(db.release(lease, LeaseEnd::Parked).await?);
    assert_eq!(db.take_due(scope, 9).await?, []);
    db.make_due(scope).await?;
    assert_eq!(db.take_due(scope, 9).await?.len(), 1);
    Ok(())
}
