//! Values as JSON text, and JSON text written again without losing a digit.

use std::collections::BTreeMap;

use serde_json::value::RawValue;

pub use crate::json_string::unquote;
use crate::spelling::{Spelling, write_java_string, write_list};
use crate::{Field, Type, Value, decimal, text};

/// JSON that is nested deeper is not written again.
const MAX_DEPTH: usize = 128;

/// Writes named values as one object.
pub fn write_object<'a>(fields: &[Field], values: impl IntoIterator<Item = Value<'a>>, out: &mut String) {
    Spelling::default().write_object(fields, values, out);
}

/// Writes one value as JSON. Decimals keep their full scale. NaN and the infinities, which JSON lacks, become
/// strings.
pub fn write(kind: &Type, value: &Value, out: &mut String) {
    Spelling::default().write_json(kind, value, out);
}

/// Writes a value whose type is not known. A time is then its microseconds, and a decimal its digits.
pub fn write_untyped(value: &Value, out: &mut String) {
    match value {
        Value::List(items) => write_list(['[', ']'], items, out, write_untyped),
        Value::Bytes(_) => write(&Type::Bytes, value, out),
        _ => write(&Type::BigInt, value, out),
    }
}

/// How Flink writes JSON that it has read. Neither way leaves a space, or a name twice.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Rewriting {
    /// The JSON functions sort an object's members, and keep a number's digits.
    AsFunction,
    /// The `json` format keeps their order, and spells a fraction as a double if that loses nothing.
    AsFormat,
}

impl Rewriting {
    /// `None` if the text is not JSON, or is nested too deep.
    pub fn apply(self, json: &str) -> Option<String> {
        let mut out = String::with_capacity(json.len());
        self.write(serde_json::from_str(json).ok()?, 0, &mut out).map(|()| out)
    }

    fn write(self, json: &RawValue, depth: usize, out: &mut String) -> Option<()> {
        if depth >= MAX_DEPTH {
            return None;
        }
        let json = json.get();
        let mut outcome = Some(());
        let mut write_part =
            |part, out: &mut String| outcome = outcome.and_then(|()| self.write(part, depth + 1, out));
        match json.as_bytes().first()? {
            b'{' => {
                let mut members =
                    Vec::from_iter(serde_json::from_str::<BTreeMap<String, &RawValue>>(json).ok()?);
                if self == Self::AsFormat {
                    members.sort_by_key(|(_, value)| value.get().as_ptr());
                }
                write_list(['{', '}'], members, out, |(name, value), out| {
                    write_java_string(&name, |_| false, out);
                    out.push(':');
                    write_part(value, out);
                });
            }
            b'[' => {
                write_list(['[', ']'], serde_json::from_str::<Vec<&RawValue>>(json).ok()?, out, write_part)
            }
            b'"' => write_java_string(&serde_json::from_str::<String>(json).ok()?, |_| false, out),
            b'-' | b'0'..=b'9' => self.write_number(json, out),
            _ => out.push_str(json),
        }
        outcome
    }

    fn write_number(self, number: &str, out: &mut String) {
        let significant = |number: &str| {
            let mantissa = number.split(['e', 'E']).next().unwrap_or_default();
            mantissa.replace(['-', '.'], "").trim_matches('0').to_owned()
        };
        let is_fraction = self == Self::AsFormat && number.contains(['.', 'e', 'E']);
        let double = is_fraction.then(|| number.parse::<f64>().ok()).flatten();
        match double.filter(|double| significant(&format!("{double:e}")) == significant(number)) {
            Some(double) => text::write(&Type::Double, &double.into(), out),
            None => decimal::rewrite_as_java(number, out),
        }
    }
}
