//! `PRINTF`, with Java's `%s`, `%d`, `%x` and `%f`, a width, a precision, and the flags `-` and `0`.

use std::sync::LazyLock;

use isobar_types::{Type, Value, decimal, text};
use regex::Regex;

use super::signature::Takes::{Any, Text};
use super::signature::{Function, function};
use super::{ArgumentRow, Outcome};
use crate::CallError;

/// How many fraction digits `%f` writes unless it is told, as in Java.
const DEFAULT_SCALE: u8 = 6;

/// Its groups are the flag, the width, the precision and the conversion.
static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"%([-0]?)([0-9]{0,3})(?:\.([0-9]{1,2}))?(.?)").expect("invariant: it is valid")
});

pub fn all() -> Vec<Function> {
    vec![function("PRINTF", &[Text, Any], Type::String, printf).optional(1).variadic().taking_nulls()]
}

/// NULL if the arguments do not fit the format, as in Flink.
fn printf<'a>(row: &ArgumentRow<'a>) -> Outcome<'a> {
    let format = row.text(0);
    let mut out = String::new();
    let mut copied = 0;
    let mut argument = 0;
    for parts in PLACEHOLDER.captures_iter(format) {
        let whole = parts.get_match();
        out += &format[copied..whole.start()];
        copied = whole.end();
        super::check_value_size(out.len())?;
        let precision = parts.get(3).and_then(|digits| digits.as_str().parse().ok());
        let shown = match &parts[4] {
            "%" => Some("%".to_owned()),
            conversion @ ("s" | "d" | "x" | "f") => {
                argument += 1;
                row.values
                    .get(argument)
                    .and_then(|value| convert(conversion, precision, value, row.kind(argument)))
            }
            _ => {
                return Err(CallError::new(format!(
                    "{} is not supported; use %s, %d, %x or %f",
                    whole.as_str()
                )));
            }
        };
        let Some(shown) = shown else { return Ok(Value::Null) };
        let width = parts[2].parse().unwrap_or(0_usize);
        out += &match (&parts[1], shown.strip_prefix('-')) {
            ("-", _) => format!("{shown:<width$}"),
            ("0", Some(digits)) => format!("-{digits:0>width$}", width = width.saturating_sub(1)),
            ("0", None) if shown != "null" => format!("{shown:0>width$}"),
            _ => format!("{shown:>width$}"),
        };
    }
    Ok((!row.values[0].is_null()).then(|| out + &format[copied..]).into())
}

fn convert(conversion: &str, precision: Option<u8>, value: &Value, kind: &Type) -> Option<String> {
    let mut shown = String::new();
    match (conversion, value) {
        (_, Value::Null) => shown += "null",
        ("s", _) => {
            text::write_result(kind, value, &mut shown);
            shown = shown.chars().take(precision.map_or(usize::MAX, usize::from)).collect();
        }
        ("d", Value::Integer(number)) => shown = number.to_string(),
        ("x", Value::Integer(number)) => {
            let bits_of_type = u64::MAX >> (u64::BITS - kind.bits()?);
            shown = format!("{:x}", *number as u64 & bits_of_type);
        }
        ("f", Value::Float(_) | Value::Decimal(_)) => {
            let scale = precision.unwrap_or(DEFAULT_SCALE);
            text::write(kind, value, &mut shown);
            let digits = decimal::parse(&std::mem::take(&mut shown), scale)?;
            decimal::write(digits, scale, &mut shown);
        }
        _ => return None,
    }
    Some(shown)
}
