//! Registered models: as an admin gives one, and as a job names it.

use lathe_domain::{
    access,
    invalid::Invalid,
    model::{Model, Settings},
};

use super::model::{model, only};
use crate::{
    schema::{Key, descriptor, dynamic},
    v1,
    v1::Giver,
};

/// With a key of its own it reads none from a worker's environment.
pub fn registrable(spec: v1::Model, has_key: bool) -> Result<Model, Invalid> {
    let given = dynamic(&spec);
    if let Some(key) = keys(Giver::Job).find(|key| given.has_field(&key.field)) {
        return Err(Invalid::new(key.name(), "each job sets this; remove it"));
    } else if has_key && spec.api_key_env.is_some() {
        return Err(Invalid::new("api_key_env", "give this or a key, not both"));
    }
    let mut model = model(spec)?;
    model.settings.api_key_env.take_if(|_| has_key);
    Ok(model)
}

/// A stand-in for a registered model. It has no URL until the coordinator completes it, so it
/// cannot be called by mistake.
pub fn placeholder(name: String, spec: v1::Model) -> Result<Model, Invalid> {
    let own = only(&spec, |key| key.rules.given_by() != Giver::Unspecified);
    if spec != own {
        let allowed = keys(Giver::Either).chain(keys(Giver::Job)).map(|key| key.name().to_owned());
        let allowed = Vec::from_iter(allowed.filter(|name| name != "registered")).join(", ");
        let message = format!(
            "a registered model has its own name, server, key, limits and prices; beside it set \
             only {allowed}"
        );
        return Err(Invalid::new("registered", message));
    }
    access::name("registered", &name)?;
    let mut model = model(v1::Model { name: Some(name.clone()), ..own })?;
    let max_wait_seconds = model.settings.max_wait_seconds;
    model.url.clear();
    model.settings = Settings { registered: Some(name), max_wait_seconds, ..Settings::default() };
    Ok(model)
}

fn keys(giver: Giver) -> impl Iterator<Item = Key> {
    Key::all(&descriptor::<v1::Model>())
        .into_iter()
        .filter(move |key| key.rules.given_by() == giver)
}
