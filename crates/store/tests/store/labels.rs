//! Labels of a route's requests.

use lathe_domain::route::{
    label::{Judged, Label, Source},
    record::{DAY_MS, Record, RequestId},
};
use lathe_store::{Result, Topic};
use uuid::Uuid;

use crate::database::Database;

on_both!(an_old_label_is_a_stray_only_if_its_request_never_came);

async fn an_old_label_is_a_stray_only_if_its_request_never_came(database: &Database) -> Result<()> {
    let (route, mut tx) = (Topic::Route("support"), database.begin().await?);
    let [answered, stray] = [(); 2].map(|()| Label {
        id: Uuid::new_v4(),
        subject: Uuid::new_v4(),
        judged: Judged::Score(1.0),
        source: Source::Feedback,
        row: None,
    });
    for label in [&answered, &stray] {
        tx.add_label(route, label, "caller").await?;
    }
    let (id, time) = (RequestId(answered.subject), tx.now().await?);
    let record = Record { id, time, user: None, draw: None, answers: Vec::new(), text: None };
    tx.log_requests("support", vec![record]).await?;

    tx.delete_stray_labels(time - DAY_MS).await?;
    assert_eq!(tx.labels(route).await?.len(), 2);
    tx.delete_stray_labels(time + DAY_MS).await?;
    assert_eq!(tx.labels(route).await?, [answered]);
    Ok(())
}
