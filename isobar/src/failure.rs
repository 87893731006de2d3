//! The two ways in which a command fails, and the exit status of each.

use std::fmt;
use std::process::ExitCode;

use isobar_nimbus::Refusal;

pub enum Failure {
    /// The script or the arguments are wrong, and nothing has run.
    Refused(String),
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

impl fmt::Display for Failure {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let (Self::Refused(message) | Self::Job(message)) = self;
        out.write_str(message)
    }
}

impl Failure {
    pub fn refused(why: impl ToString) -> Self {
        Self::Refused(why.to_string())
    }

    pub fn report(self) -> ExitCode {
        tracing::error!("{self}");
        ExitCode::from(if matches!(self, Self::Job(_)) { 1 } else { 2 })
    }
}
