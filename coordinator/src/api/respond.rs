//! Between a gRPC method and the function that answers it.

use tonic::{Request, Response, Status};

use crate::error::Result;

pub type Reply<T> = std::result::Result<Response<T>, Status>;

/// The handler's future goes on the heap. It holds whole jobs, and a debug build would copy it into
/// the frame of each of its callers until the stack ran out.
pub async fn respond<I, O>(
    request: Request<I>,
    handle: impl AsyncFnOnce(I) -> Result<O>,
) -> Reply<O> {
    Ok(Response::new(Box::pin(handle(request.into_inner())).await?))
}
