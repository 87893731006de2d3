//! Functions that write JSON, or test whether text is JSON.

use std::collections::BTreeMap;

use isobar_dataflow::{Type, Value};
use serde_json::Value as Json;

use super::Row;
use super::signature::Takes::{Any, Text};
use super::signature::{Function, function};
use crate::expression::to_text;

pub fn all() -> Vec<Function> {
    vec![
        function("$IS_JSON", &[Text, Text], Type::Boolean, |row| {
            let fits = |json: Json| match row.text(1) {
                "ARRAY" => json.is_array(),
                "OBJECT" => json.is_object(),
                "SCALAR" => !json.is_array() && !json.is_object(),
                _ => true,
            };
            Ok(serde_json::from_str(row.text(0)).is_ok_and(fits).into())
        })
        .taking_nulls(),
        function("JSON", &[Text], Type::String, |row| {
            let json = serde_json::from_str::<Json>(row.text(0)).map(|json| json.to_string());
            Ok(json.map_err(|why| format!("'{:.80}' is not JSON: {why}", row.text(0)))?.into())
        }),
        function("JSON_QUOTE", &[Text], Type::String, |row| Ok(quote(row.text(0)).into())),
        function("JSON_UNQUOTE", &[Text], Type::String, |row| {
            Ok(serde_json::from_str::<String>(row.text(0)).map_or_else(|_| row.text(0).into(), Value::from))
        }),
        function("JSON_STRING", &[Any], Type::String, |row| Ok(write(row.kind(0), &row.values[0]).into())),
        // These two take an array of rows that end in JSON text, and what to do ON NULL.
        function("$JSON_ARRAY", &[Any, Text], Type::String, |row| {
            Ok(array(members(row).map(|(_, json)| json)).into())
        })
        .taking_nulls(),
        function("$JSON_OBJECT", &[Any, Text], Type::String, |row| {
            let named = members(row).map(|(key, json)| Some((key.text()?.to_owned(), json)));
            Ok(object(named.collect::<Option<_>>().ok_or("a key is NULL, and must be text")?).into())
        })
        .taking_nulls(),
    ]
}

fn members<'a, 'b>(row: &'b Row<'a>) -> impl Iterator<Item = (&'b Value<'a>, String)> {
    let for_null = (row.text(1) == "NULL").then_some("null");
    let member = move |fields: &'b [Value<'a>]| {
        Some((fields.first()?, fields.last()?.text().or(for_null)?.to_owned()))
    };
    row.items(0).iter().map(Value::items).filter_map(member)
}

fn quote(text: &str) -> String {
    Json::from(text).to_string()
}

fn array(elements: impl Iterator<Item = String>) -> String {
    format!("[{}]", elements.collect::<Vec<_>>().join(","))
}

/// As in Flink, members are in the order of their keys.
fn object(members: BTreeMap<String, String>) -> String {
    let members: Vec<_> = members.iter().map(|(key, json)| format!("{}:{json}", quote(key))).collect();
    format!("{{{}}}", members.join(","))
}

fn write(kind: &Type, value: &Value) -> String {
    let items = value.items().iter();
    match (kind, value) {
        (_, Value::Null) => "null".into(),
        (_, Value::Boolean(truth)) => truth.to_string(),
        (Type::Array(element), _) => array(items.map(|item| write(element, item))),
        (Type::Row(fields), _) => object(
            fields.iter().zip(items).map(|(it, item)| (it.name.clone(), write(&it.kind, item))).collect(),
        ),
        (Type::Map(key, kind), _) => {
            object(items.map(Value::items).map(|it| (to_text(key, &it[0]), write(kind, &it[1]))).collect())
        }
        (Type::Timestamp(_), _) => quote(&to_text(kind, value).replace(' ', "T")),
        (Type::Zoned(precision, _), _) => {
            quote(&(to_text(&Type::Timestamp(*precision), value).replace(' ', "T") + "Z"))
        }
        _ if kind.is_numeric() && value.float().is_none_or(f64::is_finite) => to_text(kind, value),
        _ => quote(&to_text(kind, value)),
    }
}
