//! Matching text: regular expressions, `LIKE` and `SIMILAR TO`.
//!
//! A regular expression is Java's, without look-around and back-references.

use isobar_types::{Type, Value};

use super::java_regex::Found;
use super::regex_cache::{Syntax, cached, compile};
use super::signature::Takes::{self, Integer, Text};
use super::signature::{Function, function};
use super::{ArgumentRow, Outcome, check_value_size};
use crate::CallError;

pub fn all() -> Vec<Function> {
    const SEARCH: &[Takes] = &[Text, Takes::Regex];
    const EXTRACT: &[Takes] = &[Text, Takes::Regex, Integer];
    vec![
        function("$LIKE", &[Text, Text, Text], Type::Boolean, |row| {
            matches(row, Syntax::Like { escape: escape(row) })
        })
        .optional(1),
        function("$SIMILAR", &[Text, Text, Text], Type::Boolean, |row| {
            matches(row, Syntax::Similar { escape: escape(row) })
        })
        .optional(1),
        function("REGEXP", SEARCH, Type::Boolean, |row| matches(row, Syntax::Regex)),
        function("REGEXP_COUNT", SEARCH, Type::Int, |row| {
            compile(row.text(1))?
                .find_all(row.text(0), 0)
                .try_fold(0_i64, |count, found| found.map(|_| count + 1))
                .map(Value::from)
        }),
        function("REGEXP_INSTR", SEARCH, Type::Int, |row| {
            let found = first_match(row, 0)?;
            Ok(found.map_or(0, |found| row.text(0)[..found.whole.start].chars().count() as i64 + 1).into())
        }),
        function("REGEXP_EXTRACT_ALL", EXTRACT, Type::Array(Type::String.into()), extract_all).optional(1),
        function("REGEXP_SUBSTR", SEARCH, Type::String, extract),
        function("REGEXP_EXTRACT", EXTRACT, Type::String, extract).optional(1),
        function("REGEXP_REPLACE", &[Text, Takes::Regex, Text], Type::String, replace),
    ]
}

fn escape(row: &ArgumentRow) -> Option<char> {
    row.text(2).chars().next()
}

fn matches<'a>(row: &ArgumentRow<'a>, syntax: Syntax) -> Outcome<'a> {
    cached(row.text(1), syntax)?.is_match(row.text(0)).map(Value::from)
}

fn first_match(row: &ArgumentRow, group: usize) -> Result<Option<Found>, CallError> {
    compile(row.text(1))?.find_all(row.text(0), group).next().transpose()
}

fn extract<'a>(row: &ArgumentRow<'a>) -> Outcome<'a> {
    let found = first_match(row, usize::try_from(row.integer(2)).unwrap_or(usize::MAX))?;
    Ok(found.and_then(|found| found.group).map(|range| &row.text(0)[range]).into())
}

/// NULL if the pattern has no such group.
fn extract_all<'a>(row: &ArgumentRow<'a>) -> Outcome<'a> {
    let text = row.text(0);
    let regex = compile(row.text(1))?;
    let group = usize::try_from(row.integer_or(2, 1)).ok().filter(|group| *group < regex.groups());
    let Some(group) = group else { return Ok(Value::Null) };
    let all = regex.find_all(text, group).map(|found| Ok(found?.group.map(|range| &text[range]).into()));
    all.collect::<Result<_, _>>().map(Value::List)
}

/// The replacement is plain text, as in Flink: `$1` is no group.
fn replace<'a>(row: &ArgumentRow<'a>) -> Outcome<'a> {
    let text = row.text(0);
    let mut out = String::new();
    let mut start = 0;
    for found in compile(row.text(1))?.find_all(text, 0) {
        let whole = found?.whole;
        out.extend([&text[start..whole.start], row.text(2)]);
        check_value_size(out.len())?;
        start = whole.end;
    }
    Ok(if start == 0 && out.is_empty() { text.into() } else { (out + &text[start..]).into() })
}
