//! What the strategies and the race decide, and what that costs.

use lathe_domain::{
    prompt::Prompt,
    run::Reason,
    scoring::{
        goal::{Bound, Goal, Measure},
        metrics::Metric,
    },
};
use lathe_tests::rehearsal::{Rehearsal, design, search};
use lathe_workflows::{
    design::Design,
    job::{Search, Strategy},
    workflow::optimization::{Candidate, Standing},
};

use crate::{generation, play};

/// A fusion is a workflow of its own, so that strategy is put to the same questions end to end.
const STRATEGIES: [Strategy; 5] =
    [Strategy::Auto, Strategy::Revise, Strategy::Examples, Strategy::Pareto, Strategy::Reflect];

fn rounds(strategy: Strategy, max_rounds: u32) -> Design {
    design(Search { max_rounds, ..search(strategy) }, [100, 300, 0], 1)
}

fn candidates(played: &Rehearsal) -> impl Iterator<Item = &Candidate> {
    played.search.rounds.iter().flat_map(|round| &round.candidates)
}

fn standings(played: &Rehearsal) -> Vec<(Standing, u32)> {
    candidates(played).map(|it| (it.standing.unwrap(), it.rows)).collect()
}

fn slowly_learning(prompt: &Prompt, _: u32, toss: f64) -> bool {
    toss < 0.5 + 0.03 * generation(prompt) as f64
}

#[test]
fn the_order_of_answers_decides_nothing_and_the_limit_holds() {
    for (strategy, racing) in
        STRATEGIES.into_iter().flat_map(|it| [(it, Some(false)), (it, Some(true))])
    {
        let search = Search {
            racing,
            patience: 0,
            max_rounds: 50,
            max_evaluations: Some(700),
            ..search(strategy)
        };
        let run =
            |disorder| play(design(search.clone(), [40, 100, 0], 1), disorder, slowly_learning);
        let first = run(0);
        assert!((1..4).all(|disorder| run(disorder).search == first.search), "{strategy}");
        assert_eq!(first.ending.reason, Reason::MaxEvaluations, "{strategy}");
        assert_eq!(first.search.meter.evaluations, first.cells);
        assert!((550..=700).contains(&first.cells), "{strategy}: {}", first.cells);
    }
}

#[test]
fn a_candidate_that_cannot_be_measured_is_still_logged_before_its_end() {
    let search = Search { max_evaluations: Some(200), ..search(Strategy::Reflect) };
    let played = play(design(search, [40, 100, 0], 1), 0, slowly_learning);
    let kinds: Vec<_> = played.log.iter().filter_map(|event| event["kind"].as_str()).collect();
    assert!(kinds.ends_with(&["candidate_registered", "candidate_decided", "ended"]), "{kinds:?}");
}

#[test]
fn the_forecast_bounds_the_calls() {
    for strategy in STRATEGIES {
        let played = play(rounds(strategy, 3), 0, slowly_learning);
        let forecast =
            lathe_workflows::workflow::Workflow::Optimization(played.search.into()).forecast();
        let calls = played.cells + played.optimizer_calls;
        assert!(
            (forecast.least..=forecast.most).contains(&calls),
            "{strategy}: {calls} {forecast:?}"
        );
    }
}

#[test]
fn a_clear_loser_costs_one_batch() {
    let played = play(rounds(Strategy::Revise, 1), 0, |prompt, row, _| {
        generation(prompt) == 0 && row % 2 == 0
    });
    assert_eq!(standings(&played), [(Standing::Dropped, 32); 2]);
    // The baseline, twice 40 training rows to find 20 errors in, and the two batches.
    assert_eq!(played.cells, 300 + 2 * 40 + 2 * 32);
}

#[test]
fn a_clear_winner_costs_one_batch_and_only_the_last_is_measured_in_full() {
    let played = play(rounds(Strategy::Revise, 1), 0, |prompt, row, _| {
        row as usize % 4 <= generation(prompt)
    });
    assert_eq!(standings(&played), [(Standing::Better, 32); 2]);
    let best = played.search.best.unwrap();
    assert_eq!((best.rows, best.metrics.accuracy), (300, Some(0.75)));
}

#[test]
fn a_winner_of_the_first_rows_alone_meets_no_goal_and_gives_way() {
    let measure = Measure { metric: Metric::Accuracy, class: None };
    let goals = vec![Goal { measure, bound: Bound::AtLeast, target: 0.9 }].into();
    let is_right =
        |prompt: &Prompt, row, _| if generation(prompt) == 0 { row % 2 == 0 } else { row < 32 };
    let played = play(Design { goals, ..rounds(Strategy::Revise, 1) }, 0, is_right);
    assert_eq!(standings(&played)[0], (Standing::Better, 32));
    assert_eq!(
        (played.ending.reason, played.search.best),
        (Reason::MaxRounds, played.search.baseline)
    );
}

#[test]
fn pareto_measures_only_a_child_that_beats_its_parent_on_their_minibatch() {
    // Of the minibatches, the first is right already, the second is mended and the rest are not.
    let played = play(rounds(Strategy::Pareto, 1), 0, |prompt, row, _| {
        row < 3 + 3 * generation(prompt) as u32
    });
    let dropped = (Standing::Dropped, 0);
    assert_eq!(
        standings(&played),
        [(Standing::Skipped, 0), (Standing::Better, 300), dropped, dropped]
    );
    assert_eq!((played.cells, played.optimizer_calls), (2 * 300 + 7 * 3, 3));
}

#[test]
fn pareto_builds_on_a_worse_version_that_has_rows_of_its_own() {
    let is_right = |prompt: &Prompt, row, _| (row < 100) == (generation(prompt) > 0);
    let played = play(rounds(Strategy::Pareto, 3), 0, is_right);
    assert_eq!(standings(&played)[..4], [(Standing::Worse, 300); 4]);
    let mut parents: Vec<_> = candidates(&played).map(|it| it.parent).collect();
    parents.sort();
    parents.dedup();
    assert_eq!(parents.len(), 2, "the baseline, and one of its four equal children");
}
