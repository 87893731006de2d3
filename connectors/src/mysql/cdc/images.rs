//! Decodes the rows of an event, and gives each value the form that a query would give it.

use std::collections::HashMap;
use std::io;

use chrono::{DateTime, Datelike, Timelike};
use encoding_rs::Encoding;
use isobar_types::Value;
use mysql::Value as Cell;
use mysql::binlog::events::{OptionalMetaExtractor, RowsEventData, TableMapEvent};
use mysql::binlog::jsonb::{JsonContainer, JsonDom, JsonNumber, JsonScalar};
use mysql::binlog::value::BinlogValue;
use mysql::consts::ColumnType;
use mysql_common::io::ParseBuf;
use serde_json::Value as Json;

use super::layout::Layout;
use crate::cdc::Captured;
use crate::cdc::row::{Change, Row};
use crate::mysql::column::Column;

/// The collation of bytes that are no text.
const BINARY: u16 = 63;

/// The encoding of each collation that has a known one, by its id.
pub type Encodings = HashMap<u16, &'static Encoding>;

/// How the log has each of a table's columns.
pub struct Images(Vec<Logged>);

struct Logged {
    kind: ColumnType,
    metadata: Vec<u8>,
    is_unsigned: bool,
    collation: Option<u16>,
    encoding: Option<&'static Encoding>,
    labels: Vec<String>,
    /// Its position among the columns that are read.
    read_as: Option<usize>,
}

/// That of one of MySQL's character sets.
pub fn encoding_of(charset: &str) -> Option<&'static Encoding> {
    let label = match charset {
        "utf8mb3" | "utf8mb4" => "utf-8",
        "ucs2" | "utf16" => "utf-16be",
        "utf16le" => "utf-16le",
        "cp932" => "sjis",
        "eucjpms" | "ujis" => "euc-jp",
        "euckr" => "euc-kr",
        "koi8r" => "koi8-r",
        "koi8u" => "koi8-u",
        "latin7" => "iso-8859-13",
        same => same,
    };
    Encoding::for_label(label.as_bytes())
}

fn invalid(why: &str) -> io::Error {
    io::Error::other(why)
}

impl Images {
    pub fn new(
        map: &TableMapEvent,
        layout: &Layout,
        table: &Captured,
        encodings: &Encodings,
    ) -> io::Result<Self> {
        let extra = OptionalMetaExtractor::new(map.iter_optional_meta())?;
        let names = extra
            .iter_column_name()
            .map(|name| Ok(name?.name().to_lowercase()))
            .collect::<io::Result<Vec<_>>>()?;
        // The hidden columns of functional indexes come last, and are not in the catalog.
        let count = map.columns_count() as usize;
        if count < layout.0.len() || names.iter().zip(&layout.0).any(|(name, slot)| *name != slot.name) {
            return Err(invalid("its columns have been altered in a way that the log does not tell"));
        }
        let places = Vec::from_iter(table.columns.iter().map(|column| layout.find(&column.name)));
        let mut signs = extra.iter_signedness();
        let mut collations = extra.iter_charset();
        let logged = |at: usize| {
            let kind = map
                .get_column_type(at)
                .ok()
                .flatten()
                .ok_or_else(|| invalid("a column has an unknown type"))?;
            let collation = kind.is_character_type().then(|| collations.next()).flatten().transpose()?;
            Ok(Logged {
                kind,
                metadata: map.get_column_metadata(at).unwrap_or_default().to_vec(),
                is_unsigned: kind.is_numeric_type() && signs.next() == Some(true),
                collation,
                encoding: collation.and_then(|id| encodings.get(&id).copied()),
                labels: layout.0.get(at).map(|slot| slot.labels.clone()).unwrap_or_default(),
                read_as: places.iter().position(|place| *place == Some(at)),
            })
        };
        (0..count).map(logged).collect::<io::Result<_>>().map(Self)
    }

    /// `time` is in microseconds.
    pub fn changes(
        &self,
        event: &RowsEventData,
        table: &Captured,
        columns: &[Column],
        time: i64,
    ) -> io::Result<Vec<Change>> {
        if matches!(event, RowsEventData::PartialUpdateRowsEvent(_)) {
            return Err(invalid(
                "a session with binlog_row_value_options has logged only part of a JSON value",
            ));
        }
        let [before, after] = [event.columns_before_image(), event.columns_after_image()].map(|present| {
            present.map(|present| {
                Vec::from_iter(
                    self.0
                        .iter()
                        .zip(present)
                        .filter(|(_, is_present)| **is_present)
                        .map(|(logged, _)| logged),
                )
            })
        });
        let count_read = |logged: &mut dyn Iterator<Item = &Logged>| {
            logged.filter(|logged| logged.read_as.is_some()).count()
        };
        if after
            .as_ref()
            .is_some_and(|after| count_read(&mut after.iter().copied()) < count_read(&mut self.0.iter()))
        {
            return Err(invalid(
                "a session with another binlog_row_image than FULL has logged only part of a row",
            ));
        }
        let mut data = ParseBuf(event.rows_data());
        let mut changes = Vec::new();
        while !data.is_empty() {
            let [before, after] = [&before, &after].map(|present| {
                present.as_ref().map(|present| read_row(&mut data, present, table, columns)).transpose()
            });
            changes.push(Change::new(table, before?, after?, time));
        }
        Ok(changes)
    }
}

/// A row is a bit for each column that is NULL, and then the other values.
fn read_row<'a>(
    data: &mut ParseBuf<'a>,
    present: &[&'a Logged],
    table: &Captured,
    columns: &[Column],
) -> io::Result<Row> {
    let nulls: &[u8] = data.parse(present.len().div_ceil(8))?;
    let mut values = Vec::from_iter(columns.iter().map(|_| Ok(Value::Null)));
    for (_, logged) in present.iter().enumerate().filter(|(at, _)| !has_bit(nulls, *at)) {
        let value = match (logged.kind, &logged.metadata[..]) {
            (ColumnType::MYSQL_TYPE_TIME2, [1 | 2]) => {
                BinlogValue::Value(time_in_hundredths(data.parse(())?))
            }
            (kind, metadata) => data.parse((kind, metadata, logged.is_unsigned, false))?,
        };
        if let Some(column) = logged.read_as {
            values[column] = columns[column].read(logged.as_in_query(value)?);
        }
    }
    Ok(Row::new(&table.columns, values.into_iter()))
}

/// The library misreads such a time if it is negative. It has 10 bits of hours, 6 each of minutes and seconds, and 8 of
/// hundredths, counted from the middle of the range.
fn time_in_hundredths(bytes: [u8; 4]) -> Cell {
    let packed = i32::from_be_bytes(bytes) ^ i32::MIN;
    let size = packed.unsigned_abs();
    let [hours, minute, second] = [size >> 20, size >> 14 & 63, size >> 8 & 63];
    Cell::Time(packed < 0, hours / 24, (hours % 24) as u8, minute as u8, second as u8, (size & 0xff) * 10_000)
}

/// The library would make a decimal a string.
fn to_json(document: JsonDom) -> Json {
    match document {
        JsonDom::Container(JsonContainer::Array(items)) => items.into_iter().map(to_json).collect(),
        JsonDom::Container(JsonContainer::Object(members)) => {
            members.into_iter().map(|(name, value)| (name, to_json(value))).collect()
        }
        JsonDom::Scalar(JsonScalar::Number(JsonNumber::Decimal(number))) => {
            number.to_string().parse().unwrap_or_default()
        }
        JsonDom::Scalar(scalar) => scalar.into(),
    }
}

fn has_bit(bits: &[u8], at: usize) -> bool {
    bits.get(at / 8).is_some_and(|byte| byte >> (at % 8) & 1 == 1)
}

impl Logged {
    fn as_in_query(&self, value: BinlogValue) -> io::Result<Cell> {
        use ColumnType::{
            MYSQL_TYPE_ENUM, MYSQL_TYPE_SET, MYSQL_TYPE_STRING, MYSQL_TYPE_TIMESTAMP2, MYSQL_TYPE_YEAR,
        };
        let cell = match value {
            BinlogValue::Value(cell) => cell,
            BinlogValue::Jsonb(json) => return Ok(to_json(json.parse()?).to_string().into()),
            BinlogValue::JsonDiff(_) => return Err(invalid("the log has only part of a JSON value")),
        };
        Ok(match (self.kind, cell) {
            (MYSQL_TYPE_ENUM, Cell::Int(0)) => "".into(),
            (MYSQL_TYPE_ENUM, Cell::Int(number)) => self
                .labels
                .get(number as usize - 1)
                .ok_or_else(|| invalid("an ENUM has an unknown label"))?
                .into(),
            (MYSQL_TYPE_SET, Cell::Bytes(bits)) => {
                let labels = self.labels.iter().enumerate().filter(|(at, _)| has_bit(&bits, *at));
                Vec::from_iter(labels.map(|(_, label)| label.as_str())).join(",").into()
            }
            // The library does not extend the sign of three bytes.
            (ColumnType::MYSQL_TYPE_INT24, Cell::Int(number)) if !self.is_unsigned => {
                Cell::Int(number << 40 >> 40)
            }
            // The library adds 1900 to the zero year too.
            (MYSQL_TYPE_YEAR, Cell::Bytes(year)) if year == b"1900" => Cell::Int(0),
            (MYSQL_TYPE_TIMESTAMP2, Cell::Bytes(seconds)) => instant(&String::from_utf8_lossy(&seconds))
                .ok_or_else(|| invalid("a TIMESTAMP is out of range"))?,
            // The log leaves out the zeros that a `BINARY` is padded with.
            (MYSQL_TYPE_STRING, Cell::Bytes(mut bytes)) if self.collation == Some(BINARY) => {
                bytes.resize(
                    self.metadata.get(1).map_or(0, |length| usize::from(*length)).max(bytes.len()),
                    0,
                );
                Cell::Bytes(bytes)
            }
            (_, Cell::Bytes(bytes)) => match self.encoding.filter(|encoding| *encoding != encoding_rs::UTF_8)
            {
                Some(encoding) => encoding.decode_without_bom_handling(&bytes).0.into_owned().into(),
                None => Cell::Bytes(bytes),
            },
            (_, other) => other,
        })
    }
}

/// From seconds since 1970, with six digits of a fraction or none. Zero is the zero date.
fn instant(text: &str) -> Option<Cell> {
    let (seconds, micros) = text.split_once('.').unwrap_or((text, "0"));
    let time = DateTime::from_timestamp(seconds.parse().ok()?, 0)?;
    let [month, day, hour, minute, second] =
        [time.month(), time.day(), time.hour(), time.minute(), time.second()].map(|part| part as u8);
    Some(if text == "0" {
        Cell::NULL
    } else {
        Cell::Date(time.year() as u16, month, day, hour, minute, second, micros.parse().ok()?)
    })
}
