//! A window function with no aggregate: a copy of each row for each window that it is in.

use std::sync::Arc;

use arrow::array::Int64Array;
use isobar_dataflow::{Batch, Result, Transform};
use serde::{Deserialize, Serialize};

use super::FixedWindows;
use crate::rows;

/// Appends the window's start and end. As in Flink, it drops no row for being late.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AssignWindows {
    /// The input's column of event time.
    pub time: usize,
    /// Their size, step and offset.
    pub windows: FixedWindows,
}

impl AssignWindows {
    /// Its name in a topology and in the registry.
    pub const KIND: &str = "assign-windows";
}

impl Transform for AssignWindows {
    fn apply(&self, batch: Batch) -> Result<Batch> {
        let times = rows::times(&batch, self.time);
        let copies = times.iter().enumerate().flat_map(|(row, time)| {
            let ends = self.windows.ends_of(*time);
            (ends.first..=ends.last).step_by(self.windows.step as usize).map(move |end| (row as u32, end))
        });
        let (rows, ends): (Vec<_>, Vec<_>) = copies.unzip();
        let mut copies = batch.take(rows)?;
        let starts = ends.iter().map(|end| self.windows.start_of(*end));
        copies.columns.push(Arc::new(Int64Array::from_iter_values(starts)));
        copies.columns.push(Arc::new(Int64Array::from(ends)));
        Ok(copies)
    }
}
