//! A port that a role listens on: its connections, their TLS, and whose they are.

use std::{
    io,
    net::{Ipv4Addr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use axum::Router;
use hyper_util::{
    rt::{TokioExecutor, TokioIo, TokioTimer},
    server::{
        conn::auto::Builder,
        graceful::{GracefulShutdown, Watcher},
    },
    service::TowerToHyperService,
};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::{TlsAcceptor, rustls::ServerConfig};
use tokio_util::either::Either;

use super::owner::is_owners;
use crate::failure::{Failure, Result};

pub const NOT_THE_OWNER: &str = "this server has no tokens, so it answers only the account that \
                                 started it; to share one, start it with LATHE_ADMIN_TOKEN set";
const HANDSHAKE: Duration = Duration::from_secs(10);
const PING: Duration = Duration::from_secs(30);

pub struct Port {
    listener: TcpListener,
    pub address: SocketAddr,
    protocol: Protocol,
    tls: Option<TlsAcceptor>,
}

#[derive(Clone, Copy)]
pub enum Protocol {
    Grpc,
    Http,
}

/// What a port answers.
#[derive(Clone)]
pub struct Routes {
    pub usual: Router,
    /// If set, only the owner gets the usual routes, and other accounts get these.
    pub for_others: Option<Router>,
}

impl Port {
    pub async fn grpc(address: SocketAddr) -> Result<Self> {
        Self::bind("--listen", address, Protocol::Grpc).await
    }

    /// The given address, else `usual_port` on loopback, else any free port there.
    pub async fn http(given: Option<SocketAddr>, usual_port: u16) -> Result<Self> {
        let on_loopback = |port| SocketAddr::from((Ipv4Addr::LOCALHOST, port));
        let bind = |address| Self::bind("--http", address, Protocol::Http);
        match (bind(given.unwrap_or(on_loopback(usual_port))).await, given) {
            (Err(_), None) => bind(on_loopback(0)).await,
            (bound, _) => bound,
        }
    }

    async fn bind(flag: &str, address: SocketAddr, protocol: Protocol) -> Result<Self> {
        let unusable = |error| {
            Failure::other(format!(
                "cannot listen on {address}: {error}; give another address in {flag}"
            ))
        };
        let listener = TcpListener::bind(address).await.map_err(unusable)?;
        Ok(Self {
            address: listener.local_addr().map_err(unusable)?,
            listener,
            protocol,
            tls: None,
        })
    }

    pub fn with_tls(self, config: Option<ServerConfig>) -> Self {
        let name = match self.protocol {
            Protocol::Grpc => "h2",
            Protocol::Http => "http/1.1",
        };
        let acceptor = |mut config: ServerConfig| {
            config.alpn_protocols = vec![name.into()];
            Arc::new(config).into()
        };
        Self { tls: config.map(acceptor), ..self }
    }

    pub fn url(&self) -> String {
        format!("{}://{}", if self.tls.is_some() { "https" } else { "http" }, self.address)
    }

    /// Returns once `leaving` has resolved, and the requests under way have been answered.
    pub async fn serve(self, routes: Routes, leaving: impl Future<Output = ()>) {
        let open = GracefulShutdown::new();
        let accept = async {
            loop {
                let Ok((stream, _)) = self.listener.accept().await else {
                    // The process may have run out of files, which others' ends will free.
                    tokio::time::sleep(Duration::from_millis(100)).await;
                    continue;
                };
                let (tls, routes) = (self.tls.clone(), routes.clone());
                tokio::spawn(converse(stream, self.protocol, tls, routes, open.watcher()));
            }
        };
        tokio::select! {
            () = leaving => {}
            () = accept => {}
        }
        drop(self.listener);
        open.shutdown().await;
    }
}

/// Refuses to listen where that would be unsafe. Returns whether only the owner's account is to be answered.
pub fn check_exposure(
    addresses: impl IntoIterator<Item = SocketAddr>,
    has_tokens: bool,
    trusts_network: bool,
    may_carry_tokens: bool,
) -> Result<bool> {
    let is_owners_alone = !has_tokens && !trusts_network;
    match addresses.into_iter().find(|address| !address.ip().is_loopback()) {
        Some(address) if is_owners_alone => Err(Failure::input(format!(
            "with no tokens, whoever can reach {address} could read every run and use the \
                 workers' keys; set LATHE_ADMIN_TOKEN, listen on loopback, or give --trust-network"
        ))),
        Some(address) if has_tokens && !may_carry_tokens => Err(Failure::input(format!(
            "tokens would reach {address} in plain text; give --tls-cert and --tls-key, or \
                 --allow-plaintext if the network is safe"
        ))),
        _ => Ok(is_owners_alone),
    }
}

async fn converse(
    stream: TcpStream,
    protocol: Protocol,
    tls: Option<TlsAcceptor>,
    Routes { usual, for_others }: Routes,
    watcher: Watcher,
) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let router = match for_others {
        Some(others) if !is_owners(stream.local_addr()?, stream.peer_addr()?).await => others,
        _ => usual,
    };
    let stream = match tls {
        Some(tls) => Either::Left(tokio::time::timeout(HANDSHAKE, tls.accept(stream)).await??),
        None => Either::Right(stream),
    };
    let mut builder = Builder::new(TokioExecutor::new());
    builder.http1().timer(TokioTimer::new());
    // A worker has a stream open for each of its tasks.
    builder.http2().timer(TokioTimer::new()).keep_alive_interval(PING).max_concurrent_streams(None);
    // A browser speaks HTTP/2 only with TLS, so no page can reach a plain gRPC port.
    let builder = match protocol {
        Protocol::Grpc => builder.http2_only(),
        Protocol::Http => builder,
    };
    let connection =
        builder.serve_connection(TokioIo::new(stream), TowerToHyperService::new(router));
    watcher.watch(connection).await.map_err(io::Error::other)
}
