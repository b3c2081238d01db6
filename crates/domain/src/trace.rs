//! A place in a trace, written as a W3C `traceparent`.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::id::RunId;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Trace {
    pub id: Uuid,
    pub span: u64,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("it is no traceparent")]
pub struct Malformed;

impl Trace {
    /// A tree's first span. The trace has its root's id, so that it outlasts processes and stops
    /// with nothing stored, and whoever knows the run can look it up.
    pub fn of_tree(root: RunId) -> Self {
        Self { id: root.0, span: root.0.as_u64_pair().1 }
    }
}

impl fmt::Display for Trace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "00-{}-{:016x}-01", self.id.simple(), self.span)
    }
}

impl FromStr for Trace {
    type Err = Malformed;

    fn from_str(text: &str) -> Result<Self, Malformed> {
        let ["00", id, span, _flags] = Vec::from_iter(text.splitn(4, '-'))[..] else {
            return Err(Malformed);
        };
        match (id.parse::<Uuid>(), u64::from_str_radix(span, 16)) {
            (Ok(id), Ok(span)) if !id.is_nil() && span != 0 => Ok(Self { id, span }),
            _ => Err(Malformed),
        }
    }
}

impl From<Trace> for String {
    fn from(trace: Trace) -> Self {
        trace.to_string()
    }
}

impl TryFrom<String> for Trace {
    type Error = Malformed;

    fn try_from(text: String) -> Result<Self, Malformed> {
        text.parse()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_traceparent_is_read_and_written() {
        let (id, span) = ("4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7");
        let text = format!("00-{id}-{span}-01");
        assert_eq!(text.parse::<Trace>().unwrap().to_string(), text);
        for bad in ["".into(), text.replace(id, "x"), text.replace(span, "0"), text[3..].into()] {
            assert_eq!(bad.parse::<Trace>(), Err(Malformed), "{bad}");
        }
    }
}
