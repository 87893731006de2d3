//! A plan's columns, and which of them are times that windows can follow.

use isobar_relational::{Expr, Node};
use isobar_types::Type;

/// One column of an operator's output.
#[derive(Clone, Debug)]
pub struct Column {
    pub name: String,
    pub kind: Type,
    pub attribute: TimeAttribute,
}

/// Flink's time attribute: what a column is to windows. It survives only where the column is passed on
/// unchanged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TimeAttribute {
    Plain,
    EventTime,
    ProcessingTime,
    WindowStart,
    WindowEnd,
    /// A millisecond before the window's end. It is event time to a later window.
    WindowTime,
}

impl TimeAttribute {
    /// Whether it is one of a window's three columns.
    pub fn is_of_window(self) -> bool {
        matches!(self, Self::WindowStart | Self::WindowEnd | Self::WindowTime)
    }

    /// Whether watermarks follow it.
    pub fn is_event_time(self) -> bool {
        matches!(self, Self::EventTime | Self::WindowTime)
    }
}

impl Column {
    /// How many columns a window has: its start, its end and its time.
    pub const WINDOW_COLUMNS: usize = 3;

    /// A column that is no time attribute.
    pub fn plain(name: impl Into<String>, kind: Type) -> Self {
        Self { name: name.into(), kind, attribute: TimeAttribute::Plain }
    }

    /// The column after an operator that may hold rows back. Its time is no longer event time, unless
    /// `keeps`.
    pub fn delayed(&self, keeps: bool) -> Self {
        if keeps || self.attribute == TimeAttribute::ProcessingTime {
            self.clone()
        } else {
            Self::plain(&self.name, self.kind.clone())
        }
    }

    /// The columns that a window function or a windowed aggregate appends.
    pub fn window_columns() -> [Self; Self::WINDOW_COLUMNS] {
        [
            ("window_start", TimeAttribute::WindowStart),
            ("window_end", TimeAttribute::WindowEnd),
            ("window_time", TimeAttribute::WindowTime),
        ]
        .map(|(name, attribute)| Self { name: name.into(), kind: Type::Timestamp(3), attribute })
    }
}

/// The attribute of a column that is computed by this expression over `input`.
pub fn time_attribute_of(expr: &Expr, input: &[Column]) -> TimeAttribute {
    let mut inner = expr;
    while let (Node::Cast { .. }, Type::Zoned(..)) = (&inner.node, &inner.kind) {
        inner = &inner.arguments[0];
    }
    match (&expr.node, &inner.node) {
        (Node::Column(at), _) => input[*at].attribute,
        (_, Node::Call(name)) if name == "PROCTIME" => TimeAttribute::ProcessingTime,
        _ => TimeAttribute::Plain,
    }
}
