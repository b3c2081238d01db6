//! From a query as it is written to the statement that is sent. That is worked out once.

use std::{
    collections::HashMap,
    sync::{Arc, LazyLock},
};

use lathe_domain::access::Project;
use parking_lot::Mutex;

use crate::{
    Result,
    confine::{PROJECT, confine},
    dialect::Dialect,
    value::Param,
};

/// Queries are literals, with lists of a few sizes, so there are only so many.
static KNOWN: LazyLock<Mutex<HashMap<Audience, ByQuery>>> = LazyLock::new(Mutex::default);

/// The database, and whether the statement is for one project.
type Audience = (Dialect, bool);
type ByQuery = HashMap<String, Arc<Statement>>;

pub struct Statement {
    pub sql: String,
    /// Where the project stands among its parameters.
    projects: Vec<usize>,
}

impl Statement {
    pub fn of(query: &str, dialect: Dialect, is_confined: bool) -> Result<Arc<Self>> {
        let mut known = KNOWN.lock();
        let known = known.entry((dialect, is_confined)).or_default();
        if let Some(statement) = known.get(query) {
            return Ok(statement.clone());
        }
        let confined = confine(query, is_confined)?;
        let place = |(nth, (at, _)): (usize, (usize, _))| nth + confined[..at].matches('?').count();
        let projects = confined.match_indices(PROJECT).enumerate().map(place).collect();
        let sql = dialect.translate(&confined.replace(PROJECT, "?"));
        Ok(known.entry(query.into()).or_insert(Arc::new(Self { sql, projects })).clone())
    }

    pub fn bind(&self, mut params: Vec<Param>, project: Option<&Project>) -> Vec<Param> {
        for &place in &self.projects {
            params.insert(place, project.map(Project::to_string).into());
        }
        params
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::value::params;

    #[test]
    fn reads_and_changes_get_the_filter_with_its_value_in_place() {
        let query = "UPDATE runs SET name = ? WHERE id = ? OR id IN (SELECT id FROM images WHERE ?) \
                     RETURNING id";
        let statement = Statement::of(query, Dialect::Sqlite, true).unwrap();
        assert_eq!(
            statement.sql,
            "UPDATE runs SET name = ? WHERE runs.project = ? AND ( id = ? OR id IN (SELECT id FROM \
             (SELECT * FROM images WHERE images.project = ?) AS images WHERE ?) ) RETURNING id"
        );
        let params = statement.bind(params!["a", "b", "c"], Some(&Project::default()));
        assert_eq!(params, params!["a", "default", "b", "default", "c"]);
    }
}
