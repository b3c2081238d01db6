//! The step that runs an external optimiser: start its command, and serve it until it ends.

mod gateway;
mod proxy;

use std::{
    collections::HashMap,
    net::Ipv4Addr,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use axum::http::StatusCode;
use futures::{StreamExt, stream};
use lathe_domain::{
    model::call::Request,
    run::{Cause, Reason},
};
use lathe_llm::process;
use lathe_workflows::job::method::Launch;
use tokio::{net::TcpListener, sync::mpsc};
use tokio_util::sync::CancellationToken;
use tonic::{
    Code,
    transport::{Server, server::TcpIncoming},
};
use uuid::Uuid;

use self::{
    gateway::Gateway,
    proxy::{Chat, Refusal},
};
use crate::attempt::{Answered, Attempt, StepError};

/// All that a command gets of the worker's environment, where the keys are.
const INHERITED: [&str; 7] = ["PATH", "HOME", "USER", "LANG", "LC_ALL", "TMPDIR", "TZ"];

pub async fn run(attempt: &Attempt<'_>, launch: &Launch) -> Result<(), StepError> {
    let failed = |cause: String| Cause::new(Reason::MethodFailed, cause);
    let unserved = |error| failed(format!("cannot listen on loopback for its command: {error}"));
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.map_err(unserved)?;
    let (address, token) = (listener.local_addr().map_err(unserved)?, Uuid::new_v4().to_string());

    let invocation = &launch.invocation;
    let mut command = process::command(&invocation.command, invocation.directory.as_deref());
    let inherited = INHERITED.iter().filter_map(|name| Some((name, std::env::var_os(name)?)));
    command.env_clear().envs(inherited).envs(&invocation.env);
    command.env("LATHE_METHOD_ADDRESS", address.to_string()).env("LATHE_METHOD_TOKEN", &token);

    let ((chats, inbox), under_way) = (mpsc::unbounded_channel(), Arc::default());
    let gateway = Gateway {
        coordinator: attempt.shared.coordinator.clone(),
        lease: attempt.lease,
        token,
        model: attempt.model.clone(),
        chats,
        chats_under_way: Arc::clone(&under_way),
    };
    let ended = CancellationToken::new();
    let _end_on_drop = ended.drop_guard_ref();
    let server = Server::builder().accept_http1(true).add_routes(gateway.routes());
    let incoming = TcpIncoming::from(listener).with_nodelay(Some(true));
    tokio::spawn(server.serve_with_incoming_shutdown(incoming, ended.clone().cancelled_owned()));

    let program = async {
        let deadline = Duration::from_secs(invocation.timeout_seconds.into());
        let exit = attempt.hold.permission.during(process::run(command, &[], deadline)).await;
        // Nobody is left to hear the chats that have yet to be sent.
        attempt.hold.permission.revoke();
        ended.cancel();
        exit
    };
    // Calls in flight are seen through however the command ends, since they are paid for.
    let (exit, ()) = tokio::join!(program, serve_chats(attempt, launch, inbox, &under_way, &ended));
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

async fn serve_chats(
    attempt: &Attempt<'_>,
    launch: &Launch,
    mut inbox: mpsc::UnboundedReceiver<Chat>,
    under_way: &AtomicUsize,
    ended: &CancellationToken,
) {
    // The same request again is another call, and a command that starts again replays both.
    let mut sent = HashMap::<_, u32>::new();
    let chats = stream::poll_fn(|cx| inbox.poll_recv(cx)).take_until(ended.cancelled());
    let serve = |(request, answer): Chat| {
        let times = sent.entry(request.fingerprint(&attempt.model)).or_default();
        *times += 1;
        let key = format!("{}/chat/{times}", launch.method);
        under_way.fetch_add(1, SeqCst);
        async move {
            let reply = chat(attempt, key, &request).await;
            under_way.fetch_sub(1, SeqCst);
            let _ = answer.send(reply);
        }
    };
    chats.for_each_concurrent(None, serve).await;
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
