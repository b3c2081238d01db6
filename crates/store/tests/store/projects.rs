//! Holds every SQL statement in the store's source to naming its project.
//!
//! The source is read, and not a log of what ran, so a query that no test reaches is checked too.
//! Whatever follows `FROM`, `JOIN`, `UPDATE` or `INTO` counts as a table unless it is known not to.

use std::path::Path;

use lathe_tests::source;
use regex::Regex;

/// Names in a table's place that hold no project's rows.
const SHARED: [&str; 5] =
    ["formats", "pg_advisory_xact_lock", "sqlite_schema", "statement_timestamp", "unnest"];

/// The tables of `sql` that it reads or changes without naming their project.
fn unscoped(sql: &str) -> Vec<String> {
    let sql = sql.to_lowercase().split_whitespace().collect::<Vec<_>>().join(" ");
    let sql = sql.replace("coalesce(:any_project, project)", ":project");
    let sql = sql.replace("coalesce(:any_project, tasks.project)", ":project");
    let mention = Regex::new(r"\b(from|join|update|into) ([\w.{}]+)(?: as (\w+))?").unwrap();
    let is_scoped = |mention: &regex::Captures| {
        let (table, rest) = (&mention[2], &sql[mention.get_match().end()..]);
        let is_no_table = SHARED.contains(&table)
            || ["set", "of"].contains(&table)
            || sql.contains(&format!("{table} as ("));
        let name = mention.get(3).map_or(table, |alias| alias.as_str());
        is_no_table
            || if &mention[1] == "into" { inserts(table, rest) } else { filters(name, rest) }
    };
    let mentions = mention.captures_iter(&sql);
    mentions.filter(|mention| !is_scoped(mention)).map(|mention| mention[2].to_owned()).collect()
}

/// Whether an insert gives its project, and on a conflict changes only that project's row.
fn inserts(table: &str, rest: &str) -> bool {
    let gives =
        r"^ \(project,[^)]*\) (values \(:project|values \{+rows|select (distinct )?:project)";
    let stays_within = !rest.contains("do update")
        || rest.contains("on conflict (project")
        || rest.ends_with(&format!("where {table}.project = :project"));
    Regex::new(gives).unwrap().is_match(rest) && stays_within
}

/// Whether the query that a table stands in holds it to a project, with no `OR` to undo that. An
/// unqualified `project` is safe, since the database refuses one that is ambiguous.
fn filters(table: &str, rest: &str) -> bool {
    let (mut depth, mut own) = (0, String::new());
    for character in rest.chars() {
        match character {
            '(' => depth += 1,
            ')' if depth == 0 => break,
            ')' => depth -= 1,
            _ if depth == 0 => own.push(character),
            _ => {}
        }
    }
    let own = own.split(" union ").next().unwrap_or_default();
    let table = regex::escape(table);
    let condition = format!(
        r"(where|and) (({table}\.)?project = :project|{table}\.project = tasks\.project)( |$)"
    );
    Regex::new(&condition).unwrap().is_match(own) && !own.contains(" or ")
}

#[test]
fn every_statement_names_its_project() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let is_sql =
        Regex::new(r"(?i)\b(select\s.*\sfrom|update\s.*\sset|insert\sinto|delete\sfrom)\s");
    let (is_sql, mut statements, mut faults) = (is_sql.unwrap(), 0, Vec::new());
    for (path, text) in source::files(&folder) {
        for literal in source::string_literals(&text) {
            if is_sql.is_match(&literal.replace('\n', " ")) {
                statements += 1;
                let fault = |table| format!("{}: {table} in {literal}", path.display());
                faults.extend(unscoped(&literal).into_iter().map(fault));
            }
        }
    }
    assert!(statements > 100, "only {statements} statements were found");
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn each_way_to_forget_a_project_is_caught() {
    for sql in [
        "SELECT * FROM Versions",
        "SELECT * FROM public.versions WHERE id = ?",
        "SELECT 1 FROM runs WHERE project = :project OR id = ?",
        "SELECT 1 FROM runs WHERE id IN (SELECT run FROM jobs WHERE project = :project)",
        "SELECT 1 FROM runs WHERE project = :project AND id IN (SELECT run FROM jobs)",
        "SELECT 1 FROM runs JOIN jobs ON run = id WHERE runs.project = :project",
        "SELECT id FROM runs UNION SELECT run FROM jobs WHERE project = :project",
        "UPDATE runs SET name = ? WHERE id = ?",
        "INSERT INTO uses (run, dataset) VALUES (?, ?)",
        "INSERT INTO jobs (project, run) VALUES (:project, ?) ON CONFLICT (run) DO UPDATE SET job = ?",
    ] {
        assert_eq!(unscoped(sql).len(), 1, "{sql}");
    }
}
