//! Versions and their series.

use futures::future::try_join_all;
use lathe_domain::{
    prompt::{Prompt, template::Template},
    version::{Notes, Version},
};
use lathe_store::{NumberedVersion, Result};

use crate::{database::Database, fixtures::AWKWARD};

on_both!(
    a_version_comes_back_exactly_and_is_frozen_once,
    each_series_is_numbered_and_paged_on_its_own,
    versions_frozen_together_get_a_number_each,
);

fn version(series: &str, variant: u32) -> Version {
    let prompt = Prompt::plain(Template(format!("{AWKWARD} {variant}")));
    Version::first(series, prompt, Default::default(), Notes::default())
}

fn numbers(versions: Vec<NumberedVersion>) -> Vec<u32> {
    versions.into_iter().map(|it| it.number).collect()
}

async fn a_version_comes_back_exactly_and_is_frozen_once(database: &Database) -> Result<()> {
    let (mut db, version) = (database.begin().await?, version("a", 1));
    db.freeze(&version).await?;
    let notes = Notes { change_summary: "later".into(), ..Notes::default() };
    db.freeze(&Version { notes, ..version.clone() }).await?;

    assert_eq!(db.version(version.id).await?, version);
    let prefix = version.id.to_string()[..6].to_uppercase();
    assert_eq!(db.find_versions(&prefix).await?, [NumberedVersion { number: 1, version }]);
    assert_eq!(db.find_versions("%").await?, []);
    Ok(())
}

async fn each_series_is_numbered_and_paged_on_its_own(database: &Database) -> Result<()> {
    let mut db = database.begin().await?;
    for (series, variant) in [("b", 1), ("a", 1), ("b", 2), ("c", 1), ("b", 3)] {
        db.freeze(&version(series, variant)).await?;
    }
    assert_eq!(numbers(db.series("b", None, 2).await?), [3, 2]);
    assert_eq!(numbers(db.series("b", Some(2), 2).await?), [1]);
    assert_eq!(db.series("b", None, 1).await?[0].version, version("b", 3));
    assert_eq!(db.all_series("", 2).await?, [("a".into(), 1), ("b".into(), 3)]);
    assert_eq!(db.all_series("b", 2).await?, [("c".into(), 1)]);
    Ok(())
}

async fn versions_frozen_together_get_a_number_each(database: &Database) -> Result<()> {
    let freeze = async |variant| {
        let mut tx = database.begin().await?;
        tx.freeze(&version("a", variant)).await?;
        tx.commit().await
    };
    try_join_all((0..6).map(freeze)).await?;
    assert_eq!(numbers(database.begin().await?.series("a", None, 9).await?), [6, 5, 4, 3, 2, 1]);
    Ok(())
}
