//! Functions that make one array or map out of others.

use std::collections::BTreeSet;

use isobar_types::{Type, Value};

use super::collections::{contains_type, element, map};
use super::signature::Returns::{self, Computed};
use super::signature::Takes::{Alike, Any, Boolean, Integer};
use super::signature::{Function, function};
use super::{ArgumentRow, Outcome};
use crate::{CallError, Expr, common_type};

const ARRAY: Returns = Computed(|arguments| array_element(&arguments[0]).map(|_| arguments[0].kind.clone()));
const ELEMENT: Returns = Computed(|arguments| array_element(&arguments[0]));
/// The type of an array, if the second argument could be in it.
const HOLDING: Returns = Computed(|arguments| {
    let element = array_element(&arguments[0])?;
    let wider = contains_type(arguments).map(|_| common_type(&element, &arguments[1].kind))?;
    Ok(Type::Array(wider.unwrap_or(element).into()))
});
const POSITION: Returns = Computed(|arguments| contains_type(arguments).map(|_| Type::Int));
const MAP: Returns = Computed(|arguments| entry(&arguments[0]).map(|_| arguments[0].kind.clone()));
const KEYS: Returns = Computed(|arguments| entry(&arguments[0]).map(|(key, _)| Type::Array(key)));
const VALUES: Returns = Computed(|arguments| entry(&arguments[0]).map(|(_, value)| Type::Array(value)));

pub fn all() -> Vec<Function> {
    vec![
        function("ELEMENT", &[Any], ELEMENT, |row| match row.items(0) {
            items @ ([] | [_]) => Ok(items.first().cloned().into()),
            items => {
                Err(CallError::new(format!("the array has {} elements, and may have only one", items.len())))
            }
        }),
        function("ARRAY_MAX", &[Any], ELEMENT, |row| Ok(row.non_null_items(0).max().cloned().into())),
        function("ARRAY_MIN", &[Any], ELEMENT, |row| Ok(row.non_null_items(0).min().cloned().into())),
        function("ARRAY_POSITION", &[Any, Any], POSITION, |row| {
            let found = row.items(0).iter().position(|item| *item == row.values[1]);
            Ok(found.map_or(0, |at| at as i64 + 1).into())
        }),
        function("ARRAY_APPEND", &[Any, Any], HOLDING, |row| {
            row.unless_null(row.items(0).iter().chain(&row.values[1..]))
        })
        .taking_nulls(),
        function("ARRAY_PREPEND", &[Any, Any], HOLDING, |row| {
            row.unless_null(row.values[1..].iter().chain(row.items(0)))
        })
        .taking_nulls(),
        function("ARRAY_REMOVE", &[Any, Any], HOLDING, |row| {
            row.unless_null(row.items(0).iter().filter(|item| **item != row.values[1]))
        })
        .taking_nulls(),
        function("ARRAY_REVERSE", &[Any], ARRAY, |row| array(row.items(0).iter().rev())),
        function("ARRAY_CONCAT", &[Alike], ARRAY, |row| array(row.values.iter().flat_map(Value::items)))
            .variadic(),
        function("ARRAY_DISTINCT", &[Any], ARRAY, |row| distinct(row.items(0).iter())),
        function("ARRAY_UNION", &[Alike, Alike], ARRAY, |row| {
            distinct(row.values.iter().flat_map(Value::items))
        }),
        function("ARRAY_EXCEPT", &[Alike, Alike], ARRAY, |row| among_second(row, false)),
        function("ARRAY_INTERSECT", &[Alike, Alike], ARRAY, |row| among_second(row, true)),
        function("ARRAY_SLICE", &[Any, Integer, Integer], ARRAY, slice).optional(1),
        function("ARRAY_SORT", &[Any, Boolean, Boolean], ARRAY, sort).optional(2),
        function("MAP_KEYS", &[Any], KEYS, |row| array(row.items(0).iter().map(|entry| &entry.items()[0]))),
        function("MAP_VALUES", &[Any], VALUES, |row| {
            array(row.items(0).iter().map(|entry| &entry.items()[1]))
        }),
        function("MAP_ENTRIES", &[Any], Computed(entries_type), |row| array(row.items(0).iter())),
        function("MAP_UNION", &[Alike], MAP, |row| {
            let entries = row.values.iter().flat_map(Value::items).map(Value::items);
            let (keys, values): (Vec<_>, Vec<_>) =
                entries.map(|entry| (entry[0].clone(), entry[1].clone())).unzip();
            map(&keys, &values)
        })
        .variadic(),
    ]
}

impl<'a> ArgumentRow<'a> {
    fn non_null_items(&self, at: usize) -> impl Iterator<Item = &Value<'a>> {
        self.items(at).iter().filter(|item| !item.is_null())
    }

    /// An array of the items, unless the first argument is NULL.
    fn unless_null<'b>(&'b self, items: impl Iterator<Item = &'b Value<'a>>) -> Outcome<'a> {
        if self.values[0].is_null() { Ok(Value::Null) } else { array(items) }
    }
}

fn array_element(array: &Expr) -> Result<Type, CallError> {
    match &array.kind {
        Type::Array(element) => Ok((**element).clone()),
        other => Err(CallError::new(format!("needs an array, and this is {other}"))),
    }
}

/// The types of a map's keys and of its values.
fn entry(map: &Expr) -> Result<(Box<Type>, Box<Type>), CallError> {
    match map.kind.clone() {
        Type::Map(key, value) => Ok((key, value)),
        other => Err(CallError::new(format!("needs a map, and this is {other}"))),
    }
}

fn entries_type(arguments: &[Expr]) -> Result<Type, CallError> {
    entry(&arguments[0]).and(element(&arguments[0])).map(|entry| Type::Array(entry.into()))
}

fn array<'a: 'b, 'b>(items: impl Iterator<Item = &'b Value<'a>>) -> Outcome<'a> {
    Ok(Value::List(items.cloned().collect()))
}

fn distinct<'a: 'b, 'b>(items: impl Iterator<Item = &'b Value<'a>>) -> Outcome<'a> {
    let mut seen = BTreeSet::new();
    array(items.filter(|item| seen.insert(*item)))
}

/// The first array's distinct elements that are, or are not, in the second.
fn among_second<'a>(row: &ArgumentRow<'a>, wanted: bool) -> Outcome<'a> {
    let second = BTreeSet::from_iter(row.items(1));
    distinct(row.items(0).iter().filter(|item| second.contains(item) == wanted))
}

/// Both ends are included. They count from 1, or from the back if they are negative.
fn slice<'a>(row: &ArgumentRow<'a>) -> Outcome<'a> {
    let length = row.items(0).len() as i64;
    let place =
        |index: i64| if index < 0 { index.saturating_add(length + 1).max(0) } else { index.max(1) } as usize;
    let first = place(row.integer(1));
    let last = place(row.integer_or(2, length));
    array(row.items(0).iter().take(last).skip(first.saturating_sub(1)))
}

fn sort<'a>(row: &ArgumentRow<'a>) -> Outcome<'a> {
    let flag = |at: usize| row.values.get(at).and_then(Value::boolean);
    let ascending = flag(1).unwrap_or(true);
    let nulls_first = flag(2).unwrap_or(ascending);
    let mut items = row.items(0).to_vec();
    items.sort_by(|left, right| if ascending { left.cmp(right) } else { right.cmp(left) });
    items.sort_by_key(|item| item.is_null() != nulls_first);
    Ok(Value::List(items))
}
