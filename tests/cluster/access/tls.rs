//! TLS on every connection, to services that speak nothing else.

use lathe_tests::{
    cluster::Urls,
    services::{Identity, Postgres, RabbitMq, Redis, free_port},
    wait::eventually,
};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

use super::{ROWS, Server, WORKER_TOKEN, http};

/// An authority's certificate, and an identity for loopback that it vouches for.
fn certify(name: &str) -> (String, Identity) {
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority.distinguished_name.push(DnType::CommonName, name);
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
    let (leaf, key) = (CertificateParams::new(["127.0.0.1".into()]), KeyPair::generate().unwrap());
    let certificate = leaf.unwrap().signed_by(&key, &authority).unwrap().pem();
    (authority.pem(), Identity { certificate, key: key.serialize_pem() })
}

#[tokio::test]
async fn a_cluster_runs_on_tls_alone_and_believes_only_the_authority_that_it_is_given() {
    let ((authority, identity), (stranger, strangers)) = (certify("ours"), certify("another"));
    let tls = Some(&identity);
    let (postgres, rabbit, redis) =
        tokio::join!(Postgres::start_with(tls), RabbitMq::start_with(tls), Redis::start_with(tls));
    let database = format!("{}?sslmode=verify-full", postgres.url());
    let urls = Urls { database, amqp: rabbit.url(), redis: redis.url() };
    let mut server = Server::unstarted(Some((urls.clone(), redis))).await;
    for (name, pem) in [
        ("ca.pem", &authority),
        ("stranger.pem", &stranger),
        ("tls.crt", &identity.certificate),
        ("tls.key", &identity.key),
        ("stranger.key", &strangers.key),
    ] {
        server.home.write(name, pem);
    }
    let (url, ca_file) = (format!("https://{}", server.address), server.home.path("ca.pem"));
    server.home.set_env("LATHE_SERVER", &url);
    server.home.set_env("LATHE_CA_FILE", ca_file.display());
    server.authority = Some(authority);
    let server = server.started("--tls-cert tls.crt --tls-key tls.key").await;
    assert_eq!(http(server.http, "GET", "/readyz", None).await, None);

    let mut red = server.team("red").await;
    red.set_env("LATHE_SERVER", &url);
    red.set_env("LATHE_CA_FILE", ca_file.display());
    assert_eq!(red.json("eval").await["usage"]["calls"], ROWS);

    // A worker would go on without Redis, so its readiness is what shows that connection.
    let Urls { database, amqp, redis } = &urls;
    let worker = format!("worker --amqp-url {amqp} --redis-url {redis} --token {WORKER_TOKEN}");
    let coordinator = |database: &str| {
        format!("coordinator --listen 127.0.0.1:0 --amqp-url {amqp} --database-url {database}")
    };
    let own_root = format!("{database}&sslrootcert=ca.pem");
    for (role, ca_file, answer) in [
        (&worker, "ca.pem", "200 OK"),
        (&worker, "stranger.pem", "no coordinator answers: invalid peer certificate"),
        (&coordinator(database), "stranger.pem", "database: invalid peer certificate"),
        (&coordinator(&own_root), "stranger.pem", "invalid peer certificate"),
    ] {
        let port = free_port();
        let _node =
            server.home.spawn(&format!("{role} --ca-file {ca_file} --http 127.0.0.1:{port}"));
        let says =
            async || http(port, "GET", "/readyz", None).await.filter(|it| it.1.contains(answer));
        eventually(answer, says).await;
    }

    let mismatched = "serve --listen 127.0.0.1:0 --tls-cert tls.crt --tls-key stranger.key";
    server.home.run(mismatched).await.exits(2).says("a certificate and its key");
}

/// Each is refused for its address, before anything is bound or connected to.
#[tokio::test]
async fn credentials_cross_no_network_in_plain_text_unasked() {
    let server = Server::unstarted(None).await;
    let worker = "worker --amqp-url amqp://127.0.0.1:1";
    let coordinator = "coordinator --database-url postgres://127.0.0.1:1/lathe";
    for (command, remedy) in [
        ("serve --listen 192.0.2.1:7600".into(), "--tls-cert"),
        ("serve --http 192.0.2.1:7601".into(), "--tls-cert"),
        ("list --server http://lathe.invalid:7600".into(), "https://"),
        ("list --server 127.0.0.1:1,lathe.invalid:7600".into(), "https://"),
        (format!("{worker} --redis-url redis://:hunter2@redis.invalid"), "rediss://"),
        (format!("{coordinator} --amqp-url amqp://me:hunter2@mq.invalid"), "amqps://"),
    ] {
        let refusal = server.home.run(&command).await.exits(2).says("in plain text");
        assert!(!refusal.says(remedy).says("--allow-plaintext").stderr.contains("hunter2"));
    }
}
