//! Whole searches whose rewrites change nothing but luck.

use std::hash::{DefaultHasher, Hash, Hasher};

use futures::{StreamExt, stream};
use lathe_tests::{
    provider::{Request, Response},
    tickets::{
        self, Topic,
        optimizer::{Step, extended},
    },
};
use serde_json::{Value, json};

use crate::scene::{Scene, each};

const SEEDS: u64 = 200;
const REWRITE: &str = "Think twice.";

fn hash(of: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    of.hash(&mut hasher);
    hasher.finish()
}

/// Thirty complaints, each filed ten times in slightly other words.
pub fn complaints() -> impl Iterator<Item = Value> {
    (0..300).map(|row| {
        let (ticket, copy) = (1 + row % 30, row / 30);
        let word = |at: usize| String::from_iter((0..6).map(|letter| char::from(b'a' + (hash((ticket, at, letter)) % 26) as u8)));
        let (story, greeting) = (Vec::from_iter((0..9).map(word)).join(" "), ["Hi", "Hello", "Help"][copy % 3]);
        json!({"text": format!("{greeting}, #{ticket}: {story} (attempt {copy})"), "label": Topic::of(ticket).label})
    })
}

/// Each prompt gets each ticket right at the toss of a coin. With `fails`, some of the calls in
/// which the rewrite would do worse than the baseline fail instead.
fn coins(seed: u64, fails: bool) -> impl Fn(&Request) -> Response {
    move |request| match Step::of(request) {
        None => {
            let (ticket, is_rewritten) =
                (tickets::asked(request), request.question().contains(REWRITE));
            let slips = |is_rewritten: bool| hash((seed, ticket, is_rewritten)) % 2 == 1;
            if fails
                && is_rewritten
                && slips(true)
                && !slips(false)
                && hash((seed, ticket)) % 8 == 1
            {
                return Response::error(400, "this row is not to my taste");
            }
            tickets::answer(request, Topic::of(ticket + usize::from(slips(is_rewritten))))
        }
        Some(Step::Rewrite) => Response::json(json!({"prompt": extended(request, REWRITE)})),
        Some(_) => tickets::models(request),
    }
}

async fn assert_seldom_improved(rows: Vec<Value>, fails: bool) {
    let search = async |seed: u64| {
        let scene = Scene::scripted(coins(seed, fails)).await;
        scene.write_rows(tickets::FILE, rows.clone());
        let job = scene.one_round().without("goal").with("model.concurrency", 64);
        let shares = json!({"train": 0.1, "selection": 0.2, "test": 0.7});
        scene.write_job(&job.with("dataset.split", shares).with("dataset.seed", seed));
        scene.run("run --json").await.json()
    };
    let runs = stream::iter(0..SEEDS).map(search).buffered(4).collect::<Vec<_>>().await;
    let verdicts = each(&runs.into(), "/test/verdict");
    let count =
        |verdict: &str| verdicts.as_array().unwrap().iter().filter(|own| *own == verdict).count();
    let [improved, inconclusive] = ["improved", "inconclusive"].map(count);
    println!("of {SEEDS} searches, {inconclusive} were inconclusive and {improved} claimed a gain");
    assert!(improved <= 10 && inconclusive >= 20);
}

#[tokio::test]
#[ignore = "takes minutes; make test-slow runs it"]
async fn luck_seldom_shows_a_gain_on_plain_rows() {
    assert_seldom_improved(tickets::rows(100).collect(), false).await;
}

#[tokio::test]
#[ignore = "takes minutes; make test-slow runs it"]
async fn luck_seldom_shows_a_gain_on_near_duplicates() {
    assert_seldom_improved(complaints().collect(), false).await;
}

#[tokio::test]
#[ignore = "takes minutes; make test-slow runs it"]
async fn luck_seldom_shows_a_gain_when_the_rewrites_worst_calls_fail() {
    assert_seldom_improved(tickets::rows(100).collect(), true).await;
}
