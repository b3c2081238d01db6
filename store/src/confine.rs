//! Keeps projects apart. Queries are written as if there were one project, and each statement is
//! rewritten here to read and change that project's rows only, so none can forget to ask.
//!
//! A statement that cannot be rewritten with certainty is refused. An `INSERT` names its project
//! as `{project}`, and fails without it, since the column may not be null.

use lathe_domain::access::Project;

use crate::{Error, Result, value::Param};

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
    ("artifacts", Tie::Run("run")),
    ("calls", Tie::RunSeq("root")),
    ("cells", Tie::Indirect),
    ("checkpoints", Tie::Run("run")),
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
    ("projects", Tie::Listed),
    ("registrations", Tie::Owned),
    ("requests", Tie::Owned),
    ("reservations", Tie::Run("root")),
    ("runs", Tie::Listed),
    ("search_log", Tie::Run("run")),
    ("splits", Tie::Owned),
    ("tasks", Tie::Run("root")),
    ("tokens", Tie::Listed),
    ("uses", Tie::Run("run")),
    ("versions", Tie::Owned),
];

const PROJECT: &str = "{project}";

/// Without a project the statement is the fleet's, and stays as it is.
pub fn confine(
    sql: &str,
    mut params: Vec<Param>,
    project: Option<&Project>,
) -> Result<(String, Vec<Param>)> {
    let refused = || Error::Unconfined(sql.into());
    let Some(project) = project else {
        let is_private = |word| matches!(tie(word), Some(Tie::Owned | Tie::RunSeq(_)));
        let pairs = tokens(sql)
            .filter(|it| !it.trim().is_empty())
            .scan("", |before, word| Some((std::mem::replace(before, word), word)));
        let mut named = pairs.filter(|&(before, _)| before != "AS").map(|(_, word)| word);
        return match named.any(is_private) || sql.contains(PROJECT) {
            true => Err(refused()),
            false => Ok((sql.into(), params)),
        };
    };
    let rewritten = rewrite(sql).ok_or_else(refused)?;
    let pieces: Vec<_> = rewritten.split(PROJECT).collect();
    let mut place = 0;
    for piece in &pieces[..pieces.len() - 1] {
        place += piece.matches('?').count();
        params.insert(place, project.to_string().into());
        place += 1;
    }
    Ok((pieces.join("?"), params))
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
    // Most of a large statement is marks and commas.
    let tables = if word.len() > 1 { TABLES } else { &[] };
    tables.iter().find(|(table, _)| *table == word).map(|&(_, tie)| tie)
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
    use crate::value::params;

    #[test]
    fn every_table_of_the_schema_has_its_tie() {
        let scripts = crate::migrate::SCRIPTS.concat();
        let created = scripts.split("CREATE TABLE ").skip(1);
        let mut created: Vec<_> = created.filter_map(|it| it.split(' ').next()).collect();
        created.sort_unstable();
        assert_eq!(created, TABLES.iter().map(|(table, _)| *table).collect::<Vec<_>>());
    }

    #[test]
    fn reads_and_changes_get_the_filter_with_its_value_in_place() {
        let sql = "UPDATE runs SET name = ? WHERE id = ? OR id IN (SELECT id FROM images WHERE ?) \
                   RETURNING id";
        let (sql, params) =
            confine(sql, params!["a", "b", "c"], Some(&Project::default())).unwrap();
        assert_eq!(
            sql,
            "UPDATE runs SET name = ? WHERE runs.project = ? AND ( id = ? OR id IN (SELECT id FROM \
             (SELECT * FROM images WHERE images.project = ?) AS images WHERE ?) ) RETURNING id"
        );
        assert_eq!(params, params!["a", "default", "b", "default", "c"]);
    }

    #[test]
    fn what_cannot_be_confined_is_refused() {
        for sql in ["SELECT 1 FROM cells, runs", "DELETE FROM runs", "select 1 from runs"] {
            assert!(confine(sql, vec![], Some(&Project::default())).is_err(), "{sql}");
        }
        for sql in ["SELECT 1 FROM versions", "SELECT 1 FROM calls", "SELECT {project}"] {
            assert!(confine(sql, vec![], None).is_err(), "{sql}");
        }
    }
}
