//! Whether each step's prompt will fit its model's window.

use lathe_domain::{invalid::Invalid, model::call::Request};
use serde::{Deserialize, Serialize};

use super::{Capability, Input, LABELS, Profile, Rules, Seat, Setup, Step, blind};

/// Twice as many tokens as usual text has, so that other scripts and code are covered too.
pub const BYTES_A_TOKEN: u64 = 2;
/// For the provider's framing, and for safety: a sixteenth of the window, within these bounds.
const MARGIN_TOKENS: (u64, u64) = (128, 8_192);
const REPAIR_ERROR_BYTES: u32 = 8 << 10;
const TIGHT_PERCENT: u64 = 80;

/// All that a workflow needs to know of a [`Setup`]'s seats.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Panel {
    pub rules: Rules,
    /// In the order of the seats.
    pub allowances: Vec<Allowance>,
}

/// The input that a seat's model has room for, in tokens.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Allowance {
    pub seat: Seat,
    pub model: String,
    pub context_window: Option<u32>,
    pub output_reserve: u64,
    pub allowed_input: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fit {
    #[serde(flatten)]
    pub allowance: Allowance,
    /// The forecast of what is known before any call.
    pub known_input: u64,
    /// The same, if every output that it is shown has reached its limit.
    pub worst_input: u64,
}

pub fn forecast(request: &Request) -> u64 {
    let said: usize = request.messages.iter().map(|message| message.content.len()).sum();
    tokens((said + request.tooling.text().len()) as u64)
}

fn margin(window: u32) -> u64 {
    (u64::from(window) / 16).clamp(MARGIN_TOKENS.0, MARGIN_TOKENS.1)
}

fn tokens(bytes: u64) -> u64 {
    bytes.div_ceil(BYTES_A_TOKEN)
}

impl Panel {
    pub fn of(Setup { rules, models, .. }: &Setup) -> Self {
        let allowances = Seat::ALL.iter().zip(models.iter()).map(|(&seat, model)| {
            let longest = tokens(rules.output_limit(seat).1.into());
            // Without a cap, a reply that could fill a small window would leave no room to ask for it.
            let cap = model.max_output_tokens.or(model.context_window.map(|window| window / 4));
            let output_reserve = longest.min(cap.map_or(u64::MAX, u64::from));
            let allowed =
                |window| u64::from(window).saturating_sub(output_reserve + margin(window));
            Allowance {
                seat,
                model: model.name.clone(),
                context_window: model.context_window,
                output_reserve,
                allowed_input: model.context_window.map(allowed),
            }
        });
        Self { rules: *rules, allowances: allowances.collect() }
    }

    /// Repairs aside.
    pub fn most_calls(&self, capability: Capability) -> u32 {
        let a_slot = if capability == Capability::Inspect { self.rules.max_model_calls } else { 1 };
        3 * a_slot + 2
    }

    /// Plans every step, and refuses an input that cannot fit.
    pub fn preflight(&self, input: &Input) -> Result<Vec<Fit>, Invalid> {
        let Rules { max_draft_bytes: draft, max_evaluation_bytes: evaluation, .. } = self.rules;
        let empty = blind(input, LABELS.map(|_| ""));
        let estimate = |allowance: &Allowance| {
            let (step, upstream) = match allowance.seat {
                Seat::Evaluator => (
                    Step::evaluation(self, input, &empty),
                    3 * draft + evaluation + REPAIR_ERROR_BYTES,
                ),
                Seat::Merger => (Step::merge(self, input, &empty, ""), 3 * draft + evaluation),
                slot if input.profile == Profile::Validate => {
                    (Step::draft(self, input, slot), draft + REPAIR_ERROR_BYTES)
                }
                slot => (Step::draft(self, input, slot), 0),
            };
            let known_input = forecast(&step.opening());
            let field = format!("{}.context_window", allowance.seat.field());
            allowance.check(known_input).map_err(|message| Invalid::new(field, message))?;
            let worst_input = known_input + tokens(upstream.into());
            Ok(Fit { allowance: allowance.clone(), known_input, worst_input })
        };
        self.allowances.iter().map(estimate).collect()
    }
}

impl Allowance {
    pub fn check(&self, forecast: u64) -> Result<(), String> {
        let Self { seat, model, output_reserve, .. } = self;
        match self.context_window.zip(self.allowed_input) {
            Some((window, allowed)) if forecast > allowed => Err(format!(
                "window_exceeded: the prompt of {seat} is forecast at {forecast} tokens, {0} more \
                 than {model} has room for. Its window of {window} must also hold \
                 {output_reserve} for the reply and a margin of {1}; shorten the \
                 input, lower max_output_tokens, or seat a model with a larger window",
                (forecast + output_reserve + margin(window)).saturating_sub(window.into()),
                margin(window),
            )),
            _ => Ok(()),
        }
    }
}

impl Fit {
    pub fn warning(&self) -> Option<String> {
        let (Allowance { seat, model, .. }, worst) = (&self.allowance, self.worst_input);
        let Some(allowed) = self.allowance.allowed_input else {
            return Some(format!(
                "{model} has no context_window, so its prompts are not checked to fit."
            ));
        };
        (100 * worst >= TIGHT_PERCENT * allowed).then(|| {
            format!(
                "At worst the prompt of {seat} takes {worst} tokens, and {model} has room for \
                 {allowed}. One that does not fit fails the run."
            )
        })
    }
}
