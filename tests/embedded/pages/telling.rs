//! What a page must tell, so that it misleads nobody.

use lathe_tests::{
    form::{Form, unescaped},
    provider::Response,
    tickets::{self, OPTIMIZER},
    web::{self, assert_says},
};
use serde_json::json;

use super::{Site, path, report};
use crate::scene::{CONCURRENCY, ROWS, SELECTION, Scene, TRAIN, id};

#[tokio::test]
async fn a_cancel_says_whether_it_ends_the_search_or_one_candidate() {
    for (calls, child, question, state) in [
        (0, 0, "Cancel this step, and its search?", "cancelled"),
        (SELECTION + TRAIN + 8, 2, "Give up this candidate?", "completed"),
    ] {
        let scene = Scene::new().await;
        scene.write_job(&scene.one_round());
        let driver = scene.spawn_held("run --json", calls).await;
        let site = Site::start(&scene, "ui").await;
        let child = path(&scene.newest_run().await["children"][child]);
        assert_says(&site.get(&child).await, &[question]);
        assert_eq!(site.post(&format!("{child}/cancel"), "").await.0, 303);
        scene.provider.release();
        assert_eq!(driver.finish().await.json()["state"], state);
    }
}

#[tokio::test]
async fn a_gain_that_the_gate_holds_is_not_green() {
    let scene = Scene::new().await;
    let run = scene.optimise(scene.one_round().with("gate.threshold", 0.3)).await;
    let (page, diff) =
        (report(&scene, &run).await, scene.json(&format!("diff {}", id(&run))).await);
    assert_eq!(diff["verdict"], "hold");
    assert_says(&page, &["Improved by 25.0 points", "Gate: hold"]);
    assert!(page.contains("class=\"verdict warn\""));
}

#[tokio::test]
async fn text_is_found_as_it_is_shown_and_the_way_back_keeps_the_filter() {
    let scene = Scene::scripted(|_| Response::text("account")).await;
    let long = format!("{} needle", "hay ".repeat(500));
    let texts = ["À l'ÉCOLE", "two  spaces\nand a line", &long, "other"];
    scene.write_rows(tickets::FILE, texts.map(|text| json!({"text": text, "label": "refund"})));
    let (run, site) = (scene.evaluate(scene.job()).await, Site::start(&scene, "ui").await);
    for text in ["%C3%A9cole", "two+spaces+and", "two++spaces", "needle"] {
        let page = site.get(&format!("{}?text={text}", path(&run))).await;
        assert_eq!(page.matches("<tr data-outcome").count(), 1, "{text}");
        let link =
            page.split_once("<td class=\"row\"><a href=\"").unwrap().1.split('"').next().unwrap();
        let back = format!("{}?outcome=&class=&text={text}&page=#rows", path(&run));
        assert!(unescaped(&site.get(&unescaped(link)).await).contains(&back), "{link}");
    }
    assert_says(&report(&scene, &run).await, &["searches the first 400 characters"]);

    // None is right, which four rows cannot show to be a rule.
    let spread = &run["spreads"]["accuracy"];
    assert!(
        spread["low"] == 0.0 && (0.6..0.61).contains(&spread["high"].as_f64().unwrap()),
        "{spread}"
    );
}

#[tokio::test]
async fn the_list_gives_a_comparisons_verdict_and_an_evaluations_failures() {
    let scene = Scene::scripted(|request| {
        match request.model() != OPTIMIZER && tickets::asked(request) == 1 {
            true => Response::error(400, "no"),
            false => tickets::models(request),
        }
    })
    .await;
    scene.evaluate(scene.job()).await;
    scene.provider.answer_with(|_| Response::text("account"));
    scene.write_job(&scene.one_round().with("method", json!([{"strategy": "examples"}])));
    scene.json("compare").await;
    let page = Site::start(&scene, "ui").await.get("/").await;
    assert_says(&page, &["25.0% → 25.0% inconclusive", "1 cell failed"]);
    let listed = scene.run("list").await.stdout;
    assert!(listed.contains("examples inconclusive") && listed.contains(", 1 failed"), "{listed}");
}

#[tokio::test]
async fn the_budget_form_suggests_enough_and_refuses_too_little() {
    for (key, first, too_little) in [("max_calls", 10.0, "10"), ("max_cost", 0.2, "0.01")] {
        let scene = Scene::new().await;
        let job = scene.job().with("model.input_price", 500).with("model.output_price", 0);
        scene.write_job(&job.with("model.concurrency", CONCURRENCY));
        let run =
            scene.run(&format!("eval --json --set budget.{key}={first}")).await.exits(4).json();
        let (site, resume) = (Site::start(&scene, "ui").await, format!("{}/resume", path(&run)));
        let (status, page) = site.post(&resume, &format!("{key}={too_little}")).await;
        assert_eq!(status, 400);
        assert_says(&page, &["that the run has used"]);

        let form = Form::of(&site.get(&path(&run)).await);
        assert_eq!(site.post(&resume, &form.encoded()).await.0, 303, "{form:?}");
        assert_eq!(scene.json(&format!("watch {}", id(&run))).await["usage"]["calls"], ROWS);
    }
}

#[tokio::test]
async fn an_unknown_address_has_a_way_on() {
    let scene = Scene::new().await;
    let (status, page) =
        web::send(&Site::start(&scene, "ui").await.address, "GET /nowhere", &[], "").await;
    assert_eq!(status, 404);
    assert_says(&page, &["There is no page at this address.", "All runs"]);
}
