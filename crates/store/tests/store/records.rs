//! Paid calls and cells.

use lathe_domain::{
    dataset::split::Part,
    id::{Fingerprint, RunId},
    model::{
        call::{Account, Call, Tokens, Usage},
        reply::{Flaw, Reply},
    },
    run::State,
    scoring::cell::{Cell, Counts, Grade, RowCells, Score},
};
use lathe_store::{Db, Result};
use lathe_workflows::task::Wanted;
use uuid::Uuid;

use crate::{
    database::Database,
    fixtures::{AWKWARD, AWKWARD_AS_TEXT, add_child, add_root, span},
};

on_both!(
    a_report_that_comes_twice_counts_once,
    every_payment_is_booked_and_the_first_reply_stands,
    another_trees_latest_reply_is_recalled_only_for_reuse,
    calls_come_back_exactly_and_in_pages,
    a_cell_replaces_only_a_failure,
    a_cell_holds_any_text,
    a_run_that_has_ended_books_calls_but_takes_no_cells,
    a_large_group_is_recorded_whole,
);

fn wanted(root: RunId, request: u32) -> Wanted {
    let fingerprint = Fingerprint(Uuid::from_u128(request.into()));
    Wanted { id: root.call("step", fingerprint), fingerprint }
}

pub fn call(root: RunId, request: u32, text: &str) -> Call {
    let Wanted { id, fingerprint } = wanted(root, request);
    Call {
        is_batched: false,
        id,
        receipt: Uuid::new_v4(),
        fingerprint,
        key: "step".into(),
        account: Account { role: "model".into(), phase: "all".into() },
        model: "apprentice".into(),
        reply: Some(Reply { text: text.into(), ..Reply::default() }),
        is_replayable: true,
        tokens: Tokens {
            input: 10,
            output: 2,
            reasoning: 1,
            cache_read: 3,
            cache_write: 4,
            estimated: false,
        },
        cost: Some(5_000_000_000),
        reserved: None,
        latency_ms: 7,
    }
}

fn cell(position: u32, grade: Grade) -> Cell {
    Cell { grade, cause: None, ..Cell::failed(position, String::new()) }
}

/// The reply to one request, and whether another tree paid for it.
async fn recall(db: &mut Db, root: RunId, reuse: bool) -> Result<Option<(String, bool)>> {
    let [found, missing] =
        db.recall(root, &[wanted(root, 1), wanted(root, 2)], reuse).await?.try_into().unwrap();
    assert_eq!(missing, None);
    Ok(found.map(|it| (it.reply.text, it.reused)))
}

async fn a_report_that_comes_twice_counts_once(database: &Database) -> Result<()> {
    let mut db = database.begin().await?;
    let root = add_root(&mut db).await?;
    let call = call(root, 1, "reply");
    let cells = [cell(0, Grade::Correct), Cell { reused: true, ..cell(1, Grade::Incorrect) }];
    for copies in [2, 1] {
        let cells = cells.iter().cycle().take(2 * copies).cloned().collect();
        db.record(root, vec![call.clone(); copies], cells).await?;
    }
    let run = db.run(root).await?;
    assert_eq!(run.usage(), Usage { reused: 1, ..Usage::of(&call) });
    assert_eq!(run.counts, Counts { correct: 1, incorrect: 1, ..Counts::default() });
    Ok(())
}

async fn every_payment_is_booked_and_the_first_reply_stands(database: &Database) -> Result<()> {
    let mut db = database.begin().await?;
    let root = add_root(&mut db).await?;
    let child = add_child(&mut db, root, "child").await?;
    db.record(child, vec![call(root, 1, "first"), call(root, 1, "second")], vec![]).await?;
    db.record(child, vec![call(root, 1, "third")], vec![]).await?;

    assert_eq!(db.run(child).await?.usage().cost_usd(), Some(15.0));
    assert_eq!(db.run(root).await?.usage(), Usage::default());
    assert_eq!(recall(&mut db, root, true).await?, Some(("first".into(), false)));
    Ok(())
}

async fn another_trees_latest_reply_is_recalled_only_for_reuse(database: &Database) -> Result<()> {
    let mut db = database.begin().await?;
    for text in ["older", "newer"] {
        let other = add_root(&mut db).await?;
        db.record(other, vec![call(other, 1, text)], vec![]).await?;
    }
    let root = add_root(&mut db).await?;
    assert_eq!(recall(&mut db, root, false).await?, None);
    assert_eq!(recall(&mut db, root, true).await?, Some(("newer".into(), true)));
    assert_eq!(db.recall(root, &[], true).await?, []);

    db.record(root, vec![call(root, 1, "own")], vec![]).await?;
    assert_eq!(recall(&mut db, root, true).await?, Some(("own".into(), false)));
    Ok(())
}

async fn calls_come_back_exactly_and_in_pages(database: &Database) -> Result<()> {
    let mut db = database.begin().await?;
    let root = add_root(&mut db).await?;
    let child = add_child(&mut db, root, "child").await?;
    let mut awkward = call(root, 1, AWKWARD);
    awkward.reply.as_mut().unwrap().reasoning = Some("Hm.".into());
    let mut bare = Call { cost: None, ..call(root, 2, "") };
    (bare.reply.as_mut().unwrap().flaw, bare.tokens.estimated) = (Some(Flaw::CutOff), true);
    db.record(root, vec![awkward.clone()], vec![]).await?;
    db.record(child, vec![bare.clone()], vec![]).await?;

    let [first] = db.calls(root, 0, 1).await?.try_into().unwrap();
    let [second] = db.calls(root, first.seq, 9).await?.try_into().unwrap();
    assert_eq!(db.run(child).await?.usage(), Usage::of(&bare));
    assert_eq!(
        [(first.run, first.call), (second.run, second.call)],
        [(root, awkward), (child, bare)]
    );
    Ok(())
}

async fn a_cell_replaces_only_a_failure(database: &Database) -> Result<()> {
    let mut db = database.begin().await?;
    let root = add_root(&mut db).await?;
    let failed = |position| Cell::failed(position, "no reply".into());
    db.record(root, vec![], vec![cell(1, Grade::Incorrect), failed(2), failed(3)]).await?;
    let later = vec![cell(1, Grade::Correct), failed(1), cell(2, Grade::Unparsed), failed(3)];
    db.record(root, vec![], later).await?;

    assert_eq!(
        db.cells(root, span(Part::All, 1, 5)).await?,
        [Some(cell(1, Grade::Incorrect)), Some(cell(2, Grade::Unparsed)), Some(failed(3)), None]
            .map(|it| RowCells(vec![it])),
    );
    let counts = Counts { incorrect: 1, unparsed: 1, failed: 1, ..Counts::default() };
    assert_eq!(db.run(root).await?.counts, counts);
    Ok(())
}

async fn a_cell_holds_any_text(database: &Database) -> Result<()> {
    let mut db = database.begin().await?;
    let root = add_root(&mut db).await?;
    let filled = |text: &str| Cell {
        class: Some(text.into()),
        decision: Some(text.into()),
        cause: Some(text.into()),
        reply: Some(text.into()),
        latency_ms: Some(u32::MAX),
        scores: vec![Score {
            judge: "j".into(),
            composite: 0.1,
            dimensions: [("a".into(), 0.1)].into(),
            notes: AWKWARD.into(),
            model: Some("m-1".into()),
            confirms: false,
            steps: Default::default(),
        }],
        receipts: vec![Uuid::from_u128(1), Uuid::max()],
        ..cell(0, Grade::Recorded)
    };
    db.record(root, vec![], vec![filled(AWKWARD)]).await?;
    assert_eq!(db.cells(root, span(Part::All, 0, 1)).await?, [filled(AWKWARD_AS_TEXT).into()]);
    Ok(())
}

async fn a_run_that_has_ended_books_calls_but_takes_no_cells(database: &Database) -> Result<()> {
    let mut db = database.begin().await?;
    for (state, cells) in [(State::Stopped, 1), (State::Cancelled, 0), (State::Completed, 0)] {
        let root = add_root(&mut db).await?;
        db.set_state(root, state, None).await?;
        db.record(root, vec![call(root, 1, "late")], vec![cell(0, Grade::Correct)]).await?;
        let run = db.run(root).await?;
        assert_eq!((run.usage().calls, run.counts.done()), (1, cells), "{state}");
    }
    Ok(())
}

async fn a_large_group_is_recorded_whole(database: &Database) -> Result<()> {
    let mut db = database.begin().await?;
    let root = add_root(&mut db).await?;
    let calls = (0..2100).map(|request| call(root, request, "reply")).collect();
    let cells: Vec<_> = (0..2100).map(|position| cell(position, Grade::Correct)).collect();
    db.record(root, calls, cells.clone()).await?;

    let run = db.run(root).await?;
    assert_eq!((run.usage().calls, run.counts.correct), (2100, 2100));
    assert!(
        db.cells(root, span(Part::All, 0, 2100)).await?.iter().flat_map(RowCells::iter).eq(&cells)
    );
    Ok(())
}
