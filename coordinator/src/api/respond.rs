//! Between a gRPC method and the function that answers it.

use tonic::{Request, Response, Status};

use crate::error::Result;

pub type Reply<T> = std::result::Result<Response<T>, Status>;

pub async fn respond<I, O>(
    request: Request<I>,
    handle: impl AsyncFnOnce(I) -> Result<O>,
) -> Reply<O> {
    Ok(Response::new(handle(request.into_inner()).await?))
}
