//! Real servers, each on a free loopback port in a folder of its own.
//!
//! A server and its folder go when the handle is dropped or the process ends, however it ends.

#![allow(clippy::expect_used, clippy::panic)]

mod frozen;
mod installation;
mod kubernetes;
mod pgbouncer;
mod postgres;
mod prometheus;
mod rabbitmq;
mod redis;
mod sandbox;

pub use self::{
    frozen::Frozen,
    kubernetes::ApiServer,
    pgbouncer::PgBouncer,
    postgres::Postgres,
    prometheus::Prometheus,
    rabbitmq::RabbitMq,
    redis::Redis,
    sandbox::{Identity, free_port},
};
