//! Writes a job as TOML, which the [reader](super::reader) takes back to the same job.

use lathe_proto::{
    schema::{self, DynamicMessage, Field, Key, ReflectMessage},
    v1,
};
use serde_json::{Map, Value};
use toml_edit::{DocumentMut, Item};

/// All that a job file can say. That leaves out the datasets' ids, and what only a file can give.
pub fn document(job: &v1::Job) -> DocumentMut {
    let mut document = DocumentMut::new();
    for (name, value) in table(&schema::dynamic(job)) {
        let Some(value) = toml(&value) else { continue };
        document[&name] = match Item::Value(value).into_table() {
            Ok(table) => Item::Table(table),
            Err(item) => {
                item.into_array_of_tables().map_or_else(|plain| plain, Item::ArrayOfTables)
            }
        };
    }
    document
}

fn table(message: &DynamicMessage) -> Map<String, Value> {
    let (mut plain, mut keys) = (schema::to_json(message), Map::new());
    for key in Key::all(&message.descriptor()) {
        if key.rules.api_only || !message.has_field(&key.field) {
            continue;
        }
        let value = match &*message.get_field(&key.field) {
            _ if !key.rules.word.is_empty() => key.rules.word.clone().into(),
            Field::Message(inner) if key.rules.inline => {
                keys.extend(table(inner));
                continue;
            }
            Field::List(filters) if key.name() == "only" => {
                let filter = |it: v1::RowFilter| (it.column, Value::from(it.values));
                filters
                    .iter()
                    .filter_map(Field::as_message)
                    .map(schema::generated)
                    .map(filter)
                    .collect()
            }
            value if key.table().or(key.entry_table()).is_some() => tables(value),
            _ => plain.remove(key.field.name()).unwrap_or_default(),
        };
        keys.insert(key.name().into(), value);
    }
    keys
}

fn tables(value: &Field) -> Value {
    match value {
        Field::List(items) => items.iter().map(tables).collect(),
        Field::Map(entries) => {
            let named =
                entries.iter().map(|(name, it)| (name.as_str().unwrap_or_default(), tables(it)));
            let mut object = Value::from_iter(named);
            object.sort_all_objects();
            object
        }
        Field::Message(message) => word(message).map_or_else(|| table(message).into(), Value::from),
        _ => Value::Null,
    }
}

/// What stands in for a whole table, as in `split = "none"`.
fn word(message: &DynamicMessage) -> Option<String> {
    let is_flag = |key: &Key| key.rules.api_only && !key.rules.word.is_empty();
    let mut flags = Key::all(&message.descriptor()).into_iter().filter(is_flag);
    flags.find(|key| message.has_field(&key.field)).map(|key| key.rules.word)
}

/// TOML has no null, so that is left out.
fn toml(value: &Value) -> Option<toml_edit::Value> {
    Some(match value {
        Value::Null => return None,
        Value::Bool(flag) => (*flag).into(),
        Value::Number(number) => {
            number.as_i64().map(Into::into).or(number.as_f64().map(Into::into))?
        }
        Value::String(text) => text.into(),
        Value::Array(items) => items.iter().filter_map(toml).collect(),
        Value::Object(members) => {
            members.iter().filter_map(|(name, it)| Some((name, toml(it)?))).collect()
        }
    })
}

#[cfg(test)]
mod tests {
    use super::{super::JobFile, *};

    #[test]
    fn a_job_is_read_back_as_it_was_written() {
        let text = r#"
            name = "all \"kinds\""
            tags = { team = "a b" }
            dataset = { expected = ["a", "b"], split = "none", label_names = { 0 = "no" }, seed = 7 }
            prompt = { system = "Two\nlines \\ '''", text = "{{c}}", components = { "a.b" = "x" } }
            output = { values = "dataset", fields = { a = { judge = "numeric", tolerance = 0.5 } } }
            model = { name = "m", temperature = 0, extra_body = { stop = ["\n"], top = { p = 1 } } }
            search = { strategy = "rules", racing = false, patience = 0 }
            goal = [{ metric = "accuracy", at_least = 0.9 }, { metric = "f1", at_least = 1 }]
            judge = [{ name = "j", url = "http://127.0.0.1:1", only = { kind = ["x", "y"] } }]
        "#;
        let job = JobFile::confined(text.into()).unwrap().1;
        let written = document(&job).to_string();
        assert!(written.contains("\n[[goal]]\n") && written.contains("\n[model]\n"), "{written}");
        assert_eq!(JobFile::confined(written).unwrap().1, job);
    }
}
