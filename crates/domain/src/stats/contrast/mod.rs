//! Two experiments over the same rows, compared row by row.
//!
//! Calls seldom fail at random: a longer prompt is the one that times out. So where only the
//! challenger's call failed, it counts as wrong, and where the incumbent's did, the row is left out.
//! A verdict goes further. It must hold both if every such call would have gone the challenger's
//! way, and if none would.

mod odds;
mod tolerance;

use std::collections::BTreeMap;

pub use odds::Duel;
use serde::{Deserialize, Serialize};
pub use tolerance::Bar;

use crate::{
    scoring::{
        cell::{Grade, RowCells},
        goal::{Goals, TIE},
        metrics::{Confusion, Mark, Metric, Metrics, Names},
    },
    stats::{ALPHA, Bootstrap, Grouped, drift::Drift, sign_test, with_zero},
};

/// Below this many distinct rows a bootstrap's interval is too narrow to be trusted alone.
const BOOTSTRAP_FLOOR: usize = 20;
/// Fewer changed rows than this all go one way by chance more than 2.5% of the time.
const CHANGES_FLOOR: usize = 6;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Contrast {
    pub rows: u32,
    pub incumbent: Metrics,
    pub challenger: Metrics,
}

/// The challenger's gain in the headline measure, signed so that positive is towards the goal.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Gain {
    pub contrast: Contrast,
    pub gain: Option<f64>,
    /// At the bootstrap's confidence. There is none over fewer than two distinct rows.
    pub interval: Option<(f64, f64)>,
    pub verdict: Verdict,
    #[serde(default = "usual_confidence")]
    pub confidence: f64,
    /// Set if other models answered the two, although the same was asked for: a sentence that names
    /// them. The gain then says nothing of the prompts.
    pub drift: Option<String>,
}

/// What lies between two versions besides their prompts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Terms {
    /// Different models were asked, so it is no drift that different ones answer.
    pub are_two_models: bool,
    /// The loss that still counts as no worse, if that is a question.
    pub tolerance: Option<f64>,
}

fn usual_confidence() -> f64 {
    1.0 - ALPHA
}

/// Whether a challenger with this gain is behind. Significant or not, nothing then speaks for it.
pub fn is_a_loss(gain: f64) -> bool {
    gain < -TIE
}

crate::words! {
    pub enum Verdict {
        Improved = "improved",
                Inconclusive = "inconclusive",
        Worse = "worse",
        /// The search kept the baseline.
        Unchanged = "unchanged",
        /// The challenger loses less than a tolerance, if anything.
        NoWorse = "no_worse",
    }
}

#[derive(Clone)]
struct Pair {
    group: u64,
    incumbent: Mark,
    challenger: Mark,
    /// The challenger's call failed, and is marked as wrong.
    has_failed: bool,
}

/// Folds a stream of paired cells into a [`Contrast`] or a [`Gain`].
#[derive(Default)]
pub struct Pairing {
    names: Names,
    rows: u32,
    pairs: Vec<Pair>,
    /// Where only the incumbent's call failed. It is marked as wrong.
    left_out: Vec<Pair>,
    drift: Drift,
}

impl Pairing {
    /// Pairs the row's cells repetition by repetition. Sharing a group, they are one observation.
    pub fn push(&mut self, group: u64, incumbent: &RowCells, challenger: &RowCells) {
        self.drift.push(incumbent, challenger);
        let before = self.pairs.len();
        for cells in incumbent.0.iter().zip(&challenger.0) {
            let (Some(old), Some(new)) = cells else { continue };
            let has_failed = new.grade == Grade::Failed;
            let (list, incumbent, challenger) = match (self.names.mark(old), self.names.mark(new)) {
                (Some(old), Some(new)) => (&mut self.pairs, old, new),
                (Some(old), None) if has_failed => {
                    (&mut self.pairs, old.clone(), old.taken_as(false))
                }
                (None, Some(new)) if old.grade == Grade::Failed => {
                    (&mut self.left_out, new.taken_as(false), new)
                }
                _ => continue,
            };
            list.push(Pair { group, incumbent, challenger, has_failed });
        }
        self.rows += u32::from(self.pairs.len() > before);
    }

    pub fn contrast(&self) -> Contrast {
        let (incumbent, challenger) = confusions([(&self.pairs[..], 1)]);
        Contrast {
            rows: self.rows,
            incumbent: incumbent.metrics(&self.names),
            challenger: challenger.metrics(&self.names),
        }
    }

    /// A paired bootstrap, in which a group's rows are drawn together.
    pub fn gain(mut self, terms: Terms, goals: &Goals, bootstrap: Bootstrap) -> Gain {
        let (measure, direction) = goals.headline();
        let class = measure.class.as_deref().map(|class| self.names.index(class));
        let test = Test {
            metric: measure.metric,
            class,
            direction,
            bootstrap,
            bounds_a_loss: terms.tolerance.is_some(),
        };
        let (gain, contrast) = (test.gain(confusions([(&self.pairs[..], 1)])), self.contrast());

        let is_whole = self.left_out.is_empty() && !self.pairs.iter().any(|pair| pair.has_failed);
        let interval = if is_whole {
            test.interval(self.pairs)
        } else {
            let [against, for_it] =
                [false, true].map(|is_lucky| test.interval(self.filled_in(is_lucky)));
            against.zip(for_it).map(|(one, other)| (one.0.min(other.0), one.1.max(other.1)))
        };
        let verdict = match interval {
            Some((low, _)) if low > TIE => Verdict::Improved,
            Some((low, _)) if terms.tolerance.is_some_and(|it| low > TIE - it) => Verdict::NoWorse,
            Some((_, high)) if high < -TIE => Verdict::Worse,
            _ => Verdict::Inconclusive,
        };
        let (confidence, drift) = (bootstrap.confidence, self.drift.finding(!terms.are_two_models));
        Gain { contrast, gain, interval, verdict, confidence, drift }
    }

    /// Every pair, with each failed call taken to have gone the challenger's way, or the other.
    fn filled_in(&self, is_lucky: bool) -> Vec<Pair> {
        let own = self.pairs.iter().map(|pair| match pair.has_failed {
            true => Pair { challenger: pair.challenger.taken_as(is_lucky), ..pair.clone() },
            false => pair.clone(),
        });
        let theirs =
            |pair: &Pair| Pair { incumbent: pair.incumbent.taken_as(!is_lucky), ..pair.clone() };
        own.chain(self.left_out.iter().map(theirs)).collect()
    }
}

/// What a gain is measured in.
struct Test {
    metric: Metric,
    class: Option<usize>,
    direction: f64,
    bootstrap: Bootstrap,
    /// The interval's lower end is to say how much can have been lost.
    bounds_a_loss: bool,
}

impl Test {
    fn gain(&self, (incumbent, challenger): (Confusion, Confusion)) -> Option<f64> {
        let value = |arm: Confusion| arm.get(self.metric, self.class);
        Some(self.direction * (value(challenger)? - value(incumbent)?) + 0.0)
    }

    /// The interval of the gain. It holds 0 unless the difference is significant.
    fn interval(&self, mut pairs: Vec<Pair>) -> Option<(f64, f64)> {
        let Self { metric, class, direction, bootstrap, bounds_a_loss } = *self;
        let gain = self.gain(confusions([(&pairs[..], 1)]))?;
        pairs.sort_by_key(|pair| pair.group);
        let groups: Vec<_> = pairs.chunk_by(|a, b| a.group == b.group).collect();
        let interval = match metric {
            Metric::Accuracy | Metric::Score => {
                scores(&pairs, metric, class, direction).interval(bootstrap)
            }
            _ => resample(&groups, bootstrap, |arms| self.gain(arms).unwrap_or(0.0)),
        }?;
        let is_significant = match metric {
            Metric::Accuracy if class.is_none() => {
                sign_test_passes(&groups, direction * interval.0.signum(), bootstrap.confidence)
            }
            _ => {
                groups.len() >= BOOTSTRAP_FLOOR && changed(&groups, metric, class) >= CHANGES_FLOOR
            }
        };
        let (low, high) = if is_significant { interval } else { with_zero(interval) };
        let hidden = bounds_a_loss.then(|| {
            tolerance::hidden_loss(gain, bearing(&groups, metric, class), bootstrap.confidence)
        });
        Some((hidden.flatten().map_or(low, |loss| low.min(-loss)), high))
    }
}

/// For a measure that is a mean over cells.
fn scores(pairs: &[Pair], metric: Metric, figure: Option<usize>, direction: f64) -> Grouped {
    let value = |mark: &Mark| mark.value(metric, figure);
    let delta = |pair: &Pair| {
        Some((pair.group, direction * (value(&pair.challenger)? - value(&pair.incumbent)?)))
    };
    Grouped(pairs.iter().filter_map(delta).collect())
}

/// For a measure of the confusions, to which groups that are marked alike are one kind.
fn resample(
    groups: &[&[Pair]],
    bootstrap: Bootstrap,
    statistic: impl Fn((Confusion, Confusion)) -> f64,
) -> Option<(f64, f64)> {
    let mut kinds = BTreeMap::new();
    for &group in groups {
        let marks = group.iter().map(|it| [it.incumbent.outcome(), it.challenger.outcome()]);
        kinds.entry(marks.collect::<Vec<_>>()).or_insert((group, 0)).1 += 1;
    }
    let (kinds, counts): (Vec<_>, Vec<_>) = kinds.into_values().unzip();
    bootstrap.interval(&counts, |drawn| {
        statistic(confusions(kinds.iter().copied().zip(drawn.iter().copied())))
    })
}

/// The two arms' confusions over some pairs, each taken so many times.
fn confusions<'a>(drawn: impl IntoIterator<Item = (&'a [Pair], u32)>) -> (Confusion, Confusion) {
    let (mut incumbent, mut challenger) = (Confusion::default(), Confusion::default());
    for (pairs, times) in drawn {
        for pair in pairs {
            incumbent.add(&pair.incumbent, times);
            challenger.add(&pair.challenger, times);
        }
    }
    (incumbent, challenger)
}

/// How many groups the measure is over.
fn bearing(groups: &[&[Pair]], metric: Metric, class: Option<usize>) -> usize {
    let bears = |Pair { incumbent, challenger, .. }: &Pair| match class {
        _ if matches!(metric, Metric::Score | Metric::Accuracy) => {
            incumbent.value(metric, class).is_some()
        }
        Some(class) => [incumbent, challenger].iter().any(|it| it.seen_by(class).is_some()),
        None => true,
    };
    groups.iter().filter(|group| group.iter().any(bears)).count()
}

/// How many groups are marked differently, in a way that bears on the class if there is one.
fn changed(groups: &[&[Pair]], metric: Metric, class: Option<usize>) -> usize {
    let differs = |Pair { incumbent, challenger, .. }: &Pair| match class {
        _ if matches!(metric, Metric::Score | Metric::Accuracy) => {
            incumbent.value(metric, class) != challenger.value(metric, class)
        }
        Some(class) => incumbent.seen_by(class) != challenger.seen_by(class),
        None => incumbent != challenger,
    };
    groups.iter().filter(|group| group.iter().any(differs)).count()
}

fn sign_test_passes(groups: &[&[Pair]], direction: f64, confidence: f64) -> bool {
    let change =
        |pair: &Pair| f64::from(pair.challenger.correct) - f64::from(pair.incumbent.correct);
    let changes = groups.iter().map(|group| direction * group.iter().map(change).sum::<f64>());
    let wins = changes.clone().filter(|&change| change > 0.0).count();
    let losses = changes.filter(|&change| change < 0.0).count();
    sign_test(wins as u32, losses as u32) <= (1.0 - confidence) / 2.0
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::scoring::{
        cell::tests::{judged, row},
        goal::{Bound, tests::goal},
    };

    pub const FIXED: (&str, &str) = ("a>b", "a>a");
    pub const BROKEN: (&str, &str) = ("a>a", "a>b");
    pub const SAME: (&str, &str) = ("b>b", "b>b");

    pub fn pairing(runs: &[(usize, (&str, &str))]) -> Pairing {
        let mut pairing = Pairing::default();
        let rows = runs.iter().flat_map(|&(count, pair)| std::iter::repeat_n(pair, count));
        for (at, (before, after)) in rows.enumerate() {
            pairing.push(at as u64, &row(before), &row(after));
        }
        pairing
    }

    fn verdict(runs: &[(usize, (&str, &str))]) -> Verdict {
        pairing(runs).gain(Terms::default(), &Goals::default(), Bootstrap::new(0)).verdict
    }

    #[test]
    fn a_clear_gain_lies_inside_its_interval() {
        let gain = pairing(&[(30, FIXED), (5, BROKEN), (65, SAME)]).gain(
            Terms::default(),
            &Goals::default(),
            Bootstrap::new(0),
        );
        let (low, high) = gain.interval.unwrap();
        assert!((gain.gain.unwrap() - 0.25).abs() < TIE);
        assert!((0.12..0.17).contains(&low) && (0.33..0.38).contains(&high), "{low} {high}");
        assert_eq!(gain.verdict, Verdict::Improved);
        assert_eq!(verdict(&[(5, FIXED), (30, BROKEN), (65, SAME)]), Verdict::Worse);
    }

    #[test]
    fn five_fixed_rows_are_too_few_whatever_the_interval_says() {
        assert_eq!(verdict(&[(5, FIXED), (45, SAME)]), Verdict::Inconclusive);
        assert_eq!(verdict(&[(6, FIXED), (44, SAME)]), Verdict::Improved);
    }

    #[test]
    fn a_class_of_a_few_rows_proves_nothing_however_many_others_there_are() {
        let goals = Goals::from(vec![goal(Metric::Recall, Some("a"), Bound::AtLeast, 0.9)]);
        let others = (30, ("b>c", "b>b"));
        let verdict = |fixed| {
            pairing(&[(fixed, FIXED), others])
                .gain(Terms::default(), &goals, Bootstrap::new(0))
                .verdict
        };
        assert_eq!([5, 6].map(verdict), [Verdict::Inconclusive, Verdict::Improved]);
    }

    #[test]
    fn repetitions_count_once() {
        let often = |text: &str| format!("{text} ").repeat(10);
        assert_eq!(
            verdict(&[(5, (&often("a>b"), &often("a>a"))), (45, SAME)]),
            Verdict::Inconclusive
        );
    }

    #[test]
    fn a_gain_may_be_in_one_dimension_of_a_judge() {
        let gain = |figure| {
            let mut pairing = Pairing::default();
            for at in 0..30 {
                let tone = 0.5 + f64::from(at % 2) / 2.0;
                pairing.push(at as u64, &judged(1.0, 0.5).into(), &judged(1.0, tone).into());
            }
            let goals = vec![goal(Metric::Score, figure, Bound::AtLeast, 0.9)];
            let gain = pairing.gain(Terms::default(), &goals.into(), Bootstrap::new(0));
            (gain.gain, gain.verdict)
        };
        assert_eq!(gain(None), (Some(0.125), Verdict::Improved));
        assert_eq!(gain(Some("quality.tone")), (Some(0.25), Verdict::Improved));
        assert_eq!(gain(Some("quality.facts")), (Some(0.0), Verdict::Inconclusive));
    }

    #[test]
    fn duplicates_count_once() {
        let mut pairing = pairing(&[(40, SAME)]);
        (0..20).for_each(|_| pairing.push(999, &row(FIXED.0), &row(FIXED.1)));
        assert_eq!(
            pairing.gain(Terms::default(), &Goals::default(), Bootstrap::new(0)).verdict,
            Verdict::Inconclusive
        );
    }

    #[test]
    fn a_failed_call_counts_against_the_challenger_and_never_for_it() {
        const OURS: (&str, &str) = ("a>a", "a>!");
        const THEIRS: (&str, &str) = ("a>!", "a>a");
        let contrast =
            pairing(&[(1, OURS), (1, THEIRS), (1, ("a>!", "a>!")), (3, SAME)]).contrast();
        let accuracies = [contrast.incumbent.accuracy, contrast.challenger.accuracy];
        assert_eq!((contrast.rows, accuracies), (4, [Some(1.0), Some(0.75)]));

        assert_eq!(verdict(&[(8, FIXED), (372, SAME)]), Verdict::Improved);
        assert_eq!(verdict(&[(8, FIXED), (20, OURS), (372, SAME)]), Verdict::Inconclusive);
        assert_eq!(
            verdict(&[(8, FIXED), (20, ("a>!", "a>b")), (372, SAME)]),
            Verdict::Inconclusive
        );
        assert_eq!(verdict(&[(20, THEIRS), (380, SAME)]), Verdict::Inconclusive);
        assert_eq!(verdict(&[(20, OURS), (380, SAME)]), Verdict::Inconclusive);
        assert_eq!(verdict(&[(60, FIXED), (20, OURS), (320, SAME)]), Verdict::Improved);
    }

    #[test]
    fn an_inconclusive_interval_holds_zero() {
        let gain = pairing(&[(5, FIXED), (7, SAME)]).gain(
            Terms::default(),
            &Goals::default(),
            Bootstrap::new(0),
        );
        assert_eq!((gain.verdict, gain.interval.unwrap().0), (Verdict::Inconclusive, 0.0));
    }

    #[test]
    fn the_gain_is_in_the_goals_measure_and_direction() {
        let goals = Goals::from(vec![goal(Metric::Recall, Some("a"), Bound::AtMost, 0.1)]);
        let gain =
            pairing(&[(20, BROKEN), (60, SAME)]).gain(Terms::default(), &goals, Bootstrap::new(0));
        assert_eq!((gain.gain, gain.verdict), (Some(1.0), Verdict::Improved));
    }
}
