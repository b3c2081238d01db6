//! Between our types and the three that both databases share: integers, text and bytes.

use std::str::FromStr;

use lathe_domain::{
    access::{Project, Role},
    dataset::split::Part,
    id::{DatasetId, ImageId, PoolId, RunId, SplitId, TaskId, VersionId},
    model::reply::Flaw,
    route::{Action, Lane, label::Source},
    run::{Kind, State},
    scoring::cell::{Grade, Outcome},
    ticket::{Stage, TaskKind},
};
use serde::{Serialize, de::DeserializeOwned};
use uuid::Uuid;

use crate::{Error, Result, Trouble};

/// A null keeps its type, which PostgreSQL needs.
#[derive(Debug, PartialEq)]
pub enum Param {
    Integer(Option<i64>),
    Text(Option<String>),
    Bytes(Vec<u8>),
    Array(Array),
}

/// One column of many rows, as PostgreSQL takes it.
#[derive(Debug, PartialEq)]
pub enum Array {
    Integers(Vec<Option<i64>>),
    Texts(Vec<Option<String>>),
    Bytes(Vec<Vec<u8>>),
}

impl Array {
    pub fn columns_of(rows: impl Iterator<Item = Vec<Param>>) -> Result<Vec<Param>> {
        let mut columns = Vec::new();
        for (at, value) in rows.flat_map(|row| row.into_iter().enumerate()) {
            match (columns.get_mut(at), value) {
                (None, Param::Integer(it)) => columns.push(Self::Integers(vec![it])),
                (None, Param::Text(it)) => columns.push(Self::Texts(vec![it])),
                (None, Param::Bytes(it)) => columns.push(Self::Bytes(vec![it])),
                (Some(Self::Integers(column)), Param::Integer(it)) => column.push(it),
                (Some(Self::Texts(column)), Param::Text(it)) => column.push(it),
                (Some(Self::Bytes(column)), Param::Bytes(it)) => column.push(it),
                _ => return Err(damaged("a column has values of two types")),
            }
        }
        Ok(columns.into_iter().map(Param::Array).collect())
    }
}

macro_rules! params {
    ($($value:expr),* $(,)?) => { vec![$($crate::value::Param::from($value)),*] };
}
pub(crate) use params;

/// One column of one row.
pub enum Value {
    Null,
    Integer(i64),
    Text(String),
    Bytes(Vec<u8>),
}

pub trait Column: Sized {
    fn read(value: Value) -> Result<Self>;
}

/// Reads a row's columns from left to right.
pub struct Columns(std::vec::IntoIter<Value>);

impl Columns {
    pub fn new(values: impl ExactSizeIterator<Item = Result<Value>>) -> Result<Self> {
        let mut row = Vec::with_capacity(values.len());
        for value in values {
            row.push(value?);
        }
        Ok(Self(row.into_iter()))
    }

    pub fn get<T: Column>(&mut self) -> Result<T> {
        T::read(self.0.next().ok_or_else(|| damaged("a column is missing"))?)
    }

    pub fn json<T: DeserializeOwned>(&mut self) -> Result<T> {
        let text: Option<String> = self.get()?;
        serde_json::from_str(text.as_deref().unwrap_or("null")).map_err(damaged)
    }
}

pub fn json(value: &impl Serialize) -> Result<String> {
    serde_json::to_string(value).map_err(damaged)
}

pub fn damaged(error: impl ToString) -> Error {
    Trouble::Damaged(error.to_string()).into()
}

macro_rules! integers {
    ($($type:ty),*) => {$(
        // Hashes use all 64 bits, so these wrap rather than check.
        impl From<Option<$type>> for Param {
            fn from(value: Option<$type>) -> Self {
                Self::Integer(value.map(|value| value as i64))
            }
        }

        impl Column for Option<$type> {
            fn read(value: Value) -> Result<Self> {
                match value {
                    Value::Null => Ok(None),
                    Value::Integer(number) => Ok(Some(number as $type)),
                    _ => Err(damaged("a value is no number")),
                }
            }
        }

        required!($type);
    )*};
}

macro_rules! texts {
    ($($type:ty),*) => {$(
        impl From<Option<$type>> for Param {
            fn from(value: Option<$type>) -> Self {
                Self::Text(value.map(|value| value.to_string()))
            }
        }

        impl Column for Option<$type> {
            fn read(value: Value) -> Result<Self> {
                let text = Option::<String>::read(value)?;
                text.map(|text| <$type>::from_str(&text).map_err(damaged)).transpose()
            }
        }

        required!($type);
    )*};
}

macro_rules! required {
    ($type:ty) => {
        impl From<$type> for Param {
            fn from(value: $type) -> Self {
                Some(value).into()
            }
        }

        impl Column for $type {
            fn read(value: Value) -> Result<Self> {
                Option::read(value)?.ok_or_else(|| damaged("a value is missing"))
            }
        }
    };
}

integers!(i64, u64, u32);
texts!(RunId, TaskId, VersionId, DatasetId, SplitId, ImageId, PoolId);
texts!(Kind, State, Part, Grade, Flaw, TaskKind, Stage);
texts!(Outcome, Project, Role);
texts!(Action, Lane, Source);
required!(String);

impl From<Option<String>> for Param {
    /// PostgreSQL refuses NUL in text. Whatever must come back exact is JSON or bytes.
    fn from(text: Option<String>) -> Self {
        let clean = |text: String| match text.contains('\0') {
            true => text.replace('\0', "\u{fffd}"),
            false => text,
        };
        Self::Text(text.map(clean))
    }
}

impl Column for Option<String> {
    fn read(value: Value) -> Result<Self> {
        match value {
            Value::Null => Ok(None),
            Value::Text(text) => Ok(Some(text)),
            _ => Err(damaged("a value is no text")),
        }
    }
}

impl From<&str> for Param {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

impl From<bool> for Param {
    fn from(flag: bool) -> Self {
        i64::from(flag).into()
    }
}

impl Column for bool {
    fn read(value: Value) -> Result<Self> {
        Ok(i64::read(value)? != 0)
    }
}

impl From<&[u8]> for Param {
    fn from(bytes: &[u8]) -> Self {
        Self::Bytes(bytes.to_vec())
    }
}

impl Column for Vec<u8> {
    fn read(value: Value) -> Result<Self> {
        match value {
            Value::Bytes(bytes) => Ok(bytes),
            _ => Err(damaged("a value is no bytes")),
        }
    }
}

impl From<Uuid> for Param {
    fn from(id: Uuid) -> Self {
        id.as_bytes()[..].into()
    }
}

impl Column for Uuid {
    fn read(value: Value) -> Result<Self> {
        Uuid::from_slice(&Vec::read(value)?).map_err(damaged)
    }
}
