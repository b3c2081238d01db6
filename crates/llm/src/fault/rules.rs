//! What each provider's errors mean, where the status alone would mislead.
//!
//! Every table is tried for every server, since a gateway passes on the errors of whichever
//! provider is behind it. The first rule that fits decides.

use lathe_domain::model::reply::Flaw;

use super::{
    Kind::{self, Configuration, Flawed, Overloaded, Quota, Rejected, Throttled},
    UNSUPPORTED,
    echo::{Message, words},
    error_body::ErrorBody,
};

const TOO_LONG: Kind = Flawed(Flaw::TooLong);
const FILTERED: Kind = Flawed(Flaw::Refused);
/// The statuses with which servers object to a request. Local ones also use 500.
const BAD_REQUEST: &[u16] = &[200, 400, 413, 422, 500];

/// Azure's too.
const OPENAI: &[Rule] = &[
    code("insufficient_quota", Quota),
    code("credit_balance_exhausted", Quota),
    code("spend_limit_exceeded", Quota),
    code("usage_limit_exceeded", Quota),
    code("invalid_api_key", Configuration),
    code("model_not_found", Configuration),
    code("context_length_exceeded", TOO_LONG),
    code("content_filter", FILTERED),
    code("content_policy_violation", FILTERED),
    code("invalid_prompt", FILTERED),
    code("bio_policy", FILTERED),
    code("server_is_overloaded", Overloaded),
    // The request is larger than the whole minute's allowance, so no wait would help.
    says(&[413, 429], "request too large", Rejected).despite("rate_limit_exceeded"),
    code("rate_limit_exceeded", Throttled),
    // Thinking has used up the cap before the first word of the answer.
    says(&[400], "max_tokens or model output limit was reached", Flawed(Flaw::CutOff)),
    says(BAD_REQUEST, "maximum context length", TOO_LONG),
    says(&[400, 404], "only supported in v1/responses", Rejected).about("responses"),
    says(&[400, 404], "not supported in the v1/chat/completions", Rejected).about("responses"),
    says(&[503], "currently overloaded", Overloaded),
];

const ANTHROPIC: &[Rule] = &[
    code("spend_limit_reached", Quota),
    code("billing_error", Quota),
    code("authentication_error", Configuration),
    code("permission_error", Configuration),
    code("rate_limit_error", Throttled),
    code("overloaded_error", Overloaded),
    says(&[200, 400], "credit balance is too low", Quota),
    // An organisation's or a workspace's own limit.
    says(&[200, 400], "API usage limits", Quota),
    says(BAD_REQUEST, "prompt is too long", TOO_LONG),
    says(BAD_REQUEST, "exceed context limit", TOO_LONG),
    says(&[200, 400], "content filtering policy", FILTERED),
];

const GEMINI: &[Rule] = &[
    // Part of the id of a quota, such as GenerateRequestsPerDayPerProjectPerModel.
    code("perday", Quota),
    code("api_key_invalid", Configuration),
    says(&[400], "API key not valid", Configuration),
    says(BAD_REQUEST, "exceeds the maximum number of tokens allowed", TOO_LONG),
    says(&[503], "model is overloaded", Overloaded),
];

const OPENROUTER: &[Rule] = &[
    says(&[200, 403], "your input was flagged", FILTERED),
    // It does not say which of them no upstream takes.
    says(&[404], "can handle the requested parameters", Rejected)
        .about("temperature response_format tools"),
    says(&[404], "that support tool use", Rejected).about("tools"),
];

const GROQ: &[Rule] = &[
    // One generation was bad. The schema is not at fault.
    code("json_validate_failed", Flawed(Flaw::NotJson)),
];

/// llama.cpp, Ollama and vLLM.
const LOCAL_SERVERS: &[Rule] = &[
    code("exceed_context_size_error", TOO_LONG),
    code("unavailable_error", Overloaded),
    says(BAD_REQUEST, "longer than the model's context length", TOO_LONG),
    says(BAD_REQUEST, "exceeds the context window", TOO_LONG),
    says(BAD_REQUEST, "exceeds the context length", TOO_LONG),
    says(&[500], "invalid JSON schema", Rejected).about("response_format"),
    says(&[500], "JSON schema conversion failed", Rejected).about("response_format"),
    says(&[500], "tools param requires", Rejected).about("tools"),
    says(&[503], "server busy", Overloaded),
];

const TABLES: [&[Rule]; 6] = [OPENAI, ANTHROPIC, GEMINI, OPENROUTER, GROQ, LOCAL_SERVERS];

/// Words by which servers say that they do not know a parameter, rather than dislike its value.
const UNKNOWN_PARAMETER: [&str; 8] = [
    "unsupported_parameter",
    "unknown_parameter",
    "unsupported",
    "supported",
    "unknown",
    "unrecognized",
    "unexpected",
    "permitted",
];

pub struct Rule {
    sign: Sign,
    pub kind: Kind,
    /// The parameters that the error is about, although it does not name them.
    about: Option<&'static str>,
}

enum Sign {
    /// Part of one of the error's codes.
    Code(&'static str),
    /// A phrase of its message, under one of these statuses. `despite` is a code that does not
    /// keep the message from being read.
    Says { statuses: &'static [u16], phrase: &'static str, despite: Option<&'static str> },
}

const fn code(code: &'static str, kind: Kind) -> Rule {
    Rule { sign: Sign::Code(code), kind, about: None }
}

const fn says(statuses: &'static [u16], phrase: &'static str, kind: Kind) -> Rule {
    Rule { sign: Sign::Says { statuses, phrase, despite: None }, kind, about: None }
}

impl Rule {
    const fn about(self, parameters: &'static str) -> Self {
        Self { about: Some(parameters), ..self }
    }

    const fn despite(mut self, code: &'static str) -> Self {
        if let Sign::Says { despite, .. } = &mut self.sign {
            *despite = Some(code);
        }
        self
    }

    fn fits(&self, error: &ErrorBody, message: &Message) -> bool {
        let has = |code: &str| error.codes.iter().any(|own| own.contains(code));
        match self.sign {
            // A gateway may drop its upstream's code into a message of its own.
            Sign::Code(code) => has(code) || !error.has_telling_code && message.says(code),
            Sign::Says { statuses, phrase, despite } => {
                statuses.contains(&error.status)
                    && (!error.has_telling_code || despite.is_some_and(has))
                    && message.says(phrase)
            }
        }
    }
}

pub fn find(error: &ErrorBody, message: &Message) -> Option<&'static Rule> {
    TABLES.into_iter().flatten().find(|rule| rule.fits(error, message))
}

/// What a rejection is about: what its rule says, else its parameter, else its own words.
pub fn objects_to(rule: Option<&Rule>, error: &ErrorBody, message: &Message) -> Vec<String> {
    let own = message.own_words();
    let is_unknown =
        own.iter().chain(&error.codes).any(|word| UNKNOWN_PARAMETER.contains(&&**word));
    let mut named = match rule.and_then(|rule| rule.about).or(error.parameter.as_deref()) {
        Some(parameters) => words(parameters).collect(),
        None => own,
    };
    named.extend(is_unknown.then(|| UNSUPPORTED.into()));
    named
}

/// Every code and phrase that a rule looks for.
#[cfg(test)]
pub fn triggers() -> impl Iterator<Item = &'static str> {
    TABLES.into_iter().flatten().map(|rule| match rule.sign {
        Sign::Code(trigger) | Sign::Says { phrase: trigger, .. } => trigger,
    })
}
