//! One of a job's columns in a MySQL table: its values as the job has them, and as literals.

use std::fmt::Write;
use std::sync::Arc;

use chrono::NaiveDate;
use isobar_types::{Layout, Type, Value, Zone, json, text, time};
use mysql::Value as Cell;

use crate::cdc::row::{Unreadable, parse};

/// What the catalog says of a column.
#[derive(Clone)]
pub struct Definition {
    pub name: String,
    /// Such as `varchar`.
    pub kind: String,
    /// With its arguments, such as `enum('a','b')`.
    pub full_kind: String,
    /// For text: its character set and its collation.
    pub text: Option<(String, String)>,
}

#[derive(Clone)]
pub struct Column {
    /// Quoted.
    pub name: String,
    pub definition: Definition,
    /// Its type in the job.
    pub declared: Type,
    /// The server's, if one side has instants and the other has local times.
    pub zone: Option<Arc<Zone>>,
}

impl Definition {
    pub fn is_integer(&self) -> bool {
        matches!(&*self.kind, "tinyint" | "smallint" | "mediumint" | "int" | "bigint")
    }

    /// Of a time's second.
    fn fraction_digits(&self) -> usize {
        self.full_kind.chars().find_map(|digit| digit.to_digit(10)).map_or(0, |digits| digits.min(6) as usize)
    }

    /// Whether it holds instants, which a session gives and takes in UTC.
    pub fn is_instant(&self) -> bool {
        self.kind == "timestamp"
    }
}

impl Column {
    /// Takes a value as a prepared statement gives it.
    pub fn read(&self, cell: Cell) -> Result<Value<'static>, Unreadable> {
        let kind = &self.declared;
        match cell {
            // A zero date stands for a missing one.
            Cell::NULL | Cell::Date(0, 0, 0, ..) => Ok(Value::Null),
            Cell::Int(number) if *kind == Type::Boolean => Ok((number != 0).into()),
            Cell::Int(number) if kind.is_integer() && kind.wrap(number) == number => Ok(number.into()),
            Cell::Int(number) => parse(kind, &number.to_string()),
            Cell::UInt(number) => match number.try_into() {
                Ok(number) => self.read(Cell::Int(number)),
                Err(_) => parse(kind, &number.to_string()),
            },
            Cell::Double(number) if *kind == Type::Double => Ok(number.into()),
            Cell::Double(number) => parse(kind, &number.to_string()),
            Cell::Float(number) => parse(kind, &number.to_string()),
            Cell::Date(year, month, day, hour, minute, second, micros) => {
                let date = NaiveDate::from_ymd_opt(year.into(), month.into(), day.into());
                let civil = date.and_then(|date| {
                    date.and_hms_micro_opt(hour.into(), minute.into(), second.into(), micros)
                });
                let micros = civil
                    .map(time::from_civil)
                    .ok_or_else(|| Unreadable(cell.as_sql(false).replace('\'', "")))?;
                self.read_time(micros)
            }
            Cell::Time(is_negative, days, hours, minute, second, micros) => {
                let sign = if is_negative { "-" } else { "" };
                let fraction = &format!(".{micros:06}")[..self.definition.fraction_digits() + 1];
                let hours = days * 24 + u32::from(hours);
                parse(
                    kind,
                    format!("{sign}{hours:02}:{minute:02}:{second:02}{fraction}").trim_end_matches('.'),
                )
            }
            Cell::Bytes(bytes) if *kind == Type::Bytes && self.definition.kind != "json" => {
                Ok(Value::Bytes(bytes.into()))
            }
            Cell::Bytes(bits) if self.definition.kind == "bit" => self.read(Cell::UInt(big_endian(&bits))),
            Cell::Bytes(bytes) => {
                let text = String::from_utf8(bytes)
                    .map_err(|error| Unreadable(String::from_utf8_lossy(error.as_bytes()).into()))?;
                let text = if self.definition.kind == "json" { compact(text) } else { text };
                match kind {
                    Type::String => Ok(text.into()),
                    Type::Bytes => Ok(Value::Bytes(text.into_bytes().into())),
                    _ => parse(kind, &text),
                }
            }
        }
    }

    fn read_time(&self, micros: i64) -> Result<Value<'static>, Unreadable> {
        let micros = match &self.zone {
            Some(zone) if self.definition.is_instant() => zone.to_local(micros),
            Some(zone) => zone.to_instant(micros),
            None => micros,
        };
        if let Type::Timestamp(precision @ 0..=6) = self.declared {
            return Ok(time::truncate(micros, precision).into());
        }
        let digits = self.definition.fraction_digits() as u8;
        let held = if self.definition.kind == "date" { Type::Date } else { Type::Timestamp(digits) };
        let mut spelt = String::new();
        text::write(&held, &micros.into(), &mut spelt);
        parse(&self.declared, &spelt)
    }

    /// Writes the literal of one of the job's values. A nested one is JSON.
    pub fn write(&self, value: &Value, out: &mut String) {
        let kind = &self.declared;
        match (value, &self.zone) {
            (Value::Null, _) => *out += "NULL",
            (Value::Text(text), _) => write_string(text, out),
            (Value::Bytes(bytes), _) => write_bytes(bytes, out),
            (Value::Integer(micros), Some(zone)) if kind.is_temporal() => {
                let is_instant = self.definition.is_instant();
                let micros = if is_instant { zone.to_instant(*micros) } else { zone.to_local(*micros) };
                write_spelt(&Type::Timestamp(6), &micros.into(), out);
            }
            // The server then refuses the row.
            (Value::Float(number), _) if !number.is_finite() => write_spelt(kind, value, out),
            (Value::Float(number), _) if *kind == Type::Double && self.definition.text.is_none() => {
                _ = write!(out, "{number:e}")
            }
            _ if kind.is_numeric() || *kind == Type::Boolean => text::write(kind, value, out),
            _ => write_spelt(kind, value, out),
        }
    }

    /// The same for a value that the column is compared with, which an index can then find.
    pub fn write_sought(&self, value: &Value, out: &mut String) {
        let Some((charset, collation)) = &self.definition.text else { return self.write(value, out) };
        *out += "CONVERT(";
        self.write(value, out);
        _ = write!(out, " USING {charset}) COLLATE {collation}");
    }

    /// An expression of this column's type, in a form that is equal only for the same characters.
    pub fn exactly(&self, expression: &str) -> String {
        match self.definition.text {
            Some(_) => format!("CAST({expression} AS BINARY)"),
            None => expression.to_owned(),
        }
    }
}

pub fn big_endian(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0, |number, byte| number << 8 | u64::from(*byte))
}

/// The log has JSON only in a binary form, so both it and the server's text are spelt anew.
fn compact(json: String) -> String {
    let sorted = |mut value: serde_json::Value| {
        value.sort_all_objects();
        value.to_string()
    };
    serde_json::from_str(&json).map_or(json, sorted)
}

fn write_spelt(kind: &Type, value: &Value, out: &mut String) {
    let mut spelt = String::new();
    if kind.layout() == Layout::Nested {
        json::write(kind, value, &mut spelt)
    } else {
        text::write(kind, value, &mut spelt)
    }
    write_string(&spelt, out);
}

/// The session's `sql_mode` gives a backslash no meaning. But the driver, which looks for parameters outside strings,
/// takes it for an escape.
pub fn write_string(text: &str, out: &mut String) {
    if text.contains('\\') {
        *out += "_utf8mb4 ";
        return write_bytes(text.as_bytes(), out);
    }
    out.push('\'');
    for piece in text.split_inclusive('\'') {
        out.extend([piece, if piece.ends_with('\'') { "'" } else { "" }]);
    }
    out.push('\'');
}

pub fn write_bytes(bytes: &[u8], out: &mut String) {
    out.extend(["X'", &hex::encode(bytes), "'"]);
}
