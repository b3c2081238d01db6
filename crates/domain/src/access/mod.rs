//! Who calls, and what they may do.

pub mod quota;

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use crate::invalid::Invalid;

const MAX_NAME_CHARS: usize = 64;

/// The owner of data, by its name. The default one is the operators' own, and the only one where
/// there are no tokens.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Project(String);

crate::words! {
    pub enum Role {
        Viewer = "viewer",
        Editor = "editor",
        Admin = "admin",
        Worker = "worker",
        Caller = "caller",
    }
}

/// What a request takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Right {
    /// Learn about its own token.
    Identify,
    /// Read the project's data.
    Read,
    /// Call the project's routes, and give feedback.
    Call,
    /// Add and delete data, and control runs.
    Write,
    /// Manage the project's tokens and models.
    Administer,
    /// Manage every project.
    Operate,
    /// Perform every project's tasks.
    Work,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Principal {
    /// The name of the token, which the history records.
    pub name: String,
    pub project: Project,
    pub role: Role,
}

impl Principal {
    /// One that no stored token stands for.
    pub fn built_in(name: &str, role: Role) -> Self {
        Self { name: format!("({name})"), project: Project::default(), role }
    }

    pub fn is_built_in(&self) -> bool {
        self.name.starts_with('(')
    }

    pub fn may(&self, right: Right) -> bool {
        match right {
            Right::Identify => true,
            Right::Read => !matches!(self.role, Role::Worker | Role::Caller),
            Right::Call => matches!(self.role, Role::Caller | Role::Editor | Role::Admin),
            Right::Write => matches!(self.role, Role::Editor | Role::Admin),
            Right::Administer => self.role == Role::Admin,
            Right::Operate => self.role == Role::Admin && self.project == Project::default(),
            Right::Work => self.role == Role::Worker && self.project == Project::default(),
        }
    }
}

impl Right {
    /// Whom it is given to, for a message.
    pub fn holder(self) -> &'static str {
        match self {
            Self::Identify => "anyone",
            Self::Read => "a viewer, editor or admin",
            Self::Call => "a caller, editor or admin",
            Self::Write => "an editor or admin",
            Self::Administer => "an admin",
            Self::Operate => "an admin of the project \"default\"",
            Self::Work => "a worker",
        }
    }
}

/// Checks the name of a project, a token or a registered model.
pub fn name<'a>(field: &str, text: &'a str) -> Result<&'a str, Invalid> {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "-_.@".contains(c);
    if (1..=MAX_NAME_CHARS).contains(&text.len()) && text.chars().all(is_allowed) {
        return Ok(text);
    }
    let message = format!("a name has 1 to {MAX_NAME_CHARS} letters, digits and any of - _ . @");
    Err(Invalid::new(field, message))
}

impl Default for Project {
    fn default() -> Self {
        Self("default".into())
    }
}

impl FromStr for Project {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        Ok(Self(name("project", text)?.into()))
    }
}

impl fmt::Display for Project {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// Whether what is sent to a URL's host stays on this machine.
pub fn is_loopback(host: &str) -> bool {
    let address = host.trim_matches(['[', ']']).parse::<std::net::IpAddr>();
    let is_local = |ip: std::net::IpAddr| ip.to_canonical().is_loopback() || ip.is_unspecified();
    host.eq_ignore_ascii_case("localhost") || address.is_ok_and(is_local)
}
