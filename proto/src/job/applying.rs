//! A version outside the job that measured it: applied to a file, or behind a route.

use lathe_domain::{
    invalid::Invalid,
    model::{Model, Prices, Settings, limits::Limits},
    route::Deployment,
    version::Version,
};
use lathe_workflows::job::{Job, RetrievalSettings};

use super::{model, within};
use crate::{
    schema::{Key, descriptor},
    v1,
    word::Word,
};

/// The keys of a model that cannot change its replies, apart from its prices.
const ACCESS: [&str; 11] = [
    "registered",
    "base_url",
    "api_key_env",
    "headers_env",
    "proxy",
    "ca_pem",
    "batch",
    "concurrency",
    "rpm",
    "tpm",
    "long_context_tokens",
];

/// The job that has a version answer unlabelled rows. `rest` gives its dataset, budget and tags.
pub fn job(version: &Version, access: v1::Access, rest: v1::Job) -> Result<Job, Invalid> {
    let unmeasured = || {
        Invalid::new(
            "version",
            "no model has measured this version; run `lathe eval` with it in prompt.version",
        )
    };
    let model = within(
        "model",
        reached(version.model.as_ref().ok_or_else(unmeasured)?, access.model, model::model),
    )?;
    let embedder = version
        .embedder()
        .map(|own| reached(own, access.embedder, |spec| model::embedder(spec, Default::default())));
    let embedder = within("retrieval.embedder", embedder.transpose())?;

    let mut job = calling(
        &Deployment { version: version.id, model, embedder },
        v1::Job { name: version.series.clone(), ..rest },
    )?;
    // An agent is given columns that its prompt does not name.
    job.data.inputs = if version.is_agents() { version.scoring().inputs } else { Vec::new() };
    job.data.seed = version.scoring().seed;
    Ok(job)
}

/// A job with just these models, which is what a server's rules are written for.
pub fn calling(
    Deployment { version, model, embedder }: &Deployment,
    rest: v1::Job,
) -> Result<Job, Invalid> {
    let source = Some(v1::prompt_spec::Source::Version(version.to_string()));
    let mut job = Job::try_from(v1::Job {
        prompt: Some(v1::PromptSpec { source, ..Default::default() }),
        model: Some(v1::Model { name: Some("-".into()), ..Default::default() }),
        ..rest
    })?;
    job.data.is_unlabelled = true;
    let retrieval = embedder.clone().map(|it| RetrievalSettings { k: None, embedder: Some(it) });
    Ok(Job { optimizer: model.clone(), model: model.clone(), retrieval, ..job })
}

/// The model with the changes that a user has given. `read` checks those as it would a job's.
fn reached(
    own: &Model,
    given: Option<v1::Model>,
    read: impl Fn(v1::Model) -> Result<Model, Invalid>,
) -> Result<Model, Invalid> {
    let mut model = Model { batch: false, ..own.clone() };
    let Some(given) = given.filter(|it| *it != v1::Model::default()) else { return Ok(model) };
    let is_access =
        |key: &Key| ACCESS.contains(&key.field.name()) || key.field.name().ends_with("_price");
    let is_set =
        |key: &Key| model::only(&given, |other| other.field == key.field) != v1::Model::default();
    if let Some(key) = Key::all(&descriptor::<v1::Model>())
        .iter()
        .find(|key| is_set(key) && (!is_access(key) || own.program.is_some()))
    {
        let message = "that would not be what was measured; run `lathe eval` with this setting \
                       and prompt.version, and take its version";
        return Err(Invalid::new(key.name(), message));
    }
    model.batch = given.batch();
    if given.registered.is_some() {
        return Ok(Model { url: String::new(), settings: read(given)?.settings, ..model });
    }

    if own.settings.registered.is_some()
        && given.base_url.is_none()
        && given != (v1::Model { batch: given.batch, ..Default::default() })
    {
        let message = "this version's model is registered, and has its own limits and prices; \
                       change those with `lathe model set`";
        return Err(Invalid::new("registered", message));
    }

    let routes_a_key = given.api_key_env.is_some()
        || !given.headers_env.is_empty()
        || given.proxy.is_some()
        || given.ca_pem.is_some();
    if routes_a_key && given.base_url.is_none() {
        // The version's own address may be a stranger's choice.
        return Err(Invalid::new(
            "base_url",
            "a key goes only to an address that you name; give this too",
        ));
    }
    let (name, provider) = (Some(own.name.clone()), v1::Provider::number(own.provider));
    let base_url = given.base_url.clone().or(Some(own.url.clone()));
    let old = model.settings;
    let input_price = given.input_price.or(old.prices.input);
    let output_price = given.output_price.or(old.prices.output);
    let Model { url, settings: new, .. } =
        read(v1::Model { name, provider, base_url, input_price, output_price, ..given.clone() })?;
    let limits = Limits {
        rpm: new.limits.rpm.or(old.limits.rpm),
        tpm: new.limits.tpm.or(old.limits.tpm),
        concurrency: given.concurrency.map_or(old.limits.concurrency, |_| new.limits.concurrency),
    };
    // The other prices follow from these two, unless they are given as well.
    let base =
        if given.input_price.or(given.output_price).is_some() { new.prices } else { old.prices };
    let prices = Prices {
        cache_read: given.cache_read_price.or(base.cache_read),
        cache_write: given.cache_write_price.or(base.cache_write),
        long_context: given
            .long_context_tokens
            .map_or(base.long_context, |_| new.prices.long_context),
        ..base
    };
    let (url, settings) = match given.base_url {
        Some(_) => (
            url,
            Settings {
                prompt_cache: old.prompt_cache,
                max_wait_seconds: old.max_wait_seconds,
                has_default_cap: old.has_default_cap,
                ..new
            },
        ),
        None => (model.url, old),
    };
    Ok(Model { url, settings: Settings { limits, prices, ..settings }, ..model })
}
