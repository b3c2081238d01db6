//! What one seat is asked, and what it must give back.

use lathe_domain::{
    model::{
        call::{Message, Request},
        reply::{Flaw, Reply},
        tool::{Tooling, Turn},
    },
    run::{Cause, Reason},
};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{
    Capability, Document, Input, LABELS, Profile, Rules, Seat,
    evaluation::{Subject, unkeyed},
    review, shape, size, tools,
    window::{Allowance, Panel},
};

/// Fewer than usual text has, so that a reply which keeps to its size in bytes is not cut off.
const BYTES_A_TOKEN: u32 = 3;

macro_rules! prompt {
    ($name:literal) => {
        include_str!(concat!("../../prompts/fusion/", $name, ".md")).trim_end()
    };
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Step {
    pub allowance: Allowance,
    pub rules: Rules,
    /// What its tools reach. Without any, it has no tools.
    pub evidence: Vec<Document>,
    /// How often the whole fusion has failed, and been started again by its parent.
    pub retries: u32,
    instruction: String,
    content: String,
    form: Form,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Form {
    /// Passed on as it is. Whoever gave a schema checks that.
    Answer(Option<Value>),
    Review,
    Evaluation(Subject),
}

/// All that the evaluator and the merger learn of the input and the drafts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BlindedDrafts {
    question: String,
    #[serde(flatten)]
    material: Map<String, Value>,
    drafts: Vec<Labelled>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Labelled {
    candidate_id: String,
    draft: Value,
}

/// Why a reply is not passed on.
#[derive(Debug, PartialEq)]
pub enum Rejection {
    /// A repair may mend it.
    Invalid(Vec<String>),
    Unusable(Cause),
}

/// `drafts` are in the order of their labels.
pub fn blind<'a>(input: &Input, drafts: impl IntoIterator<Item = &'a str>) -> BlindedDrafts {
    let labelled = |(label, draft): (&str, &str)| Labelled {
        candidate_id: label.into(),
        draft: match input.profile {
            Profile::Brainstorm => draft.into(),
            Profile::Validate => review::numbered(label, draft),
        },
    };
    let drafts = LABELS.into_iter().zip(drafts).map(labelled).collect();
    BlindedDrafts { question: input.question.clone(), material: input.material(), drafts }
}

impl Step {
    /// The same for every slot.
    pub fn draft(panel: &Panel, input: &Input, slot: Seat) -> Self {
        let (instruction, form) = match input.profile {
            Profile::Brainstorm => {
                (prompt!("brainstorm-draft"), Form::Answer(input.schema.clone()))
            }
            Profile::Validate => (prompt!("validate-draft"), Form::Review),
        };
        let content = match input.material() {
            material if material.is_empty() => input.question.clone(),
            material => format!("<data>{}</data>\n\n{}", json!(material), input.question),
        };
        let step = Self::new(panel, slot, instruction.into(), content, form);
        match input.capability {
            Capability::Reason => step,
            Capability::Inspect => Self { evidence: input.evidence.clone(), ..step },
        }
    }

    pub fn evaluation(panel: &Panel, input: &Input, blind: &BlindedDrafts) -> Self {
        let labels = blind.drafts.iter().map(|it| it.candidate_id.clone()).collect();
        let findings = blind.drafts.iter().flat_map(|it| shape::items(&it.draft["findings"]));
        let ids = findings.filter_map(|finding| finding["id"].as_str().map(Into::into));
        let (instruction, finding_ids) = match input.profile {
            Profile::Brainstorm => (prompt!("evaluation").into(), None),
            Profile::Validate => {
                ([prompt!("evaluation"), prompt!("accounting")].join("\n\n"), Some(ids.collect()))
            }
        };
        let form = Form::Evaluation(Subject { labels, finding_ids });
        Self::new(panel, Seat::Evaluator, instruction, json!(blind).to_string(), form)
    }

    pub fn merge(panel: &Panel, input: &Input, blind: &BlindedDrafts, evaluation: &str) -> Self {
        let instruction = match input.profile {
            Profile::Brainstorm => prompt!("brainstorm-merge"),
            Profile::Validate => prompt!("validate-merge"),
        };
        let mut content = json!(blind);
        content["evaluation"] = serde_json::from_str(evaluation).unwrap_or_default();
        let form = Form::Answer(input.schema.clone());
        Self::new(panel, Seat::Merger, instruction.into(), content.to_string(), form)
    }

    fn new(panel: &Panel, seat: Seat, instruction: String, content: String, form: Form) -> Self {
        let (allowance, rules) = (panel.allowances[seat as usize].clone(), panel.rules);
        Self { allowance, rules, evidence: Vec::new(), retries: 0, instruction, content, form }
    }

    pub fn after(self, retries: u32) -> Self {
        Self { retries, ..self }
    }

    /// The same step for a model that takes no tools, with the evidence in its prompt.
    pub fn without_tools(&self) -> Self {
        if self.evidence.is_empty() {
            return self.clone();
        }
        let content =
            format!("<data>{}</data>\n\n{}", json!({"evidence": self.evidence}), self.content);
        Self { content, evidence: Vec::new(), ..self.clone() }
    }

    pub fn is_review(&self) -> bool {
        self.form == Form::Review
    }

    /// Whether there is evidence, and these turns have shown none of its text.
    pub fn is_unread(&self, turns: &[Turn]) -> bool {
        let mut uses = turns.iter().flat_map(|turn| &turn.uses);
        !self.evidence.is_empty()
            && !uses.any(|(call, result)| tools::shows_text(call) && result.is_ok())
    }

    pub fn seat(&self) -> Seat {
        self.allowance.seat
    }

    /// Local servers that hold a reply to a schema let no tool be called, so a request with tools
    /// asks for its form in words alone. A small model calls one only if that is the last thing
    /// that it is told.
    pub fn opening(&self) -> Request {
        if self.evidence.is_empty() {
            return self.request(None, self.content.clone());
        }
        let tooling = Tooling { offered: tools::offered(), ..Tooling::default() };
        let content = format!("{}\n\n{}", self.content, prompt!("unseen"));
        let request = self.request(Some(prompt!("inspect")), content);
        Request { schema: None, tooling, ..request }
    }

    /// Without tools. What they gave is retold as text, since some servers refuse a history of
    /// calls to tools that are not offered.
    pub fn closing(&self, turns: &[Turn]) -> Request {
        if self.evidence.is_empty() {
            return self.opening();
        }
        let used = turns.iter().flat_map(|turn| &turn.uses).map(|(call, result)| {
            let key = if result.is_ok() { "result" } else { "error" };
            let (Ok(text) | Err(text)) = result;
            json!({"tool": call.name, "arguments": call.arguments, key: text})
        });
        let (content, used) = (&self.content, Value::from_iter(used));
        self.request(None, format!("{content}\n\n<data>{used}</data>\n\n{}", prompt!("withdrawn")))
    }

    pub fn repair(&self, turns: &[Turn], reply: &Reply, errors: &[String]) -> Request {
        let said = if reply.text.trim().is_empty() { "…" } else { &reply.text };
        let errors = errors.join("\n- ");
        let objection = format!("That is invalid:\n- {errors}\n\nReturn the whole object again.");
        let mut request = self.closing(turns);
        request.messages.extend([Message::assistant(said), Message::user(objection)]);
        request
    }

    fn request(&self, about_tools: Option<&str>, content: String) -> Request {
        let (schema, (_, bytes)) = (self.schema(), self.rules.output_limit(self.seat()));
        let limit = format!("Keep your reply under {bytes} bytes.");
        let form = schema.as_ref().map(|schema| {
            format!(
                "Reply with one bare JSON object that follows this schema. Every key is required, \
                 no other is allowed, and a list may be empty.\n{schema}"
            )
        });
        let parts = [Some(&*self.instruction), about_tools, Some(prompt!("data")), Some(&limit)];
        let system: Vec<_> = parts.into_iter().chain([form.as_deref()]).flatten().collect();
        let messages = vec![Message::system(system.join("\n\n")), Message::user(content)];
        Request {
            messages,
            schema,
            answer_tokens: Some(bytes / BYTES_A_TOKEN),
            ..Request::default()
        }
    }

    fn schema(&self) -> Option<Value> {
        match &self.form {
            Form::Answer(schema) => schema.clone(),
            Form::Review => Some(review::schema()),
            Form::Evaluation(subject) => Some(subject.keyed_schema()),
        }
    }

    /// The text to pass on.
    pub fn read(&self, reply: &Reply) -> Result<String, Rejection> {
        let (model, (key, limit)) = (&self.allowance.model, self.rules.output_limit(self.seat()));
        let unusable = |reason, what| Rejection::Unusable(Cause::new(reason, what));
        let bytes = size(&reply.text);
        if bytes > limit as usize {
            let message = format!("{model} wrote {bytes} bytes, and {key} is {limit}");
            return Err(unusable(Reason::OutputTooLarge, message));
        }
        let object = match (&self.form, reply.answer()) {
            (Form::Evaluation(_), Err(flaw)) => Err(format!("the reply {}", what_is_wrong(flaw))),
            (_, Err(flaw)) => {
                let message = format!("the reply of {model} {}", what_is_wrong(flaw));
                return Err(unusable(Reason::InvalidReply, message));
            }
            (Form::Answer(_), Ok(answer)) => return Ok(answer.into()),
            (_, Ok(_)) => reply.object().map_err(|_| "the reply holds no JSON object".into()),
        };
        let mut object = Value::Object(object.map_err(|error| Rejection::Invalid(vec![error]))?);
        let errors = match &self.form {
            Form::Evaluation(subject) => {
                object = unkeyed(object);
                [shape::errors(&subject.schema(), &object, "$"), subject.breaches(&object)].concat()
            }
            _ => shape::errors(&review::schema(), &object, "$"),
        };
        match errors.is_empty() {
            true => Ok(format!("{object:#}")),
            false => Err(Rejection::Invalid(shape::bounded(&errors))),
        }
    }

    /// Why the step fails, if a repair has not helped.
    pub fn still_invalid(&self, errors: &[String]) -> Cause {
        let reason = match self.form {
            Form::Evaluation(_) => Reason::EvaluationInvalid,
            Form::Answer(_) | Form::Review => Reason::InvalidReply,
        };
        let (model, errors) = (&self.allowance.model, errors.join("; "));
        Cause::new(reason, format!("the reply of {model} is invalid even after a repair: {errors}"))
    }
}

fn what_is_wrong(flaw: Flaw) -> &'static str {
    match flaw {
        Flaw::CutOff => {
            "was cut off; give its seat a larger max_output_tokens or a lower reasoning_effort"
        }
        Flaw::Refused => "is a refusal",
        Flaw::NotJson => "does not follow its schema",
        _ => "is empty",
    }
}
