//! The service that gateways call.

use futures::{StreamExt, stream::BoxStream};
use lathe_proto::{
    v1::{self, gateway_service_server::GatewayService},
    work::{RELEASE, check_releases, decode, encode},
};
use tonic::{Request, Status};

use crate::{
    api::{
        WorkerApi,
        bundles::gather,
        respond::{Reply, respond},
    },
    error::find_version,
};

#[tonic::async_trait]
impl GatewayService for WorkerApi {
    type WatchRoutesStream = BoxStream<'static, Result<v1::WatchRoutesResponse, Status>>;

    async fn watch_routes(
        &self,
        request: Request<v1::WatchRoutesRequest>,
    ) -> Reply<Self::WatchRoutesStream> {
        respond(request, async |request| {
            check_releases(&request.release, RELEASE)?;
            let responses = self
                .engine
                .clone()
                .tables()
                .map(|table| Ok(v1::WatchRoutesResponse { table: encode(&table?) }));
            Ok(responses.take_until(self.engine.closing.clone().cancelled_owned()).boxed())
        })
        .await
    }

    async fn fetch_version(
        &self,
        request: Request<v1::FetchVersionRequest>,
    ) -> Reply<v1::FetchVersionResponse> {
        respond(request, async |request| {
            let db = &mut self.engine.store.within(request.project.parse()?, None).read().await?;
            let version = find_version(db, &request.id).await?.version;
            Ok(v1::FetchVersionResponse { bundle: encode(&gather(db, version).await?) })
        })
        .await
    }

    async fn log_requests(
        &self,
        request: Request<v1::LogRequestsRequest>,
    ) -> Reply<v1::LogRequestsResponse> {
        respond(request, async |request| {
            let items = request.items.iter().map(|item| decode("items", item));
            self.engine.log_requests(items.collect::<Result<_, _>>()?).await?;
            Ok(v1::LogRequestsResponse {})
        })
        .await
    }
}
