//! The protocols that we speak, and the addresses that go with them.

use url::Url;

use crate::model::{Model, adaptation::Adaptation, call::Request, catalog::Family};

crate::words! {
    pub enum Provider {
        /// OpenAI, or any server that speaks its chat protocol.
        OpenAi = "openai",
        Anthropic = "anthropic",
        /// OpenAI's protocol, with its own paths and header.
        Azure = "azure",
    }
}

crate::words! {
    /// OpenAI's two protocols for answers, and its one for embeddings.
    pub enum Api {
        Chat = "chat",
        Responses = "responses",
        Embeddings = "embeddings",
    }
}

impl Api {
    fn path(self) -> &'static str {
        match self {
            Self::Chat => "/chat/completions",
            Self::Responses => "/responses",
            Self::Embeddings => "/embeddings",
        }
    }

    /// The one whose whole URL this is.
    pub fn of(url: &Url) -> Option<Self> {
        let path = url.path().trim_end_matches('/');
        Self::ALL.iter().copied().find(|api| path.ends_with(api.path()))
    }

    /// This API's URL on the server that `url` is of.
    pub fn beside(self, url: &Url) -> Url {
        let path = url.path().trim_end_matches('/');
        let root = Self::of(url).and_then(|other| path.strip_suffix(other.path())).unwrap_or(path);
        // Azure's older form names the deployment in the path, for chat alone.
        let root = match (self, root.split_once("/openai/deployments/")) {
            (Self::Responses, Some((resource, _))) => &format!("{resource}/openai"),
            _ => root,
        };
        let mut beside = url.clone();
        beside.set_path(&format!("{root}{}", self.path()));
        beside
    }
}

impl Provider {
    /// The URL of something else that the server has, such as its `batches`, from that of a call.
    pub fn resource(self, call: &Url, path: &[&str]) -> Url {
        let mut url =
            if self == Self::Anthropic { call.clone() } else { Api::Responses.beside(call) };
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty();
            if self != Self::Anthropic {
                segments.pop();
            }
            segments.extend(path);
        }
        url
    }

    /// The URL to post to, from any of the ways in which people write a server's address.
    pub fn url(self, base: Option<&str>) -> Result<Url, &'static str> {
        let (usual, method) = match self {
            Self::OpenAi => (Some("https://api.openai.com"), Api::Chat.path()),
            Self::Anthropic => (Some("https://api.anthropic.com"), "/messages"),
            Self::Azure => (None, Api::Chat.path()),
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
        let is_whole = match self {
            Self::Anthropic => path.ends_with(method),
            Self::OpenAi | Self::Azure => Api::of(&url).is_some(),
        };
        if !is_whole {
            url.set_path(&format!("{path}{version}{method}"));
        }
        Ok(url)
    }
}

impl Model {
    /// Chat, which every compatible server speaks, unless this request is known to need Responses.
    pub fn api_for(&self, request: &Request) -> Api {
        if request.embeds {
            return Api::Embeddings;
        }
        let family = Family::of(&self.name);
        let thinks_with_tools = family.has_tools_in_responses
            && !request.tooling.offered.is_empty()
            && self.thinks()
            && !self.has_effort_in_body();
        let needs_responses = self.adaptations.has(Adaptation::Responses)
            || family.is_responses_only
            || thinks_with_tools;
        self.api.unwrap_or(if needs_responses { Api::Responses } else { Api::Chat })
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

const AZURE_HOSTS: [&str; 3] =
    [".openai.azure.com", ".services.ai.azure.com", ".cognitiveservices.azure.com"];

/// A vendor's usual variable is read for that vendor's own URL only.
pub fn usual_key_variable(url: &Url) -> Option<&'static str> {
    match url.host_str().filter(|_| url.scheme() == "https")? {
        "api.openai.com" => Some("OPENAI_API_KEY"),
        "api.anthropic.com" => Some("ANTHROPIC_API_KEY"),
        "api.deepseek.com" => Some("DEEPSEEK_API_KEY"),
        "generativelanguage.googleapis.com" => Some("GEMINI_API_KEY"),
        "openrouter.ai" => Some("OPENROUTER_API_KEY"),
        host if AZURE_HOSTS.iter().any(|end| host.ends_with(end)) => Some("AZURE_OPENAI_API_KEY"),
        _ => None,
    }
}

/// The same for a URL that a stranger has chosen. Anybody can have a host at Azure, and a vendor's
/// other paths do more than answer.
pub fn harmless_key_variable(url: &Url) -> Option<&'static str> {
    let is_azure =
        AZURE_HOSTS.iter().any(|end| url.host_str().is_some_and(|host| host.ends_with(end)));
    let answers = ["/chat/completions", "/responses", "/v1/messages", "/embeddings"]
        .iter()
        .any(|end| url.path().ends_with(end));
    usual_key_variable(url).filter(|_| answers && !is_azure)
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
            (OpenAi, "/v1/responses", "/v1/responses"),
            (Azure, "/openai/responses?api-version=1", "/openai/responses?api-version=1"),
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
    fn the_responses_api_stands_beside_chat() {
        for (chat, responses) in [
            ("/v1/chat/completions", "/v1/responses"),
            (
                "/openai/deployments/d/chat/completions?api-version=1",
                "/openai/responses?api-version=1",
            ),
        ] {
            let chat = http_url(&format!("http://h{chat}")).unwrap();
            assert_eq!(Api::Responses.beside(&chat).as_str(), format!("http://h{responses}"));
        }
    }

    #[test]
    fn a_vendors_key_goes_to_that_vendor_only() {
        let variable = |provider: Provider, base| usual_key_variable(&provider.url(base).unwrap());
        assert_eq!(variable(OpenAi, None), Some("OPENAI_API_KEY"));
        assert_eq!(variable(Anthropic, None), Some("ANTHROPIC_API_KEY"));
        for base in [
            "https://x.openai.azure.com",
            "https://x.services.ai.azure.com",
            "https://x.cognitiveservices.azure.com",
        ] {
            assert_eq!(variable(Azure, Some(base)), Some("AZURE_OPENAI_API_KEY"), "{base}");
        }
        assert_eq!(variable(OpenAi, Some("http://api.openai.com/v1")), None);
        assert_eq!(variable(OpenAi, Some("https://api.openai.com.example/v1")), None);
        assert_eq!(variable(Anthropic, Some("http://127.0.0.1:8080")), None);
    }
}
