//! The result of one row in one experiment.

use serde::{Deserialize, Serialize};

crate::words! {
    pub enum Grade {
        Correct = "correct",
        Incorrect = "incorrect",
        /// The reply gave no decision. Scores as wrong.
        Unparsed = "unparsed",
        /// There was no reply. Has no score.
        Failed = "failed",
        /// There was nothing to judge the reply against.
        Recorded = "recorded",
    }
}

impl Grade {
    pub fn is_scored(self) -> bool {
        matches!(self, Self::Correct | Self::Incorrect | Self::Unparsed)
    }

    pub fn is_wrong(self) -> bool {
        matches!(self, Self::Incorrect | Self::Unparsed)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cell {
    /// The row's place in its part of the split.
    pub position: u32,
    pub grade: Grade,
    /// The row's class: its expected answer, folded.
    pub class: Option<String>,
    pub decision: Option<String>,
    /// The reply's flaw, or the failed call's error.
    pub cause: Option<String>,
    pub reply: Option<String>,
    pub reasoning: Option<String>,
    pub latency_ms: Option<u32>,
    /// The reply came from another run.
    pub reused: bool,
}

impl Cell {
    pub fn failed(position: u32, error: String) -> Self {
        Self {
            position,
            grade: Grade::Failed,
            class: None,
            decision: None,
            cause: Some(error),
            reply: None,
            reasoning: None,
            latency_ms: None,
            reused: false,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counts {
    pub correct: u32,
    pub incorrect: u32,
    pub unparsed: u32,
    pub failed: u32,
    pub recorded: u32,
}

impl Counts {
    pub fn of(&mut self, grade: Grade) -> &mut u32 {
        match grade {
            Grade::Correct => &mut self.correct,
            Grade::Incorrect => &mut self.incorrect,
            Grade::Unparsed => &mut self.unparsed,
            Grade::Failed => &mut self.failed,
            Grade::Recorded => &mut self.recorded,
        }
    }

    pub fn done(&self) -> u32 {
        self.correct + self.incorrect + self.unparsed + self.failed + self.recorded
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;

    /// A cell from `"expected>decision"`, where `?` is an unparsed reply and `!` a failed call.
    pub fn cell(position: usize, text: &str) -> Cell {
        let (class, decision) = text.split_once('>').unwrap();
        let grade = match decision {
            "?" => Grade::Unparsed,
            "!" => Grade::Failed,
            _ if decision.eq_ignore_ascii_case(class) => Grade::Correct,
            _ => Grade::Incorrect,
        };
        let decided = matches!(grade, Grade::Correct | Grade::Incorrect);
        Cell {
            position: position as u32,
            grade,
            class: Some(class.into()),
            decision: decided.then(|| decision.into()),
            cause: (!decided).then(|| "not_json".into()),
            reply: Some(decision.into()),
            reasoning: None,
            latency_ms: None,
            reused: false,
        }
    }

    pub fn cells(text: &str) -> Vec<Cell> {
        text.split_whitespace().enumerate().map(|(at, text)| cell(at, text)).collect()
    }
}
