//! The values and types of literals.

use isobar_relational::Expr;
use isobar_types::decimal::{self, MAX_PRECISION};
use isobar_types::{Type, text};
use sqlparser::ast::{self, DataType, TimezoneInfo};

use crate::error::{Checked, invalid, not_supported};
use crate::parse::MAX_TIME_DIGITS;

/// The most fraction digits that a timestamp has.
const NANOSECOND_DIGITS: usize = 9;

/// A number, text, truth value or NULL.
pub fn plain(value: &ast::Value) -> Checked {
    match value {
        ast::Value::Number(digits, _) => number(digits),
        ast::Value::SingleQuotedString(text) | ast::Value::UnicodeStringLiteral(text) => Ok(Expr::text(text)),
        ast::Value::Boolean(truth) => Ok(Expr::literal(*truth, Type::Boolean)),
        ast::Value::Null => Ok(Expr::null()),
        other => invalid(not_supported(&format!("the literal {other}"))),
    }
}

/// `7` is an INT, `0.075` a DECIMAL(4, 3) and `1e3` a DOUBLE.
pub fn number(written: &str) -> Checked {
    if let Ok(whole) = written.parse::<i64>() {
        return Ok(Expr::literal(whole, if i32::try_from(whole).is_ok() { Type::Int } else { Type::BigInt }));
    }
    if written.contains(['e', 'E']) {
        let double = written.parse().ok().filter(|double: &f64| double.is_finite());
        let double = double.ok_or_else(|| format!("{written} does not fit a DOUBLE"))?;
        return Ok(Expr::literal(double, Type::Double));
    }
    let (whole, fraction) = written.split_once('.').unwrap_or((written, ""));
    let precision = whole.trim_start_matches(['-', '0']).len().max(1) + fraction.len();
    let kind = Type::Decimal(precision as u8, fraction.len() as u8);
    let digits = (precision <= MAX_PRECISION.into()).then(|| decimal::parse(written, kind.scale())).flatten();
    let digits = digits
        .ok_or_else(|| format!("a number can have {MAX_PRECISION} digits; end it in e0 for a DOUBLE"))?;
    Ok(Expr::literal(digits, kind))
}

/// `DATE '2013-01-31'`, `TIME '05:15:00'` or `TIMESTAMP '2013-01-31 05:15:00.5'`.
pub fn typed(literal: &ast::TypedString) -> Checked {
    let written = literal.value.clone().into_string().unwrap_or_default();
    let precision =
        written.split_once('.').map_or(0, |(_, fraction)| fraction.len().min(NANOSECOND_DIGITS) as u8);
    let (kind, example) = match literal.data_type {
        DataType::Date => (Type::Date, "2013-01-31"),
        DataType::Time(_, TimezoneInfo::None) => (Type::Time(precision.min(MAX_TIME_DIGITS)), "05:15:00"),
        DataType::Timestamp(_, TimezoneInfo::None) => (Type::Timestamp(precision), "2013-01-31 05:15:00"),
        ref other => return invalid(not_supported(&format!("a literal of type {other}"))),
    };
    let value =
        text::parse_integer(&kind.in_micros(), written.trim()).and_then(|_| text::parse(&kind, &written));
    let value = value.ok_or_else(|| format!("'{written}' is not valid here; write one like '{example}'"))?;
    Ok(Expr::literal(value.into_owned(), kind))
}
