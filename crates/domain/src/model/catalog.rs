//! What is known of the vendors' models: the ones that lathe suggests, and what a model's name says
//! of how to call it. Names and prices are those of December 2026.
//!
//! Nothing here has to be complete. A model that is not recognised is called plainly, and what its
//! server refuses is found out by [adapting](super::adaptation) to it.

use super::Effort;

/// A model that lathe names in `init`, in its messages or in its manual.
#[derive(Clone, Copy, Debug)]
pub struct Suggestion {
    pub name: &'static str,
    /// US dollars a million tokens.
    pub input_price: f64,
    pub output_price: f64,
}

/// The task model of a new job.
pub const SMALL: Suggestion = Suggestion::new("gpt-6-luna", 0.10, 0.50);
/// The optimizer or judge that goes with it.
pub const LARGE: Suggestion = Suggestion::new("gpt-6.2-sol", 2.00, 10.00);
/// A test holds the manual and the examples to these, so a model that retires is replaced here.
pub const SUGGESTIONS: [Suggestion; 6] = [
    SMALL,
    LARGE,
    Suggestion::new("gpt-6.1-terra", 1.00, 5.00),
    Suggestion::new("claude-haiku-5-5", 0.10, 0.50),
    Suggestion::new("deepseek-flash", 0.30, 1.20),
    Suggestion::new("gemini-3.5-flash-lite", 0.30, 2.50),
];

impl Suggestion {
    const fn new(name: &'static str, input_price: f64, output_price: f64) -> Self {
        Self { name, input_price, output_price }
    }
}

/// How the models of one family behave.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Family {
    /// Set if it thinks unless told otherwise: the least effort that it accepts.
    pub least_effort: Option<Effort>,
    /// The model refuses the name `max_tokens`, and wants `max_completion_tokens`.
    pub has_new_cap_name: bool,
    /// The model caches a prompt only up to a mark, and charges for writing it.
    pub caches_at_breakpoints: bool,
    /// Chat completions refuse it tools while it thinks.
    pub has_tools_in_responses: bool,
    /// Chat completions do not serve it at all.
    pub is_responses_only: bool,
    /// Reading from its cache and writing to it, as multiples of the input price.
    pub cache_factors: Option<(f64, f64)>,
    /// Above so many input tokens, the input and output prices are multiplied by these.
    pub long_context: Option<(u32, f64, f64)>,
}

impl Family {
    /// A router's prefix, as in `openai/gpt-6-luna`, leaves the model's thinking and prices as they
    /// are. But the router translates requests, so the vendor's own rules for those do not hold.
    pub fn of(name: &str) -> Self {
        if let Some((_, own)) = name.rsplit_once('/') {
            let Self { least_effort, cache_factors, long_context, .. } = Self::of(own);
            return Self { least_effort, cache_factors, long_context, ..Self::default() };
        }
        match name.split_once('-') {
            Some(("gpt", rest)) => Self::gpt(rest),
            Some(("claude", rest)) => Self::claude(rest),
            Some(("gemini", rest)) if version(rest) >= (3, 0) => Self::thinker(Effort::Low),
            Some(("deepseek", "flash" | "v4-pro")) => Self::thinker(Effort::Low),
            _ => Self::default(),
        }
    }

    fn thinker(least: Effort) -> Self {
        Self { least_effort: Some(least), ..Self::default() }
    }

    fn gpt(name: &str) -> Self {
        let (version, has) = (version(name), |word| name.split('-').any(|part| part == word));
        if !(5..35).contains(&version.0) {
            // Azure's `gpt-35-turbo` is 3.5.
            return Self::default();
        }
        let is_responses_only = ["pro", "codex", "cyber", "healthcare"].into_iter().any(has);
        let always_thinks = has("astra") || has("sol") && version >= (6, 1);
        let least_effort = match () {
            _ if has("pro") => Some(Effort::Medium),
            _ if always_thinks => Some(Effort::Low),
            _ => (version >= (5, 5)).then_some(Effort::None),
        };
        let read = if version >= (6, 1) { 0.05 } else { 0.1 };
        let write = if version >= (5, 6) { 1.25 } else { 1.0 };
        let is_tiered = version >= (5, 4) && !has("mini") && !has("nano");
        Self {
            least_effort,
            has_new_cap_name: true,
            caches_at_breakpoints: version >= (5, 6),
            has_tools_in_responses: version >= (5, 4),
            is_responses_only,
            cache_factors: Some((read, write)),
            long_context: is_tiered.then_some((272_000, 2.0, 1.5)),
        }
    }

    fn claude(name: &str) -> Self {
        let (size, rest) = name.split_once('-').unwrap_or_default();
        // Up to 3.7 the version stood before the size.
        let version = version(if size.parse::<u8>().is_ok() { name } else { rest });
        let is_haiku = size == "haiku";
        let least = if is_haiku { Effort::None } else { Effort::Low };
        let read = if version >= (5, 5) && !is_haiku { 0.05 } else { 0.1 };
        Self {
            least_effort: (version.0 >= 5).then_some(least),
            cache_factors: Some((read, 1.25)),
            long_context: (is_haiku && version >= (5, 5)).then_some((100_000, 5.0, 5.0)),
            ..Self::default()
        }
    }
}

/// The major and minor version that a name starts with, as `5.6-luna` and `5-6` do. A date is no
/// minor version.
fn version(name: &str) -> (u8, u8) {
    let mut numbers = name.split(['.', '-']).map(|part| part.parse().unwrap_or(0));
    (numbers.next().unwrap_or(0), numbers.next().unwrap_or(0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_says_whether_its_model_thinks_and_how_little_it_can() {
        for (name, least) in [
            ("gpt-6-luna", Some(Effort::None)),
            ("claude-3-7-sonnet-20250219", None),
            ("gpt-5.5-2026-04-23", Some(Effort::None)),
            ("gpt-6.2-sol", Some(Effort::Low)),
            ("gpt-6-astra", Some(Effort::Low)),
            ("openai/gpt-6-luna", Some(Effort::None)),
            ("claude-haiku-5-5", Some(Effort::None)),
            ("claude-opus-5-5", Some(Effort::Low)),
            ("deepseek-flash", Some(Effort::Low)),
            ("gemini-3.5-flash-lite", Some(Effort::Low)),
            ("gpt-5.4-mini", None),
            ("gpt-4o-mini", None),
            ("gpt-35-turbo", None),
            ("gpt-oss-20b", None),
            ("claude-haiku-4-5-20251001", None),
            ("llama3.2", None),
        ] {
            assert_eq!(Family::of(name).least_effort, least, "{name}");
        }
    }

    #[test]
    fn a_router_is_not_sent_what_only_the_vendor_takes() {
        assert!(Family::of("gpt-6-luna").caches_at_breakpoints);
        assert!(!Family::of("openai/gpt-6-luna").caches_at_breakpoints);
        assert!(Family::of("gpt-5.5-pro").is_responses_only);
        assert!(!Family::of("openai/gpt-5.5-pro").is_responses_only);
    }
}
