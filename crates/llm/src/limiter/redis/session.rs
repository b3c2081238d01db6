//! One worker's connections to Redis, and whether they work.

use std::{convert::Infallible, sync::Arc, time::Duration};

use deadpool_redis::{Manager, Pool};
use futures::StreamExt;
use redis::{
    AsyncConnectionConfig, Client, FromRedisValue, Msg, Script, ScriptInvocation, TlsCertificates,
    aio::PubSub, cluster::ClusterClient, cluster_async::ClusterConnection,
};
use tokio::{
    sync::{OnceCell, watch},
    time::{Instant, interval, sleep, timeout},
};
use uuid::Uuid;

use super::{
    RedisError,
    report::{Reply, Report},
};
use crate::limiter::{
    dispatcher::{Dispatchers, Feedback},
    line::Line,
};

/// The version keeps builds apart that would misread each other's state.
const BUCKETS: &str = "lathe:limiter:v1:bucket:";
const COUNTS: &str = "lathe:limiter:v1:count:";
const CHANNELS: &str = "lathe:limiter:v1:worker:";

const TIMEOUT: Duration = Duration::from_secs(2);
const RECONNECT: Duration = Duration::from_millis(500);
const PING: Duration = Duration::from_secs(5);
/// A bucket keeps a connection while it is in use. They are opened as needed.
const MAX_CONNECTIONS: usize = 1024;

pub struct Session {
    pub lease: Duration,
    worker: Uuid,
    client: Client,
    pool: Pool,
    /// `None` for a URL that no cluster can have, such as that of a socket.
    cluster_client: Option<ClusterClient>,
    /// Set once the server has turned out to be a node of a Redis Cluster. Messages still come
    /// through that node, since a cluster passes each to all of its nodes.
    cluster: OnceCell<ClusterConnection>,
    script: Script,
    away: watch::Sender<bool>,
}

pub enum Connection {
    Single(deadpool_redis::Connection),
    Cluster(ClusterConnection),
}

impl Session {
    pub fn new(url: &str, ca_pem: Option<&str>, lease: Duration) -> Result<Self, RedisError> {
        // A report must not be repeated, so the cluster's client makes no second attempt.
        let cluster_client = ClusterClient::builder([url]).retries(0);
        let (client, cluster_client) = match ca_pem.filter(|_| url.starts_with("rediss://")) {
            Some(pem) => {
                let trusted = TlsCertificates { client_tls: None, root_cert: Some(pem.into()) };
                (Client::build_with_tls(url, trusted.clone()), cluster_client.certs(trusted))
            }
            None => (Client::open(url), cluster_client),
        };
        let client = client.map_err(RedisError::malformed_url)?;
        // Every request has one timeout, that of `in_time`.
        let config =
            AsyncConnectionConfig::new().set_connection_timeout(None).set_response_timeout(None);
        let manager = Manager::new_with_config(client.get_connection_info().clone(), config)
            .map_err(RedisError::malformed_url)?;
        let pool = Pool::builder(manager).max_size(MAX_CONNECTIONS).build();
        Ok(Self {
            lease,
            worker: Uuid::new_v4(),
            client,
            pool: pool.map_err(RedisError::unavailable)?,
            cluster_client: cluster_client.build().ok(),
            cluster: OnceCell::new(),
            script: Script::new(include_str!("admit.lua")),
            away: watch::Sender::new(false),
        })
    }

    pub async fn connection(&self) -> Result<Connection, RedisError> {
        match self.cluster.get() {
            Some(cluster) => Ok(Connection::Cluster(cluster.clone())),
            None => in_time(self.pool.get()).await.map(Connection::Single),
        }
    }

    /// Must not be repeated after a failure: the script may have run, and counted the feedback.
    pub async fn report(
        &self,
        connection: &mut Connection,
        bucket: Uuid,
        line: &Line,
        feedback: &[Feedback],
    ) -> Result<Reply, RedisError> {
        let report = Report::new(self.worker, self.lease, line, feedback);
        let report = serde_json::to_string(&report).map_err(RedisError::unavailable)?;
        let mut script = self.script.key(format!("{BUCKETS}{bucket}"));
        script.arg(report).arg(CHANNELS).arg(bucket.to_string());
        self.invoke(connection, &script).await
    }

    /// Adds to a count that lasts two days, and returns it. A count that is new begins at `start`.
    pub async fn add(&self, count: Uuid, start: u64, amount: u64) -> Result<u64, RedisError> {
        let script = Script::new(
            "redis.call('SET', KEYS[1], ARGV[1], 'NX', 'EX', 172800)
             return redis.call('INCRBY', KEYS[1], ARGV[2])",
        );
        let mut script = script.key(format!("{COUNTS}{count}"));
        self.invoke(&mut self.connection().await?, script.arg(start).arg(amount)).await
    }

    async fn invoke<T: FromRedisValue>(
        &self,
        connection: &mut Connection,
        script: &ScriptInvocation<'_>,
    ) -> Result<T, RedisError> {
        in_time(async {
            let single = match connection {
                Connection::Single(single) => script.invoke_async(single).await,
                Connection::Cluster(cluster) => return script.invoke_async(cluster).await,
            };
            match (single, &self.cluster_client) {
                // Another node has the key, and this one has not run the script.
                (Err(error), Some(client)) if error.redirect_node().is_some() => {
                    let connect = || client.get_async_connection();
                    let mut cluster = self.cluster.get_or_try_init(connect).await?.clone();
                    *connection = Connection::Cluster(cluster.clone());
                    script.invoke_async(&mut cluster).await
                }
                (result, _) => result,
            }
        })
        .await
    }

    /// Does all that a worker needs to, and returns the subscription to its turns. The script runs
    /// on a bucket of no one's, since a full or read-only Redis would still answer a ping.
    pub async fn check(&self) -> Result<PubSub, RedisError> {
        let mut turns = in_time(self.client.get_async_pubsub()).await?;
        let subscribed = turns.subscribe(format!("{CHANNELS}{}", self.worker));
        let explain = |error: redis::RedisError| match error.code() {
            Some("NOPERM") => format!("{error}; give lathe's Redis user the channels &lathe:*"),
            _ => error.to_string(),
        };
        in_time(async { subscribed.await.map_err(explain) }).await?;
        self.report(&mut self.connection().await?, Uuid::max(), &Line::default(), &[]).await?;
        Ok(turns)
    }

    pub fn is_away(&self) -> bool {
        *self.away.borrow()
    }

    pub fn mark_away(&self, error: &RedisError) {
        if !self.away.send_replace(true) {
            tracing::warn!(%error, "keeping to a local share of each limit until Redis is back");
        }
    }

    /// Wakes a dispatcher when another worker finds that it is its turn, and all of them when
    /// Redis goes or comes.
    pub async fn listen(self: Arc<Self>, dispatchers: Arc<Dispatchers>) {
        loop {
            let Err(error) = self.listen_until_lost(&dispatchers).await;
            self.mark_away(&error);
            dispatchers.wake_all();
            sleep(RECONNECT).await;
        }
    }

    async fn listen_until_lost(&self, dispatchers: &Dispatchers) -> Result<Infallible, RedisError> {
        let (mut requests, mut messages) = self.check().await?.split();
        if self.away.send_replace(false) {
            tracing::info!("Redis is back, and limits are shared again");
        }
        dispatchers.wake_all();

        let lost = || RedisError::unavailable("the connection was lost");
        let (mut away, mut ping) = (self.away.subscribe(), interval(PING));
        loop {
            tokio::select! {
                message = messages.next() => {
                    if let Some((bucket, wait)) = parse_turn(&message.ok_or_else(lost)?) {
                        dispatchers.wake(bucket, Instant::now() + wait);
                    }
                }
                _ = ping.tick() => in_time(requests.ping::<()>()).await?,
                () = async { drop(away.wait_for(|&away| away).await) } => return Err(lost()),
            }
        }
    }
}

fn parse_turn(message: &Msg) -> Option<(Uuid, Duration)> {
    let (bucket, micros) = str::from_utf8(message.get_payload_bytes()).ok()?.split_once(' ')?;
    Some((bucket.parse().ok()?, Duration::from_micros(micros.parse().ok()?)))
}

async fn in_time<T, E: ToString>(
    request: impl Future<Output = Result<T, E>>,
) -> Result<T, RedisError> {
    let silent = |_| RedisError::unavailable(format!("no answer within {TIMEOUT:?}"));
    timeout(TIMEOUT, request).await.map_err(silent)?.map_err(RedisError::unavailable)
}
