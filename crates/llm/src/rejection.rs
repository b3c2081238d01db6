//! A server's objection to a request, and the adaptations that might meet it.

use lathe_domain::model::{
    adaptation::Adaptation,
    provider::{Api, Provider},
};

use crate::{
    fault::{Fault, Kind, PATH, UNSUPPORTED},
    protocol::Draft,
};

/// The members of a body that hold what is asked, and not how.
const CONTENT: [&str; 4] = ["model", "messages", "input", "system"];
const CAP: &[&str] = &["max_tokens", "max_completion_tokens"];
const FORMAT: &[&str] = &[
    "response_format",
    "output_config",
    "format",
    "schema",
    "json_schema",
    "json_object",
    "structured",
];
const EFFORT: &[&str] = &["reasoning_effort", "reasoning", "effort", "thinking"];
const TOOLS: &[&str] = &["tools", "tool", "tool_choice"];

#[derive(Clone, Debug)]
pub struct Rejection {
    pub message: String,
    /// The rejection seems to be about a parameter, which every row's request would have too.
    pub is_about_parameters: bool,
    /// The remedies are only guesses, the likeliest first. A probe tells whether one of them helps.
    pub remedies: Vec<Adaptation>,
}

impl Rejection {
    /// None if the fault is no objection to this request.
    pub(crate) fn of(fault: &Fault, draft: &Draft) -> Option<Self> {
        let Draft { model, request, .. } = draft;
        // Nobody asked for Responses: it was chosen so that the model can think between tool calls.
        let without_thinking = || model.adapted(model.adaptations.with(Adaptation::NoThinking));
        match fault.kind {
            _ if model.program.is_some() => None,
            Kind::Rejected => Some(Self::objection(fault, draft)),
            Kind::Configuration
                if fault.objects_to == [PATH]
                    && model.reasoning_effort.is_none()
                    && without_thinking().api_for(request) != model.api_for(request) =>
            {
                let (message, remedies) = (fault.message.clone(), vec![Adaptation::NoThinking]);
                Some(Self { message, is_about_parameters: true, remedies })
            }
            _ => None,
        }
    }

    fn objection(fault: &Fault, draft: &Draft) -> Self {
        let Draft { model, request, .. } = draft;
        let names = |words: &[&str]| fault.objects_to.iter().any(|own| words.contains(&&**own));
        let has = |adaptation| model.adaptations.has(adaptation);
        let is_openai = model.provider != Provider::Anthropic;
        let is_chat = is_openai && model.api_for(request) == Api::Chat;
        let about_format = names(FORMAT) && request.schema.is_some();
        let has_tools = !request.tooling.offered.is_empty();
        let about_thinking_with_tools = is_chat && has_tools && names(EFFORT);

        let remedies = [
            // A server that ignores the other name would take a cap that is merely too large.
            (
                Adaptation::OtherCapName,
                is_chat && draft.cap.is_some() && names(CAP) && names(&[UNSUPPORTED]),
            ),
            (Adaptation::NoTemperature, model.temperature.is_some() && names(&["temperature"])),
            (Adaptation::NoSchema, about_format),
            (Adaptation::NoJsonMode, about_format && is_openai && has(Adaptation::NoSchema)),
            (
                Adaptation::Responses,
                is_chat
                    && model.api.is_none()
                    && (about_thinking_with_tools || names(&["responses"])),
            ),
            (Adaptation::NoThinking, about_thinking_with_tools && model.reasoning_effort.is_none()),
            (Adaptation::UsualEffort, model.lowered_effort().is_some() && names(EFFORT)),
            // Servers that do not know the marks object to them in many ways.
            (Adaptation::NoCacheMarks, draft.has_cache_marks()),
            (
                Adaptation::NoTools,
                has_tools
                    && !request.tooling.is_the_task
                    && (names(TOOLS) || about_thinking_with_tools),
            ),
        ];
        let untried = |table: &[(Adaptation, bool)]| -> Vec<_> {
            let fitting = table.iter().filter(|&&(remedy, fits)| fits && !has(remedy));
            fitting.map(|&(remedy, _)| remedy).collect()
        };
        let mut remedies = untried(&remedies);

        let body = draft.body();
        let is_parameter = |word: &String| body.get(word).is_some() && !CONTENT.contains(&&**word);
        let is_about_parameters = !remedies.is_empty() || fault.objects_to.iter().any(is_parameter);
        if !is_about_parameters {
            // Some gateways say no more than "Bad request".
            let guesses = [
                (Adaptation::NoTemperature, model.temperature.is_some()),
                (Adaptation::NoSchema, request.schema.is_some()),
            ];
            remedies.extend(untried(&guesses));
        }
        Self { message: fault.message.clone(), is_about_parameters, remedies }
    }
}
