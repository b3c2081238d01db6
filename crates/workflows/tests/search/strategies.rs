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
const STRATEGIES: [Strategy; 7] = [
    Strategy::Auto,
    Strategy::Revise,
    Strategy::Examples,
    Strategy::Rules,
    Strategy::Retrieve,
    Strategy::Pareto,
    Strategy::Reflect,
];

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
    // Retrieval soon has nothing more to try.
    let endless = STRATEGIES.into_iter().filter(|&it| it != Strategy::Retrieve);
    for (strategy, racing) in endless.flat_map(|it| [(it, Some(false)), (it, Some(true))]) {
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
    assert_eq!(standings(&played), [(Standing::Dropped, 32); 6]);
    // The baseline, 96 training rows to find 48 errors in, and the six batches.
    assert_eq!(played.cells, 300 + 96 + 6 * 32);
}

#[test]
fn a_clear_winner_costs_one_batch_and_only_the_last_is_measured_in_full() {
    let played = play(rounds(Strategy::Revise, 1), 0, |prompt, row, _| {
        row as usize % 4 <= generation(prompt)
    });
    let (won, runner_up) = ((Standing::Better, 32), (Standing::RunnerUp, 32));
    assert_eq!(standings(&played), [&[won][..], &[runner_up; 5], &[won]].concat());
    let best = played.search.best.unwrap();
    assert_eq!((best.rows, best.metrics.accuracy), (300, Some(1.0)));
}

#[test]
fn a_winner_of_the_first_rows_alone_meets_no_goal_and_gives_way() {
    let measure = Measure { metric: Metric::Accuracy, class: None };
    let goals =
        vec![Goal { measure, bound: Bound::AtLeast, target: 0.9, is_for_each: false }].into();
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

#[test]
fn ten_times_the_rows_cost_no_more() {
    for strategy in [Strategy::Auto, Strategy::Reflect] {
        let cells = |rows| {
            play(
                design(Search { max_rounds: 1, ..search(strategy) }, [rows, rows, 0], 1),
                0,
                slowly_learning,
            )
            .cells
        };
        assert!(cells(10_000) < cells(1_000) * 5 / 4, "{strategy}");
    }
}

#[test]
fn a_perfect_score_ends_the_search() {
    let played = play(rounds(Strategy::Auto, 10), 0, |prompt, _, _| !prompt.examples.is_empty());
    assert_eq!((played.ending.reason, played.optimizer_calls), (Reason::PerfectScore, 0));
}

#[test]
fn examples_must_gain_more_than_one_row_and_a_short_edit_need_not() {
    let standing = |strategy| {
        let design = design(
            Search { max_rounds: 1, racing: Some(false), ..search(strategy) },
            [40, 100, 0],
            1,
        );
        let is_new = |prompt: &Prompt| generation(prompt) > 0 || !prompt.examples.is_empty();
        standings(&play(design, 0, |prompt, row, _| row % 2 == 0 || row == 1 && is_new(prompt)))[0]
            .0
    };
    assert_eq!(
        [Strategy::Examples, Strategy::Reflect].map(standing),
        [Standing::Costlier, Standing::Better]
    );
}

#[test]
fn a_search_that_ends_unchanged_tells_of_a_large_lead_that_few_rows_could_not_confirm() {
    // Examples mend `mended` of the odd rows, and break two of the even ones.
    let warnings = |selection, mended: u32| {
        let search = Search { max_rounds: 1, racing: Some(false), ..search(Strategy::Examples) };
        let played = play(design(search, [40, selection, 0], 1), 0, |prompt, row, _| {
            let flips = !prompt.examples.is_empty() && row < [4, 2 * mended][row as usize % 2];
            (row % 2 == 0) != flips
        });
        played.warnings
    };
    let told = "A longer candidate led on selection (+10.0 points), but on 30 rows that could \
                be luck, so it was not kept. Add rows.";
    assert_eq!(warnings(30, 5), [told]);
    // One lead is too small to matter, and the other wins.
    assert_eq!([warnings(100, 5), warnings(30, 12)], [[""; 0]; 2]);
}

#[test]
fn auto_begins_with_what_is_free_and_goes_on_with_what_pays() {
    let is_right = |prompt: &Prompt, row, _| {
        (row as usize % 100) < 20 + prompt.template.0.matches("generate").count()
    };
    let played = play(rounds(Strategy::Auto, 3), 0, is_right);
    let strategies = |round: usize| {
        let mut all =
            Vec::from_iter(played.search.rounds[round].candidates.iter().map(|it| it.strategy));
        all.dedup();
        all
    };
    assert_eq!(
        strategies(0),
        [Strategy::Examples, Strategy::Retrieve, Strategy::Rules, Strategy::Revise]
    );
    assert_eq!([1, 2].map(strategies), [[Strategy::Revise]; 2]);
}

#[test]
fn fixed_examples_retire_only_when_far_behind_retrieved_ones() {
    let later_sets = |share_of_a_set| {
        let is_right = |prompt: &Prompt, row, _| match prompt {
            Prompt { retrieval: Some(_), .. } => row % 8 < 7,
            Prompt { examples, .. } if !examples.is_empty() => row % 8 < share_of_a_set,
            _ => row % 8 < 1,
        };
        let played = play(rounds(Strategy::Auto, 10), 0, is_right);
        let later = played.search.rounds[1..].iter().flat_map(|round| &round.candidates);
        later.filter(|it| it.strategy == Strategy::Examples).count()
    };
    assert_eq!(later_sets(3), 0);
    assert!(later_sets(6) > 0);
}

#[test]
fn an_early_win_by_one_row_is_kept_and_renews_no_patience() {
    let ending = |rows_mended: u32| {
        let is_right = |prompt: &Prompt, row: u32, _| {
            row.is_multiple_of(2)
                || generation(prompt) > 0 && (100..100 + 2 * rows_mended).contains(&row)
        };
        let played = play(rounds(Strategy::Rules, 10), 0, is_right);
        (played.search.best.unwrap().round, played.search.rounds.len())
    };
    assert_eq!([1, 4].map(ending), [(1, 3), (1, 4)]);
}
