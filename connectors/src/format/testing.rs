//! What the tests of all formats share: tables, a value of every type, and reading that is checked to be the
//! same wherever its input is cut.

use std::collections::BTreeMap;

use isobar_dataflow::{Batch, Chunk, Declaration, FaultKind, Result, ServiceStatus, TableSpec, Trace};
use isobar_types::{Field, Layout, Type, Value, column, text};
use rand::prelude::*;

use super::{Cutter, MessageFormat, OutputForm, Payloads, TextFormat};
use crate::{Options, Planned};

/// How many ways of cutting each text are tried, besides one byte at a time.
const RANDOM_CUTS: u64 = 20;

pub type Row = Vec<Value<'static>>;

pub fn table(columns: &[Field], options: &[(&str, &str)]) -> TableSpec {
    let options = options.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect();
    TableSpec { columns: columns.to_vec(), options, ..TableSpec::default() }
}

/// A table of `id INT, name STRING` in this format.
pub fn people(format: &str, options: &[(&str, &str)]) -> TableSpec {
    let columns = [Field::new("id", Type::Int), Field::new("name", Type::String)];
    table(&columns, &[&[("format", format)], options].concat())
}

/// A table whose one column is called `x`.
pub fn single(kind: Type, format: &str, options: &[(&str, &str)]) -> TableSpec {
    table(&[Field::new("x", kind)], &[&[("format", format)], options].concat())
}

/// Plans all of the table's columns, and refuses any option that is left over.
pub fn plan<T>(
    table: &TableSpec,
    plan: impl FnOnce(&TableSpec, &[usize], &mut Options) -> Planned<T>,
) -> Planned<T> {
    let mut options = Options::new(table, None);
    let planned = plan(table, &Vec::from_iter(0..table.columns.len()), &mut options)?;
    options.finish().map(|()| planned)
}

pub fn text_format(table: &TableSpec) -> Planned<TextFormat> {
    plan(table, super::plan_text)
}

pub fn message_format(table: &TableSpec) -> Planned<MessageFormat> {
    plan(table, |table, wanted, options| super::plan_messages(table, wanted, "subject".into(), options))
}

/// The message of a plan that must have failed.
pub fn refusal<T>(planned: Planned<T>) -> String {
    planned.err().expect("the table was taken").message
}

/// Each type that is not nested, with its extremes and other awkward values.
pub fn flat_samples() -> Vec<(Type, Row)> {
    let parsed: [(Type, &[&str]); 16] = [
        (Type::Boolean, &["true", "false"]),
        (Type::TinyInt, &["-128", "127"]),
        (Type::SmallInt, &["-32768", "32767"]),
        (Type::Int, &["-2147483648", "0", "2147483647"]),
        (Type::BigInt, &["-9223372036854775808", "9223372036854775807"]),
        (Type::Float, &["0.1", "-3.4e38", "Infinity"]),
        (Type::Double, &["0.1", "5e-324", "1.7976931348623157e308", "-Infinity"]),
        (Type::Decimal(5, 2), &["-999.99", "0.00", "100.00"]),
        (Type::Decimal(38, 10), &["9999999999999999999999999999.9999999999", "-0.0000000001"]),
        (Type::Date, &["0002-01-01", "1969-12-31", "9998-12-31"]),
        (Type::Time(0), &["00:00:00", "23:59:59"]),
        (Type::Time(3), &["12:30:00.001"]),
        (Type::Timestamp(0), &["1969-12-31 23:59:59"]),
        (Type::Timestamp(3), &["1969-12-31 23:59:59.999", "2024-02-29 00:00:00"]),
        (Type::Timestamp(6), &["1582-10-10 01:02:03.000004"]),
        (Type::Timestamp(9), &["1700-01-01 00:00:00.000000001", "2250-01-01 00:00:00.123456789"]),
    ];
    let mut samples = Vec::new();
    for (kind, texts) in parsed {
        let values = texts.iter().map(|sample| text::parse(&kind, sample).unwrap().into_owned()).collect();
        samples.push((kind, values));
    }
    let instant = text::parse(&Type::Timestamp(3), "2024-03-31 01:30:00.125").unwrap();
    samples.push((Type::Zoned(3, "UTC".into()), vec![instant]));
    let texts = ["", "é😀", "a,\"b\"\r\nc\\", " # null ", "longer than the sixteen bytes of one block"];
    samples.push((Type::String, texts.map(Value::from).into()));
    samples.push((Type::Bytes, vec![Value::Bytes(vec![0, 0xff, b'\n'].into())]));
    samples
}

/// The same, and each of them in an array, a map and a row.
pub fn nested_samples() -> Vec<(Type, Row)> {
    let mut samples = flat_samples();
    for (kind, mut values) in flat_samples() {
        values.push(Value::Null);
        let entry =
            |(at, value): (usize, &Value<'static>)| Value::List(vec![format!("k{at}").into(), value.clone()]);
        let entries = values.iter().enumerate().map(entry).collect();
        let rows = values.iter().map(|value| Value::List(vec![value.clone()])).collect();
        samples.push((Type::Map(Type::String.into(), kind.clone().into()), vec![Value::List(entries)]));
        samples.push((Type::Row(vec![Field::new("inner", kind.clone())]), rows));
        samples.push((Type::Array(kind.into()), vec![Value::List(values), Value::List(Vec::new())]));
    }
    samples
}

/// A column for each sample, and rows that have each of its values, and then NULL.
pub fn table_of(samples: &[(Type, Row)], options: &[(&str, &str)]) -> (TableSpec, Batch) {
    let rows = samples.iter().map(|(_, values)| values.len()).max().unwrap() + 1;
    let mut fields = Vec::new();
    let mut columns = Vec::new();
    let mut declarations = BTreeMap::new();
    for (at, (declared, values)) in samples.iter().enumerate() {
        // As in a planned table, only a column's declaration tells an instant from a local time.
        let kind = &declared.in_zone(None);
        declarations.insert(at, Declaration { kind: declared.clone(), nullability: Default::default() });
        fields.push(Field::new(format!("c{at}"), kind.clone()));
        columns.push(column::build(kind, (0..rows).map(|row| values.get(row).unwrap_or(&Value::Null))));
    }
    (TableSpec { declarations, ..table(&fields, options) }, Batch::new(columns, rows))
}

pub fn batch_of(table: &TableSpec, rows: &[Row]) -> Batch {
    let column = |(at, field): (usize, &Field)| column::build(&field.kind, rows.iter().map(|row| &row[at]));
    Batch::new(table.columns.iter().enumerate().map(column).collect(), rows.len())
}

pub fn rows_of(batch: &Batch) -> Vec<Row> {
    let row = |row| batch.columns.iter().map(|column| Value::at(column, row).into_owned()).collect();
    (0..batch.rows).map(row).collect()
}

/// What some input came to.
#[derive(Debug, Default, PartialEq)]
pub struct Decoded {
    pub rows: Vec<Row>,
    /// The same as `1|Ann`, after the kind of change if the format has kinds.
    pub lines: Vec<String>,
    /// Each with its position and its problem.
    pub faults: Vec<(FaultKind, String)>,
}

impl Decoded {
    fn add(&mut self, table: &TableSpec, chunk: &Chunk) {
        for (at, row) in rows_of(&chunk.batch).into_iter().enumerate() {
            let cells =
                Vec::from_iter(table.columns.iter().zip(&row).map(|(field, value)| show(&field.kind, value)));
            let change = chunk.batch.kinds.as_ref().map(|kinds| format!("{} ", kinds[at].symbol()));
            self.lines.push(change.unwrap_or_default() + &cells.join("|"));
            self.rows.push(row);
        }
        for fault in &chunk.faults {
            self.faults.push((fault.kind, format!("{}{}", fault.trace.position, fault.problem)));
        }
    }

    /// Checks that there are just these faults, by their kinds and how their messages start.
    #[track_caller]
    pub fn assert_faults(&self, expected: &[(FaultKind, &str)]) {
        assert_eq!(self.faults.len(), expected.len(), "{:#?}", self.faults);
        for ((kind, message), (expected_kind, start)) in self.faults.iter().zip(expected) {
            assert!(
                kind == expected_kind && message.starts_with(start),
                "{kind:?} {message}\nis not {start}"
            );
        }
    }
}

fn show(kind: &Type, value: &Value) -> String {
    let mut shown = String::new();
    match value {
        Value::Null => shown += "NULL",
        _ if kind.layout() == Layout::Nested => isobar_types::json::write(kind, value, &mut shown),
        _ => text::write_result(kind, value, &mut shown),
    }
    shown
}

/// Reads a stream called `in` whole, and checks that it gives the same when it arrives in parts.
#[track_caller]
pub fn read(table: &TableSpec, text: impl AsRef<[u8]>) -> Result<Decoded> {
    let text = text.as_ref();
    let format = text_format(table).unwrap();
    let whole = read_in_parts(table, &format, text, || text.len());
    let same = |parts: Result<Decoded>, how: &str| assert_eq!(parts, whole, "{how}");
    if text.len() < 1000 {
        same(read_in_parts(table, &format, text, || 1), "a byte at a time");
    }
    for seed in 0..RANDOM_CUTS {
        let mut random = StdRng::seed_from_u64(seed);
        let length = || random.random_range(1..=text.len() / 2 + 1);
        same(read_in_parts(table, &format, text, length), &format!("with the seed {seed}"));
    }
    whole
}

/// The rows of text that has no fault.
#[track_caller]
pub fn read_lines(table: &TableSpec, text: impl AsRef<[u8]>) -> Vec<String> {
    let decoded = read(table, text).unwrap();
    decoded.assert_faults(&[]);
    decoded.lines
}

fn read_in_parts(
    table: &TableSpec,
    format: &TextFormat,
    mut text: &[u8],
    mut next_length: impl FnMut() -> usize,
) -> Result<Decoded> {
    let mut cutter = Cutter::new(format, "in".into(), None);
    let mut decoded = Decoded::default();
    while !text.is_empty() {
        let (part, rest) = text.split_at(next_length().min(text.len()));
        text = rest;
        cutter.buffer.extend(part);
        if let Some(piece) = cutter.cut(false)? {
            decoded.add(table, &piece.decode()?.0);
        }
    }
    while let Some(piece) = cutter.cut(true)? {
        decoded.add(table, &piece.decode()?.0);
    }
    Ok(decoded)
}

/// A whole file.
pub fn write(table: &TableSpec, batch: &Batch) -> Result<String> {
    let format = text_format(table).unwrap();
    let mut text = format.heading()?;
    for (at, row) in rows_of(batch).into_iter().enumerate() {
        format.encode(OutputForm::AsFlink, batch.kind(at), row.into_iter(), &mut text)?;
    }
    Ok(text)
}

/// Reads messages all together, and checks that they give the same in two groups, wherever those part.
#[track_caller]
pub fn read_messages(table: &TableSpec, messages: &[Option<Vec<u8>>]) -> Decoded {
    let format = message_format(table).unwrap();
    let read_parted_at = |middle: usize| {
        let mut decoded = Decoded::default();
        for group in [0..middle, middle..messages.len()] {
            let mut payloads = Payloads::default();
            for message in &messages[group.clone()] {
                payloads.push(message.as_deref());
            }
            let records = format.decode(&payloads, &ServiceStatus::default()).unwrap();
            let first = group.start;
            let trace = move |at| Trace { position: format!("message {}", first + at), payload: Vec::new() };
            decoded.add(table, &records.into_chunk(group.len(), trace));
        }
        decoded
    };
    let whole = read_parted_at(0);
    for middle in 1..messages.len() {
        assert_eq!(read_parted_at(middle), whole, "parted at {middle}");
    }
    whole
}

pub fn write_messages(table: &TableSpec, batch: &Batch) -> Result<Vec<Option<Vec<u8>>>> {
    let mut payloads = Payloads::default();
    let columns = Vec::from_iter(0..table.columns.len());
    message_format(table).unwrap().encode(OutputForm::AsFlink, batch, &columns, &mut payloads)?;
    Ok(payloads.iter().map(|payload| payload.map(<[u8]>::to_vec)).collect())
}

pub fn messages(texts: &[&str]) -> Vec<Option<Vec<u8>>> {
    texts.iter().map(|text| Some(text.as_bytes().to_vec())).collect()
}

/// Checks that the samples come back from a file of text, and from messages.
#[track_caller]
pub fn assert_text_round_trip(samples: &[(Type, Row)], options: &[(&str, &str)]) {
    let (table, batch) = table_of(samples, options);
    let decoded = read(&table, write(&table, &batch).unwrap()).unwrap();
    decoded.assert_faults(&[]);
    assert_eq!(decoded.rows, rows_of(&batch), "{options:?}");
    if message_format(&table).is_ok() {
        assert_message_round_trip(samples, options);
    }
}

#[track_caller]
pub fn assert_message_round_trip(samples: &[(Type, Row)], options: &[(&str, &str)]) {
    let (table, batch) = table_of(samples, options);
    let decoded = read_messages(&table, &write_messages(&table, &batch).unwrap());
    decoded.assert_faults(&[]);
    assert_eq!(decoded.rows, rows_of(&batch), "{options:?}");
}
