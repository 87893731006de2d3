//! The names and types of the columns in a sample of CSV or JSON.
//!
//! A column gets the narrowest type in which the table's own reader takes all its values and loses nothing, and
//! `STRING` if there is none. So a code such as `01234` stays text.

use indexmap::IndexMap;
use isobar_dataflow::{BadRowPolicy, Result};
use isobar_types::{Field, Type, column};
use serde::Deserialize;

use super::csv::{DELIMITERS, Dialect};
use super::{Cutter, Syntax, TextFormat, convert};

/// A header is looked for among this many lines, which are also enough to show how many fields a row has.
const FIRST_LINES: usize = 100;
/// A `DOUBLE` holds any number with this many digits. One with more is likelier a code.
const MAX_DOUBLE_DIGITS: usize = 17;
/// Stands for whole numbers that a `DOUBLE` holds too, until the column is settled.
const FITS_DOUBLE: Type = Type::Int;
/// Any `u64` fits.
const UNSIGNED: Type = Type::Decimal(20, 0);

/// `sample` is the start of the file `name`, or the whole of it.
pub fn columns(format: &TextFormat, name: &str, sample: Vec<u8>, is_whole: bool) -> Result<Vec<Field>> {
    let format = TextFormat { bad_row_policy: BadRowPolicy::Fails(None), ..format.clone() };
    let columns = match &format.syntax {
        _ if format.envelope.is_some() => None,
        Syntax::Csv(dialect) => Some(of_csv(&format, dialect, name, sample, is_whole)?),
        Syntax::Json(_) => Some(of_json(&format, name, sample, is_whole)?),
        Syntax::Raw => None,
    };
    match columns {
        None => Err(format!("the format '{}' does not name them; list them", format.name()).into()),
        Some(columns) if columns.is_empty() => {
            Err(format!("the start of {name} names none; list them").into())
        }
        Some(columns) => Ok(columns),
    }
}

/// Reads the sample with a column of text for each name in its header.
fn of_csv(
    format: &TextFormat,
    dialect: &Dialect,
    name: &str,
    sample: Vec<u8>,
    is_whole: bool,
) -> Result<Vec<Field>> {
    let names = header_names(dialect, &String::from_utf8_lossy(&sample));
    let is_data = |name: &String| type_of_text(format, name) != Type::String;
    if !dialect.has_header.unwrap_or(!names.iter().any(is_data)) {
        return Err(format!("{name} has no header; list them, or set 'csv.header' = 'true' if it has").into());
    }
    let mut dialect = dialect.clone();
    dialect.has_header = Some(true);
    let mut as_text = TextFormat {
        syntax: Syntax::Csv(dialect),
        columns: names.iter().map(|name| Field::new(name, Type::String)).collect(),
        wanted: (0..names.len()).collect(),
        ..format.clone()
    };
    let mut cutter = Cutter::new(&as_text, name.to_owned(), None);
    cutter.buffer = sample;
    let batch = cutter.cut(is_whole)?.map(|piece| piece.decode()).transpose()?.map(|(chunk, _)| chunk.batch);
    let Some((batch, (found, _))) = batch.filter(|batch| batch.rows > 0).zip(cutter.csv_layout()) else {
        return Ok(as_text.columns);
    };
    as_text.syntax = Syntax::Csv(found.clone());
    let field = |(name, values): (String, &_)| {
        let values = column::texts(values).iter().flatten().filter(|value| !value.trim_ascii().is_empty());
        Field::new(name, settled(values.map(|value| type_of_text(&as_text, value)).fold(Type::Null, common)))
    };
    Ok(names.into_iter().zip(batch.columns.iter().map(AsRef::as_ref)).map(field).collect())
}

/// The first line that has as many fields as most, under the delimiter that gives the most. Titles have fewer.
fn header_names(dialect: &Dialect, text: &str) -> Vec<String> {
    let lines = text
        .trim_start_matches('\u{feff}')
        .split_inclusive(['\r', '\n'])
        .map(|line| line.trim_end_matches(['\r', '\n']));
    let lines = lines.filter(|line| !line.is_empty()).skip(dialect.skipped_lines);
    let lines = lines.filter(|line| {
        !dialect.is_blank(line.as_bytes()) && !line.starts_with("sep=") && !line.starts_with("```")
    });
    let lines = Vec::from_iter(lines.take(FIRST_LINES));
    let under = |delimiter: u8| {
        let mut dialect = dialect.clone();
        dialect.delimiter = delimiter;
        let records = Vec::from_iter(lines.iter().filter_map(|line| dialect.fields(line).ok()));
        let frequency = |width: &usize| records.iter().filter(|record| record.len() == *width).count();
        let width = records.iter().map(Vec::len).max_by_key(|width| (frequency(width), *width)).unwrap_or(0);
        // A spreadsheet pads a title with empty fields.
        let is_header = |record: &&Vec<String>| {
            record.len() == width && record.iter().skip(1).any(|name| !name.trim().is_empty())
        };
        let header = records.iter().find(is_header).or(records.first().filter(|_| width == 1));
        (width > 1, frequency(&width), width, header.cloned().unwrap_or_default())
    };
    let delimiters = if dialect.finds_delimiter { &DELIMITERS[..] } else { &[dialect.delimiter] };
    let (.., names) = delimiters.iter().map(|delimiter| under(*delimiter)).max().unwrap_or_default();
    names.iter().map(|name| name.trim().to_owned()).filter(|name| !name.is_empty()).collect()
}

/// A value with its members in the order in which they are written.
#[derive(Deserialize)]
#[serde(untagged)]
enum Json {
    Null,
    Boolean(#[expect(dead_code)] bool),
    Whole(i64),
    Unsigned(#[expect(dead_code)] u64),
    Float(f64),
    Text(String),
    Array(Vec<Json>),
    Object(IndexMap<String, Json>),
}

/// A record that cannot be read is left for the job to report.
fn of_json(format: &TextFormat, name: &str, sample: Vec<u8>, is_whole: bool) -> Result<Vec<Field>> {
    let mut cutter = Cutter::new(format, name.to_owned(), None);
    cutter.buffer = sample;
    let Some(piece) = cutter.cut(is_whole)? else { return Ok(Vec::new()) };
    let records = piece.json_values().into_iter().filter_map(|text| serde_json::from_slice(text).ok());
    let objects = records.filter(|record| matches!(record, Json::Object(_)));
    match settled(objects.map(|object| type_of_json(format, &object)).fold(Type::Null, common)) {
        Type::Row(fields) => Ok(fields),
        _ => Ok(Vec::new()),
    }
}

fn type_of_json(format: &TextFormat, json: &Json) -> Type {
    match json {
        Json::Null => Type::Null,
        Json::Boolean(_) => Type::Boolean,
        Json::Whole(number) => type_of_whole(*number),
        Json::Unsigned(_) => UNSIGNED,
        // It may have been written as a whole number, with more digits than it has here.
        Json::Float(number) if number.abs() >= i64::MAX as f64 => Type::String,
        Json::Float(_) => Type::Double,
        Json::Text(text) => type_of_time(format, text).unwrap_or(Type::String),
        Json::Array(items) => {
            Type::Array(items.iter().map(|item| type_of_json(format, item)).fold(Type::Null, common).into())
        }
        Json::Object(members) => Type::Row(
            members.iter().map(|(name, value)| Field::new(name, type_of_json(format, value))).collect(),
        ),
    }
}

fn type_of_text(format: &TextFormat, text: &str) -> Type {
    let text = text.trim_ascii();
    let reads_as = |kind: &Type| convert::value(format, kind, text).is_ok();
    let unsigned = text.strip_prefix('-').unwrap_or(text);
    let is_number =
        unsigned.bytes().all(|byte| b"0123456789.,eE+-".contains(&byte)) && !unsigned.starts_with('+');
    let has_leading_zero = matches!(unsigned.as_bytes(), [b'0', b'0'..=b'9', ..]);
    let digits = unsigned
        .trim_start_matches(['0', '.'])
        .bytes()
        .take_while(|byte| !b"eE".contains(byte))
        .filter(u8::is_ascii_digit);
    match unsigned.bytes().all(|byte| byte.is_ascii_digit()) {
        true => text.parse().ok().filter(|_| !has_leading_zero).map_or(Type::String, type_of_whole),
        false
            if is_number
                && !has_leading_zero
                && digits.count() <= MAX_DOUBLE_DIGITS
                && reads_as(&Type::Double) =>
        {
            Type::Double
        }
        false if reads_as(&Type::Boolean) => Type::Boolean,
        false => type_of_time(format, text).unwrap_or(Type::String),
    }
}

fn type_of_whole(number: i64) -> Type {
    if number.unsigned_abs() >> f64::MANTISSA_DIGITS == 0 { FITS_DOUBLE } else { Type::BigInt }
}

/// With as many fraction digits as the text has, in steps of three.
fn type_of_time(format: &TextFormat, text: &str) -> Option<Type> {
    let read = |kind: &Type| convert::value(format, kind, text).ok()?.nanos();
    if text.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    if !text.contains(':') {
        return read(&Type::Date).map(|_| Type::Date);
    }
    let exact = read(&Type::Timestamp(9))?;
    [3, 6, 9].map(Type::Timestamp).into_iter().find(|kind| read(kind) == Some(exact))
}

/// The narrowest type for the values of both.
fn common(one: Type, other: Type) -> Type {
    match (one, other) {
        (Type::Null, kind) | (kind, Type::Null) => kind,
        (Type::Row(mut fields), Type::Row(others)) => {
            for other in others {
                match fields.iter_mut().find(|field| field.name == other.name) {
                    Some(field) => {
                        field.kind = common(std::mem::replace(&mut field.kind, Type::Null), other.kind)
                    }
                    None => fields.push(other),
                }
            }
            Type::Row(fields)
        }
        (Type::Array(one), Type::Array(other)) => Type::Array(common(*one, *other).into()),
        (one, other) if one == other => one,
        (FITS_DOUBLE, number) | (number, FITS_DOUBLE) if number.is_numeric() => number,
        (Type::BigInt, UNSIGNED) | (UNSIGNED, Type::BigInt) => UNSIGNED,
        (one, other) if one.is_temporal() && other.is_temporal() => {
            Type::Timestamp(one.time_precision().max(other.time_precision()).unwrap_or_default())
        }
        _ => Type::String,
    }
}

/// With text wherever the sample has shown nothing.
fn settled(kind: Type) -> Type {
    match kind {
        Type::Null => Type::String,
        FITS_DOUBLE => Type::BigInt,
        Type::Row(fields) if fields.is_empty() => Type::String,
        Type::Row(fields) => {
            Type::Row(fields.into_iter().map(|field| Field::new(field.name, settled(field.kind))).collect())
        }
        Type::Array(element) => Type::Array(settled(*element).into()),
        kind => kind,
    }
}
