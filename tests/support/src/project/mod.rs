//! A user's folder, and `lathe` run in it.

mod job;
mod process;

use std::{collections::BTreeMap, fs, path::PathBuf, process::Command};

use serde_json::Value;
use tempfile::TempDir;

pub use self::{
    job::Job,
    process::{Output, Process},
};
use crate::wait::eventually;

/// The folder goes when this is dropped.
pub struct Project {
    binary: PathBuf,
    folder: TempDir,
    environment: BTreeMap<String, String>,
}

impl Project {
    pub fn new(binary: impl Into<PathBuf>) -> Self {
        let folder = tempfile::tempdir().expect("a temporary folder");
        Self { binary: binary.into(), folder, environment: BTreeMap::new() }
    }

    /// Sets a variable for every later command. None is inherited, so no real key can be.
    pub fn set_env(&mut self, name: &str, value: impl ToString) {
        self.environment.insert(name.into(), value.to_string());
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).expect("to read the file")
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.path(name), contents).expect("to write the file");
    }

    /// As JSON Lines.
    pub fn write_rows(&self, name: &str, rows: impl IntoIterator<Item = Value>) {
        self.write(name, rows.into_iter().map(|row| format!("{row}\n")).collect::<String>());
    }

    pub fn write_job(&self, job: &Job) {
        self.write("lathe.toml", job.to_string());
    }

    /// `lathe` with these arguments, which are split at spaces.
    pub fn command(&self, arguments: &str) -> Command {
        self.complete(Command::new(&self.binary), arguments)
    }

    /// Starts it from a shell script, in which `"$@"` is the command.
    pub fn spawn_from(&self, script: &str, arguments: &str) -> Process {
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", script, "sh"]).arg(&self.binary);
        Process::start(self.complete(shell, arguments).into())
    }

    fn complete(&self, mut command: Command, arguments: &str) -> Command {
        command.args(arguments.split_whitespace()).current_dir(self.folder.path());
        command.env_clear().envs(&self.environment);
        command
    }

    pub fn spawn(&self, arguments: &str) -> Process {
        Process::start(self.command(arguments).into())
    }

    /// Runs `lathe` to its end.
    pub async fn run(&self, arguments: &str) -> Output {
        self.spawn(arguments).finish().await
    }

    /// What a command that must succeed prints with `--json`.
    pub async fn json(&self, arguments: &str) -> Value {
        self.run(&format!("{arguments} --json")).await.exits(0).json()
    }

    /// Deletes a run, which is refused until its workers have let go of it.
    pub async fn delete_once_allowed(&self, run: &str) {
        let delete = format!("delete {run}");
        let is_deleted = async || (self.run(&delete).await.code == Some(0)).then_some(());
        eventually("the deletion", is_deleted).await;
    }
}
