//! A throw-away Redis.

use std::{io, net::Ipv4Addr};

use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::TcpStream,
};

use super::{
    frozen::Frozen,
    installation::Installation,
    sandbox::{Identity, Sandbox, Server, free_port},
};
use crate::wait::eventually;

/// Starts in milliseconds, so every test can have its own.
pub struct Redis {
    server: Option<Server>,
    sandbox: Sandbox,
    installation: Installation,
    port: u16,
    /// A further port, with its certificate and key.
    tls: Option<(u16, [String; 2])>,
    /// The port on which it talks to the other nodes, if it is one of a cluster.
    bus: Option<u16>,
}

impl Redis {
    pub async fn start() -> Self {
        Self::start_with(None).await
    }

    /// With an identity, its [URL](Self::url) is of a port that speaks only TLS.
    pub async fn start_with(identity: Option<&Identity>) -> Self {
        Self::launch(identity, None).await
    }

    /// The two nodes of a Redis Cluster, each with half of the slots.
    pub async fn cluster() -> [Self; 2] {
        let nodes = [
            Self::launch(None, Some(free_port())).await,
            Self::launch(None, Some(free_port())).await,
        ];
        let meet =
            format!("CLUSTER MEET 127.0.0.1 {} {}", nodes[0].port, nodes[0].bus.expect("a bus"));
        nodes[0].order("CLUSTER ADDSLOTSRANGE 0 8191").await;
        nodes[1].order("CLUSTER ADDSLOTSRANGE 8192 16383").await;
        nodes[1].order(&meet).await;
        for node in &nodes {
            let is_up = async || {
                node.ask("GET any").await.ok().filter(|answer| !answer.contains("CLUSTERDOWN"))
            };
            eventually("the cluster", is_up).await;
        }
        nodes
    }

    async fn launch(identity: Option<&Identity>, bus: Option<u16>) -> Self {
        let sandbox = Sandbox::new("redis");
        let mut redis = Self {
            server: None,
            installation: Installation::of("redis-server"),
            tls: identity.map(|it| (free_port(), sandbox.install(it))),
            sandbox,
            port: free_port(),
            bus,
        };
        redis.restart().await;
        redis
    }

    pub fn url(&self) -> String {
        match &self.tls {
            Some((port, _)) => format!("rediss://127.0.0.1:{port}"),
            None => format!("redis://127.0.0.1:{}", self.port),
        }
    }

    /// Forgets every key and script.
    pub async fn flush(&self) {
        self.order("FLUSHALL").await;
        self.order("SCRIPT FLUSH").await;
    }

    /// Gives a command that must be answered with OK.
    pub async fn order(&self, command: &str) {
        assert_eq!(self.ask(command).await.expect("an answer from Redis"), "+OK");
    }

    pub fn process(&self) -> u32 {
        self.server.as_ref().expect("a server that runs").process()
    }

    /// Stops without saving.
    pub async fn kill(&mut self) {
        Frozen::with_descendants(self.process()).kill();
        self.stop().await;
    }

    /// Saves the data and stops.
    pub async fn stop(&mut self) {
        if let Some(server) = self.server.take() {
            server.stop().await;
        }
    }

    /// Stops if need be, and starts on the same port and data.
    pub async fn restart(&mut self) {
        self.stop().await;
        let mut redis = self.installation.command("redis-server");
        redis.args(["--bind", "127.0.0.1", "--port", &self.port.to_string()]);
        if let Some((port, [certificate, key])) = &self.tls {
            redis.args(["--tls-port", &port.to_string(), "--tls-auth-clients", "no"]);
            redis.args(["--tls-cert-file", certificate, "--tls-key-file", key]);
        }
        if let Some(bus) = self.bus {
            redis.args(["--cluster-enabled", "yes", "--cluster-port", &bus.to_string()]);
        }
        let ready = || async { self.ask("PING").await.is_ok_and(|answer| answer == "+PONG") };
        self.server = Some(self.sandbox.serve(redis, "TERM", ready).await);
    }

    async fn ask(&self, command: &str) -> io::Result<String> {
        let mut stream = TcpStream::connect((Ipv4Addr::LOCALHOST, self.port)).await?;
        stream.write_all(format!("{command}\r\n").as_bytes()).await?;
        Ok(BufReader::new(stream).lines().next_line().await?.unwrap_or_default())
    }
}
