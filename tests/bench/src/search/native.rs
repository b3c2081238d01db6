//! The real workflow, in a simulated world.

use lathe_domain::{
    dataset::{
        Row,
        split::{Part, Span},
    },
    digest::to_json,
    prompt::{Prompt, components::WHOLE, template::Template},
    scoring::cell::{Cell, Grade},
    stats::contrast::Verdict,
};
use lathe_tests::rehearsal::{self, Effort, Models, Rehearsal};
use lathe_workflows::{
    design::Design,
    job::{Search, Strategy},
    search::analysis::{Bundle, Findings, Proposal},
    task::Consult,
};
use serde_json::{Value, json};

use super::{
    curve::Curve,
    tasks::LUCK,
    world::{BASELINE, CLASSES, Reading, World},
};

pub fn search(world: &World, search: Search) -> Curve {
    let played = play(world, search, 0);
    let point = |(effort, prompt): &(Effort, Prompt)| (*effort, world.test_score(&read(prompt)));
    Curve {
        points: played.bests.iter().map(point).collect(),
        calls: played.cells,
        optimizer_calls: played.optimizer_calls,
        time: played.time,
    }
}

pub fn claims_a_gain(strategy: Strategy, seed: u64) -> bool {
    let played = play(&World::new(LUCK, seed), rehearsal::search(strategy), LUCK.selection);
    played.search.test.is_some_and(|test| test.gain.verdict == Verdict::Improved)
}

fn play(world: &World, search: Search, test_rows: u32) -> Rehearsal {
    let rows = [world.task.train, world.task.selection, test_rows];
    let labels = (0..CLASSES).map(|class| class.to_string()).collect();
    let design = Design { labels, ..rehearsal::design(search, rows, world.seed) };
    Rehearsal::play(design, Prompt::plain(Template(BASELINE.into())), world, 0)
}

fn read(prompt: &Prompt) -> Reading {
    // Any change to a request changes its luck.
    let retrieved = prompt.retrieval.as_ref().map_or(String::new(), |it| format!("\n{}", it.k));
    Reading::new(
        &format!("{}{retrieved}", prompt.template.0),
        prompt.examples.iter().map(|it| it.row).collect(),
    )
}

impl World {
    fn number(&self, part: Part, position: u32) -> u32 {
        match part {
            Part::Train | Part::All => position,
            Part::Selection => self.task.train + position,
            Part::Test => self.task.train + self.task.selection + position,
        }
    }
}

impl Models for World {
    fn row(&self, part: Part, position: u32) -> Row {
        let row = self.number(part, position);
        let (text, label) = (format!("row {row}"), self.class(row).to_string());
        Row::from_iter([("text".into(), json!(text)), ("label".into(), json!(label))])
    }

    fn cells(&self, prompt: &Prompt, span: Span) -> Vec<Cell> {
        let prompt = read(prompt);
        let cell = |position| {
            let row = self.number(span.part, position);
            let (class, answer) = (self.class(row), self.answer(&prompt, row));
            Cell {
                grade: if answer == class { Grade::Correct } else { Grade::Incorrect },
                class: Some(class.to_string()),
                decision: Some(answer.to_string()),
                ..Cell::failed(position, String::new())
            }
        };
        (span.start..span.end).map(cell).collect()
    }

    /// An analysis loses nothing: the rewriter is shown every row of every bucket.
    fn consult(&self, key: &str, consult: Consult) -> Value {
        match consult {
            Consult::Analyze(analysis) => {
                let samples = analysis.evidence.buckets.iter().flat_map(|bucket| &bucket.samples);
                let summary = json!(samples.map(|it| it.id).collect::<Vec<_>>()).to_string();
                let bundle = Bundle { summary, ..Bundle::default() };
                to_json(&Findings { bundle, warnings: vec![] })
            }
            Consult::Rewrite(rewrite) => {
                let mut shown: Vec<u32> =
                    serde_json::from_str(&rewrite.bundle.summary).unwrap_or_default();
                shown.extend(rewrite.trials.iter().map(|sample| sample.id));
                shown.sort_unstable();
                shown.dedup();
                let parent = rewrite.parent;
                let text = self.rewrite(&parent.template.0, &read(&parent), &shown, key);
                to_json(&Proposal::new(parent.with_text(WHOLE, text), String::new()))
            }
            Consult::Rule(inquiry) => {
                let shown = Vec::from_iter(inquiry.rows.iter().map(|sample| sample.id));
                json!(self.rule(&read(&inquiry.parent), &shown, key))
            }
            other => unreachable!("a search from a given prompt never asks {other:?}"),
        }
    }
}
