//! Values as the text that PostgreSQL reads for their types.

use std::fmt::Write;

use isobar_types::{Type, Value, json, text};
use postgres::types::Type as SqlType;

use super::connection::Parameter;

/// One for each column.
pub type Arrays = Vec<Vec<Option<String>>>;

/// The arrays as a statement's parameters.
pub fn bound(arrays: &Arrays) -> Vec<Parameter<'_>> {
    arrays.iter().map(|array| (array as _, SqlType::TEXT_ARRAY)).collect()
}

/// A row or a map is JSON.
pub fn to_literal(kind: &Type, value: &Value) -> Option<String> {
    let mut out = String::new();
    match (kind, value) {
        (_, Value::Null) => return None,
        (_, Value::Bytes(bytes)) => {
            out += "\\x";
            for byte in bytes.iter() {
                _ = write!(out, "{byte:02x}");
            }
        }
        (Type::Array(element), Value::List(items)) => {
            let item = |item| match to_literal(element, item) {
                None => "NULL".to_owned(),
                Some(inner) if matches!(**element, Type::Array(_)) => inner,
                Some(inner) => format!("\"{}\"", inner.replace('\\', "\\\\").replace('"', "\\\"")),
            };
            out = format!("{{{}}}", Vec::from_iter(items.iter().map(item)).join(","));
        }
        (_, Value::List(_)) => json::write(kind, value, &mut out),
        _ => text::write_result(kind, value, &mut out),
    }
    Some(out)
}
