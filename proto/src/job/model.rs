//! A job's models, and what one inherits from another.

use std::collections::BTreeMap;

use http::{HeaderName, HeaderValue};
use lathe_domain::{
    dataset::{Oversized, is_too_deep},
    invalid::Invalid,
    model::{
        LongContext, Model, Prices, Route, Settings,
        catalog::{Family, SMALL},
        limits::Limits,
        provider::{Api, Provider, http_url, usual_key_variable},
    },
};
use prost::Message;
use serde_json::{Map, Value, json};
use url::Url;

use super::{program, registered::placeholder, within};
use crate::{
    schema::{Key, checked, descriptor, dynamic, generated, typed},
    v1,
    word::Word,
};

pub fn model(mut spec: v1::Model) -> Result<Model, Invalid> {
    if let Some(name) = spec.registered.take() {
        return placeholder(name, spec);
    }
    let spec = checked(&spec)?;
    if spec.name.is_none() {
        return Err(Invalid::new("name", format!("name the model, such as \"{}\"", SMALL.name)));
    }
    let provider = v1::Provider::read("provider", spec.provider)?.unwrap_or(Provider::OpenAi);
    let url = provider.url(spec.base_url.as_deref()).map_err(|it| Invalid::new("base_url", it))?;
    let (api, url) = api(provider, v1::Api::read("api", spec.api)?, url)?;
    check_headers(&spec.headers)?;
    if spec.batch() && provider == Provider::Azure {
        return Err(Invalid::new(
            "batch",
            "lathe sends batches to OpenAI and Anthropic only; remove this",
        ));
    }
    let others = json!({
        "api": api,
        "url": url.as_str(),
        "images": spec.image_input().word(),
        "extra_body": extra_body(spec.extra_body.as_deref())?,
        "deadline_is_final": false,
    });
    Ok(Model { settings: settings(&spec, usual_key_variable(&url))?, ..typed(&spec, others)? })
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
    let (input, output) = (spec.input_price, spec.output_price);
    let family = Family::of(spec.name());
    let cache = family.cache_factors.zip(input);
    let (read, write) = cache.map(|((read, write), input)| (read * input, write * input)).unzip();
    let long_context = match (
        spec.long_context_tokens,
        spec.long_context_input_price,
        spec.long_context_output_price,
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
        cache_read: spec.cache_read_price.or(read),
        cache_write: spec.cache_write_price.or(write),
        long_context,
        max_call: None,
    })
}

fn settings(spec: &v1::Model, usual_key_variable: Option<&str>) -> Result<Settings, Invalid> {
    spec.api_key_env.iter().try_for_each(|name| variable("api_key_env", name))?;
    for (header, name) in &spec.headers_env {
        sendable("headers_env", header, "")?;
        variable("headers_env", name)?;
    }
    let proxy =
        spec.proxy.as_deref().map(http_url).transpose().map_err(|it| Invalid::new("proxy", it))?;
    let ca_pem = spec.ca_pem.clone();
    if ca_pem
        .as_ref()
        .is_some_and(|pem| !pem.contains("BEGIN CERTIFICATE") || pem.contains("PRIVATE KEY"))
    {
        return Err(Invalid::new("ca_file", "give certificates in PEM form, and no private key"));
    }
    let others = json!({
        "api_key_env": spec.api_key_env.as_deref().or(usual_key_variable),
        "route": Route { proxy: proxy.map(Into::into), ca_pem },
        "limits": typed::<Limits>(spec, Value::Null)?,
        "prices": prices(spec)?,
    });
    typed(spec, others)
}

/// An agent with no optimizer beside it stands in for that, which a search then refuses.
pub fn target_and_optimizer(
    task: Option<v1::Model>,
    agent: Option<v1::Program>,
    own: Option<v1::Model>,
) -> Result<(Model, Model), Invalid> {
    let target = match (task.clone(), agent) {
        (Some(task), Some(agent)) => {
            within("agent", program::proxied_agent(agent, &within("model", model(task))?))?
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

/// `task` is the task model as the job spells it, and `target` what has been made of that.
pub fn alternatives(
    specs: Vec<v1::Model>,
    task: &v1::Model,
    target: &Model,
) -> Result<Vec<Model>, Invalid> {
    let mut models: Vec<Model> = Vec::new();
    for (index, own) in specs.into_iter().enumerate() {
        let table = format!("alternative[{index}]");
        if target.program.is_some() {
            return Err(Invalid::new(table, "an [agent] chooses its own models; remove this"));
        }
        let temperature = own.temperature.or(task.temperature);
        let max_output_tokens = own.max_output_tokens.or(task.max_output_tokens);
        let model = within(
            &table,
            model(v1::Model { temperature, max_output_tokens, ..inherit(own, task.clone()) }),
        )?;
        if models.iter().chain([target]).any(|other| other.behaviour() == model.behaviour()) {
            let message = "the job has this model already; name another, or change a setting";
            return Err(Invalid::new("name", message).within(&table));
        }
        models.push(model);
    }
    Ok(models)
}

/// Embeddings have no output to pay for, and one protocol.
pub fn embedder(own: v1::Model, task: v1::Model) -> Result<Model, Invalid> {
    if own.registered.is_some() {
        return model(own);
    } else if own.name.is_none() {
        return Err(Invalid::new("name", "name the model, such as \"text-embedding-3-small\""));
    }
    let output_price = own.output_price.or(Some(0.0));
    let model = model(v1::Model { output_price, api: 0, ..inherit(own, task) })?;
    match Url::parse(&model.url).ok().filter(|_| model.provider != Provider::Anthropic) {
        Some(url) => Ok(Model { url: Api::Embeddings.beside(&url).into(), api: None, ..model }),
        None => Err(Invalid::new(
            "base_url",
            "Anthropic has no embeddings; give the URL of a server that has",
        )),
    }
}

/// A model that is registered, or names a provider or a URL, stands alone, so that the other's key
/// never goes to another server. Otherwise it is on the other's server, and if it is that same
/// model it has its prices, window and extra body too.
pub fn inherit(own: v1::Model, other: v1::Model) -> v1::Model {
    if own.registered.is_some() {
        return own;
    }
    let is_same_server = own.provider == 0 && own.base_url.is_none();
    let is_same_model = is_same_server && (own.name.is_none() || own.name == other.name);
    let name = own.name.clone().or(other.name.clone());
    let mut inherited = only(&other, |key| match key.rules.inherit() {
        v1::Inheritance::SameServer => is_same_server,
        v1::Inheritance::SameModel => is_same_model,
        v1::Inheritance::Unspecified => false,
    });
    // Decoding over a message replaces the fields that are set, and adds to its maps.
    let _ = inherited.merge(&own.encode_to_vec()[..]);
    v1::Model { name, ..inherited }
}

/// The model with only some of its keys.
pub fn only(spec: &v1::Model, keeps: impl Fn(&Key) -> bool) -> v1::Model {
    let mut model = dynamic(spec);
    for key in Key::all(&descriptor::<v1::Model>()).iter().filter(|key| !keeps(key)) {
        model.clear_field(&key.field);
    }
    generated(&model)
}

fn extra_body(json: Option<&str>) -> Result<Map<String, Value>, Invalid> {
    let Some(json) = json else { return Ok(Map::new()) };
    let body: Map<_, _> = serde_json::from_str(json).map_err(|error| {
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
fn check_headers(headers: &BTreeMap<String, String>) -> Result<(), Invalid> {
    for (name, value) in headers {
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
    Ok(())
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
