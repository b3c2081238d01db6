//! A search picks the luckiest of its candidates, and its verdict must not be fooled by that.

use lathe_domain::stats::contrast::Verdict;
use lathe_tests::rehearsal::{design, search};
use lathe_workflows::job::{Search, Strategy};

use crate::{generation, play};

/// Every cell is a toss of a coin, which a rewritten prompt wins with a chance of `skill`.
fn verdicts(
    strategy: Strategy,
    max_rounds: u32,
    seeds: u64,
    skill: f64,
) -> impl Fn(Verdict) -> usize {
    let verdict = |seed| {
        let design =
            design(Search { max_rounds, patience: 0, ..search(strategy) }, [12, 60, 60], seed);
        let played = play(design, 0, |prompt, _, toss| {
            toss < if generation(prompt) > 0 { skill } else { 0.5 }
        });
        played.search.test.unwrap().gain.verdict
    };
    let verdicts: Vec<_> = (0..seeds).map(verdict).collect();
    move |verdict| verdicts.iter().filter(|&&it| it == verdict).count()
}

fn is_not_fooled(strategy: Strategy, max_rounds: u32) {
    let lucky = verdicts(strategy, max_rounds, 200, 0.5);
    assert!(lucky(Verdict::Improved) <= 10, "luck shows a gain in at most one search in twenty");
    assert!(lucky(Verdict::Unchanged) <= 80, "most searches find a lucky candidate");
    let real = verdicts(strategy, max_rounds, 100, 0.8);
    let counts = [Verdict::Improved, Verdict::Inconclusive, Verdict::Unchanged].map(real);
    assert!(counts[0] >= 80, "{counts:?}");
}

#[test]
fn reflect_shows_a_real_gain_and_no_lucky_one() {
    is_not_fooled(Strategy::Reflect, 8);
}

#[test]
fn pareto_shows_a_real_gain_and_no_lucky_one() {
    is_not_fooled(Strategy::Pareto, 4);
}

#[test]
fn auto_shows_a_real_gain_and_no_lucky_one() {
    is_not_fooled(Strategy::Auto, 3);
}
