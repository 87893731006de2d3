//! The last step of aggregates that gather a group's values into an array, and of scalar subqueries.

use std::collections::BTreeMap;

use isobar_types::{Type, Value};

use super::collections::element;
use super::signature::Returns::Computed;
use super::signature::Takes::{Any, Double, Integer, Text};
use super::signature::{Function, SAME, function};
use super::{ArgumentRow, Outcome};
use crate::{CallError, Expr};

pub fn all() -> Vec<Function> {
    vec![
        // Each value is gathered in a row of its own, since aggregates leave out NULLs.
        function("$ARRAY_AGG", &[Any], Computed(unwrapped_type), |row| {
            Ok(Value::List(row.items(0).iter().flat_map(Value::items).cloned().collect()))
        }),
        function("$COLLECT", &[Any], Computed(multiset_type), multiset).taking_nulls(),
        function("$PERCENTILE", &[Any, Double], Type::Double, percentile),
        // A subquery's value, and how many rows it has.
        function("$SINGLE", &[Any, Integer], SAME, |row| match row.integer(1) {
            ..=1 => Ok(row.values[0].clone()),
            rows => Err(CallError::new(format!(
                "a subquery that is used as a value gave {rows} rows; aggregate them, or add LIMIT 1"
            ))),
        })
        .taking_nulls(),
        // A row is spread over this array to repeat it.
        function("$COPIES", &[Integer], Type::Array(Type::Null.into()), |row| {
            Ok(Value::List(vec![Value::Null; row.integer(0).max(0) as usize]))
        }),
        function("$FAIL", &[Text], Type::Null, |row| Err(CallError::new(row.text(0)))),
    ]
}

fn unwrapped_type(arguments: &[Expr]) -> Result<Type, CallError> {
    match element(&arguments[0])? {
        Type::Row(mut fields) => Ok(Type::Array(fields.remove(0).kind.into())),
        other => Err(CallError::new(format!("needs rows, and these are {other}"))),
    }
}

fn multiset_type(arguments: &[Expr]) -> Result<Type, CallError> {
    Ok(Type::Map(element(&arguments[0])?.into(), Type::Int.into()))
}

/// A map from each value to how often it occurs.
fn multiset<'a>(row: &ArgumentRow<'a>) -> Outcome<'a> {
    let mut counts = BTreeMap::new();
    for item in row.items(0) {
        *counts.entry(item).or_insert(0) += 1;
    }
    let entries = counts.into_iter().map(|(item, count)| Value::List(vec![item.clone(), count.into()]));
    Ok(Value::List(entries.collect()))
}

/// Interpolates between the two nearest values.
fn percentile<'a>(row: &ArgumentRow<'a>) -> Outcome<'a> {
    let share = row.float(1);
    if !(0.0..=1.0).contains(&share) {
        return Err(CallError::new(format!("the percentage must be from 0 to 1, and is {share}")));
    }
    let mut values: Vec<_> = row.items(0).iter().filter_map(Value::float).collect();
    values.sort_by(f64::total_cmp);
    let place = share * values.len().saturating_sub(1) as f64;
    let around = values.get(place.floor() as usize).zip(values.get(place.ceil() as usize));
    Ok(around.map(|(below, above)| below + (above - below) * place.fract()).into())
}
