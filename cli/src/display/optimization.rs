//! What a search has shown: its scores, its verdict and its best prompt.

use console::style;
use lathe_domain::text::clip;
use lathe_proto::v1::{self, Contender, Optimization, Test, Verdict};

use super::{
    alternatives, diff,
    summary::{Page, indented},
    text::{confidence, dollars, inline, number, percent, points, table, word},
};

const NOTABLE_GROWTH: f64 = 1.25;

pub fn page(search: &Optimization, is_over: bool) -> Page {
    let (Some(baseline), Some(best)) = (&search.baseline, &search.best) else { return Page::new() };
    // A search that was cut short may not have measured its best on all of them.
    let selection_rows = match baseline.rows == best.rows {
        true => number(best.rows),
        false => format!("{} (best: {})", number(baseline.rows), number(best.rows)),
    };
    let mut scores = vec![
        vec![inline(&search.measure), "rows".into(), "baseline".into(), "best".into()],
        vec!["selection".into(), selection_rows, percent(baseline.score), percent(best.score)],
    ];
    if let Some(test) = &search.test {
        scores.push(vec![
            "test".into(),
            number(test.rows),
            percent(test.baseline),
            percent(test.best),
        ]);
    }
    if let Some(it) = &search.cross_validation {
        scores.push(vec![
            format!("{} folds", it.folds),
            number(it.rows),
            percent(it.baseline),
            percent(it.best),
        ]);
    }
    if best.model != baseline.model {
        let [old, new] = [baseline, best].map(|it| inline(&clip(&it.model, 40)));
        scores.push(vec!["model".into(), String::new(), old, new]);
    }
    if best.version != baseline.version {
        scores.extend(per_row(baseline, best));
    }
    let minimizes = search.minimize() == v1::Objective::Cost;
    let has_rivals = minimizes
        || !search.alternatives.is_empty()
        || search.rounds.iter().flat_map(|it| &it.candidates).any(|it| it.score.is_some());
    let mut findings =
        Vec::from_iter(search.test.iter().flat_map(|test| verdict(test, has_rivals, minimizes)));
    findings.extend(
        search
            .test
            .as_ref()
            .filter(|_| minimizes || best.model != baseline.model)
            .and_then(alternatives::saving),
    );
    findings.extend(
        search.test.iter().flat_map(|test| confirmation(test).into_iter().chain(growth(test))),
    );
    findings.extend(search.cross_validation.iter().flat_map(cross_validation));
    findings.extend(search.test.as_ref().and_then(vote));
    if !search.goals.is_empty() {
        let met = |is_met| if is_met { "met" } else { "not met" };
        let on_test = search.test.as_ref().map(|test| format!(", {} on test", met(test.goals_met)));
        let (goals, on_selection) = (inline(&search.goals.join(", ")), met(search.goals_met));
        findings.push(format!(
            "Goals ({goals}): {on_selection} on selection{}.",
            on_test.unwrap_or_default()
        ));
        findings.extend(
            search
                .test
                .iter()
                .flat_map(|test| &test.unmet_goals)
                .map(|it| format!("  {}", inline(it))),
        );
    }
    let mut page = vec![indented(table("<>>>", &scores)), findings];
    if minimizes || !search.alternatives.is_empty() {
        page.extend([alternatives::front(search), alternatives::trials(search)]);
    }
    if best.version != baseline.version {
        let so_far = if is_over { "" } else { " so far" };
        let has_lost = search.test.as_ref().is_some_and(|test| test.lost);
        let what = if has_lost { "The prompt that lost on test" } else { "The best prompt" };
        let origin = match best.model == baseline.model && best.round > 0 {
            true => format!("from round {}", best.round),
            false => format!("for {}", alternatives::name(&best.model)),
        };
        let title = format!("{what}{so_far}, {origin}:");
        let changes = indented(diff::lines(baseline, best));
        page.extend((!changes.is_empty()).then(|| [title].into_iter().chain(changes).collect()));
    }
    page
}

fn per_row(baseline: &Contender, best: &Contender) -> impl Iterator<Item = Vec<String>> {
    let tokens =
        |it: &Contender| Some(number((it.input_tokens? + it.output_tokens?).round() as u64));
    let cost = |it: &Contender| it.cost_per_1000_usd.map(dollars);
    let lines = [
        ("tokens a row", tokens(baseline).zip(tokens(best))),
        ("cost of 1,000 rows", cost(baseline).zip(cost(best))),
    ];
    lines.into_iter().filter_map(|(name, both)| {
        both.map(|(old, new)| vec![name.into(), String::new(), old, new])
    })
}

fn confirmation(test: &Test) -> Option<String> {
    let it = test.confirmation.as_ref()?;
    let agrees = match it.verdict() {
        Verdict::Improved | Verdict::NoWorse => "confirms it",
        _ => "does not confirm it",
    };
    let gain = gain(it.gain, it.low.zip(it.high), test.confidence);
    Some(format!(
        "The judge \"{}\", which the search never heard from, {agrees}: {gain}.",
        it.judge
    ))
}

fn growth(test: &Test) -> Option<String> {
    let (old, new) = test.baseline_reply_chars.zip(test.best_reply_chars)?;
    let caution = if new > NOTABLE_GROWTH * old {
        " Judges tend to reward length, so read some."
    } else {
        ""
    };
    let [old, new] = [old, new].map(|chars| number(chars.round() as u64));
    (test.verdict() != Verdict::Unchanged)
        .then(|| format!("A reply went from {old} to {new} characters on average.{caution}"))
}

fn vote(test: &Test) -> Option<String> {
    let told = format!(
        "The vote of each row's nearest training rows scores {} on test",
        percent(Some(test.neighbours?))
    );
    Some(match test.neighbours >= test.best {
        true => format!("{told}. That is at least as good as the model, and takes no call to it."),
        false => format!("{told}, with no call to the model."),
    })
}

fn cross_validation(it: &v1::CrossValidation) -> [String; 2] {
    let gain = gain(it.gain, it.low.zip(it.high), it.confidence);
    [
        format!(
            "{} {gain} on rows that each fold's search never saw: {}.",
            style("Cross-validated:").bold(),
            word(it.verdict())
        ),
        "That measures the search as a method. The final prompt was made from all rows, and none \
         has tested it."
            .into(),
    ]
}

fn gain(gain: Option<f64>, interval: Option<(f64, f64)>, level: f64) -> String {
    let interval = interval.map(|(low, high)| {
        format!(" ({} interval {} to {})", confidence(level), points(low), points(high))
    });
    gain.map_or("no gain could be measured".into(), |gain| {
        format!("{} points{}", points(gain), interval.unwrap_or_default())
    })
}

fn verdict(test: &Test, has_rivals: bool, minimizes: bool) -> Vec<String> {
    let gain = gain(test.gain, test.low.zip(test.high), test.confidence);
    let (title, rest) = match test.verdict() {
        Verdict::Improved => {
            (style("Improved:").green(), format!("{gain} on rows the search never saw."))
        }
        Verdict::Worse => {
            let advice = if test.lost { " Keep the baseline." } else { "" };
            (style("Worse:").red(), format!("{gain} on unseen rows.{advice}"))
        }
        Verdict::Unchanged if !has_rivals => {
            (style("Unchanged:"), "no candidate was measured.".into())
        }
        Verdict::Unchanged if minimizes => {
            (style("Unchanged:"), "no cheaper version was good enough.".into())
        }
        Verdict::Unchanged => (style("Unchanged:"), "no candidate beat the baseline.".into()),
        Verdict::NoWorse => {
            let tolerance = points(test.tolerance()).replace('+', "");
            (
                style("No worse:").green(),
                format!("{gain} on unseen rows, which rules out a loss of {tolerance}."),
            )
        }
        _ if test.confirmation.is_some() && test.low > Some(0.0) => {
            let advice = if test.lost { " Keep the baseline." } else { "" };
            (
                style("Inconclusive:").yellow(),
                format!(
                    "{gain} on unseen rows, but only to the judges that the search played to.{advice}"
                ),
            )
        }
        _ if test.lost => {
            (style("Inconclusive:").yellow(), format!("{gain} on unseen rows. Keep the baseline."))
        }
        _ if minimizes => {
            let tolerance = points(test.tolerance()).replace('+', "");
            (
                style("Inconclusive:").yellow(),
                format!("{gain} on unseen rows, which cannot rule out a loss of {tolerance}."),
            )
        }
        Verdict::Inconclusive | Verdict::Unspecified => (
            style("Inconclusive:").yellow(),
            format!("{gain} on unseen rows, which could be luck."),
        ),
    };
    let looks = (test.looks > 1 && test.verdict() != Verdict::Unchanged).then(|| {
        format!(
            "These test rows have now judged {} searches, so it takes more to rule out luck.",
            test.looks
        )
    });
    [format!("{} {rest}", title.bold())].into_iter().chain(looks).collect()
}
