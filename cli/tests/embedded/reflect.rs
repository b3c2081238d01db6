//! The loop that studies errors and rewrites the prompt.

use lathe_tests::tickets::optimizer::Step;
use serde_json::json;

use crate::scene::{Scene, each};

#[tokio::test]
async fn meets_its_goal_over_several_rounds() {
    let scene = Scene::new().await;
    let run = scene.json("run").await;
    assert_eq!(run["reason"], "goals_met");
    assert_eq!(each(&run["rounds"], "/candidates/0/score"), json!([0.5, 0.75, 1.0]));
    assert_eq!(scene.requests_for(Step::Rewrite).len(), 3);
}
