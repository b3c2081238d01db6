//! What two projects do not share, and who is known to have done what.

use lathe_proto::v1;
use lathe_tests::{cluster::Urls, project::Project};
use serde_json::{Value, json};

use super::{ADMIN_TOKEN, Server};
use crate::{id, lathe};

async fn the_same_job_is_another_run_in_each_project(server: Server) {
    let (red, blue) = (server.team("red").await, server.team("blue").await);
    let first = red.json("run").await;
    let calls = server.provider.calls();
    let (run, best) = (id(&first), first["best"]["version"].as_str().unwrap());
    blue.run(&format!("show {}", &run[..8])).await.exits(2).says("there is no run");
    blue.write(
        "theirs.toml",
        server.job().without("prompt").with("prompt.version", best).to_string(),
    );
    blue.run("eval theirs.toml").await.exits(2).says("there is no version");

    let second = blue.json("run").await;
    assert_ne!(id(&second), run);
    assert_eq!(server.provider.calls(), 2 * calls);
    assert_eq!([&second["usage"], &second["test"]["looks"]], [&first["usage"], &json!(1)]);
    assert_eq!(id(&red.json("run").await), run);
    assert_eq!(red.json("run --fresh").await["test"]["looks"], 2);
    assert_eq!(blue.json("list").await.as_array().unwrap().len(), 1);
}

#[tokio::test]
async fn projects_share_no_run_version_reply_or_look_on_sqlite() {
    the_same_job_is_another_run_in_each_project(Server::single().await).await;
}

#[tokio::test]
async fn projects_share_no_run_version_reply_or_look_on_postgres() {
    the_same_job_is_another_run_in_each_project(Server::clustered().await).await;
}

#[tokio::test]
async fn a_dataset_and_a_request_id_mean_nothing_in_another_project() {
    let server = Server::single().await;
    let (red, blue) = (server.team("red").await, server.team("blue").await);
    red.json("eval").await;
    let dataset = id(&red.json("dataset list").await[0]).into();
    let source = Some(v1::prompt_spec::Source::Text("{{text}}".into()));
    let job = v1::Job {
        name: "again".into(),
        dataset: Some(v1::DatasetSpec { id: dataset, ..Default::default() }),
        prompt: Some(v1::PromptSpec { source, ..Default::default() }),
        model: Some(v1::Model { registered: Some("small".into()), ..Default::default() }),
        ..Default::default()
    };
    let (kind, request_id) = (v1::Kind::Experiment.into(), "one".into());
    let request = v1::CreateRunRequest { kind, job: Some(job), request_id, fresh: false };
    let [reds, blues] =
        [server.token("red", "api", "editor").await, server.token("blue", "api", "editor").await];
    let create =
        async |token| server.transport(Some(token)).control().create_run(request.clone()).await;

    assert!(create(&reds).await.unwrap().into_inner().created);
    assert!(create(&blues).await.unwrap_err().message().contains("there is no dataset"));
    blue.json("eval").await;
    assert!(create(&blues).await.unwrap().into_inner().created);
}

#[tokio::test]
async fn the_history_names_who_asked_and_a_revoked_token_ends_even_a_watch() {
    let server = Server::single().await;
    let ann = server.team("red").await;
    let bob = server.user(&server.token("red", "bob", "editor").await);
    let eval = server.caught(&ann, 4).await;
    let run = id(&bob.json("list").await[0]).to_owned();
    server.home.json("token revoke ann --project red").await;
    for command in ["stop", "resume --detach", "cancel"] {
        bob.json(&format!("{command} {run}")).await;
    }
    eval.finish().await.exits(2).says("unknown or revoked");

    let history = bob.json(&format!("history {run}")).await;
    let deed = |it: &Value| json!([it["actor"], it["detail"].as_str().unwrap().split(' ').next()]);
    assert_eq!(
        Value::from_iter(history.as_array().unwrap().iter().map(deed)),
        json!([["ann", "tickets"], ["bob", "stopped"], ["bob", "running"], ["bob", "cancelled"]])
    );
    let again = server.home.run("token create ann --role viewer --project red").await;
    again.exits(2).says("choose another name");
    server.home.run("token create w --role worker --project red").await.exits(2).says("default");
}

#[tokio::test]
async fn a_worker_whose_token_is_revoked_leaves() {
    let mut server = Server::clustered().await;
    server.nodes.pop().unwrap().kill().await;
    let (red, token) = (server.team("red").await, server.token("default", "w", "worker").await);
    let Urls { amqp, redis, .. } = &server.cluster.as_ref().unwrap().0;
    let worker =
        server.home.spawn(&format!("worker --amqp-url {amqp} --redis-url {redis} --token {token}"));
    red.json("eval").await;
    server.home.json("token revoke w").await;
    red.json("eval --fresh --detach").await;
    worker.finish().await.exits(2).says("unknown or revoked");
}

#[tokio::test]
async fn a_server_that_would_be_open_by_mistake_does_not_start() {
    let mut folder = Project::new(lathe());
    folder.run("token create ann --role viewer").await.exits(2).says("LATHE_ADMIN_TOKEN");
    folder.set_env("LATHE_WORKER_TOKEN", ADMIN_TOKEN);
    for (token, refusal) in
        [(None, "anyone may do"), (Some(""), "32 or more"), (Some(ADMIN_TOKEN), "must differ")]
    {
        token.iter().for_each(|token| folder.set_env("LATHE_ADMIN_TOKEN", token));
        folder.run("serve --listen 127.0.0.1:0").await.exits(2).says(refusal);
    }
}
