//! What a worker takes for its coordinator. It carries each request to any that is up, and loses,
//! duplicates and delays messages on the way.

use std::{future::poll_fn, pin::pin};

use futures::{StreamExt, future::BoxFuture, stream::BoxStream};
use lathe_coordinator::WorkerApi;
use lathe_domain::Timestamp;
use lathe_proto::{
    error::is_transient,
    transport::Transport,
    v1::{
        self,
        work_service_server::{WorkService, WorkServiceServer},
    },
};
use tokio::{task::JoinHandle, time::sleep};
use tonic::{Request, Response, Status, service::Routes};

use crate::{
    journal::{Promise, millis},
    storm::Fault,
    world::{Name, Server, Shared, audit::Presented},
};

type Reply<T> = Result<Response<T>, Status>;
type Handler<I, O> = for<'a> fn(&'a WorkerApi, Request<I>) -> BoxFuture<'a, Reply<O>>;

pub struct Network {
    world: Shared,
    worker: Name,
}

/// A request on its way.
struct Message<I, O> {
    method: &'static str,
    presented: Presented,
    request: I,
    handler: Handler<I, O>,
}

fn broken() -> Status {
    Status::unavailable("the connection broke")
}

impl Network {
    pub fn transport(world: &Shared, worker: Name) -> Transport {
        let network = Self { world: world.clone(), worker };
        Transport::in_process(Routes::new(WorkServiceServer::new(network)))
    }

    async fn carry<I: Clone + Send + 'static, O: Send + 'static>(
        &self,
        method: &'static str,
        presented: Presented,
        request: Request<I>,
        handler: Handler<I, O>,
    ) -> Reply<O> {
        let (server, request) = (self.reach()?, request.into_inner());
        let message =
            || Message { method, presented: presented.clone(), request: request.clone(), handler };
        if self.strikes(Fault::LostRequest, method).is_some() {
            return Err(broken());
        }
        // As when a caller gives up on a connection and asks again, and its first try still arrives.
        if let Some(delay) = self.strikes(Fault::DuplicatedRequest, method) {
            self.deliver(&server, message(), delay);
        }
        let delay = self.strikes(Fault::LateRequest, method).unwrap_or(0);
        let handled = self.deliver(&server, message(), delay);
        let handled = server.crashed.run_until_cancelled(handled).await;
        let reply = handled.and_then(Result::ok).ok_or_else(broken)?;

        if let Some(delay) = self.strikes(Fault::LateResponse, method) {
            self.world.get().expect_message(delay);
            sleep(millis(delay)).await;
        }
        let is_cut_off = self.world.get().is_cut_off(self.worker);
        if is_cut_off || self.strikes(Fault::LostResponse, method).is_some() {
            return Err(broken());
        }
        reply
    }

    fn reach(&self) -> Result<Server, Status> {
        let mut world = self.world.get();
        world.server().filter(|_| !world.is_cut_off(self.worker)).ok_or_else(broken)
    }

    /// If so, with a delay.
    fn strikes(&self, fault: Fault, method: &str) -> Option<Timestamp> {
        let mut world = self.world.get();
        world.strikes(fault, format_args!("{}'s {method}", self.worker)).then(|| world.spell())
    }

    /// The handler runs on the coordinator's runtime, so it dies with that and outlives the worker.
    fn deliver<I: Send + 'static, O: Send + 'static>(
        &self,
        server: &Server,
        Message { method, presented, request, handler }: Message<I, O>,
        delay: Timestamp,
    ) -> JoinHandle<Reply<O>> {
        let (shared, worker) = (self.world.clone(), self.worker);
        let (name, coordinator) = (server.name, server.coordinator.worker_api());
        shared.get().expect_message(delay);
        server.runtime.spawn(async move {
            if delay > 0 {
                sleep(millis(delay)).await;
            }
            shared.get().journal.note(format_args!("{name} gets {worker}'s {method}{presented}"));
            // Nothing else runs during a poll, so whatever changes in one is this request's doing.
            let mut handling = pin!(handler(&coordinator, Request::new(request)));
            let reply = poll_fn(|cx| {
                let before = shared.get().leases.look_up(&presented);
                let poll = handling.as_mut().poll(cx);
                presented.check(&mut shared.get(), worker, before);
                poll
            });
            reply.await.inspect_err(|status| {
                let refusal = format_args!("{method} was refused: {}", status.message());
                shared.get().journal.require(is_transient(status), Promise::Sound, refusal);
            })
        })
    }
}

#[tonic::async_trait]
impl WorkService for Network {
    async fn claim(&self, it: Request<v1::ClaimRequest>) -> Reply<v1::ClaimResponse> {
        let presented = Presented::claim(&it.get_ref().lease, &it.get_ref().holder);
        self.carry("claim", presented, it, |to, it| to.claim(it)).await
    }

    async fn heartbeat(&self, it: Request<v1::HeartbeatRequest>) -> Reply<v1::HeartbeatResponse> {
        let presented = Presented::of(&it.get_ref().leases);
        self.carry("heartbeat", presented, it, |to, it| to.heartbeat(it)).await
    }

    async fn halt(&self, it: Request<v1::HaltRequest>) -> Reply<v1::HaltResponse> {
        self.carry("halt", Presented::of(&it.get_ref().lease), it, |to, it| to.halt(it)).await
    }

    async fn scan(&self, it: Request<v1::ScanRequest>) -> Reply<v1::ScanResponse> {
        self.carry("scan", Presented::of(&it.get_ref().lease), it, |to, it| to.scan(it)).await
    }

    async fn linger(&self, it: Request<v1::LingerRequest>) -> Reply<v1::LingerResponse> {
        self.carry("linger", Presented::of(&it.get_ref().lease), it, |to, it| to.linger(it)).await
    }

    async fn finish(&self, it: Request<v1::FinishRequest>) -> Reply<v1::FinishResponse> {
        self.carry("finish", Presented::finish(it.get_ref()), it, |to, it| to.finish(it)).await
    }

    async fn count_chat(&self, it: Request<v1::CountChatRequest>) -> Reply<v1::CountChatResponse> {
        let presented = Presented::of(&it.get_ref().lease);
        self.carry("count of a chat", presented, it, |to, it| to.count_chat(it)).await
    }

    async fn recall(&self, it: Request<v1::RecallRequest>) -> Reply<v1::RecallResponse> {
        self.carry("recall", Presented::default(), it, |to, it| to.recall(it)).await
    }

    async fn report(&self, it: Request<v1::ReportRequest>) -> Reply<v1::ReportResponse> {
        self.carry("report", Presented::default(), it, |to, it| to.report(it)).await
    }

    async fn settle(&self, it: Request<v1::SettleRequest>) -> Reply<v1::SettleResponse> {
        self.carry("proposal", Presented::default(), it, |to, it| to.settle(it)).await
    }

    async fn keep(&self, it: Request<v1::KeepRequest>) -> Reply<v1::KeepResponse> {
        self.carry("artifact", Presented::default(), it, |to, it| to.keep(it)).await
    }

    async fn fetch_pool(&self, it: Request<v1::FetchPoolRequest>) -> Reply<v1::FetchPoolResponse> {
        self.carry("fetch", Presented::default(), it, |to, it| to.fetch_pool(it)).await
    }

    async fn fetch_image(
        &self,
        it: Request<v1::FetchImageRequest>,
    ) -> Reply<v1::FetchImageResponse> {
        self.carry("fetch", Presented::default(), it, |to, it| to.fetch_image(it)).await
    }

    type ListenStream = BoxStream<'static, Result<v1::ListenResponse, Status>>;

    async fn listen(&self, request: Request<v1::ListenRequest>) -> Reply<Self::ListenStream> {
        let (server, world, worker) = (self.reach()?, self.world.clone(), self.worker);
        let orders = server.coordinator.worker_api().listen(request).await?.into_inner();
        let orders =
            orders.take_while(move |_| std::future::ready(!world.get().is_cut_off(worker)));
        Ok(Response::new(orders.take_until(server.crashed.cancelled_owned()).boxed()))
    }
}
