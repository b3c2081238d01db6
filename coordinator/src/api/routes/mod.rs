//! The service of routes and labels.

mod change;
mod precedent;
mod review;
mod view;

use lathe_domain::route::record::user_key;
use lathe_proto::v1::{self, route_service_server::RouteService};
use tonic::Request;

use crate::{
    api::{
        ProjectApi,
        respond::{Reply, respond},
    },
    engine::routes::find,
    error::Error,
};

#[tonic::async_trait]
impl RouteService for ProjectApi {
    async fn change_route(
        &self,
        request: Request<v1::ChangeRouteRequest>,
    ) -> Reply<v1::ChangeRouteResponse> {
        respond(request, async |request| self.change(request).await).await
    }

    async fn get_route(
        &self,
        request: Request<v1::GetRouteRequest>,
    ) -> Reply<v1::GetRouteResponse> {
        respond(request, async |request| {
            Ok(v1::GetRouteResponse { route: Some(self.route(&request.name).await?) })
        })
        .await
    }

    async fn list_routes(
        &self,
        request: Request<v1::ListRoutesRequest>,
    ) -> Reply<v1::ListRoutesResponse> {
        respond(request, async |request| self.routes(request).await).await
    }

    async fn list_route_events(
        &self,
        request: Request<v1::ListRouteEventsRequest>,
    ) -> Reply<v1::ListRouteEventsResponse> {
        respond(request, async |request| self.route_events(request).await).await
    }

    async fn list_requests(
        &self,
        request: Request<v1::ListRequestsRequest>,
    ) -> Reply<v1::ListRequestsResponse> {
        respond(request, async |request| self.requests(request).await).await
    }

    async fn forget_user(
        &self,
        request: Request<v1::ForgetUserRequest>,
    ) -> Reply<v1::ForgetUserResponse> {
        respond(request, async |v1::ForgetUserRequest { name, user }| {
            let mut tx = self.store.begin().await?;
            tx.take_turn_at_route(&name).await?;
            find(&mut tx, &name).await?;
            let requests = tx.forget_caller(&name, user_key(&self.project(), &user)).await?;
            tx.commit().await?;
            tracing::info!(by = %self.caller.name, route = %name, requests, "deleted a user's requests");
            self.engine.erase_deleted().await?;
            Ok(v1::ForgetUserResponse { requests })
        })
        .await
    }

    async fn delete_route(
        &self,
        request: Request<v1::DeleteRouteRequest>,
    ) -> Reply<v1::DeleteRouteResponse> {
        respond(request, async |v1::DeleteRouteRequest { name }| {
            let mut tx = self.store.begin().await?;
            tx.take_turn_at_route(&name).await?;
            let (route, _) = find(&mut tx, &name).await?;
            self.check_deployer(&route)?;
            if !route.is_stopped {
                return Err(Error::Precondition("the route is serving; stop it first".into()));
            }
            tx.delete_route(&name).await?;
            tx.commit().await?;
            tracing::info!(by = %self.caller.name, route = %name, "deleted a route");
            self.engine.erase_deleted().await?;
            Ok(v1::DeleteRouteResponse {})
        })
        .await
    }

    async fn draw_for_review(
        &self,
        request: Request<v1::DrawForReviewRequest>,
    ) -> Reply<v1::DrawForReviewResponse> {
        respond(request, async |request| self.draw(request).await).await
    }

    async fn add_label(
        &self,
        request: Request<v1::AddLabelRequest>,
    ) -> Reply<v1::AddLabelResponse> {
        respond(request, async |request| {
            self.label(request).await.map(|()| v1::AddLabelResponse {})
        })
        .await
    }
}
