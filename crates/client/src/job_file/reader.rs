//! Reads TOML into the control plane's job, by the job's [schema](lathe_proto::schema). Defaults and
//! ranges are the server's business. Only keys that name files, or that have a handier form in
//! TOML than on the wire, have code of their own here.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use lathe_domain::{
    dataset::items,
    invalid::{Invalid, nearest},
    text::shown,
};
use lathe_proto::{
    command_files,
    schema::{
        self, DynamicMessage, Field, Form, Key, MessageDescriptor, ReflectMessage, spellings,
    },
    v1,
};
use serde_json::{Map, Value};
use toml_edit::DocumentMut;

use crate::evidence;

const MAX_TEXT_BYTES: u64 = 4 << 20;

type Table = Map<String, Value>;

/// Where a job's files are, if it may name any. Every path and command passes through here.
#[derive(Clone, Copy)]
pub struct Folder<'a>(pub Option<&'a Path>);

impl Folder<'_> {
    fn join(self, path: &str) -> Result<PathBuf, String> {
        let message = "a job that is made here can name no file and no command; download it, and \
                       give it to `lathe run`";
        Ok(self.0.ok_or(message)?.join(path))
    }
}

pub fn job(document: &DocumentMut, folder: Folder) -> Result<v1::Job, Invalid> {
    let root = json(&document.as_table().clone().into_inline_table().into());
    let root = root.as_object().cloned().unwrap_or_default();
    let mut job: v1::Job =
        schema::generated(&message(schema::descriptor::<v1::Job>(), &root, folder)?);
    let files = prompt_files(&root.into(), folder);
    if !files.is_empty() {
        job.prompt.get_or_insert_default().files = files;
    }
    Ok(job)
}

/// The files of the texts that a search may rewrite, in full.
fn prompt_files(job: &Value, folder: Folder) -> BTreeMap<String, String> {
    let prompt = &job["prompt"];
    let rubric = job["dataset"].get("outputs").map(|_| ("rubric", &job["judge"][0]["rubric_file"]));
    let own = [
        ("text", &prompt["file"]),
        ("system", &prompt["system_file"]),
        ("messages", &prompt["messages_file"]),
    ];
    let components = prompt["components"].as_object().into_iter().flatten();
    let components = components.map(|(name, given)| (format!("components.{name}"), &given["file"]));
    let all = own.into_iter().chain(rubric).map(|(key, path)| (key.into(), path)).chain(components);
    let whole = |path: &Value| std::path::absolute(folder.join(path.as_str()?).ok()?).ok();
    all.filter_map(|(key, path)| Some((key, whole(path)?.to_string_lossy().into()))).collect()
}

/// Whether the value of a key, such as `model.ca_file`, is a path.
pub fn takes_path(key: &str) -> bool {
    let mut table = Some(schema::descriptor::<v1::Job>());
    let step = |name| {
        let spelling =
            spellings(&table.take()?).into_iter().find(|spelling| spelling.name == name)?;
        table = spelling.key.table();
        Some(spelling.form == Form::File || spelling.key.rules.path)
    };
    key.split('.').map(step).last() == Some(Some(true))
}

/// A small text file, the same whichever system's editor saved it.
pub fn read_text(path: &Path) -> Result<String, String> {
    lathe_ingest::text::read_to_string(path, MAX_TEXT_BYTES)
}

/// Editors end a file with a line break that is no part of the prompt.
pub fn read_prompt(path: &Path) -> Result<String, String> {
    read_text(path).map(|text| text.strip_suffix('\n').unwrap_or(&text).into())
}

fn message(
    kind: MessageDescriptor,
    table: &Table,
    folder: Folder,
) -> Result<DynamicMessage, Invalid> {
    let known = spellings(&kind);
    let names = || known.iter().map(|spelling| spelling.name.as_str());
    let message = fields(kind, table, folder)?;
    match table.keys().find(|key| !names().any(|name| name == *key)) {
        Some(key) => {
            let near = nearest(key, names()).unwrap_or_default();
            Err(Invalid::new(key, format!("unknown key; did you mean \"{near}\"?")))
        }
        None => Ok(message),
    }
}

fn fields(
    kind: MessageDescriptor,
    table: &Table,
    folder: Folder,
) -> Result<DynamicMessage, Invalid> {
    let (mut message, keys) = (DynamicMessage::new(kind.clone()), Key::all(&kind));
    // The keys that have set each field, or each choice among fields.
    let mut given: Vec<(String, String)> = Vec::new();
    for key in &keys {
        let is_word = |value: &Value| {
            keys.iter().any(|other| {
                other.name() == key.name()
                    && *value == *other.rules.word
                    && !other.rules.word.is_empty()
            })
        };
        // Two fields may share a key, of which one takes a list and the other a single value.
        let is_its_twins = |value: &Value| {
            let mut twins =
                keys.iter().filter(|other| other.name() == key.name() && other.field != key.field);
            value.is_array() != key.field.is_list()
                && twins.any(|twin| {
                    twin.rules.word.is_empty() && key.rules.word.is_empty() && !twin.rules.api_only
                })
        };
        let own = table.get(key.name()).filter(|value| !key.rules.api_only && !is_its_twins(value));
        let own = match own {
            _ if key.rules.inline => inline(key, table, folder)?,
            Some(given) if !key.rules.word.is_empty() => {
                is_word(given).then_some(Field::Bool(true))
            }
            Some(given) if !is_word(given) => value(key, given, &mut message, folder)?,
            _ => None,
        };
        let file = table.get(&key.rules.file_key).map(|path| contents(key, path, folder));
        let file = file.transpose().map_err(|why| Invalid::new(&key.rules.file_key, why))?;
        for (name, value) in [(key.name(), own), (&key.rules.file_key, file)] {
            let Some(value) = value else { continue };
            let choice = key
                .field
                .containing_oneof()
                .map_or(key.field.name().into(), |oneof| oneof.name().to_owned());
            if let Some((_, first)) = given.iter().find(|(other, _)| *other == choice) {
                return Err(Invalid::new(
                    name,
                    format!("give either this or \"{first}\", not both"),
                ));
            }
            given.push((choice, name.into()));
            message.set_field(&key.field, value);
        }
    }
    locate_command(&mut message, folder)?;
    Ok(message)
}

fn inline(key: &Key, table: &Table, folder: Folder) -> Result<Option<Field>, Invalid> {
    let kind =
        key.table().filter(|kind| spellings(kind).iter().any(|own| table.contains_key(&own.name)));
    kind.map(|kind| fields(kind, table, folder).map(Field::Message)).transpose()
}

/// `None` for a table with no keys.
fn value(
    key: &Key,
    given: &Value,
    holder: &mut DynamicMessage,
    folder: Folder,
) -> Result<Option<Field>, Invalid> {
    let (name, refuse) = (key.name(), |why: String| Invalid::new(key.name(), why));
    if let Some(kind) = key.table() {
        return tables(key, kind, given, folder);
    }
    if let Some(kind) = key.entry_table() {
        let misshapen =
            || refuse("give a table for each, like { total = { judge = \"numeric\" } }".into());
        let entry = |(entry, table): (&String, &Value)| {
            let read = message(kind.clone(), table.as_object().ok_or_else(misshapen)?, folder);
            let read = read.map_err(|invalid| invalid.within(&format!("{name}.{entry}")))?;
            Ok((schema::MapKey::String(entry.clone()), Field::Message(read)))
        };
        let entries = given.as_object().ok_or_else(misshapen)?.iter().map(entry);
        return Ok(Some(Field::Map(entries.collect::<Result<_, Invalid>>()?)));
    }
    let parsed = match (name, given) {
        ("command", Value::String(_)) => {
            Err("no shell reads it, so give a list, like [\"python3\", \"agent.py\"]".into())
        }
        ("components", Value::Object(components)) => {
            let mut texts = components.clone();
            for (name, given) in texts.iter_mut().filter(|(_, given)| given.is_object()) {
                let path = given["file"]
                    .as_str()
                    .filter(|_| given.as_object().is_some_and(|it| it.len() == 1));
                let path =
                    path.ok_or("give its text, or a table like { file = \"query.md\" }".to_owned());
                let text = path.and_then(|path| read_prompt(&folder.join(path)?));
                *given =
                    text.map_err(|why| Invalid::new(format!("components.{name}"), why))?.into();
            }
            key.parse(&texts.into())
        }
        ("revision", Value::Number(number)) => Ok(Field::String(number.to_string())),
        ("only", _) => {
            filters(given).ok_or("this must be a table, like { kind = [\"refund\"] }".into())
        }
        ("values", _) => key.parse(given).map_err(|why| why + ", or \"dataset\""),
        ("evidence", _) => {
            let mut spec = schema::generated(holder);
            for path in key.parse(given).map_err(refuse)?.as_list().into_iter().flatten() {
                evidence::attach(
                    &mut spec,
                    &folder.join("").map_err(refuse)?,
                    path.as_str().unwrap_or_default().as_ref(),
                )
                .map_err(refuse)?;
            }
            *holder = schema::dynamic(&spec);
            return Ok(None);
        }
        (_, Value::String(path)) if key.rules.path => {
            folder.join(path).map(|path| Field::String(path.to_string_lossy().into()))
        }
        _ => key.parse(given),
    };
    parsed.map(Some).map_err(refuse)
}

fn tables(
    key: &Key,
    kind: MessageDescriptor,
    given: &Value,
    folder: Folder,
) -> Result<Option<Field>, Invalid> {
    let name = key.name();
    let read = |place: &str, table| {
        message(kind.clone(), table, folder)
            .map(Field::Message)
            .map_err(|invalid| invalid.within(place))
    };
    let flag =
        Key::all(&kind).into_iter().find(|flag| flag.rules.api_only && !flag.rules.word.is_empty());
    let why = match (given, flag) {
        (Value::Array(entries), _)
            if key.field.is_list() && entries.iter().all(Value::is_object) =>
        {
            let entries = entries.iter().filter_map(Value::as_object).enumerate();
            let entries = entries.map(|(index, table)| read(&format!("{name}[{index}]"), table));
            return Ok(Some(Field::List(entries.collect::<Result<_, _>>()?)));
        }
        _ if key.field.is_list() => format!("write each under its own [[{name}]]"),
        (Value::Object(table), _) => {
            return (!table.is_empty()).then(|| read(name, table)).transpose();
        }
        (_, Some(flag)) if *given == *flag.rules.word => {
            let mut message = DynamicMessage::new(kind.clone());
            message.set_field(&flag.field, Field::Bool(true));
            return Ok(Some(Field::Message(message)));
        }
        (_, Some(flag)) => format!("give \"{}\", or a table", flag.rules.word),
        (_, None) => format!("this must be a table, under [{name}]"),
    };
    Err(Invalid::new(name, why))
}

/// The text of the file that a key names.
fn contents(key: &Key, path: &Value, folder: Folder) -> Result<Field, String> {
    let path = folder.join(path.as_str().ok_or("this must be text in quotes")?)?;
    let is_prompt =
        ["lathe.v1.PromptSpec.text", "lathe.v1.PromptSpec.system"].contains(&key.field.full_name());
    let text = if is_prompt { read_prompt(&path)? } else { read_text(&path)? };
    if is_prompt {
        let json: Value = serde_json::from_str(&text).unwrap_or_default();
        let first = &json.get("messages").unwrap_or(&json)[0];
        if first["role"].is_string() && !first["content"].is_null() {
            return Err("this file holds chat messages as JSON, and would be sent as one text; \
                        name it in prompt.messages_file"
                .into());
        }
    }
    Ok(Field::String(text))
}

fn filters(given: &Value) -> Option<Field> {
    let filter = |(column, values): (&String, &Value)| {
        let values = items(values).iter().map(|value| shown(value).into()).collect();
        Field::Message(schema::dynamic(&v1::RowFilter { column: column.clone(), values }))
    };
    Some(Field::List(given.as_object()?.iter().map(filter).collect()))
}

/// Gives a command its folder in full, and the digests of the files that it names.
fn locate_command(message: &mut DynamicMessage, folder: Folder) -> Result<(), Invalid> {
    let kind = message.descriptor();
    let (Some(directory), Some(files)) =
        (kind.get_field_by_name("directory"), kind.get_field_by_name("files"))
    else {
        return Ok(());
    };
    let own = schema::to_json(message);
    let command: Vec<String> = serde_json::from_value(own["command"].clone()).unwrap_or_default();
    if command.is_empty() {
        message.clear_field(&directory);
        return Ok(());
    }
    let here = folder.join(".").map_err(|why| Invalid::new("command", why))?;
    let given = own["directory"].as_str().map_or(here, Into::into);
    let whole = std::path::absolute(given).map_err(|error| Invalid::new("directory", error))?;
    let whole = whole.to_string_lossy().into_owned();
    let digests = command_files::digests(&command, Some(&whole)).into_iter();
    let digests =
        digests.map(|(name, digest)| (schema::MapKey::String(name), Field::String(digest)));
    message.set_field(&files, Field::Map(digests.collect()));
    message.set_field(&directory, Field::String(whole));
    Ok(())
}

/// JSON has no infinity, so that becomes null, which no key takes.
fn json(value: &toml_edit::Value) -> Value {
    use toml_edit::Value::*;
    match value {
        String(text) => text.value().as_str().into(),
        Integer(number) => (*number.value()).into(),
        Float(number) => (*number.value()).into(),
        Boolean(flag) => (*flag.value()).into(),
        Datetime(time) => time.value().to_string().into(),
        Array(items) => items.iter().map(json).collect(),
        InlineTable(table) => table.iter().map(|(key, value)| (key, json(value))).collect(),
    }
}
