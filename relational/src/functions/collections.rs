//! Functions of rows, arrays and maps, and of several values of any one type.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::interleave;
use isobar_types::column::{self, ColumnReader};
use isobar_types::{Field, Type, Value, dictionary};

use super::signature::Returns::Computed;
use super::signature::Takes::{Alike, Any, Regex, Text};
use super::signature::{Function, SAME, columnar, function};
use super::{ArgumentRow, Outcome, regex_cache};
use crate::{CallError, Expr};

pub fn all() -> Vec<Function> {
    vec![
        function("GREATEST", &[Alike], SAME, |row| Ok(row.values.iter().max().cloned().into())).variadic(),
        function("LEAST", &[Alike], SAME, |row| Ok(row.values.iter().min().cloned().into())).variadic(),
        columnar("ROW", &[Any], Computed(row_type), rows).variadic().taking_nulls(),
        columnar("$ARRAY", &[Alike], Computed(|items| Ok(Type::Array(items[0].kind.clone().into()))), arrays)
            .variadic()
            .taking_nulls(),
        function("MAP_FROM_ARRAYS", &[Any, Any], Computed(map_type), |row| map(row.items(0), row.items(1))),
        function("TYPEOF", &[Any], Type::String, |row| Ok(row.kind(0).to_string().into())).taking_nulls(),
        columnar("$ITEM", &[Any, Any], Computed(item_type), items),
        columnar(
            "CARDINALITY",
            &[Any],
            Computed(|arguments| element(&arguments[0]).map(|_| Type::Int)),
            |_, columns| {
                let lists = columns[0].as_list::<i32>();
                let lengths = lists.offsets().lengths().map(|length| length as i64);
                Ok(Arc::new(Int64Array::new(lengths.collect(), lists.nulls().cloned())))
            },
        ),
        function("ARRAY_CONTAINS", &[Any, Any], Computed(contains_type), |row| {
            Ok((!row.values[0].is_null()).then(|| row.items(0).contains(&row.values[1])).into())
        })
        .taking_nulls(),
        function("ARRAY_JOIN", &[Any, Text, Text], Computed(joined_type), |row| {
            let for_null = row.values.get(2).and_then(Value::text);
            let texts = Vec::from_iter(row.items(0).iter().filter_map(|item| item.text().or(for_null)));
            super::check_value_size(texts.iter().map(|text| text.len() + row.text(1).len()).sum())?;
            Ok(texts.join(row.text(1)).into())
        })
        .optional(1),
        function(
            "STR_TO_MAP",
            &[Text, Regex, Regex],
            Type::Map(Type::String.into(), Type::String.into()),
            text_to_map,
        )
        .optional(2),
        function("SPLIT", &[Text, Text], Type::Array(Type::String.into()), |row| {
            let pieces =
                row.text(0).split(row.text(1)).filter(|piece| !piece.is_empty() || !row.text(1).is_empty());
            Ok(Value::List(pieces.filter(|_| !row.text(0).is_empty()).map(Value::from).collect()))
        }),
    ]
}

fn rows(call: &Expr, columns: &[ArrayRef]) -> Result<ArrayRef, CallError> {
    let Type::Row(fields) = &call.kind else { unreachable!("invariant: ROW gives a row") };
    Ok(column::from_fields(fields, expanded(columns)?, NullBuffer::new_valid(columns[0].len())))
}

fn arrays(call: &Expr, columns: &[ArrayRef]) -> Result<ArrayRef, CallError> {
    let columns = expanded(columns)?;
    super::check_batch_size(columns.iter().map(|column| dictionary::expanded_bytes(column)).sum())?;
    let rows = columns[0].len();
    let places = Vec::from_iter((0..rows).flat_map(|row| (0..columns.len()).map(move |at| (at, row))));
    let elements = interleave(&Vec::from_iter(columns.iter().map(AsRef::as_ref)), &places)
        .map_err(|error| CallError::new(error.to_string()))?;
    let offsets = OffsetBuffer::from_repeated_length(columns.len(), rows);
    Ok(column::from_elements(&call.arguments[0].kind, offsets, elements, None))
}

fn expanded(columns: &[ArrayRef]) -> Result<Vec<ArrayRef>, CallError> {
    let expand = |column: &ArrayRef| {
        dictionary::expand(column.clone()).map_err(|error| CallError::new(error.to_string()))
    };
    columns.iter().map(expand).collect()
}

/// Splits the text into entries by the second argument, and each entry into its key and value by the third.
fn text_to_map<'a>(row: &ArgumentRow<'a>) -> Outcome<'a> {
    let between_entries = regex_cache::compile(row.text_or(1, ","))?;
    let within_entry = regex_cache::compile(row.text_or(2, "="))?;
    let mut keys = Vec::new();
    let mut values = Vec::new();
    for entry in between_entries.split(row.text(0), 0)? {
        let parts = within_entry.split(entry, 2)?;
        keys.push(Value::from(parts.first().copied()));
        values.push(Value::from(parts.get(1).copied()));
    }
    map(&keys, &values)
}

fn row_type(fields: &[Expr]) -> Result<Type, CallError> {
    let field = |(at, field): (usize, &Expr)| Field::new(format!("EXPR${at}"), field.kind.clone());
    Ok(Type::Row(fields.iter().enumerate().map(field).collect()))
}

/// The type of an array's elements, or of a map's entries.
pub fn element(collection: &Expr) -> Result<Type, CallError> {
    let kind = &collection.kind;
    kind.element().ok_or_else(|| CallError::new(format!("needs an array or a map, and this is {kind}")))
}

/// Whether values of the two types can be compared as they are.
fn alike(left: &Type, right: &Type) -> bool {
    left == right || *right == Type::Null || (left.is_integer() && right.is_integer())
}

/// `BOOLEAN`, if the second argument can be looked for in the first.
pub fn contains_type(arguments: &[Expr]) -> Result<Type, CallError> {
    match (element(&arguments[0])?, &arguments[1].kind) {
        (element, sought) if alike(&element, sought) => Ok(Type::Boolean),
        (element, sought) => {
            Err(CallError::new(format!("cannot look for {sought} among {element}; CAST it")))
        }
    }
}

fn joined_type(arguments: &[Expr]) -> Result<Type, CallError> {
    match element(&arguments[0])? {
        Type::String => Ok(Type::String),
        _ => Err(CallError::new("needs an array of text")),
    }
}

fn map_type(arrays: &[Expr]) -> Result<Type, CallError> {
    Ok(Type::Map(element(&arrays[0])?.into(), element(&arrays[1])?.into()))
}

/// The last value for a key wins.
pub fn map<'a>(keys: &[Value<'a>], values: &[Value<'a>]) -> Outcome<'a> {
    if keys.len() != values.len() {
        return Err(CallError::new(format!("there are {} keys and {} values", keys.len(), values.len())));
    }
    let last = (0..keys.len()).filter(|at| !keys[at + 1..].contains(&keys[*at]));
    Ok(Value::List(last.map(|at| Value::List(vec![keys[at].clone(), values[at].clone()])).collect()))
}

fn item_type(arguments: &[Expr]) -> Result<Type, CallError> {
    match (&arguments[0].kind, &arguments[1].kind) {
        (Type::Array(element), index) if index.is_integer() => Ok((**element).clone()),
        (Type::Map(key, value), index) if alike(key, index) => Ok((**value).clone()),
        (collection, index) => Err(CallError::new(format!("[…] cannot look up {index} in {collection}"))),
    }
}

/// Each array's element, counted from 1, or each map's value. NULL if there is none.
fn items(call: &Expr, columns: &[ArrayRef]) -> Result<ArrayRef, CallError> {
    let lists = columns[0].as_list::<i32>();
    let indexes = ColumnReader::new(&columns[1]);
    let entries = matches!(call.arguments[0].kind, Type::Map(..)).then(|| lists.values().as_struct());
    let keys = entries.map(|entries| ColumnReader::new(entries.column(0)));
    let position = |row: usize| {
        if lists.is_null(row) || indexes.is_null(row) {
            return None;
        }
        let mut positions = lists.offsets()[row] as u32..lists.offsets()[row + 1] as u32;
        let index = indexes.get(row);
        match &keys {
            Some(keys) => positions.find(|at| keys.get(*at as usize) == index),
            None => positions.nth(usize::try_from(index.integer()?.saturating_sub(1)).ok()?),
        }
    };
    let values = entries.map_or(lists.values(), |entries| entries.column(1));
    dictionary::gather(values, &column::primitives((0..lists.len()).map(position)))
        .map_err(|error| CallError::new(error.to_string()))
}
