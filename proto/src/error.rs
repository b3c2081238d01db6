//! Errors with their details, for programs as well as people.

use std::collections::HashMap;

use lathe_domain::invalid::Invalid;
use tonic::{Code, Status};
use tonic_types::{ErrorDetails, StatusExt};

const DOMAIN: &str = "promptlathe";

/// The types of the details, for reflection.
pub const DESCRIPTOR: &[u8] = tonic_types::pb::FILE_DESCRIPTOR_SET;

/// `reason` is in UPPER_SNAKE_CASE, and never changes once released.
pub fn status(code: Code, reason: &str, message: impl Into<String>) -> Status {
    Status::with_error_details(code, message, details(reason))
}

pub fn invalid(invalid: &Invalid) -> Status {
    let mut details = details("INVALID_FIELD");
    details.add_bad_request_violation(&invalid.field, &invalid.message);
    Status::with_error_details(Code::InvalidArgument, invalid.to_string(), details)
}

pub fn has_reason(status: &Status, reason: &str) -> bool {
    status.get_details_error_info().is_some_and(|info| info.reason == reason)
}

/// The inverse of [`invalid`].
pub fn as_invalid(status: &Status) -> Option<Invalid> {
    let violation = status.get_details_bad_request()?.field_violations.into_iter().next()?;
    Some(Invalid::new(violation.field, violation.description))
}

/// Whether the same request may succeed later. What the server itself refuses carries a reason;
/// an error without one comes from the connection.
pub fn is_transient(status: &Status) -> bool {
    match status.code() {
        Code::Unavailable => true,
        Code::Unknown | Code::Internal | Code::Cancelled | Code::DeadlineExceeded => {
            status.get_details_error_info().is_none()
        }
        _ => false,
    }
}

fn details(reason: &str) -> ErrorDetails {
    ErrorDetails::with_error_info(reason, DOMAIN, HashMap::new())
}
