//! `lathe model`.

use std::{io, path::PathBuf};

use lathe_domain::{
    dataset::image::ImageCapability,
    model::provider::{Api, Provider},
};
use lathe_proto::{error::as_invalid, v1, word::Word};
use serde_json::{Value, json};

use super::{Change, Within, changed, listing, or_dash, show};
use crate::{
    args::Global,
    backend::Backend,
    client::{Client, administer},
    display::text::inline,
    failure::{Failure, Result},
    trust::authorities,
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Register a model, or change some of its settings; the value "none" clears a setting
    Set(Box<Set>),
    /// List the project's models
    List(Within),
    /// Stop a model's runs, and refuse new ones
    Disable(Named),
    /// Let a disabled model's runs be resumed, and new ones start
    Enable(Named),
    /// Remove a model and its key
    Delete(Named),
}

#[derive(clap::Args)]
pub struct Named {
    /// What jobs call it, as in [model] registered = "NAME"
    name: String,
    #[command(flatten)]
    within: Within,
}

#[derive(clap::Args)]
pub struct Set {
    #[command(flatten)]
    named: Named,
    /// The provider's name for it [default: NAME]
    #[arg(long, value_name = "NAME")]
    model: Option<String>,
    /// openai, anthropic or azure [default: openai]
    #[arg(long)]
    provider: Option<Provider>,
    /// Its server [default: the provider's own]
    #[arg(long, value_name = "URL")]
    base_url: Option<Change<String>>,
    /// Store the key that this variable of your shell holds
    #[arg(long, group = "key", value_name = "VARIABLE")]
    key_env: Option<String>,
    /// Store the key that is on the first line of standard input
    #[arg(long, group = "key")]
    key_stdin: bool,
    /// Remove the stored key
    #[arg(long, group = "key")]
    no_key: bool,
    /// Requests a minute
    #[arg(long, value_name = "N")]
    rpm: Option<Change<u32>>,
    /// Tokens a minute
    #[arg(long, value_name = "N")]
    tpm: Option<Change<u32>>,
    /// Calls in flight [default: 16]
    #[arg(long, value_name = "N")]
    concurrency: Option<Change<u32>>,
    /// Its context window, in tokens
    #[arg(long, value_name = "N")]
    context_window: Option<Change<u32>>,
    /// US dollars a million input tokens
    #[arg(long, value_name = "USD")]
    input_price: Option<Change<f64>>,
    /// US dollars a million output tokens
    #[arg(long, value_name = "USD")]
    output_price: Option<Change<f64>>,
    /// US dollars a million tokens read from the provider's cache
    #[arg(long, value_name = "USD")]
    cache_read_price: Option<Change<f64>>,
    /// US dollars a million tokens written to that cache
    #[arg(long, value_name = "USD")]
    cache_write_price: Option<Change<f64>>,
    /// The input tokens above which a call has the two prices that follow
    #[arg(long, value_name = "N")]
    long_context_tokens: Option<Change<u32>>,
    /// US dollars a million input tokens of such a call
    #[arg(long, value_name = "USD")]
    long_context_input_price: Option<Change<f64>>,
    /// US dollars a million output tokens of such a call
    #[arg(long, value_name = "USD")]
    long_context_output_price: Option<Change<f64>>,
    /// chat or responses [default: whichever suits a request]
    #[arg(long)]
    api: Option<Change<Api>>,
    /// Ask the provider to cache what requests have in common [default: true]
    #[arg(long, value_name = "BOOL")]
    prompt_cache: Option<Change<bool>>,
    /// How it takes images: both, url, base64 or none [default: both]
    #[arg(long, value_name = "WAY")]
    image_input: Option<ImageCapability>,
    /// A JSON object of headers to send, none of them secret
    #[arg(long, value_name = "JSON")]
    headers: Option<Change<String>>,
    /// A JSON object to merge into every request
    #[arg(long, value_name = "JSON")]
    extra_body: Option<Change<String>>,
    /// An HTTP proxy to reach it through
    #[arg(long, value_name = "URL")]
    proxy: Option<Change<String>>,
    /// PEM authorities to trust for its server
    #[arg(long, value_name = "FILE")]
    model_ca_file: Option<Change<PathBuf>>,
}

impl Named {
    fn request(self) -> v1::SetModelRequest {
        v1::SetModelRequest { project: self.within.project, name: self.name, ..Default::default() }
    }
}

pub async fn model(global: &Global, command: Command) -> Result<()> {
    let client = Backend::open(global).await?.client;
    let request = match command {
        Command::List(within) => {
            let models = stored(&client, &within).await?;
            return show(global, &Vec::from_iter(models.iter().map(view)), &table(&models));
        }
        Command::Delete(Named { name, within: Within { project } }) => {
            let (view, text) = (json!({"name": name}), format!("Deleted {}.", inline(&name)));
            administer!(client, delete_model, v1::DeleteModelRequest { project, name }).await?;
            return show(global, &view, &text);
        }
        Command::Disable(it) => v1::SetModelRequest { disabled: Some(true), ..it.request() },
        Command::Enable(it) => v1::SetModelRequest { disabled: Some(false), ..it.request() },
        Command::Set(set) => {
            let models = stored(&client, &set.named.within).await?;
            let old = models.into_iter().find(|it| it.name == set.named.name);
            set.request(old.and_then(|it| it.model).unwrap_or_default())?
        }
    };
    let set = administer!(client, set_model, request).await;
    let set = set.map_err(|status| as_invalid(&status).map_or(status.into(), Failure::input))?;
    show(global, &set.model.as_ref().map(view), &table(set.model.as_slice()))
}

async fn stored(client: &Client, within: &Within) -> Result<Vec<v1::RegisteredModel>> {
    let request = v1::ListModelsRequest { project: within.project.clone() };
    Ok(administer!(client, list_models, request).await?.models)
}

impl Set {
    fn request(self, old: v1::Model) -> Result<v1::SetModelRequest> {
        let key = self.key()?;
        let read = |path: PathBuf| authorities("--model-ca-file", &path);
        let ca_pem = self.model_ca_file.map(|it| it.0.map(read).transpose().map(Change));
        let headers = self.headers.map(|Change(json)| {
            let example = r#"--headers: write it like {"X-Title": "support"}"#;
            serde_json::from_str(json.as_deref().unwrap_or("{}"))
                .map_err(|_| Failure::input(example))
        });
        let model = v1::Model {
            provider: self.provider.map_or(old.provider, v1::Provider::number),
            name: self.model.or(old.name).or(Some(self.named.name.clone())),
            base_url: changed(old.base_url, self.base_url),
            rpm: changed(old.rpm, self.rpm),
            tpm: changed(old.tpm, self.tpm),
            concurrency: changed(old.concurrency, self.concurrency),
            context_window: changed(old.context_window, self.context_window),
            input_price: changed(old.input_price, self.input_price),
            output_price: changed(old.output_price, self.output_price),
            cache_read_price: changed(old.cache_read_price, self.cache_read_price),
            cache_write_price: changed(old.cache_write_price, self.cache_write_price),
            long_context_tokens: changed(old.long_context_tokens, self.long_context_tokens),
            long_context_input_price: changed(
                old.long_context_input_price,
                self.long_context_input_price,
            ),
            long_context_output_price: changed(
                old.long_context_output_price,
                self.long_context_output_price,
            ),
            api: self.api.map_or(old.api, |api| api.0.map_or(0, v1::Api::number)),
            prompt_cache: changed(old.prompt_cache, self.prompt_cache),
            image_input: self.image_input.map_or(old.image_input, v1::ImageInput::number),
            headers: headers.transpose()?.unwrap_or(old.headers),
            extra_body: changed(old.extra_body, self.extra_body),
            proxy: changed(old.proxy, self.proxy),
            ca_pem: changed(old.ca_pem, ca_pem.transpose()?),
            ..old
        };
        Ok(v1::SetModelRequest { model: Some(model), key, ..self.named.request() })
    }

    /// People paste the key itself in place of its variable, so no message repeats that.
    fn key(&self) -> Result<Option<String>> {
        let (key, missing) = match &self.key_env {
            Some(variable) => {
                (std::env::var(variable).ok(), "--key-env: name a variable that is set")
            }
            None if self.key_stdin => {
                (io::stdin().lines().next().and_then(io::Result::ok), "--key-stdin: no key came")
            }
            None => return Ok(self.no_key.then(String::new)),
        };
        key.filter(|key| !key.trim().is_empty()).map(Some).ok_or_else(|| Failure::input(missing))
    }
}

fn view(it: &v1::RegisteredModel) -> Value {
    let model = it.model.clone().unwrap_or_default();
    let extra_body = model.extra_body.as_ref().and_then(|it| it.parse::<Value>().ok());
    json!({
        "name": it.name, "model": model.name, "provider": provider(&model),
        "base_url": model.base_url, "proxy": model.proxy, "key": it.key,
        "rpm": model.rpm, "tpm": model.tpm, "concurrency": model.concurrency,
        "context_window": model.context_window, "extra_body": extra_body,
        "input_price": model.input_price, "output_price": model.output_price,
        "cache_read_price": model.cache_read_price, "cache_write_price": model.cache_write_price,
        "long_context_tokens": model.long_context_tokens,
        "long_context_input_price": model.long_context_input_price,
        "long_context_output_price": model.long_context_output_price,
        "api": model.api().word(), "prompt_cache": model.prompt_cache,
        "image_input": model.image_input().word(), "headers": model.headers,
        "disabled": it.disabled, "managed": it.managed,
    })
}

fn provider(model: &v1::Model) -> String {
    model.provider().word().unwrap_or(Provider::OpenAi.to_string())
}

fn table(models: &[v1::RegisteredModel]) -> String {
    let row = |it: &v1::RegisteredModel| {
        let model = it.model.clone().unwrap_or_default();
        let server = model.base_url.clone().unwrap_or(provider(&model));
        let state = if it.disabled { "disabled" } else { "enabled" };
        let texts = [&it.name, model.name(), &server, it.key.as_deref().unwrap_or("-"), state];
        let limits = [model.rpm, model.tpm, model.concurrency].map(or_dash);
        let prices = [model.input_price, model.output_price].map(or_dash);
        texts.into_iter().map(inline).chain(limits).chain(prices).collect()
    };
    let heading = "NAME,MODEL,SERVER,KEY,STATE,RPM,TPM,CONCURRENCY,$/M IN,$/M OUT";
    listing("<<<<<>>>>>", heading, models.iter().map(row))
}
