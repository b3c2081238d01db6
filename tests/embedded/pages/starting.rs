//! Starting runs from the pages, and the pages of what a project keeps.

use lathe_tests::{
    form::{Form, multipart, unescaped},
    tickets::{self, OPTIMIZER, TASK_MODEL},
    web::{self, assert_says},
};
use serde_json::{Value, json};

use super::{Site, path};
use crate::scene::{ROWS, Scene, assert_has, each, id};

/// As a spreadsheet saves it, with a space after some of its labels.
pub fn tickets_csv() -> String {
    let line = |at| {
        let row = tickets::row(at);
        format!("{},{}{}\r\n", row["text"], row["label"].as_str().unwrap(), " ".repeat(at % 2))
    };
    "\u{feff}text,label\r\n".to_owned() + &String::from_iter((1..=ROWS).map(line))
}

impl Site {
    async fn upload(&self, name: &str, contents: &str, layout: &str) -> (u16, String) {
        let (header, body) = multipart(("layout", layout), name, contents);
        web::send(&self.address, "POST /new", &[header], &body).await
    }

    async fn submit(&self, form: &Form, step: &str) -> (u16, String) {
        self.post("/new/job", &form.clone().with("step", step).encoded()).await
    }

    /// Presses Start, and returns the run once it has ended.
    async fn run(&self, scene: &Scene, form: &Form) -> Value {
        let (status, page) = self.submit(form, "start").await;
        assert_eq!(status, 303, "{}", web::words(&page));
        scene
            .json(&format!("watch {}", &page.split_once("location: /runs/").unwrap().1[..36]))
            .await
    }
}

async fn filled(scene: &Scene, site: &Site) -> Form {
    let form = Form::of(&site.upload("tickets.csv", &tickets_csv(), "").await.1);
    let form = form.with("model.name", TASK_MODEL).with("model.base_url", scene.provider.url());
    form.with("optimizer.name", OPTIMIZER).with("prompt.text", tickets::PROMPT)
}

#[tokio::test]
async fn a_file_becomes_the_run_that_its_downloaded_job_gives() {
    let scene = Scene::new().await;
    let site = Site::start(&scene, "ui").await;
    let form = filled(&scene, &site).await.with("budget.max_calls", 900);
    assert_eq!([form.get("expected"), form.get("inputs")], [["label"], ["text"]]);
    assert_says(&site.submit(&form, "plan").await.1, &["Forecast", "24 distinct rows of test"]);
    assert_eq!(scene.provider.calls(), 0);

    let tried = site.submit(&form.clone().with("row", 3), "try").await.1;
    assert_says(&tried, &["Row 3 ✕ Incorrect", "Expected shipping"]);
    let [sent] = &scene.provider.requests()[..] else { panic!() };
    assert!(
        sent.question().contains("Ticket #3:") && sent.body.to_string().contains("\"billing\"")
    );

    let run = site.run(&scene, &form).await;
    assert_has(
        &run,
        json!({"name": "tickets", "test": {"verdict": "improved"}, "budget": {"max_calls": 900}}),
    );
    let download = site.submit(&form, "download").await.1;
    scene.write("lathe.toml", download.split_once("\r\n\r\n").unwrap().1);
    scene.write("tickets.csv", tickets_csv());
    assert_eq!(scene.json("run").await["id"], run["id"]);
}

#[tokio::test]
async fn a_run_of_the_command_line_starts_again_with_a_change() {
    let scene = Scene::new().await;
    let (first, site) = (scene.optimise(scene.one_round()).await, Site::start(&scene, "ui").await);
    let form = Form::of(&site.get(&format!("{}/again", path(&first))).await);
    assert_eq!(form.get("inputs"), ["text"]);
    assert_eq!(site.run(&scene, &form).await["id"], first["id"]);
    let rest = form.get("rest")[0].replace("max_rounds = 1", "max_rounds = 3");
    assert_eq!(site.run(&scene, &form.with("rest", rest)).await["test"]["best"], 1.0);

    // The job and the rows, as their pages give them.
    let dataset = id(&scene.json("dataset list").await[0]).to_owned();
    for (name, from) in [
        ("lathe.toml", format!("{}/job", path(&first))),
        (&format!("{}.jsonl", &dataset[..8]), format!("/datasets/{dataset}/rows")),
    ] {
        scene.write(name, site.get(&from).await.split_once("\r\n\r\n").unwrap().1);
    }
    assert_eq!(scene.json("run").await["id"], first["id"]);
}

#[tokio::test]
async fn a_refusal_keeps_what_was_typed_and_nothing_is_run_or_read() {
    let scene = Scene::new().await;
    let site = Site::start(&scene, "ui").await;
    scene.write("secret.txt", "sesame");
    let form = filled(&scene, &site)
        .await
        .with("prompt.system", "\n<b>Be \"brief\"</b>\n")
        .with("row", 81);
    for (key, value, step, refusal) in [
        ("budget.max_cost", "a lot", "start", "budget.max_cost: this must be a number"),
        ("prompt.text", "{{txt}}", "plan", "prompt.text: "),
        ("model.api_key_env", "NO_SUCH_KEY", "start", "NO_SUCH_KEY"),
        ("rest", "[search", "download", "line 1: this is not valid TOML"),
        ("rest", "prompt.tools_file = 'secret.txt'", "try", "can name no file and no command"),
        (
            "rest",
            "[[judge]]\nname = 'a'\ncommand = ['touch', 'ran']",
            "start",
            "judge[0].command: ",
        ),
        ("name", "", "try", "there is no row 81"),
    ] {
        let typed = form.clone().with(key, value).with("name", "mine");
        let (status, page) = site.submit(&typed, step).await;
        assert!(
            status == 400 && unescaped(&web::words(&page)).contains(refusal),
            "{}",
            web::words(&page)
        );
        for kept in [key, "prompt.system", "model.base_url", "inputs"] {
            assert_eq!(Form::of(&page).get(kept), typed.get(kept), "{kept}");
        }
    }
    assert_eq!((scene.json("list").await, scene.path("ran").exists()), (json!([]), false));

    for key in ["test", "selection", "path"] {
        let layout = format!("{key} = {:?}", scene.path(tickets::FILE));
        let (status, page) = site.upload("tickets.csv", &tickets_csv(), &layout).await;
        assert_eq!(status, 400, "{key}");
        assert_says(&page, &["can name no file and no command"]);
    }
    assert_eq!(each(&scene.json("dataset list").await, "/columns"), json!([["text", "label"]]));
}

#[tokio::test]
async fn a_conversation_is_tried_with_every_label_to_choose_from() {
    let scene = Scene::new().await;
    let site = Site::start(&scene, "ui").await;
    let line = |row: Value| {
        let turns = [("user", &row["text"]), ("assistant", &row["label"])];
        format!(
            "{}\n",
            json!({"messages": turns.map(|(role, it)| json!({"role": role, "content": it}))})
        )
    };
    let page =
        site.upload("chats.jsonl", &String::from_iter(tickets::rows(40).map(line)), "").await.1;
    let form = Form::of(&page).with("model.base_url", scene.provider.url()).with("row", 2);
    assert_says(&site.submit(&form, "try").await.1, &["Ticket #2:", "Expected refund"]);
}

#[tokio::test]
async fn a_model_that_is_not_there_is_reported_by_the_trial() {
    let scene = Scene::new().await;
    let site = Site::start(&scene, "ui").await;
    let closed = format!("http://127.0.0.1:{}/v1", lathe_tests::services::free_port());
    let (status, page) =
        site.submit(&filled(&scene, &site).await.with("model.base_url", closed), "try").await;
    assert_eq!(status, 400);
    assert_says(&page, &["refused"]);
    assert_eq!(scene.newest_run().await["state"], "cancelled");
}

#[tokio::test]
async fn columns_that_cannot_be_guessed_are_asked_for_and_a_bad_file_is_named() {
    let scene = Scene::new().await;
    let site = Site::start(&scene, "ui").await;
    let line =
        |at: usize| format!("Letter {at};{};{}\n", ["x", "y"][at % 2], ["p", "q", "r"][at % 3]);
    let file = "Sent in May\nbody;desk;floor\n".to_owned() + &String::from_iter((0..30).map(line));
    let page = site.upload("../post.csv", &file, "header_row = 2\r\n").await.1;
    assert_says(&page, &["post.csv: cannot tell which of"]);

    // Even Start stops at the new prompt, which nobody has seen.
    let picked =
        Form::of(&page).with("expected", "floor").with("inputs", "body").with("model.name", "mine");
    let form = Form::of(&site.submit(&picked, "start").await.1);
    assert!(form.get("prompt.text")[0].ends_with("\n\n{{body}}"), "{form:?}");
    let job = site.submit(&form, "download").await.1;
    for line in ["path = \"post.csv\"", "header_row = 2", "expected = \"floor\"", "name = \"mine\""]
    {
        assert!(job.contains(line), "{job}");
    }

    let edited = form.with("prompt.text", "Mine: {{body}} {{desk}}").with("inputs", "desk");
    let kept = Form::of(&site.submit(&edited, "columns").await.1);
    assert_eq!(
        [kept.get("prompt.text"), kept.get("inputs")],
        [["Mine: {{body}} {{desk}}"], ["desk"]]
    );

    let (status, page) = site.upload("empty.csv", "text,label\n", "sheet = May").await;
    let words = web::words(&page);
    assert!(
        status == 400 && words.contains(" empty.csv") && words.contains("sheet = May"),
        "{words}"
    );
}

#[tokio::test]
async fn a_file_over_the_limit_is_refused_by_its_size() {
    let scene = Scene::new().await;
    let site = Site::start(&scene, "ui").await;
    let (status, page) = site.upload("large.csv", &"a".repeat(200_000_000), "").await;
    assert_eq!(status, 400);
    assert_says(&page, &["the file is larger than 200 MB"]);
}

#[tokio::test]
async fn another_origin_starts_nothing() {
    let scene = Scene::new().await;
    let site = Site::start(&scene, "ui").await;
    let form = filled(&scene, &site).await.with("step", "start").encoded();
    for request in ["POST /new", "POST /new/job"] {
        let (status, page) =
            web::send(&site.address, request, &["Sec-Fetch-Site: cross-site"], &form).await;
        assert!(status == 403 && !page.contains("access-control-"), "{page}");
    }
    assert_eq!(scene.json("list").await, json!([]));
}

#[tokio::test]
async fn datasets_versions_and_models_have_pages() {
    let scene = Scene::new().await;
    let site = Site::start(&scene, "ui").await;
    for (page, words) in
        [("datasets", "No datasets"), ("prompts", "No prompts"), ("models", "No model")]
    {
        assert_says(&site.get(&format!("/{page}")).await, &[words]);
    }
    let run = scene.optimise(scene.job()).await;
    scene
        .json(&format!(
            "model set mini --model {TASK_MODEL} --base-url {} --input-price 2",
            scene.provider.url()
        ))
        .await;
    assert_says(&site.get("/models").await, &["mini apprentice ✓ Enabled", "$2.00 in"]);
    assert_says(&site.get("/datasets").await, &["text, label, note, email", "80 rows 1 run"]);
    assert_says(&site.get("/prompts").await, &["tickets"]);
    let best = site.get(&format!("/versions/{}", run["best"]["version"].as_str().unwrap())).await;
    assert_says(&best, &["Version 4", "What changed", "Lineage Version 1 Version 2"]);

    let dataset = format!("/datasets/{}", id(&scene.json("dataset list").await[0]));
    assert_says(&site.get(&format!("{dataset}?page=75")).await, &["80 rows", "email Ticket #76:"]);
    let form = Form::of(&site.post(&format!("{dataset}/job"), "").await.1);
    assert_eq!(form.get("model.registered"), ["mini"]);
    let measured = site.run(&scene, &form.with("kind", "experiment")).await;
    assert_has(&measured, json!({"model": TASK_MODEL, "cells": {"total": ROWS}}));
}
