//! The protocols that we speak, and the addresses that go with them.

use url::Url;

crate::words! {
    pub enum Provider {
        /// OpenAI, or any server that speaks its chat protocol.
        OpenAi = "openai",
        Anthropic = "anthropic",
        /// OpenAI's protocol, with its own paths and header.
        Azure = "azure",
    }
}

impl Provider {
    /// The URL to post to, from any of the ways in which people write a server's address.
    pub fn url(self, base: Option<&str>) -> Result<Url, &'static str> {
        let (usual, method) = match self {
            Self::OpenAi => (Some("https://api.openai.com"), "/chat/completions"),
            Self::Anthropic => (Some("https://api.anthropic.com"), "/messages"),
            Self::Azure => (None, "/chat/completions"),
        };
        let base = base
            .or(usual)
            .ok_or("give your resource's URL, like \"https://NAME.openai.azure.com\"")?;
        let mut url = http_url(base)?;
        let path = url.path().trim_end_matches('/');
        let is_version = |segment: &str| {
            segment
                .strip_prefix('v')
                .is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))
        };
        let version = match self {
            _ if path.split('/').any(is_version) => "",
            Self::Azure if path.contains("/deployments/") => "",
            Self::Azure if !path.ends_with("/openai") => "/openai/v1",
            _ => "/v1",
        };
        if !path.ends_with(method) {
            url.set_path(&format!("{path}{version}{method}"));
        }
        Ok(url)
    }
}

pub fn http_url(text: &str) -> Result<Url, &'static str> {
    let url =
        Url::parse(text.trim())
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https"))
            .ok_or("this is not an http or https URL; write it like \"http://127.0.0.1:11434\"")?;
    let is_secret = |name: &str| ["key", "api_key", "api-key", "token"].contains(&name);
    if !url.username().is_empty()
        || url.password().is_some()
        || url.query_pairs().any(|(name, _)| is_secret(&name))
    {
        return Err(
            "a URL is stored and shown, so it may hold no credentials; put them in a variable",
        );
    }
    Ok(url)
}

/// A vendor's usual variable is read for that vendor's own URL only.
pub fn usual_key_variable(url: &Url) -> Option<&'static str> {
    match url.host_str().filter(|_| url.scheme() == "https")? {
        "api.openai.com" => Some("OPENAI_API_KEY"),
        "api.anthropic.com" => Some("ANTHROPIC_API_KEY"),
        "api.deepseek.com" => Some("DEEPSEEK_API_KEY"),
        "generativelanguage.googleapis.com" => Some("GEMINI_API_KEY"),
        "openrouter.ai" => Some("OPENROUTER_API_KEY"),
        host if host.ends_with(".openai.azure.com") => Some("AZURE_OPENAI_API_KEY"),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::{Provider::*, *};

    #[test]
    fn an_address_may_be_a_root_a_versioned_root_or_the_whole_url() {
        for (provider, base, path) in [
            (OpenAi, "", "/v1/chat/completions"),
            (OpenAi, "/proxy/", "/proxy/v1/chat/completions"),
            (OpenAi, "/v1/", "/v1/chat/completions"),
            (OpenAi, "/v1beta/openai", "/v1beta/openai/chat/completions"),
            (OpenAi, "/x/chat/completions?a=b", "/x/chat/completions?a=b"),
            (Anthropic, "", "/v1/messages"),
            (Anthropic, "/v1", "/v1/messages"),
            (Anthropic, "/v1/messages", "/v1/messages"),
            (Azure, "/", "/openai/v1/chat/completions"),
            (Azure, "/openai", "/openai/v1/chat/completions"),
            (Azure, "/openai/v1", "/openai/v1/chat/completions"),
            (
                Azure,
                "/openai/deployments/d?api-version=1",
                "/openai/deployments/d/chat/completions?api-version=1",
            ),
        ] {
            let url = provider.url(Some(&format!("http://h:1{base}"))).unwrap();
            assert_eq!(url.as_str(), format!("http://h:1{path}"));
        }
        for base in ["localhost:11434", "ftp://h", "http://me:secret@h", "http://h/v1?key=secret"] {
            assert!(OpenAi.url(Some(base)).is_err(), "{base}");
        }
        assert!(Azure.url(None).is_err());
    }

    #[test]
    fn a_vendors_key_goes_to_that_vendor_only() {
        let variable = |provider: Provider, base| usual_key_variable(&provider.url(base).unwrap());
        assert_eq!(variable(OpenAi, None), Some("OPENAI_API_KEY"));
        assert_eq!(variable(Anthropic, None), Some("ANTHROPIC_API_KEY"));
        assert_eq!(
            variable(Azure, Some("https://x.openai.azure.com")),
            Some("AZURE_OPENAI_API_KEY")
        );
        assert_eq!(variable(OpenAi, Some("http://api.openai.com/v1")), None);
        assert_eq!(variable(OpenAi, Some("https://api.openai.com.example/v1")), None);
        assert_eq!(variable(Anthropic, Some("http://127.0.0.1:8080")), None);
    }
}
