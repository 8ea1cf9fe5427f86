//! Why a request is not served, as its client is told.

use edgerun::{Error, ErrorKind};
use edgerun_remote::protocol::code;
use hyper::StatusCode;

use crate::queue::Dropped;

#[derive(Debug)]
pub(super) struct Refusal {
    pub(super) status: StatusCode,
    pub(super) cause: String,
    pub(super) code: Option<&'static str>,
    /// Set if the request was good, and there was no room for it.
    pub(super) dropped: Option<Dropped>,
}

impl Refusal {
    pub(super) fn new(status: StatusCode, cause: impl Into<String>) -> Self {
        Self { status, cause: cause.into(), code: None, dropped: None }
    }

    pub(super) fn bad(cause: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, cause)
    }

    pub(super) fn overloaded(cause: impl Into<String>) -> Self {
        let refusal = Self::new(StatusCode::SERVICE_UNAVAILABLE, cause).with_code(code::OVERLOADED);
        Self { dropped: Some(Dropped::Crowded), ..refusal }
    }

    pub(super) fn unknown_model(name: &str) -> Self {
        Self::new(StatusCode::NOT_FOUND, format!("there is no model {name:?}")).with_code(code::UNKNOWN_MODEL)
    }

    pub(super) fn state_lost(cause: impl Into<String>) -> Self {
        Self::new(StatusCode::CONFLICT, cause).with_code(code::STATE_LOST)
    }

    fn with_code(self, code: &'static str) -> Self {
        Self { code: Some(code), ..self }
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        let cause = match &error {
            // The usual advice is to name a twin, which a client cannot do here.
            Error::NoFallback { trouble, twin, .. } if matches!(**twin, Error::NoTwin { looked_for: None, .. }) => {
                format!("{trouble} For its CPU to stand in, put the model and its twin in the server's --models.")
            }
            other => other.to_string(),
        };
        let with = |status| Self::new(status, cause);
        match error.kind() {
            ErrorKind::Input => with(StatusCode::UNPROCESSABLE_ENTITY).with_code(code::BAD_DATA),
            ErrorKind::Device => with(StatusCode::SERVICE_UNAVAILABLE).with_code(code::DEVICE),
            ErrorKind::Interrupted => with(StatusCode::GATEWAY_TIMEOUT),
            _ => with(StatusCode::BAD_REQUEST),
        }
    }
}
