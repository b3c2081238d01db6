//! The live pages, as a browser without scripts gets them.

use lathe_tests::{
    form::unescaped,
    tickets::{self, BILLING},
    web::{self, assert_says, words},
};
use serde_json::{Value, json};

use super::{Site, path};
use crate::scene::{ROWS, Scene, assert_has, id};

#[tokio::test]
async fn rows_are_filtered_by_outcome_class_and_text() {
    let scene = Scene::new().await;
    let (run, site) = (scene.optimise(scene.one_round()).await, Site::start(&scene, "ui").await);
    for (query, rows) in [
        ("", 24),
        ("outcome=fixed", 6),
        ("outcome=broken", 0),
        ("outcome=wrong&class=Refund", 6),
        ("text=PARCEL", 6),
        ("text=billing&outcome=right", 0),
        // A column's name is no part of a row, and no character is a wildcard.
        ("text=label", 0),
        ("text=%25", 0),
        ("text=Ticket_", 0),
    ] {
        let page = site.get(&format!("{}?{query}", path(&run))).await;
        assert_eq!(page.matches("<tr data-outcome").count(), rows, "{query}");
    }
}

#[tokio::test]
async fn paging_reaches_every_row_once() {
    let scene = Scene::new().await;
    let (run, site) = (scene.evaluate(scene.job()).await, Site::start(&scene, "ui").await);
    let (mut seen, mut token) = (Vec::new(), Some(String::new()));
    while let Some(page) = token {
        let page = site.get(&format!("{}?page={page}", path(&run))).await;
        seen.extend(tickets::mentioned(&words(&page)));
        let link = page.split_once("#rows\">Next rows").map(|(before, _)| before);
        token = link.and_then(|it| Some(it.rsplit_once("page=")?.1.into()));
    }
    assert_eq!(seen, Vec::from_iter(1..=ROWS));
}

#[tokio::test]
async fn a_rows_page_has_the_request_that_the_provider_got() {
    let scene = Scene::new().await;
    let job = scene.job().without("search").with("prompt.system", "You sort tickets.");
    let job = job.with("model.temperature", 0.5).with("model.max_output_tokens", 77);
    let job = job.with("model.extra_body", json!({"top_p": 0.9}));
    let (run, site) = (scene.optimise(job).await, Site::start(&scene, "ui").await);
    let best = run["test"]["best_experiment"].as_str().unwrap();
    let page = unescaped(&words(&site.get(&format!("/runs/{best}/rows/0")).await));
    let (page, body) = page.split_once(" All that was sent, as JSON").unwrap();

    let ticket = tickets::mentioned(page).next().unwrap();
    let mut requests = scene.requests_to(tickets::TASK_MODEL).into_iter();
    let sent = requests.rfind(|it| tickets::asked(it) == ticket).unwrap();
    let turns =
        sent.messages().flat_map(|it| [it.role, it.content]).flat_map(str::split_whitespace);
    assert!(
        page.ends_with(&format!("to apprentice {}", Vec::from_iter(turns).join(" "))),
        "{page}"
    );
    assert_eq!(body.parse::<Value>().unwrap(), sent.body);
    assert_eq!(
        web::send(&site.address, &format!("GET /runs/{best}/rows/24"), &[], "").await.0,
        404
    );
}

#[tokio::test]
async fn a_run_that_its_budget_stopped_resumes_with_a_higher_one_and_its_own_keys() {
    let scene = Scene::new().await;
    std::fs::create_dir(scene.path("job")).unwrap();
    let job = scene.job().with("dataset.path", format!("../{}", tickets::FILE));
    scene.write(
        "job/lathe.toml",
        job.with("budget.max_calls", 10).with("model.api_key_env", "KEY").to_string(),
    );
    scene.write("job/.env", "KEY=sesame");
    let run = scene.run("eval job/lathe.toml --json").await.exits(4).json();
    let site = Site::start(&scene, "ui").await;
    assert_says(
        &site.get(&path(&run)).await,
        &["Its budget is used up.", "Resume with this budget"],
    );

    let resume = format!("{}/resume", path(&run));
    assert_eq!(site.post(&resume, "max_calls=many").await.0, 400);
    assert_eq!(site.post(&resume, "max_calls=500").await.0, 303);
    let ended = scene.json(&format!("watch {}", id(&run))).await;
    assert_has(&ended, json!({"state": "completed", "usage": {"calls": ROWS}}));
    assert_eq!(scene.provider.requests()[ROWS - 1].header("authorization"), Some("Bearer sesame"));

    let (status, page) = site.post(&format!("{}/stop", path(&run)), "").await;
    assert_eq!(status, 409);
    assert_says(&page, &["The run is completed"]);
    site.process.interrupt();
    site.process.finish().await.exits(0);
}

#[tokio::test]
async fn the_list_starts_empty_and_each_round_is_charted_at_what_had_been_spent() {
    let scene = Scene::new().await;
    let site = Site::start(&scene, "ui").await;
    assert_says(&site.get("/").await, &["No runs yet."]);
    let run = scene.optimise(scene.job()).await;
    assert_says(&site.get("/").await, &["tickets", "25.0% → 100.0% improved", "252 calls"]);

    let page = site.get(&path(&run)).await;
    // The test's 48 calls belong to no round.
    assert_says(
        &page,
        &["Baseline: 25.0% after 24 calls", "Round 3: 100.0% after 204 calls", &BILLING.rule()],
    );
}
