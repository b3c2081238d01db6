//! One client type, whether the coordinator is in this process or across a network.

use tonic::{Status, body::Body, service::Routes};
use tower::{ServiceExt, util::BoxCloneSyncService};

use crate::v1::{
    control_service_client::ControlServiceClient, work_service_client::WorkServiceClient,
};

/// Of a message between a worker and a coordinator: a slice of the largest rows, and to spare.
pub const MAX_WORK_MESSAGE_BYTES: usize = 512 << 20;

pub type ControlClient = ControlServiceClient<Link>;
pub type WorkClient = WorkServiceClient<Link>;
type Link = BoxCloneSyncService<http::Request<Body>, http::Response<Body>, Status>;

#[derive(Clone)]
pub struct Transport(Link);

impl Transport {
    /// Calls the services directly, with no socket between.
    pub fn in_process(routes: Routes) -> Self {
        let service = ServiceExt::<http::Request<Body>>::map_err(routes, |never| match never {});
        Self(Link::new(service))
    }

    pub fn control(&self) -> ControlClient {
        ControlServiceClient::new(self.0.clone()).max_decoding_message_size(MAX_WORK_MESSAGE_BYTES)
    }

    pub fn work(&self) -> WorkClient {
        WorkServiceClient::new(self.0.clone()).max_decoding_message_size(MAX_WORK_MESSAGE_BYTES)
    }
}
