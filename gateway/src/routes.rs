//! The routes that a gateway knows, and how it keeps up with their changes.
//!
//! Requests read a snapshot, and hold on to their route until they end. So a change is one swap, and
//! requests in flight finish on the version that they began with. A route is swapped only once its
//! versions are loaded. The version that a rollback would bring is kept loaded too.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use axum::http::{HeaderMap, header::AUTHORIZATION};
use futures::{StreamExt, stream::FuturesUnordered};
use lathe_domain::{
    access::{Principal, Project, Right, Role},
    id::VersionId,
    route::{
        Deployment,
        record::RequestId,
        table::{Entry, Table},
    },
};
use lathe_llm::{Client, limiter::RedisLimiter};
use lathe_proto::{
    caller::{Caller, pause},
    retry, v1,
    work::{RELEASE, decode},
};
use lathe_telemetry::metrics::METRICS;
use tokio::sync::{Semaphore, watch};
use tonic::Status;

use crate::{
    lane::{Loaded, Runner},
    spending::Spending,
    wire::Refusal,
};

/// A route or token that was made a moment ago is waited for so long, so that a script can use it at once.
const NEWS: Duration = Duration::from_millis(500);
const SHARE_SPENDING: Duration = Duration::from_millis(100);

type Key = (Project, VersionId);

pub struct Routes {
    coordinator: Caller,
    client: Client,
    redis: Option<Arc<RedisLimiter>>,
    requires_tokens: bool,
    snapshot: watch::Sender<Snapshot>,
}

#[derive(Default)]
struct Snapshot {
    routes: BTreeMap<Project, BTreeMap<String, Arc<Served>>>,
    tokens: Option<BTreeMap<String, Principal>>,
    has_table: bool,
    /// It has at some time had every route loaded.
    is_complete: bool,
}

pub struct Served {
    pub entry: Entry,
    pub tag: [u8; 4],
    pub production: Runner,
    pub canary: Option<Runner>,
    pub spending: Arc<Spending>,
    /// Room for a shadow's calls, which must leave the callers half of a limit that they share.
    pub shadows: Arc<Semaphore>,
}

impl Routes {
    pub fn new(
        coordinator: Caller,
        client: Client,
        redis: Option<Arc<RedisLimiter>>,
        requires_tokens: bool,
    ) -> Self {
        Self { coordinator, client, redis, requires_tokens, snapshot: watch::Sender::default() }
    }

    pub fn are_known(&self) -> bool {
        self.snapshot.borrow().is_complete
    }

    pub async fn admit(&self, headers: &HeaderMap) -> Result<Principal, Refusal> {
        let given = headers.get(AUTHORIZATION).and_then(|it| it.to_str().ok()?.split_once(' '));
        let hash = given
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
            .map(|(_, token)| lathe_vault::hash(token.trim()));
        let caller = self.look_for(|snapshot| match &snapshot.tokens {
            Some(tokens) => tokens.get(hash.as_ref()?).cloned(),
            None => (snapshot.has_table && !self.requires_tokens)
                .then(|| Principal::built_in("local", Role::Admin)),
        });
        match caller.await {
            Some(caller) if caller.may(Right::Call) => Ok(caller),
            Some(_) => Err(Refusal::forbidden()),
            None if self.snapshot.borrow().has_table => Err(Refusal::bad_token()),
            None => Err(Refusal::unavailable("this gateway has yet to hear from a coordinator")),
        }
    }

    pub async fn named(&self, project: &Project, name: &str) -> Option<Arc<Served>> {
        self.look_for(|snapshot| snapshot.routes.get(project)?.get(name).cloned()).await
    }

    pub async fn of_request(&self, project: &Project, id: RequestId) -> Option<Arc<Served>> {
        self.look_for(|snapshot| {
            snapshot.routes.get(project)?.values().find(|it| id.has_tag(it.tag)).cloned()
        })
        .await
    }

    pub fn of_project(&self, project: &Project) -> Vec<Arc<Served>> {
        self.snapshot
            .borrow()
            .routes
            .get(project)
            .into_iter()
            .flat_map(BTreeMap::values)
            .cloned()
            .collect()
    }

    async fn look_for<T>(&self, find: impl Fn(&Snapshot) -> Option<T>) -> Option<T> {
        if let Some(found) = find(&self.snapshot.borrow()) {
            return Some(found);
        }
        let mut changes = self.snapshot.subscribe();
        let snapshot = tokio::time::timeout(NEWS, changes.wait_for(|it| find(it).is_some())).await;
        find(&*snapshot.ok()?.ok()?)
    }

    pub async fn follow(&self) {
        let (sender, mut tables) = watch::channel(Table::default());
        let (mut loaded, mut asked, mut loading) =
            (HashMap::new(), HashSet::new(), FuturesUnordered::new());
        let install = async {
            loop {
                tokio::select! {
                    _ = tables.changed() => {}
                    Some((key, version)) = loading.next() => {
                        asked.remove(&key);
                        loaded.extend(Option::map(version, |it| (key, it)));
                    }
                }
                let table = tables.borrow_and_update().clone();
                let wanted = HashSet::<_>::from_iter(table.routes.iter().flat_map(versions));
                loaded.retain(|key, _| wanted.contains(key));
                let new = wanted
                    .into_iter()
                    .filter(|key| !loaded.contains_key(key) && asked.insert(key.clone()));
                loading.extend(new.map(|key| self.load(key)));
                self.install(table, &loaded);
            }
        };
        tokio::join!(self.listen(&sender), install);
    }

    async fn listen(&self, tables: &watch::Sender<Table>) {
        let mut has_warned = false;
        loop {
            let listen = async {
                let mut stream = retry!(
                    self.coordinator,
                    gateway.watch_routes,
                    v1::WatchRoutesRequest { release: RELEASE.into() }
                )
                .await?;
                while let Some(response) = stream.message().await? {
                    tables.send_replace(
                        decode("table", &response.table)
                            .map_err(|it| Status::internal(it.to_string()))?,
                    );
                    METRICS.routes_current.set(1);
                    has_warned = false;
                }
                Ok::<_, Status>(())
            };
            if let Err(status) = listen.await
                && !std::mem::replace(&mut has_warned, true)
            {
                tracing::warn!("serving the routes as they last were: {}", status.message());
            }
            METRICS.routes_current.set(0);
            pause().await;
        }
    }

    async fn load(&self, key: Key) -> (Key, Option<Arc<Loaded>>) {
        let request = v1::FetchVersionRequest { project: key.0.to_string(), id: key.1.to_string() };
        let load = async {
            let response = retry!(self.coordinator, gateway.fetch_version, request)
                .await
                .map_err(|it| it.message().to_owned())?;
            let build = move || {
                decode("bundle", &response.bundle).map(Loaded::new).map_err(|it| it.to_string())
            };
            tokio::task::spawn_blocking(build).await.map_err(|it| it.to_string())?
        };
        let loaded: Result<_, String> = load.await;
        if let Err(cause) = &loaded {
            tracing::warn!(version = %key.1, "cannot load a route's version, and will try again: {cause}");
            tokio::time::sleep(Duration::from_secs(5)).await;
        }
        (key, loaded.ok().map(Arc::new))
    }

    fn install(&self, table: Table, loaded: &HashMap<Key, Arc<Loaded>>) {
        let mut new = Snapshot {
            tokens: table.tokens,
            has_table: true,
            is_complete: true,
            ..Snapshot::default()
        };
        for entry in table.routes {
            let (project, name) = (entry.project.clone(), entry.route.name.clone());
            let old = self
                .snapshot
                .borrow()
                .routes
                .get(&project)
                .and_then(|routes| routes.get(&name).cloned());
            // The old versions serve until the new ones are loaded, unless the route is to answer nobody.
            let may_go_on = !entry.route.is_stopped && entry.refusal.is_none();
            let served = self.serve(entry, old.as_deref(), loaded).map(Arc::new);
            new.is_complete &= served.is_some();
            let served = served.or(old.filter(|_| may_go_on));
            new.routes.entry(project).or_default().extend(served.map(|it| (name, it)));
        }
        new.is_complete |= self.are_known();
        self.snapshot.send_replace(new);
    }

    fn serve(
        &self,
        entry: Entry,
        old: Option<&Served>,
        loaded: &HashMap<Key, Arc<Loaded>>,
    ) -> Option<Served> {
        let (project, route) = (&entry.project, &entry.route);
        let runner = |deployment: &Deployment, is_live| {
            Some(Runner::new(
                &self.client,
                deployment,
                loaded.get(&(project.clone(), deployment.version))?.clone(),
                is_live,
            ))
        };
        let canary = match &route.canary {
            Some(canary) => Some(runner(&canary.deployment, !canary.is_shadow)?),
            None => None,
        };
        let room = route
            .canary
            .as_ref()
            .map_or(0, |it| it.deployment.model.settings.limits.concurrency.div_ceil(2));
        let shadows =
            old.filter(|old| old.entry.route.canary == route.canary).map(|old| old.shadows.clone());
        let spending = old
            .map_or_else(|| Spending::new(project, &route.name).into(), |old| old.spending.clone());
        spending.learn(entry.spent);
        Some(Served {
            tag: RequestId::tag_of(project, &route.name),
            production: runner(&route.production, true)?,
            shadows: shadows.unwrap_or_else(|| Semaphore::new(room as usize).into()),
            canary,
            spending,
            entry,
        })
    }

    pub async fn share_spending(&self) {
        let Some(redis) = &self.redis else { return };
        loop {
            tokio::time::sleep(SHARE_SPENDING).await;
            let all = Vec::from_iter(
                self.snapshot.borrow().routes.values().flat_map(BTreeMap::values).cloned(),
            );
            let capped = all.iter().filter(|it| it.entry.route.settings.daily_cap.is_some());
            futures::future::join_all(capped.map(|it| it.spending.share(redis))).await;
        }
    }
}

fn versions(Entry { project, route, .. }: &Entry) -> impl Iterator<Item = Key> {
    route.lanes().map(|(_, it)| it).chain(&route.earlier).map(|it| (project.clone(), it.version))
}
