//! A user's regular expression, which cuts an answer out of a text.

use regex::Regex;
use serde::{Deserialize, Serialize};

/// Matching takes linear time, whatever the reply.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Pattern(Regex);

impl Pattern {
    pub fn captures(&self) -> bool {
        self.0.captures_len() > 1
    }

    /// What the last match captures in its first group, or all of it if there is no group. A model
    /// that corrects itself does so at the end.
    pub fn last_match<'a>(&self, text: &'a str) -> Option<&'a str> {
        let groups = self.0.captures_iter(text).last()?;
        groups.iter().skip(self.captures().into()).flatten().next().map(|found| found.as_str())
    }
}

impl TryFrom<String> for Pattern {
    type Error = regex::Error;

    fn try_from(pattern: String) -> Result<Self, regex::Error> {
        Regex::new(&pattern).map(Self)
    }
}

impl From<Pattern> for String {
    fn from(pattern: Pattern) -> Self {
        pattern.0.as_str().into()
    }
}

impl PartialEq for Pattern {
    fn eq(&self, other: &Self) -> bool {
        self.0.as_str() == other.0.as_str()
    }
}
