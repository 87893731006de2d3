//! The values and types of literals.

use isobar_relational::Expr;
use isobar_types::decimal::{self, MAX_PRECISION};
use isobar_types::{Type, text};
use sqlparser::ast::{self, DataType, TimezoneInfo};

use crate::error::not_supported;

pub fn plain(value: &ast::Value) -> Result<Expr, String> {
    match value {
        ast::Value::Number(digits, _) => number(digits),
        ast::Value::SingleQuotedString(text) | ast::Value::UnicodeStringLiteral(text) => Ok(Expr::text(text)),
        ast::Value::Boolean(truth) => Ok(Expr::literal(*truth, Type::Boolean)),
        ast::Value::Null => Ok(Expr::null()),
        other => Err(not_supported(&format!("the literal {other}"))),
    }
}

/// `7` is an INT, `0.075` a DECIMAL(4, 3) and `1e3` a DOUBLE.
pub fn number(written: &str) -> Result<Expr, String> {
    if let Ok(whole) = written.parse::<i64>() {
        return Ok(Expr::literal(whole, if i32::try_from(whole).is_ok() { Type::Int } else { Type::BigInt }));
    }
    if written.contains(['e', 'E']) {
        let double = written.parse().ok().filter(|double: &f64| double.is_finite());
        return double
            .map(|double| Expr::literal(double, Type::Double))
            .ok_or_else(|| format!("{written} does not fit a DOUBLE"));
    }
    let (whole, fraction) = written.split_once('.').unwrap_or((written, ""));
    let precision = whole.trim_start_matches(['-', '0']).len().max(1) + fraction.len();
    let kind = Type::Decimal(precision as u8, fraction.len() as u8);
    let digits = (precision <= MAX_PRECISION.into()).then(|| decimal::parse(written, kind.scale())).flatten();
    digits
        .map(|digits| Expr::literal(digits, kind))
        .ok_or_else(|| format!("a number can have {MAX_PRECISION} digits; end it in e0 for a DOUBLE"))
}

/// `DATE '2013-01-31'`, `TIME '05:15:00'` or `TIMESTAMP '2013-01-31 05:15:00.5'`.
pub fn typed(literal: &ast::TypedString) -> Result<Expr, String> {
    let written = literal.value.clone().into_string().unwrap_or_default();
    let precision = written.split_once('.').map_or(0, |(_, fraction)| fraction.len().min(9) as u8);
    let (kind, example) = match literal.data_type {
        DataType::Date => (Type::Date, "2013-01-31"),
        DataType::Time(_, TimezoneInfo::None) => (Type::Time(precision.min(6)), "05:15:00"),
        DataType::Timestamp(_, TimezoneInfo::None) => (Type::Timestamp(precision), "2013-01-31 05:15:00"),
        ref other => return Err(not_supported(&format!("a literal of type {other}"))),
    };
    let value =
        text::parse_integer(&kind.in_micros(), written.trim()).and_then(|_| text::parse(&kind, &written));
    value
        .map(|value| Expr::literal(value.into_owned(), kind))
        .ok_or_else(|| format!("'{written}' is not valid here; write one like '{example}'"))
}
