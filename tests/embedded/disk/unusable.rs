//! A database that cannot be used is refused, and stays byte for byte as it was.

use std::fs;

use lathe_tests::project::Output;
use rusqlite::{Connection, config::DbConfig};
use serde_json::Value;

use super::assert_fails;
use crate::scene::{ROWS, Scene, id};

const FILE: &str = ".lathe/lathe.db";
const LOG: &str = ".lathe/lathe.db-wal";
const COMMANDS: [&str; 4] =
    ["eval --fresh", "list", "backup copy.db", "serve --listen 127.0.0.1:0"];

/// A finished run, all of which is in the file and none in its log.
async fn used() -> (Scene, Value) {
    let scene = Scene::new().await;
    let run = scene.json("eval").await;
    open(&scene).execute_batch("PRAGMA wal_checkpoint(TRUNCATE)").unwrap();
    (scene, run)
}

fn open(scene: &Scene) -> Connection {
    Connection::open(scene.path(FILE)).unwrap()
}

/// Leaves the change in the log, as a process that is killed would.
fn log(scene: &Scene, sql: &str) {
    let connection = open(scene);
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true).unwrap();
    connection.execute_batch(sql).unwrap();
}

fn bytes(scene: &Scene, name: &str) -> Vec<u8> {
    fs::read(scene.path(name)).unwrap_or_default()
}

async fn assert_refused(scene: &Scene, commands: &[&str], cause: &str, remedy: &str) {
    let before = [FILE, LOG].map(|name| bytes(scene, name));
    for command in commands {
        assert_fails(scene.run(command).await, cause, remedy);
        assert!([FILE, LOG].map(|name| bytes(scene, name)) == before, "`{command}` wrote");
    }
    assert_eq!(scene.provider.calls(), ROWS);
}

#[tokio::test]
async fn a_file_that_is_cut_short_overwritten_or_no_database_is_left_alone() {
    let (scene, _) = used().await;
    let whole = bytes(&scene, FILE);
    let overwritten = [&[b'x'; 100], &whole[100..]].concat();
    let wrecks: [&[u8]; _] = [&whole[..whole.len() / 2], &overwritten, b"text,label\n"];
    for wreck in wrecks {
        scene.write(FILE, wreck);
        assert_refused(&scene, &COMMANDS, "the database is damaged", "restore a backup").await;
    }
}

#[tokio::test]
async fn the_log_of_an_emptied_file_is_kept() {
    let (scene, _) = used().await;
    log(&scene, "UPDATE runs SET name = 'renamed'");
    scene.write(FILE, "");
    assert_refused(&scene, &COMMANDS, "its file is empty", "restore a backup").await;
}

#[tokio::test]
async fn another_programs_database_is_left_alone() {
    let (scene, _) = used().await;
    fs::remove_file(scene.path(FILE)).unwrap();
    open(&scene).execute_batch("CREATE TABLE recipes (name TEXT)").unwrap();
    assert_refused(&scene, &COMMANDS, "another program's", "move the data away").await;
}

#[tokio::test]
async fn a_newer_format_is_left_alone() {
    let (scene, _) = used().await;
    log(&scene, "INSERT INTO formats VALUES (99)");
    assert_refused(&scene, &COMMANDS, "the data is in format 99", "upgrade lathe").await;
}

#[tokio::test]
async fn a_damaged_page_ends_whichever_command_meets_it() {
    // Requests meet the first. The second is met only by the coordinator's own duties.
    for (table, command) in [("cells", "export ID --format csv"), ("tasks_leased", "eval --fresh")]
    {
        let (scene, run) = used().await;
        let sql = "SELECT rootpage, page_size FROM sqlite_schema, pragma_page_size WHERE name = ?";
        let place = open(&scene).query_row(sql, [table], |row| <(u32, u32)>::try_from(row));
        let (page, size) = place.unwrap();
        log(&scene, "UPDATE runs SET name = 'renamed'");
        let mut wreck = bytes(&scene, FILE);
        wreck[((page - 1) * size) as usize..][..size as usize].fill(b'x');
        scene.write(FILE, &wreck);

        let output = scene.run(&command.replace("ID", id(&run))).await;
        assert_fails(output, "the database is damaged", "restore a backup");
        assert!(bytes(&scene, FILE) == wreck, "`{command}` wrote");
        assert_eq!(scene.provider.calls(), ROWS);
    }
}

/// With these paths read-only, even for root.
async fn run_without_writing(scene: &Scene, paths: &str, arguments: &str) -> Output {
    let is_root = rustix::process::geteuid().is_root();
    let humbly = if is_root { "setpriv --bounding-set=-dac_override --inh-caps=-all" } else { "" };
    let script =
        format!("chmod a-w {paths}; {humbly} \"$@\"; end=$?; chmod u+w {paths}; exit $end");
    scene.spawn_from(&script, arguments).finish().await
}

#[tokio::test]
async fn a_read_only_folder_is_refused_and_works_again_once_it_is_writable() {
    let (scene, run) = used().await;
    let before = bytes(&scene, FILE);
    for (paths, cause) in [
        (".lathe .lathe/*", "the database cannot be written to"),
        (".lathe", "the database cannot be written to"),
        (FILE, "the database cannot be written to"),
        (".lathe/locks", "cannot use the run's lock file"),
    ] {
        assert_fails(run_without_writing(&scene, paths, "eval --fresh").await, cause, "writable");
        assert!(bytes(&scene, FILE) == before, "it wrote with {paths} read-only");
    }
    let output = run_without_writing(&scene, ".", "eval --data-dir other").await;
    assert_fails(output, "cannot use the data folder other", "--data-dir");

    assert_eq!((id(&scene.json("eval").await), scene.provider.calls()), (id(&run), ROWS));
}
