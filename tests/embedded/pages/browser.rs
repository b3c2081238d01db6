//! The pages in Chromium, worked by keyboard. `.ci/run` installs it, and runs these.

use lathe_tests::{
    browser::Browser,
    council,
    provider::Response,
    tickets::{
        self, BILLING,
        optimizer::{self, Step, extended},
    },
};
use serde_json::{Value, json};

use super::{Site, path, report, starting::tickets_csv};
use crate::scene::{CONCURRENCY, SELECTION, Scene, TEST, id};

const ROW: &str = "#row-table tbody tr";
const MARKUP: &str = "\"'></title></pre><img src=x onerror=alert(1)><script>alert(1)</script>";

async fn open_report(browser: &mut Browser, scene: &Scene, run: &Value) {
    report(scene, run).await;
    browser.open("about:blank").await;
    browser.open(&format!("file://{}", scene.path("report.html").display())).await;
}

#[tokio::test]
#[ignore = "needs chromium on PATH"]
async fn a_run_is_watched_stopped_resumed_and_its_rows_filtered() {
    let scene = Scene::new().await;
    let (site, mut browser) = (Site::start(&scene, "ui").await, Browser::start().await);
    browser.open(&site.url("/")).await;
    browser.wait_for("main", "No runs yet").await;

    scene.write_job(&scene.one_round());
    let driver = scene.spawn_held("run", 4).await;
    browser.press("#runs a").await;
    browser.wait_for("#working", &format!("4 of {SELECTION}")).await;
    browser.evaluate("window.wasNotReloaded = true").await;
    scene.provider.hold_after(SELECTION + CONCURRENCY);
    browser.wait_for("#tiles", "25.0%").await;
    assert_eq!(browser.evaluate("window.wasNotReloaded").await, true);

    browser.press("#stop button").await;
    browser.wait_for("#state", "Stopped").await;
    scene.provider.release();
    driver.finish().await.exits(4);

    browser.press("#resume button").await;
    browser.wait_for("#verdict", "Improved by 25.0 points").await;
    browser.wait_for_count(ROW, TEST).await;
    browser.press("#version-1 summary").await;
    browser.fill("[type=search]", "parcel").await;
    browser.wait_for_count(ROW, TEST / 4).await;
    // An update leaves the reader's place alone.
    browser.wait_for("#version-1", "Suggested changes").await;
    assert_eq!(browser.evaluate("document.activeElement.value").await, "parcel");
    browser.press("[value=fixed]").await;
    browser.wait_for("#rows", "No row matches").await;
    browser.fill("[type=search]", "invoice").await;
    browser.wait_for_count(ROW, TEST / 4).await;

    browser.press("#row-table a").await;
    browser.wait_for("section:last-child .messages", &BILLING.rule()).await;
    browser.wait_for("section:first-child .reply", "account").await;
    assert_eq!(json!(browser.complaints), json!([]));
}

#[tokio::test]
#[ignore = "needs chromium on PATH"]
async fn a_spreadsheet_is_taken_to_a_verdict_by_keyboard() {
    let scene = Scene::new().await;
    let mut book = rust_xlsxwriter::Workbook::new();
    let (csv, sheet) = (tickets_csv().replace(['"', '\u{feff}'], ""), book.add_worksheet());
    sheet.write_row_matrix(0, 0, csv.lines().map(|line| line.split(','))).unwrap();
    book.save(scene.path("tickets.xlsx")).unwrap();
    let (site, mut browser) = (Site::start(&scene, "ui").await, Browser::start().await);
    browser.open(&site.url("/")).await;

    browser.tab_to("#new-run").await;
    browser.press("#new-run").await;
    browser.tab_to("[type=file]").await;
    browser.choose_file(&scene.path("tickets.xlsx")).await;
    browser.tab_to("#upload button").await;
    browser.press("#upload button").await;
    browser.wait_for("#columns", "tickets.xlsx: 80 rows").await;
    for (name, text) in [
        ("model.name", tickets::TASK_MODEL),
        ("model.base_url", &scene.provider.url()),
        ("budget.max_calls", "900"),
    ] {
        browser.tab_to(&format!("[name='{name}']")).await;
        browser.fill(&format!("[name='{name}']"), text).await;
    }
    for (step, place, outcome) in [
        ("try", "#outcome", "Expected"),
        ("plan", "#outcome", "Forecast"),
        ("start", "#verdict", "Improved"),
    ] {
        browser.tab_to(&format!("[value={step}]")).await;
        browser.press(&format!("[value={step}]")).await;
        browser.wait_for(place, outcome).await;
    }
    assert_eq!(scene.newest_run().await["budget"]["max_calls"], 900);
    assert_eq!(json!(browser.complaints), json!([]));
}

#[tokio::test]
#[ignore = "needs chromium on PATH"]
async fn a_page_that_is_scrolled_down_shows_that_its_run_or_its_server_is_gone() {
    let scene = Scene::new().await;
    let run = scene.run("eval --json --set budget.max_calls=30").await.exits(4).json();
    let (site, mut browser) = (Site::start(&scene, "ui").await, Browser::start().await);
    let is_seen = |id| {
        format!("scrollTo(0, 9999), scrollY > 0 && document.elementFromPoint(20, 10).id == '{id}'")
    };
    let (url, address) = (site.url(&path(&run)), site.address.clone());
    browser.open(&url).await;
    site.process.kill().await;
    browser.wait_until(&is_seen("offline")).await;
    for command in ["cancel", "delete"] {
        scene.json(&format!("{command} {}", id(&run))).await;
    }
    let _site = scene.spawn(&format!("ui --http {address}"));
    browser.wait_until(&is_seen("gone")).await;
}

#[tokio::test]
#[ignore = "needs chromium on PATH"]
async fn a_run_is_cancelled_only_after_a_question() {
    let scene = Scene::new().await;
    let driver = scene.spawn_held("eval", 4).await;
    let (site, mut browser) = (Site::start(&scene, "ui").await, Browser::start().await);
    browser.open(&site.url(&path(&scene.newest_run().await))).await;
    browser.press("#ask-to-cancel").await;
    browser.wait_for_count("#cancel", 1).await;
    assert_eq!(scene.newest_run().await["state"], "running");
    browser.press("#cancel .danger").await;
    browser.wait_for("#state", "Cancelled").await;
    driver.finish().await.exits(1);
    assert_eq!(json!(browser.complaints), json!([]));
}

#[tokio::test]
#[ignore = "needs chromium on PATH"]
async fn a_report_filters_and_copies_offline_and_fits_a_phone() {
    let scene = Scene::new().await;
    let (run, mut browser) = (scene.optimise(scene.one_round()).await, Browser::start().await);
    let phone = json!({"width": 360, "height": 740, "deviceScaleFactor": 1, "mobile": false});
    browser.call("Emulation.setDeviceMetricsOverride", phone).await;
    open_report(&mut browser, &scene, &run).await;
    assert_eq!(browser.evaluate("document.documentElement.scrollWidth <= 360").await, true);

    browser.press("#more-rows").await;
    browser.wait_for_count(ROW, TEST).await;
    browser.press("[value=wrong]").await;
    browser.wait_for_count(ROW, TEST / 2).await;
    browser.fill("[type=search]", "PARCEL").await;
    browser.wait_for_count(ROW, TEST / 4).await;

    browser.evaluate("navigator.clipboard.writeText = async text => window.copied = text").await;
    browser.press("[data-copy]").await;
    browser.wait_for("[data-copy]", "Copied").await;
    assert_eq!(browser.evaluate("window.copied").await, run["best"]["prompt"]);
    assert_eq!(json!(browser.complaints), json!([]));
}

#[tokio::test]
#[ignore = "needs chromium on PATH"]
async fn markup_in_rows_replies_names_and_labels_stays_text() {
    let scene = Scene::scripted(|request| match Step::of(request) {
        Some(Step::Rewrite | Step::Revise) => {
            Response::json(json!({"prompt": extended(request, MARKUP), "changeSummary": MARKUP}))
        }
        Some(Step::Bucket | Step::Summary) => Response::json(json!({
            "summary": MARKUP,
            "errorPatterns": [{"label": MARKUP, "reason": MARKUP}],
            "suggestedChanges": [{"changeId": "c", "section": "rules", "change": MARKUP, "rationale": MARKUP}],
        })),
        Some(Step::Rule) => Response::json(json!({"sentence": MARKUP})),
Some(Step::Draft) => Response::json(optimizer::reply(request)),
        None if request.model() == council::EVALUATOR => council::models(request),
        None => Response::text(MARKUP),
    })
    .await;
    let row =
        |at| json!({"text": format!("{MARKUP} {at}"), "label": format!("{MARKUP}{}", at % 2)});
    scene.write_rows(tickets::FILE, (0..40).map(row));
    let search = scene.optimise(scene.one_round().with("name", MARKUP)).await;
    scene.write_job(&council::job(&scene.provider).with("name", MARKUP));
    let fusion = scene.json("fuse <img/src=x>").await;

    let (site, mut browser) = (Site::start(&scene, "ui").await, Browser::start().await);
    let row = format!("{}/rows/0", path(&search["children"][0]));
    let filtered = format!("{}?text=%22%3E%3Cimg%3E&class=%22%3E%3Cimg%3E", path(&search));
    let is_clean = "document.querySelectorAll('img, script').length == 1";
    let version = format!("/versions/{}", search["baseline"]["version"].as_str().unwrap());
    let dataset = format!("/datasets/{}", id(&scene.json("dataset list").await[0]));
    let (lists, again) = (["/", "/prompts"].map(String::from), format!("{}/again", path(&search)));
    for page in lists.into_iter().chain([
        path(&search),
        path(&fusion),
        row,
        filtered,
        version,
        dataset,
        again,
    ]) {
        browser.open(&site.url(&page)).await;
        browser.wait_for("main", MARKUP).await;
        assert_eq!(browser.evaluate(is_clean).await, true, "{page}");
    }
    open_report(&mut browser, &scene, &search).await;
    browser.wait_for("h1", MARKUP).await;
    assert_eq!(browser.evaluate(is_clean).await, true);
    assert_eq!(json!(browser.complaints), json!([]));

    // Had any got through, the policy would not have run it.
    let inject = "document.body.append(Object.assign(document.createElement('script'), \
                  {text: 'window.ran = true'})), window.ran";
    assert_eq!(browser.evaluate(inject).await, Value::Null);
    assert_eq!(browser.complaints.len(), 1);
}
