//! Functions of rows, arrays and maps, and of several values of any one type.

use isobar_dataflow::{Field, Type, Value};

use super::signature::Returns::Computed;
use super::signature::Takes::{Alike, Any, Text};
use super::signature::{Function, SAME, function};
use super::{Outcome, Row};
use crate::Expr;

pub fn all() -> Vec<Function> {
    vec![
        function("GREATEST", &[Alike], SAME, |row| Ok(row.values.iter().max().cloned().into())).variadic(),
        function("LEAST", &[Alike], SAME, |row| Ok(row.values.iter().min().cloned().into())).variadic(),
        function("ROW", &[Any], Computed(row_type), list).variadic().taking_nulls(),
        function("$ARRAY", &[Alike], Computed(|items| Ok(Type::Array(items[0].kind.clone().into()))), list)
            .variadic()
            .taking_nulls(),
        function("MAP_FROM_ARRAYS", &[Any, Any], Computed(map_type), map),
        function("$ITEM", &[Any, Any], Computed(item_type), item),
        function(
            "CARDINALITY",
            &[Any],
            Computed(|arguments| element(&arguments[0]).map(|_| Type::Int)),
            |row| Ok((row.values[0].items().len() as i64).into()),
        ),
        function("SPLIT", &[Text, Text], Type::Array(Type::String.into()), |row| {
            let pieces =
                row.text(0).split(row.text(1)).filter(|piece| !piece.is_empty() || !row.text(1).is_empty());
            Ok(Value::List(pieces.filter(|_| !row.text(0).is_empty()).map(Value::from).collect()))
        }),
    ]
}

fn list<'a>(row: &Row<'a>) -> Outcome<'a> {
    Ok(Value::List(row.values.clone()))
}

fn row_type(fields: &[Expr]) -> Result<Type, String> {
    let field = |(at, field): (usize, &Expr)| Field::new(format!("EXPR${at}"), field.kind.clone());
    Ok(Type::Row(fields.iter().enumerate().map(field).collect()))
}

fn element(collection: &Expr) -> Result<Type, String> {
    collection
        .kind
        .element()
        .ok_or_else(|| format!("needs an array or a map, and this is {}", collection.kind))
}

fn map_type(arrays: &[Expr]) -> Result<Type, String> {
    Ok(Type::Map(element(&arrays[0])?.into(), element(&arrays[1])?.into()))
}

/// The last value for a key wins.
fn map<'a>(row: &Row<'a>) -> Outcome<'a> {
    let (keys, values) = (row.values[0].items(), row.values[1].items());
    if keys.len() != values.len() {
        return Err(format!("there are {} keys and {} values", keys.len(), values.len()));
    }
    let last = (0..keys.len()).filter(|at| !keys[at + 1..].contains(&keys[*at]));
    Ok(Value::List(last.map(|at| Value::List(vec![keys[at].clone(), values[at].clone()])).collect()))
}

fn item_type(arguments: &[Expr]) -> Result<Type, String> {
    match (&arguments[0].kind, &arguments[1].kind) {
        (Type::Array(element), index) if index.is_integer() => Ok((**element).clone()),
        (Type::Map(key, value), index) if **key == *index || (key.is_integer() && index.is_integer()) => {
            Ok((**value).clone())
        }
        (collection, index) => Err(format!("[…] cannot look up {index} in {collection}")),
    }
}

/// An array's element, counted from 1, or a map's value. NULL if there is none.
fn item<'a>(row: &Row<'a>) -> Outcome<'a> {
    let items = row.values[0].items();
    let found = match row.kind(0) {
        Type::Array(_) => usize::try_from(row.integer(1).saturating_sub(1)).ok().and_then(|at| items.get(at)),
        _ => items.iter().map(Value::items).find(|entry| entry[0] == row.values[1]).map(|entry| &entry[1]),
    };
    Ok(found.cloned().into())
}
