//! What is derived from content must come out the same for ever, or stored data is found no more.

use lathe_domain::{
    id::RunId,
    model::call::{Message, Request},
    run::Kind,
};
use lathe_proto::v1;
use lathe_tests::{snapshot::assert_listed, tickets};
use lathe_workflows::job::Job;
use serde_json::{Value, json};

use super::site::{Database, Site, base_url};

const ID: &str = "00000000-0000-4000-8000-000000000001";

#[tokio::test]
async fn derived_ids_and_orders_never_change() {
    let pinned = of_requests().into_iter().chain(of_a_search().await);
    assert_listed("ids.txt", pinned.map(|(name, value)| format!("{name}: {value}")));
}

#[test]
fn a_job_and_its_requests_agree_on_what_an_extra_body_changes() {
    let ids = |body: &str| {
        let model = v1::Model {
            name: Some("m".into()),
            extra_body: Some(body.into()),
            ..Default::default()
        };
        let job = v1::Job { name: "a".into(), model: Some(model), ..Default::default() };
        let job = Job::try_from(job).unwrap();
        (job.identity(Kind::Experiment), Request::default().fingerprint(&job.model))
    };
    assert_eq!(
        ids(r#"{"a": 1, "b": {"c": 2, "d": 3}}"#),
        ids(r#"{"b": {"d": 3, "c": 2}, "a": 1}"#)
    );
    let (null, empty) = (ids(r#"{"stop": null}"#), ids("{}"));
    assert!(null.0 != empty.0 && null.1 != empty.1);
}

fn of_requests() -> Vec<(&'static str, Value)> {
    let model = v1::Model {
        name: Some("m".into()),
        temperature: Some(0.5),
        extra_body: Some(r#"{"b": null, "a": 1}"#.into()),
        ..Default::default()
    };
    let job = Job::try_from(v1::Job {
        name: "pinned".into(),
        dataset: Some(v1::DatasetSpec { id: ID.into(), ..Default::default() }),
        model: Some(model),
        ..Default::default()
    });
    let (job, run) = (job.unwrap(), ID.parse::<RunId>().unwrap());
    let messages = vec![Message::system("Be brief."), Message::user("Größe?")];
    let plain = Request { messages, ..Default::default() };
    let schema = Some(json!({"type": "object", "required": ["label"]}));
    let full = Request { schema, max_output_tokens: Some(9), repetition: 1, ..plain.clone() };
    let [plain, full] = [plain, full].map(|request| request.fingerprint(&job.model));
    vec![
        ("job identity, experiment", json!(job.identity(Kind::Experiment))),
        ("job identity, optimization", json!(job.identity(Kind::Optimization))),
        ("request fingerprint, plain", json!(plain)),
        ("request fingerprint, with options", json!(full)),
        ("call id", json!(run.call("key", plain))),
        ("child run id", json!(run.child("key"))),
        ("task id", json!(run.task("key"))),
        ("token hash", json!(lathe_vault::hash("token"))),
    ]
}

async fn of_a_search() -> Vec<(&'static str, Value)> {
    let site = Site::new(Database::Sqlite).await;
    let project = &site.project;
    let job = tickets::job(&site.provider).with("model.base_url", base_url("pinned"));
    project.write_job(&job.with("dataset.seed", 7).with("search.max_rounds", 1));
    // Duplicates stay together, which has a say in the order.
    project.write_rows(tickets::FILE, tickets::rows(20).chain(tickets::rows(2)));
    let run = project.json("run").await;

    let mut pinned = vec![
        ("dataset id", project.json("dataset list").await[0]["id"].take()),
        ("version id, first", run["baseline"]["version"].clone()),
        ("version id, child", run["best"]["version"].clone()),
    ];
    for child in run["children"].as_array().unwrap() {
        let export = project.run(&format!("export {} --format jsonl", crate::id(child))).await;
        let cells = export.exits(0).json_lines();
        let rows = Value::from_iter(cells.iter().map(|cell| cell["row"].clone()));
        pinned.push(("split order", json!([cells[0]["split"], rows])));
    }
    pinned
}
