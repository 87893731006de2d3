//! The part of a scan's `WHERE` that the job's own filters give.
//!
//! It may let through more than they do, and never less. So it takes only the columns whose values the database is
//! sure to compare as isobar does.

use std::ops::Bound;

use isobar_dataflow::{ColumnFilter, ValueRange};
use isobar_types::time::{DAY, SECOND};
use isobar_types::{Type, Value};

use super::literal::to_literal;

/// The days of the years 1 to 9999, which both write alike.
const COMMON_DAYS: std::ops::Range<i64> = -719_162..2_932_896;

/// Whether the filter is of a kind that the database can test, if its column has the usual type.
pub fn may_apply(filter: &ColumnFilter) -> bool {
    let kind = &filter.column.kind;
    let is_plain = |value: &Value| match kind {
        // The order of text depends on the database's collation, and a server in another encoding refuses some.
        Type::String => value.text().is_some_and(|text| text.is_ascii() && !text.contains('\0')),
        Type::Date | Type::Timestamp(_) => {
            value.integer().is_some_and(|micros| COMMON_DAYS.contains(&(micros / DAY)))
        }
        _ => kind.is_integer(),
    };
    let is_sound = |(start, end): &ValueRange| {
        (*kind != Type::String || start == end) && [start, end].into_iter().filter_map(value_of).all(is_plain)
    };
    filter.ranges.iter().all(is_sound)
}

/// The condition on a column of this type in the database, unless that is an unusual one. Its values are added to the
/// statement's `parameters`.
pub fn condition(
    filter: &ColumnFilter,
    column: &str,
    held: &str,
    parameters: &mut Vec<Option<String>>,
) -> Option<String> {
    // A time is cut to the digits of its type as it is read, so the database may have a slightly later one.
    let (kind, cast, slack) = match (&filter.column.kind, held) {
        (kind, "smallint" | "integer" | "bigint") if kind.is_integer() => (Type::BigInt, "bigint", 0),
        (Type::String, "text" | "character varying") => (Type::String, "text", 0),
        (Type::Date, "date") => (Type::Timestamp(6), "timestamp", 0),
        (Type::Timestamp(_), "timestamp without time zone") => (Type::Timestamp(6), "timestamp", SECOND),
        _ => return None,
    };
    let mut test = |operator: &str, value: &Value| {
        parameters.push(to_literal(&kind, value));
        format!("{column} {operator} ${}::{cast}", parameters.len())
    };
    let within = |(start, end): &ValueRange| match (value_of(start), value_of(end)) {
        (Some(value), _) if start == end && slack == 0 => test("=", value),
        (start, end) => {
            let end = end.and_then(Value::integer).map(|end| Value::from(end.saturating_add(slack)));
            let tests = [start.map(|start| test(">=", start)), end.map(|end| test("<=", &end))];
            Vec::from_iter(tests.into_iter().flatten()).join(" AND ")
        }
    };
    Some(format!("({})", Vec::from_iter(filter.ranges.iter().map(within)).join(" OR ")))
}

fn value_of<'a>(bound: &'a Bound<Value<'static>>) -> Option<&'a Value<'static>> {
    match bound {
        Bound::Included(value) | Bound::Excluded(value) => Some(value),
        Bound::Unbounded => None,
    }
}
