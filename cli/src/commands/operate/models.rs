//! `lathe model`.

use std::io;

use lathe_client::{Client, administer};
use lathe_domain::model::provider::Provider;
use lathe_proto::{error::as_invalid, schema, v1, word::Word};
use serde_json::{Value, json};

use super::{
    listing,
    model_flags::{self, ModelFlags},
    or_dash, show,
};
use crate::{
    backend::Backend,
    display::text::inline,
    failure::{Failure, Result},
    global::Global,
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Register a model, or change some of its settings; the value "none" clears a setting
    Set(Box<Set>),
    /// List the project's models
    List,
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
}

#[derive(clap::Args)]
pub struct Set {
    #[command(flatten)]
    named: Named,
    #[command(flatten)]
    keys: ModelFlags,
    /// Store the key that this variable of your shell holds
    #[arg(long, group = "key", value_name = "VARIABLE")]
    key_env: Option<String>,
    /// Store the key that is on the first line of standard input
    #[arg(long, group = "key")]
    key_stdin: bool,
    /// Remove the stored key
    #[arg(long, group = "key")]
    no_key: bool,
    /// Let every project use it, or with =false no longer; for the project "default"
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true", value_name = "BOOL")]
    shared: Option<bool>,
}

impl Named {
    fn request(self) -> v1::SetModelRequest {
        v1::SetModelRequest { name: self.name, ..Default::default() }
    }
}

pub async fn model(global: &Global, command: Command) -> Result<()> {
    let client = Backend::open(global).await?.client;
    let request = match command {
        Command::List => {
            let models = stored(&client).await?;
            return show(global, &Vec::from_iter(models.iter().map(view)), &table(&models));
        }
        Command::Delete(Named { name }) => {
            let (view, text) = (json!({"name": name}), format!("Deleted {}.", inline(&name)));
            administer!(
                client,
                delete_model,
                v1::DeleteModelRequest { name, ..Default::default() }
            )
            .await?;
            return show(global, &view, &text);
        }
        Command::Disable(it) => v1::SetModelRequest { disabled: Some(true), ..it.request() },
        Command::Enable(it) => v1::SetModelRequest { disabled: Some(false), ..it.request() },
        Command::Set(set) => {
            let models = stored(&client).await?;
            let old = models.into_iter().find(|it| it.name == set.named.name);
            set.request(old.and_then(|it| it.model).unwrap_or_default())?
        }
    };
    let set = administer!(client, set_model, request).await;
    let set = set.map_err(|status| as_invalid(&status).map_or(status.into(), Failure::input))?;
    show(global, &set.model.as_ref().map(view), &table(set.model.as_slice()))
}

async fn stored(client: &Client) -> Result<Vec<v1::RegisteredModel>> {
    Ok(administer!(client, list_models, v1::ListModelsRequest::default()).await?.models)
}

impl Set {
    fn request(self, old: v1::Model) -> Result<v1::SetModelRequest> {
        let key = self.key()?;
        let mut model = self.keys.apply(&old)?;
        model.name.get_or_insert(self.named.name.clone());
        Ok(v1::SetModelRequest {
            model: Some(model),
            key,
            shared: self.shared,
            ..self.named.request()
        })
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
    let mut view = json!({"name": it.name, "model": model.name});
    let mut values = schema::to_json(&schema::dynamic(&model));
    for key in
        model_flags::keys().filter(|key| key.name() == key.field.name() && key.name() != "name")
    {
        view[key.name()] = values.remove(key.name()).unwrap_or_default();
    }
    view["provider"] = provider(&model).into();
    view["key"] = json!(it.key);
    for (name, flag) in [("disabled", it.disabled), ("managed", it.managed), ("shared", it.shared)]
    {
        view[name] = flag.into();
    }
    view
}

fn provider(model: &v1::Model) -> String {
    model.provider().word().unwrap_or(Provider::OpenAi.to_string())
}

fn table(models: &[v1::RegisteredModel]) -> String {
    let row = |it: &v1::RegisteredModel| {
        let model = it.model.clone().unwrap_or_default();
        let server = model.base_url.clone().unwrap_or(provider(&model));
        let state = match it {
            v1::RegisteredModel { disabled: true, .. } => "disabled",
            v1::RegisteredModel { shared: true, .. } => "shared",
            _ => "enabled",
        };
        let texts = [&it.name, model.name(), &server, it.key.as_deref().unwrap_or("-"), state];
        let limits = [model.rpm, model.tpm, model.concurrency].map(or_dash);
        let prices = [model.input_price, model.output_price].map(or_dash);
        texts.into_iter().map(inline).chain(limits).chain(prices).collect()
    };
    let heading = "NAME,MODEL,SERVER,KEY,STATE,RPM,TPM,CONCURRENCY,$/M IN,$/M OUT";
    listing("<<<<<>>>>>", heading, models.iter().map(row))
}
