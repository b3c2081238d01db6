//! Registering, changing and removing models.

use lathe_domain::{
    access::{self, Project, Right},
    invalid::Invalid,
    model::{
        Model,
        registration::{Registration, mask},
    },
    text::clip,
};
use lathe_proto::{registrable, v1};
use lathe_store::Db;
use lathe_vault::MASTER_KEY_VARIABLE;
use prost::Message;

use crate::{
    api::ProjectApi,
    error::{Error, Result},
};

const MAX_MODELS: usize = 1_000;
const MAX_KEY_BYTES: usize = 16_384;

fn view((registration, given): (Registration, Vec<u8>)) -> v1::RegisteredModel {
    let Registration { name, key_hint, is_disabled, is_managed, is_shared, .. } = registration;
    let model = v1::Model::decode(&given[..]).ok();
    v1::RegisteredModel {
        name,
        model,
        key: key_hint,
        disabled: is_disabled,
        managed: is_managed,
        shared: is_shared,
    }
}

fn unknown(name: &str) -> Error {
    Error::NotFound { what: "registered model", id: clip(name, 160) }
}

impl ProjectApi {
    pub(super) async fn models(&self) -> Result<Vec<v1::RegisteredModel>> {
        Ok(self.store.read().await?.available_models().await?.into_iter().map(view).collect())
    }

    pub(super) async fn register(&self, it: v1::SetModelRequest) -> Result<v1::RegisteredModel> {
        let name = access::name("name", &it.name)?;
        let mut tx = self.store.begin().await?;
        let (old, old_given) = self.to_change(&mut tx, name).await?.unzip();
        if old.is_none() && tx.registrations().await?.len() >= MAX_MODELS {
            return Err(Error::Precondition(format!("a project may have {MAX_MODELS} models")));
        }
        let is_operator = self.caller.may(Right::Operate);
        let is_switch = it.model.is_none() && it.key.is_none();
        let is_managed = old.as_ref().filter(|_| is_switch).map_or(is_operator, |it| it.is_managed);
        let given = it.model.or(old_given.and_then(|bytes| v1::Model::decode(&bytes[..]).ok()));
        let given = given.ok_or_else(|| unknown(name))?;

        let key = it.key.as_deref().map(str::trim);
        let keyed = old.as_ref().filter(|old| key.is_none() && old.sealed_key.is_some());
        let key = key.filter(|key| !key.is_empty());
        let model = registrable(given.clone(), key.is_some() || keyed.is_some());
        let model = model.map_err(|invalid| invalid.within("model"))?;
        if let Some(sharing) =
            self.engine.rules.sharing.as_ref().filter(|_| !is_operator && !is_switch)
        {
            sharing.policy.check(&model).map_err(|invalid| invalid.within("model"))?;
        }
        let (sealed_key, key_hint) = match (key, keyed) {
            (Some(key), _) => (Some(self.seal(key, &model)?), Some(mask(key))),
            (None, Some(old)) if old.model.destination() != model.destination() => {
                let message =
                    "a key goes only where it was stored for; give it again with the new URL";
                return Err(Invalid::new("key", message).into());
            }
            (None, Some(old)) => (old.sealed_key.clone(), old.key_hint.clone()),
            (None, None) => (None, None),
        };

        let was_shared = old.as_ref().is_some_and(|old| old.is_shared);
        let is_shared = it.shared.unwrap_or(was_shared);
        if is_shared && self.project() != Project::default() {
            let message =
                "only a model of the project \"default\" can be shared; register it there";
            return Err(Invalid::new("shared", message).into());
        }
        let is_disabled = it.disabled.unwrap_or(old.is_some_and(|old| old.is_disabled));
        let name = name.to_owned();
        let new =
            Registration { name, model, sealed_key, key_hint, is_disabled, is_managed, is_shared };
        let given = given.encode_to_vec();
        tx.register(&new, &given).await?;
        tx.commit().await?;
        tracing::info!(by = %self.caller.name, name = %new.name, is_disabled, "set a model");
        self.reload_users(&new.name, was_shared).await?;
        Ok(view((new, given)))
    }

    pub(super) async fn unregister(&self, name: &str) -> Result<()> {
        let mut tx = self.store.begin().await?;
        let (old, _) = self.to_change(&mut tx, name).await?.ok_or_else(|| unknown(name))?;
        tx.unregister(name).await?;
        tx.commit().await?;
        tracing::info!(by = %self.caller.name, name, "deleted a model");
        self.reload_users(name, old.is_shared).await
    }

    async fn reload_users(&self, name: &str, was_shared: bool) -> Result<()> {
        let users = if was_shared { self.store.fleet() } else { self.store.clone() };
        self.engine.reload_runs(&users, Some(name)).await
    }

    /// A project's admin could otherwise lift the limits and prices on an operator's key.
    async fn to_change(&self, tx: &mut Db, name: &str) -> Result<Option<(Registration, Vec<u8>)>> {
        tx.take_turn("registrations").await?;
        match tx.registration(name).await? {
            Some((old, _)) if old.is_managed && !self.caller.may(Right::Operate) => {
                Err(Error::Forbidden(Right::Operate))
            }
            None if tx.available_model(name).await?.is_some() => Err(Error::Precondition(format!(
                "\"{name}\" is shared by all projects; an operator can change it in \"default\""
            ))),
            found => Ok(found),
        }
    }

    fn seal(&self, key: &str, model: &Model) -> Result<String> {
        if key.len() > MAX_KEY_BYTES || !key.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(
                Invalid::new("key", "this holds more than a key; give the key alone").into()
            );
        }
        let master = self.engine.rules.master_key.as_ref().ok_or_else(|| {
            Error::Precondition(format!(
                "a key is stored encrypted; set {MASTER_KEY_VARIABLE} for every coordinator and \
                 worker, as made by `openssl rand -hex 32`"
            ))
        })?;
        Ok(master.seal(key, &model.destination())?)
    }
}
