//! What is wrong with a script, and where.

use sqlparser::tokenizer::{Location, Span};

/// Both count from 1, and columns count characters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    pub line: usize,
    pub column: usize,
}

impl Position {
    pub(crate) const START: Self = Self { line: 1, column: 1 };
}

impl From<Location> for Position {
    fn from(location: Location) -> Self {
        Self { line: location.line.max(1) as usize, column: location.column.max(1) as usize }
    }
}

impl From<Span> for Position {
    fn from(span: Span) -> Self {
        span.start.into()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
#[error("line {}, column {}: {message}", at.line, at.column)]
pub struct SqlError {
    pub at: Position,
    pub message: String,
}

impl SqlError {
    pub(crate) fn is_unsupported(&self) -> bool {
        self.message.contains(&not_supported(""))
    }
}

/// With a `String` as its error, the message has no place yet, and [`At`] gives it one.
pub type Result<T, E = SqlError> = std::result::Result<T, E>;

pub fn wrong<T>(at: impl Into<Position>, message: impl Into<String>) -> Result<T> {
    Err(SqlError { at: at.into(), message: message.into() })
}

pub fn not_supported(feature: &str) -> String {
    format!("{feature} is not supported; docs/sql.md lists what is")
}

pub fn unsupported<T>(at: impl Into<Position>, feature: &str) -> Result<T> {
    wrong(at, not_supported(feature))
}

/// Gives a place to a message that has none.
pub trait At<T> {
    fn at(self, at: impl Into<Position>) -> Result<T>;
}

impl<T, E: ToString> At<T> for Result<T, E> {
    fn at(self, at: impl Into<Position>) -> Result<T> {
        self.or_else(|message| wrong(at, message.to_string()))
    }
}

/// Completes "there is no …" with the likely name, or else with all of them.
pub fn suggest<'a>(typed: &str, known: impl Iterator<Item = &'a str> + Clone) -> String {
    match isobar_types::nearest(typed, known.clone()) {
        Some((name, true)) if name.eq_ignore_ascii_case(typed) => {
            format!("names are case-sensitive, so write `{name}`")
        }
        Some((name, true)) => format!("did you mean `{name}`?"),
        Some(_) => format!("choose from {:.300}", known.collect::<Vec<_>>().join(", ")),
        None => "none has been declared".into(),
    }
}
