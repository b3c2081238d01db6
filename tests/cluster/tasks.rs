//! Answers of several parts, through a server.

use lathe_tests::{provider::Response, tickets};
use serde_json::json;

use crate::{Fixture, id, job};

#[tokio::test]
async fn fields_are_scored_and_split_by_a_column() {
    let fixture = Fixture::new(15, 1, 1).await;
    let project = fixture.project();
    let row = |n: usize| json!({"text": format!("Order {n}"), "label": {"odd": n % 2, "kind": "order"}, "odd": n % 2});
    project.write_rows(tickets::FILE, (0..20).map(row));
    project.write_job(&job(&fixture.provider).with("prompt.text", "{{text}}"));
    fixture.provider.answer_with(|_| Response::json(json!({"kind": "Order.", "odd": 1})));

    let run = project.json("eval").await;
    assert_eq!(
        [&run["metrics"]["score"], &run["metrics"]["fields"]["odd"]["accuracy"]],
        [0.75, 0.5]
    );
    let split = project.json(&format!("show {} --by odd", id(&run))).await;
    assert_eq!([&split[0]["score"], &split[1]["score"]], [0.5, 1.0]);
}
