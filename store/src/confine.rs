//! Keeps projects apart. Queries are written as if there were one project, and each statement is
//! rewritten here to read and change that project's rows only, so none can forget to ask.
//!
//! A statement that cannot be rewritten with certainty is refused. An `INSERT` names its project
//! as `{project}`, and fails without it, since the column may not be null.

use crate::{Error, Result};

/// What ties a table's rows to a project.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Tie {
    /// Its `project` column. The same key may stand in each project, so it is of no use outside one.
    Owned,
    /// Its `project` column. The fleet may use it too.
    Listed,
    /// A column with a run's id. The fleet may use it too.
    Run(&'static str),
    /// A column with a run's `seq`.
    RunSeq(&'static str),
    /// It can be reached only by a `seq` of another table, which no client can give.
    Indirect,
}

pub const TABLES: &[(&str, Tie)] = &[
    ("adaptations", Tie::Run("run")),
    ("artifacts", Tie::Run("run")),
    ("calls", Tie::RunSeq("root")),
    ("cells", Tie::Indirect),
    ("checkpoints", Tie::Run("run")),
    ("choices", Tie::Owned),
    ("dataset_rows", Tie::Indirect),
    ("datasets", Tie::Owned),
    ("events", Tie::Run("root")),
    ("expenses", Tie::Owned),
    ("images", Tie::Owned),
    ("jobs", Tie::Run("run")),
    ("loans", Tie::Run("run")),
    ("looks", Tie::Owned),
    ("machines", Tie::Run("run")),
    ("members", Tie::Indirect),
    ("parts", Tie::Owned),
    ("projects", Tie::Listed),
    ("registrations", Tie::Owned),
    ("requests", Tie::Owned),
    ("reservations", Tie::Run("root")),
    ("runs", Tie::Listed),
    ("search_log", Tie::Run("run")),
    ("seen_by", Tie::Owned),
    ("seen_rows", Tie::Owned),
    ("splits", Tie::Owned),
    ("tasks", Tie::Run("root")),
    ("tokens", Tie::Listed),
    ("uses", Tie::Run("run")),
    ("versions", Tie::Owned),
];

pub const PROJECT: &str = "{project}";

/// A statement that is not for one project is the fleet's, and stays as it is.
pub fn confine(sql: &str, is_for_one: bool) -> Result<String> {
    let confined = if is_for_one { rewrite(sql) } else { is_public(sql).then(|| sql.into()) };
    confined.ok_or_else(|| Error::Unconfined(sql.into()))
}

fn is_public(sql: &str) -> bool {
    let is_private = |word| matches!(tie(word), Some(Tie::Owned | Tie::RunSeq(_)));
    let pairs = tokens(sql)
        .filter(|it| !it.trim().is_empty())
        .scan("", |before, word| Some((std::mem::replace(before, word), word)));
    let mut named = pairs.filter(|&(before, _)| before != "AS").map(|(_, word)| word);
    !named.any(is_private) && !sql.contains(PROJECT)
}

fn rewrite(sql: &str) -> Option<String> {
    let (mut rewritten, mut before, mut depth) = (String::new(), ["", ""], 0);
    // The filter of the table that is being changed, until its WHERE comes.
    let (mut awaited, mut is_in_where) = (None, false);
    for token in tokens(sql) {
        match (before, token, filter(token)) {
            (["DELETE", "FROM"] | [_, "UPDATE"], table, Some(filter)) => {
                awaited = Some((depth == 0).then_some(filter)?);
                rewritten += table;
            }
            ([_, "FROM" | "JOIN"], table, Some(filter)) => {
                rewritten += &format!("(SELECT * FROM {table} WHERE {filter}) AS {table}");
            }
            ([_, "INTO" | "AS"], name, Some(_)) => rewritten += name,
            (_, _, Some(_)) => return None,
            (_, "WHERE", _) if depth == 0 && awaited.is_some() => {
                rewritten += &format!("WHERE {} AND (", awaited.take()?);
                is_in_where = true;
            }
            (_, "RETURNING", _) if std::mem::take(&mut is_in_where) => rewritten += ") RETURNING",
            _ => rewritten += token,
        }
        depth += i32::from(token == "(") - i32::from(token == ")");
        if !token.trim().is_empty() {
            before = [before[1], token];
        }
    }
    awaited.is_none().then(|| rewritten + if is_in_where { ")" } else { "" })
}

/// Words, with any dots in them, and single other characters.
fn tokens(mut sql: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let is_in_word = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '.';
        let word = sql.find(|c| !is_in_word(c)).unwrap_or(sql.len());
        let token;
        (token, sql) = sql.split_at(word.max(sql.chars().next()?.len_utf8()));
        Some(token)
    })
}

fn tie(word: &str) -> Option<Tie> {
    TABLES.iter().find(|(table, _)| *table == word).map(|&(_, tie)| tie)
}

fn filter(table: &str) -> Option<String> {
    // A subquery of one value, unlike a join, leaves the planner no worse way to the rows.
    let of_run = |key, column| {
        format!("(SELECT project FROM runs AS tie WHERE tie.{key} = {table}.{column}) = {PROJECT}")
    };
    match tie(table)? {
        Tie::Owned | Tie::Listed => Some(format!("{table}.project = {PROJECT}")),
        Tie::Run(column) => Some(of_run("id", column)),
        Tie::RunSeq(column) => Some(of_run("seq", column)),
        Tie::Indirect => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_table_of_the_schema_has_its_tie() {
        let scripts = crate::migrate::SCRIPTS.concat();
        let created = scripts.split("CREATE TABLE ").skip(1);
        let mut created: Vec<_> = created.filter_map(|it| it.split(' ').next()).collect();
        created.sort_unstable();
        assert_eq!(created, TABLES.iter().map(|(table, _)| *table).collect::<Vec<_>>());
    }

    #[test]
    fn what_cannot_be_confined_is_refused() {
        for sql in ["SELECT 1 FROM cells, runs", "DELETE FROM runs", "select 1 from runs"] {
            assert!(confine(sql, true).is_err(), "{sql}");
        }
        for sql in ["SELECT 1 FROM versions", "SELECT 1 FROM calls", "SELECT {project}"] {
            assert!(confine(sql, false).is_err(), "{sql}");
        }
    }
}
