//! Finds the programs of a service.

use std::{
    env,
    ffi::OsString,
    fs,
    path::PathBuf,
    process::{Command, Stdio},
};

/// One build of a service, whose programs must not be mixed with another's.
pub struct Installation {
    path: OsString,
}

impl Installation {
    /// The first that has `program`: conda-forge's, then Debian's, then whatever is on `PATH`.
    pub fn of(program: &str) -> Self {
        let path: Vec<_> = env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect();
        let mut folders = conda_folder().into_iter().chain(debian_folders()).chain(path.clone());
        let Some(home) = folders.find(|folder| folder.join(program).is_file()) else {
            panic!("{program} is not installed; see scripts/install-services and install-tools");
        };
        Self { path: env::join_paths([home].iter().chain(&path)).expect("a folder fit for PATH") }
    }

    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        // The settings of a developer's own servers must not redirect ours.
        command.env_clear().env("PATH", &self.path).env("LC_ALL", "C.UTF-8");
        command
    }
}

/// Where `scripts/install-services` puts conda-forge's builds.
fn conda_folder() -> Option<PathBuf> {
    let var = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let cache = var("XDG_CACHE_HOME").or_else(|| Some(var("HOME")?.join(".cache")));
    let prefix = var("LATHE_SERVICES_DIR").or_else(|| Some(cache?.join("promptlathe/services")))?;
    Some(prefix.join("bin"))
}

/// Debian keeps PostgreSQL's server off `PATH`, and wraps RabbitMQ's to use the system's folders.
fn debian_folders() -> Vec<PathBuf> {
    let versions = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    let mut folders: Vec<_> = versions.map(|version| version.path().join("bin")).collect();
    folders.sort_by(|a, b| b.cmp(a));
    folders.extend(["/usr/lib/rabbitmq/bin", "/usr/sbin"].map(PathBuf::from));
    folders
}

/// Runs a tool that must succeed, and returns what it prints.
pub async fn run(command: Command) -> String {
    let described = format!("{command:?}");
    let output = tokio::process::Command::from(command).stdin(Stdio::null()).output().await;
    let output = output.unwrap_or_else(|error| panic!("cannot run {described}: {error}"));
    assert!(
        output.status.success(),
        "{described} failed:\n{}{}",
        String::from_utf8_lossy(&output.stdout),
        String::from_utf8_lossy(&output.stderr),
    );
    String::from_utf8_lossy(&output.stdout).into()
}

pub async fn succeeds(command: Command) -> bool {
    let output = tokio::process::Command::from(command).stdin(Stdio::null()).output().await;
    output.is_ok_and(|output| output.status.success())
}
