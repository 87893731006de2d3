//! The ways in which values are written as JSON, and as the fields of a text file.

pub use crate::json_string::write_java_string;
use crate::{Field, Type, Value, decimal, text};

/// The choices in which formats differ as they write a value. The default is how results are printed: decimals at
/// their full scale, and timestamps with milliseconds.
#[derive(Clone, Copy, Debug, Default)]
pub struct Spelling {
    /// The bytes of Flink's formats: no zeros end a fraction, an instant ends in `Z`, and an emoji is escaped.
    pub as_flink: bool,
    /// A decimal keeps its full scale even so.
    pub plain_decimals: bool,
    /// A timestamp has a `T` before its time.
    pub iso: bool,
    /// An object has no member for a field that is NULL.
    pub omits_nulls: bool,
}

impl Spelling {
    /// Writes a value that is neither NULL nor nested.
    pub fn write_field(self, kind: &Type, value: &Value, out: &mut String) {
        match (kind, value) {
            (Type::Decimal(_, scale), Value::Decimal(digits)) if self.as_flink && !self.plain_decimals => {
                let mut buffer = itoa::Buffer::new();
                let all = buffer.format(digits.unsigned_abs());
                let kept = all.trim_end_matches('0');
                let scale =
                    if kept.is_empty() { 0 } else { i64::from(*scale) - (all.len() - kept.len()) as i64 };
                decimal::write_as_java(*digits < 0, kept, scale, out);
            }
            (Type::Time(_) | Type::Timestamp(_) | Type::Zoned(..), Value::Integer(_) | Value::Decimal(_)) => {
                self.write_time(kind, value, out);
            }
            _ => text::write_result(kind, value, out),
        }
    }

    fn write_time(self, kind: &Type, value: &Value, out: &mut String) {
        let start = out.len();
        text::write_result(&kind.in_zone(None), value, out);
        if let Some(space) = out[start..].find(' ').filter(|_| self.iso) {
            out.replace_range(start + space..=start + space, "T");
        }
        if self.as_flink && out[start..].contains('.') {
            out.truncate(out.trim_end_matches('0').trim_end_matches('.').len());
        }
        if self.as_flink && matches!(kind, Type::Zoned(..)) {
            out.push('Z');
        }
    }

    /// Writes named values as one object.
    pub fn write_object<'a>(
        self,
        fields: &[Field],
        values: impl IntoIterator<Item = Value<'a>>,
        out: &mut String,
    ) {
        let members = fields.iter().zip(values).filter(|(_, value)| !(self.omits_nulls && value.is_null()));
        // Only Flink leaves them out of the rows inside too.
        let inner = Self { omits_nulls: self.omits_nulls && self.as_flink, ..self };
        write_list(['{', '}'], members, out, |(field, value), out| {
            self.write_string(&field.name, out);
            out.push(':');
            inner.write_json(&field.kind, &value, out);
        });
    }

    /// Writes any value as JSON. NaN and the infinities, which JSON lacks, become strings.
    pub fn write_json(self, kind: &Type, value: &Value, out: &mut String) {
        match (kind, value) {
            (_, Value::Null) => out.push_str("null"),
            (Type::Json, Value::Text(json)) => out.push_str(json),
            (_, Value::Text(text)) => self.write_string(text, out),
            (Type::Row(fields), Value::List(items)) => self.write_object(fields, items.iter().cloned(), out),
            (Type::Array(element), Value::List(items)) => {
                write_list(['[', ']'], items, out, |item, out| self.write_json(element, item, out));
            }
            (Type::Map(key_type, value_type), Value::List(entries)) => {
                write_list(['{', '}'], entries, out, |entry, out| {
                    let mut name = String::new();
                    let of_keys = Self { iso: self.iso && self.as_flink, ..self };
                    of_keys.write_field(key_type, &entry.items()[0], &mut name);
                    self.write_string(&name, out);
                    out.push(':');
                    self.write_json(value_type, &entry.items()[1], out);
                })
            }
            _ => {
                let is_bare =
                    (kind.is_numeric() || *kind == Type::Boolean) && value.float().is_none_or(f64::is_finite);
                if !is_bare {
                    out.push('"');
                }
                self.write_field(kind, value, out);
                if !is_bare {
                    out.push('"');
                }
            }
        }
    }

    fn write_string(self, text: &str, out: &mut String) {
        match text.bytes().any(|byte| matches!(byte, b'"' | b'\\' | ..b' ' | 0xf0..)) {
            true if self.as_flink => write_java_string(text, |character| character.len_utf16() > 1, out),
            true => out.push_str(&serde_json::Value::from(text).to_string()),
            false => out.extend(["\"", text, "\""]),
        }
    }
}

/// Writes items between two brackets, with commas between them.
pub(crate) fn write_list<T>(
    [opening, closing]: [char; 2],
    items: impl IntoIterator<Item = T>,
    out: &mut String,
    mut write_item: impl FnMut(T, &mut String),
) {
    out.push(opening);
    for (at, item) in items.into_iter().enumerate() {
        if at > 0 {
            out.push(',');
        }
        write_item(item, out);
    }
    out.push(closing);
}
