//! Transforms that compute columns, drop rows, or spread a list over rows.

use arrow::array::AsArray;
use isobar_dataflow::{Batch, Result, Transform};
use serde::{Deserialize, Serialize};

use crate::Expr;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Project {
    pub columns: Vec<Expr>,
}

impl Project {
    pub const KIND: &str = "project";
}

impl Transform for Project {
    fn apply(&self, batch: Batch) -> Result<Batch> {
        let columns = self.columns.iter().map(|column| column.evaluate(&batch)).collect::<Result<_>>()?;
        Ok(Batch { columns, ..batch })
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Filter {
    pub condition: Expr,
    /// The columns that go on. Those that only the condition needs are not copied.
    pub keep: Vec<usize>,
}

impl Filter {
    pub const KIND: &str = "filter";
}

impl Transform for Filter {
    fn apply(&self, batch: Batch) -> Result<Batch> {
        let passes = self.condition.evaluate(&batch)?;
        let columns = self.keep.iter().map(|at| batch.columns[*at].clone()).collect();
        Batch { columns, ..batch }.filter(passes.as_boolean())
    }
}

/// Gives a row for each element of an array of rows: the element's fields, then the columns to keep.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Unnest {
    pub list: usize,
    pub keep: Vec<usize>,
}

impl Unnest {
    pub const KIND: &str = "unnest";
}

impl Transform for Unnest {
    fn apply(&self, batch: Batch) -> Result<Batch> {
        let lists = batch.columns[self.list].as_list::<i32>().clone();
        let lengths = lists.offsets().lengths().enumerate();
        let parents = lengths.flat_map(|(row, length)| std::iter::repeat_n(row as u32, length)).collect();
        let columns = self.keep.iter().map(|at| batch.columns[*at].clone()).collect();
        let mut spread = Batch { columns, ..batch }.take(parents)?;
        let elements = lists.values().slice(lists.offsets()[0] as usize, spread.rows);
        spread.columns.splice(0..0, elements.as_struct().columns().iter().cloned());
        Ok(spread)
    }
}
