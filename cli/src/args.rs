//! What users type.

use std::{net::SocketAddr, path::PathBuf, time::Duration};

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand, ValueEnum, value_parser};
use lathe_domain::task::ticket::TaskKind;

pub const DEFAULT_DATA_DIR: &str = ".lathe";

/// Improve a prompt against a labelled dataset, and prove the gain on rows the search never saw.
#[derive(Parser)]
#[command(
    name = "lathe",
    version,
    after_help = "\
To begin, `lathe init DATA` writes a job file, `lathe plan` forecasts its cost, and `lathe run` \
improves its prompt.

Exit status: 0 done; 1 failed or cancelled; 2 bad input, nothing spent; 3 a goal is unmet or a \
diff does not ship, with --check; 4 stopped and resumable; 130 interrupted and resumable."
)]
pub struct Args {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub global: Global,
}

impl Args {
    /// Every command takes the global options, but only a server's help lists the rare ones.
    pub fn read() -> Self {
        let root = Self::command();
        let is_rare = |id: &str| matches!(id, "ca_file" | "full_sync" | "lease_seconds");
        let rare = root.get_arguments().filter(|it| is_rare(it.get_id().as_str()));
        let hidden: Vec<_> = rare.map(|it| it.clone().hide(true)).collect();
        let root = root.mut_subcommands(|command| match command.get_name() {
            "serve" | "coordinator" | "worker" => command,
            _ => command.args(&hidden),
        });
        Self::from_arg_matches(&root.get_matches()).unwrap_or_else(|error| error.exit())
    }
}

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Global options")]
pub struct Global {
    /// Print one JSON document on standard output
    #[arg(long, global = true)]
    pub json: bool,
    /// Where runs are kept when there is no server
    #[arg(long, global = true, env = "LATHE_DATA_DIR", default_value = DEFAULT_DATA_DIR, value_name = "DIR")]
    pub data_dir: PathBuf,
    /// A server's URL, or several with commas between; without it, lathe works alone
    #[arg(long, global = true, env = "LATHE_SERVER", value_name = "URL")]
    server: Option<String>,
    #[command(flatten)]
    pub trust: crate::trust::Trust,
    /// Wait for the disk at every commit to the data folder, so that a power cut loses nothing
    #[arg(long, global = true, env = "LATHE_FULL_SYNC", value_parser = clap::builder::FalseyValueParser::new())]
    pub full_sync: bool,
    /// How long a silent worker keeps its task
    #[arg(
        long,
        global = true,
        env = "LATHE_LEASE_SECONDS",
        default_value_t = 15,
        value_name = "N"
    )]
    #[arg(value_parser = value_parser!(u64).range(1..=3600))]
    lease_seconds: u64,
}

impl Global {
    pub fn server(&self) -> Option<&str> {
        self.server.as_deref().filter(|url| !url.trim().is_empty())
    }

    pub fn lease(&self) -> Duration {
        Duration::from_secs(self.lease_seconds)
    }
}

#[derive(Subcommand)]
pub enum Command {
    /// Write a commented job file from a dataset's columns
    Init(Init),
    /// Check a job, and forecast its calls, tokens, cost and time, calling no model
    Plan(Plan),
    /// Improve the job's prompt; the same job again goes on where it left off
    Run(Start),
    /// Measure the job's prompt once, over the whole dataset
    Eval(Start),
    /// Run each [[method]] of the job on equal terms, and rank them on one test
    Compare(Start),
    /// Have three models answer or review, and merge their drafts
    Fuse(crate::commands::fuse::Args),
    /// List runs, newest first
    List {
        /// Show only this many
        #[arg(long, value_name = "N")]
        limit: Option<usize>,
    },
    /// Show a run as it stands
    Show {
        /// The run's id, or enough of its start to tell it apart
        id: String,
    },
    /// Follow a run that a server or another command carries out; Ctrl-C leaves it going
    Watch {
        /// The run's id, or enough of its start to tell it apart
        id: String,
        /// Exit with 3 if a [[goal]] is unmet; a search is judged on its test rows
        #[arg(long)]
        check: bool,
    },
    /// Stop a run, keeping the calls in flight; it can be resumed
    Stop {
        /// The run's id, or enough of its start to tell it apart
        id: String,
    },
    /// Go on with a stopped or failed run, or send an experiment's failed calls again
    Resume {
        /// The run's id, or enough of its start to tell it apart
        id: String,
        /// Replace the job's budget.max_cost, which counts what is spent already
        #[arg(long, value_name = "USD")]
        max_cost: Option<f64>,
        /// Replace the job's budget.max_calls, which counts those made already
        #[arg(long, value_name = "N")]
        max_calls: Option<u64>,
        #[command(flatten)]
        following: Following,
    },
    /// End a run for good, dropping the calls in flight
    Cancel {
        /// The run's id, or enough of its start to tell it apart
        id: String,
    },
    /// Compare two experiments row by row, and say whether the second should ship
    Diff(Diff),
    /// Print a run's best prompt, its result on each row, or its records
    Export {
        /// A run's id; for prompt, messages and version, also a prompt version's
        id: String,
        /// What to write
        #[arg(long, value_enum, default_value_t = Format::Prompt)]
        format: Format,
        /// Write a fusion's artifacts as files, in this folder
        #[arg(long, value_name = "DIR")]
        out: Option<PathBuf>,
    },
    /// Check that a search's log, or each of a comparison's, is as it was written
    Verify {
        /// The run's id, or enough of its start to tell it apart
        id: String,
        /// The hash that the log must end at [default: the run's log_head]
        #[arg(long, value_name = "HASH")]
        head: Option<String>,
    },
    /// Write a run as one HTML file that works offline
    Report(crate::commands::report::Args),
    /// Serve live pages of the data folder's runs
    Ui(crate::roles::ui::Args),
    #[command(flatten)]
    Operate(crate::commands::operate::Command),
    /// Run a coordinator and a worker in one process, on the data folder
    Serve(Serve),
    /// Run a cluster's coordinator
    Coordinator(Coordinator),
    /// Run a cluster's worker, for the coordinators in --server
    Worker(Worker),
    /// Print a script that makes a shell complete lathe's commands and flags
    Completions {
        /// The shell that is to load it
        shell: clap_complete::Shell,
    },
    /// Write a man page for each command
    Man {
        /// The folder to write them in, such as ~/.local/share/man/man1
        #[arg(value_name = "DIR")]
        folder: PathBuf,
    },
}

#[derive(clap::Args)]
pub struct Init {
    /// A CSV, TSV, JSON, JSON Lines, Excel or Parquet file
    pub data: PathBuf,
    /// The job file to write
    #[arg(long, default_value = "lathe.toml", value_name = "FILE")]
    pub out: PathBuf,
    /// Replace the job file if there is one
    #[arg(long)]
    pub force: bool,
    /// Overrule what is detected of the file, as in dataset.sheet=Data
    #[arg(long, value_name = "KEY=VALUE")]
    pub set: Vec<String>,
}

#[derive(clap::Args)]
pub struct JobArgs {
    /// The job file
    #[arg(default_value = "lathe.toml", value_name = "JOB")]
    pub path: PathBuf,
    /// Set a key of the job file, as in model.name=gpt-4o; a path is relative to this folder
    #[arg(long, value_name = "KEY=VALUE")]
    pub set: Vec<String>,
    /// Take the job as new: go on with no earlier run, and reuse no reply
    #[arg(long)]
    pub fresh: bool,
}

#[derive(clap::Args)]
pub struct Start {
    #[command(flatten)]
    pub job: JobArgs,
    #[command(flatten)]
    pub following: Following,
}

#[derive(clap::Args)]
pub struct Plan {
    #[command(flatten)]
    pub job: JobArgs,
    /// Forecast `lathe eval`, not `lathe run`
    #[arg(long)]
    pub eval: bool,
    /// List the rows, and whether the starting prompt's reply to each is stored
    #[arg(long)]
    pub cells: bool,
}

#[derive(clap::Args)]
pub struct Diff {
    /// The id of the baseline's `lathe eval`; or alone, of a `lathe run`, for its baseline and best
    pub baseline: String,
    /// The id of the candidate's `lathe eval`, whose job's [gate] applies
    pub candidate: Option<String>,
    /// List this many fixed rows, and as many broken ones [default: 10, or 1000 with --json]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(0..=1000))]
    pub limit: Option<u32>,
    /// Exit with 3 unless the verdict is ship
    #[arg(long)]
    pub check: bool,
}

#[derive(clap::Args)]
pub struct Following {
    /// Exit with 3 if a [[goal]] is unmet; a search is judged on its test rows
    #[arg(long)]
    pub check: bool,
    /// With a server: return at once, and leave the run going
    #[arg(long, conflicts_with = "check")]
    pub detach: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Format {
    /// The user message's template alone, without worked examples; or a fusion's answer
    Prompt,
    /// Exactly the messages that were measured, as JSON, with the placeholders left in
    Messages,
    /// The whole version as JSON: messages, response schema, judgment and parent
    Version,
    /// Each row's inputs, reply and grade
    Csv,
    /// The same, a JSON object a line
    Jsonl,
    /// A search's rounds with their findings, a JSON object a line
    Rounds,
    /// A search's hash-chained log, a JSON object a line
    Log,
    /// Every paid call of the run's tree, with its tokens and cost, a JSON object a line
    Calls,
    /// A fusion's manifest, prompts, responses and tool logs, a JSON object a line
    Artifacts,
}

#[derive(clap::Args)]
pub struct Listening {
    /// The address of the gRPC control plane
    #[arg(long, env = "LATHE_LISTEN", default_value = "127.0.0.1:7600", value_name = "ADDRESS")]
    pub listen: SocketAddr,
    /// The address of the pages, /metrics, /healthz and /readyz [default: the port after --listen's, if it is free]
    #[arg(long, env = "LATHE_HTTP", value_name = "ADDRESS")]
    pub http: Option<SocketAddr>,
    /// Listen beyond loopback with no tokens, although whoever can connect can then do anything
    #[arg(long, env = "LATHE_TRUST_NETWORK", value_parser = clap::builder::FalseyValueParser::new())]
    pub trust_network: bool,
}

#[derive(clap::Args)]
pub struct Draining {
    /// On SIGTERM, how long calls in flight may take before they are handed back
    #[arg(long, env = "LATHE_DRAIN_SECONDS", default_value_t = 25, value_name = "N")]
    pub drain_seconds: u32,
}

#[derive(clap::Args)]
pub struct Serve {
    #[command(flatten)]
    pub listening: Listening,
    #[command(flatten)]
    pub draining: Draining,
    #[command(flatten)]
    pub guard: crate::roles::Guard,
}

#[derive(clap::Args)]
pub struct Coordinator {
    /// PostgreSQL, as postgres://USER:PASSWORD@HOST/DATABASE
    #[arg(long, env = "LATHE_DATABASE_URL", hide_env_values = true, value_name = "URL")]
    pub database_url: String,
    /// RabbitMQ, as amqp://USER:PASSWORD@HOST/VHOST
    #[arg(long, env = "LATHE_AMQP_URL", hide_env_values = true, value_name = "URL")]
    pub amqp_url: String,
    #[command(flatten)]
    pub listening: Listening,
    #[command(flatten)]
    pub guard: crate::roles::Guard,
}

#[derive(clap::Args)]
pub struct Worker {
    /// RabbitMQ, as amqp://USER:PASSWORD@HOST/VHOST
    #[arg(long, env = "LATHE_AMQP_URL", hide_env_values = true, value_name = "URL")]
    pub amqp_url: String,
    /// Redis, as redis://HOST
    #[arg(long, env = "LATHE_REDIS_URL", hide_env_values = true, value_name = "URL")]
    pub redis_url: String,
    /// The kinds of task to serve, with commas between
    #[arg(
        long,
        env = "LATHE_TASK_KINDS",
        value_delimiter = ',',
        value_name = "KINDS",
        default_value = "analyze,generate,experiment"
    )]
    pub task_kinds: Vec<TaskKind>,
    /// The address of /metrics, /healthz and /readyz [default: a free port on loopback]
    #[arg(long, env = "LATHE_HTTP", value_name = "ADDRESS")]
    pub http: Option<SocketAddr>,
    #[command(flatten)]
    pub draining: Draining,
}
