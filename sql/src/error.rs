//! What is wrong with a script, and where.

use std::fmt::Display;

use sqlparser::ast::{self, Spanned};
use sqlparser::tokenizer::{Location, Span};

/// A place in a script's text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    /// Counts from 1.
    pub line: usize,
    /// Counts characters, from 1.
    pub column: usize,
}

impl Position {
    pub(crate) const START: Self = Self { line: 1, column: 1 };

    /// Goes down the left side in a loop, where `span` would recurse over the whole of a long chain.
    pub(crate) fn of_expr(mut expr: &ast::Expr) -> Self {
        while let ast::Expr::BinaryOp { left, .. } = expr {
            expr = left;
        }
        expr.span().into()
    }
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

/// Why a script cannot run. Errors sort by their place.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
#[error("line {}, column {}: {message}", at.line, at.column)]
pub struct SqlError {
    /// The start of what is wrong.
    pub at: Position,
    /// What is wrong and, where that is known, what to write instead.
    pub message: String,
}

impl SqlError {
    /// Whether it names a missing feature, which no earlier error can have caused.
    pub(crate) fn is_unsupported(&self) -> bool {
        self.message.contains(&not_supported(""))
    }
}

/// What is wrong with a part of a query, before it has a place in the script. [`At`] gives it one.
///
/// Any other error converts to it, so it cannot itself implement [`Display`].
#[derive(Debug)]
pub struct BindError {
    message: String,
}

impl<E: Display> From<E> for BindError {
    fn from(cause: E) -> Self {
        Self { message: cause.to_string() }
    }
}

/// Its error has a place in the script, unless it is a [`BindError`].
pub type Result<T, E = SqlError> = std::result::Result<T, E>;

/// An expression, or what is wrong with it as a whole.
pub type Checked = Result<isobar_relational::Expr, BindError>;

/// Fails with a message that the caller gives a place.
pub fn invalid<T>(message: impl Into<String>) -> Result<T, BindError> {
    Err(BindError { message: message.into() })
}

/// Fails with the message, at this place.
pub fn wrong<T>(at: impl Into<Position>, message: impl Into<String>) -> Result<T> {
    Err(SqlError { at: at.into(), message: message.into() })
}

/// The one wording for valid Flink SQL that isobar does not run.
pub fn not_supported(feature: &str) -> String {
    format!("{feature} is not supported; docs/reference/sql.md lists what is")
}

/// Fails with [`not_supported`], at this place.
pub fn unsupported<T>(at: impl Into<Position>, feature: &str) -> Result<T> {
    wrong(at, not_supported(feature))
}

/// Gives a place to a message that has none.
pub trait At<T>: Sized {
    /// For a place that takes time to find. It is looked for only if there is an error.
    fn at_lazily(self, at: impl FnOnce() -> Position) -> Result<T>;

    /// Places the error here.
    fn at(self, at: impl Into<Position>) -> Result<T> {
        self.at_lazily(|| at.into())
    }

    /// Places the error at the start of the expression.
    fn at_expr(self, expr: &ast::Expr) -> Result<T> {
        self.at_lazily(|| Position::of_expr(expr))
    }
}

impl<T, E: Into<BindError>> At<T> for Result<T, E> {
    fn at_lazily(self, at: impl FnOnce() -> Position) -> Result<T> {
        self.or_else(|error| wrong(at(), error.into().message))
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
