//! A spout for rows that are written in the script itself.

use isobar_dataflow::{Batch, Chunk, Reading, Result, Spout, Wake};
use isobar_types::{Type, Value, column};
use serde::{Deserialize, Serialize};

use crate::Expr;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Values {
    pub types: Vec<Type>,
    /// Expressions that use no column.
    pub rows: Vec<Vec<Expr>>,
}

impl Values {
    pub const KIND: &str = "values";
}

impl Spout for Values {
    fn read(&mut self, _: usize, _: &Wake) -> Result<Reading> {
        let rows = std::mem::take(&mut self.rows);
        if rows.is_empty() {
            return Ok(Reading::Ended);
        }
        let column = |(at, kind)| {
            let values = rows.iter().map(|row: &Vec<Expr>| Expr::evaluate_alone(&row[at]));
            Ok(column::build(kind, values.collect::<Result<Vec<Value>>>()?.into_iter()))
        };
        let batch = Batch::new(self.types.iter().enumerate().map(column).collect::<Result<_>>()?, rows.len());
        Ok(Reading::Chunk(Box::new(|| Ok(Chunk::generated(batch).starting_at(&0)))))
    }
}
