//! Registered models: as an admin gives one, and as a job names it.

use lathe_domain::{
    access,
    invalid::Invalid,
    model::{Model, Settings},
};

use super::model::model;
use crate::v1;

/// With a key of its own it reads none from a worker's environment.
pub fn registrable(spec: v1::Model, has_key: bool) -> Result<Model, Invalid> {
    let misplaced = [
        ("registered", spec.registered.is_some(), "this is for jobs; remove it"),
        ("timeout_seconds", spec.timeout_seconds.is_some(), "each job sets this; remove it"),
        ("retries", spec.retries.is_some(), "each job sets this; remove it"),
        ("max_wait_seconds", spec.max_wait_seconds.is_some(), "each job sets this; remove it"),
        ("api_key_env", has_key && spec.api_key_env.is_some(), "give this or a key, not both"),
    ];
    if let Some((field, _, message)) = misplaced.into_iter().find(|it| it.1) {
        return Err(Invalid::new(field, message));
    }
    let mut model = model(spec)?;
    model.settings.api_key_env.take_if(|_| has_key);
    Ok(model)
}

/// It has no URL until the coordinator completes it, so it cannot be called by mistake.
pub fn placeholder(name: String, spec: v1::Model) -> Result<Model, Invalid> {
    let own = v1::Model {
        temperature: spec.temperature,
        max_output_tokens: spec.max_output_tokens,
        context_window: spec.context_window,
        timeout_seconds: spec.timeout_seconds,
        retries: spec.retries,
        max_wait_seconds: spec.max_wait_seconds,
        reasoning_effort: spec.reasoning_effort,
        extra_body: spec.extra_body.clone(),
        ..v1::Model::default()
    };
    if spec != own {
        let message = "a registered model has its own name, server, key, limits and prices; beside \
                       it set only temperature, reasoning_effort, max_output_tokens, context_window, \
                       timeout_seconds, retries, max_wait_seconds or extra_body";
        return Err(Invalid::new("registered", message));
    }
    access::name("registered", &name)?;
    let mut model = model(v1::Model { name: Some(name.clone()), ..own })?;
    let max_wait_seconds = model.settings.max_wait_seconds;
    model.url.clear();
    model.settings = Settings { registered: Some(name), max_wait_seconds, ..Settings::default() };
    Ok(model)
}
