//! Transforms that compute columns, drop rows, or spread a list over rows.

use std::sync::Arc;

use arrow::array::{Array, AsArray, Int64Array, ListArray, UInt32Array};
use arrow::buffer::OffsetBuffer;
use arrow::compute::filter;
use isobar_dataflow::{Batch, Result, Transform};
use isobar_types::{Type, Value, column, dictionary, widening};
use serde::{Deserialize, Serialize};

use crate::Expr;
use crate::expression::Projection;

/// `SELECT`: replaces each row's columns.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Project {
    /// The new columns, as expressions over the old.
    pub columns: Vec<Expr>,
}

impl Project {
    /// Its name in a topology and in the registry.
    pub const KIND: &str = "project";

    pub(crate) fn prepared(self) -> impl Transform {
        Projection::new(&self.columns)
    }
}

impl Transform for Projection {
    fn apply(&self, batch: Batch) -> Result<Batch> {
        Ok(Batch { columns: self.evaluate(&batch)?, ..batch })
    }
}

/// Gives rows that an earlier plan stored, or sent, the present columns.
#[derive(Serialize, Deserialize)]
pub struct Reshape {
    /// Each as an expression over the old ones, and the type that its value is [widened](widening) to.
    pub columns: Vec<(Expr, Type)>,
}

impl Reshape {
    /// Its name in a topology and in the registry.
    pub const KIND: &str = "reshape";
}

impl Transform for Reshape {
    fn apply(&self, batch: Batch) -> Result<Batch> {
        let reshape = |(expr, kind): &(Expr, Type)| {
            let values = expr.evaluate(&batch)?;
            if widening::has_same_encoding(&expr.kind, kind) {
                return Ok(values);
            }
            let converted =
                (0..batch.rows).map(|row| widening::convert(Value::at(&values, row), &expr.kind, kind));
            Ok(column::build(kind, converted))
        };
        Ok(Batch { columns: self.columns.iter().map(reshape).collect::<Result<_>>()?, ..batch })
    }
}

/// `WHERE`: drops rows.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Filter {
    /// A row goes on if this is true, which NULL is not.
    pub condition: Expr,
    /// The columns that go on. Those that only the condition needs are not copied.
    pub keep: Vec<usize>,
}

impl Filter {
    /// Its name in a topology and in the registry.
    pub const KIND: &str = "filter";

    pub(crate) fn prepared(self) -> impl Transform {
        PreparedFilter { condition: Projection::new(&[self.condition]), keep: self.keep }
    }
}

struct PreparedFilter {
    condition: Projection,
    keep: Vec<usize>,
}

impl Transform for PreparedFilter {
    fn apply(&self, batch: Batch) -> Result<Batch> {
        let passes = self.condition.evaluate(&batch)?.remove(0);
        let columns = self.keep.iter().map(|at| batch.columns[*at].clone()).collect();
        Batch { columns, ..batch }.filter(passes.as_boolean())
    }
}

/// Gives a row for each element of an array or a map: the columns to keep, the element's position from 1,
/// and the element, or its fields if it is a row.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Unnest {
    /// The column with the array or the map.
    pub list: usize,
    /// The input's columns that are repeated for each element.
    pub keep: Vec<usize>,
    /// Whether a row with no elements is kept, with NULLs.
    pub outer: bool,
}

impl Unnest {
    /// Its name in a topology and in the registry.
    pub const KIND: &str = "unnest";
}

impl Transform for Unnest {
    fn apply(&self, batch: Batch) -> Result<Batch> {
        let lists = batch.columns[self.list].as_list::<i32>().clone();
        // For each row of the output: its row in the input, its element, and that one's place in its list.
        let capacity = (lists.offsets()[batch.rows] - lists.offsets()[0]) as usize;
        let mut parents = Vec::with_capacity(capacity);
        let mut elements = Vec::with_capacity(capacity);
        let mut places = Vec::with_capacity(capacity);
        let mut without_element = Vec::new();
        for (row, bounds) in lists.offsets().windows(2).enumerate() {
            let end = if lists.is_valid(row) { bounds[1] } else { bounds[0] };
            if self.outer && end == bounds[0] {
                without_element.push(parents.len());
                parents.push(row as u32);
                elements.push(0);
                places.push(0);
            }
            for (element, place) in (bounds[0]..end).zip(1..) {
                parents.push(row as u32);
                elements.push(element as u32);
                places.push(place);
            }
        }
        let nulls = column::nulls_at(&without_element, parents.len());
        let elements = dictionary::gather(lists.values(), &UInt32Array::new(elements.into(), nulls.clone()))?;
        let columns = self.keep.iter().map(|at| batch.columns[*at].clone()).collect();
        let mut spread = Batch { columns, ..batch }.take(parents)?;
        spread.columns.push(Arc::new(Int64Array::new(places.into(), nulls)));
        match elements.as_struct_opt() {
            Some(rows) => spread.columns.extend_from_slice(rows.columns()),
            None => spread.columns.push(elements),
        }
        Ok(spread)
    }
}

/// Leaves in each row's last column, a list, the elements that meet a condition. The condition reads
/// the row as [`Unnest`] would give it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FilterElements {
    /// An element stays if this is true.
    pub condition: Expr,
}

impl FilterElements {
    /// Its name in a topology and in the registry.
    pub const KIND: &str = "narrow";
}

impl Transform for FilterElements {
    fn apply(&self, mut batch: Batch) -> Result<Batch> {
        let list = batch.columns.len() - 1;
        let spread = Unnest { list, keep: (0..=list).collect(), outer: false }.apply(batch.clone())?;
        let passes = self.condition.evaluate(&spread)?;
        let (field, offsets, elements, nulls) = batch.columns[list].as_list::<i32>().clone().into_parts();
        let elements = filter(&elements.slice(offsets[0] as usize, spread.rows), passes.as_boolean())?;
        let mut passes = passes.as_boolean().iter();
        let lengths = offsets
            .lengths()
            .map(|length| passes.by_ref().take(length).flatten().filter(|passed| *passed).count());
        batch.columns[list] =
            Arc::new(ListArray::new(field, OffsetBuffer::from_lengths(lengths), elements, nulls));
        Ok(batch)
    }
}

/// Keeps NULL out of a sink's `NOT NULL` columns.
#[derive(Serialize, Deserialize)]
pub struct NotNull {
    /// Their positions and names.
    pub columns: Vec<(usize, String)>,
    /// The sink's name, for the message.
    pub table: String,
    /// Whether a row with one is left out. Otherwise it is a bad row.
    pub drops: bool,
}

impl NotNull {
    /// Its name in a topology and in the registry.
    pub const KIND: &str = "not-null";
}

impl Transform for NotNull {
    fn apply(&self, mut batch: Batch) -> Result<Batch> {
        for (at, name) in &self.columns {
            match batch.columns[*at].null_count() {
                0 => {}
                _ if self.drops => {
                    let is_present = arrow::compute::is_not_null(&batch.columns[*at])?;
                    batch = batch.filter(&is_present)?;
                }
                _ => {
                    return Err(format!(
                        "`{name}` of `{}` is NOT NULL or in its PRIMARY KEY, and a row has NULL for it; filter such rows out, or \
                         set 'table.exec.sink.not-null-enforcer' = 'DROP'",
                        self.table
                    )
                    .into());
                }
            }
        }
        Ok(batch)
    }
}

#[cfg(test)]
mod tests;
