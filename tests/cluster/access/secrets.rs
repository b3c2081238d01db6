//! A planted key, and the tokens, are nowhere that anyone can read.

use lathe_tests::{
    cluster::Urls,
    provider::Response,
    services::{Postgres, Redis},
    tap::Tap,
    tickets,
};

use super::{ADMIN_TOKEN, KEY, MASTER_KEY, Server, WORKER_TOKEN};
use crate::id;

#[tokio::test]
async fn no_log_output_error_metric_or_dump_holds_a_key_or_a_token() {
    let redis = Redis::start().await;
    let direct = Urls::shared(&redis).await;
    // Neither service keeps what passes through it, so it is read on the way.
    let (amqp, limits) = (Tap::before(&direct.amqp).await, Tap::before(&direct.redis).await);
    let urls = Urls { amqp: amqp.url.clone(), redis: limits.url.clone(), ..direct };
    let mut server = Server::unstarted(Some((urls.clone(), redis))).await;
    server.home.set_env("LATHE_LOG", "debug,lathe=trace");
    let server = server.started("").await;
    server.team("red").await;
    let token = server.token("red", "bob", "editor").await;
    let bob = server.user(&token);

    // Providers quote the key that they refuse.
    let quoting = |status| Response::error(status, &format!("Incorrect API key: {KEY}"));
    server.provider.answer_with(move |it| match it.number {
        1 => quoting(400),
        2 => Response::text(format!("You called with {KEY}.")).reasoning(KEY.into()),
        3..10 => tickets::models(it),
        _ => quoting(401),
    });
    let stopped = bob.run("eval --json").await.exits(4).says("Incorrect API key: [key]");
    let run = id(&stopped.json()).to_owned();
    assert!(server.provider.requests()[0].header("authorization").unwrap().contains(KEY));

    let dump = Postgres::shared().await.tool("pg_dump", &[&urls.database]).await;
    assert!(dump.contains("Incorrect API key") && dump.contains("sealed_key"));
    let mut places = vec![("the run", stopped.to_string()), ("the dump", dump)];
    for command in
        ["show", "history", "export --format jsonl", "export --format csv", "export --format calls"]
    {
        places.push((command, bob.run(&format!("{command} {run}")).await.exits(0).to_string()));
    }
    for command in ["model list", "token list", "model set small --key-env KEY --rpm 0"] {
        let output = server.home.run(&format!("{command} --project red --json")).await;
        places.push((command, output.to_string()));
    }
    let pasted = server.home.run(&format!("model set small --key-env {KEY}")).await.exits(2);
    places.push(("a refusal", pasted.to_string()));
    places.push(("help", server.home.run("serve --help").await.to_string()));
    places.push(("the metrics", server.get("/metrics", None).await.unwrap().1));
    bob.run(&format!("report {run} --out report.html")).await.exits(0);
    places.push(("the report", bob.read("report.html")));
    let (_, page) = server.get(&format!("/runs/{run}"), Some(&token)).await.unwrap();
    assert!(page.contains("You called with [key]."), "{page}");
    places.extend([("the page", page), ("RabbitMQ", amqp.heard()), ("Redis", limits.heard())]);
    assert!(amqp.heard().contains("lathe") && limits.heard().contains("lathe"));
    places.push(("the logs", server.logs()));

    for secret in [KEY, MASTER_KEY, ADMIN_TOKEN, WORKER_TOKEN, &token] {
        // A dump spells bytes in hex.
        let hex: String = secret.bytes().map(|byte| format!("{byte:02x}")).collect();
        for (place, text) in &places {
            assert!(!text.contains(secret) && !text.contains(&hex), "{secret} is in {place}");
        }
    }
}
