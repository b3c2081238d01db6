//! How a worker says whose request it passes on to `MethodService`.

use lathe_domain::{id::Lease, invalid::Invalid};
use tonic::{Request, Status};

use crate::error::invalid;

const LEASE: &str = "lathe-lease";

pub fn under_lease<T>(lease: Lease, message: T) -> Request<T> {
    let mut request = Request::new(message);
    if let Ok(value) = format!("{} {}", lease.task, lease.attempt).parse() {
        request.metadata_mut().insert(LEASE, value);
    }
    request
}

pub fn lease_of<T>(request: &Request<T>) -> Result<Lease, Status> {
    let read = || {
        let (task, attempt) = request.metadata().get(LEASE)?.to_str().ok()?.split_once(' ')?;
        Some(Lease { task: task.parse().ok()?, attempt: attempt.parse().ok()? })
    };
    let message = "call this service at LATHE_METHOD_ADDRESS, from a method's command";
    read().ok_or_else(|| invalid(&Invalid::new(LEASE, message)))
}
