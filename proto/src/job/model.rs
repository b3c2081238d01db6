//! A job's models, and what one inherits from another.

use std::{collections::BTreeMap, num::NonZeroU32};

use http::{HeaderName, HeaderValue};
use lathe_domain::{
    dataset::image::ImageCapability,
    dataset::{Oversized, is_too_deep},
    invalid::Invalid,
    model::{
        LongContext, Model, Prices, Route, Settings,
        catalog::{Family, SMALL},
        limits::Limits,
        provider::{Api, Provider, http_url, usual_key_variable},
    },
};
use serde_json::{Map, Value};
use url::Url;

use super::{number, program, registered::placeholder, text, within};
use crate::{v1, word::Word};

pub fn model(mut spec: v1::Model) -> Result<Model, Invalid> {
    if let Some(name) = spec.registered.take() {
        return placeholder(name, spec);
    }
    let name = text("name", spec.name.clone(), 500)?;
    let unnamed = || Invalid::new("name", format!("name the model, such as \"{}\"", SMALL.name));
    let name = name.ok_or_else(unnamed)?;
    let provider = v1::Provider::read("provider", spec.provider)?.unwrap_or(Provider::OpenAi);
    let url = provider.url(spec.base_url.as_deref()).map_err(|it| Invalid::new("base_url", it))?;
    let (api, url) = api(provider, v1::Api::read("api", spec.api)?, url)?;
    Ok(Model {
        provider,
        api,
        reasoning_effort: v1::ReasoningEffort::read("reasoning_effort", spec.reasoning_effort)?,
        adaptations: Default::default(),
        temperature: number("temperature", spec.temperature, 0.0..=2.0)?,
        max_output_tokens: number("max_output_tokens", spec.max_output_tokens, 1..=1_000_000)?,
        context_window: number("context_window", spec.context_window, 256..=100_000_000)?,
        timeout_seconds: number("timeout_seconds", spec.timeout_seconds, 1..=3_600)?.unwrap_or(300),
        retries: number("retries", spec.retries, 0..=10)?.unwrap_or(3),
        images: v1::ImageInput::read("image_input", spec.image_input)?
            .unwrap_or(ImageCapability::Both),
        extra_body: extra_body(spec.extra_body.clone())?,
        headers: plain_headers(spec.headers.clone())?,
        program: None,
        deadline_is_final: false,
        settings: settings(spec, usual_key_variable(&url))?,
        url: url.into(),
        name,
    })
}

/// The protocol that the job has chosen, by its key or by a whole URL, and the URL for that.
fn api(provider: Provider, chosen: Option<Api>, url: Url) -> Result<(Option<Api>, Url), Invalid> {
    let refuse = |message| Err(Invalid::new("api", message));
    match (provider, chosen, Api::of(&url)) {
        (Provider::Anthropic, None, _) => Ok((None, url)),
        (Provider::Anthropic, Some(_), _) => refuse("Anthropic has one protocol; remove this"),
        (_, Some(Api::Chat), Some(Api::Responses)) => {
            refuse("base_url is that of the Responses API; remove this, or shorten base_url")
        }
        (_, Some(Api::Responses), _) | (_, None, Some(Api::Responses)) => {
            Ok((Some(Api::Responses), Api::Responses.beside(&url)))
        }
        _ => Ok((chosen, url)),
    }
}

/// What the job leaves out follows from its input price, for a model that lathe knows.
fn prices(spec: &v1::Model) -> Result<Prices, Invalid> {
    let price = |field, value| number(field, value, 0.0..=1e6);
    let (input, output) =
        (price("input_price", spec.input_price)?, price("output_price", spec.output_price)?);
    let family = Family::of(spec.name());
    let cache = family.cache_factors.zip(input);
    let (read, write) = cache.map(|((read, write), input)| (read * input, write * input)).unzip();
    let long_context = match (
        number("long_context_tokens", spec.long_context_tokens, 1..=100_000_000)?,
        price("long_context_input_price", spec.long_context_input_price)?,
        price("long_context_output_price", spec.long_context_output_price)?,
    ) {
        (Some(tokens), Some(input), Some(output)) => Some(LongContext { tokens, input, output }),
        (None, None, None) => family.long_context.and_then(|(tokens, on_input, on_output)| {
            Some(LongContext { tokens, input: on_input * input?, output: on_output * output? })
        }),
        _ => {
            let message = "give this with long_context_input_price and long_context_output_price";
            return Err(Invalid::new("long_context_tokens", message));
        }
    };
    Ok(Prices {
        input,
        output,
        cache_read: price("cache_read_price", spec.cache_read_price)?.or(read),
        cache_write: price("cache_write_price", spec.cache_write_price)?.or(write),
        long_context,
        max_call: None,
    })
}

fn settings(spec: v1::Model, usual_key_variable: Option<&str>) -> Result<Settings, Invalid> {
    let rate = |field, value| Ok(number(field, value, 1..=u32::MAX)?.and_then(NonZeroU32::new));
    let concurrency = number("concurrency", spec.concurrency, 1..=999)?;
    let prices = prices(&spec)?;
    spec.api_key_env.iter().try_for_each(|name| variable("api_key_env", name))?;
    for (header, name) in &spec.headers_env {
        sendable("headers_env", header, "")?;
        variable("headers_env", name)?;
    }
    let proxy =
        spec.proxy.as_deref().map(http_url).transpose().map_err(|it| Invalid::new("proxy", it))?;
    let ca_pem = text("ca_file", spec.ca_pem, 1_000_000)?;
    if ca_pem
        .as_ref()
        .is_some_and(|pem| !pem.contains("BEGIN CERTIFICATE") || pem.contains("PRIVATE KEY"))
    {
        return Err(Invalid::new("ca_file", "give certificates in PEM form, and no private key"));
    }
    Ok(Settings {
        api_key_env: spec.api_key_env.or(usual_key_variable.map(Into::into)),
        headers_env: spec.headers_env,
        route: Route { proxy: proxy.map(Into::into), ca_pem },
        limits: Limits {
            rpm: rate("rpm", spec.rpm)?,
            tpm: rate("tpm", spec.tpm)?,
            concurrency: concurrency.unwrap_or(Limits::default().concurrency),
        },
        prices,
        max_wait_seconds: number("max_wait_seconds", spec.max_wait_seconds, 0..=86_400)?,
        prompt_cache: spec.prompt_cache.unwrap_or(true),
        ..Settings::default()
    })
}

/// An agent with no optimizer beside it stands in for that, which a search then refuses.
pub fn target_and_optimizer(
    task: Option<v1::Model>,
    agent: Option<v1::Program>,
    own: Option<v1::Model>,
) -> Result<(Model, Model), Invalid> {
    let target = match (task.clone(), agent) {
        (Some(_), Some(_)) => {
            let message =
                "give [agent] or [model], not both; the model that rewrites is [optimizer]";
            return Err(Invalid::new("agent", message));
        }
        (None, Some(agent)) => within("agent", program::agent(agent))?,
        (task, None) => within("model", model(task.unwrap_or_default()))?,
    };
    let optimizer = match (&own, &task) {
        (None, None) => target.clone(),
        _ => within("optimizer", optimizer(own, task.unwrap_or_default()))?,
    };
    Ok((target, optimizer))
}

pub fn optimizer(spec: Option<v1::Model>, task: v1::Model) -> Result<Model, Invalid> {
    model(inherit(spec.unwrap_or_default(), task))
}

/// A model that is registered, or names a provider or a URL, stands alone, so that the other's key
/// never goes to another server. Otherwise it is on the other's server, and if it is that same
/// model it has its prices, window and extra body too.
pub fn inherit(mut own: v1::Model, task: v1::Model) -> v1::Model {
    if own.registered.is_some() {
        return own;
    }
    if own.provider == 0 && own.base_url.is_none() {
        own.registered = task.registered;
        own.provider = task.provider;
        own.base_url = task.base_url;
        own.api_key_env = own.api_key_env.or(task.api_key_env);
        own.headers = task.headers.into_iter().chain(own.headers).collect();
        own.headers_env = task.headers_env.into_iter().chain(own.headers_env).collect();
        own.proxy = own.proxy.or(task.proxy);
        own.ca_pem = own.ca_pem.or(task.ca_pem);
        own.rpm = own.rpm.or(task.rpm);
        own.tpm = own.tpm.or(task.tpm);
        own.concurrency = own.concurrency.or(task.concurrency);
        own.timeout_seconds = own.timeout_seconds.or(task.timeout_seconds);
        own.retries = own.retries.or(task.retries);
        own.max_wait_seconds = own.max_wait_seconds.or(task.max_wait_seconds);
        own.prompt_cache = own.prompt_cache.or(task.prompt_cache);
        if own.api == 0 {
            own.api = task.api;
        }
        if own.name.is_none() || own.name == task.name {
            own.context_window = own.context_window.or(task.context_window);
            own.extra_body = own.extra_body.or(task.extra_body);
            own.input_price = own.input_price.or(task.input_price);
            own.output_price = own.output_price.or(task.output_price);
            own.cache_read_price = own.cache_read_price.or(task.cache_read_price);
            own.cache_write_price = own.cache_write_price.or(task.cache_write_price);
            own.long_context_tokens = own.long_context_tokens.or(task.long_context_tokens);
            own.long_context_input_price =
                own.long_context_input_price.or(task.long_context_input_price);
            own.long_context_output_price =
                own.long_context_output_price.or(task.long_context_output_price);
        }
    }
    own.name = own.name.or(task.name);
    own
}

fn extra_body(json: Option<String>) -> Result<Map<String, Value>, Invalid> {
    let Some(json) = text("extra_body", json, 100_000)? else { return Ok(Map::new()) };
    let body: Map<_, _> = serde_json::from_str(&json).map_err(|error| {
        Invalid::new("extra_body", format!("this must be a JSON object: {error}"))
    })?;
    if is_too_deep(&body) {
        return Err(Invalid::new("extra_body", Oversized::Nesting));
    } else if body.get("stream") == Some(&true.into()) || body.get("n").is_some_and(|n| *n != 1) {
        return Err(Invalid::new(
            "extra_body",
            "lathe reads one whole reply a call; remove stream and n",
        ));
    }
    Ok(body)
}

/// A job is stored and sent to workers, so a header that holds a key may not be in it.
fn plain_headers(headers: BTreeMap<String, String>) -> Result<BTreeMap<String, String>, Invalid> {
    for (name, value) in &headers {
        sendable("headers", name, value)?;
        let is_secret = |word| {
            ["auth", "authorization", "key", "apikey", "token", "secret", "cookie"].contains(&word)
        };
        if name.to_lowercase().split(['-', '_']).any(is_secret) {
            let message =
                format!("\"{name}\" would hold a secret; name its variable in headers_env instead");
            return Err(Invalid::new("headers", message));
        }
    }
    Ok(headers)
}

fn sendable(field: &str, name: &str, value: &str) -> Result<(), Invalid> {
    let is_ours =
        |name: HeaderName| ["host", "content-length", "transfer-encoding"].contains(&name.as_str());
    if HeaderName::try_from(name).map_or(true, is_ours) || HeaderValue::try_from(value).is_err() {
        return Err(Invalid::new(
            field,
            format!("\"{name}\" cannot be sent as a header; correct or remove it"),
        ));
    }
    Ok(())
}

/// People paste the key itself here, so the message does not repeat it.
fn variable(field: &str, name: &str) -> Result<(), Invalid> {
    let is_name = (1..=100).contains(&name.len())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    let looks_random = name.split('_').any(|word| word.len() >= 20);
    if is_name && !looks_random {
        return Ok(());
    }
    Err(Invalid::new(
        field,
        "give the name of the variable that holds the key, such as \"OPENAI_API_KEY\"",
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn task() -> v1::Model {
        v1::Model {
            name: Some("small".into()),
            base_url: Some("http://127.0.0.1:1/v1".into()),
            api_key_env: Some("LOCAL_KEY".into()),
            max_output_tokens: Some(8),
            temperature: Some(0.0),
            input_price: Some(1.0),
            ..v1::Model::default()
        }
    }

    #[test]
    fn by_default_the_optimizer_is_the_task_model_less_its_cap_and_temperature() {
        let expected =
            Model { max_output_tokens: None, temperature: None, ..model(task()).unwrap() };
        assert_eq!(optimizer(None, task()).unwrap(), expected);
    }

    #[test]
    fn another_model_on_the_same_server_has_its_own_price() {
        let own = v1::Model { name: Some("large".into()), ..v1::Model::default() };
        let large = optimizer(Some(own), task()).unwrap();
        assert_eq!(large.url, model(task()).unwrap().url);
        assert_eq!(large.settings.api_key_env.as_deref(), Some("LOCAL_KEY"));
        assert_eq!(large.settings.prices.input, None);
    }

    #[test]
    fn a_pasted_key_is_not_taken_for_a_variable() {
        for key in ["sk-abc", "gsk_Ab3dEf6hIj9kLm2nOp5qRs8t", "0123456789abcdef0123456789abcdef"] {
            assert!(!variable("api_key_env", key).unwrap_err().message.contains(key));
        }
        assert_eq!(variable("api_key_env", "AZURE_OPENAI_API_KEY_2"), Ok(()));
    }

    #[test]
    fn the_task_models_key_stays_with_its_server() {
        let own = v1::Model { base_url: Some("http://127.0.0.1:2".into()), ..v1::Model::default() };
        assert_eq!(optimizer(Some(own), task()).unwrap().settings.api_key_env, None);
    }
}
