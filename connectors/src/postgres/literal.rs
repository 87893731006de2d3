//! Values as the text that PostgreSQL reads for their types.

use std::fmt::Write;

use isobar_types::{Type, Value, json, text};
use postgres::types::Type as SqlType;

use super::connection::Parameter;

/// A name, as a statement spells it.
pub fn quote(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// Each of the [arrays](to_array) as a statement's parameter.
pub fn bound(arrays: &[String]) -> Vec<Parameter<'_>> {
    arrays.iter().map(|array| (array as _, SqlType::TEXT)).collect()
}

/// An array of text, with an element for each value.
pub fn to_array<'a>(kind: &Type, values: impl Iterator<Item = Value<'a>>) -> String {
    let mut out = String::new();
    write_array(kind, values, false, &mut out);
    out
}

/// A row or a map is JSON.
pub fn to_literal(kind: &Type, value: &Value) -> Option<String> {
    let mut out = String::new();
    write_literal(kind, value, &mut out);
    (!value.is_null()).then_some(out)
}

fn write_literal(kind: &Type, value: &Value, out: &mut String) {
    match (kind, value) {
        (_, Value::Bytes(bytes)) => {
            *out += "\\x";
            for byte in bytes.iter() {
                _ = write!(out, "{byte:02x}");
            }
        }
        (Type::Array(element), Value::List(items)) => {
            write_array(element, items.iter().map(Value::borrowed), matches!(**element, Type::Array(_)), out);
        }
        (_, Value::List(_)) => json::write(kind, value, out),
        _ => text::write_result(kind, value, out),
    }
}

/// With `is_nested`, each element is one more dimension, and not text.
fn write_array<'a>(kind: &Type, values: impl Iterator<Item = Value<'a>>, is_nested: bool, out: &mut String) {
    out.push('{');
    for (at, value) in values.enumerate() {
        *out += if at > 0 { "," } else { "" };
        if value.is_null() {
            *out += "NULL";
        } else if is_nested {
            write_literal(kind, &value, out);
        } else {
            out.push('"');
            let start = out.len();
            write_literal(kind, &value, out);
            if out[start..].bytes().any(|byte| matches!(byte, b'\\' | b'"')) {
                let literal = out.split_off(start);
                *out += &literal.replace('\\', "\\\\").replace('"', "\\\"");
            }
            out.push('"');
        }
    }
    out.push('}');
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_element_stays_one_text() {
        let texts = ["a,\"b\"\\".into(), Value::Null, "NULL".into(), "".into()];
        assert_eq!(to_array(&Type::String, texts.into_iter()), r#"{"a,\"b\"\\",NULL,"NULL",""}"#);
        let lists = [Value::List(vec![1.into(), Value::Null])];
        assert_eq!(to_array(&Type::Array(Type::Int.into()), lists.into_iter()), r#"{"{\"1\",NULL}"}"#);
    }
}
