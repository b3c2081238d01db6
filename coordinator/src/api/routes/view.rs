//! Reading routes, their events and their logs.

use lathe_domain::{
    money::dollars,
    route::{
        label::Judged,
        record::{DAY_MS, Record},
    },
};
use lathe_proto::{timestamp, v1};
use lathe_store::{RouteEvent, StoredLabel, Topic};

use crate::{
    api::{
        ProjectApi,
        page::{OF_LARGE_ITEMS, OF_SMALL_ITEMS, Page},
    },
    engine::routes::find,
    error::Result,
};

impl ProjectApi {
    pub(super) async fn route(&self, name: &str) -> Result<v1::Route> {
        let mut db = self.store.read().await?;
        let ((route, trial), day) = (find(&mut db, name).await?, db.now().await? / DAY_MS);
        let mut lanes = Vec::new();
        for (lane, deployment) in Vec::from_iter(route.lanes()) {
            lanes.push(v1::Lane::new(deployment, db.tally(name, lane, deployment.version).await?));
        }
        let (mut lanes, prompt) =
            (lanes.into_iter(), db.version(route.production.version).await?.prompt);
        Ok(v1::Route {
            name: name.into(),
            stopped: route.is_stopped,
            production: lanes.next(),
            canary: lanes.next(),
            trial: route.canary.as_ref().map(|canary| v1::CanaryTrial::new(canary, &trial)),
            settings: Some((&route.settings).into()),
            spent_today_usd: dollars(db.route_cost(name, day).await?),
            variables: prompt.variables().into_iter().map(Into::into).collect(),
        })
    }

    pub(super) async fn routes(&self, it: v1::ListRoutesRequest) -> Result<v1::ListRoutesResponse> {
        let page = Page::<String>::new(it.page_size, &it.page_token, OF_LARGE_ITEMS)?;
        let mut names = Vec::from_iter(
            self.store.read().await?.routes().await?.into_iter().map(|(_, route)| route.name),
        );
        names.sort();
        names.retain(|name| Some(name) > page.after.as_ref());
        names.truncate(page.limit() as usize);
        let mut views = Vec::new();
        for name in names {
            views.push((name.clone(), self.route(&name).await?));
        }
        let (routes, next_page_token) = page.fill(views);
        Ok(v1::ListRoutesResponse { routes, next_page_token })
    }

    pub(super) async fn route_events(
        &self,
        it: v1::ListRouteEventsRequest,
    ) -> Result<v1::ListRouteEventsResponse> {
        let (page, mut db) =
            (Page::new(it.page_size, &it.page_token, OF_SMALL_ITEMS)?, self.store.read().await?);
        find(&mut db, &it.name).await?;
        let view = |RouteEvent { at, actor, action, reason, route, .. }| v1::RouteEvent {
            time: timestamp(at),
            action: action.to_string(),
            production: route.production.version.to_string(),
            canary: route.canary.as_ref().map(|it| it.deployment.version.to_string()),
            share: route.canary.as_ref().map(|it| it.share),
            shadow: route.canary.is_some_and(|it| it.is_shadow),
            stopped: route.is_stopped,
            settings: Some((&route.settings).into()),
            actor,
            reason,
        };
        let found = db.route_events(&it.name, page.after, page.limit()).await?;
        let (events, next_page_token) =
            page.fill(found.into_iter().map(|(seq, event)| (seq, view(event))));
        Ok(v1::ListRouteEventsResponse { events, next_page_token })
    }

    pub(super) async fn requests(
        &self,
        it: v1::ListRequestsRequest,
    ) -> Result<v1::ListRequestsResponse> {
        let (page, mut db) =
            (Page::new(it.page_size, &it.page_token, OF_SMALL_ITEMS)?, self.store.read().await?);
        find(&mut db, &it.name).await?;
        let records = db.route_requests(&it.name, page.after.unwrap_or(0), page.limit()).await?;
        let labels = db
            .labels_of(
                Topic::Route(&it.name),
                &Vec::from_iter(records.iter().map(|(_, it)| it.id.0)),
            )
            .await?;
        let view = |record: &Record| {
            v1::LoggedRequest::new(
                record,
                labels.iter().filter(|it| it.label.subject == record.id.0).map(label).collect(),
            )
        };
        let (requests, next_page_token) =
            page.fill(records.iter().map(|(seq, record)| (*seq, view(record))));
        Ok(v1::ListRequestsResponse { requests, next_page_token })
    }
}

fn label(StoredLabel { at, actor, label }: &StoredLabel) -> v1::Label {
    let (expected, score) = match &label.judged {
        Judged::Expected(expected) => (Some(expected.to_string()), None),
        Judged::Score(score) => (None, Some(*score)),
    };
    v1::Label {
        time: timestamp(*at),
        actor: actor.clone(),
        source: label.source.to_string(),
        expected,
        score,
    }
}
