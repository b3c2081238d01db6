//! What an external optimiser may ask, by way of the worker that runs it. A request is checked
//! under its tree's lock, and then goes to the search's workflow as an event.

mod begin;
mod entries;
mod evaluate;

use lathe_domain::{
    id::{CallId, Lease, RunId},
    invalid::Invalid,
    run::State,
};
use lathe_proto::{
    error::ErrorReason,
    method::lease_of,
    v1::{self, method_service_server::MethodService},
};
use lathe_workflows::workflow::{Event, External, Workflow, external::MethodRequest};
use tonic::{Request, Response};

use crate::{
    api::{WorkerApi, respond::Reply},
    engine::{Engine, transition::Transition},
    error::{Error, Result},
};

/// With it, a message stays within what gRPC clients accept.
const MAX_STATE_BYTES: usize = 3 << 20;

/// A search, locked for one request of its program.
struct LockedSearch {
    transition: Transition,
    run: RunId,
    search: External,
}

fn out_of_turn(message: &str) -> Error {
    ErrorReason::OutOfTurn.status(message).into()
}

impl LockedSearch {
    async fn open(engine: &Engine, lease: Lease) -> Result<Self> {
        let ended = || out_of_turn("the search has been stopped, or has gone to another worker");
        let held = Transition::of_lease(engine, lease).await?;
        let (mut transition, task) = held.ok_or_else(ended)?;
        match transition.tx.machine(task.run).await?.workflow {
            Workflow::External(search)
                if transition.tx.run(task.run).await?.state == State::Running =>
            {
                Ok(Self { transition, run: task.run, search: *search })
            }
            _ => Err(ended()),
        }
    }

    /// The search's identity, which is known once its program has begun.
    fn identity(&self) -> Result<uuid::Uuid> {
        let optimizer = self.search.optimizer.as_ref();
        Ok(self.search.identity(optimizer.ok_or_else(|| out_of_turn("call Begin first"))?))
    }

    async fn grant(mut self, engine: &Engine, request: MethodRequest) -> Result<()> {
        self.transition.tell(self.run, Event::Requested(request.into()));
        self.transition.commit(engine).await
    }
}

impl WorkerApi {
    async fn lock_search<I>(&self, request: Request<I>) -> Result<(LockedSearch, I)> {
        let locked = LockedSearch::open(&self.engine, lease_of(&request)?).await?;
        locked.identity()?;
        Ok((locked, request.into_inner()))
    }

    /// Counts a request to the model proxy, unless it has been counted before.
    pub async fn debit_chat(&self, lease: Lease, call: CallId) -> Result<()> {
        let mut locked = LockedSearch::open(&self.engine, lease).await?;
        locked.identity()?;
        let limit = locked.search.launch.invocation.max_requests;
        if locked.transition.tx.logged(locked.run, &call.to_string()).await?.is_some() {
            Ok(())
        } else if locked.search.used.requests >= limit {
            let message = format!("the method has made all {limit} of its max_requests");
            Err(ErrorReason::QuotaSpent.status(message).into())
        } else {
            locked.grant(&self.engine, MethodRequest::Chat(call)).await
        }
    }
}

#[tonic::async_trait]
impl MethodService for WorkerApi {
    async fn begin(&self, request: Request<v1::BeginRequest>) -> Reply<v1::BeginResponse> {
        let locked = LockedSearch::open(&self.engine, lease_of(&request)?).await?;
        Ok(Response::new(locked.begin(&self.engine, request.into_inner()).await?))
    }

    async fn get_rows(&self, request: Request<v1::GetRowsRequest>) -> Reply<v1::GetRowsResponse> {
        let (mut locked, request) = self.lock_search(request).await?;
        Ok(Response::new(locked.training_rows(&request.rows).await?))
    }

    async fn evaluate(&self, request: Request<v1::EvaluateRequest>) -> Reply<v1::EvaluateResponse> {
        let (metadata, extensions, message) = request.into_parts();
        loop {
            let request =
                Request::from_parts(metadata.clone(), extensions.clone(), message.clone());
            let (locked, request) = self.lock_search(request).await?;
            if let Some(response) = locked.evaluate(&self.engine, request).await? {
                return Ok(Response::new(response));
            }
        }
    }

    async fn save_state(
        &self,
        request: Request<v1::SaveStateRequest>,
    ) -> Reply<v1::SaveStateResponse> {
        let (locked, request) = self.lock_search(request).await?;
        locked.save(&request.state).await?;
        Ok(Response::new(v1::SaveStateResponse {}))
    }

    async fn choose(&self, request: Request<v1::ChooseRequest>) -> Reply<v1::ChooseResponse> {
        let (mut locked, v1::ChooseRequest { candidate, spent_elsewhere }) =
            self.lock_search(request).await?;
        if locked.search.is_evaluating() {
            return Err(out_of_turn("an evaluation is under way; wait for its answer first").into());
        }
        let version = locked.candidate(candidate).await?;
        let response = v1::ChooseResponse { version: version.id.to_string() };
        locked.grant(&self.engine, MethodRequest::Choose { version, spent_elsewhere }).await?;
        Ok(Response::new(response))
    }
}

impl LockedSearch {
    async fn save(mut self, state: &[u8]) -> Result<()> {
        if state.len() > MAX_STATE_BYTES {
            return Err(Invalid::new("state", "keep it to 3 MiB").into());
        }
        let identity = self.identity()?;
        self.transition.tx.save_checkpoint(self.run, identity, state).await?;
        Ok(self.transition.tx.commit().await?)
    }
}
