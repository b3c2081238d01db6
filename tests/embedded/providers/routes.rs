//! The way to a provider: proxies, private authorities, redirects and connections that stall.

use std::{sync::Arc, time::Duration};

use lathe_tests::{
    project::Job,
    provider::{Provider, Response},
    services::free_port,
    tickets,
};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, copy_bidirectional},
    net::{TcpListener, TcpStream},
};
use tokio_rustls::{
    TlsAcceptor,
    rustls::{ServerConfig, crypto::aws_lc_rs, pki_types::PrivatePkcs8KeyDer},
};

use super::{assert_stopped, assert_usual_score, scene};
use crate::scene::Scene;

/// Hands each connection to `handle`, and returns the port.
async fn serve<F: Future<Output: Send> + Send + 'static>(
    handle: impl Fn(TcpStream) -> F + Send + 'static,
) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = listener.local_addr().unwrap().port();
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            tokio::spawn(handle(stream));
        }
    });
    port
}

fn impatient(job: Job) -> Job {
    job.with("model.timeout_seconds", 1).with("model.retries", 0)
}

#[tokio::test]
async fn a_redirect_is_not_followed() {
    let elsewhere = Provider::start(tickets::models).await;
    let location = elsewhere.url() + "/chat/completions";
    let scene =
        scene(move |_| Response::raw(307, "").header("location", &location), |job| job).await;
    assert_stopped(scene.run("eval --json").await.says("redirect"), "configuration", 0);
    assert_eq!(elsewhere.calls(), 0);
}

#[tokio::test]
async fn a_server_that_stalls_or_drips_times_out() {
    let scene = scene(tickets::models, impatient).await;
    scene.provider.hold_after(0);
    assert_stopped(scene.run("eval --json").await.says("no reply within 1 s"), "outage", 0);

    let dripping = serve(|mut stream| async move {
        let mut bytes = &b"HTTP/1.1 200 OK\r\ncontent-length: 100000\r\n\r\n"[..];
        // Reading first keeps the reply from arriving before the request has gone.
        stream.read_u8().await.ok();
        while stream.write_all(std::mem::replace(&mut bytes, b"\n")).await.is_ok() {
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    });
    let command = format!("eval --json --set model.base_url=http://127.0.0.1:{}", dripping.await);
    assert_stopped(scene.run(&command).await.says("no reply within 1 s"), "outage", 0);
}

#[tokio::test]
async fn calls_go_through_the_jobs_proxy_and_loopback_skips_the_environments() {
    let mut scene = scene(tickets::models, |job| job).await;
    let (proxy, closed) =
        (scene.provider.url().replace("/v1", ""), format!("127.0.0.1:{}", free_port()));
    let command = format!("eval --set model.base_url=http://{closed} --set model.proxy={proxy}");
    assert_usual_score(&scene.json(&command).await);
    assert_eq!(scene.provider.requests()[0].uri.authority().unwrap().as_str(), closed);

    scene.project.set_env("HTTP_PROXY", format!("http://{closed}"));
    assert_usual_score(&scene.json("eval").await);
}

/// Puts TLS in front of the scene's provider, and writes its certificate to `ca.pem`. Returns the
/// port. It offers HTTP/2 first, which the provider behind it does not speak.
async fn behind_tls(scene: &Scene) -> u16 {
    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    scene.write("ca.pem", identity.cert.pem());
    let key = PrivatePkcs8KeyDer::from(identity.signing_key.serialize_der());
    let mut config = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![identity.cert.der().clone()], key.into())
        .unwrap();
    config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
    let acceptor = TlsAcceptor::from(Arc::new(config));
    let behind = scene.provider.url().replace("http://", "").replace("/v1", "");
    serve(move |stream| {
        let (acceptor, behind) = (acceptor.clone(), behind.clone());
        async move {
            let mut secured = acceptor.accept(stream).await?;
            assert_eq!(secured.get_ref().1.alpn_protocol(), Some(&b"http/1.1"[..]));
            copy_bidirectional(&mut secured, &mut TcpStream::connect(behind).await?).await
        }
    })
    .await
}

#[tokio::test]
async fn a_private_authority_is_trusted_only_when_it_is_named() {
    let scene = scene(tickets::models, |job| job.with("model.retries", 0)).await;
    let command =
        format!("eval --set model.base_url=https://127.0.0.1:{}", behind_tls(&scene).await);
    assert_stopped(scene.run(&format!("{command} --json")).await.says("certificate"), "outage", 0);
    assert_usual_score(&scene.json(&format!("{command} --set model.ca_file=ca.pem")).await);
}

/// Over HTTP/2 they would share one connection, on which servers allow about 100 at a time.
#[tokio::test]
async fn every_call_in_flight_reaches_a_server_that_offers_http2() {
    let wide = |job: Job| job.with("model.concurrency", 150).with("model.ca_file", "ca.pem");
    let scene = scene(tickets::models, wide).await;
    scene.write_rows(tickets::FILE, tickets::rows(200));
    scene.provider.hold_after(0);
    let url = format!("https://127.0.0.1:{}", behind_tls(&scene).await);
    let eval = scene.spawn(&format!("eval --set model.base_url={url}"));
    scene.provider.wait_for(|traffic| traffic.held == 150).await;
    scene.provider.release();
    eval.finish().await.exits(0);
}
