//! Aggregates of [`VALUE`], and their results computed from all of a group's rows at once.

use isobar_types::{Type, Value};

use super::{Cells, Record, VALUE};
use crate::{Aggregate, AggregateFunction, Aggregation};

/// The aggregate of [`VALUE`] that has this name in SQL.
pub fn named(name: &str) -> Aggregate {
    let function = AggregateFunction::named(name).unwrap();
    Aggregate {
        result: function.result_type(&Type::BigInt).unwrap(),
        function,
        argument: Some((VALUE, Type::BigInt)),
        filter: None,
        distinct: false,
    }
}

/// By one key, each kind of aggregate whose result does not depend on the order of its rows.
pub fn unordered(retracting: bool) -> Aggregation {
    let mut aggregates = vec![Aggregate { argument: None, ..named("COUNT") }];
    aggregates.extend(["COUNT", "SUM", "AVG", "MIN", "MAX", "VAR_POP"].map(named));
    aggregates.extend(["COUNT", "SUM"].map(|name| Aggregate { distinct: true, ..named(name) }));
    Aggregation { keys: vec![Type::BigInt], aggregates, retracting, input_width: None }
}

/// The key of a group, and then the result of each of [`unordered`].
pub fn results(group: &[Record]) -> Cells {
    let mut cells = vec![group[0].key.into()];
    cells.extend(unordered(false).aggregates.iter().map(|aggregate| result(aggregate, group)));
    cells
}

pub fn result(aggregate: &Aggregate, rows: &[Record]) -> Value<'static> {
    if aggregate.argument.is_none() {
        return (rows.len() as i64).into();
    }
    let mut values: Vec<_> = rows.iter().filter_map(|row| row.value).collect();
    if aggregate.distinct {
        values.sort_unstable();
        values.dedup();
    }
    let count = values.len() as i64;
    let sum: i64 = values.iter().sum();
    match aggregate.function {
        AggregateFunction::Count => count.into(),
        _ if values.is_empty() => Value::Null,
        AggregateFunction::Sum => sum.into(),
        AggregateFunction::Average => (sum / count).into(),
        AggregateFunction::Min => values.into_iter().min().into(),
        AggregateFunction::Max => values.into_iter().max().into(),
        AggregateFunction::Spread { sample: false, root: false } => {
            let scaled_squares: i64 = values.iter().map(|value| (value * count - sum).pow(2)).sum();
            (scaled_squares / count.pow(3)).into()
        }
        AggregateFunction::First => values.first().copied().into(),
        AggregateFunction::Last => values.last().copied().into(),
        AggregateFunction::Collect => Value::List(values.into_iter().map(Value::from).collect()),
        _ => panic!("{aggregate:?} has no model"),
    }
}
