//! Folders and servers that cannot outlive this process.
//!
//! Destructors run neither for statics nor after a kill, so the cleaning is left to shells that
//! wait for a pipe from this process to close. Each has its own process group, out of Ctrl-C's way.

use std::{
    fs,
    hash::{BuildHasher, RandomState},
    io::{self, PipeWriter},
    net::{Ipv4Addr, TcpListener, UdpSocket},
    os::unix::{
        fs::{PermissionsExt, chown},
        process::CommandExt,
    },
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    time::Duration,
};

use tokio::{
    net::TcpStream,
    time::{Instant, sleep},
};

/// Keeps the log, and removes the folder once the last of its writers is gone.
const JANITOR: &str = r#"cat >"$1/log"; rm -rf "$1""#;

/// Signals the server when stdin closes, and once it has ended kills whatever it left behind.
const SUPERVISOR: &str = r#"
    signal=$1; shift
    exec 3<&0
    "$@" 3<&- </dev/null &
    server=$!
    { read -r _ <&3; kill -s "$signal" "$server"; } &
    wait "$server"
    kill -s KILL 0
"#;

const NOBODY: u32 = 65534;
const PATIENCE: Duration = Duration::from_secs(120);
const POLL: Duration = Duration::from_millis(20);

/// What a server needs for TLS, in PEM form.
pub struct Identity {
    pub certificate: String,
    pub key: String,
}

/// A temporary folder to run servers in. Drop them first: it waits for them.
pub struct Sandbox {
    folder: PathBuf,
    owner: Option<u32>,
    log: PipeWriter,
    _janitor: Shell,
}

impl Sandbox {
    pub fn new(service: &str) -> Self {
        let folder = tempfile::Builder::new().prefix(&format!("lathe-{service}-")).tempdir();
        let folder = folder.expect("a temporary folder").keep();
        let (output, log) = io::pipe().expect("a pipe");
        let mut janitor = Shell::script(JANITOR);
        janitor.arg(&folder).stdin(output).stdout(Stdio::null()).stderr(Stdio::null());
        Self { folder, owner: None, log, _janitor: Shell::spawn(janitor) }
    }

    /// For a service that refuses to run as root.
    pub fn unprivileged(service: &str) -> Self {
        let mut sandbox = Self::new(service);
        if rustix::process::geteuid().is_root() {
            chown(&sandbox.folder, Some(NOBODY), Some(NOBODY)).expect("a change of owner");
            sandbox.owner = Some(NOBODY);
        }
        sandbox
    }

    /// Has `command` run in the folder, as its owner.
    pub fn enter(&self, command: &mut Command) {
        command.current_dir(&self.folder).env("HOME", &self.folder);
        if let Some(owner) = self.owner {
            command.uid(owner).gid(owner);
        }
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Writes `tls.crt` and `tls.key`, for the folder's owner alone.
    pub fn install(&self, identity: &Identity) -> [String; 2] {
        [("tls.crt", &identity.certificate), ("tls.key", &identity.key)].map(|(name, pem)| {
            let path = self.folder.join(name);
            fs::write(&path, pem).expect("a writable folder");
            fs::set_permissions(&path, PermissionsExt::from_mode(0o600)).expect("a change of mode");
            chown(&path, self.owner, self.owner).expect("a change of owner");
            path.display().to_string()
        })
    }

    /// Starts `command`, to be ended by `signal`, and waits until it is `ready`.
    pub async fn serve<F: Future<Output = bool>>(
        &self,
        command: Command,
        signal: &str,
        ready: impl Fn() -> F,
    ) -> Server {
        let log = || self.log.try_clone().expect("a copy of the pipe");
        let mut supervisor = Shell::script(SUPERVISOR);
        supervisor.arg(signal).arg(command.get_program()).args(command.get_args());
        supervisor.env_clear().envs(command.get_envs().filter_map(|(k, v)| Some((k, v?))));
        supervisor.stdin(Stdio::piped()).stdout(log()).stderr(log());
        self.enter(&mut supervisor);
        let mut supervisor = Shell::spawn(supervisor);

        let deadline = Instant::now() + PATIENCE;
        while !ready().await {
            if supervisor.has_ended() || Instant::now() > deadline {
                let log = fs::read_to_string(self.folder.join("log")).unwrap_or_default();
                panic!("{} did not start:\n{log}", command.get_program().display());
            }
            sleep(POLL).await;
        }
        Server(supervisor)
    }
}

pub struct Server(Shell);

impl Server {
    /// The one from which all of the server's descend.
    pub fn process(&self) -> u32 {
        self.0.0.id()
    }

    /// Ends the server without blocking the thread, as dropping it would.
    pub async fn stop(self) {
        tokio::task::spawn_blocking(|| drop(self.0)).await.expect("the server to end");
    }
}

struct Shell(Child);

impl Shell {
    fn script(script: &str) -> Command {
        let mut command = Command::new("/bin/sh");
        command.args(["-c", script, "sh"]).process_group(0);
        command
    }

    fn spawn(mut command: Command) -> Self {
        Self(command.spawn().expect("a shell"))
    }

    fn has_ended(&mut self) -> bool {
        !matches!(self.0.try_wait(), Ok(None))
    }
}

impl Drop for Shell {
    fn drop(&mut self) {
        // Closes stdin first.
        self.0.wait().ok();
    }
}

/// A loopback port below those that the system hands out, so that no outgoing connection takes it
/// while its server is down. None is given out twice, by this process or another like it.
pub fn free_port() -> u16 {
    let random = RandomState::new();
    let mut ports = (0..1000).map(|draw| 10_000 + (random.hash_one(draw) % 22_000) as u16);
    let claim = |&port: &u16| {
        // The UDP port of the same number stands for it until this process ends.
        let claim = UdpSocket::bind((Ipv4Addr::LOCALHOST, port));
        claim.map(std::mem::forget).is_ok()
            && TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_ok()
    };
    ports.find(claim).expect("a free port")
}

pub async fn listens(port: u16) -> bool {
    TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await.is_ok()
}
