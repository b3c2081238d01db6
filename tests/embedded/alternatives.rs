//! Several models for one task, and the cheapest version that is good enough.

use lathe_tests::{
    project::Job,
    provider::{Request, Response},
    tickets::{self, ACCOUNT, Topic},
};
use serde_json::{Value, json};

use crate::{pages::report, scene::*};

const MANY_ROWS: usize = 600;

/// "large" knows every topic. "middle" knows half of them, and can be taught the rest. "small" cannot.
fn three_models(request: &Request) -> Response {
    if request.is_probe() || request.model() == tickets::OPTIMIZER {
        return tickets::models(request);
    }
    let topic = Topic::of(tickets::asked(request));
    match request.model() {
        "large" => tickets::answer(request, topic),
        "middle" if topic == tickets::BILLING => tickets::answer(request, topic),
        "middle" => tickets::task_model(request),
        _ => tickets::answer(request, ACCOUNT),
    }
}

fn model(name: &str, price: f64) -> Value {
    json!({"name": name, "input_price": price, "output_price": price})
}

async fn three() -> (Scene, Job) {
    let scene = Scene::scripted(three_models).await;
    scene.write_rows(tickets::FILE, tickets::rows(MANY_ROWS));
    let job = scene
        .job()
        .with("model.name", "large")
        .with("model.input_price", 10)
        .with("model.output_price", 10)
        .with("alternative", json!([model("small", 0.1), model("middle", 1.0)]))
        .with("retrieval.k", 0);
    (scene, job)
}

fn cheapest(job: Job) -> Job {
    job.with("search.minimize", "cost")
}

#[tokio::test]
async fn the_middle_model_wins_once_its_prompt_is_improved() {
    let (scene, job) = three().await;
    let run = scene.optimise(cheapest(job)).await;
    assert_has(
        &run,
        json!({
            "model": "middle",
            "baseline": {"model": "large"},
            "best": {"model": "middle", "score": 1.0},
            "test": {"verdict": "no_worse", "goals_met": true, "lost": false},
            "alternatives": [{"model": "small", "fate": "hopeless"}, {"model": "middle", "fate": "searched"}],
        }),
    );
    assert!(10 * scene.requests_to("small").len() < scene.provider.calls());
    assert_eq!(run["front"].as_array().unwrap().last().unwrap()["model"], "middle");
    let [old, new] = ["baseline", "best"]
        .map(|it| run["test"][format!("{it}_cost_per_1000_usd")].as_f64().unwrap());
    assert!(new < old / 4.0, "{new} against {old}");

    scene
        .run(&format!("show {}", id(&run)))
        .await
        .says("No worse:")
        .says("which saves $")
        .says("dropped as hopeless");
    scene.run("list").await.says("middle");
    scene
        .run(&format!("diff {}", id(&run)))
        .await
        .says("large")
        .says("middle")
        .says("for 1,000 rows");
    scene
        .run(&format!("export {} --format messages", id(&run)))
        .await
        .exits(0)
        .says(&tickets::REFUND.rule());
    let report = report(&scene, &run).await;
    let first =
        |tag: &str| report.split_once("id=\"verdict\"").unwrap().1.split_once(tag).unwrap().1;
    assert!(
        first("<h2>").starts_with("Saves $")
            && first("<figure").starts_with(" id=\"score-against-cost\"")
    );
}

#[tokio::test]
async fn cached_tokens_with_no_price_cost_a_row_as_much_as_others() {
    let mut costs = Vec::new();
    for cached in [0, 5] {
        let (scene, job) = three().await;
        scene.provider.answer_with(move |request| {
            three_models(request).changed(|reply| reply.cached = (cached, 0))
        });
        let run = scene.optimise(cheapest(job)).await;
        assert_eq!(run["model"], "middle");
        costs.push(run["test"]["best_cost_per_1000_usd"].as_f64().unwrap());
    }
    assert_eq!(costs[0], costs[1]);
}

#[tokio::test]
async fn a_search_among_models_goes_on_after_a_kill_and_after_its_budget() {
    let (scene, job) = three().await;
    let whole = scene.optimise(cheapest(job)).await;
    let calls = scene.provider.calls();

    let (scene, job) = three().await;
    scene.write_job(&cheapest(job).with("budget.max_calls", calls * 3 / 4));
    scene.spawn_held("run", calls / 4).await.kill().await;
    scene.provider.release();
    let run = scene.run("run --json").await.exits(4).json();
    assert!(run["reason"] == "budget" && scene.provider.calls() <= calls * 3 / 4, "{run}");
    let run = scene.json(&format!("resume {} --max-calls {}", id(&run), 3 * calls)).await;
    assert_has(
        &run,
        json!({"best": {"model": "middle", "prompt": whole["best"]["prompt"]}, "test": {"best": 1.0}}),
    );
}

#[tokio::test]
async fn where_no_cheaper_version_is_good_enough_the_baseline_stays() {
    let (scene, job) = three().await;
    let run = scene
        .optimise(cheapest(job).without("goal").with("alternative", json!([model("small", 0.1)])))
        .await;
    assert_has(&run, json!({"model": "large", "test": {"verdict": "unchanged"}}));
}

#[tokio::test]
async fn without_minimize_models_compete_on_score_and_need_no_prices() {
    let (scene, _) = three().await;
    let job = scene
        .one_round()
        .with("model.name", "small")
        .with("alternative", json!([{"name": "large"}]));
    assert_has(
        &scene.optimise(job).await,
        json!({"model": "large", "test": {"verdict": "improved"}}),
    );
}

#[tokio::test]
async fn minimizing_cost_needs_every_models_prices() {
    let (scene, job) = three().await;
    scene.write_job(
        &cheapest(job).with("alternative", json!([model("small", 0.1), {"name": "middle"}])),
    );
    scene.run("run").await.exits(2).says("alternative[1]").says("input_price");
    assert_eq!(scene.provider.calls(), 0);
}

#[tokio::test]
async fn the_vote_answers_where_it_is_sure_and_its_threshold_costs_no_call() {
    let (scene, job) = three().await;
    // Every eighth row is about a topic that its words do not give away.
    scene.write_rows(
        tickets::FILE,
        (1..=3 * MANY_ROWS).map(|ticket| {
            let mut row = tickets::row(ticket);
            if ticket / 4 % 8 == 0 {
                row["text"] = format!("Ticket #{ticket}: what about my order?").into();
            }
            row
        }),
    );
    let run = scene
        .optimise(cheapest(job).without("goal").without("alternative").without("retrieval"))
        .await;
    assert_has(&run, json!({"test": {"verdict": "no_worse"}}));
    assert!(run["best"]["retrieval"]["vote_at"].as_f64() > Some(0.0), "{}", run["best"]);

    let rows = |part: &str| run["rows"][part].as_u64().unwrap() as usize;
    assert_eq!(scene.provider.calls(), rows("judged") + rows("test"));
    let share = run["test"]["best_cost_per_1000_usd"].as_f64().unwrap()
        / run["test"]["baseline_cost_per_1000_usd"].as_f64().unwrap();
    assert!(0.0 < share && share < 0.25, "{share}");
}

#[tokio::test]
async fn an_evaluation_puts_its_models_in_one_table() {
    let (scene, job) = three().await;
    scene.write_rows(tickets::FILE, tickets::rows(ROWS));
    let run = scene.evaluate(job).await;
    assert_has(
        &run["lineup"],
        json!({"measure": "accuracy", "confidence": 0.975, "models": [
            {"model": "large", "score": 1.0, "gain": null},
            {"model": "small", "score": 0.25, "gain": -0.75, "verdict": "worse"},
            {"model": "middle", "score": 0.5, "gain": -0.5, "verdict": "worse"},
        ]}),
    );
    let costs = each(&run["lineup"]["models"], "/cost_per_1000_usd");
    assert!(costs[1].as_f64() < costs[2].as_f64() && costs[2].as_f64() < costs[0].as_f64());
    assert_eq!(scene.provider.calls(), 3 * ROWS);
    scene.run("eval").await.says("97.5% interval").says("-75.0");
    assert!(report(&scene, &run).await.contains("id=\"models\""));
}

#[tokio::test]
async fn with_no_labels_the_old_models_answers_are_agreed_with() {
    let (scene, job) = three().await;
    scene.write_rows(
        tickets::FILE,
        tickets::rows(MANY_ROWS).map(|row| json!({"text": row["text"]})),
    );
    let labels = tickets::TOPICS.map(|topic| topic.label).to_vec();
    scene.write_job(
        &cheapest(job).without("goal").without("dataset.expected").with("output.values", labels),
    );

    let run = scene.json("run").await;
    assert_has(
        &run,
        json!({"agreement_with": "large", "measure": "agreement", "model": "middle", "test": {"best": 1.0}}),
    );
    let evaluation = scene.json("eval").await;
    assert_has(&evaluation, json!({"metrics": {"agreement": 1.0, "accuracy": null}}));
    for run in [&run, &evaluation] {
        for text in
            [scene.run(&format!("show {}", id(run))).await.stdout, report(&scene, run).await]
        {
            let text = text.to_lowercase();
            assert!(text.contains("agreement") && !text.contains("accuracy"), "{text}");
        }
    }
}
