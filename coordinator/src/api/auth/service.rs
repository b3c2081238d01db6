//! The one way in to a service. A request is judged before a byte of its body is read.

use std::{
    convert::Infallible,
    task::{Context, Poll},
};

use futures::future::BoxFuture;
use http::{HeaderMap, Request, Response, header::AUTHORIZATION};
use lathe_domain::access::Principal;
use lathe_proto::transport::PROJECT_HEADER;
use tonic::{Status, body::Body, server::NamedService};
use tower::{Service, ServiceExt};

use super::rights;
use crate::{
    api::{Coordinator, ProjectApi},
    error::{Error, Result},
};

#[derive(Clone)]
pub struct AuthService<S> {
    pub coordinator: Coordinator,
    /// Who calls, if that is known without a token.
    pub caller: Option<Principal>,
    /// Makes the service anew for each request, on an API that serves only its caller.
    pub service: fn(ProjectApi) -> S,
}

impl<S> AuthService<S> {
    async fn admit(self, path: &str, headers: &HeaderMap) -> Result<S, Status> {
        let caller = match self.caller {
            Some(caller) => caller,
            None => self.coordinator.authenticate(bearer(headers)).await?,
        };
        let right = rights::of(path).ok_or(Error::UnknownMethod)?;
        let project = headers.get(PROJECT_HEADER).map(|it| String::from_utf8_lossy(it.as_bytes()));
        let api = self.coordinator.serving(caller, right)?;
        Ok((self.service)(api.named(&project.unwrap_or_default()).await?))
    }
}

fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then_some(token.trim())
}

impl<S: NamedService> NamedService for AuthService<S> {
    const NAME: &'static str = S::NAME;
}

impl<S> Service<Request<Body>> for AuthService<S>
where
    S: Service<Request<Body>, Response = Response<Body>, Error = Infallible, Future: Send>,
    S: Clone + Send + 'static,
{
    type Response = Response<Body>;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<Response<Body>, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<Body>) -> Self::Future {
        let (door, (head, body)) = (self.clone(), request.into_parts());
        Box::pin(async move {
            match door.admit(head.uri.path(), &head.headers).await {
                Ok(service) => service.oneshot(Request::from_parts(head, body)).await,
                Err(refusal) => Ok(refusal.into_http()),
            }
        })
    }
}
