//! Reads one TOML table key by key. The keys that were asked for are the valid ones, so there is
//! no second list to keep in step.

use std::collections::BTreeMap;

use lathe_domain::{
    dataset::Row,
    invalid::{Invalid, nearest},
};
use lathe_proto::word::Word;
use toml_edit::{Item, TableLike};

pub struct Table<'a> {
    /// With a closing dot, except at the root.
    prefix: String,
    table: &'a dyn TableLike,
    asked: Vec<&'static str>,
}

pub trait FromItem: Sized {
    /// Completes "this must be …".
    const EXPECTED: &str;

    fn from_item(item: &Item) -> Option<Self>;
}

impl<'a> Table<'a> {
    /// Reads a whole table with `read`, and then refuses any key that it did not ask for.
    pub fn read<T>(
        prefix: String,
        table: &'a dyn TableLike,
        read: impl FnOnce(&mut Self) -> Result<T, Invalid>,
    ) -> Result<T, Invalid> {
        let mut this = Self { prefix, table, asked: Vec::new() };
        let value = read(&mut this)?;
        let Some((key, _)) = table.iter().find(|(key, _)| !this.asked.contains(key)) else {
            return Ok(value);
        };
        Err(match nearest(key, this.asked.iter().copied()) {
            Some(near) => this.invalid(key, format!("unknown key; did you mean \"{near}\"?")),
            None => this.invalid(key, "this version does not support the key; remove it"),
        })
    }

    pub fn item(&mut self, key: &'static str) -> Option<&'a Item> {
        #[cfg(test)]
        crate::compatibility::note_key(&self.prefix, key, None);
        self.asked.push(key);
        self.table.get(key)
    }

    pub fn get<T: FromItem>(&mut self, key: &'static str) -> Result<Option<T>, Invalid> {
        let Some(item) = self.item(key) else { return Ok(None) };
        let value = T::from_item(item);
        value.map(Some).ok_or_else(|| self.invalid(key, format!("this must be {}", T::EXPECTED)))
    }

    /// A proto enum's value, from its word.
    pub fn word<W: Word>(&mut self, key: &'static str) -> Result<i32, Invalid> {
        #[cfg(test)]
        for word in W::words() {
            crate::compatibility::note_key(&self.prefix, key, Some(word));
        }
        let Some(word) = self.get::<String>(key)? else { return Ok(0) };
        W::from_word(&word).map(Into::into).ok_or_else(|| {
            let known = W::words().join("\", \"");
            self.invalid(
                key,
                format!("this version does not support \"{word}\"; use one of \"{known}\""),
            )
        })
    }

    /// A table with no keys counts as none.
    pub fn table<T>(
        &mut self,
        key: &'static str,
        read: impl FnOnce(&mut Table<'a>) -> Result<T, Invalid>,
    ) -> Result<Option<T>, Invalid> {
        let Some(item) = self.item(key) else { return Ok(None) };
        let table = item.as_table_like();
        let table = table
            .ok_or_else(|| self.invalid(key, format!("this must be a table, under [{key}]")))?;
        let prefix = format!("{}{key}.", self.prefix);
        (!table.is_empty()).then(|| Table::read(prefix, table, read)).transpose()
    }

    pub fn tables<T>(
        &mut self,
        key: &'static str,
        read: impl Fn(&mut Table<'a>) -> Result<T, Invalid>,
    ) -> Result<Vec<T>, Invalid> {
        let Some(item) = self.item(key) else { return Ok(Vec::new()) };
        let misshapen = || self.invalid(key, format!("write each under its own [[{key}]]"));
        if !item.is_array() && !item.is_array_of_tables() {
            return Err(misshapen());
        }
        let entries = (0..).map_while(|index| Some((index, item.get(index)?)));
        let entry = |(index, entry): (usize, &'a Item)| {
            let table = entry.as_table_like().ok_or_else(misshapen)?;
            Table::read(format!("{}{key}[{index}].", self.prefix), table, &read)
        };
        entries.map(entry).collect()
    }

    /// The one of several alternatives that is set.
    pub fn one_of<T, const N: usize>(
        &self,
        options: [(&str, Option<T>); N],
    ) -> Result<Option<T>, Invalid> {
        let mut set = options.into_iter().filter_map(|(key, value)| Some((key, value?)));
        match (set.next(), set.next()) {
            (Some((first, _)), Some((second, _))) => {
                Err(self.invalid(second, format!("give either this or \"{first}\", not both")))
            }
            (only, _) => Ok(only.map(|(_, value)| value)),
        }
    }

    pub fn invalid(&self, key: &str, message: impl std::fmt::Display) -> Invalid {
        Invalid::new(format!("{}{key}", self.prefix), message)
    }
}

impl FromItem for String {
    const EXPECTED: &str = "text in quotes";

    fn from_item(item: &Item) -> Option<Self> {
        item.as_str().map(Into::into)
    }
}

impl FromItem for u32 {
    const EXPECTED: &str = "a whole number from 0 to 4294967295";

    fn from_item(item: &Item) -> Option<Self> {
        item.as_integer()?.try_into().ok()
    }
}

impl FromItem for u64 {
    const EXPECTED: &str = "a whole number, 0 or more";

    fn from_item(item: &Item) -> Option<Self> {
        item.as_integer()?.try_into().ok()
    }
}

impl FromItem for f64 {
    const EXPECTED: &str = "a number";

    fn from_item(item: &Item) -> Option<Self> {
        item.as_float().or(item.as_integer().map(|whole| whole as f64))
    }
}

impl FromItem for Vec<String> {
    const EXPECTED: &str = "a list, like [\"a\", \"b\"]";

    /// Labels may be numbers or booleans.
    fn from_item(item: &Item) -> Option<Self> {
        let text = |value: &toml_edit::Value| match value {
            toml_edit::Value::String(text) => Some(text.value().clone()),
            toml_edit::Value::Array(_) | toml_edit::Value::InlineTable(_) => None,
            scalar => Some(scalar.clone().decorated("", "").to_string()),
        };
        item.as_array()?.iter().map(text).collect()
    }
}

impl FromItem for bool {
    const EXPECTED: &str = "true or false";

    fn from_item(item: &Item) -> Option<Self> {
        item.as_bool()
    }
}

impl FromItem for BTreeMap<String, String> {
    const EXPECTED: &str = "a table of text, like { X-Title = \"lathe\" }";

    fn from_item(item: &Item) -> Option<Self> {
        item.as_table_like()?
            .iter()
            .map(|(key, value)| Some((key.into(), value.as_str()?.into())))
            .collect()
    }
}

impl FromItem for Row {
    const EXPECTED: &str = "a table, like { top_p = 0.9 }";

    fn from_item(item: &Item) -> Option<Self> {
        let member = |(key, value): (&str, &Item)| {
            Some((key.into(), json(value.clone().into_value().ok()?)?))
        };
        item.as_table_like()?.iter().map(member).collect()
    }
}

fn json(value: toml_edit::Value) -> Option<serde_json::Value> {
    use toml_edit::Value::*;
    Some(match value {
        String(text) => text.into_value().into(),
        Integer(number) => number.into_value().into(),
        Float(number) => serde_json::Number::from_f64(number.into_value())?.into(),
        Boolean(flag) => flag.into_value().into(),
        Datetime(time) => time.value().to_string().into(),
        Array(items) => items.into_iter().map(json).collect::<Option<_>>()?,
        table @ InlineTable(_) => Row::from_item(&Item::Value(table))?.into(),
    })
}
