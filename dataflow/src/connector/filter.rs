//! What every query over a table asks of one column, so that its source can pass over rows without reading them.

use std::ops::Bound;

use isobar_types::{Field, Value};
use serde::{Deserialize, Serialize};

/// The values from one bound to another.
pub type ValueRange = (Bound<Value<'static>>, Bound<Value<'static>>);

/// A source may leave out any row that fails it, and need not. The queries still test each row that they get.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ColumnFilter {
    /// One of the table's columns.
    pub column: Field,
    /// A row passes if its value is in any of these. NULL is in none.
    pub ranges: Vec<ValueRange>,
}

impl ColumnFilter {
    /// Whether a row with this value passes.
    pub fn passes(&self, value: &Value) -> bool {
        !value.is_null() && self.may_pass(value, value)
    }

    /// Whether any value from `least` to `most` could pass. NULL stands for a bound that is not known.
    pub fn may_pass(&self, least: &Value, most: &Value) -> bool {
        self.ranges.iter().any(|(start, end)| {
            let reaches_start = match start {
                Bound::Included(start) => most >= start,
                Bound::Excluded(start) => most > start,
                Bound::Unbounded => true,
            };
            let is_before_end = match end {
                Bound::Included(end) => least <= end,
                Bound::Excluded(end) => least < end,
                Bound::Unbounded => true,
            };
            (reaches_start || most.is_null()) && is_before_end
        })
    }

    /// The names of their columns, each once, for `isobar explain`.
    pub fn describe<'a>(filters: impl IntoIterator<Item = &'a Self>) -> Option<String> {
        let mut names = Vec::from_iter(filters.into_iter().map(|filter| filter.column.name.as_str()));
        names.sort_unstable();
        names.dedup();
        (!names.is_empty()).then(|| names.join(", "))
    }
}
