//! The `analyze` and `generate` steps: everything that is asked of the optimizer.

mod analyze;
mod briefing;
mod checks;
mod commission;
mod conversation;
mod draft;
mod replies;
mod rewrite;
mod rule;
mod wording;

use lathe_domain::digest::to_json;
use lathe_workflows::task::Consult;
use serde_json::Value;

use crate::attempt::{Attempt, StepError};

pub async fn consult(attempt: &Attempt<'_>, consult: Consult) -> Result<Value, StepError> {
    Ok(match consult {
        Consult::Draft(draft) => to_json(&draft::write(attempt, &draft).await?),
        Consult::Analyze(analysis) => to_json(&analyze::study(attempt, &analysis).await?),
        Consult::Rewrite(rewrite) => to_json(&rewrite::write(attempt, &rewrite).await?),
        Consult::Rule(inquiry) => rule::write(attempt, &inquiry).await?.into(),
        Consult::Commission { rewrite, samples } => {
            to_json(&commission::ask(&attempt.model, &rewrite, &samples)?)
        }
        Consult::Vet { rewrite, texts } => {
            to_json(&commission::vet(&attempt.model, &rewrite, texts)?)
        }
    })
}
