//! Running a user's command: through no shell, bounded in time and output, leaving nothing behind.
//!
//! Only a `kill -9` of the worker leaves a command's process group running.

use std::{
    collections::BTreeSet,
    io,
    path::Path,
    process::{ExitStatus, Stdio},
    time::Duration,
};

use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::{
    io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWriteExt, BufReader},
    process::{Child, ChildStderr, ChildStdin, ChildStdout, Command},
    task::JoinHandle,
};

use crate::http::MAX_BODY_BYTES;

/// How much of the end of standard error is kept, which is where a traceback says what happened.
const COMPLAINT_BYTES: usize = 4_096;
const COMPLAINT_LINES: usize = 3;

static RUNNING: Mutex<BTreeSet<i32>> = Mutex::new(BTreeSet::new());

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot start it: {0}; check its command and directory")]
    Start(io::Error),
    #[error("it ran past its deadline, and was killed")]
    Deadline,
    #[error("it printed over {} MiB, and was killed", MAX_BODY_BYTES >> 20)]
    Flood,
    #[error("it ended with {status}{}{complaint}", if .complaint.is_empty() { "" } else { ": " })]
    Exit { status: ExitStatus, complaint: String },
    #[error("its pipes broke: {0}")]
    Pipe(#[from] io::Error),
}

/// An executable that is given as a path is found from the directory, as the rest of a job's are.
pub fn command(arguments: &[String], directory: Option<&str>) -> Command {
    let directory = Path::new(directory.unwrap_or("."));
    let executable = arguments.first().map_or("", String::as_str);
    let mut command = match executable.contains('/') {
        true => Command::new(directory.join(executable)),
        false => Command::new(executable),
    };
    command.args(arguments.iter().skip(1)).current_dir(directory);
    command
}

/// Returns its standard output. However this ends, dropping it included, the command's whole
/// process group is killed.
pub async fn run(command: Command, input: &[u8], deadline: Duration) -> Result<Vec<u8>, Error> {
    let Started { mut child, group, mut stdin, stdout, stderr } = start(command)?;
    let write = async move {
        // A command need not read all that it is given.
        let _ = stdin.write_all(input).await;
        Ok(())
    };
    let wait = async move {
        let status = child.wait().await;
        // What it left running would hold its pipes open.
        drop(group);
        Ok(status?)
    };
    let all = async { tokio::try_join!(write, output(stdout), complaint(stderr), wait) };
    let ((), output, complaint, status) =
        tokio::time::timeout(deadline, all).await.map_err(|_| Error::Deadline)??;
    if status.success() { Ok(output) } else { Err(Error::Exit { status, complaint }) }
}

struct Started {
    child: Child,
    group: Group,
    stdin: ChildStdin,
    stdout: ChildStdout,
    stderr: ChildStderr,
}

fn start(mut command: Command) -> Result<Started, Error> {
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0);
    let mut child = command.spawn().map_err(Error::Start)?;
    match (child.id().map(Group::new), child.stdin.take(), child.stdout.take(), child.stderr.take())
    {
        (Some(group), Some(stdin), Some(stdout), Some(stderr)) => {
            Ok(Started { child, group, stdin, stdout, stderr })
        }
        _ => Err(io::Error::from(io::ErrorKind::BrokenPipe).into()),
    }
}

/// A command that stays alive, and answers each line with a line. Dropping it kills its process group.
pub struct Resident {
    child: Child,
    group: Group,
    stdin: ChildStdin,
    stdout: BufReader<ChildStdout>,
    /// Reads all the while, or a full pipe would stall the command.
    complaint: JoinHandle<Result<String, Error>>,
}

impl Resident {
    pub fn start(command: Command) -> Result<Self, Error> {
        let Started { child, group, stdin, stdout, stderr } = start(command)?;
        Ok(Self {
            child,
            group,
            stdin,
            stdout: BufReader::new(stdout),
            complaint: tokio::spawn(complaint(stderr)),
        })
    }

    pub fn is_alive(&mut self) -> bool {
        matches!(self.child.try_wait(), Ok(None))
    }

    /// After an error it is of no more use.
    pub async fn ask(&mut self, line: &[u8], deadline: Duration) -> Result<Vec<u8>, Error> {
        tokio::time::timeout(deadline, self.exchange(line)).await.map_err(|_| Error::Deadline)?
    }

    async fn exchange(&mut self, line: &[u8]) -> Result<Vec<u8>, Error> {
        let Self { child, group, stdin, stdout, complaint } = self;
        let mut answer = Vec::new();
        let talk = async {
            // If it has died, its exit says more than the broken pipe.
            let _ = stdin.write_all(line).await;
            stdout.take(MAX_BODY_BYTES as u64 + 1).read_until(b'\n', &mut answer).await
        };
        let watch = async {
            let _ = child.wait().await;
            // What it left running would hold its pipes open.
            kill(group.0);
            std::future::pending().await
        };
        tokio::select! {
            read = talk => read?,
            never = watch => never,
        };
        if answer.len() > MAX_BODY_BYTES {
            return Err(Error::Flood);
        } else if answer.ends_with(b"\n") {
            return Ok(answer);
        }
        let status = child.wait().await?;
        kill(group.0);
        Err(Error::Exit { status, complaint: complaint.await.map_err(io::Error::from)?? })
    }
}

/// For a process that is about to exit without dropping its tasks.
pub fn kill_all() {
    RUNNING.lock().iter().copied().for_each(kill);
}

async fn output(pipe: impl AsyncRead + Unpin) -> Result<Vec<u8>, Error> {
    let mut bytes = Vec::new();
    pipe.take(MAX_BODY_BYTES as u64 + 1).read_to_end(&mut bytes).await?;
    if bytes.len() > MAX_BODY_BYTES { Err(Error::Flood) } else { Ok(bytes) }
}

async fn complaint(mut pipe: impl AsyncRead + Unpin) -> Result<String, Error> {
    let mut tail = Vec::with_capacity(2 * COMPLAINT_BYTES);
    while pipe.read_buf(&mut tail).await? > 0 {
        tail.drain(..tail.len().saturating_sub(COMPLAINT_BYTES));
    }
    let tail = String::from_utf8_lossy(&tail);
    let lines: Vec<_> = tail.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
    Ok(lines[lines.len().saturating_sub(COMPLAINT_LINES)..].join(" / "))
}

/// Killed on drop.
struct Group(i32);

impl Group {
    fn new(leader: u32) -> Self {
        RUNNING.lock().insert(leader.cast_signed());
        Self(leader.cast_signed())
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        RUNNING.lock().remove(&self.0);
        kill(self.0);
    }
}

fn kill(group: i32) {
    if let Some(group) = Pid::from_raw(group) {
        // It fails if they have all ended.
        let _ = kill_process_group(group, Signal::KILL);
    }
}
