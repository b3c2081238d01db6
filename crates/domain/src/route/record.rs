//! What one request to a route leaves in the log.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use uuid::Uuid;

use super::{Draw, Lane, label::Judged};
use crate::{
    Timestamp,
    access::Project,
    dataset::Row,
    digest::Digest,
    id::VersionId,
    model::call::Usage,
    scoring::Scoring,
    text::{fold, shown},
};

pub const MAX_USER_CHARS: usize = 256;
pub const DAY_MS: i64 = 24 * 60 * 60 * 1000;

/// Six bytes of time, which keep the log's index compact; four that stand for the route, so that
/// feedback can be checked before the record is written; and six of chance.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct RequestId(pub Uuid);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub id: RequestId,
    pub time: Timestamp,
    /// The [key](user_key) of its `user`.
    pub user: Option<u64>,
    pub draw: Option<Draw>,
    /// First the one that the caller got. A second is a canary's that failed, or that was in shadow.
    pub answers: Vec<Answer>,
    /// It is kept apart, and perhaps not for as long.
    pub text: Option<Text>,
}

/// What a lane made of a request, in figures and in our own words.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Answer {
    pub lane: Lane,
    pub version: VersionId,
    pub latency_ms: u32,
    pub usage: Usage,
    pub fault: Option<Fault>,
    /// The decision, if that is one of the task's classes.
    pub class: Option<String>,
    /// The neighbours' vote is for another answer.
    pub is_outvoted: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Text {
    pub user: Option<String>,
    pub variables: Row,
    /// One for each answer.
    pub outputs: Vec<Output>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Output {
    pub reply: Option<String>,
    /// The part of the reply that a judgment is given.
    pub answer: Option<Value>,
    pub decision: Option<String>,
    pub error: Option<String>,
}

crate::words! {
    /// Why a lane gave no reply.
    pub enum Fault {
        InvalidRequest = "invalid_request",
        RateLimited = "rate_limited",
        OverCap = "over_cap",
        Unavailable = "unavailable",
        Provider = "provider_error",
        Deadline = "deadline",
        HungUp = "hung_up",
    }
}

pub fn user_key(project: &Project, user: &str) -> u64 {
    Digest::of(project).with(user).number()
}

impl RequestId {
    const PREFIX: &str = "chatcmpl-";

    pub fn new(time: Timestamp, route: [u8; 4], chance: Uuid) -> Self {
        let mut bytes = chance.into_bytes();
        bytes[..6].copy_from_slice(&time.to_be_bytes()[2..]);
        bytes[6..10].copy_from_slice(&route);
        Self(Uuid::from_bytes(bytes))
    }

    pub fn tag_of(project: &Project, route: &str) -> [u8; 4] {
        (Digest::of(project).with(route).number() as u32).to_be_bytes()
    }

    pub fn has_tag(&self, route: [u8; 4]) -> bool {
        self.0.as_bytes()[6..10] == route
    }
}

impl fmt::Display for RequestId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", Self::PREFIX, self.0.simple())
    }
}

impl FromStr for RequestId {
    type Err = uuid::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.strip_prefix(Self::PREFIX).unwrap_or_default().parse().map(Self)
    }
}

impl Record {
    pub fn cost(&self) -> u64 {
        self.answers.iter().map(|answer| answer.usage.cost).sum()
    }

    pub fn output(&self, place: usize) -> Option<&Output> {
        self.text.as_ref()?.outputs.get(place)
    }

    /// Whether it has a row that a person could label.
    pub fn is_reviewable(&self) -> bool {
        self.text.as_ref().is_some_and(|text| !text.variables.is_empty())
    }

    pub fn is_disputed(&self) -> bool {
        let decision = |place| self.output(place)?.decision.as_deref().map(fold);
        self.answers.iter().any(|it| it.is_outvoted)
            || decision(0).zip(decision(1)).is_some_and(|(one, other)| one != other)
    }

    /// A lane's score by a label, if the label and what is kept of the answer can tell.
    pub fn score(&self, lane: Lane, scoring: &Scoring, label: &Judged) -> Option<f64> {
        let place = self.answers.iter().position(|answer| answer.lane == lane)?;
        let answer = &self.answers[place];
        match (label, self.output(place)) {
            _ if answer.fault.is_some() => Some(0.0),
            (Judged::Score(score), _) => (place == 0).then_some(*score),
            (Judged::Expected(expected), Some(Output { answer: Some(given), .. })) => {
                scoring.grade_by_label(expected, given).score()
            }
            (Judged::Expected(_), Some(_)) => Some(0.0),
            (Judged::Expected(expected), None) => {
                let is_a_class = scoring.classes.contains_key(&fold(&shown(expected)));
                is_a_class.then(|| {
                    f64::from(answer.class.as_deref().map(fold) == Some(fold(&shown(expected))))
                })
            }
        }
    }
}
