//! Why an engine cannot be read or rescaled.

/// Its text is a sentence without its full stop, which says what is wrong and what to do.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The engine's address, or how to connect to it, is wrong. Nothing has been sent.
    #[error("{0}")]
    Settings(String),
    /// No answer came.
    #[error("{0}")]
    Unreachable(String),
    /// A request could not be written in the engine's protocol, or its answer is not in that.
    #[error("{0}")]
    Protocol(String),
    /// The engine answered with an error.
    #[error("{0}")]
    Refused(String),
    /// The job is not running, or its metrics do not come. That may pass.
    #[error("{0}")]
    NotReady(String),
    /// The job's plan has no order in which each vertex follows its inputs.
    #[error("it has a cycle, which the optimizer cannot size")]
    Cycle,
}

/// The outcome of asking an engine.
pub type Result<T> = std::result::Result<T, Error>;
