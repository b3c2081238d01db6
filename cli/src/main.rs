//! `lathe`: the command line, and the wiring of every mode.

mod args;
mod backend;
mod commands;
#[cfg(test)]
mod compatibility;
mod data_folder;
mod display;
mod drivers;
mod embedded;
mod env_file;
mod failure;
mod follow;
mod global;
mod help;
#[cfg(test)]
mod manual;
mod mcp;
mod report_file;
mod roles;
mod signals;
mod telemetry;
mod trust;

use lathe_domain::run::Kind;
use lathe_proto::v1;

use crate::{
    args::{Args, Command},
    failure::{Exit, Failure, Result},
};

/// Most of a call's own cost is small allocations, freed on another thread.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// As much as the main thread has. A call to a coordinator in this process runs on its caller's
/// stack, and in a debug build the two together take more than a thread's usual 2 MiB.
const STACK_BYTES: usize = 8 << 20;

fn main() -> std::io::Result<()> {
    let mut runtime = tokio::runtime::Builder::new_multi_thread();
    runtime.enable_all().thread_stack_size(STACK_BYTES).build()?.block_on(run())
}

async fn run() -> ! {
    let Args { global, command } = Args::read();
    display::log::use_events(global.events);
    lathe_llm::allow_many_connections();
    let exporter = telemetry::init(&global, command.role())
        .unwrap_or_else(|it| std::process::exit(report(it) as i32));
    let exit = dispatch(&global, command).await.unwrap_or_else(report);
    lathe_llm::process::kill_all();
    exporter.iter().for_each(|it| it.finish());
    // Not by returning, which would wait for a thread that may be blocked on reading a file.
    std::process::exit(exit as i32);
}

async fn dispatch(global: &global::Global, command: Command) -> Result<Exit> {
    use commands::{control, diff, export, fuse, init, inspect, plan, start};
    match command {
        Command::Init(args) => init::init(global, &args),
        Command::Plan(args) => plan::plan(global, &args).await,
        Command::Run(args) => start::start(global, Kind::Optimization, &args).await,
        Command::Eval(args) => start::start(global, Kind::Experiment, &args).await,
        Command::Apply(args) => commands::apply::apply(global, args).await,
        Command::Fuse(args) => fuse::fuse(global, args).await,
        Command::Compare(args) => start::start(global, Kind::Comparison, &args).await,
        Command::Verify { id, head } => commands::verify::verify(global, id, head).await,
        Command::List { limit } => inspect::list(global, limit).await,
        Command::Show { id, by: None } => inspect::show(global, id).await,
        Command::Show { id, by: Some(by) } => inspect::split(global, id, by).await,
        Command::Watch { id, check } => inspect::watch(global, id, check).await,
        Command::Stop { id } => control::stop(global, id).await,
        Command::Resume { id, max_cost, max_calls, following } => {
            control::resume(global, id, v1::Budget { max_cost, max_calls }, &following).await
        }
        Command::Cancel { id } => control::cancel(global, id).await,
        Command::Diff(args) => diff::diff(global, &args).await,
        Command::Ci(args) => commands::ci::ci(global, &args).await,
        Command::Export(args) => export::export(global, args).await,
        Command::Operate(command) => commands::operate::operate(global, command).await,
        Command::Report(args) => commands::report::report(global, args).await,
        Command::Ui(args) => roles::ui::ui(global, &args).await,
        Command::Mcp(args) => mcp::mcp(global, &args).await,
        Command::Serve(args) => roles::serve(global, &args).await,
        Command::Coordinator(args) => roles::coordinator(global, &args).await,
        Command::Worker(args) => roles::worker(global, &args).await,
        Command::Gateway(args) => roles::gateway(global, &args).await,
        Command::Completions { shell } => help::completions(shell),
        Command::Man { folder } => help::man(global, &folder),
    }
}

fn report(failure: Failure) -> Exit {
    if !failure.message.is_empty() {
        display::log::error(&failure.message);
    }
    failure.exit
}
