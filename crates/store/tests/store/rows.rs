//! Datasets, and the splits over them.

use futures::future::try_join_all;
use lathe_domain::{
    dataset::{
        Dataset, Intake, Row,
        split::{Member, Part},
    },
    id::SplitId,
};
use lathe_store::{Db, Placed, Result};
use lathe_workflows::{
    design::survey::{Answers, Split},
    job::Data,
};
use serde_json::json;
use uuid::Uuid;

use crate::{
    database::Database,
    fixtures::{AWKWARD, data, span},
};

on_both!(
    rows_come_back_exactly_and_in_pages,
    a_dataset_exists_only_once_it_is_whole,
    the_same_rows_uploaded_together_are_kept_once,
    an_abandoned_upload_is_swept_away,
    a_split_places_rows_from_each_of_its_files,
    a_large_split_keeps_its_order_and_is_saved_once,
    a_page_ends_with_the_row_that_fills_it,
    looks_follow_the_rows_into_another_split,
);

fn row(file: &str, number: u32) -> Row {
    serde_json::from_value(json!({"text": AWKWARD, "file": file, "a_number": number})).unwrap()
}

fn file(name: &str, rows: u32) -> (Dataset, Vec<String>) {
    let mut intake = Intake::default();
    let rows = (1..=rows).map(|number| intake.push(row(name, number)).unwrap()).collect();
    (intake.finish(), rows)
}

async fn upload(db: &mut Db, name: &str, rows: u32) -> Result<Dataset> {
    let (dataset, rows) = file(name, rows);
    let mut upload = db.start_upload().await?;
    for batch in rows.chunks(301) {
        db.append_rows(&mut upload, batch.to_vec()).await?;
    }
    db.finish_upload(upload, &dataset).await.map(|()| dataset)
}

fn split(id: u128, members: impl IntoIterator<Item = Member>) -> Split {
    let labels = Answers::default().labels(&Default::default());
    let members = members.into_iter().collect();
    Split { seen: vec![], id: SplitId(Uuid::from_u128(id)), members, labels, warnings: vec![] }
}

/// Its group needs all 64 bits.
fn member(part: Part, row: u32) -> Member {
    Member { part, ..Member::new(u64::MAX - u64::from(row), 0, Part::Train, row) }
}

async fn rows_come_back_exactly_and_in_pages(database: &Database) -> Result<()> {
    let mut db = database.begin().await?;
    let dataset = upload(&mut db, "main", 700).await?;
    assert_eq!(db.dataset(dataset.id).await?.as_ref(), Some(&dataset));

    let page = db.dataset_rows(dataset.id, 300..302).await?;
    assert_eq!(page, [(301, row("main", 301)), (302, row("main", 302))]);
    assert!(page[0].1.keys().eq(["text", "file", "a_number"]));
    assert_eq!(db.dataset_rows(dataset.id, 0..1000).await?.len(), 700);
    assert_eq!(db.dataset_rows(dataset.id, 700..710).await?, []);
    Ok(())
}

async fn a_dataset_exists_only_once_it_is_whole(database: &Database) -> Result<()> {
    let mut db = database.begin().await?;
    let (dataset, rows) = file("main", 3);
    let mut partial = db.start_upload().await?;
    db.append_rows(&mut partial, rows.clone()).await?;
    assert_eq!(db.dataset(dataset.id).await?, None);

    db.discard_upload(partial).await?;
    assert!(db.append_rows(&mut partial, rows).await.is_err());
    let other = upload(&mut db, "other", 1).await?;
    assert_eq!(db.dataset_rows(other.id, 0..10).await?, [(1, row("other", 1))]);
    Ok(())
}

async fn the_same_rows_uploaded_together_are_kept_once(database: &Database) -> Result<()> {
    let send = async |_| {
        let mut tx = database.begin().await?;
        let dataset = upload(&mut tx, "main", 5).await?;
        tx.commit().await.map(|()| dataset)
    };
    let datasets = try_join_all((0..4).map(send)).await?;
    assert_eq!(database.begin().await?.dataset_rows(datasets[0].id, 0..100).await?.len(), 5);
    Ok(())
}

async fn an_abandoned_upload_is_swept_away(database: &Database) -> Result<()> {
    let mut tx = database.begin().await?;
    let whole = upload(&mut tx, "whole", 2).await?;
    let mut abandoned = tx.start_upload().await?;
    tx.commit().await?;
    database.execute("UPDATE datasets SET touched_at = 0").await?;

    let mut db = database.begin().await?;
    let mut next = db.start_upload().await?;
    assert!(db.append_rows(&mut abandoned, file("late", 1).1).await.is_err());
    db.append_rows(&mut next, file("next", 1).1).await?;
    assert_eq!(db.dataset_rows(whole.id, 0..10).await?.len(), 2);
    Ok(())
}

async fn a_split_places_rows_from_each_of_its_files(database: &Database) -> Result<()> {
    let mut db = database.begin().await?;
    let (main, test) = (upload(&mut db, "main", 3).await?, upload(&mut db, "test", 2).await?);
    let members = [
        member(Part::Train, 3),
        member(Part::Train, 1),
        member(Part::Selection, 2),
        Member { file: Part::Test, ..member(Part::Test, 2) },
    ];
    db.save_split(&split(0, members), &Data { test: Some(test.id), ..data(main.id) }).await?;

    let placed = |position, number, row| Placed {
        position,
        number,
        group: member(Part::All, number).group,
        row,
    };
    let train = [placed(0, 3, row("main", 3)), placed(1, 1, row("main", 1))];
    assert_eq!(db.placed(span(Part::Train, 0, 2), true).await?, train);
    assert_eq!(db.placed(span(Part::Train, 1, 2), false).await?, [placed(1, 1, Row::new())]);
    assert_eq!(db.placed(span(Part::Selection, 0, 9), true).await?, [placed(0, 2, row("main", 2))]);
    assert_eq!(db.placed(span(Part::Test, 0, 9), true).await?, [placed(0, 2, row("test", 2))]);
    Ok(())
}

async fn a_large_split_keeps_its_order_and_is_saved_once(database: &Database) -> Result<()> {
    let mut db = database.begin().await?;
    let data = data(upload(&mut db, "main", 1100).await?.id);
    let split = split(0, (1..=1100).rev().map(|row| member(Part::All, row)));
    db.save_split(&split, &data).await?;
    db.save_split(&split, &data).await?;

    let pages = [span(Part::All, 0, 1024), span(Part::All, 1024, 1100)];
    assert_eq!(db.pages(span(Part::All, 0, 1100)).await?, pages);
    assert_eq!(db.dataset_pages(data.main.unwrap(), 6..1100).await?, [6..1030, 1030..1100]);
    let placed = db.placed(span(Part::All, 0, 5000), false).await?;
    assert!(placed.iter().map(|it| (it.position, it.number)).eq((0..).zip((1..=1100).rev())));
    Ok(())
}

async fn a_page_ends_with_the_row_that_fills_it(database: &Database) -> Result<()> {
    let mut db = database.begin().await?;
    let id = upload(&mut db, &"x".repeat(400_000), 25).await?.id;
    db.save_split(&split(0, (1..=25).map(|row| member(Part::All, row))), &data(id)).await?;

    assert_eq!(db.dataset_pages(id, 0..25).await?, [0..11, 11..22, 22..25]);
    let pages = [span(Part::All, 3, 14), span(Part::All, 14, 25)];
    assert_eq!(db.pages(span(Part::All, 3, 25)).await?, pages);
    Ok(())
}

async fn looks_follow_the_rows_into_another_split(database: &Database) -> Result<()> {
    let mut db = database.begin().await?;
    let data = data(upload(&mut db, "main", 20).await?.id);
    let mut look = async |id, rows: [u32; 5]| {
        let split = split(id, rows.map(|row| member(Part::Test, row)));
        db.save_split(&split, &data).await?;
        db.look(split.span(Part::Test).unwrap()).await
    };
    assert_eq!(look(1, [1, 1, 1, 2, 3]).await?, 1, "duplicates are one row");
    assert_eq!(look(1, [1, 1, 1, 2, 3]).await?, 2);
    assert_eq!(look(2, [1, 2, 3, 4, 5]).await?, 3, "most of them are the same");
    assert_eq!(look(3, [1, 6, 7, 8, 9]).await?, 1, "most of them are new");
    Ok(())
}
