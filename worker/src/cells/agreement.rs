//! A cell in which it is the judges that are scored: by whether they come to people's verdict.

use std::collections::BTreeMap;

use lathe_domain::scoring::{
    cell::{Grade, Score},
    judge::Judge,
    outputs::{Outputs, WITH_ITSELF, WITH_PEOPLE},
};

use super::cell_run::{CellError, CellRun};
use crate::attempt::Attempt;

impl<'a> CellRun<'a> {
    /// The cell's class is people's verdict. Its decision is that of a judge that differs, if any does.
    pub(super) async fn score_agreement(
        &mut self,
        outputs: &Outputs,
        stage: &mut Option<&'a Judge>,
    ) -> Result<(), CellError> {
        let (row, repetitions) = (&self.row.fields, self.context.work.slice.scoring.repetitions);
        let peoples = outputs.peoples_verdict(row).map_err(CellError::Failed)?;
        let (mut decision, repetition) = (peoples.clone(), self.cell.repetition);
        for (judge, attempt) in self.context.judges.iter().filter(|it| it.0.applies_to(row)) {
            *stage = Some(judge);
            let (verdict, notes) = self.ask(outputs, judge, attempt, repetition).await?;
            let composite = f64::from(verdict == peoples);
            let mut dimensions = BTreeMap::from([(WITH_PEOPLE.into(), composite)]);
            if outputs.asks_twice {
                let (again, _) =
                    self.ask(outputs, judge, attempt, repetitions + repetition).await?;
                dimensions.insert(WITH_ITSELF.into(), f64::from(again == verdict));
            }
            let notes = format!("People: {peoples}. The judge: {verdict}. {notes}");
            self.cell.scores.push(Score {
                judge: judge.name.clone(),
                composite,
                dimensions,
                notes,
                ..Score::default()
            });
            if verdict != peoples {
                decision = verdict;
            }
        }
        let cell = &mut self.cell;
        cell.grade = if decision == peoples { Grade::Correct } else { Grade::Incorrect };
        (cell.class, cell.decision, cell.cause) = (Some(peoples), Some(decision), None);
        Ok(())
    }

    /// The judge's verdict, and its reasons. Each of a pair is scored alone, as any reply would be.
    async fn ask(
        &mut self,
        outputs: &Outputs,
        judge: &Judge,
        attempt: &'a Attempt<'a>,
        repetition: u32,
    ) -> Result<(String, String), CellError> {
        let (mut scores, mut notes) = (Vec::new(), Vec::new());
        for (column, text) in outputs.columns.iter().zip(outputs.texts(&self.row.fields)) {
            let score = match text.trim() {
                "" => judge.zero(),
                text => self.verdict(judge, attempt, &text.into(), repetition).await?,
            };
            notes.push(format!("It gave {column} {:.2}. {}", score.composite, score.notes));
            scores.push(score.composite);
        }
        Ok((outputs.judges_verdict(&scores, judge.pass_at), notes.join(" ").trim().into()))
    }
}
