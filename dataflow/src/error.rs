//! Why a running component gives up.

use std::panic::{AssertUnwindSafe, catch_unwind};

use isobar_operator_state::StateError;
use isobar_security::SandboxError;
use isobar_security::secrets::UnsetSecret;
use isobar_types::UnknownZone;
use serde::{Deserialize, Serialize};

/// A failure of a running job, by whether starting it again can help.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum Error {
    /// The job cannot go on. The text says where, why and what to do.
    #[error("{0}")]
    Failed(String),
    /// The same, and another try would surely end alike.
    #[error("{0}")]
    Final(String),
    /// A process, disk or service has failed, and may come back.
    #[error("{0}")]
    Unavailable(String),
    /// A checkpoint cannot be read as it was written.
    #[error("{0}")]
    Damaged(String),
    /// Whoever read the results has gone, as after `| head`. The job stops and has not failed.
    #[error("the output was closed")]
    OutputClosed,
}

/// The outcome of anything that a running component does.
pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    /// Runs `work`, and gives a panic in it as an error.
    pub fn catching<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
        catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| Err(Self::from_panic(&*panic)))
    }

    /// With no secret's value in its text.
    pub fn masked(mut self) -> Self {
        if let Self::Failed(text) | Self::Final(text) | Self::Unavailable(text) | Self::Damaged(text) =
            &mut self
        {
            *text = isobar_security::secrets::mask(text);
        }
        self
    }

    /// The error that a panic's payload carries, or else one that asks for the fault to be reported.
    pub fn from_panic(panic: &(dyn std::any::Any + Send)) -> Self {
        if let Some(error) = panic.downcast_ref::<StateError>() {
            return error.clone().into();
        }
        let text =
            panic.downcast_ref::<String>().map(String::as_str).or_else(|| panic.downcast_ref().copied());
        format!("isobar has met a fault of its own ({}); please report it", text.unwrap_or("no detail"))
            .into()
    }
}

impl From<StateError> for Error {
    fn from(error: StateError) -> Self {
        match error {
            StateError::Damaged(message) => Self::Damaged(message),
            StateError::Unavailable(message) => Self::Unavailable(message),
            StateError::Unsupported(message) => Self::Final(message),
        }
    }
}

impl From<String> for Error {
    fn from(message: String) -> Self {
        Self::Failed(message)
    }
}

impl From<arrow::error::ArrowError> for Error {
    fn from(error: arrow::error::ArrowError) -> Self {
        Self::Failed(error.to_string())
    }
}

impl From<SandboxError> for Error {
    fn from(error: SandboxError) -> Self {
        Self::Final(error.to_string())
    }
}

impl From<UnsetSecret> for Error {
    fn from(error: UnsetSecret) -> Self {
        Self::Final(error.to_string())
    }
}

impl From<UnknownZone> for Error {
    fn from(error: UnknownZone) -> Self {
        Self::Failed(error.to_string())
    }
}
