//! Why nimbus did not do as it was asked.

use isobar_dataflow::Error;
use isobar_operator_state::StateError;
use isobar_security::SandboxError;

/// Why a request was not carried out. Each kind has an HTTP status of its own, and holds the message for the user.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    /// The request is wrong, and nothing has changed.
    #[error("{0}")]
    Invalid(String),
    /// There is no job or supervisor of that name.
    #[error("{0}")]
    Unknown(String),
    /// The job is in no state for it.
    #[error("{0}")]
    Conflict(String),
    /// The job is no longer as the caller saw it.
    #[error("{0}")]
    Outdated(String),
    /// Asking again later may work.
    #[error("{0}")]
    Unavailable(String),
    /// It was tried, and failed.
    #[error("{0}")]
    Failed(String),
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self::Failed(error.to_string())
    }
}

impl From<StateError> for Refusal {
    fn from(error: StateError) -> Self {
        Error::from(error).into()
    }
}

impl From<SandboxError> for Refusal {
    fn from(error: SandboxError) -> Self {
        Self::Invalid(error.to_string())
    }
}
