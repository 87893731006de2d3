//! Fields as users write them, and values between JSON and their declared types.

use std::borrow::Cow;

use isobar_types::{Field, Type, Value, json, text};

use crate::error::{ComponentError, DefinitionError};

/// Reads `name TYPE`. Where `bare` allows it, anything else is the name of a field of JSON.
pub fn parse(fields: &[String], bare: bool) -> Result<Vec<Field>, DefinitionError> {
    let mut parsed = Vec::<Field>::new();
    for text in fields {
        let typed = text.match_indices(' ').find_map(|(at, _)| {
            let kind = if bare { text[at..].to_owned() } else { text[at..].to_uppercase() };
            Some(Field::new(text[..at].trim(), kind_of(&kind.replace(' ', ""))?))
        });
        let field = typed.or_else(|| bare.then(|| Field::new(text, Type::Json))).ok_or_else(|| {
            format!(
                "the field '{text}' needs a name and a type, such as 'word STRING'; the types are STRING, \
                 BOOLEAN, INT, BIGINT, DOUBLE, DECIMAL(p, s), DATE, TIMESTAMP(p), BYTES and JSON"
            )
        })?;
        if parsed.iter().any(|other| other.name == field.name) {
            return Err(format!("two fields are called `{}`; rename one", field.name).into());
        }
        parsed.push(field);
    }
    Ok(parsed)
}

fn kind_of(text: &str) -> Option<Type> {
    let (name, sizes) =
        text.strip_suffix(')').map_or(Some((text, "")), |unclosed| unclosed.split_once('('))?;
    let sizes: Option<Vec<u8>> = sizes.split_terminator(',').map(|size| size.parse().ok()).collect();
    Some(match (name, &sizes?[..]) {
        ("STRING", []) => Type::String,
        ("BOOLEAN", []) => Type::Boolean,
        ("INT", []) => Type::Int,
        ("BIGINT", []) => Type::BigInt,
        ("DOUBLE", []) => Type::Double,
        ("DECIMAL", &[precision @ 1..=38, scale]) if scale <= precision => Type::Decimal(precision, scale),
        ("DATE", []) => Type::Date,
        ("TIMESTAMP", []) => Type::Timestamp(6),
        ("TIMESTAMP", &[precision @ 0..=6]) => Type::Timestamp(precision),
        ("BYTES", []) => Type::Bytes,
        ("JSON", []) => Type::Json,
        _ => return None,
    })
}

/// As [`parse`] reads it.
pub fn spell(field: &Field) -> String {
    format!("{} {}", field.name, field.kind)
}

/// Their names, as a [`list`].
pub fn names(fields: &[Field]) -> String {
    list(fields.iter().map(|field| &field.name))
}

/// Each in backticks, or `none`, for a message.
pub fn list(names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let names: Vec<_> = names.into_iter().map(|name| format!("`{}`", name.as_ref())).collect();
    if names.is_empty() { "none".into() } else { names.join(", ") }
}

/// Whether equal values of the two types are the same in a column.
pub fn stored_alike(a: &Type, b: &Type) -> bool {
    a == b || (a.is_integer() && b.is_integer()) || matches!((a, b), (Type::Timestamp(_), Type::Timestamp(_)))
}

/// The value of a field that a subprocess has given as JSON.
pub fn from_json(field: &Field, json: &str) -> Result<Value<'static>, ComponentError> {
    match &field.kind {
        _ if json == "null" => Ok(Value::Null),
        // Equal values must have equal text, since it may be a key. A number keeps all its digits.
        Type::Json if json.starts_with(['"', '[', '{']) => {
            let value = serde_json::from_str::<serde_json::Value>(json);
            Ok(value.map_or_else(|_| json.to_owned(), |value| value.to_string()).into())
        }
        Type::Json => Ok(Value::Text(Cow::Owned(json.to_owned()))),
        kind => text::parse(kind, &json::unquote(json))
            .map(Value::into_owned)
            .ok_or_else(|| format!("the field `{}` is {json:.80}, which is not a {kind}", field.name).into()),
    }
}
