//! Having a cell's output scored by the job's judges.

use lathe_domain::{
    model::call::Request,
    scoring::{
        cell::{Grade, Score},
        judge::Judge,
        judgment::Judgment,
    },
};
use serde_json::Value;

use super::cell_run::{CellError, CellRun};
use crate::attempt::{Attempt, Payment};

impl<'a> CellRun<'a> {
    /// Judges go one after another, so that one's failure spares the rest their calls.
    pub(super) async fn score(&mut self, stage: &mut Option<&'a Judge>) -> Result<(), CellError> {
        let (judgment, row) = (&self.context.work.slice.scoring.judgment, self.row);
        let is_built_in = *judgment != Judgment::JUDGES && self.cell.grade.is_scored();
        if let Some(composite) = self.cell.score().filter(|_| is_built_in) {
            self.cell.scores.push(Score {
                judge: judgment.name().into(),
                composite,
                ..Score::default()
            });
        }

        let mut passes = true;
        for (judge, attempt) in self.context.judges.iter().filter(|it| it.0.applies_to(&row.fields))
        {
            *stage = Some(judge);
            let score = match self.output.clone() {
                Some(output) => self.verdict(judge, attempt, &output, self.cell.repetition).await?,
                None => judge.zero(),
            };
            passes &= judge.confirms || score.composite >= judge.pass_at;
            self.cell.scores.push(score);
        }
        if !is_built_in && self.output.is_some() && stage.is_some() {
            self.cell.grade = if passes { Grade::Correct } else { Grade::Incorrect };
        }
        Ok(())
    }

    pub(super) async fn verdict(
        &mut self,
        judge: &Judge,
        attempt: &'a Attempt<'a>,
        output: &Value,
        repetition: u32,
    ) -> Result<Score, CellError> {
        if let Some((payer, Payment { result: Ok(call), .. })) = &self.unbooked {
            payer.commit(vec![payer.call_record(Some(call.clone()), None)]).await?;
        }
        self.unbooked = None;

        let work = self.context.work;
        let request = judge.request(
            &work.slice.scoring,
            &self.row.fields,
            output,
            work.version.prompt.language,
        );
        let request = Request { repetition, ..request };
        let key = format!("{}/{}", self.key(), judge.name);
        let wanted = attempt.name(&key, &request);
        // A program's stored verdict may lack a dimension that the job has gained since.
        if let Some(Some(recalled)) = attempt.recall(&[wanted], work.slice.reuse).await?.pop()
            && let Ok(score) = judge.read(&recalled.reply)
        {
            attempt.accept_reply(request.schema.as_ref()).await?;
            self.cite(attempt, &recalled);
            return Ok(score);
        }
        let verdict = judge.read(&self.pay(attempt, key, wanted, &request).await?.0);
        if let Some((_, Payment { result: Ok(call), .. })) = &mut self.unbooked {
            call.is_replayable = verdict.is_ok();
        }
        verdict.map_err(CellError::Failed)
    }
}
