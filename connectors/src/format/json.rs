//! Finds the wanted fields in JSON lines. Other fields are checked for syntax and not decoded.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;

use isobar_dataflow::{Layout, Type, Value};
use serde::de::{DeserializeSeed, IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;

use super::cells::{Cell, Cells};
use super::convert;
use crate::{Options, Planned};

#[derive(Clone, Serialize, Deserialize)]
pub struct Dialect {
    fails_on_missing_field: bool,
}

impl Dialect {
    pub fn plan(options: &mut Options) -> Planned<Self> {
        // Both standards are always read.
        let known = |name: &str| matches!(name, "SQL" | "ISO-8601").then_some(());
        options.read("json.timestamp-format.standard", "'SQL' or 'ISO-8601'", known)?;
        Ok(Self { fails_on_missing_field: options.flag("json.fail-on-missing-field")? })
    }
}

/// A JSON string, borrowed unless it has escapes.
#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

/// Reads an object, leaving the JSON of the field with each of `names` in `fields`.
struct Object<'a, 'text> {
    names: &'a [&'a str],
    fields: &'a mut [Option<&'text str>],
}

impl<'text> DeserializeSeed<'text> for Object<'_, 'text> {
    type Value = ();

    fn deserialize<D: Deserializer<'text>>(self, input: D) -> Result<(), D::Error> {
        input.deserialize_map(self)
    }
}

impl<'text> Visitor<'text> for Object<'_, 'text> {
    type Value = ();

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("an object")
    }

    fn visit_map<A: MapAccess<'text>>(self, mut object: A) -> Result<(), A::Error> {
        while let Some(Text(key)) = object.next_key()? {
            match self.names.iter().position(|name| *name == key) {
                Some(at) => self.fields[at] = Some(object.next_value::<&RawValue>()?.get()),
                None => drop(object.next_value::<IgnoredAny>()?),
            }
        }
        Ok(())
    }
}

pub fn split(dialect: &Dialect, mut cells: Cells) -> Cells {
    let Cells { stream, text, found } = &mut cells;
    let columns: Vec<_> = stream.format.wanted_columns().collect();
    let names: Vec<_> = columns.iter().map(|column| column.name.as_str()).collect();
    let place = |part: &str| {
        let start = part.as_ptr().addr() - text.as_ptr().addr();
        start..start + part.len()
    };
    let (mut fields, mut row) = (vec![None; names.len()], vec![Cell::NULL; names.len()]);
    for line in text.lines().filter(|line| !line.trim_ascii_start().is_empty()) {
        let mut read = || {
            fields.fill(None);
            let mut input = serde_json::Deserializer::from_str(line);
            Object { names: &names, fields: &mut fields }
                .deserialize(&mut input)
                .and_then(|()| input.end())
                .map_err(explain)?;
            for ((cell, field), column) in row.iter_mut().zip(&fields).zip(&columns) {
                *cell = match field.map(|json| unquoted(&column.kind, json)).transpose().map_err(explain)? {
                    None if dialect.fails_on_missing_field => {
                        return Err(format!("the field `{}` is missing", column.name));
                    }
                    None | Some(None) => Cell::NULL,
                    Some(Some(Cow::Borrowed(part))) => Cell::at(place(part)),
                    Some(Some(Cow::Owned(unescaped))) => found.keep_unescaped(&unescaped),
                };
            }
            Ok(())
        };
        let outcome = read().map(|()| row.as_slice());
        found.record(place(line), outcome, &stream.format);
    }
    cells
}

fn explain(error: serde_json::Error) -> String {
    let reason = error.to_string();
    let reason = reason.rsplit_once(" at line").map_or(reason.as_str(), |(reason, _)| reason);
    format!(
        "the JSON is wrong at column {} ({reason:.120}); each line must hold one whole object",
        error.column().max(1)
    )
}

/// The text that a value of `kind` is read from: a string's contents, or else the JSON itself.
fn unquoted<'a>(kind: &Type, json: &'a str) -> serde_json::Result<Option<Cow<'a, str>>> {
    Ok(match json {
        "null" => None,
        _ if !json.starts_with('"') || kind.layout() == Layout::Nested => Some(json.into()),
        _ if !json.contains('\\') => Some(json[1..json.len() - 1].into()),
        _ => Some(serde_json::from_str::<Text>(json)?.0),
    })
}

/// Reads a row, an array or a map.
pub fn nested(kind: &Type, json: &str) -> Option<Value<'static>> {
    let part = |kind: &Type, json: &RawValue| match unquoted(kind, json.get()).ok()? {
        None => Some(Value::Null),
        Some(text) if kind.layout() == Layout::Nested => nested(kind, &text),
        Some(text) => convert::scalar(kind, &text).map(Value::into_owned),
    };
    let object = || serde_json::from_str::<BTreeMap<String, &RawValue>>(json).ok();
    let items: Option<_> = match kind {
        Type::Row(fields) => {
            let object = object()?;
            fields
                .iter()
                .map(|field| {
                    object.get(&field.name).map_or(Some(Value::Null), |json| part(&field.kind, json))
                })
                .collect()
        }
        Type::Map(key_type, value_type) => {
            let entry = |(key, json): (String, _)| {
                Some(Value::List(vec![
                    convert::scalar(key_type, &key)?.into_owned(),
                    part(value_type, json)?,
                ]))
            };
            object()?.into_iter().map(entry).collect()
        }
        _ => {
            let element = kind.element()?;
            serde_json::from_str::<Vec<&RawValue>>(json)
                .ok()?
                .into_iter()
                .map(|json| part(&element, json))
                .collect()
        }
    };
    items.map(Value::List)
}
