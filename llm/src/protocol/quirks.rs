//! What a server has shown that it refuses, and that a request can do without.

use lathe_domain::model::{Model, call::Request, provider::Provider};

use crate::fault::{Fault, Kind};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Quirk {
    /// It wants the name for the output cap that we would not have used.
    OtherCapName,
    NoTemperature,
    NoSchema,
    NoJsonMode,
}

/// A set of them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Quirks(u8);

impl Quirk {
    /// Follows the model's name.
    pub fn notice(self) -> &'static str {
        match self {
            Self::OtherCapName => {
                "takes only the other of max_tokens and max_completion_tokens, so that is sent"
            }
            Self::NoTemperature => "refuses a temperature, so none is sent",
            Self::NoSchema => "refuses a JSON schema, so the format is asked for in words",
            Self::NoJsonMode => "refuses JSON mode, so no response format is sent",
        }
    }
}

impl Quirks {
    pub fn has(self, quirk: Quirk) -> bool {
        self.0 & 1 << quirk as u8 != 0
    }

    pub fn insert(&mut self, quirk: Quirk) {
        self.0 |= 1 << quirk as u8;
    }

    pub fn iter(self) -> impl Iterator<Item = Quirk> {
        let all = [Quirk::OtherCapName, Quirk::NoTemperature, Quirk::NoSchema, Quirk::NoJsonMode];
        all.into_iter().filter(move |&quirk| self.has(quirk))
    }

    /// The new quirk that explains the refusal of a request which was sent with these.
    pub fn diagnose(self, model: &Model, request: &Request, fault: &Fault) -> Option<Quirk> {
        let message = fault.message.to_lowercase();
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| message.contains(phrase));
        let is_openai = matches!(model.provider, Provider::OpenAi | Provider::Azure);
        let about_format = request.schema.is_some()
            && says(&[
                "response_format",
                "output_config",
                "schema",
                "json_object",
                "structured output",
            ]);
        let about_cap_name = request.output_cap(model).is_some()
            && says(&["max_tokens", "max_completion_tokens"])
            && !says(&["too large", "at most", "less than", "greater than", "exceed"]);
        let quirk = match fault.kind {
            // Ollama answers a schema that it dislikes with a 500.
            Kind::Rejected | Kind::Transient if about_format && !self.has(Quirk::NoSchema) => {
                Quirk::NoSchema
            }
            Kind::Rejected if about_format && is_openai => Quirk::NoJsonMode,
            Kind::Rejected if about_cap_name && is_openai => Quirk::OtherCapName,
            Kind::Rejected if model.temperature.is_some() && says(&["temperature"]) => {
                Quirk::NoTemperature
            }
            _ => return None,
        };
        (!self.has(quirk)).then_some(quirk)
    }
}
