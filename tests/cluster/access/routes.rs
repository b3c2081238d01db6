//! Who may call, label and change a route.

use lathe_tests::{caller::Caller, cluster::Node};
use serde_json::json;

use super::{KEY, Server, WORKER_TOKEN};
use crate::id;

#[tokio::test]
async fn a_caller_reaches_its_own_projects_routes_and_nothing_else() {
    let server = Server::clustered().await;
    let (red, _blue) = (server.team("red").await, server.team("blue").await);
    red.json(&format!("deploy {} --route support", id(&red.json("eval").await))).await;
    let redis = server.cluster.as_ref().unwrap().1.url();
    let gateway =
        Node::start(&server.home, &format!("gateway --redis-url {redis} --token {WORKER_TOKEN}"));
    gateway.wait_for("/readyz", 200).await;
    let caller = async |project, name, role| Caller {
        port: gateway.http,
        token: server.token(project, name, role).await,
    };
    let (ours, theirs, viewer) = (
        caller("red", "app", "caller").await,
        caller("blue", "app", "caller").await,
        caller("red", "vi", "viewer").await,
    );

    let reply = ours.until(4, |reply| reply.status == 200).await;
    assert_eq!(
        server.provider.requests().last().unwrap().header("authorization"),
        Some(&*format!("Bearer {KEY}"))
    );
    assert_eq!(ours.correct(&reply, 4).await.status, 200);
    viewer.until(4, |reply| reply.status == 403).await;
    assert_eq!([theirs.ask(4).await.status, theirs.correct(&reply, 4).await.status], [404, 404]);
    assert_eq!(theirs.send("GET /v1/models", "").await.json()["data"], json!([]));
    for token in ["lathe_guess", WORKER_TOKEN] {
        assert_eq!(
            Caller { token: token.into(), ..ours.clone() }.ask(4).await.error(),
            (401, "invalid_api_key".into())
        );
    }
    server.user(&ours.token).run("route export support").await.says("this takes the token of");
    assert_eq!(red.run("route export support").await.json_lines()[0]["labels"][0]["actor"], "app");

    server.home.json("model disable small --project red").await;
    ours.until(4, |reply| reply.status == 503).await;
    server.home.json("token revoke app --project red").await;
    ours.until(4, |reply| reply.status == 401).await;
    assert!(!gateway.process().stderr().contains(KEY));
}

#[tokio::test]
async fn only_the_roles_that_a_route_names_may_change_it() {
    let server = Server::single().await;
    let (editor, admin) =
        (server.team("red").await, server.user(&server.token("red", "boss", "admin").await));
    let deploy = format!("deploy {} --route support", id(&editor.json("eval").await));
    editor.json(&deploy).await;
    admin.json("route set support --deployers admin").await;
    for command in [
        &deploy,
        "route stop support",
        "route rollback support",
        "route set support --deployers editor,admin",
    ] {
        editor.run(command).await.says("may change this route");
    }
    assert_eq!(admin.json("route stop support").await["stopped"], true);
}
