//! Transforms that compute columns, drop rows, or spread a list over rows.

use std::sync::Arc;

use arrow::array::{Array, AsArray, Int64Array, ListArray, UInt32Array};
use arrow::buffer::OffsetBuffer;
use arrow::compute::{filter, take};
use isobar_dataflow::{Batch, Result, Transform};
use serde::{Deserialize, Serialize};

use crate::Expr;

/// `SELECT`: replaces each row's columns.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Project {
    /// The new columns, as expressions over the old.
    pub columns: Vec<Expr>,
}

impl Project {
    /// Its name in a topology and in the registry.
    pub const KIND: &str = "project";
}

impl Transform for Project {
    fn apply(&self, batch: Batch) -> Result<Batch> {
        let columns = self.columns.iter().map(|column| column.evaluate(&batch)).collect::<Result<_>>()?;
        Ok(Batch { columns, ..batch })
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
}

impl Transform for Filter {
    fn apply(&self, batch: Batch) -> Result<Batch> {
        let passes = self.condition.evaluate(&batch)?;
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
        // For each row of the output: its row in the input, and its place in that row's list.
        let mut parents = Vec::new();
        let mut places = Vec::new();
        for row in 0..batch.rows {
            let length = if lists.is_valid(row) { lists.value_length(row) } else { 0 };
            places.extend((0..length).map(Some).chain((self.outer && length == 0).then_some(None)));
            parents.resize(places.len(), row as u32);
        }
        let element =
            |(row, place): (&u32, &Option<i32>)| Some((lists.offsets()[*row as usize] + (*place)?) as u32);
        let elements =
            take(lists.values(), &UInt32Array::from_iter(parents.iter().zip(&places).map(element)), None)?;
        let columns = self.keep.iter().map(|at| batch.columns[*at].clone()).collect();
        let mut spread = Batch { columns, ..batch }.take(parents)?;
        let positions = places.iter().map(|place| place.map(|place| i64::from(place) + 1));
        spread.columns.push(Arc::new(Int64Array::from_iter(positions)));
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
