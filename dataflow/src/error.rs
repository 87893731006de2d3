//! Why a running component gives up, and help with wording it.

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The job cannot go on. The text says where, why and what to do.
    #[error("{0}")]
    Failed(String),
    /// Whoever read the results has gone, as after `| head`. The job stops and has not failed.
    #[error("the output was closed")]
    OutputClosed,
}

pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    pub fn from_panic(panic: &(dyn std::any::Any + Send)) -> Self {
        let text =
            panic.downcast_ref::<String>().map(String::as_str).or_else(|| panic.downcast_ref().copied());
        format!("isobar has met a fault of its own ({}); please report it", text.unwrap_or("no detail"))
            .into()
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

/// The known name that a mistyped one is closest to, and whether it is close enough to suggest.
pub fn nearest<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> Option<(&'a str, bool)> {
    let typed = typed.to_lowercase();
    let scored = known.into_iter().map(|name| (strsim::osa_distance(&typed, &name.to_lowercase()), name));
    scored.min().map(|(edits, name)| (name, edits <= typed.len().div_ceil(3)))
}
