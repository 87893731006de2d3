//! Finds the wanted fields in JSON lines. Other fields are checked for syntax and not decoded.
//!
//! `scan` reads a plain line in one pass. What it gives up on goes to serde, and then to `loose`, which takes
//! out what is not standard JSON.

pub(super) mod loose;
pub(crate) mod options;
mod scan;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;

use hashbrown::HashMap;
use isobar_dataflow::FaultKind;
use isobar_types::json::Rewriting;
use isobar_types::{Field, Layout, Type, Value};
use serde::de::{DeserializeSeed, IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;

use super::cells::{Cell, Cells, Findings};
use super::{Format, Plan, Syntax, TextFormat, convert, options as shared};
use crate::{OptionSpec, Options, Planned};
use scan::{Scanner, Shape};

/// `json`.
pub struct Json;

impl Format for Json {
    fn name(&self) -> &'static str {
        "json"
    }

    fn options(&self) -> Vec<OptionSpec> {
        [options::of_json_alone(), shared_options()].concat()
    }

    fn text(&self) -> Option<Plan<TextFormat>> {
        Some(|table, wanted, options| {
            let fails_on_missing_field = options.value(&options::NEEDS_FIELDS)?;
            let syntax = Syntax::Json(Dialect { fails_on_missing_field, ..Dialect::plan(options)? });
            TextFormat::new(syntax, None, table, wanted, options)
        })
    }
}

/// The options that every format of JSON has.
pub(super) fn shared_options() -> Vec<OptionSpec> {
    [options::of_dialect(), shared::of_text(), shared::of_times(), shared::of_bad_rows()].concat()
}

/// A table's JSON options.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Dialect {
    fails_on_missing_field: bool,
    /// Whether a timestamp is written with a `T`. Both standards are always read.
    pub writes_iso: bool,
    pub omits_nulls: bool,
    #[serde(default)]
    pub plain_decimals: bool,
}

impl Dialect {
    pub fn plan(options: &mut Options) -> Planned<Self> {
        Ok(Self {
            fails_on_missing_field: false,
            writes_iso: options.value(&options::WRITES_ISO)?,
            omits_nulls: options.value(&options::OMITS_NULLS)?,
            plain_decimals: options.value(&options::PLAIN_DECIMALS)?,
        })
    }
}

/// A JSON string, borrowed unless it has escapes.
#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

/// A wanted column, or a field of one that is a row. Each has a cell, and a row's comes before its fields'.
struct Member<'a> {
    name: &'a str,
    cell: usize,
    kind: &'a Type,
    is_nested: bool,
    fields: Members<'a>,
}

/// The members of one object, in the order of their cells.
#[derive(Default)]
struct Members<'a> {
    all: Vec<Member<'a>>,
    positions: HashMap<&'a [u8], usize>,
}

impl<'a> Members<'a> {
    fn named(&self, name: &[u8]) -> Option<&Member<'a>> {
        self.positions.get(name).map(|at| &self.all[*at])
    }
}

impl<'a> Member<'a> {
    /// Numbers their cells from `cells` on, which it moves past them.
    fn all(fields: impl Iterator<Item = &'a Field>, cells: &mut usize) -> Members<'a> {
        let member = |Field { name, kind }: &'a Field| {
            let cell = std::mem::replace(cells, *cells + 1);
            let fields = if let Type::Row(fields) = kind {
                Self::all(fields.iter(), cells)
            } else {
                Members::default()
            };
            Self { name, cell, kind, is_nested: kind.layout() == Layout::Nested, fields }
        };
        let all = Vec::from_iter(fields.map(member));
        Members { positions: all.iter().map(|member| member.name.as_bytes()).zip(0..).collect(), all }
    }
}

/// Reads an object, leaving the JSON of each of the `members` in `fields`.
struct Object<'a, 'text> {
    members: &'a Members<'a>,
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
            match self.members.positions.get(key.as_bytes()).copied() {
                Some(at) => self.fields[at] = Some(object.next_value::<&RawValue>()?.get()),
                None => drop(object.next_value::<IgnoredAny>()?),
            }
        }
        Ok(())
    }
}

/// Reads the objects at `places`, or else one from each line.
pub fn split(
    dialect: &Dialect,
    places: Option<&[Range<usize>]>,
    Cells { format, text, found, .. }: &mut Cells,
) {
    let mut width = 0;
    let members = Member::all(format.wanted_columns(), &mut width);
    let mut row = vec![Cell::NULL; width];
    let mut shape = Shape::new(&members);
    let mut read = |place: Range<usize>| {
        row.fill(Cell::NULL);
        let mut problem = None;
        if dialect.fails_on_missing_field
            || Scanner::line(text.as_bytes(), place.clone(), &mut shape, &mut row).is_none()
        {
            row.fill(Cell::NULL);
            let json = text[place.clone()].trim_end_matches('\r');
            let mut reader = Reader { text, row: &mut row, found };
            let mut outcome = reader.object(json, &members, dialect.fails_on_missing_field);
            if outcome.is_err() && format.is_liberal {
                let standard = loose::to_standard(json);
                if places.is_none() && standard.trim_ascii().is_empty() {
                    // It could be the end of a line that was torn.
                    if json.trim_ascii_end().ends_with('}') {
                        found.note(FaultKind::EmptyRow, "the line is a comment");
                        found.record(place, &row, None, format);
                    }
                    return;
                }
                outcome = reader.object(&standard, &members, dialect.fails_on_missing_field);
            }
            problem = outcome.err().map(|error| error.to_string());
        }
        found.record(place, &row, problem, format);
    };
    if let Some(places) = places {
        for place in places {
            read(place.clone());
        }
        return;
    }
    let mut start = 0;
    for end in memchr::memchr_iter(b'\n', text.as_bytes()).chain([text.len()]) {
        if !text[start..end].trim_ascii_start().is_empty() {
            read(start..end);
        }
        start = end + 1;
    }
}

/// The places of a message's objects: its own, or those of its elements if it is an array.
pub fn objects(text: &str, message: Range<usize>, places: &mut Vec<Range<usize>>) {
    let json = &text[message.clone()];
    let array =
        json.trim_ascii_start().starts_with('[').then(|| serde_json::from_str::<Vec<&RawValue>>(json).ok());
    match array.flatten() {
        Some(elements) => places.extend(elements.iter().map(|element| place_in(text, element.get()))),
        None => places.push(message),
    }
}

/// Where `part`, which is a slice of `text`, is in it.
fn place_in(text: &str, part: &str) -> Range<usize> {
    let start = part.as_ptr().addr() - text.as_ptr().addr();
    start..start + part.len()
}

/// Reads any line, and says what is wrong with one.
struct Reader<'a> {
    /// The whole piece.
    text: &'a str,
    row: &'a mut [Cell],
    found: &'a mut Findings,
}

impl Reader<'_> {
    fn object(&mut self, json: &str, members: &Members, needs_all: bool) -> Result<(), ObjectError> {
        let mut input = serde_json::Deserializer::from_str(json);
        let mut fields = vec![None; members.all.len()];
        Object { members, fields: &mut fields }.deserialize(&mut input)?;
        input.end()?;
        for (member, field) in members.all.iter().zip(fields) {
            self.row[member.cell] = match field.map(|json| unquoted(member.kind, json)).transpose()? {
                None if needs_all => return Err(ObjectError::MissingField(member.name.to_owned())),
                None | Some(None) => Cell::NULL,
                Some(Some(part)) if self.text.as_bytes().as_ptr_range().contains(&part.as_ptr()) => {
                    Cell::at(place_in(self.text, &part))
                }
                Some(Some(rewritten)) => self.found.keep_unescaped(&rewritten),
            };
            if let Some(row) = field.filter(|json| !member.fields.all.is_empty() && json.starts_with('{')) {
                self.object(row, &member.fields, false)?;
            }
        }
        Ok(())
    }
}

/// Why a line or a message is a bad row.
#[derive(Debug, thiserror::Error)]
enum ObjectError {
    #[error("{}; each line or message must hold one whole object", explain_mistake(.0))]
    Syntax(#[from] serde_json::Error),
    #[error("the field `{0}` is missing")]
    MissingField(String),
}

/// Serde's reason with its column, and without its line, which counts from the start of the value.
pub fn explain_mistake(error: &serde_json::Error) -> String {
    let reason = error.to_string();
    let reason = reason.rsplit_once(" at line").map_or(reason.as_str(), |(reason, _)| reason);
    format!("the JSON is wrong at column {} ({reason:.120})", error.column().max(1))
}

/// The text that a value is read from: a string's contents, or else the JSON itself.
fn unquoted<'a>(kind: &Type, json: &'a str) -> serde_json::Result<Option<Cow<'a, str>>> {
    Ok(match json {
        "null" => None,
        _ if *kind == Type::String && json.starts_with(['{', '[']) => {
            Some(Rewriting::AsFormat.apply(json).map_or(json.into(), Cow::Owned))
        }
        _ if !json.starts_with('"') || kind.layout() == Layout::Nested => Some(json.into()),
        _ if !json.contains('\\') => Some(json[1..json.len() - 1].into()),
        _ => Some(serde_json::from_str::<Text>(json)?.0),
    })
}

/// Reads an array or a map, and any rows in it. The error has NULL for each innermost part that is wrong.
pub fn nested(format: &TextFormat, kind: &Type, json: &str) -> Result<Value<'static>, Value<'static>> {
    let mut is_valid = true;
    let mut part = |kind: &Type, json: &RawValue| {
        let value = match unquoted(kind, json.get()) {
            Ok(None) => Ok(Value::Null),
            Ok(Some(text)) if kind.layout() == Layout::Nested => nested(format, kind, &text),
            Ok(Some(text)) => convert::scalar(format, kind, &text).map(Value::into_owned).ok_or(Value::Null),
            Err(_) => Err(Value::Null),
        };
        is_valid &= value.is_ok();
        value.unwrap_or_else(|what_is_left| what_is_left)
    };
    let object = || serde_json::from_str::<BTreeMap<String, &RawValue>>(json).map_err(|_| Value::Null);
    let items = match kind {
        Type::Row(fields) => {
            let object = object()?;
            let field =
                |Field { name, kind }: &Field| object.get(name).map_or(Value::Null, |json| part(kind, json));
            fields.iter().map(field).collect()
        }
        Type::Map(key_type, value_type) => {
            let entry = |(key, json): (String, _)| {
                let key = convert::scalar(format, key_type, &key).ok_or(Value::Null)?.into_owned();
                Ok(Value::List(vec![key, part(value_type, json)]))
            };
            object()?.into_iter().map(entry).collect::<Result<_, Value>>()?
        }
        _ => {
            let element = kind.element().ok_or(Value::Null)?;
            let elements = serde_json::from_str::<Vec<&RawValue>>(json).map_err(|_| Value::Null)?;
            elements.into_iter().map(|json| part(&element, json)).collect()
        }
    };
    if is_valid { Ok(Value::List(items)) } else { Err(Value::List(items)) }
}
