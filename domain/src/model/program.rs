//! The user's own code in a model's place: an agent to measure, or a judge. It is limited,
//! metered and recorded as a model is, and differs only in what it is sent and gives back.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{
    dataset::{Row, only_fields},
    model::{Model, call::Request},
    prompt::Prompt,
    scoring::Scoring,
};

/// The files that a command names, each with a digest of what it holds.
pub type FileDigests = BTreeMap<String, String>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Program {
    /// The executable and its arguments. With none, requests are posted to the model's URL.
    pub command: Vec<String>,
    /// The user's word for the code that `files` do not cover.
    pub revision: String,
    #[serde(default, skip_serializing_if = "FileDigests::is_empty")]
    pub files: FileDigests,
    pub expect_usage: ExpectUsage,
    /// Its reply is the `output` member of its answer, as an agent's is, and not all of it.
    pub must_wrap_output: bool,
}

crate::words! {
    /// What to do about an answer that reports neither tokens nor cost.
    pub enum ExpectUsage {
        Off = "off",
        Warn = "warn",
        Assert = "assert",
    }
}

/// What the target is sent for one cell. An agent never gets more of the row than its inputs.
pub fn dispatch(
    target: &Model,
    prompt: &Prompt,
    scoring: &Scoring,
    row: &Row,
    repetition: u32,
) -> Request {
    let request = Request { repetition, ..prompt.request(row) };
    if target.program.is_none() {
        return request;
    }
    let messages = request.messages.iter().filter(|message| !message.content.is_empty());
    let messages = messages.map(|it| json!({"role": it.role, "content": it.content}));
    let payload = json!({
        "prompt": prompt.template.render(row),
        "system": prompt.system.as_ref().map(|system| system.render(row)),
        "components": prompt.composition.is_some().then(|| prompt.components()),
        "messages": messages.collect::<Vec<_>>(),
        "schema": request.schema,
        "input": only_fields(row, &scoring.inputs),
        "seed": scoring.cell_seed(row, repetition),
    });
    Request { payload: Some(payload), repetition, ..Request::default() }
}
