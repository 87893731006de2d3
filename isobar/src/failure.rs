//! The two ways in which a command fails, and the exit status of each.

use std::process::ExitCode;

use isobar_nimbus::Refusal;

/// Why a command did not succeed.
#[derive(Debug, thiserror::Error)]
pub enum Failure {
    /// The script or the arguments are wrong, and nothing has run.
    #[error("{0}")]
    Refused(String),
    /// The work began and went wrong.
    #[error("{0}")]
    Job(String),
}

impl From<isobar_dataflow::Error> for Failure {
    fn from(error: isobar_dataflow::Error) -> Self {
        Self::Job(error.to_string())
    }
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::Invalid(message) => Self::Refused(message),
            other => Self::Job(other.to_string()),
        }
    }
}

impl Failure {
    /// The exit status after a refusal, as after a wrong flag.
    pub const REFUSED_STATUS: u8 = 2;

    pub fn refused(why: impl ToString) -> Self {
        Self::Refused(why.to_string())
    }

    pub fn job(why: impl ToString) -> Self {
        Self::Job(why.to_string())
    }

    /// Tells the user, and gives the status to exit with.
    pub fn report(self) -> ExitCode {
        tracing::error!("{self}");
        match self {
            Self::Refused(_) => ExitCode::from(Self::REFUSED_STATUS),
            Self::Job(_) => ExitCode::FAILURE,
        }
    }
}
