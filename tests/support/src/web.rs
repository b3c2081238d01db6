//! HTTP, with full control of the headers.

use std::sync::Arc;

use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    net::TcpStream,
};
use tokio_rustls::{
    TlsConnector,
    rustls::{
        ClientConfig, RootCertStore,
        crypto::aws_lc_rs,
        pki_types::{CertificateDer, pem::PemObject},
    },
};

/// The status and the whole response of a port on loopback, if it answers. It is reached with TLS
/// if an `authority` is given, in PEM form.
pub async fn exchange(port: u16, authority: Option<&str>, request: &str) -> Option<(u16, String)> {
    let stream = TcpStream::connect(("127.0.0.1", port)).await.ok()?;
    let Some(authority) = authority else { return exchange_on(stream, request).await };
    let mut roots = RootCertStore::empty();
    roots.add(CertificateDer::from_pem_slice(authority.as_bytes()).ok()?).ok()?;
    let config = ClientConfig::builder_with_provider(aws_lc_rs::default_provider().into());
    let config = config.with_safe_default_protocol_versions().ok()?.with_root_certificates(roots);
    let connector = TlsConnector::from(Arc::new(config.with_no_client_auth()));
    exchange_on(connector.connect("127.0.0.1".try_into().ok()?, stream).await.ok()?, request).await
}

async fn exchange_on(
    mut stream: impl AsyncRead + AsyncWrite + Unpin,
    request: &str,
) -> Option<(u16, String)> {
    stream.write_all(request.as_bytes()).await.ok()?;
    let mut response = String::new();
    stream.read_to_string(&mut response).await.ok()?;
    Some((response.split(' ').nth(1)?.parse().ok()?, response))
}

/// Sends a request such as `GET /`, and returns the status and the whole response.
pub async fn send(address: &str, request: &str, headers: &[&str], body: &str) -> (u16, String) {
    let stream = TcpStream::connect(address).await.expect("to connect");
    let headers: String = headers.iter().map(|header| format!("{header}\r\n")).collect();
    let length = body.len();
    let request = format!("{request} HTTP/1.0\r\n{headers}Content-Length: {length}\r\n\r\n{body}");
    exchange_on(stream, &request).await.expect("a response")
}

/// What a page says, without its markup, style or script.
pub fn words(page: &str) -> String {
    let main = page.split_once("<main").and_then(|(_, rest)| rest.split_once("</main>"));
    let texts = main.expect("a page").0.split('<').filter_map(|it| Some(it.split_once('>')?.1));
    texts.flat_map(str::split_whitespace).collect::<Vec<_>>().join(" ")
}

#[track_caller]
pub fn assert_says(page: &str, phrases: &[&str]) {
    let words = words(page);
    for phrase in phrases {
        assert!(words.contains(phrase), "no {phrase:?} in {words}");
    }
}
