//! The real optimisation workflow, against models in memory.

#![allow(clippy::panic, clippy::unwrap_used)]

mod luck;
mod strategies;

use lathe_domain::{
    dataset::{
        Row,
        split::{Part, Span},
    },
    digest::{rng, to_json},
    prompt::{Prompt, components::WHOLE, template::Template},
    scoring::cell::{Cell, Grade},
};
use lathe_tests::rehearsal::{Models, Rehearsal};
use lathe_workflows::{
    design::Design,
    search::analysis::{Findings, Proposal},
    task::Consult,
};
use serde_json::{Value, json};

const BASELINE: &str = "baseline {{text}}";

/// Each rewrite adds a line, and `is_right` is told the prompt, the row and a toss from 0 to 1.
struct Scripted<F> {
    seed: u64,
    is_right: F,
}

fn play(design: Design, disorder: u64, is_right: impl Fn(&Prompt, u32, f64) -> bool) -> Rehearsal {
    let models = Scripted { seed: design.seed, is_right };
    Rehearsal::play(design, Prompt::plain(Template(BASELINE.into())), &models, disorder)
}

/// How many rewrites the prompt has been through.
fn generation(prompt: &Prompt) -> usize {
    prompt.template.0.lines().filter(|line| !line.is_empty()).count() - 1
}

impl<F: Fn(&Prompt, u32, f64) -> bool> Models for Scripted<F> {
    fn row(&self, _: Part, position: u32) -> Row {
        Row::from_iter([("text".into(), json!(position)), ("label".into(), json!("a"))])
    }

    fn cells(&self, prompt: &Prompt, span: Span) -> Vec<Cell> {
        let mut coin = rng(self.seed, &format!("{}{}", span.part, to_json(prompt)));
        let toss = |position| {
            let is_right = (self.is_right)(prompt, position, coin.f64());
            let grade = if is_right { Grade::Correct } else { Grade::Incorrect };
            Cell { grade, ..Cell::failed(position, String::new()) }
        };
        (0..span.end).map(toss).collect::<Vec<_>>().split_off(span.start as usize)
    }

    fn consult(&self, key: &str, consult: Consult) -> Value {
        match consult {
            Consult::Rewrite(rewrite) => {
                let text = format!("{}\n{key}", rewrite.parent.template.0);
                to_json(&Proposal::new(rewrite.parent.with_text(WHOLE, text), String::new()))
            }
            Consult::Rule(_) => json!(key),
            _ => to_json(&Findings::default()),
        }
    }
}
