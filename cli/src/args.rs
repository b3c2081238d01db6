//! The commands. Each one's own options stand beside its code.

use std::path::PathBuf;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::{
    commands::{
        apply, ci, diff, export, fuse, init, operate, plan, report,
        start::{self, Following},
    },
    global::Global,
    roles::{self, ui},
};

/// Improve a prompt against a labelled dataset, and prove the gain on rows the search never saw.
#[derive(Parser)]
#[command(
    name = "lathe",
    version,
    after_help = "\
To begin, `lathe init DATA` writes a job file, `lathe plan` forecasts its cost, and `lathe run` \
improves its prompt.

Exit status: 0 done; 1 failed or cancelled; 2 bad input, nothing spent; 3 a goal is unmet or a \
diff does not ship, with --check, or `ci` finds a regression; 4 stopped and resumable; \
130 interrupted and resumable."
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
        let is_rare =
            |id: &str| matches!(id, "ca_file" | "allow_plaintext" | "lease_seconds" | "events");
        let rare = root.get_arguments().filter(|it| is_rare(it.get_id().as_str()));
        let hidden: Vec<_> = rare.map(|it| it.clone().hide(true)).collect();
        let root = root.mut_subcommands(|command| match command.get_name() {
            "serve" | "coordinator" | "worker" | "gateway" => command,
            _ => command.args(&hidden),
        });
        Self::from_arg_matches(&root.get_matches()).unwrap_or_else(|error| error.exit())
    }
}

#[derive(Subcommand)]
pub enum Command {
    /// Write a commented job file from a dataset's columns
    Init(init::Args),
    /// Check a job, and forecast its calls, tokens, cost and time, calling no model
    Plan(plan::Args),
    /// Improve the job's prompt; the same job again goes on where it left off
    Run(start::Args),
    /// Measure the job's prompt once, over the whole dataset
    Eval(start::Args),
    /// Run each [[method]] of the job on equal terms, and rank them on one test
    Compare(start::Args),
    /// Answer every row of a file with a version, and write the rows out with their answers
    Apply(apply::Args),
    /// Have three models answer or review, and merge their drafts
    Fuse(fuse::Args),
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
        /// Show its score for each value of this column. A search's is its result's, on test
        #[arg(long, value_name = "COLUMN")]
        by: Option<String>,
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
    Diff(diff::Args),
    /// Measure the job against a git revision's, print the diff, and fail only on a regression
    Ci(ci::Args),
    /// Print a run's best prompt, its result on each row, or its records
    Export(export::Args),
    /// Check that a search's log, or each of a comparison's, is as it was written
    Verify {
        /// The run's id, or enough of its start to tell it apart
        id: String,
        /// The hash that the log must end at [default: the run's log_head]
        #[arg(long, value_name = "HASH")]
        head: Option<String>,
    },
    /// Write a run as one HTML file that works offline
    Report(report::Args),
    /// Serve pages that start, follow and control the data folder's runs
    Ui(ui::Args),
    /// Serve these commands to a coding agent, as MCP tools on standard input and output
    Mcp(roles::args::Draining),
    #[command(flatten)]
    Operate(operate::Command),
    /// Run a coordinator, a worker and a gateway in one process, on the data folder
    Serve(roles::args::Serve),
    /// Run a cluster's coordinator
    Coordinator(roles::args::Coordinator),
    /// Run a cluster's worker, for the coordinators in --server
    Worker(roles::args::Worker),
    /// Run a cluster's gateway, which serves the routes of the coordinators in --server
    Gateway(roles::args::Gateway),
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

impl Command {
    /// The name of a long-lived process.
    pub fn role(&self) -> Option<&'static str> {
        match self {
            Self::Serve(_) => Some("serve"),
            Self::Coordinator(_) => Some("coordinator"),
            Self::Worker(_) => Some("worker"),
            Self::Gateway(_) => Some("gateway"),
            _ => None,
        }
    }
}
