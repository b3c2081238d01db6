//! A plan, a diff and its placebo, through a server.

use lathe_tests::tickets::{self, BILLING, PROMPT};
use serde_json::json;

use crate::{Fixture, id, job};

#[tokio::test]
async fn a_change_is_planned_measured_and_gated() {
    let fixture = Fixture::new(15, 1, 1).await;
    let project = fixture.project();
    project.write_rows(tickets::FILE, tickets::rows(40));
    let baseline = project.json("eval").await;
    assert_eq!(project.json("plan --eval --set gate.alpha=0.1").await["cells_stored"], 40);

    let prompt = format!("{}\n{PROMPT}", BILLING.rule());
    project
        .write_job(&job(&fixture.provider).with("prompt.text", prompt).with("gate.placebo", true));
    assert_eq!(
        project.json("plan --eval").await["total"]["calls"],
        json!({"least": 40, "most": 40})
    );
    let candidate = project.json("eval").await;

    let diff = project.json(&format!("diff {} {} --check", id(&baseline), id(&candidate))).await;
    assert_eq!([&diff["verdict"], &diff["placebo"]["score"]], [&json!("ship"), &json!(0.25)]);
    assert_eq!(fixture.provider.calls(), 120);
}
