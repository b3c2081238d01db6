//! A task model and a rewriter, simulated. They know rows and the text of prompts, and nothing of
//! the method that calls them.
//!
//! A prompt is a list of lines. `Rule 3` mends the rows that the third hidden rule governs,
//! `Shortcut 3` half of them, and `Mistake 7` breaks between 1% and 8% of all rows. A line may hold
//! several, with bars between. Rows have no likeness of wording, so retrieved examples gain nothing.

use std::{
    cmp::Reverse,
    collections::BTreeMap,
    hash::{DefaultHasher, Hash, Hasher},
};

use super::tasks::{TEST_ROWS, Task};

pub const BASELINE: &str = "Classify {{text}}";
pub const CLASSES: u32 = 8;

pub struct World {
    pub task: Task,
    pub seed: u64,
    /// Train, then selection, then test.
    rows: Vec<Nature>,
}

#[derive(Clone, Copy, PartialEq)]
enum Nature {
    Easy,
    Governed(u32),
    Mislabelled,
}

/// Why a row went wrong.
#[derive(Clone, Copy, Hash, PartialEq, Eq, PartialOrd, Ord)]
enum Cause {
    Rule(u32),
    Mistake(u32),
    /// Nothing that a prompt could mend.
    Chance(u32),
}

/// A prompt, as the task model takes it in.
pub struct Reading {
    wording: u64,
    rules: Vec<u32>,
    shortcuts: Vec<u32>,
    mistakes: Vec<u32>,
    examples: Vec<u32>,
}

impl Reading {
    pub fn new(text: &str, examples: Vec<u32>) -> Self {
        let numbers = |kind| {
            text.split(['\n', '|'])
                .filter_map(|line| line.strip_prefix(kind)?.parse().ok())
                .collect()
        };
        let [rules, shortcuts, mistakes] = ["Rule ", "Shortcut ", "Mistake "].map(numbers);
        Self { wording: hash((text, &examples)), rules, shortcuts, mistakes, examples }
    }
}

impl World {
    pub fn new(task: Task, seed: u64) -> Self {
        let mut world = Self { task, seed, rows: Vec::new() };
        let weight = |rule: u32| 1.0 / f64::from(rule);
        let total: f64 = (1..=task.rules).map(weight).sum();
        let nature = |row| {
            let mut left = world.draw(("nature", row)) - task.mislabelled;
            if left < 0.0 {
                return Nature::Mislabelled;
            }
            let governs = |&rule: &u32| {
                left -= task.headroom * weight(rule) / total;
                left < 0.0
            };
            (1..=task.rules).find(governs).map_or(Nature::Easy, Nature::Governed)
        };
        world.rows = (0..task.train + task.selection + TEST_ROWS).map(nature).collect();
        world
    }

    pub fn class(&self, row: u32) -> u32 {
        match self.rows[row as usize] {
            Nature::Governed(rule) => rule % CLASSES,
            Nature::Easy | Nature::Mislabelled => row % CLASSES,
        }
    }

    /// Errors of one rule are one confusion, as an analysis by buckets would wish.
    pub fn answer(&self, prompt: &Reading, row: u32) -> u32 {
        let miss =
            self.cause(prompt, row).map_or(0, |cause| 1 + hash(cause) as u32 % (CLASSES - 1));
        (self.class(row) + miss) % CLASSES
    }

    pub fn is_right(&self, prompt: &Reading, row: u32) -> bool {
        self.cause(prompt, row).is_none()
    }

    pub fn test_score(&self, prompt: &Reading) -> f64 {
        let first = self.task.train + self.task.selection;
        let right = (first..first + TEST_ROWS).filter(|&row| self.is_right(prompt, row));
        right.count() as f64 / f64::from(TEST_ROWS)
    }

    /// A new text, from the training rows that the rewriter is shown. Each `call` draws anew.
    pub fn rewrite(&self, text: &str, prompt: &Reading, shown: &[u32], call: &str) -> String {
        self.edit(text, prompt, shown, call, self.task.fixes)
    }

    /// One sentence, which holds what a rewrite that mends one cause would add. It is as likely to do
    /// harm as a whole rewrite is, and can take nothing away.
    pub fn rule(&self, prompt: &Reading, shown: &[u32], call: &str) -> String {
        format!("|{}", self.edit("", prompt, shown, call, 1).replace('\n', "|"))
    }

    fn edit(
        &self,
        text: &str,
        prompt: &Reading,
        shown: &[u32],
        call: &str,
        fixes: usize,
    ) -> String {
        assert!(shown.iter().all(|&row| row < self.task.train), "only train may be shown");
        let mut errors = BTreeMap::new();
        for cause in shown.iter().filter_map(|&row| self.cause(prompt, row)) {
            *errors.entry(cause).or_insert(0) += 1;
        }
        let mut errors: Vec<_> = errors.into_iter().collect();
        errors.sort_by_key(|&(_, count)| Reverse(count));
        errors.retain(|&(cause, count)| {
            let is_open = match cause {
                Cause::Rule(rule) => !prompt.shortcuts.contains(&rule),
                Cause::Mistake(_) => true,
                Cause::Chance(_) => false,
            };
            is_open && self.draw((call, cause)) > (1.0 - self.task.insight).powi(count)
        });

        let mut lines: Vec<_> = text.lines().map(String::from).collect();
        let fresh = hash((self.seed, call)) as u32;
        if self.draw((call, "harm")) < self.task.harm {
            let rules = &prompt.rules;
            // One harm in four is to forget a rule.
            match rules.get(fresh as usize % (4 * rules.len()).max(1)) {
                Some(rule) => remove(&mut lines, &format!("Rule {rule}")),
                None => lines.push(format!("Mistake {fresh}")),
            }
        }
        for (cause, _) in errors.into_iter().take(fixes) {
            match cause {
                Cause::Rule(rule) if self.draw((call, "shortcut", rule)) < self.task.shortcuts => {
                    lines.push(format!("Shortcut {rule}"));
                }
                Cause::Rule(rule) => lines.push(format!("Rule {rule}")),
                Cause::Mistake(mistake) => remove(&mut lines, &format!("Mistake {mistake}")),
                Cause::Chance(_) => {}
            }
        }
        lines.push(format!("Wording {fresh}"));
        lines.join("\n")
    }

    fn cause(&self, prompt: &Reading, row: u32) -> Option<Cause> {
        let nature = self.rows[row as usize];
        let breaks =
            |&&mistake: &&u32| self.draw((mistake, row)) < 0.01 + 0.07 * self.draw(mistake);
        let cause = match nature {
            Nature::Mislabelled => return Some(Cause::Chance(row)),
            Nature::Governed(rule) if !self.knows(prompt, rule, row) => Some(Cause::Rule(rule)),
            _ => prompt.mistakes.iter().find(breaks).map(|&mistake| Cause::Mistake(mistake)),
        };
        match self.draw((prompt.wording, row)) < self.task.jitter {
            true => cause.xor(Some(Cause::Chance(row))),
            false => cause,
        }
    }

    fn knows(&self, prompt: &Reading, rule: u32, row: u32) -> bool {
        let teaches = |&example: &u32| {
            self.rows[example as usize] == Nature::Governed(rule)
                && self.draw(("example", example, row)) < self.task.teaching
        };
        prompt.rules.contains(&rule)
            || prompt.shortcuts.contains(&rule) && self.draw(("shortcut", row)) < 0.5
            || prompt.examples.iter().any(teaches)
    }

    /// From 0 to 1, and always the same for a key.
    fn draw(&self, key: impl Hash) -> f64 {
        (hash((self.task.name, self.seed, key)) >> 11) as f64 / (1u64 << 53) as f64
    }
}

fn remove(lines: &mut Vec<String>, item: &str) {
    lines.retain(|line| line != item);
    lines.iter_mut().for_each(|line| *line = line.replace(&format!("|{item}|"), "|"));
}

fn hash(key: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    key.hash(&mut hasher);
    hasher.finish()
}

#[cfg(test)]
mod tests {
    use super::{super::tasks::TASKS, *};

    #[test]
    fn every_task_has_the_headroom_that_it_states() {
        for task in TASKS {
            let world = World::new(task, 0);
            let score = |text: &str| world.test_score(&Reading::new(text, vec![]));
            let rules: String = (1..=task.rules).map(|rule| format!("Rule {rule}\n")).collect();
            let gain = task.headroom * (1.0 - 2.0 * task.jitter);
            assert!((score(&rules) - score(BASELINE) - gain).abs() < 0.03, "{}", task.name);
        }
    }

    #[test]
    fn a_rule_is_learnt_only_from_its_errors() {
        let (world, prompt) = (World::new(TASKS[0], 0), Reading::new(BASELINE, vec![]));
        let (right, wrong): (Vec<_>, Vec<_>) =
            (0..400).partition(|&row| world.is_right(&prompt, row));
        let learns = |shown: &[u32]| world.rewrite(BASELINE, &prompt, shown, "").contains("Rule 1");
        assert_eq!((learns(&right), learns(&wrong)), (false, true));
    }
}
