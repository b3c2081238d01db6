//! A relay on loopback before a service, which keeps all that is sent to it.

use std::sync::{Arc, Mutex};

use tokio::{
    io::{self, AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
};
use url::Url;

pub struct Tap {
    /// The service's, with the relay's port.
    pub url: String,
    heard: Arc<Mutex<Vec<u8>>>,
}

impl Tap {
    pub async fn before(url: &str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.expect("a port");
        let mut url = Url::parse(url).expect("a URL");
        let (port, heard) = (url.port().expect("a port"), Arc::<Mutex<_>>::default());
        url.set_port(Some(listener.local_addr().expect("an address").port())).expect("a host");
        let tap = Self { url: url.into(), heard: heard.clone() };
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(relay(client, port, heard.clone()));
            }
        });
        tap
    }

    pub fn heard(&self) -> String {
        String::from_utf8_lossy(&self.heard.lock().expect("no panic")).into()
    }
}

async fn relay(mut client: TcpStream, port: u16, heard: Arc<Mutex<Vec<u8>>>) -> io::Result<()> {
    let mut service = TcpStream::connect(("127.0.0.1", port)).await?;
    let ((mut from_client, mut to_client), (mut from_service, mut to_service)) =
        (client.split(), service.split());
    let inward = async {
        let mut bytes = Vec::new();
        while from_client.read_buf(&mut bytes).await? > 0 {
            to_service.write_all(&bytes).await?;
            heard.lock().expect("no panic").append(&mut bytes);
        }
        Ok(())
    };
    tokio::select! {
        ended = inward => ended,
        ended = io::copy(&mut from_service, &mut to_client) => ended.map(drop),
    }
}
