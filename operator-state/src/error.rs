//! Why state could not be read or written.

/// A failure of state or its store, by what can be done about it. The text is for the user.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum StateError {
    /// What was stored is not what was written, or is gone.
    #[error("{0}")]
    Damaged(String),
    /// A store did not do as it was asked, and may the next time.
    #[error("{0}")]
    Unavailable(String),
    /// This build cannot do it at all.
    #[error("{0}")]
    Unsupported(String),
}

impl StateError {
    /// Names the file that damage was found in.
    pub fn in_file(self, url: &str) -> Self {
        match self {
            Self::Damaged(why) => Self::Damaged(format!("{url} is damaged: {why}")),
            other => other,
        }
    }
}

impl From<postcard::Error> for StateError {
    fn from(error: postcard::Error) -> Self {
        Self::Unsupported(format!("the state does not fit its operator: {error}"))
    }
}
