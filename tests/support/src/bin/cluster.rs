//! `make cluster`: throw-away services, a coordinator and two workers, all on loopback.
//!
//! Usage: `cluster LATHE [COMMAND...]`. It runs until Ctrl-C or, given a command, for as long as
//! that does, with `LATHE_SERVER` set. The workers see this process's variables, keys included.

use std::{env, io, process::ExitCode};

use lathe_tests::services::{Postgres, RabbitMq, Redis, free_port};
use tokio::{
    process::{Child, Command},
    signal::unix::{SignalKind, signal},
};

#[tokio::main]
async fn main() -> io::Result<ExitCode> {
    let mut arguments = env::args().skip(1);
    let lathe = arguments.next().ok_or(io::Error::other("usage: cluster LATHE [COMMAND...]"))?;
    eprintln!("Starting PostgreSQL, Redis and RabbitMQ");
    let (postgres, redis, rabbitmq) =
        tokio::join!(Postgres::start(), Redis::start(), RabbitMq::start());
    let (mut interrupt, mut terminate) =
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);

    let listen = env::var("LATHE_LISTEN").unwrap_or("127.0.0.1:7600".into());
    // The workers must be told the port.
    let listen =
        listen.strip_suffix(":0").map_or(listen.clone(), |host| format!("{host}:{}", free_port()));
    let server = format!("http://{listen}");
    let start = |role: &str, variable: &str, url: String| {
        let mut node = Command::new(&lathe);
        node.arg(role).env("LATHE_SERVER", &server).env("LATHE_AMQP_URL", rabbitmq.url());
        node.env("LATHE_LISTEN", &listen);
        // In a group of its own, so that Ctrl-C reaches only the command, which needs it to stop.
        node.env(variable, url).env_remove("LATHE_HTTP").process_group(0).kill_on_drop(true).spawn()
    };
    let mut coordinator = start("coordinator", "LATHE_DATABASE_URL", postgres.url())?;
    let worker = || start("worker", "LATHE_REDIS_URL", redis.url());
    let mut workers = [worker()?, worker()?];

    let mut command = match arguments.next() {
        Some(program) => {
            Some(Command::new(program).args(arguments).env("LATHE_SERVER", &server).spawn()?)
        }
        None => None,
    };
    let has_command = command.is_some();
    if !has_command {
        eprintln!(
            "In another terminal:  export LATHE_SERVER={server}\nCtrl-C ends the cluster, and deletes its data."
        );
    }
    let code = tokio::select! {
        status = wait(command.as_mut()) => status?,
        _ = coordinator.wait() => 1,
        _ = interrupt.recv(), if !has_command => 0,
        _ = terminate.recv() => 0,
    };
    for node in workers.iter_mut().chain([&mut coordinator]) {
        node.kill().await.ok();
    }
    Ok(code.into())
}

async fn wait(command: Option<&mut Child>) -> io::Result<u8> {
    match command {
        Some(command) => Ok(command.wait().await?.code().map_or(1, |code| code as u8)),
        None => std::future::pending().await,
    }
}
