//! The changes of a type that stored values can follow: a wider number, and a `ROW` with other fields.

use crate::decimal::{self, MAX_PRECISION};
use crate::{Field, Layout, Type, Value};

/// Whether both are exact numbers, and each value of `old` is one of `new`.
pub fn holds_every_number(old: &Type, new: &Type) -> bool {
    match (old.digits(), new.digits()) {
        _ if new.is_integer() => old.is_integer() && old.bits() <= new.bits(),
        (Some((old_precision, old_scale)), Some((precision, scale))) => {
            old_scale <= scale && old_precision - old_scale <= precision - scale
        }
        _ => false,
    }
}

/// Whether [`convert`] takes values of `old` to `new`. A decimal that can get no wider may still get more fraction
/// digits, as a sum of wider decimals does.
pub fn widens(old: &Type, new: &Type) -> bool {
    match (old, new) {
        _ if old == new => true,
        (_, Type::Decimal(MAX_PRECISION, scale)) => old.digits().is_some() && old.scale() <= *scale,
        (Type::Row(old), Type::Row(new)) => {
            new.iter().all(|field| namesake(old, field).is_none_or(|at| widens(&old[at].kind, &field.kind)))
        }
        (Type::Array(old), Type::Array(new)) => widens(old, new),
        (Type::Map(old_key, old), Type::Map(key, new)) => widens(old_key, key) && widens(old, new),
        _ => holds_every_number(old, new),
    }
}

/// Whether a value has the same bytes in both.
pub fn has_same_encoding(old: &Type, new: &Type) -> bool {
    match (old, new, old.element(), new.element()) {
        (Type::Row(old), Type::Row(new), ..) => {
            let is_same = |(old, new): (&Field, &Field)| {
                old.name == new.name && has_same_encoding(&old.kind, &new.kind)
            };
            old.len() == new.len() && old.iter().zip(new).all(is_same)
        }
        (.., Some(old), Some(new)) => has_same_encoding(&old, &new),
        _ => old.layout() == new.layout() && old.layout() != Layout::Nested && old.scale() == new.scale(),
    }
}

/// The same value in the `new` type. A field that is new is NULL, and so is a number that does not fit.
pub fn convert<'a>(value: Value<'a>, old: &Type, new: &Type) -> Value<'a> {
    match (value, old, new) {
        (Value::List(mut values), Type::Row(old), Type::Row(new)) => {
            let field = |field: &Field| {
                Value::from(
                    namesake(old, field)
                        .map(|at| convert(std::mem::take(&mut values[at]), &old[at].kind, &field.kind)),
                )
            };
            Value::List(new.iter().map(field).collect())
        }
        (Value::List(items), ..) => match (old.element(), new.element()) {
            (Some(old), Some(new)) => {
                Value::List(items.into_iter().map(|item| convert(item, &old, &new)).collect())
            }
            _ => Value::Null,
        },
        (value, ..) if old.digits().is_none() || new.digits().is_none() => value,
        (value, ..) => {
            let digits = value.digits().and_then(|digits| decimal::rescale(digits, old.scale(), new.scale()));
            if new.is_integer() {
                digits.and_then(|digits| i64::try_from(digits).ok()).into()
            } else {
                digits.into()
            }
        }
    }
}

/// Each field that only `new` has, at any depth, after the `ROW` that it is in.
pub fn added_fields<'a>(old: &Type, new: &'a Type) -> Vec<(&'a Type, &'a str)> {
    match (old, new) {
        (Type::Row(old), Type::Row(fields)) => {
            let added = |field: &'a Field| match namesake(old, field) {
                Some(at) => added_fields(&old[at].kind, &field.kind),
                None => vec![(new, field.name.as_str())],
            };
            fields.iter().flat_map(added).collect()
        }
        (Type::Array(old), Type::Array(new)) | (Type::Map(_, old), Type::Map(_, new)) => {
            added_fields(old, new)
        }
        _ => Vec::new(),
    }
}

fn namesake(fields: &[Field], field: &Field) -> Option<usize> {
    fields.iter().position(|other| other.name == field.name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_widens_only_if_no_digit_is_lost() {
        for (old, new, expected) in [
            (Type::Int, Type::BigInt, true),
            (Type::BigInt, Type::Int, false),
            (Type::Int, Type::Decimal(12, 2), true),
            (Type::Int, Type::Decimal(11, 2), false),
            (Type::Decimal(5, 0), Type::BigInt, false),
            (Type::Decimal(6, 2), Type::Decimal(8, 4), true),
            (Type::Decimal(6, 2), Type::Decimal(6, 3), false),
            (Type::Decimal(38, 2), Type::Decimal(38, 4), true),
            (Type::Decimal(38, 4), Type::Decimal(38, 2), false),
            (Type::Int, Type::Double, false),
            (Type::Date, Type::BigInt, false),
        ] {
            assert_eq!(widens(&old, &new), expected, "{old} to {new}");
        }
    }

    #[test]
    fn fields_are_found_by_name() {
        let rows = |fields| Type::Array(Type::Row(fields).into());
        let old = rows(vec![Field::new("gone", Type::String), Field::new("price", Type::Int)]);
        let new = rows(vec![Field::new("price", Type::Decimal(12, 2)), Field::new("added", Type::Int)]);
        let list = |fields| Value::List(vec![Value::List(fields), Value::Null]);
        assert!(widens(&old, &new) && !has_same_encoding(&old, &new));
        assert_eq!(
            convert(list(vec!["a".into(), 7.into()]), &old, &new),
            list(vec![700_i128.into(), Value::Null])
        );
        assert_eq!(added_fields(&old, &new)[0].1, "added");
    }
}
