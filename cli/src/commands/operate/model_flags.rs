//! The flags of `lathe model set`: one for each key of a model that its admin may give.

use clap::{Arg, ArgMatches, Command};
use lathe_proto::{
    schema::{self, Field, Key},
    v1,
};
use serde_json::Value;

use crate::{
    failure::{Failure, Result},
    trust::authorities,
};

/// The keys that were given, each with its flag's text.
pub struct ModelFlags(Vec<(Key, String)>);

pub fn keys() -> impl Iterator<Item = Key> {
    let keys = Key::all(&schema::descriptor::<v1::Model>()).into_iter();
    keys.filter(|key| key.rules.given_by() != v1::Giver::Job)
}

/// Two keys' own names are taken, by the model's name in the project and by a global option.
fn flag(key: &Key) -> String {
    match key.name() {
        "name" => "model".into(),
        "ca_file" => "model-ca-file".into(),
        name => name.replace('_', "-"),
    }
}

impl ModelFlags {
    pub fn apply(&self, old: &v1::Model) -> Result<v1::Model> {
        let mut model = schema::dynamic(old);
        for (key, text) in &self.0 {
            let flag = format!("--{}", flag(key));
            let value = match text.parse::<Value>().map(|json| key.parse(&json)) {
                _ if text == "none"
                    && !key.choices().iter().any(|choice| choice.word == "none") =>
                {
                    model.clear_field(&key.field);
                    continue;
                }
                _ if key.name() == "ca_file" => {
                    Ok(Field::String(authorities(&flag, text.as_ref())?))
                }
                Ok(Ok(value)) => Ok(value),
                _ if key.field.is_map() || key.rules.json => {
                    Err(r#"write it like {"name": "value"}"#.into())
                }
                _ => key.parse(&text.as_str().into()),
            };
            model.set_field(
                &key.field,
                value.map_err(|why| Failure::input(format!("{flag}: {why}")))?,
            );
        }
        Ok(schema::generated(&model))
    }
}

impl clap::Args for ModelFlags {
    fn augment_args(command: Command) -> Command {
        // Reading the schema takes longer than some whole commands do, so only this one pays for it.
        command.defer(|command| command.args(keys().map(argument)))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

fn argument(key: Key) -> Arg {
    let mut help = key.about().trim_end_matches('.').to_owned();
    let words = Vec::from_iter(key.choices().into_iter().map(|choice| choice.word));
    help.extend((!words.is_empty()).then(|| format!(" [{}]", words.join(", "))));
    help.extend(key.default().map(|default| format!(" [default: {default}]")));
    let value_name = match key.name() {
        "ca_file" => "FILE",
        _ if key.field.is_map() || key.rules.json => "JSON",
        _ => "VALUE",
    };
    Arg::new(flag(&key)).long(flag(&key)).value_name(value_name).help(help)
}

impl clap::FromArgMatches for ModelFlags {
    fn from_arg_matches(matches: &ArgMatches) -> std::result::Result<Self, clap::Error> {
        let given =
            |key: Key| matches.get_one::<String>(&flag(&key)).map(|text| (key, text.clone()));
        Ok(Self(keys().filter_map(given).collect()))
    }

    fn update_from_arg_matches(
        &mut self,
        matches: &ArgMatches,
    ) -> std::result::Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|flags| *self = flags)
    }
}
