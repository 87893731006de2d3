//! `scan.partition.*`: divides a table into ranges of one column, each of which is scanned by itself.

use std::fmt;

use isobar_dataflow::TableSpec;
use serde::{Deserialize, Serialize};

use crate::jdbc::options::{LOWER_BOUND, RANGE_COLUMN, RANGES, UPPER_BOUND};
use crate::{Options, Planned};

/// Equal ranges, of which the outer two are open, so that every row is in one.
#[derive(Clone, Serialize, Deserialize)]
pub struct Ranges {
    name: String,
    /// The position of that column in the table.
    pub column: usize,
    pub count: usize,
    lower: i64,
    upper: i64,
}

impl Ranges {
    /// `None` if the table asks for none.
    pub fn plan(table: &TableSpec, options: &mut Options) -> Planned<Option<Self>> {
        let given = (
            options.get(&RANGE_COLUMN)?,
            options.get(&RANGES)?,
            options.get(&LOWER_BOUND)?,
            options.get(&UPPER_BOUND)?,
        );
        let (name, count, lower, upper) = match given {
            (None, None, None, None) => return Ok(None),
            (Some(name), Some(count), Some(lower), Some(upper)) => (name, count, lower, upper),
            (None, ..) => return Err(options.missing(&RANGE_COLUMN)),
            (_, None, ..) => return Err(options.missing(&RANGES)),
            (_, _, None, _) => return Err(options.missing(&LOWER_BOUND)),
            _ => return Err(options.missing(&UPPER_BOUND)),
        };
        let Some(column) =
            table.columns.iter().position(|column| column.name == name && column.kind.is_integer())
        else {
            return Err(options.error(
                &RANGE_COLUMN,
                format!("the table has no column `{name}` of whole numbers; name one"),
            ));
        };

        if lower > upper {
            return Err(options.error(&LOWER_BOUND, "the lower bound is above the upper one; swap them"));
        }
        Ok(Some(Self { name, column, count, lower, upper }))
    }

    /// What holds for the rows of the nth range. `column` is the column as a statement names it.
    pub fn condition(&self, nth: usize, column: &str) -> String {
        let width = i128::from(self.upper) - i128::from(self.lower) + 1;
        let start = |nth: usize| i128::from(self.lower) + width * nth as i128 / self.count as i128;
        match (nth == 0, nth + 1 == self.count) {
            (true, true) => "true".into(),
            (true, false) => format!("({column} < {} OR {column} IS NULL)", start(1)),
            (false, true) => format!("{column} >= {}", start(nth)),
            (false, false) => format!("{column} >= {} AND {column} < {}", start(nth), start(nth + 1)),
        }
    }
}

impl fmt::Display for Ranges {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{} ranges of {} from {} to {}", self.count, self.name, self.lower, self.upper)
    }
}
