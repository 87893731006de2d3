//! From the text that PostgreSQL writes for a value, in the log as in a query, to the value.

use isobar_types::{Layout, Type, Value};

use crate::cdc::row::{Unreadable, parse};

/// With these, a session spells values alike whatever the database's settings are, and hides no rows.
pub const SETTINGS: &str =
    "SET TIME ZONE 'UTC'; SET DateStyle = ISO; SET IntervalStyle = postgres; SET extra_float_digits = 3;
    SET bytea_output = hex; SET standard_conforming_strings = on; SET row_security = off";

pub fn can_read(kind: &Type) -> bool {
    match kind {
        Type::Array(element) => can_read(element),
        _ => kind.layout() != Layout::Nested && !matches!(kind, Type::DayInterval | Type::MonthInterval),
    }
}

pub fn read(kind: &Type, text: &str) -> Result<Value<'static>, Unreadable> {
    let unreadable = || Unreadable(text.to_owned());
    match (kind, text.strip_prefix("\\x")) {
        (Type::Bytes, Some(digits)) => {
            hex::decode(digits).map(|bytes| Value::Bytes(bytes.into())).map_err(|_| unreadable())
        }
        (Type::Array(element), _) => {
            // Bounds come first if they do not start at 1.
            let mut rest = text.find('{').map_or(text, |start| &text[start..]);
            take_array(element, &mut rest).filter(|_| rest.is_empty()).ok_or_else(unreadable)
        }
        // So `money` is spelt, unless the database has another locale.
        (Type::Decimal(..) | Type::Double, _) if text.contains('$') => {
            parse(kind, &text.replace(['$', ','], ""))
        }
        _ => parse(kind, text),
    }
}

fn take_array(element: &Type, text: &mut &str) -> Option<Value<'static>> {
    *text = text.strip_prefix('{')?;
    let mut items = Vec::new();
    while !text.starts_with('}') {
        if !items.is_empty() {
            *text = text.strip_prefix(',')?;
        }
        items.push(match element {
            Type::Array(inner) => take_array(inner, text)?,
            _ => take_element(element, text)?,
        });
    }
    *text = &text[1..];
    Some(Value::List(items))
}

fn take_element(kind: &Type, text: &mut &str) -> Option<Value<'static>> {
    let Some(quoted) = text.strip_prefix('"') else {
        let (plain, rest) = text.split_at(text.find([',', '{', '}']).filter(|end| *end > 0)?);
        *text = rest;
        return if plain == "NULL" { Some(Value::Null) } else { read(kind, plain).ok() };
    };
    let mut characters = quoted.chars();
    let mut unquoted = String::new();
    loop {
        match characters.next()? {
            '"' => break,
            '\\' => unquoted.push(characters.next()?),
            plain => unquoted.push(plain),
        }
    }
    *text = characters.as_str();
    read(kind, &unquoted).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_array_must_have_the_dimensions_of_its_type() {
        let texts = Type::Array(Type::String.into());
        let expected = Value::List(vec!["a,\"b\"\\".into(), Value::Null, "NULL".into(), "".into()]);
        assert_eq!(read(&texts, r#"[0:3]={"a,\"b\"\\",NULL,"NULL",""}"#).ok(), Some(expected));
        assert!(read(&texts, "{{a},{b}}").is_err());
        let tables = Type::Array(Type::Array(Type::Int.into()).into());
        let expected = Value::List(vec![Value::List(vec![1.into()]), Value::List(vec![2.into()])]);
        assert_eq!(read(&tables, "{{1},{2}}").ok(), Some(expected));
        assert!(read(&tables, "{1,2}").is_err());
    }
}
