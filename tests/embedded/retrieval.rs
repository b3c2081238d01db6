//! Examples that are retrieved for each row, on a task that fixed ones cannot teach.

use std::collections::BTreeSet;

use lathe_tests::{
    project::Job,
    provider::{Request, Response},
    tickets::{self, TASK_MODEL, mentioned},
};
use serde_json::{Value, json};

use crate::scene::{Scene, assert_has, each, id};

const FRUITS: [&str; 12] = [
    "apricot",
    "banana",
    "cherry",
    "damson",
    "elderberry",
    "feijoa",
    "guava",
    "jujube",
    "kumquat",
    "lychee",
    "mango",
    "quince",
];
const ROWS: usize = 240;
const EMBEDDER: &str = "surveyor";
const INSTRUCTION: &str = "Say which of our shelves the order is to be picked from.";

fn label(order: usize) -> String {
    format!("shelf-{}", order % FRUITS.len())
}

/// Two orders in a row are of one customer.
fn row(order: usize) -> Value {
    let text = format!("Order #{order}: {}", FRUITS[order % FRUITS.len()]);
    json!({"text": text, "label": label(order), "customer": order.div_ceil(2)})
}

/// The task model repeats the last answer that it is shown, or failing that knows only shelf 0.
fn models(request: &Request) -> Response {
    if request.model() == EMBEDDER {
        let texts = request.items().iter().filter_map(Value::as_str);
        let embedding = |text: &str| FRUITS.map(|fruit| f64::from(text.contains(fruit)));
        let data = Vec::from_iter(
            texts
                .enumerate()
                .map(|(index, text)| json!({"index": index, "embedding": embedding(text)})),
        );
        return Response::raw(
            200,
            json!({"data": data, "usage": {"prompt_tokens": 10 * data.len()}}),
        );
    }
    let shown = request.messages().filter(|message| message.role == "assistant").last();
    Response::text(shown.map_or(r#"{"label": "shelf-0"}"#, |message| message.content))
}

async fn orchard() -> (Scene, Job) {
    let scene = Scene::scripted(models).await;
    scene.write_rows(tickets::FILE, (1..=ROWS).map(row));
    let job = scene
        .job()
        .without("goal")
        .without("search")
        .with("prompt.text", format!("{INSTRUCTION}\n\n{{{{text}}}}"));
    let job = job.with("output.values", "dataset").with("dataset.group", "customer");
    (scene, job.with("model.input_price", 1).with("model.output_price", 1))
}

fn embedding(job: Job) -> Job {
    job.with("retrieval.embedder", json!({"name": EMBEDDER, "input_price": 1}))
}

#[tokio::test]
async fn auto_retrieves_training_rows_the_nearest_last_and_reports_their_vote() {
    let (scene, job) = orchard().await;
    let run = scene.optimise(job).await;
    assert_has(
        &run,
        json!({
            "reason": "perfect_score",
            "best": {"examples": [], "retrieval": {"k": 8, "pool_rows": run["rows"]["train"], "narrows_labels": true}},
            "test": {"best": 1.0, "neighbours": 1.0, "verdict": "improved"},
        }),
    );
    assert!(scene.requests_to(tickets::OPTIMIZER).is_empty());
    for key in ["input_tokens", "cost_per_1000_usd"] {
        assert!(
            run["best"][key].as_f64() > run["baseline"][key].as_f64()
                && run["baseline"][key].is_f64()
        );
    }

    let held_out = scene.held_out(&run).await;
    for request in scene.requests_to(TASK_MODEL) {
        let orders = Vec::from_iter(mentioned(&request.transcript()));
        assert!(!orders[..orders.len() - 1].iter().any(|order| held_out.contains(order)));
        assert_eq!(request.transcript().matches(INSTRUCTION).count(), 1);
    }
    let last = scene.provider.requests().pop().unwrap();
    let shown = BTreeSet::from_iter(mentioned(&last.transcript()).map(label));
    assert_eq!(last.schema().unwrap()["properties"]["label"]["enum"], json!(shown));
    let told = scene.run(&format!("show {}", id(&run))).await.exits(0);
    assert!(
        told.stdout.contains("as good as the model") && told.stdout.contains("the 8 nearest"),
        "{}",
        told.stdout
    );
}

#[tokio::test]
async fn where_fixed_examples_do_as_well_they_win_and_k_0_retrieves_nothing() {
    let scene = Scene::new().await;
    let run = scene.optimise(scene.job().without("search").without("goal")).await;
    assert_has(
        &run,
        json!({"best": {"score": 1.0, "retrieval": null}, "test": {"neighbours": 1.0}}),
    );

    let (scene, job) = orchard().await;
    scene.provider.answer_with(|request| {
        if request.model() == TASK_MODEL { models(request) } else { Response::text("No.") }
    });
    let run = scene.optimise(job.with("retrieval.k", 0).with("search.max_rounds", 1)).await;
    assert_has(&run, json!({"best": {"retrieval": null}, "test": {"neighbours": null}}));
    assert!(!each(&run["rounds"][0]["candidates"], "/strategy").to_string().contains("retrieve"));
}

#[tokio::test]
async fn a_pool_outlives_its_dataset_skips_a_rows_own_group_and_goes_with_its_version() {
    let (scene, job) = orchard().await;
    let run = scene.optimise(job.clone()).await;
    let version = run["best"]["version"].as_str().unwrap();
    let dataset = scene.json("dataset list").await[0].take();
    scene.run(&format!("delete {}", id(&run))).await.exits(0);
    scene.run(&format!("dataset delete {}", id(&dataset))).await.exits(0);

    // Every second order, so that the pool's groups have other names here.
    scene.write_rows(tickets::FILE, (2..=ROWS).step_by(2).map(row));
    let before = scene.provider.calls();
    let evaluated = scene
        .evaluate(job.without("prompt").without("output").with("prompt.version", version))
        .await;
    assert_eq!(evaluated["metrics"]["accuracy"], 1.0);
    for request in &scene.provider.requests()[before..] {
        let customers =
            Vec::from_iter(mentioned(&request.transcript()).map(|order| order.div_ceil(2)));
        assert!(customers.len() == 9 && !customers[..8].contains(&customers[8]), "{customers:?}");
    }

    let dataset = scene.json("dataset list").await[0].take();
    scene.run(&format!("delete {}", id(&evaluated))).await.exits(0);
    scene.run(&format!("dataset delete {}", id(&dataset))).await.exits(0);
    let rows_kept = || {
        String::from_utf8_lossy(&std::fs::read(scene.path(".lathe/lathe.db")).unwrap())
            .matches("Order #")
            .count()
    };
    let with_pool = rows_kept();
    scene.run(&format!("version delete {version}")).await.exits(0);
    assert!(with_pool - rows_kept() >= run["rows"]["train"].as_u64().unwrap() as usize);
}

#[tokio::test]
async fn messages_are_exported_only_for_a_row_and_as_they_were_sent() {
    for embeds in [false, true] {
        let (scene, job) = orchard().await;
        let run = scene.optimise(if embeds { embedding(job) } else { job }).await;
        for format in ["", "--format messages"] {
            let refused = scene.run(&format!("export {} {format}", id(&run))).await.exits(2);
            assert!(refused.stderr.contains("--format bundle"), "{}", refused.stderr);
        }
        let sent = scene.requests_to(TASK_MODEL).pop().unwrap();
        let exported = scene
            .run(&format!("export {} --row {}", id(&run), tickets::asked(&sent)))
            .await
            .exits(0);
        assert_eq!(exported.stdout.parse::<Value>().unwrap(), sent.body["messages"]);
    }
}

#[tokio::test]
async fn embeddings_are_booked_and_paid_for_once_across_a_budgets_stop() {
    let (scene, job) = orchard().await;
    scene.write_job(
        &embedding(job).with("search.strategy", "retrieve").with("budget.max_calls", 74),
    );
    scene.run("run").await.exits(4);
    assert_eq!(scene.provider.calls(), 74);
    let run =
        scene.json(&format!("resume {} --max-calls 1000", id(&scene.newest_run().await))).await;
    assert_has(
        &run,
        json!({
            "best": {"retrieval": {"embedder": EMBEDDER}},
            "test": {"best": 1.0, "neighbours": 1.0},
            "usage": {"calls": scene.provider.calls()},
        }),
    );
    let calls = scene.requests_to(EMBEDDER);
    assert!(calls.iter().all(|call| call.uri.path() == "/v1/embeddings"));
    let texts = Vec::from_iter(calls.iter().flat_map(|call| call.items()).map(Value::to_string));
    assert_eq!((texts.len(), BTreeSet::from_iter(&texts).len()), (ROWS, ROWS));

    scene.write_job(
        &scene.job().without("prompt").with("prompt.version", run["best"]["version"].clone()),
    );
    assert!(scene.run("eval").await.exits(2).stderr.contains("retrieval.embedder"));
}

#[tokio::test]
async fn a_training_row_that_is_studied_takes_its_embedding_from_the_pool() {
    let (scene, job) = orchard().await;
    // One fruit stays wrong, so that there is something to study.
    scene.provider.answer_with(|request| match request.model() {
        TASK_MODEL if !request.question().contains("mango") => models(request),
        EMBEDDER => models(request),
        _ => Response::text("I cannot say."),
    });
    let run = scene.optimise(embedding(job).with("search.max_rounds", 1)).await;
    assert_has(&run, json!({"best": {"retrieval": {"embedder": EMBEDDER}}}));
    let on_train = run["ledger"].as_array().unwrap().iter().filter(|it| it["phase"] == "train");
    assert_eq!(Vec::from_iter(on_train.map(|it| &it["role"])), ["model"]);
}

#[tokio::test]
async fn a_label_that_all_three_disagree_with_is_a_suspect() {
    let (scene, job) = orchard().await;
    let mislabelled = |order| if order % 36 == 0 { "shelf-5".into() } else { label(order) };
    let rows = (1..=4 * ROWS)
        .map(|order| json!({"text": row(order)["text"], "label": mislabelled(order)}));
    scene.write_rows(tickets::FILE, rows);
    let run = scene
        .optimise(
            job.without("dataset.group")
                .with("search.strategy", "retrieve")
                .with("search.max_rounds", 1),
        )
        .await;
    let csv = scene.run(&format!("export {} --format suspects", id(&run))).await.exits(0).stdout;
    assert_eq!(csv.lines().next(), Some("row,split,expected,suggested,agreement,text"));
    let flagged = Vec::from_iter(csv.lines().skip(1).map(|line| Vec::from_iter(line.split(','))));
    assert!(flagged.len() >= 3 && flagged.is_sorted_by(|a, b| a[4] >= b[4]), "{csv}");
    assert!(
        flagged
            .iter()
            .all(|it| it[0].parse::<usize>().unwrap() % 36 == 0
                && it[2..4] == ["shelf-5", "shelf-0"]),
        "{csv}"
    );
}
