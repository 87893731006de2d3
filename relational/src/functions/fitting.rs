//! What the planner adds to make a value fit a type: the lengths in a cast, and the scale of a comparison.

use std::borrow::Cow;

use isobar_types::decimal::{self, MAX_PRECISION};
use isobar_types::{Type, Value};

use super::check_value_size;
use super::signature::Returns::Computed;
use super::signature::Takes::Any;
use super::signature::{Function, SAME, function};
use crate::CallError;

pub fn all() -> Vec<Function> {
    vec![
        // It takes a number for each text and bytes in the type: the length, negative to pad too, or 0 for any.
        function("$FIT", &[Any, Any], SAME, |row| fit(row.kind(0), row.values[0].clone(), row.items(1))),
        // A number that is too large for the second argument's type becomes one that is larger than all of that type.
        function("$AT_SCALE", &[Any, Any], Computed(|arguments| Ok(arguments[1].kind.clone())), |row| {
            let limit = decimal::power_of_ten(MAX_PRECISION);
            let rescaled = |digits: i128| {
                decimal::rescale(digits, row.kind(0).scale(), row.kind(1).scale())
                    .unwrap_or(digits.signum() * limit)
            };
            Ok(row.values[0].digits().map(|digits| rescaled(digits).clamp(-limit, limit)).into())
        })
        .taking_nulls(),
    ]
}

/// Cuts or pads each text and bytes in a value to its own one of `lengths`.
fn fit<'a>(kind: &Type, value: Value<'a>, lengths: &[Value]) -> Result<Value<'a>, CallError> {
    let length = lengths.first().and_then(Value::integer).unwrap_or(0);
    let most = length.unsigned_abs() as usize;
    let pads = length < 0;
    Ok(match (value, kind) {
        (Value::List(items), Type::Row(fields)) => {
            let mut rest = lengths;
            let mut fitted = Vec::new();
            for (item, field) in items.into_iter().zip(fields) {
                fitted.push(fit(&field.kind, item, rest)?);
                rest = &rest[count_lengths(&field.kind)..];
            }
            Value::List(fitted)
        }
        (Value::List(items), _) => {
            let element = kind.element().unwrap_or(Type::Null);
            Value::List(items.into_iter().map(|item| fit(&element, item, lengths)).collect::<Result<_, _>>()?)
        }
        (Value::Text(text), _) if length != 0 => {
            if pads {
                check_value_size(most)?;
            }
            let padding = std::iter::repeat_n(' ', if pads { most } else { 0 });
            text.chars().chain(padding).take(most).collect::<String>().into()
        }
        (Value::Bytes(bytes), _) if length != 0 => {
            let mut bytes = bytes.into_owned();
            if pads {
                check_value_size(most)?;
                bytes.resize(most, 0);
            } else {
                bytes.truncate(most);
            }
            Value::Bytes(Cow::Owned(bytes))
        }
        (other, _) => other,
    })
}

/// How many lengths a value of this type uses.
fn count_lengths(kind: &Type) -> usize {
    match kind {
        Type::String | Type::Bytes => 1,
        Type::Row(fields) => fields.iter().map(|field| count_lengths(&field.kind)).sum(),
        _ => kind.element().map_or(0, |element| count_lengths(&element)),
    }
}
