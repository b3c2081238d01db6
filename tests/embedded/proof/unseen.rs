//! No row tests a prompt that was tuned on it, or on one like it.

use std::{collections::BTreeSet, fs};

use fastrand::Rng;
use lathe_tests::{
    project::Job,
    provider::{Request, Response},
    tickets::{
        self, ACCOUNT, PROMPT, Topic, mentioned,
        optimizer::{Step, extended},
        row,
    },
};
use serde_json::{Value, json};

use super::{luck::complaints, seen_by_optimizer, tickets_in};
use crate::scene::{ROWS, SELECTION, Scene, TEST, TRAIN, assert_contains, assert_has, id};

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

/// Each rewrite is a little better than the last, so every search has a new winner.
fn ever_better(request: &Request) -> Response {
    const LESSON: &str = "Read the ticket through once more before you answer.";
    match Step::of(request) {
        None => {
            let (ticket, lessons) =
                (tickets::asked(request), request.question().matches(LESSON).count());
            let is_right = Rng::with_seed(ticket as u64).usize(..7) < lessons;
            tickets::answer(request, Topic::of(ticket + usize::from(!is_right)))
        }
        Some(Step::Rewrite) => Response::json(json!({"prompt": extended(request, LESSON)})),
        Some(_) => tickets::models(request),
    }
}

/// With `forgets`, each search has a new store, and only its prompt and lathe.seen from the last.
async fn go_on_five_times(seed: u64, forgets: bool) {
    let (scene, mut rng) = (Scene::scripted(ever_better).await, Rng::with_seed(seed));
    let (mut file, mut newest) = (Vec::from_iter(1..=120), 120);
    let (mut job, mut seen) = (scene.one_round().without("goal"), BTreeSet::new());
    for look in 1..=6 {
        scene.write_rows(tickets::FILE, file.iter().copied().map(row));
        let run = scene.optimise(job.clone().with("dataset.seed", rng.u32(..))).await;
        let test = tickets_in(&scene, &run, "test").await;
        seen.extend(file.iter().filter(|ticket| !test.contains(ticket)));
        assert!(test.is_disjoint(&seen) && test.len() >= 25, "seed {seed}, look {look}: {test:?}");
        assert!(seen_by_optimizer(&scene).is_subset(&seen));
        assert_has(
            &run,
            json!({"best": {"round": 1}, "test": {"looks": if forgets { 1 } else { look }}}),
        );

        if forgets {
            fs::remove_dir_all(scene.path(".lathe")).unwrap();
            job = job.with("prompt.text", text(&run["best"]["prompt"]));
        } else {
            job = job.without("prompt").with("prompt.version", text(&run["result_version"]));
        }
        rng.shuffle(&mut file);
        file.truncate(file.len() - rng.usize(..8));
        let added = rng.usize(1..20);
        file.extend(newest + 1..=newest + added);
        newest += added;
    }
}

#[tokio::test]
async fn rows_come_and_go_and_no_winner_is_tested_on_what_an_ancestor_saw() {
    for seed in 0..3 {
        go_on_five_times(seed, false).await;
    }
}

#[tokio::test]
async fn the_seen_file_does_the_same_for_a_machine_with_no_store() {
    go_on_five_times(3, true).await;
}

#[tokio::test]
async fn near_duplicates_lie_in_one_part_and_count_once() {
    let scene = Scene::new().await;
    scene.write_rows(tickets::FILE, complaints());
    let run = scene.optimise(scene.one_round()).await;
    let test = tickets_in(&scene, &run, "test").await;
    assert_has(&run["test"], json!({"rows": 90, "verdict": "inconclusive"}));
    assert!(test.len() == 9 && test.is_disjoint(&seen_by_optimizer(&scene)));
    assert_eq!(scene.json(&format!("diff {}", id(&run))).await["lift"]["distinct_rows"], 9);

    let accuracy = scene.json("eval").await["spreads"]["accuracy"].take();
    assert!(
        accuracy["high"].as_f64().unwrap() - accuracy["low"].as_f64().unwrap() > 0.25,
        "{accuracy}"
    );
}

#[tokio::test]
async fn a_customers_rows_stay_together_in_one_file_and_across_two() {
    let scene = Scene::new().await;
    let of_customer = |ticket: usize| {
        let mut row = row(ticket);
        row["customer"] = json!((ticket - 1) / 8);
        row
    };
    scene.write_rows(tickets::FILE, (1..=ROWS).map(of_customer));
    let job = scene.one_round().with("dataset.group", "customer");
    let test = tickets_in(&scene, &scene.optimise(job.clone()).await, "test").await;
    assert_eq!(
        (test.len(), BTreeSet::from_iter(test.iter().map(|ticket| (ticket - 1) / 8)).len()),
        (TEST, 3)
    );

    scene.write_rows(tickets::FILE, (1..=60).map(of_customer));
    scene.write_rows("test.jsonl", (61..=ROWS).map(of_customer));
    scene.write_job(&job.with("dataset.test", "test.jsonl"));
    scene.run("run").await.exits(2).says("has the dataset.group of row 57");
    scene.run("run --set dataset.group=custmer").await.exits(2).says("did you mean \"customer\"");
}

/// A rewrite lists the tickets that it was shown, and the task model knows only those and a quarter
/// of the rest.
fn memoriser(request: &Request) -> Response {
    match Step::of(request) {
        None => {
            let ticket = tickets::asked(request);
            let knows = request.question().contains(&format!("[{ticket}]"));
            tickets::answer(request, if knows { Topic::of(ticket) } else { ACCOUNT })
        }
        Some(Step::Rewrite) => {
            let list: String = (1..=ROWS).map(|ticket| format!("[{ticket}]")).collect();
            Response::json(json!({"prompt": extended(request, &format!("Remember these: {list}"))}))
        }
        Some(_) => tickets::models(request),
    }
}

/// Two evaluations of the whole file, and their diff.
async fn diff_of(scene: &Scene, job: Job, candidate: &str) -> Value {
    let baseline = scene.evaluate(job.clone().with("prompt.text", PROMPT)).await;
    let candidate = scene.evaluate(job.with("prompt.text", candidate)).await;
    scene.json(&format!("diff {} {}", id(&baseline), id(&candidate))).await
}

#[tokio::test]
async fn a_diff_counts_only_the_rows_that_a_winner_never_saw() {
    let scene = Scene::scripted(memoriser).await;
    let run = scene.optimise(scene.one_round()).await;
    let unseen = tickets_in(&scene, &run, "test").await;
    let forget = |prompt: String, ticket: &usize| prompt.replace(&format!("[{ticket}]"), "");
    let winner = text(&run["best"]["prompt"]).to_owned();
    let only_unseen = json!({"rows": TEST, "seen_rows": TRAIN + SELECTION});
    assert_has(&diff_of(&scene, scene.job(), &winner).await, only_unseen.clone());

    // On another machine, after an edit by hand that leaves nothing of use on the other rows.
    fs::remove_dir_all(scene.path(".lathe")).unwrap();
    assert!(
        !scene.read("lathe.seen").contains("Remember")
            && mentioned(&scene.read("lathe.seen")).count() == 0
    );
    let edited = format!("{winner}\nAnswer in one word.");
    assert_has(&diff_of(&scene, scene.job(), &edited).await, only_unseen);

    let unrelated = unseen.iter().fold(winner.replace("Remember", "Know"), forget);
    assert_has(
        &diff_of(&scene, scene.job(), &unrelated).await,
        json!({"rows": ROWS, "seen_rows": 0}),
    );
}

#[tokio::test]
async fn a_winner_that_saw_every_row_is_proved_by_none_of_them() {
    let scene = Scene::new().await;
    let run = scene.optimise(scene.one_round().with("dataset.split", "none")).await;
    let winner = text(&run["best"]["prompt"]);
    let diff = diff_of(&scene, scene.job(), winner).await;
    assert_has(
        &diff,
        json!({"rows": 0, "seen_rows": ROWS, "verdict": "need_more_work", "lift": null}),
    );
    scene.run("run").await.exits(2).says("the starting prompt was tuned on these rows");

    scene.write_rows("test.jsonl", (71..=100).map(row));
    let job = scene.one_round().with("prompt.text", winner).with("dataset.test", "test.jsonl");
    let run = scene.optimise(job.with("dataset.overlap", "drop")).await;
    assert_contains(&run["warnings"][1], "10 rows of the test file that the starting prompt");
    assert_eq!(tickets_in(&scene, &run, "test").await, (81..=100).collect());
}

#[tokio::test]
async fn a_seen_row_is_still_seen_after_a_small_edit() {
    let scene = Scene::new().await;
    let originals: Vec<_> = complaints().take(30).collect();
    scene.write_rows(tickets::FILE, originals);
    let run = scene.optimise(scene.one_round()).await;
    scene.write_rows(tickets::FILE, complaints().skip(30).take(30));
    let diff = diff_of(&scene, scene.job(), text(&run["best"]["prompt"])).await;
    assert_has(&diff, json!({"rows": 9, "seen_rows": 21}));
}

#[tokio::test]
async fn a_search_that_finds_an_earlier_winners_text_is_not_tested_on_that_ones_rows() {
    let scene = Scene::new().await;
    scene.optimise(scene.one_round()).await;
    scene.write_rows(tickets::FILE, (101..=128).map(row));
    scene.write_rows("test.jsonl", tickets::rows(ROWS));
    let run = scene.optimise(scene.one_round().with("dataset.test", "test.jsonl")).await;
    assert_has(&run, json!({"rows": {"test": ROWS}, "test": {"rows": TEST}}));
}

#[tokio::test]
async fn a_seen_file_with_a_merge_conflict_is_refused_and_one_with_both_sides_is_read() {
    let scene = Scene::new().await;
    let run = scene.optimise(scene.one_round()).await;
    let lines = scene.read("lathe.seen");
    assert_eq!(scene.run(&format!("export {} --format seen", id(&run))).await.stdout, lines);
    scene.write("lathe.seen", format!("<<<<<<< HEAD\n{lines}"));
    scene.run("eval").await.exits(2).says("lathe.seen:1").says("keep both sides");
    scene.write("lathe.seen", format!("\u{feff}{lines}{lines}\n").replace('\n', "\r\n"));
    scene.run("eval").await.exits(0);
}
