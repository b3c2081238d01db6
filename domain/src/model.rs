//! A model: where it is served, how it is asked and what it costs.

use serde::{Deserialize, Serialize};
use url::Url;

use crate::{call::Tokens, limits::Limits};

crate::words! {
    pub enum Provider {
        /// OpenAI, or any server that speaks its chat protocol.
        OpenAi = "openai",
    }
}

crate::words! {
    /// Which of a job's models a task calls.
    pub enum Role {
        Task = "model",
        Optimizer = "optimizer",
    }
}

pub const OPENAI_URL: &str = "https://api.openai.com/v1";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Model {
    pub provider: Provider,
    pub name: String,
    /// The whole URL that requests are posted to.
    pub url: String,
    pub temperature: Option<f64>,
    pub max_output_tokens: Option<u32>,
    pub context_window: Option<u32>,
    pub timeout_seconds: u32,
    /// Attempts after the first.
    pub retries: u32,
    pub settings: Settings,
}

/// What cannot change a reply, and so may change while a run goes on.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    /// The variable that holds the key. The key itself is only ever read by a worker.
    pub api_key_env: Option<String>,
    pub limits: Limits,
    /// US dollars a million tokens.
    pub input_price: Option<f64>,
    pub output_price: Option<f64>,
}

impl Model {
    /// In billionths of a dollar.
    pub fn cost(&self, tokens: Tokens) -> Option<u64> {
        let input = tokens.input as f64 * self.settings.input_price?;
        let output = tokens.output as f64 * self.settings.output_price?;
        Some(((input + output) * 1e3).round() as u64)
    }
}

/// The URL for chat completions, from any of the ways in which people write a server's address.
pub fn chat_url(base: &str) -> Result<Url, &'static str> {
    let mut url = Url::parse(base.trim())
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https"))
        .ok_or("this is not an http or https URL; write it like \"http://127.0.0.1:11434/v1\"")?;
    if !url.username().is_empty() || url.password().is_some() {
        return Err("a URL is stored and shown, so it may hold no credentials; use api_key_env");
    }
    let path = url.path().trim_end_matches('/');
    let is_version = |segment: &str| {
        segment.strip_prefix('v').is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))
    };
    let suffix = match path {
        _ if path.ends_with("/chat/completions") => "",
        _ if path.split('/').any(is_version) => "/chat/completions",
        _ => "/v1/chat/completions",
    };
    url.set_path(&format!("{path}{suffix}"));
    Ok(url)
}

/// A vendor's usual variable is read for that vendor's own URL only.
pub fn usual_key_variable(url: &Url) -> Option<&'static str> {
    match url.host_str().filter(|_| url.scheme() == "https")? {
        "api.openai.com" => Some("OPENAI_API_KEY"),
        "api.deepseek.com" => Some("DEEPSEEK_API_KEY"),
        "generativelanguage.googleapis.com" => Some("GEMINI_API_KEY"),
        "openrouter.ai" => Some("OPENROUTER_API_KEY"),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_may_be_a_root_a_versioned_root_or_the_whole_url() {
        for (base, path) in [
            ("http://h:1", "/v1/chat/completions"),
            ("http://h:1/proxy/", "/proxy/v1/chat/completions"),
            ("http://h:1/v1/", "/v1/chat/completions"),
            ("http://h:1/v1beta/openai", "/v1beta/openai/chat/completions"),
            ("http://h:1/x/chat/completions?a=b", "/x/chat/completions?a=b"),
        ] {
            assert_eq!(chat_url(base).unwrap().as_str(), format!("http://h:1{path}"));
        }
        for base in ["localhost:11434", "ftp://h", "http://me:secret@h"] {
            assert!(chat_url(base).is_err(), "{base}");
        }
    }

    #[test]
    fn a_vendors_key_goes_to_that_vendor_only() {
        let variable = |base| usual_key_variable(&chat_url(base).unwrap());
        assert_eq!(variable(OPENAI_URL), Some("OPENAI_API_KEY"));
        assert_eq!(variable("http://api.openai.com/v1"), None);
        assert_eq!(variable("https://api.openai.com.example/v1"), None);
        assert_eq!(variable("http://127.0.0.1:8080"), None);
    }
}
