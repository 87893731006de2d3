//! A spout for rows that are written in the script itself.

use isobar_dataflow::{Batch, Chunk, Reading, Result, Spout, Wake};
use isobar_types::{Type, Value, column};
use serde::{Deserialize, Serialize};

use crate::Expr;

/// `VALUES`: gives all of its rows at once, and ends.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Values {
    /// The type of each column.
    pub types: Vec<Type>,
    /// Expressions that use no column.
    pub rows: Vec<Vec<Expr>>,
}

impl Values {
    /// Its name in a topology and in the registry.
    pub const KIND: &str = "values";
}

impl Spout for Values {
    fn read(&mut self, _: usize, _: &Wake) -> Result<Reading> {
        let rows = std::mem::take(&mut self.rows);
        if rows.is_empty() {
            return Ok(Reading::Ended);
        }
        let column = |(at, kind)| {
            let values = rows.iter().map(|row: &Vec<Expr>| Expr::evaluate_constant(&row[at]));
            Ok(column::build(kind, values.collect::<Result<Vec<Value>>>()?.into_iter()))
        };
        let batch = Batch::new(self.types.iter().enumerate().map(column).collect::<Result<_>>()?, rows.len());
        Ok(Reading::Chunk(Box::new(|| Ok(Chunk::generated(batch).starting_at(&0)))))
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;

    #[test]
    fn all_rows_come_in_one_chunk_and_then_the_input_ends() {
        let mut values =
            Values { types: vec![Type::String], rows: vec![vec![Expr::text("a")], vec![Expr::null()]] };
        let wake: Wake = Arc::new(|| {});
        let Reading::Chunk(decode) = values.read(1, &wake).unwrap() else { panic!("there is no chunk") };
        let batch = decode().unwrap().batch;
        assert_eq!(Vec::from_iter(column::texts(&batch.columns[0])), [Some("a"), None]);
        assert!(matches!(values.read(1, &wake), Ok(Reading::Ended)));
    }
}
