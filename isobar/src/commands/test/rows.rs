//! Between rows as a test file has them and rows of a table's types.

use std::collections::BTreeMap;

use isobar_dataflow::RowKind;
use isobar_types::{Field, Type, Value, nearest, text};
use serde_json::Value as Json;

/// The member that says which change a row is.
pub const CHANGE: &str = "_op";
const KINDS: [RowKind; 4] = [RowKind::Insert, RowKind::UpdateBefore, RowKind::UpdateAfter, RowKind::Delete];
/// YAML reads a number as a float, which holds this many digits.
const MAX_PLAIN_DIGITS: usize = 15;

/// A column that it leaves out is NULL.
pub type WrittenRow = BTreeMap<String, Json>;

/// A value for each column of a table.
#[derive(Clone, PartialEq)]
pub struct Row {
    pub kind: RowKind,
    pub values: Vec<Value<'static>>,
}

/// The error says which of the rows is wrong, and how.
pub fn read(columns: &[Field], written: &[WrittenRow]) -> Result<Vec<Row>, String> {
    let read = |(at, row): (usize, &WrittenRow)| {
        read_row(columns, row).map_err(|why| format!("row {}: {why}", at + 1))
    };
    written.iter().enumerate().map(read).collect()
}

fn read_row(columns: &[Field], row: &WrittenRow) -> Result<Row, String> {
    let kind = match row.get(CHANGE) {
        None => RowKind::Insert,
        Some(symbol) => {
            KINDS.into_iter().find(|kind| symbol == kind.symbol()).ok_or("`_op` must be +I, -U, +U or -D")?
        }
    };
    let members = row.iter().filter(|(name, _)| *name != CHANGE);
    Ok(Row { kind, values: read_fields(columns, members)? })
}

fn read_fields<'a>(
    fields: &[Field],
    members: impl Iterator<Item = (&'a String, &'a Json)>,
) -> Result<Vec<Value<'static>>, String> {
    let mut values = vec![Value::Null; fields.len()];
    for (name, json) in members {
        let Some(at) = fields.iter().position(|field| field.name == *name) else {
            let (near, _) = nearest(name, fields.iter().map(|field| field.name.as_str())).unwrap_or_default();
            return Err(format!("there is no stored column `{name}`; the nearest is `{near}`"));
        };
        values[at] = read_value(&fields[at].kind, json).map_err(|why| format!("`{name}`: {why}"))?;
    }
    Ok(values)
}

fn read_value(kind: &Type, json: &Json) -> Result<Value<'static>, String> {
    let parse = |kind: &Type, written: &str| {
        text::parse(&kind.in_zone(None), written)
            .map(Value::into_owned)
            .ok_or_else(|| format!("{json} is not a valid {kind}"))
    };
    match (kind, json) {
        (_, Json::Null) => Ok(Value::Null),
        (Type::Row(fields), Json::Object(members)) => read_fields(fields, members.iter()).map(Value::List),
        (Type::Array(element), Json::Array(items)) => {
            items.iter().map(|item| read_value(element, item)).collect::<Result<_, _>>().map(Value::List)
        }
        (Type::Map(key, value), Json::Object(members)) => {
            let entry = |(name, json): (&String, &Json)| {
                Ok(Value::List(vec![parse(key, name)?, read_value(value, json)?]))
            };
            Ok(in_order(kind, Value::List(members.iter().map(entry).collect::<Result<_, String>>()?)))
        }
        (_, Json::String(written)) => parse(kind, written),
        (Type::String, _) => Err("YAML does not take this for text; put it in quotes".into()),
        _ => parse(kind, &json.to_string()),
    }
}

/// With each map's entries sorted, since their order means nothing.
pub fn in_order(kind: &Type, value: Value<'static>) -> Value<'static> {
    let Value::List(items) = value else { return value };
    let element = kind.element().unwrap_or(Type::Null);
    let kind_at = |at: usize| if let Type::Row(fields) = kind { &fields[at].kind } else { &element };
    let mut items =
        Vec::from_iter(items.into_iter().enumerate().map(|(at, item)| in_order(kind_at(at), item)));
    if matches!(kind, Type::Map(..)) {
        items.sort();
    }
    Value::List(items)
}

/// As a test file would have it, on one line.
pub fn write(columns: &[Field], row: &Row, shows_change: bool) -> String {
    let change = shows_change.then(|| format!("{CHANGE}: {}", row.kind.symbol()));
    braced(change.into_iter().chain(columns.iter().zip(&row.values).map(write_member)))
}

/// In quotes, unless YAML is sure to take it for this very text.
pub fn write_name(name: &str) -> String {
    let is_word = name.starts_with(char::is_alphabetic)
        && name.chars().all(|part| part.is_alphanumeric() || part == '_');
    let is_keyword = ["null", "true", "false"].iter().any(|word| name.eq_ignore_ascii_case(word));
    if is_word && !is_keyword { name.to_owned() } else { Json::from(name).to_string() }
}

fn write_member((field, value): (&Field, &Value)) -> String {
    format!("{}: {}", write_name(&field.name), write_value(&field.kind, value))
}

fn write_value(kind: &Type, value: &Value) -> String {
    let spelt = |kind: &Type, value: &Value| {
        let mut spelt = String::new();
        text::write_result(&kind.in_zone(None), value, &mut spelt);
        spelt
    };
    match (kind, value) {
        (_, Value::Null) => "null".into(),
        (Type::Row(fields), Value::List(items)) => braced(fields.iter().zip(items).map(write_member)),
        (Type::Array(element), Value::List(items)) => {
            format!("[{}]", Vec::from_iter(items.iter().map(|item| write_value(element, item))).join(", "))
        }
        (Type::Map(key, value), Value::List(entries)) => braced(entries.iter().map(|entry| {
            format!(
                "{}: {}",
                Json::from(spelt(key, &entry.items()[0])),
                write_value(value, &entry.items()[1])
            )
        })),
        (_, Value::Float(number)) if number.is_finite() => spelt(kind, value),
        (Type::Decimal(..), _) if spelt(kind, value).len() <= MAX_PLAIN_DIGITS => spelt(kind, value),
        _ if kind.is_integer() || *kind == Type::Boolean => spelt(kind, value),
        _ => Json::from(spelt(kind, value)).to_string(),
    }
}

fn braced(members: impl Iterator<Item = String>) -> String {
    format!("{{{}}}", Vec::from_iter(members).join(", "))
}
