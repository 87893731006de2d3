//! Values as JSON text.

use std::borrow::Cow;

use crate::{Field, Type, Value, text};

/// Writes named values as one object.
pub fn write_object<'a>(fields: &[Field], values: impl IntoIterator<Item = Value<'a>>, out: &mut String) {
    out.push('{');
    for (at, (field, value)) in fields.iter().zip(values).enumerate() {
        out.extend((at > 0).then_some(','));
        write_string(&field.name, out);
        out.push(':');
        write(&field.kind, &value, out);
    }
    out.push('}');
}

/// A JSON string's contents, or any other JSON as it is.
pub fn unquote(json: &str) -> Cow<'_, str> {
    serde_json::from_str::<String>(json).map_or(json.into(), Cow::Owned)
}

/// Decimals keep their full scale. NaN and the infinities, which JSON lacks, become strings.
pub fn write(kind: &Type, value: &Value, out: &mut String) {
    match (kind, value) {
        (_, Value::Null) => out.push_str("null"),
        (Type::Json, Value::Text(json)) => out.push_str(json),
        (_, Value::Text(text)) => write_string(text, out),
        (Type::Row(fields), Value::List(items)) => write_object(fields, items.iter().cloned(), out),
        (Type::Array(element), Value::List(items)) => {
            write_array(items, out, |item, out| write(element, item, out))
        }
        (Type::Map(key_type, value_type), Value::List(entries)) => {
            let name = |entry: &Value| {
                let mut name = String::new();
                text::write_result(key_type, &entry.items()[0], &mut name);
                Field::new(name, (**value_type).clone())
            };
            let fields: Vec<_> = entries.iter().map(name).collect();
            write_object(&fields, entries.iter().map(|entry| entry.items()[1].clone()), out);
        }
        _ => {
            let bare =
                (kind.is_numeric() || *kind == Type::Boolean) && value.float().is_none_or(f64::is_finite);
            out.extend((!bare).then_some('"'));
            text::write_result(kind, value, out);
            out.extend((!bare).then_some('"'));
        }
    }
}

/// Writes a value whose type is not known. A time is then its microseconds, and a decimal its digits.
pub fn write_untyped(value: &Value, out: &mut String) {
    match value {
        Value::List(items) => write_array(items, out, write_untyped),
        Value::Bytes(_) => write(&Type::Bytes, value, out),
        _ => write(&Type::BigInt, value, out),
    }
}

fn write_array(items: &[Value], out: &mut String, write_item: impl Fn(&Value, &mut String)) {
    out.push('[');
    for (at, item) in items.iter().enumerate() {
        out.extend((at > 0).then_some(','));
        write_item(item, out);
    }
    out.push(']');
}

fn write_string(text: &str, out: &mut String) {
    match text.bytes().any(|byte| matches!(byte, b'"' | b'\\' | ..b' ')) {
        true => out.push_str(&serde_json::Value::from(text).to_string()),
        false => out.extend(["\"", text, "\""]),
    }
}
