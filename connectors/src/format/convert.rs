//! From the text of fields to a typed column, and what to tell the user when a field will not go.

use std::sync::Arc;

use arrow::array::{ArrayRef, PrimitiveArray, StringArray};
use arrow::buffer::{BooleanBuffer, NullBuffer, OffsetBuffer};
use arrow::datatypes::{ArrowPrimitiveType, Float64Type, Int64Type};
use isobar_types::{Field, Layout, Type, Value, column, text, time};

use super::cells::ColumnCells;
use super::numbers::DecimalMark;
use super::{Syntax, TextFormat, json, numbers, times};

/// What other programs write for NULL, in lower case.
const NULL_WORDS: [&str; 7] = ["na", "n/a", "null", "none", "nan", "\\n", "-"];

/// Takes one column of cells or, for a row in JSON, its own and those of its fields. `refuse` is told the
/// row, the name, the type and the text of each that is wrong.
pub fn next_column<'a>(
    format: &TextFormat,
    name: &str,
    kind: &Type,
    columns: &mut impl Iterator<Item = ColumnCells<'a>>,
    refuse: &mut impl FnMut(usize, &str, &Type, &str),
) -> ArrayRef {
    let cells = columns.next().expect("invariant: every column has cells");
    let (Syntax::Json(_), Type::Row(fields)) = (&format.syntax, kind) else {
        return column(format, kind, cells, |row, text| refuse(row, name, kind, text));
    };
    let present = present(cells.rows, |row| {
        let json = cells.get(row);
        if let Some(json) = json.filter(|json| !json.starts_with('{')) {
            refuse(row, name, kind, json);
            return false;
        }
        json.is_some()
    });
    let field =
        |field: &Field| next_column(format, &format!("{name}.{}", field.name), &field.kind, columns, refuse);
    column::from_fields(fields, fields.iter().map(field).collect(), present)
}

/// Calls `refuse` with the row and the text of each field that is not a `kind`, and puts NULL for what is
/// wrong.
fn column<'a>(
    format: &TextFormat,
    kind: &Type,
    fields: ColumnCells<'a>,
    mut refuse: impl FnMut(usize, &str),
) -> ArrayRef {
    let doubts_points = may_have_thousands_points(format, kind, fields);
    let mut general = |row, field: &'a str| {
        let is_doubtful = doubts_points && numbers::may_have_thousands_point(field);
        let read = if is_doubtful { Err(Value::Null) } else { value(format, kind, field) };
        read.unwrap_or_else(|what_is_left| {
            refuse(row, field);
            what_is_left
        })
    };
    let null_literal = null_literal(format);
    let has_decimal_comma = matches!(&format.syntax, Syntax::Csv(dialect) if dialect.decimal_comma);
    // Whether text that parses as a number is always that number.
    let is_plain = !doubts_points
        && !has_decimal_comma
        && null_literal.is_none_or(|literal| text::parse(kind, literal).is_none());
    match kind.layout() {
        Layout::Text => texts(fields, null_literal),
        // A NULL literal such as -1 must not be read as the number that it looks like.
        Layout::Integer
            if format.times.of(kind).is_none()
                && null_literal.is_none_or(|literal| text::parse_integer(kind, literal).is_none()) =>
        {
            match kind {
                Type::Timestamp(precision) => {
                    let parse = |field: &str| {
                        Some(time::truncate(time::parse_timestamp(field.as_bytes())?, *precision))
                    };
                    integers(fields, parse, general)
                }
                _ if kind.is_integer() => {
                    let least = i64::MIN >> (i64::BITS - kind.bits().unwrap_or(i64::BITS));
                    let greatest = !least;
                    integers(
                        fields,
                        |field| field.parse().ok().filter(|number| (least..=greatest).contains(number)),
                        general,
                    )
                }
                _ => integers(fields, |field| text::parse_integer(kind, field), general),
            }
        }
        Layout::Float if *kind == Type::Double && is_plain => {
            let read = |row, field: &'a str| field.parse().ok().or_else(|| general(row, field).float());
            Arc::new(primitives::<Float64Type>(fields, read))
        }
        Layout::Decimal if kind.is_numeric() && is_plain => {
            let read = |row, field: &'a str| {
                text::parse(kind, field).unwrap_or_else(|| general(row, field)).digits()
            };
            column::from_decimals(primitives(fields, read))
        }
        _ => column::build(
            kind,
            (0..fields.rows).map(|row| fields.get(row).map_or(Value::Null, |field| general(row, field))),
        ),
    }
}

/// Whether a point in this column of numbers could mark thousands: the file has not shown its decimal mark,
/// and the numbers are whole, or one of them has a decimal comma.
fn may_have_thousands_points(format: &TextFormat, kind: &Type, fields: ColumnCells) -> bool {
    let Syntax::Csv(dialect) = &format.syntax else { return false };
    let has_comma = |row| fields.get(row).is_some_and(numbers::has_decimal_comma);
    dialect.decimal_mark() == DecimalMark::PointOrComma
        && kind.is_numeric()
        && (kind.is_integer() || (0..fields.rows).any(has_comma))
}

#[inline(always)]
fn present(rows: usize, is_present: impl FnMut(usize) -> bool) -> NullBuffer {
    NullBuffer::new(BooleanBuffer::collect_bool(rows, is_present))
}

/// What `quick` cannot read goes to `general`.
fn integers<'a>(
    fields: ColumnCells<'a>,
    quick: impl Fn(&str) -> Option<i64>,
    mut general: impl FnMut(usize, &'a str) -> Value<'a>,
) -> ArrayRef {
    Arc::new(primitives::<Int64Type>(fields, |row, field| {
        quick(field).or_else(|| general(row, field).integer())
    }))
}

/// `read` gives `None` for NULL.
#[inline(always)]
fn primitives<'a, T: ArrowPrimitiveType>(
    fields: ColumnCells<'a>,
    mut read: impl FnMut(usize, &'a str) -> Option<T::Native>,
) -> PrimitiveArray<T> {
    let mut numbers = vec![T::Native::default(); fields.rows];
    let present = present(fields.rows, |row| {
        let Some(field) = fields.get(row) else { return false };
        read(row, field).map(|number| numbers[row] = number).is_some()
    });
    PrimitiveArray::new(numbers.into(), Some(present).filter(|present| present.null_count() > 0))
}

/// Finds the lengths first, so that the bytes are allocated once.
fn texts(fields: ColumnCells, null_literal: Option<&str>) -> ArrayRef {
    /// Copying this many bytes and dropping the surplus is quicker than copying a varying few.
    const SHORT: usize = 16;
    let mut offsets = vec![0; fields.rows + 1];
    let mut end = 0;
    let present = present(fields.rows, |row| {
        let is_null = |field: &str| {
            null_literal
                .is_some_and(|literal| literal.len() == field.len() && literal.bytes().eq(field.bytes()))
        };
        let field = fields.get(row).filter(|field| !is_null(field));
        end += field.map_or(0, str::len);
        offsets[row + 1] = end as i32;
        field.is_some()
    });
    let mut bytes = Vec::with_capacity(end + SHORT);
    for row in present.valid_indices() {
        let Some((text, place)) = fields.place(row) else { continue };
        match text.as_bytes()[place.start..].first_chunk::<SHORT>() {
            Some(block) if place.len() <= SHORT => bytes.extend_from_slice(block),
            _ => bytes.extend_from_slice(&text.as_bytes()[place]),
        }
        bytes.truncate(offsets[row + 1] as usize);
    }
    let nulls = Some(present).filter(|present| present.null_count() > 0);
    Arc::new(StringArray::new(OffsetBuffer::new(offsets.into()), bytes.into(), nulls))
}

fn null_literal(format: &TextFormat) -> Option<&str> {
    if let Syntax::Csv(dialect) = &format.syntax { dialect.null_literal.as_deref() } else { None }
}

/// The error is the value with NULL for each part that is wrong.
pub fn value<'a>(format: &TextFormat, kind: &Type, field: &'a str) -> Result<Value<'a>, Value<'a>> {
    let value = match (&format.syntax, format.times.of(kind)) {
        (Syntax::Csv(_), _)
            if field.is_empty()
                && *kind == Type::Bytes
                && null_literal(format).is_some_and(|literal| !literal.is_empty()) =>
        {
            standard(kind, field)
        }
        (Syntax::Csv(_), _) if field.trim_ascii().is_empty() || Some(field) == null_literal(format) => {
            Some(Value::Null)
        }
        (Syntax::Csv(dialect), _) if kind.is_numeric() && format.is_liberal => {
            numbers::read(field, dialect.decimal_mark(), |number| {
                standard(kind, number).map(Value::into_owned)
            })
        }
        (Syntax::Csv(dialect), _) if kind.is_numeric() && dialect.decimal_comma => {
            standard(kind, &field.replace(',', ".")).filter(|_| !field.contains('.')).map(Value::into_owned)
        }
        (Syntax::Json(_), _) if kind.layout() == Layout::Nested => return json::nested(format, kind, field),
        (_, Some(pattern)) => pattern.instant(field).and_then(|nanos| kind.time_at(nanos)),
        (_, None) => scalar(format, kind, field),
    };
    value.ok_or(Value::Null)
}

/// A value that is not nested, and has no pattern.
pub fn scalar<'a>(format: &TextFormat, kind: &Type, field: &'a str) -> Option<Value<'a>> {
    match kind {
        _ if format.is_liberal => in_any_form(kind, field),
        Type::Timestamp(_) => time::parse_timestamp(field.trim().as_bytes()).and(standard(kind, field)),
        _ => standard(kind, field),
    }
}

/// In the standard form or, for a time, in any other that has one reading.
pub fn in_any_form<'a>(kind: &Type, field: &'a str) -> Option<Value<'a>> {
    standard(kind, field).or_else(|| times::read(kind, field.trim()))
}

/// A whole number may end in `.0`, as programs write those that they held as floats.
fn standard<'a>(kind: &Type, field: &'a str) -> Option<Value<'a>> {
    match field.split_once('.').filter(|_| kind.is_integer()) {
        Some((whole, fraction)) if fraction.trim_ascii_end().bytes().all(|digit| digit == b'0') => {
            text::parse(kind, whole)
        }
        _ => text::parse(kind, field),
    }
}

/// Says that the field is not a `kind`, with the likely cause and its cure.
pub fn explain(format: &TextFormat, kind: &Type, field: &str) -> String {
    let is_number = |text: &str| text.trim().parse::<f64>().is_ok();
    let is_csv = matches!(format.syntax, Syntax::Csv(_));
    let (noun, example) =
        if *kind == Type::Date { ("date", "dd/MM/yyyy") } else { ("timestamp", "dd/MM/yyyy HH:mm") };
    let pattern_key = format!("{}.{noun}-pattern", format.name());
    let is_null_word = NULL_WORDS.contains(&field.to_lowercase().as_str());
    let is_csv_number = is_csv && kind.is_numeric();
    let digits = || numbers::without_ornaments(field);
    let advice = match kind {
        _ if is_csv && is_null_word => format!("; if it means NULL, set 'csv.null-literal' = '{field}'"),
        _ if format.times.of(kind).is_some() => format!("; it does not match '{pattern_key}'"),
        _ if kind.is_temporal() && is_number(field) => String::from(
            "; for an epoch number, declare a BIGINT and compute \
             TO_TIMESTAMP_LTZ(it, 0 for seconds or 3 for ms)",
        ),
        Type::Date | Type::Timestamp(_) => format!(
            "; write times as 2013-01-31 05:15:00. For a form that could be read in two ways, give its \
             pattern, as in '{pattern_key}' = '{example}'"
        ),
        _ if is_csv_number && field.contains(',') && is_number(&digits().replace(',', ".")) => String::from(
            "; if the comma is a decimal comma, set 'csv.decimal-separator' = ',', and if it marks \
             thousands, set that to '.'",
        ),
        _ if is_csv_number && standard(kind, &digits()).is_some() => {
            "; its point may mark thousands, so set 'csv.decimal-separator' to ',' or '.'".into()
        }
        _ if kind.is_numeric() && is_number(field) => "; declare a type that can hold it".into(),
        _ => String::new(),
    };
    format!("'{:.80}' is not a valid {kind}{advice}", field.escape_debug().to_string())
}
