//! A project's quotas, over all of its runs and models.

use std::time::Duration;

use lathe_tests::tickets;

use super::{ROWS, Server};
use crate::id;

#[tokio::test]
async fn concurrency_and_active_runs_span_a_projects_models_and_no_other_project() {
    let server = Server::clustered().await;
    let (red, blue) = (server.team("red").await, server.team("blue").await);
    server.set_model("red", "small", "--model first").await;
    server.set_model("red", "large", "--model second").await;
    server.home.json("project set red --concurrency 3 --max-active-runs 2").await;
    server.provider.hold(|request| request.model() != tickets::TASK_MODEL);
    let first = red.json("eval --detach").await;
    let second = red.json("eval --detach --set model.registered=large").await;
    server.provider.wait_for(|traffic| traffic.held == 3).await;
    red.run("eval --fresh").await.exits(2).says("quota of active runs is 2");

    assert_eq!(blue.json("eval").await["state"], "completed");
    assert_eq!(server.provider.calls(), ROWS + 3);
    server.provider.release();
    for run in [first, second] {
        red.json(&format!("watch {}", id(&run))).await;
    }
    red.json("eval --fresh").await;
}

#[tokio::test]
async fn the_rate_holds_back_calls_that_the_model_would_take() {
    let server = Server::single().await;
    let red = server.team("red").await;
    server.home.json("project set red --rpm 1").await;
    let run = red.json("eval --detach").await;
    server.provider.wait_for(|traffic| traffic.calls > 0).await;
    server.team("blue").await.json("eval").await;
    assert!(server.provider.calls() < ROWS + 4, "{}", server.provider.calls());

    server.home.json("project set red --rpm none").await;
    assert_eq!(red.json(&format!("watch {}", id(&run))).await["usage"]["calls"], ROWS);
}

#[tokio::test]
async fn two_runs_together_stop_short_of_the_monthly_cost_and_deleting_them_gives_none_back() {
    let server = Server::clustered().await;
    let red = server.team("red").await;
    server.provider.answer_with(|it| tickets::models(it).after(Duration::from_millis(5)));
    server.home.json("project set red --max-monthly-cost 1").await;
    red.run("eval").await.exits(2).says("monthly quota cannot be kept");
    server.set_model("red", "small", "--input-price 1000 --output-price 0").await;

    let evals = [(); 2].map(|()| red.spawn("eval --fresh --json"));
    let mut runs = Vec::new();
    for eval in evals {
        runs.push(eval.finish().await.json());
    }
    let requests = server.provider.requests();
    let billed = requests.iter().map(|it| it.input_tokens()).sum::<usize>() as f64 / 1e3;
    let spent = async || red.json("project list").await[0]["monthly_cost_usd"].as_f64().unwrap();
    assert!((0.5..=1.0).contains(&billed) && (spent().await - billed).abs() < 1e-9, "{billed}");

    let stopped = runs.iter().find(|run| run["reason"] == "quota").unwrap();
    red.json(&format!("cancel {}", id(stopped))).await;
    red.json(&format!("delete {}", id(stopped))).await;
    assert_eq!(red.run("eval --fresh --json").await.exits(4).json()["usage"]["calls"], 0);
    server.home.json("project set red --max-monthly-cost 5").await;
    assert_eq!(red.json("eval").await["state"], "completed");
}
