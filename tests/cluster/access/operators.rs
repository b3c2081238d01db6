//! Looking after several teams: their runs, their models, their spending and their tokens.

use lathe_proto::v1;
use lathe_tests::{
    tickets,
    wait::eventually,
    web::{assert_says, send},
};
use serde_json::{Value, json};

use super::{ADMIN_TOKEN, KEY, ROWS, Server};
use crate::id;

async fn both() -> [Server; 2] {
    [Server::single().await, Server::clustered().await]
}

#[tokio::test]
async fn an_operator_lists_and_stops_any_teams_runs() {
    let server = Server::single().await;
    let (red, blue) = (server.team("red").await, server.team("blue").await);
    blue.json("eval").await;
    let eval = server.caught(&red, 4).await;
    let projects = |runs: Value| {
        Value::from_iter(runs.as_array().unwrap().iter().map(|it| it["project"].clone()))
    };
    assert_eq!(projects(server.home.json("list").await), json!(["red", "blue"]));
    assert_eq!(projects(server.home.json("list --project blue").await), json!(["blue"]));
    assert_eq!(projects(blue.json("list").await), json!(["blue"]));
    blue.run("list --project red").await.exits(2).says("an admin of the project \"default\"");
    server.home.run("list --project green").await.exits(2).says("there is no project");

    let run = red.json("list").await[0].take();
    let address = format!("127.0.0.1:{}", server.http);
    let outsider = server.token("blue", "boss", "admin").await;
    for (token, status) in [(ADMIN_TOKEN, 200), (&outsider, 404)] {
        let cookies = format!("Cookie: lathe_token={token}; lathe_project=red");
        let page = send(&address, &format!("GET /runs/{}", id(&run)), &[&cookies], "").await;
        assert_eq!(page.0, status);
    }
    let operator = format!("Authorization: Bearer {ADMIN_TOKEN}");
    let opened = send(&address, "POST /projects", &[&operator], "project=red").await.1;
    assert!(opened.contains("set-cookie: lathe_project=red;"), "{opened}");

    blue.run(&format!("stop {}", id(&run))).await.exits(2).says("there is no run");
    server.home.json(&format!("stop {}", &id(&run)[..8])).await;
    server.provider.release();
    eval.finish().await.exits(4);
    assert!(
        red.json(&format!("history {}", id(&run))).await.to_string().contains("default/(admin)")
    );
}

#[tokio::test]
async fn a_shared_model_serves_every_team_and_its_key_is_changed_once() {
    let mut server = Server::single().await;
    let red = server.team("red").await;
    let model = format!(
        "--model {} --base-url {} --key-env KEY --concurrency 4",
        tickets::TASK_MODEL,
        server.provider.url()
    );
    server.set_model("default", "common", &model).await;
    let eval = "eval --set model.registered=common";
    red.run(eval).await.exits(2).says("there is no model \"common\"");
    server.home.run("model set small --project red --shared").await.exits(2).says("\"default\"");
    server.set_model("default", "common", "--shared").await;
    let admin = server.user(&server.token("red", "boss", "admin").await);
    admin.run("model disable common").await.exits(2).says("shared by all projects");
    assert_eq!(red.json("model list").await[0]["shared"], true);

    server.provider.hold(|_| true);
    let running = red.spawn(eval);
    server.provider.wait_for(|traffic| traffic.held == 4).await;
    server.home.json("model disable common").await;
    server.provider.release();
    running.finish().await.exits(4);
    server.home.set_env("KEY", "sk-rotated-0123456789");
    server.set_model("default", "common", "--key-env KEY").await;
    server.home.json("model enable common").await;
    red.json(eval).await;
    let sent = server.provider.requests();
    let keys = [0, ROWS - 1].map(|at| sent[at].header("authorization").unwrap()[7..].to_owned());
    assert_eq!(keys, [KEY, "sk-rotated-0123456789"]);
}

#[tokio::test]
async fn spending_is_told_by_token_and_model_and_a_quota_as_the_projects() {
    for server in both().await {
        let ann = server.team("red").await;
        let bob = server.user(&server.token("red", "bob", "editor").await);
        for model in ["small", "large"] {
            server.set_model("red", model, "--input-price 100 --output-price 0").await;
        }
        let (search, eval) = (ann.json("run").await, bob.json("eval --fresh").await);
        bob.json(&format!("delete {}", id(&eval))).await;
        let lines = ann.json("project list").await[0]["expenses"].take();
        let spent = |spender: &str, model: &str| {
            let line = lines
                .as_array()
                .unwrap()
                .iter()
                .find(|it| it["spender"] == spender && it["model"] == model);
            line.unwrap()["cost_usd"].as_f64().unwrap()
        };
        let anns = spent("ann", tickets::TASK_MODEL) + spent("ann", tickets::OPTIMIZER);
        assert!((anns - search["usage"]["cost_usd"].as_f64().unwrap()).abs() < 1e-9);
        assert_eq!(spent("bob", tickets::TASK_MODEL), eval["usage"]["cost_usd"]);
        if server.cluster.is_none() {
            let metrics = server.get("/metrics", None).await.unwrap().1;
            assert!(
                metrics.contains("lathe_cost_usd_total{model=\"apprentice\",project=\"red\"} 0."),
                "{metrics}"
            );
        }

        server.home.json("project set red --max-monthly-cost 0.001").await;
        let stopped = ann.run("eval --fresh --json").await.exits(4).json();
        let viewer = server.token("red", "vi", "viewer").await;
        let page = server.get(&format!("/runs/{}", id(&stopped)), Some(&viewer)).await.unwrap().1;
        assert_says(&page, &["The project’s monthly quota is used up."]);
        assert_says(
            &server.get("/projects", Some(&viewer)).await.unwrap().1,
            &["bob apprentice $"],
        );
    }
}

#[tokio::test]
async fn a_token_expires_knows_itself_and_deletes_only_its_own_runs() {
    for server in both().await {
        let ann = server.team("red").await;
        let made =
            server.home.json("token create ci --role editor --project red --expires 90d").await;
        let ci = server.user(made["secret"].as_str().unwrap());
        let own = ci.json("whoami").await;
        assert_eq!([&own["name"], &own["project"], &own["role"]], ["ci", "red", "editor"]);
        assert!(own["expire_time"].as_str() > own["create_time"].as_str(), "{own}");
        assert_eq!(server.home.json("whoami").await["name"], "(admin)");

        let delete = format!("delete {}", id(&ann.json("eval").await));
        ci.run(&delete).await.exits(2).says("only the token that started this run");
        server.user(&server.token("red", "boss", "admin").await).json(&delete).await;

        let made =
            server.home.json("token create brief --role viewer --project red --expires 1s").await;
        let brief = server.user(made["secret"].as_str().unwrap());
        let is_refused =
            async || brief.run("whoami").await.stderr.contains("expired").then_some(());
        eventually("the token to expire", is_refused).await;
    }
}

#[tokio::test]
async fn a_deleted_project_leaves_nothing_to_the_next_of_its_name() {
    for server in both().await {
        let (red, blue) = (server.team("red").await, server.team("blue").await);
        let (kept, run) = (blue.json("eval").await, red.json("run").await);
        red.json(&format!("deploy {} --route desk --force", id(&run))).await;
        let stopped = red.run("eval --json --fresh --set budget.max_calls=1").await.exits(4).json();
        server.home.run("project delete default").await.exits(2);
        server.home.run("project delete red").await.exits(2).says("--force");
        server.home.run("project delete red --force").await.exits(2).says("cancel it");
        red.json(&format!("cancel {}", id(&stopped))).await;
        server.home.json("project delete red --force").await;
        red.run("list").await.exits(2).says("unknown");

        let red = server.team("red").await;
        for listing in ["list", "dataset list", "prompt list", "route list"] {
            assert_eq!(red.json(listing).await, json!([]), "{listing}");
        }
        assert_eq!(red.json("eval").await["usage"]["calls"], ROWS);
        assert_eq!(blue.json("eval").await["id"], kept["id"]);
    }
}

#[tokio::test]
async fn rows_are_found_whatever_their_case_on_postgresql_too() {
    let server = Server::clustered().await;
    let red = server.team("red").await;
    let row = |at| json!({"text": format!("Ticket #{at}: À  l'ÉCOLE {at}"), "label": "account"});
    red.write_rows(tickets::FILE, (1..=3).map(row));
    let request = v1::SearchRowsRequest {
        run: id(&red.json("eval").await).into(),
        text: "à l'école 2".into(),
        ..Default::default()
    };
    let mut control = server.transport(Some(ADMIN_TOKEN)).within(&"red".parse().unwrap()).control();
    let found = control.search_rows(request).await.unwrap().into_inner().rows;
    assert_eq!(Vec::from_iter(found.iter().map(|it| it.row)), [2]);
}
