//! A connection to the broker, and the queues that it expects to find there.
//!
//! On RabbitMQ 3.10, a queue that was declared just before a crash may not recover. Deleting it is
//! the remedy, since it is declared again.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use lapin::{
    Channel, Connection, ConnectionProperties, DefaultConnectionBuilder,
    options::QueueDeclareOptions,
    tcp::OwnedTLSConfig,
    types::{AMQPValue, FieldTable, ShortString},
    uri::AMQPUri,
};
use lathe_domain::ticket::TaskKind;

use crate::Unavailable;

pub const DEAD_LETTERS: &str = "lathe.dead-letters";
const MAX_DEAD_LETTERS: i64 = 1000;
const MAX_DEAD_LETTER_BYTES: i64 = 16 << 20;
/// Stated because the default is none on RabbitMQ 3 and a mere 20 on 4.
const MAX_DELIVERIES: i64 = 1000;

const TIMEOUT: Duration = Duration::from_secs(5);
const HEARTBEAT_SECS: u16 = 10;

#[derive(Clone)]
pub struct Broker {
    pub uri: AMQPUri,
    /// Authorities to trust beside the system's.
    pub ca_pem: Option<String>,
}

/// Closes when it, and every clone of its channel, has been dropped.
pub struct Session {
    pub connection: Connection,
    pub channel: Channel,
}

impl Session {
    /// `role` names the connection in the broker's own listings.
    pub async fn open(Broker { mut uri, ca_pem }: Broker, role: &str) -> Result<Self, Unavailable> {
        uri.query.heartbeat.get_or_insert(HEARTBEAT_SECS);
        uri.query.connection_timeout.get_or_insert(TIMEOUT.as_millis() as u64);
        let properties =
            ConnectionProperties::default().with_connection_name(format!("lathe {role}").into());
        let builder = DefaultConnectionBuilder::new()?.with_uri(uri).with_properties(properties);
        let tls = OwnedTLSConfig { identity: None, cert_chain: ca_pem };
        let connection = builder.with_tls_config(tls).connect().await?;
        let session = Self { channel: connection.create_channel().await?, connection };
        session.declare_queues().await?;
        Ok(session)
    }

    /// A broker refuses to declare an existing queue differently, so new arguments need new names.
    pub async fn declare_queues(&self) -> Result<(), Unavailable> {
        let bounded = [
            ("x-max-length", MAX_DEAD_LETTERS.into()),
            ("x-max-length-bytes", MAX_DEAD_LETTER_BYTES.into()),
        ];
        self.declare(DEAD_LETTERS.into(), &bounded).await?;

        let dead_lettering = [
            ("x-dead-letter-exchange", text("")),
            ("x-dead-letter-routing-key", text(DEAD_LETTERS)),
            ("x-delivery-limit", MAX_DELIVERIES.into()),
        ];
        for &kind in TaskKind::ALL {
            self.declare(queue_of(kind), &dead_lettering).await?;
        }
        Ok(())
    }

    async fn declare(
        &self,
        queue: ShortString,
        arguments: &[(&str, AMQPValue)],
    ) -> Result<(), Unavailable> {
        let mut table = FieldTable::default();
        table.insert("x-queue-type".into(), text("quorum"));
        for (name, value) in arguments {
            table.insert((*name).into(), value.clone());
        }
        self.channel.queue_declare(queue, QueueDeclareOptions::durable(), table).await?;
        Ok(())
    }
}

pub fn queue_of(kind: TaskKind) -> ShortString {
    format!("lathe.{kind}").into()
}

fn text(text: &str) -> AMQPValue {
    AMQPValue::LongString(text.into())
}

/// Gives up on a broker that does not answer.
pub async fn in_time<T>(
    request: impl Future<Output = Result<T, Unavailable>>,
) -> Result<T, Unavailable> {
    let silent = |_| Unavailable(format!("RabbitMQ did not answer within {TIMEOUT:?}"));
    tokio::time::timeout(TIMEOUT, request).await.map_err(silent)?
}

/// The growing waits between attempts to reach the broker.
pub struct BackOff(ExponentialBackoff);

impl BackOff {
    const FIRST: Duration = Duration::from_millis(100);
    /// Before jitter, which at most doubles it.
    const LONGEST: Duration = Duration::from_secs(1);

    pub fn new() -> Self {
        let waits = ExponentialBuilder::new().with_min_delay(Self::FIRST);
        Self(waits.with_max_delay(Self::LONGEST).without_max_times().with_jitter().build())
    }

    pub fn next_wait(&mut self) -> Duration {
        self.0.next().unwrap_or(Self::LONGEST)
    }
}
