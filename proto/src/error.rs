//! Errors with their details, for programs as well as people.

use std::collections::HashMap;

use lathe_domain::invalid::Invalid;
use tonic::{Code, Status};
use tonic_types::{ErrorDetails, StatusExt};

const DOMAIN: &str = "promptlathe";

/// The types of the details, for reflection.
pub const DESCRIPTOR: &[u8] = tonic_types::pb::FILE_DESCRIPTOR_SET;

lathe_domain::words! {
    /// Why a request was turned down. A reason and its code never change once released.
    pub enum ErrorReason {
        InvalidField = "INVALID_FIELD",
        NotFound = "NOT_FOUND",
        Conflict = "CONFLICT",
        IllegalTransition = "ILLEGAL_TRANSITION",
        Precondition = "PRECONDITION",
        RowsDeleted = "ROWS_DELETED",
        OutOfTurn = "OUT_OF_TURN",
        NoState = "NO_STATE",
        StateInUse = "STATE_IN_USE",
        OtherRelease = "OTHER_RELEASE",
        BadToken = "BAD_TOKEN",
        Forbidden = "FORBIDDEN",
        TooManyRuns = "TOO_MANY_RUNS",
        QuotaSpent = "QUOTA_SPENT",
        UnknownMethod = "UNKNOWN_METHOD",
        StoreUnavailable = "STORE_UNAVAILABLE",
        QueueUnavailable = "QUEUE_UNAVAILABLE",
        ShuttingDown = "SHUTTING_DOWN",
        StoreFailed = "STORE_FAILED",
        VaultFailed = "VAULT_FAILED",
    }
}

impl ErrorReason {
    pub fn code(self) -> Code {
        use ErrorReason::*;
        match self {
            InvalidField => Code::InvalidArgument,
            NotFound => Code::NotFound,
            Conflict => Code::AlreadyExists,
            IllegalTransition | Precondition | RowsDeleted | OutOfTurn | NoState | StateInUse
            | OtherRelease => Code::FailedPrecondition,
            BadToken => Code::Unauthenticated,
            Forbidden => Code::PermissionDenied,
            TooManyRuns | QuotaSpent => Code::ResourceExhausted,
            UnknownMethod => Code::Unimplemented,
            StoreUnavailable | QueueUnavailable | ShuttingDown => Code::Unavailable,
            StoreFailed | VaultFailed => Code::Internal,
        }
    }

    pub fn status(self, message: impl Into<String>) -> Status {
        Status::with_error_details(self.code(), message, self.details())
    }

    pub fn is_of(self, status: &Status) -> bool {
        status.get_details_error_info().is_some_and(|info| info.reason == self.as_str())
    }

    fn details(self) -> ErrorDetails {
        ErrorDetails::with_error_info(self.as_str(), DOMAIN, HashMap::new())
    }
}

pub fn invalid(invalid: &Invalid) -> Status {
    let mut details = ErrorReason::InvalidField.details();
    details.add_bad_request_violation(&invalid.field, &invalid.message);
    Status::with_error_details(Code::InvalidArgument, invalid.to_string(), details)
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
