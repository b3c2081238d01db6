//! The options of `lathe serve`, `coordinator`, `worker` and `gateway`.

use std::net::SocketAddr;

use lathe_domain::ticket::TaskKind;

use super::{guard::Guard, tls::Tls};

#[derive(clap::Args)]
pub struct Listening {
    /// The address of the gRPC control plane
    #[arg(long, env = "LATHE_LISTEN", default_value = "127.0.0.1:7600", value_name = "ADDRESS")]
    pub listen: SocketAddr,
    /// The address of the pages, any routes, /metrics, /healthz and /readyz [default: the port after --listen's, if it is free]
    #[arg(long, env = "LATHE_HTTP", value_name = "ADDRESS")]
    pub http: Option<SocketAddr>,
    /// With no tokens, let in other accounts and machines, although they can then do anything
    #[arg(long, env = "LATHE_TRUST_NETWORK", value_parser = clap::builder::FalseyValueParser::new())]
    pub trust_network: bool,
}

#[derive(clap::Args)]
pub struct Draining {
    /// On SIGTERM, how long calls in flight may take before they are handed back
    #[arg(long, env = "LATHE_DRAIN_SECONDS", default_value_t = 25, value_name = "N")]
    pub drain_seconds: u32,
}

#[derive(clap::Args)]
pub struct Serve {
    #[command(flatten)]
    pub listening: Listening,
    #[command(flatten)]
    pub draining: Draining,
    #[command(flatten)]
    pub guard: Guard,
}

#[derive(clap::Args)]
pub struct Coordinator {
    /// PostgreSQL, as postgres://USER:PASSWORD@HOST/DATABASE
    #[arg(long, env = "LATHE_DATABASE_URL", hide_env_values = true, value_name = "URL")]
    pub database_url: String,
    /// RabbitMQ, as amqp://USER:PASSWORD@HOST/VHOST
    #[arg(long, env = "LATHE_AMQP_URL", hide_env_values = true, value_name = "URL")]
    pub amqp_url: String,
    #[command(flatten)]
    pub listening: Listening,
    #[command(flatten)]
    pub guard: Guard,
}

#[derive(clap::Args)]
pub struct Worker {
    /// RabbitMQ, as amqp://USER:PASSWORD@HOST/VHOST
    #[arg(long, env = "LATHE_AMQP_URL", hide_env_values = true, value_name = "URL")]
    pub amqp_url: String,
    /// Redis, as redis://HOST
    #[arg(long, env = "LATHE_REDIS_URL", hide_env_values = true, value_name = "URL")]
    pub redis_url: String,
    /// The kinds of task to serve, with commas between: analyze, generate, experiment [default: all]
    #[arg(long, env = "LATHE_TASK_KINDS", value_delimiter = ',', value_name = "KINDS")]
    pub task_kinds: Vec<TaskKind>,
    /// The address of /metrics, /healthz and /readyz [default: a free port on loopback]
    #[arg(long, env = "LATHE_HTTP", value_name = "ADDRESS")]
    pub http: Option<SocketAddr>,
    #[command(flatten)]
    pub draining: Draining,
}

#[derive(clap::Args)]
pub struct Gateway {
    /// Redis, as redis://HOST
    #[arg(long, env = "LATHE_REDIS_URL", hide_env_values = true, value_name = "URL")]
    pub redis_url: String,
    /// The address of the routes, /metrics, /healthz and /readyz [default: 127.0.0.1:7602, if it is free]
    #[arg(long, env = "LATHE_HTTP", value_name = "ADDRESS")]
    pub http: Option<SocketAddr>,
    /// With no tokens, let in other accounts and machines, although they can then call every route
    #[arg(long, env = "LATHE_TRUST_NETWORK", value_parser = clap::builder::FalseyValueParser::new())]
    pub trust_network: bool,
    /// On SIGTERM, how long it goes on serving while it reports that it is not ready
    #[arg(long, env = "LATHE_NOTICE_SECONDS", default_value_t = 5, value_name = "N")]
    pub notice_seconds: u32,
    #[command(flatten)]
    pub draining: Draining,
    #[command(flatten)]
    pub tls: Tls,
}
