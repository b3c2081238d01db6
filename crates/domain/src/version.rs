//! A version: all that decides an answer, frozen, and the one function that runs it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    dataset::{Row, only_fields},
    digest::Digest,
    id::VersionId,
    model::{
        Model,
        call::Request,
        reply::{Flaw, Reply},
        tool,
    },
    prompt::{
        Prompt,
        retrieval::{Neighbour, vote},
        template::Template,
    },
    scoring::{Scoring, judgment::Judgment},
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Version {
    pub id: VersionId,
    /// The name of the series in which it gets its number. A version joins its parent's.
    pub series: String,
    pub parent: Option<VersionId>,
    pub prompt: Prompt,
    /// The model that it is measured on, with the settings that were really sent, and no key. Unset
    /// until a job has run it.
    pub model: Option<Model>,
    /// What a job takes for its own judgment if it names this version and has no `[output]`.
    /// Nothing is sent or scored by this: an experiment has its own [`Scoring`].
    pub default_judgment: Judgment,
    pub notes: Notes,
    /// Set once an experiment of it has completed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub measurement: Option<Box<Measurement>>,
}

/// What a version's last job had beside its model. With this it can answer rows outside any job.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Measurement {
    /// It also says how a decision is found in a reply.
    pub scoring: Scoring,
    pub embedder: Option<Model>,
    /// Its calls had to have a known maximum cost, so each was sent an [output cap](crate::model::cap).
    pub was_bounded: bool,
}

/// How a version differs from its parent.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Notes {
    pub change_summary: String,
    /// Why the output schema changed, if it did.
    pub schema_reason: Option<String>,
    /// Placeholders that the optimizer lost, and that were appended for it.
    pub patched: Vec<String>,
}

/// One row to answer.
pub struct Input<'a> {
    pub row: &'a Row,
    pub repetition: u32,
    /// The columns that an agent is given.
    pub columns: &'a [String],
    /// For an agent's own draws.
    pub seed: u32,
    /// The nearest first, if the version retrieves examples.
    pub neighbours: &'a [Neighbour],
}

#[derive(Debug, PartialEq)]
#[expect(clippy::large_enum_variant, reason = "it is taken apart at once")]
pub enum Step {
    /// Make this call, and ask again with its reply.
    Call(Request),
    /// The part of the replies that answers the row, or why there is none.
    Answer(Result<Value, Flaw>),
}

impl Version {
    /// What to do next for one row, given the replies to its calls so far.
    pub fn next(&self, input: &Input, replies: &[Reply]) -> Step {
        match replies.last() {
            None if let Some(answer) = self.vote(input.neighbours) => {
                Step::Answer(Ok(answer.clone()))
            }
            None => Step::Call(self.request(input)),
            Some(reply) => Step::Answer(self.answer(reply)),
        }
    }

    /// A cell's input. Only an agent has a use for the seed, which takes two digests to make.
    pub fn input<'a>(&self, scoring: &'a Scoring, row: &'a Row, repetition: u32) -> Input<'a> {
        let seed = if self.is_agents() { scoring.cell_seed(row, repetition) } else { 0 };
        Input { row, repetition, columns: &scoring.inputs, seed, neighbours: &[] }
    }

    pub fn request(
        &self,
        &Input { row, repetition, columns, seed, neighbours }: &Input,
    ) -> Request {
        let prompt = &self.prompt;
        let request = Request { repetition, ..prompt.request_among(row, neighbours) };
        if !self.is_agents() {
            return request;
        }
        let messages = request.messages.iter().filter(|message| !message.content.is_empty());
        let messages =
            messages.map(|message| json!({"role": message.role, "content": message.content}));
        let components = prompt.composition.as_ref().map(|_| {
            let filled = |(name, text)| (name, Template(text).render(row));
            BTreeMap::from_iter(prompt.components().into_iter().map(filled))
        });
        let payload = json!({
            "prompt": prompt.template.render(row),
            "system": prompt.system.as_ref().map(|system| system.render(row)),
            "components": components,
            "messages": messages.collect::<Vec<_>>(),
            "schema": request.schema,
            "input": only_fields(row, columns),
            "seed": seed,
        });
        Request { payload: Some(payload), repetition, ..Request::default() }
    }

    pub fn answer(&self, reply: &Reply) -> Result<Value, Flaw> {
        if reply.flaw.is_none() && !reply.tool_calls.is_empty() {
            return Ok(tool::answer(&reply.text, &reply.tool_calls));
        }
        match &self.prompt.output {
            Some(schema) => schema.answer(reply.object()?).ok_or(Flaw::NoDecision),
            None if self.prompt.dialogue.has_tools() && !self.is_agents() => {
                Ok(tool::answer(reply.answer()?, &[]))
            }
            None => reply.answer().map(Value::from),
        }
    }

    /// The neighbours' answer, if they are sure enough to spare the model its call.
    fn vote<'a>(&self, neighbours: &'a [Neighbour]) -> Option<&'a Value> {
        let needed = self.prompt.retrieval.as_ref()?.vote_at?;
        vote(neighbours).filter(|&(_, share)| share >= needed).map(|(answer, _)| answer)
    }

    pub fn is_agents(&self) -> bool {
        self.model.as_ref().is_some_and(|model| model.program.is_some())
    }

    /// How it was scored when it was last measured.
    pub fn measured_scoring(&self) -> Scoring {
        let own = || Scoring { judgment: self.default_judgment.clone(), ..Scoring::default() };
        self.measurement.as_ref().map_or_else(own, |it| it.scoring.clone())
    }

    /// The same for rows that have no expected answers.
    pub fn scoring(&self) -> Scoring {
        Scoring {
            expected: None,
            analysis_only: Vec::new(),
            repetitions: 1,
            judges: 0,
            abort_on_error: false,
            outputs: None,
            ..self.measured_scoring()
        }
    }

    /// The model that made its pool's embeddings, if that has any.
    pub fn embedder(&self) -> Option<&Model> {
        self.prompt.retrieval.as_ref()?.pool.comparing.embedder.as_ref()?;
        self.measurement.as_ref()?.embedder.as_ref()
    }

    pub fn first(series: &str, prompt: Prompt, default_judgment: Judgment, notes: Notes) -> Self {
        let (id, series) = (VersionId(Default::default()), series.into());
        Self {
            id,
            series,
            parent: None,
            prompt,
            model: None,
            default_judgment,
            notes,
            measurement: None,
        }
        .identified(None)
    }

    pub fn child(&self, prompt: Prompt, notes: Notes) -> Self {
        Self { parent: Some(self.id), prompt, notes, ..self.clone() }.identified(None)
    }

    /// This version for a job on `model`: itself, unless it was measured on another.
    pub fn on(self, model: &Model) -> Self {
        let behaviour = model.unadapted().behaviour();
        match &self.model {
            None => Self { model: Some(model.clone()), ..self },
            Some(own) if own.unadapted().behaviour() == behaviour => self,
            Some(_) => {
                let notes =
                    Notes { change_summary: "Took the job's model.".into(), ..Notes::default() };
                Self { parent: Some(self.id), model: Some(model.clone()), notes, ..self }
                    .identified(Some(behaviour))
            }
        }
    }

    /// A child for the model with this [digest](Model::digest), which has yet to measure it.
    pub fn moved(&self, model: uuid::Uuid, notes: Notes) -> Self {
        Self { parent: Some(self.id), model: None, notes, ..self.clone() }
            .identified(Some(json!(model)))
    }

    /// What ids are made of. It is spelled out, so that no change to a type alters one unnoticed.
    pub fn content(&self) -> Value {
        let Prompt {
            system,
            template,
            composition,
            frozen,
            images,
            examples,
            output,
            language,
            dialogue,
            retrieval,
            instructs_once,
        } = &self.prompt;
        let mut content = json!({ "system": system, "template": template,
            "composition": composition,
            "frozen": frozen,
            "images": images,
            "examples": examples,
            "output": output,
            "judgment": self.default_judgment,
            "language": language, });
        if !dialogue.is_empty() {
            content["dialogue"] = json!(dialogue);
        }
        if *instructs_once || retrieval.is_some() {
            content["layout"] = json!({"instructs_once": instructs_once, "retrieval": retrieval});
        }
        content
    }

    /// A version has its parent's model, which the parent's id stands for, unless one is given.
    pub fn identified(self, new_model: Option<Value>) -> Self {
        let mut parts = vec![json!(self.series), json!(self.parent), self.content()];
        parts.extend(new_model);
        Self { id: VersionId(Digest::of(&parts).uuid()), ..self }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        model::reply::tests::reply,
        prompt::tests::{labelled, row},
    };

    #[test]
    fn a_version_calls_once_and_then_answers_or_says_why_not() {
        let version =
            Version::first("a", labelled("{{text}}"), Judgment::default(), Notes::default());
        let (row, scoring) = (row("hi"), Scoring::default());
        let next = |replies: &[Reply]| version.next(&version.input(&scoring, &row, 0), replies);
        assert_eq!(next(&[]), Step::Call(version.prompt.request(&row)));

        let whole = reply(r#"{"label": "a"}"#);
        for (reply, answer) in [
            (whole.clone(), Ok(json!("a"))),
            (reply("a"), Err(Flaw::NotJson)),
            (reply(r#"{"other": "a"}"#), Err(Flaw::NoDecision)),
            (Reply { flaw: Some(Flaw::CutOff), ..whole }, Err(Flaw::CutOff)),
        ] {
            assert_eq!(next(&[reply]), Step::Answer(answer));
        }
    }
}
