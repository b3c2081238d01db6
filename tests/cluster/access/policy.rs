//! What a shared server lets a job use, beside registered models.

use lathe_tests::{provider::Provider, tickets};
use serde_json::json;

use super::{KEY, ROWS, Server};

#[tokio::test]
async fn endpoints_variables_proxies_and_commands_are_refused_until_they_are_allowed() {
    let (server, open) = (Server::single().await, Provider::start(tickets::models).await);
    let (red, keyed, url) = (server.team("red").await, server.provider.url(), open.url());
    let plain = tickets::job(&open);
    let command = json!(["/bin/sh", "-c", r#"echo '{"output": "account"}'"#]);
    let agent = plain.clone().without("model").without("optimizer").with("agent.revision", "1");
    let methods = json!([{"strategy": "examples"}, {"name": "own", "command": command}]);
    let judge = json!([{"name": "own", "command": command, "revision": "1"}]);
    let refused = async |verb, job, flag| {
        red.write_job(&job);
        red.run(verb).await.exits(2).says(flag);
    };
    refused("eval", plain.clone(), "--allow-endpoints").await;
    refused("eval", agent.clone().with("agent.url", &*url), "--allow-endpoints").await;
    let optimizer = server.job().without("optimizer").with("optimizer.name", "x");
    refused("run", optimizer.with("optimizer.base_url", &*url), "--allow-endpoints").await;
    refused("eval", agent.clone().with("agent.command", command.clone()), "--allow-commands").await;
    refused("eval", server.job().without("goal").with("judge", judge), "--allow-commands").await;
    let comparison = server.job().with("method", methods).with("search.max_evaluations", 200);
    refused("compare", comparison, "--allow-commands").await;

    let flags = format!("--allow-endpoints {url} --allow-keys KEY={keyed} --allow-commands");
    let server = server.started(&flags).await;
    let with_key = tickets::job(&server.provider).with("model.api_key_env", "KEY");
    refused("eval", plain.clone().with("model.api_key_env", "KEY"), "--allow-keys").await;
    refused("eval", plain.clone().with("model.headers_env.x-key", "KEY"), "--allow-keys").await;
    refused("eval", with_key.clone().with("model.api_key_env", "LATHE_MASTER_KEY"), "--allow-keys")
        .await;
    refused("eval", with_key.clone().with("model.proxy", &*url), "--allow-proxies").await;
    assert_eq!([open.calls(), server.provider.calls()], [0, 0]);

    for job in [plain, with_key, agent.with("agent.command", command)] {
        red.write_job(&job);
        assert_eq!(red.json("eval").await["usage"]["calls"], ROWS);
    }
    assert!(open.requests().iter().all(|it| it.header("authorization").is_none()));
    assert_eq!(
        server.provider.requests()[0].header("authorization"),
        Some(&*format!("Bearer {KEY}"))
    );
}

#[tokio::test]
async fn the_responses_api_is_not_called_beside_an_allowed_chat_url() {
    let server = Server::single().await;
    let (red, url) = (server.team("red").await, server.provider.url());
    let server = server.started(&format!("--allow-endpoints {url}/chat/completions")).await;
    red.write_job(&tickets::job(&server.provider).with("model.name", "gpt-5.5-pro"));
    red.run("eval --set model.api=responses").await.exits(2).says("--allow-endpoints");
    red.json("eval").await;
    assert!(server.provider.requests().iter().all(|it| it.uri.path() == "/v1/chat/completions"));
}

#[tokio::test]
async fn a_projects_own_model_has_its_own_limits_and_goes_with_the_allowance() {
    let server = Server::unstarted(None).await;
    let url = server.provider.url();
    let server = server.started(&format!("--allow-endpoints {url}")).await;
    let mut teams = Vec::new();
    for (project, limit) in [("red", "--rpm 1"), ("blue", "")] {
        server.home.json(&format!("project set {project}")).await;
        let admin = server.user(&server.token(project, "boss", "admin").await);
        let model = tickets::TASK_MODEL;
        admin.json(&format!("model set small --model {model} --base-url {url} {limit}")).await;
        teams.push(admin);
    }
    teams[0].json("eval --detach").await;
    server.provider.wait_for(|traffic| traffic.calls > 0).await;
    assert_eq!(teams[1].json("eval").await["usage"]["calls"], ROWS);
    assert_eq!(server.home.json("model enable small --project blue").await["managed"], false);

    let _server = server.started("").await;
    teams[1].run("eval --fresh").await.exits(2).says("--allow-endpoints");
}
