//! From the text of fields to a typed column, and what to tell the user when a field will not go.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Builder, StringBuilder};
use isobar_dataflow::{Field, Layout, Type, Value, column, text};

use super::{Format, Syntax, json};

/// Takes one column of cells or, for a row in JSON, its own and those of its fields. `refuse` is told the
/// row, the name, the type and the text of each that is wrong.
pub fn next_column<'a>(
    format: &Format,
    name: &str,
    kind: &Type,
    columns: &mut impl Iterator<Item = impl ExactSizeIterator<Item = Option<&'a str>>>,
    refuse: &mut impl FnMut(usize, &str, &Type, &str),
) -> ArrayRef {
    let cells = columns.next().expect("invariant: every column has cells");
    let (Syntax::Json(_), Type::Row(fields)) = (&format.syntax, kind) else {
        return column(format, kind, cells, |row, text| refuse(row, name, kind, text));
    };
    let is_there = |(row, json): (usize, Option<&str>)| {
        json.iter().filter(|json| !json.starts_with('{')).for_each(|json| refuse(row, name, kind, json));
        json.is_some()
    };
    let present = cells.enumerate().map(is_there).collect();
    let field = |it: &Field| next_column(format, &format!("{name}.{}", it.name), &it.kind, columns, refuse);
    column::from_fields(fields, fields.iter().map(field).collect(), present)
}

/// Calls `refuse` with the row and the text of each field that is not a `kind`, and puts NULL there.
fn column<'a>(
    format: &Format,
    kind: &Type,
    fields: impl ExactSizeIterator<Item = Option<&'a str>>,
    mut refuse: impl FnMut(usize, &str),
) -> ArrayRef {
    let rows = fields.len();
    let mut general = |row, field: &'a str| {
        value(format, kind, field).unwrap_or_else(|| {
            refuse(row, field);
            Value::Null
        })
    };
    let (null_literal, fields) = (null_literal(format), fields.enumerate());
    match kind.layout() {
        Layout::Text => {
            let mut texts = StringBuilder::with_capacity(rows, rows * 8);
            fields.for_each(|(_, field)| {
                texts.append_option(field.filter(|field| Some(*field) != null_literal))
            });
            Arc::new(texts.finish())
        }
        // A NULL literal such as -1 must not be read as the number that it looks like.
        Layout::Integer
            if null_literal.is_none_or(|literal| text::parse_integer(kind, literal).is_none()) =>
        {
            let mut numbers = Int64Builder::with_capacity(rows);
            for (row, field) in fields {
                numbers.append_option(field.and_then(|field| {
                    text::parse_integer(kind, field).or_else(|| general(row, field).integer())
                }));
            }
            Arc::new(numbers.finish())
        }
        _ => column::build(
            kind,
            fields.map(|(row, field)| field.map_or(Value::Null, |field| general(row, field))),
        ),
    }
}

fn null_literal(format: &Format) -> Option<&str> {
    if let Syntax::Csv(dialect) = &format.syntax { dialect.null_literal.as_deref() } else { None }
}

fn value<'a>(format: &Format, kind: &Type, field: &'a str) -> Option<Value<'a>> {
    match &format.syntax {
        Syntax::Csv(_) if field.trim_ascii().is_empty() || Some(field) == null_literal(format) => {
            Some(Value::Null)
        }
        Syntax::Csv(dialect) if dialect.decimal_comma && kind.is_numeric() => {
            scalar(kind, &field.replace(',', ".")).filter(|_| !field.contains('.')).map(Value::into_owned)
        }
        Syntax::Json(_) if kind.layout() == Layout::Nested => json::nested(kind, field),
        _ => scalar(kind, field),
    }
}

/// A whole number may end in `.0`, as programs write those that they held as floats.
pub fn scalar<'a>(kind: &Type, field: &'a str) -> Option<Value<'a>> {
    match field.split_once('.').filter(|_| kind.is_integer()) {
        Some((whole, fraction)) if fraction.trim_ascii_end().bytes().all(|digit| digit == b'0') => {
            text::parse(kind, whole)
        }
        _ => text::parse(kind, field),
    }
}

/// Says that the field is not a `kind`, with the likely cause and its cure.
pub fn explain(format: &Format, kind: &Type, field: &str) -> String {
    let is_number = |text: &str| text.trim().parse::<f64>().is_ok();
    let is_csv = matches!(format.syntax, Syntax::Csv(_));
    let advice = match kind {
        _ if is_csv && ["na", "n/a", "null", "none", "nan", "\\n", "-"].contains(&field.to_lowercase().as_str()) => {
            format!("; if it means NULL, set 'csv.null-literal' = '{field}'")
        }
        _ if kind.is_temporal() && is_number(field) => {
            "; for an epoch number, declare a BIGINT and compute TO_TIMESTAMP_LTZ(it, 0 for seconds or 3 for ms)".into()
        }
        Type::Date | Type::Timestamp(_) => "; times are read as 2013-01-31 05:15:00, with no offset. For another \
            form, declare a STRING and compute TO_TIMESTAMP(it, 'dd/MM/yyyy HH:mm') with its pattern"
            .into(),
        _ if is_csv && kind.is_numeric() && field.contains(',') && is_number(&field.replace(',', ".")) => {
            "; if the comma is a decimal comma, set 'csv.decimal-separator' = ',', and if it marks thousands, save the file without it".into()
        }
        _ if kind.is_numeric() && is_number(field) => "; declare a type that can hold it".into(),
        _ => String::new(),
    };
    format!("'{:.80}' is not a valid {kind}{advice}", field.escape_debug().to_string())
}
