//! A stretch of network on loopback, which can be cut or stalled.

use std::{net::Ipv4Addr, pin::pin};

use tokio::{
    io::copy_bidirectional,
    net::{TcpListener, TcpStream},
    sync::watch,
    task::JoinHandle,
};

const HOST: &str = "127.0.0.1:";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Flow {
    Open,
    /// Nothing passes, and neither side is told.
    Stalled,
    /// Every connection is closed, and so is each new one.
    Cut,
}

pub struct Proxy {
    /// The URL that it stands before, with its own port.
    pub url: String,
    flow: watch::Sender<Flow>,
    server: JoinHandle<()>,
}

impl Proxy {
    pub async fn before(url: &str) -> Self {
        let (head, rest) = url.split_once(HOST).expect("a URL on loopback");
        let (port, tail) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        let port = port.parse().expect("a port");
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.expect("a free port");
        let url = format!("{head}{}{tail}", listener.local_addr().expect("an address"));
        let (flow, flows) = watch::channel(Flow::Open);
        let server = tokio::spawn(async move {
            loop {
                if let Ok((near, _)) = listener.accept().await {
                    tokio::spawn(carry(near, port, flows.clone()));
                }
            }
        });
        Self { url, flow, server }
    }

    pub fn set(&self, flow: Flow) {
        self.flow.send_replace(flow);
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.server.abort();
    }
}

async fn carry(mut near: TcpStream, port: u16, mut flows: watch::Receiver<Flow>) {
    let mut copying = pin!(async {
        let mut far = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await?;
        near.set_nodelay(true).and(far.set_nodelay(true))?;
        copy_bidirectional(&mut near, &mut far).await
    });
    loop {
        let flow = *flows.borrow_and_update();
        tokio::select! {
            _ = &mut copying, if flow == Flow::Open => return,
            Ok(()) = flows.changed(), if flow != Flow::Cut => {}
            else => return,
        }
    }
}
