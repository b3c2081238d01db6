//! A connection or a transaction, and the few shapes of statement that queries are made of.

use lathe_domain::{Timestamp, access::Project, digest::Digest};

use crate::{
    Result,
    alarm::Alarm,
    dialect::Dialect,
    driver::{Link, Response},
    statement::Statement,
    value::{Array, Columns, Param, damaged, params},
};

/// From [`Store::read`](crate::Store::read) or [`Store::begin`](crate::Store::begin).
/// A transaction that is dropped rolls back.
pub struct Db {
    pub(crate) link: Link,
    pub(crate) dialect: Dialect,
    pub(crate) alarm: Alarm,
    /// What `:project` stands for. The fleet's connections have none until they
    /// [enter](Db::enter) a tree.
    pub(crate) project: Option<Project>,
    /// Whom the history is to name.
    pub(crate) actor: Option<String>,
}

impl Db {
    pub async fn commit(self) -> Result<()> {
        self.alarm.note(self.link.commit().await)
    }

    pub async fn now(&mut self) -> Result<Timestamp> {
        self.one("SELECT {now}", params![], Columns::get).await
    }

    /// Waits for the project's other transactions that have taken this name, and holds it to the
    /// end of this one.
    pub async fn take_turn(&mut self, name: &str) -> Result<()> {
        // SQLite has one writer at a time anyway.
        if self.dialect == Dialect::Postgres {
            let key = Digest::of(&(self.project.as_ref().map(Project::to_string), name)).number();
            self.execute("SELECT 1 FROM pg_advisory_xact_lock(?)", params![key]).await?;
        }
        Ok(())
    }

    /// Returns how many rows it changed.
    pub(crate) async fn execute(&mut self, sql: &str, params: Vec<Param>) -> Result<u64> {
        Ok(self.send(sql, params).await?.changed)
    }

    pub(crate) async fn all<T>(
        &mut self,
        sql: &str,
        params: Vec<Param>,
        read: impl Fn(&mut Columns) -> Result<T>,
    ) -> Result<Vec<T>> {
        self.send(sql, params).await?.rows.iter_mut().map(read).collect()
    }

    pub(crate) async fn first<T>(
        &mut self,
        sql: &str,
        params: Vec<Param>,
        read: impl Fn(&mut Columns) -> Result<T>,
    ) -> Result<Option<T>> {
        Ok(self.all(sql, params, read).await?.into_iter().next())
    }

    /// For a row that other rows refer to, and so must be there.
    pub(crate) async fn one<T>(
        &mut self,
        sql: &str,
        params: Vec<Param>,
        read: impl Fn(&mut Columns) -> Result<T>,
    ) -> Result<T> {
        self.first(sql, params, read).await?.ok_or_else(|| damaged(format!("no row for: {sql}")))
    }

    /// Runs `sql` over many rows at once. Its `VALUES {rows}` gives the project and then each row.
    pub(crate) async fn insert(&mut self, sql: &str, rows: Vec<Vec<Param>>) -> Result<()> {
        self.insert_returning(sql, rows, |_| Ok(())).await.map(drop)
    }

    pub(crate) async fn insert_returning<T>(
        &mut self,
        sql: &str,
        rows: Vec<Vec<Param>>,
        read: impl Fn(&mut Columns) -> Result<T>,
    ) -> Result<Vec<T>> {
        let marks = marks(rows.first().map_or(0, Vec::len));
        let sql = sql.replacen("INSERT", "INSERT {or_fail}", 1);
        let (mut rows, mut returned) = (rows.into_iter(), Vec::new());
        while rows.len() > 0 {
            let size = rows.len().min(self.dialect.rows_an_insert());
            let some = rows.by_ref().take(size);
            let (source, params) = match self.dialect {
                Dialect::Sqlite => {
                    let tuples = vec![format!("(:project, {marks})"); size].join(", ");
                    (format!("VALUES {tuples}"), some.flatten().collect())
                }
                // One statement then serves any number of rows, and is planned once.
                Dialect::Postgres => {
                    (format!("SELECT :project, * FROM unnest({marks})"), Array::columns_of(some)?)
                }
            };
            returned.extend(self.all(&sql.replace("VALUES {rows}", &source), params, &read).await?);
        }
        Ok(returned)
    }

    async fn send(&mut self, sql: &str, params: Vec<Param>) -> Result<Response> {
        let statement = Statement::of(sql, self.dialect);
        let params = statement.bind(params, self.project.as_ref())?;
        self.alarm.note(self.link.run(&statement.sql, params).await)
    }
}

/// The marks and values for an `IN (…)`, padded to one of few sizes with the first value again.
/// With no values it matches nothing.
pub(crate) fn list<T: Into<Param> + Copy>(values: &[T]) -> (String, Vec<Param>) {
    let Some(&first) = values.first() else { return ("NULL".into(), vec![]) };
    let size = values.len().next_power_of_two();
    let padded = values.iter().copied().chain(std::iter::repeat(first)).take(size);
    (marks(size), padded.map(Into::into).collect())
}

fn marks(count: usize) -> String {
    vec!["?"; count].join(", ")
}

/// The `LIKE` pattern for ids that start with `prefix`. Other text matches nothing.
pub(crate) fn prefix_match(prefix: &str) -> Vec<Param> {
    let prefix = prefix.trim().to_lowercase();
    let is_id = !prefix.is_empty() && prefix.chars().all(|c| c.is_ascii_hexdigit() || c == '-');
    params![if is_id { format!("{prefix}%") } else { String::new() }]
}
