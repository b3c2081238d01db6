//! Changing routes, keeping their logs, and judging their canaries as labels arrive.

use std::collections::BTreeMap;

use lathe_domain::{
    route::{
        Change, Route,
        label::{Label, Source},
        record::{DAY_MS, Record},
        table::{Item, Logged},
        trial::{Finding, Observation, Trial},
    },
    text::count,
};
use lathe_store::{Db, EndedTrial, Topic};

use super::Engine;
use crate::error::{Error, Result};

const LABELS_A_COMMIT: u32 = 256;
/// A gateway that has been cut off for longer has dropped its records.
const STRAY_AFTER_DAYS: i64 = 7;

pub async fn find(db: &mut Db, name: &str) -> Result<(Route, Trial)> {
    db.route(name)
        .await?
        .ok_or_else(|| Error::NotFound { what: "route", id: lathe_domain::text::clip(name, 64) })
}

/// The caller has its turn at the route.
pub async fn change(
    tx: &mut Db,
    (old, trial): (Route, Trial),
    change: Change,
    reason: &str,
    request: Option<String>,
) -> Result<Route> {
    let (new, action) =
        old.clone().changed(change).map_err(|why| Error::Precondition(why.into()))?;
    let goes_on = |salt| new.canary.as_ref().is_some_and(|it| it.salt == salt);
    let ended = old.canary.filter(|it| !goes_on(it.salt));
    let ended = ended.map(|it| EndedTrial {
        canary: it.deployment.version,
        production: old.production.version,
        trial,
    });
    tx.change_route(&new, action, reason, ended, request).await?;
    Ok(new)
}

impl Engine {
    pub async fn log_requests(&self, items: Vec<Logged>) -> Result<()> {
        let mut routes = BTreeMap::<_, Vec<_>>::new();
        items
            .into_iter()
            .for_each(|it| routes.entry((it.project, it.route)).or_default().push(it.item));
        for ((project, name), items) in routes {
            let mut tx = self.store.within(project, None).begin().await?;
            tx.take_turn_at_route(&name).await?;
            let Some((route, _)) = tx.route(&name).await? else { continue };
            let mut records = Vec::new();
            for item in items {
                match item {
                    // The gateway may not have heard of the setting yet.
                    Item::Request(record) if route.settings.keep_text_days == Some(0) => {
                        records.push(Record { text: None, ..*record })
                    }
                    Item::Request(record) => records.push(*record),
                    Item::Feedback(label, actor) => {
                        tx.add_label(Topic::Route(&name), &label, &actor).await?
                    }
                }
            }
            tx.log_requests(&name, records).await?;
            tx.commit().await?;
        }
        self.wakers.trials.notify_one();
        Ok(())
    }

    /// A label and its record may come in either order, and through different coordinators.
    pub(super) async fn judge_canaries(&self) -> Result<()> {
        let due = self.store.read().await?.routes_with_news().await?;
        for (project, name) in due {
            let mut tx = self.store.within(project, None).begin().await?;
            tx.take_turn_at_route(&name).await?;
            let news = tx.take_news(&name, LABELS_A_COMMIT).await?;
            if let Some(found) = tx.route(&name).await? {
                judge(&mut tx, found, news).await?;
            }
            tx.commit().await?;
            self.wakers.trials.notify_one();
        }
        Ok(())
    }

    pub async fn expire_texts(&self) -> Result<()> {
        let mut db = self.store.read().await?;
        let (now, routes) = (db.now().await?, db.routes().await?);
        drop(db);
        for (project, route) in routes {
            let mut tx = self.store.within(project, None).begin().await?;
            tx.take_turn_at_route(&route.name).await?;
            tx.delete_stray_labels(now - STRAY_AFTER_DAYS * DAY_MS).await?;
            if let Some(days) = route.settings.keep_text_days {
                tx.expire_text(&route.name, now - i64::from(days) * DAY_MS).await?;
            }
            tx.commit().await?;
        }
        Ok(())
    }
}

async fn judge(
    tx: &mut Db,
    (route, mut trial): (Route, Trial),
    news: Vec<(Label, Record)>,
) -> Result<()> {
    let Some(canary) = route.canary.clone() else { return Ok(()) };
    let scorings = [
        tx.version(route.production.version).await?.measured_scoring(),
        tx.version(canary.deployment.version).await?.measured_scoring(),
    ];
    // A request that was chosen for its answers would tilt the test.
    for (label, record) in news.into_iter().filter(|(label, _)| label.source != Source::Disputed) {
        if let Some(draw) = record.draw.filter(|draw| draw.salt == canary.salt)
            && let Some(observation) = Observation::of(&record, &draw, &label.judged, &scorings)
            && tx.hear_caller(&route.name, draw.place).await?
        {
            trial.add(observation);
        }
    }
    tx.set_trial(&route.name, &trial).await?;
    if let Some(finding) = trial.finding.filter(|_| canary.is_automatic) {
        let reason = format!("It was proved {finding} by {}.", count(trial.labels, "label"));
        let step = if finding == Finding::Better { Change::Promote } else { Change::Rollback };
        change(tx, (route, trial), step, &reason, None).await?;
    }
    Ok(())
}
