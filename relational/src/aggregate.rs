//! Aggregate functions, and `GROUP BY` without a window.
//!
//! This file describes aggregates and gives their types. `accumulator` is the running state of one, with its larger cases
//! in `sums`, `moments`, `percentile`, `arrivals`, `distinct` and `overflow`. `group` feeds a batch to all the accumulators
//! of one group, and `partial` does that ahead of the bolt. `unwindowed` is the bolt that keeps a group for each key.
//! After an edit of the job, `conversion` brings stored accumulators into line.

pub(crate) mod accumulator;
pub(crate) mod arrivals;
mod conversion;
pub(crate) mod distinct;
pub(crate) mod group;
pub(crate) mod moments;
pub(crate) mod overflow;
mod partial;
pub(crate) mod percentile;
pub(crate) mod sums;
pub(crate) mod unwindowed;

use isobar_dataflow::Batch;
use isobar_types::decimal::MAX_PRECISION;
use isobar_types::{Layout, Type, Value};
use serde::{Deserialize, Serialize};

use crate::rows::Output;
pub(crate) use accumulator::Accumulator;
pub(crate) use group::{Arguments, Group};
pub(crate) use partial::Partials;
pub use partial::{PartialAggregate, Precombine};
pub use unwindowed::{GroupAggregate, WhenEmpty};

/// An average or a variance of decimals has at least this many fraction digits, as in Flink.
const MIN_QUOTIENT_SCALE: u8 = 6;

/// What a bolt groups by and what it computes. Its output is the key, then a column for each aggregate.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Aggregation {
    /// The types of the columns that the input is grouped by.
    pub keys: Vec<Type>,
    /// In the order of their output columns.
    pub aggregates: Vec<Aggregate>,
    /// Whether the input is a changelog.
    pub retracting: bool,
    /// How many columns the input has, if a [`PartialAggregate`] may add one.
    #[serde(default)]
    pub input_width: Option<usize>,
}

impl Aggregation {
    /// `windowed` adds two columns, for the start and the end of each row's window.
    pub(crate) fn output<'a>(&self, windowed: bool, batches: &'a mut Vec<Batch>) -> Output<'a> {
        let results = self.aggregates.iter().map(|aggregate| &aggregate.result);
        let bounds = std::iter::repeat_n(&Type::Timestamp(3), if windowed { 2 } else { 0 });
        Output::new(self.keys.iter().chain(results).chain(bounds).cloned().collect(), batches)
    }
}

/// One call of an aggregate function, over the columns of a bolt's input.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Aggregate {
    /// What it computes.
    pub function: AggregateFunction,
    /// The input column and its type; none for `COUNT(*)`. Rows where it is NULL are left out.
    pub argument: Option<(usize, Type)>,
    /// A column that is true for the rows that count.
    pub filter: Option<usize>,
    /// Whether equal values count once.
    pub distinct: bool,
    /// What [`AggregateFunction::result_type`] gives for the argument.
    pub result: Type,
}

/// What an aggregate computes. All but a count are NULL over no values.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum AggregateFunction {
    /// `COUNT`.
    Count,
    /// `SUM`. One of whole numbers wraps in its type.
    Sum,
    /// `AVG`. One of whole numbers is truncated.
    Average,
    /// `MIN`.
    Min,
    /// `MAX`.
    Max,
    /// A variance or a standard deviation.
    Spread {
        /// Whether it divides by one less than the count, as for a sample of a population.
        sample: bool,
        /// Whether it is the standard deviation.
        root: bool,
    },
    /// `FIRST_VALUE`, in order of arrival.
    First,
    /// `LAST_VALUE`, in order of arrival.
    Last,
    /// `LISTAGG`: the texts joined in order of arrival.
    Join {
        /// Goes between each two.
        separator: String,
    },
    /// Gathers the values into an array, from which a scalar function can compute anything else.
    Collect,
    /// `COLLECT`: a map from each value to how often it is there.
    Multiset,
    /// `PERCENTILE`, of `DOUBLE`s.
    Percentile {
        /// From 0 for the least value to 1 for the greatest.
        share: f64,
    },
}

impl AggregateFunction {
    /// The names by which a script may call one.
    pub const NAMES: [&str; 17] = [
        "COUNT",
        "SUM",
        "AVG",
        "MIN",
        "MAX",
        "STDDEV",
        "STDDEV_SAMP",
        "STDDEV_POP",
        "VARIANCE",
        "VAR_SAMP",
        "VAR_POP",
        "FIRST_VALUE",
        "LAST_VALUE",
        "LISTAGG",
        "ARRAY_AGG",
        "COLLECT",
        "PERCENTILE",
    ];

    /// The function with this name in capitals, if there is one.
    pub fn named(name: &str) -> Option<Self> {
        Some(match name {
            "COUNT" => Self::Count,
            "SUM" => Self::Sum,
            "AVG" => Self::Average,
            "MIN" => Self::Min,
            "MAX" => Self::Max,
            "STDDEV" | "STDDEV_SAMP" | "STDDEV_POP" | "VARIANCE" | "VAR_SAMP" | "VAR_POP" => {
                Self::Spread { sample: !name.ends_with("_POP"), root: name.starts_with("STDDEV") }
            }
            "FIRST_VALUE" => Self::First,
            "LAST_VALUE" => Self::Last,
            "LISTAGG" => Self::Join { separator: ",".into() },
            "ARRAY_AGG" | "COLLECT" | "PERCENTILE" | "$GATHER" => Self::Collect,
            _ => return None,
        })
    }

    /// The result's type, or else what the argument should have been.
    pub fn result_type(&self, argument: &Type) -> Result<Type, &'static str> {
        match (self, argument) {
            (Self::Count, _) => Ok(Type::BigInt),
            (Self::Min | Self::Max | Self::First | Self::Last, _) | (Self::Join { .. }, Type::String) => {
                Ok(argument.clone())
            }
            (Self::Join { .. }, _) => Err("text"),
            (Self::Collect, _) => Ok(Type::Array(argument.clone().into())),
            (Self::Multiset, _) => Ok(Type::Map(argument.clone().into(), Type::Int.into())),
            (Self::Sum, Type::Decimal(_, scale)) => Ok(Type::Decimal(MAX_PRECISION, *scale)),
            (_, Type::Decimal(_, scale)) => {
                Ok(Type::Decimal(MAX_PRECISION, (*scale).max(MIN_QUOTIENT_SCALE)))
            }
            _ if argument.is_numeric() => Ok(argument.clone()),
            _ => Err("a number"),
        }
    }
}

impl Aggregate {
    /// Whether rows must arrive in their first order for every digit of the result to be the same.
    pub fn needs_order(&self) -> bool {
        match self.function {
            AggregateFunction::First
            | AggregateFunction::Last
            | AggregateFunction::Join { .. }
            | AggregateFunction::Collect => true,
            AggregateFunction::Sum | AggregateFunction::Average => self.result.layout() == Layout::Float,
            AggregateFunction::Spread { .. } => !self.result.is_integer(),
            AggregateFunction::Count
            | AggregateFunction::Min
            | AggregateFunction::Max
            | AggregateFunction::Multiset
            | AggregateFunction::Percentile { .. } => false,
        }
    }

    /// The same aggregate over columns that have moved.
    pub fn with_columns(&self, position: &mut impl FnMut(usize) -> usize) -> Self {
        let argument = self.argument.clone().map(|(at, kind)| (position(at), kind));
        Self { argument, filter: self.filter.map(position), ..self.clone() }
    }

    /// Whether its state grows with the values of its group.
    pub fn keeps_values(&self) -> bool {
        use AggregateFunction::{Collect, Join, Multiset, Percentile};
        self.distinct || matches!(self.function, Collect | Join { .. } | Multiset | Percentile { .. })
    }

    /// A row's argument, if the row counts. `column` gives its values.
    #[inline]
    pub(crate) fn argument_of<'a>(&self, column: impl Fn(usize) -> Value<'a>) -> Option<Value<'a>> {
        if self.filter.is_some_and(|at| column(at) != true.into()) {
            return None;
        }
        match &self.argument {
            Some((at, _)) => Some(column(*at)).filter(|value| !value.is_null()),
            None => Some(Value::Null),
        }
    }

    fn share(&self) -> f64 {
        let AggregateFunction::Percentile { share } = self.function else {
            unreachable!("invariant: only a percentile is asked for its share")
        };
        share
    }

    fn argument_type(&self) -> &Type {
        self.argument.as_ref().map_or(&Type::Null, |(_, kind)| kind)
    }
}

#[cfg(test)]
mod tests;
