//! The gateway: it serves routes to OpenAI's clients. It has the routes in memory and logs behind
//! the reply, so no request waits for a coordinator, and it holds no database credentials.

mod chat;
mod feedback;
mod lane;
mod log;
mod routes;
mod spending;
mod wire;

use std::{sync::Arc, time::Duration};

use axum::{
    Router,
    routing::{get, post},
};
use lathe_llm::{
    Client, Keys,
    limiter::{Limiter, RedisLimiter},
};
use lathe_proto::{caller::Caller, transport::Transport};
use tokio_util::task::TaskTracker;

use crate::{log::Log, routes::Routes};

#[derive(Clone)]
pub struct Gateway(Arc<Shared>);

struct Shared {
    routes: Routes,
    log: Log,
    /// The requests under way, which may outlast their replies. It is closed for a drain.
    requests: TaskTracker,
}

/// Where limits and daily caps are counted.
pub enum Counting {
    Alone(Arc<dyn Limiter>),
    Shared(Arc<RedisLimiter>),
}

impl Gateway {
    /// With `requires_tokens` it admits nobody if its coordinators turn out to have none.
    pub fn new(
        transport: &Transport,
        counting: Counting,
        keys: Keys,
        requires_tokens: bool,
    ) -> Self {
        let coordinator = Caller::new(transport, "a coordinator", Duration::MAX);
        let (limiter, redis) = match counting {
            Counting::Alone(limiter) => (limiter, None),
            Counting::Shared(redis) => (redis.clone() as Arc<dyn Limiter>, Some(redis)),
        };
        let routes =
            Routes::new(coordinator.clone(), Client::new(limiter, keys), redis, requires_tokens);
        Self(Arc::new(Shared { routes, log: Log::new(coordinator), requests: TaskTracker::new() }))
    }

    pub fn router(&self) -> Router {
        Router::new()
            .route("/v1/chat/completions", post(chat::complete))
            .route("/v1/feedback", post(feedback::take))
            .route("/v1/models", get(chat::models))
            .route("/v1/{*other}", axum::routing::any(async || wire::Refusal::no_such_path()))
            .method_not_allowed_fallback(async || wire::Refusal::no_such_path())
            .with_state(self.0.clone())
    }

    /// Follows the routes and writes the log. It never returns.
    pub async fn run(&self) {
        tokio::join!(self.0.routes.follow(), self.0.routes.share_spending(), self.0.log.write());
    }

    /// Once it has had the routes, it is ready with or without a coordinator.
    pub fn check(&self) -> Result<(), String> {
        self.0
            .routes
            .are_known()
            .then_some(())
            .ok_or_else(|| "it has yet to get the routes from a coordinator".into())
    }

    /// Refuses new requests, and waits so long for those under way and for the log. [`Self::run`]
    /// must go on meanwhile.
    pub async fn drain(&self, patience: Duration) {
        self.0.requests.close();
        let drained = async {
            self.0.requests.wait().await;
            self.0.log.written().await;
        };
        if tokio::time::timeout(patience, drained).await.is_err() {
            self.0.log.give_up(self.0.requests.len());
        }
    }
}
