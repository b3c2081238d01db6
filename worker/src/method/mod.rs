//! The step that runs an external optimiser: start its command, and serve it until it ends.

mod relay;

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use axum::http::StatusCode;
use lathe_domain::{
    model::call::Request,
    run::{Cause, Reason},
};
use lathe_llm::process;
use lathe_proto::v1::method_service_server::MethodServiceServer;
use lathe_workflows::job::method::Launch;
use tokio_util::sync::CancellationToken;
use tonic::{Code, service::Routes};

use self::relay::Relay;
use crate::{
    attempt::{Answered, Attempt, StepError},
    proxy::{Proxy, Refusal},
};

/// All that a command gets of the worker's environment, where the keys are.
const INHERITED: [&str; 7] = ["PATH", "HOME", "USER", "LANG", "LC_ALL", "TMPDIR", "TZ"];

pub async fn run(attempt: &Attempt<'_>, launch: &Launch) -> Result<(), StepError> {
    let failed = |cause: String| Cause::new(Reason::MethodFailed, cause);
    let unserved = |error| failed(format!("cannot listen on loopback for its command: {error}"));
    let (proxy, under_way) = (Proxy::new(&attempt.model, false), &Arc::new(AtomicUsize::new(0)));
    let relay = Relay {
        coordinator: attempt.shared.coordinator.clone(),
        lease: attempt.lease,
        proxy: proxy.clone(),
        chats_under_way: under_way.clone(),
    };
    let (mut caller, ended) = (proxy.admit(), CancellationToken::new());
    let _end_on_drop = ended.drop_guard_ref();
    let routes = Routes::new(MethodServiceServer::new(relay));
    let address = proxy.listen(routes, ended.clone()).await.map_err(unserved)?;

    let invocation = &launch.invocation;
    let mut command = process::command(&invocation.command, invocation.directory.as_deref());
    let inherited = INHERITED.iter().filter_map(|name| Some((name, std::env::var_os(name)?)));
    command.env_clear().envs(inherited).envs(&invocation.env);
    command
        .env("LATHE_METHOD_ADDRESS", address.to_string())
        .env("LATHE_METHOD_TOKEN", &caller.token);

    let program = async {
        let deadline = Duration::from_secs(invocation.timeout_seconds.into());
        let exit = attempt.hold.permission.during(process::run(command, &[], deadline)).await;
        // Nobody is left to hear the chats that have yet to be sent.
        attempt.hold.permission.revoke();
        ended.cancel();
        exit
    };
    let chats = caller.serve(&launch.method, &ended, |key, request| {
        under_way.fetch_add(1, SeqCst);
        Box::pin(async move {
            let reply = chat(attempt, key, &request).await;
            under_way.fetch_sub(1, SeqCst);
            reply
        })
    });
    // Calls in flight are seen through however the command ends, since they are paid for.
    let (exit, ()) = tokio::join!(program, chats);
    match exit.ok_or(StepError::Released)? {
        Ok(_) => Ok(()),
        Err(process::Error::Deadline) => {
            let seconds = invocation.timeout_seconds;
            Err(failed(format!("its command was killed after {seconds} s, its timeout_seconds"))
                .into())
        }
        Err(error) => Err(failed(format!("its command failed: {error}")).into()),
    }
}

async fn chat(attempt: &Attempt<'_>, key: String, request: &Request) -> Result<Answered, Refusal> {
    let counted =
        attempt.shared.coordinator.count_chat(attempt.lease, attempt.name(&key, request).id).await;
    counted.map_err(|status| match status.code() {
        Code::ResourceExhausted => Refusal(StatusCode::TOO_MANY_REQUESTS, status.message().into()),
        _ => Refusal(StatusCode::CONFLICT, status.message().into()),
    })?;
    attempt.ask(key, request).await.map_err(|error| match error {
        StepError::Failed(cause) => Refusal(StatusCode::BAD_GATEWAY, cause.message),
        StepError::Released | StepError::Adapted(_) | StepError::Coordinator(_) => {
            // The command ends here, and the task is handed back.
            attempt.hold.permission.revoke();
            Refusal::stopped()
        }
    })
}
