//! A query's text in one database's spelling, and the project among its parameters.
//!
//! Besides `?`, a query may use one of two named parameters. `:project` is the connection's project,
//! and a connection without one cannot run the query. `:any_project` is the same but null for the
//! fleet, so `project = COALESCE(:any_project, project)` lets a coordinator's own work see all.

use std::{
    collections::HashMap,
    sync::{Arc, LazyLock},
};

use lathe_domain::access::Project;
use parking_lot::Mutex;

use crate::{Error, Result, dialect::Dialect, value::Param};

/// Queries are literals, with lists of a few sizes, so there are only so many.
static KNOWN: LazyLock<Mutex<HashMap<Dialect, ByQuery>>> = LazyLock::new(Mutex::default);

type ByQuery = HashMap<String, Arc<Statement>>;

pub struct Statement {
    pub sql: String,
    needs_project: bool,
    takes_project: bool,
}

impl Statement {
    pub fn of(query: &str, dialect: Dialect) -> Arc<Self> {
        let mut known = KNOWN.lock();
        let known = known.entry(dialect).or_default();
        if let Some(statement) = known.get(query) {
            return statement.clone();
        }
        let last = dialect.parameter(query.matches('?').count() + 1);
        let sql =
            dialect.translate(query).replace(":project", &last).replace(":any_project", &last);
        let needs_project = query.contains(":project");
        let takes_project = needs_project || query.contains(":any_project");
        let statement = Arc::new(Self { sql, needs_project, takes_project });
        known.insert(query.into(), statement.clone());
        statement
    }

    pub fn bind(&self, mut params: Vec<Param>, project: Option<&Project>) -> Result<Vec<Param>> {
        if self.needs_project && project.is_none() {
            return Err(Error::NoProject(self.sql.clone()));
        }
        params.extend(self.takes_project.then(|| project.map(Project::to_string).into()));
        Ok(params)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::value::params;

    #[test]
    fn the_project_is_the_last_parameter_and_the_fleet_has_none() {
        let statement = Statement::of("SELECT :project, ?, :project", Dialect::Postgres);
        assert_eq!(statement.sql, "SELECT $2, $1, $2");
        let bound = statement.bind(params!["a"], Some(&Project::default())).unwrap();
        assert_eq!(bound, params!["a", "default"]);
        assert!(matches!(statement.bind(params!["a"], None), Err(Error::NoProject(_))));
    }
}
