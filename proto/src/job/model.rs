//! A job's two models, and what the optimizer inherits from the task model.

use std::num::NonZeroU32;

use lathe_domain::{
    invalid::Invalid,
    limits::Limits,
    model::{Model, OPENAI_URL, Provider, Settings, chat_url, usual_key_variable},
};

use super::{number, text};
use crate::{v1, word::Word};

pub fn model(spec: v1::Model) -> Result<Model, Invalid> {
    let name = text("name", spec.name, 500)?;
    let name =
        name.ok_or_else(|| Invalid::new("name", "name the model, such as \"gpt-4o-mini\""))?;
    let url = chat_url(spec.base_url.as_deref().unwrap_or(OPENAI_URL));
    let url = url.map_err(|message| Invalid::new("base_url", message))?;
    let rate = |field, value| Ok(number(field, value, 1..=u32::MAX)?.and_then(NonZeroU32::new));
    let concurrency = number("concurrency", spec.concurrency, 1..=999)?;
    let price = |field, value| number(field, value, 0.0..=1e6);
    Ok(Model {
        provider: v1::Provider::read("provider", spec.provider)?.unwrap_or(Provider::OpenAi),
        name,
        temperature: number("temperature", spec.temperature, 0.0..=2.0)?,
        max_output_tokens: number("max_output_tokens", spec.max_output_tokens, 1..=1_000_000)?,
        context_window: number("context_window", spec.context_window, 256..=100_000_000)?,
        timeout_seconds: number("timeout_seconds", spec.timeout_seconds, 1..=3_600)?.unwrap_or(300),
        retries: number("retries", spec.retries, 0..=10)?.unwrap_or(3),
        settings: Settings {
            api_key_env: key_variable(spec.api_key_env)?
                .or(usual_key_variable(&url).map(Into::into)),
            limits: Limits {
                rpm: rate("rpm", spec.rpm)?,
                tpm: rate("tpm", spec.tpm)?,
                concurrency: concurrency.unwrap_or(Limits::default().concurrency),
            },
            input_price: price("input_price", spec.input_price)?,
            output_price: price("output_price", spec.output_price)?,
        },
        url: url.into(),
    })
}

/// An optimizer that names a provider or a URL stands alone, so that the task model's key never
/// goes to another server. Otherwise it is on the task model's server, and if it is that same
/// model it has its prices and window too.
pub fn optimizer(spec: Option<v1::Model>, task: v1::Model) -> Result<Model, Invalid> {
    let mut own = spec.unwrap_or_default();
    if own.provider == 0 && own.base_url.is_none() {
        own.provider = task.provider;
        own.base_url = task.base_url;
        own.api_key_env = own.api_key_env.or(task.api_key_env);
        own.rpm = own.rpm.or(task.rpm);
        own.tpm = own.tpm.or(task.tpm);
        own.concurrency = own.concurrency.or(task.concurrency);
        own.retries = own.retries.or(task.retries);
        if own.name.is_none() || own.name == task.name {
            own.context_window = own.context_window.or(task.context_window);
            own.input_price = own.input_price.or(task.input_price);
            own.output_price = own.output_price.or(task.output_price);
        }
    }
    own.name = own.name.or(task.name);
    model(own)
}

/// People paste the key itself here, so the message does not repeat it.
fn key_variable(name: Option<String>) -> Result<Option<String>, Invalid> {
    let is_name = |name: &str| {
        (1..=100).contains(&name.len())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
    };
    if name.as_deref().is_none_or(is_name) {
        return Ok(name);
    }
    let message = "give the name of the variable that holds the key, such as \"OPENAI_API_KEY\"";
    Err(Invalid::new("api_key_env", message))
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
        assert_eq!(large.settings.input_price, None);
    }

    #[test]
    fn the_task_models_key_stays_with_its_server() {
        let own = v1::Model { base_url: Some("http://127.0.0.1:2".into()), ..v1::Model::default() };
        assert_eq!(optimizer(Some(own), task()).unwrap().settings.api_key_env, None);
    }
}
