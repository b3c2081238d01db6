//! A rewrite that a fusion writes. It is asked what the optimizer would be, and what it gives back
//! must pass the same checks. Neither half makes a call.

use lathe_domain::{
    model::{Model, reply::Reply},
    run::{Cause, Reason},
};
use lathe_workflows::{
    fusion::Input,
    search::{
        analysis::{Proposal, Rewrite},
        evidence::Sample,
    },
};
use serde_json::json;

use super::{briefing::clipped, conversation::Objection, rewrite};

const FIELD_CHARS: usize = 500;

pub fn ask(model: &Model, rewrite: &Rewrite, samples: &[Sample]) -> Result<Input, Cause> {
    let (request, _) = rewrite::request(model, rewrite)?;
    let question: Vec<_> = request.messages.into_iter().map(|message| message.content).collect();
    let context = format!("Some training rows: {}", clipped(&json!(samples), FIELD_CHARS));
    let input = Input::brainstorm(question.join("\n\n"));
    Ok(Input { context: Some(context), schema: request.schema, ..input })
}

/// A verdict on each text that there is.
pub fn vet(
    model: &Model,
    rewrite: &Rewrite,
    texts: Vec<Option<String>>,
) -> Result<Vec<Option<Result<Proposal, Cause>>>, Cause> {
    let (request, shown) = rewrite::request(model, rewrite)?;
    let verdict = |text| {
        let reply = Reply::new(text, None, None).object().map_err(|_| Objection::NotJson);
        let read = reply.and_then(|it| rewrite::read(rewrite, &shown, &request, &it.into()));
        read.map_err(|objection| Cause::new(Reason::InvalidReply, objection.to_string()))
    };
    Ok(texts.into_iter().map(|text| text.map(verdict)).collect())
}
