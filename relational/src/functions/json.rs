//! Functions that write JSON, or test whether text is JSON.

use isobar_types::json::Rewriting;
use isobar_types::spelling::{Spelling, write_java_string};
use isobar_types::{Type, Value, decimal};
use serde_json::value::RawValue;

use super::signature::Takes::{Any, Text};
use super::signature::{Function, function};
use super::{ArgumentRow, Outcome};
use crate::CallError;
use crate::expression::to_text;

pub fn all() -> Vec<Function> {
    vec![
        function("$IS_JSON", &[Text, Text], Type::Boolean, |row| {
            let fits = |json: &RawValue| match row.text(1) {
                "ARRAY" => json.get().starts_with('['),
                "OBJECT" => json.get().starts_with('{'),
                "SCALAR" => !json.get().starts_with(['[', '{']),
                _ => true,
            };
            Ok(serde_json::from_str(row.text(0)).is_ok_and(fits).into())
        })
        .taking_nulls(),
        function("JSON", &[Text], Type::String, normalise),
        function("JSON_QUOTE", &[Text], Type::String, |row| Ok(quote_in_ascii(row.text(0)).into())),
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
            let named = members(row).map(|(key, json)| Some((key.text()?, json)));
            let named: Option<_> = named.collect();
            Ok(object(named.ok_or_else(|| CallError::new("a key is NULL, and must be text"))?).into())
        })
        .taking_nulls(),
    ]
}

/// The same JSON as Flink would write it.
fn normalise<'a>(row: &ArgumentRow<'a>) -> Outcome<'a> {
    let text = row.text(0);
    if let Err(why) = serde_json::from_str::<&RawValue>(text) {
        return Err(CallError::new(format!("'{text:.80}' is not JSON: {why}")));
    }
    let rewritten = Rewriting::AsFunction.apply(text);
    rewritten.map(Value::from).ok_or_else(|| CallError::new(format!("'{text:.80}' is nested too deep")))
}

/// The key and the JSON of each member, without the NULLs if they are to be absent.
fn members<'a, 'b>(row: &'b ArgumentRow<'a>) -> impl Iterator<Item = (&'b Value<'a>, &'b str)> {
    let for_null = (row.text(1) == "NULL").then_some("null");
    let member = move |fields: &'b [Value<'a>]| Some((fields.first()?, fields.last()?.text().or(for_null)?));
    row.items(0).iter().map(Value::items).filter_map(member)
}

fn quote(text: &str) -> String {
    let mut out = String::new();
    write_java_string(text, |_| false, &mut out);
    out
}

fn quote_in_ascii(text: &str) -> String {
    let mut out = String::new();
    for character in quote(text).chars() {
        match character {
            '/' => out += "\\/",
            _ if character.is_ascii() => out.push(character),
            _ => out.extend(character.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}"))),
        }
    }
    out
}

fn array(elements: impl Iterator<Item = impl AsRef<str>>) -> String {
    let mut out = String::from('[');
    for (at, element) in elements.enumerate() {
        out.extend([if at > 0 { "," } else { "" }, element.as_ref()]);
    }
    out + "]"
}

/// As in Flink, members are in the order of their keys, and of several with one key the last counts.
fn object(mut members: Vec<(impl AsRef<str>, impl AsRef<str>)>) -> String {
    members.reverse();
    members.sort_by(|(one, _), (other, _)| one.as_ref().cmp(other.as_ref()));
    members.dedup_by(|(one, _), (other, _)| one.as_ref() == other.as_ref());
    let bytes: usize = members.iter().map(|(key, json)| key.as_ref().len() + json.as_ref().len()).sum();
    let mut out = String::with_capacity(bytes + members.len() * r#""":,"#.len() + "{}".len());
    out.push('{');
    for (at, (key, json)) in members.iter().enumerate() {
        out.extend((at > 0).then_some(','));
        write_java_string(key.as_ref(), |_| false, &mut out);
        out.extend([":", json.as_ref()]);
    }
    out + "}"
}

/// Any value as JSON.
fn write(kind: &Type, value: &Value) -> String {
    let items = value.items().iter();
    match (kind, value) {
        (_, Value::Null) => "null".into(),
        (_, Value::Boolean(truth)) => truth.to_string(),
        (Type::Array(element), _) => array(items.map(|item| write(element, item))),
        (Type::Row(fields), _) => {
            let members =
                fields.iter().zip(items).map(|(field, item)| (&field.name, write(&field.kind, item)));
            object(members.collect())
        }
        (Type::Map(key, kind), _) => {
            let members =
                items.map(Value::items).map(|entry| (to_text(key, &entry[0]), write(kind, &entry[1])));
            object(members.collect())
        }
        _ if kind.is_integer() => to_text(kind, value),
        _ if kind.is_numeric() && value.float().is_none_or(f64::is_finite) => {
            let mut number = String::new();
            let written_as = if value.float().is_some() { &Type::Double } else { kind };
            decimal::rewrite_as_java(&to_text(written_as, value), &mut number);
            number
        }
        (_, Value::Text(text)) => quote(text),
        _ => {
            let mut text = String::new();
            Spelling { as_flink: true, iso: true, ..Spelling::default() }.write_field(kind, value, &mut text);
            quote(&text)
        }
    }
}
