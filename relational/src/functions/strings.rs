//! Functions of text. Positions count characters, from 1.

use std::fmt::Write;
use std::sync::Arc;

use arrow::array::{ArrayRef, StringBuilder};
use isobar_types::column::ColumnReader;
use isobar_types::{Type, Value};

use super::signature::Takes::{Any, Integer, Text};
use super::signature::{Function, columnar, function};
use super::{ArgumentRow, Outcome, check_batch_size, check_value_size};
use crate::CallError;

/// The longest text that padding or repeating may build.
const MAX_BUILT_BYTES: i64 = 128 << 10;

pub fn all() -> Vec<Function> {
    let text = |names, parameters, body| function(names, parameters, Type::String, body);
    let number = |names, parameters, body| function(names, parameters, Type::Int, body);
    let test = |names, parameters, body| function(names, parameters, Type::Boolean, body);
    vec![
        text("UPPER", &[Text], |row| Ok(row.text(0).to_uppercase().into())),
        text("LOWER", &[Text], |row| Ok(row.text(0).to_lowercase().into())),
        text("INITCAP", &[Text], |row| Ok(capitalise(row.text(0)).into())),
        text("REVERSE", &[Text], |row| Ok(row.text(0).chars().rev().collect::<String>().into())),
        columnar("CONCAT", &[Text], Type::String, |_, columns| concatenate(columns)).variadic(),
        text("CONCAT_WS", &[Text, Text], |row| {
            let parts: Vec<_> = row.values[1..].iter().filter_map(Value::text).collect();
            Ok(row.values[0].text().map(|separator| parts.join(separator)).into())
        })
        .variadic()
        .taking_nulls(),
        text("SUBSTRING SUBSTR", &[Text, Integer, Integer], substring).optional(1),
        text("LEFT", &[Text, Integer], |row| Ok(split(row.text(0), row.integer(1)).0.into())),
        text("RIGHT", &[Text, Integer], |row| {
            Ok(split(row.text(0), length(row.text(0)).saturating_sub(row.integer(1))).1.into())
        }),
        text("$OVERLAY", &[Text, Text, Integer, Integer], overlay).optional(1),
        text("BTRIM", &[Text, Text], |row| Ok(row.text(0).trim_matches(is_trimmed(row)).into())).optional(1),
        text("LTRIM", &[Text, Text], |row| Ok(row.text(0).trim_start_matches(is_trimmed(row)).into()))
            .optional(1),
        text("RTRIM", &[Text, Text], |row| Ok(row.text(0).trim_end_matches(is_trimmed(row)).into()))
            .optional(1),
        text("LPAD", &[Text, Integer, Text], |row| Ok(pad(row)?.map(|(kept, filler)| filler + kept).into())),
        text("RPAD", &[Text, Integer, Text], |row| {
            Ok(pad(row)?.map(|(kept, filler)| kept.to_owned() + &filler).into())
        }),
        text("REPEAT", &[Text, Integer], |row| {
            check_built_size(row.integer(1).saturating_mul(row.text(0).len() as i64))?;
            Ok(row.text(0).repeat(row.integer(1).max(0) as usize).into())
        }),
        text("REPLACE", &[Text, Text, Text], replace),
        text("TRANSLATE", &[Text, Text, Text], translate).taking_nulls(),
        text("SPLIT_INDEX", &[Text, Any, Integer], |row| {
            // A number stands for the character with that code.
            let code = row.values[1].integer().map(|code| char::from(code as u8).to_string());
            let at = usize::try_from(row.integer(2)).ok().filter(|_| !row.text(0).is_empty());
            Ok(at.and_then(|at| part(row.text(0), code.as_deref().unwrap_or(row.text(1)), at)).into())
        }),
        // Nexmark's scripts declare this by the name of its Java class.
        function("COUNT_CHAR COM.GITHUB.NEXMARK.FLINK.UDF.COUNTCHAR", &[Text, Text], Type::BigInt, |row| {
            Ok(row
                .text(1)
                .chars()
                .next()
                .map_or(0, |sought| count_character(row.text(0), sought) as i64)
                .into())
        })
        .taking_nulls(),
        text("CHR", &[Integer], |row| {
            Ok(String::from_iter((row.integer(0) >= 0).then(|| char::from(row.integer(0) as u8))).into())
        }),
        text("UUID", &[], |_| Ok(uuid().into())).volatile(),
        number("CHAR_LENGTH CHARACTER_LENGTH", &[Text], |row| Ok(length(row.text(0)).into())),
        number("ASCII", &[Text], |row| {
            Ok(row.text(0).bytes().next().map_or(0, |byte| i64::from(byte as i8)).into())
        }),
        number("LOCATE", &[Text, Text, Integer], |row| {
            Ok(locate(row.text(0), row.text(1), row.integer_or(2, 1)).into())
        })
        .optional(1),
        number("INSTR", &[Text, Text, Integer, Integer], nth_position).optional(2),
        test("STARTSWITH", &[Text, Text], |row| Ok(row.text(0).starts_with(row.text(1)).into())),
        test("ENDSWITH", &[Text, Text], |row| Ok(row.text(0).ends_with(row.text(1)).into())),
        test("IS_DIGIT", &[Text], |row| Ok(is_all(row.text(0), char::is_numeric).into())).taking_nulls(),
        test("IS_ALPHA", &[Text], |row| Ok(is_all(row.text(0), char::is_alphabetic).into())).taking_nulls(),
        test("IS_DECIMAL", &[Text], |row| {
            Ok(row.text(0).trim_ascii().parse::<f64>().is_ok_and(f64::is_finite).into())
        })
        .taking_nulls(),
        text("ELT", &[Integer, Text], |row| {
            let at = usize::try_from(row.integer(0)).ok().filter(|at| *at > 0);
            Ok(at.and_then(|at| row.values.get(at)).cloned().into())
        })
        .variadic()
        .taking_nulls(),
    ]
}

fn concatenate(parts: &[ArrayRef]) -> Result<ArrayRef, CallError> {
    let rows = parts[0].len();
    let parts = Vec::from_iter(parts.iter().map(|part| ColumnReader::new(part)));
    let mut joined = StringBuilder::with_capacity(rows, 0);
    for row in 0..rows {
        if parts.iter().any(|part| part.is_null(row)) {
            joined.append_null();
            continue;
        }
        for part in &parts {
            let _ = joined.write_str(part.text(row));
        }
        check_batch_size(joined.values_slice().len())?;
        joined.append_value("");
    }
    Ok(Arc::new(joined.finish()))
}

fn length(text: &str) -> i64 {
    text.chars().count() as i64
}

fn count_character(text: &str, sought: char) -> usize {
    match sought.is_ascii() {
        true => memchr::memchr_iter(sought as u8, text.as_bytes()).count(),
        false => text.matches(sought).count(),
    }
}

/// A search for one byte needs none of the tables that one for any text builds.
fn part<'a>(text: &'a str, separator: &str, at: usize) -> Option<&'a str> {
    if separator.is_empty() {
        return text.split_whitespace().nth(at);
    }
    let &[byte] = separator.as_bytes() else { return text.split(separator).nth(at) };
    let mut ends = memchr::memchr_iter(byte, text.as_bytes());
    let start = if at == 0 { 0 } else { ends.nth(at - 1)? + 1 };
    Some(&text[start..ends.next().unwrap_or(text.len())])
}

/// The first `count` characters, and the rest.
fn split(text: &str, count: i64) -> (&str, &str) {
    text.split_at(text.char_indices().nth(count.max(0) as usize).map_or(text.len(), |(at, _)| at))
}

fn replace<'a>(row: &ArgumentRow<'a>) -> Outcome<'a> {
    let [text, old, new] = [0, 1, 2].map(|at| row.text(at));
    let growth = new.len().saturating_sub(old.len());
    // The matches are counted only if there could be too many.
    if check_value_size(text.len().saturating_mul(growth)).is_err() {
        check_value_size(text.matches(old).count().saturating_mul(growth))?;
    }
    Ok(text.replace(old, new).into())
}

/// Each character of the second argument becomes the one at its place in the third, or goes if there is none.
fn translate<'a>(row: &ArgumentRow<'a>) -> Outcome<'a> {
    let swap = |character| match row.text(1).chars().position(|old| old == character) {
        Some(at) => row.text(2).chars().nth(at),
        None => Some(character),
    };
    Ok(row.values[0].text().map(|text| text.chars().filter_map(swap).collect::<String>()).into())
}

/// Start 0 is taken for 1, and a negative start counts from the end.
fn substring<'a>(row: &ArgumentRow<'a>) -> Outcome<'a> {
    let text = row.text(0);
    let start = row.integer(1);
    let count = row.integer_or(2, i64::MAX);
    let skipped = if start < 0 { length(text) + start } else { (start - 1).max(0) };
    Ok((count >= 0).then(|| if skipped < 0 { "" } else { split(split(text, skipped).1, count).0 }).into())
}

fn overlay<'a>(row: &ArgumentRow<'a>) -> Outcome<'a> {
    let text = row.text(0);
    let insert = row.text(1);
    let start = row.integer(2);
    if !(1..=length(text)).contains(&start) {
        return Ok(text.into());
    }
    let (before, rest) = split(text, start - 1);
    Ok([before, insert, split(rest, row.integer_or(3, length(insert))).1].concat().into())
}

fn is_trimmed<'a>(row: &ArgumentRow<'a>) -> impl Fn(char) -> bool + use<'a> {
    let characters = row.text_or(1, " ");
    move |character| characters.contains(character)
}

/// The part of the text that fits the width, and the filler for the rest.
fn pad<'a>(row: &ArgumentRow<'a>) -> Result<Option<(&'a str, String)>, CallError> {
    let width = row.integer(1);
    let filler = row.text(2);
    check_built_size(width)?;
    let kept = split(row.text(0), width).0;
    let filled = || filler.chars().cycle().take((width - length(kept)) as usize).collect();
    Ok((width >= 0 && !filler.is_empty()).then(|| (kept, filled())))
}

fn check_built_size(size: i64) -> Result<(), CallError> {
    match size <= MAX_BUILT_BYTES {
        true => Ok(()),
        false => Err(CallError::new(format!(
            "the result would be {size} long, and the limit is {MAX_BUILT_BYTES}"
        ))),
    }
}

fn locate(needle: &str, text: &str, start: i64) -> i64 {
    let (skipped, rest) = split(text, start.saturating_sub(1));
    rest.find(needle).map_or(0, |at| length(skipped) + length(&rest[..at]) + 1)
}

/// Where a part occurs for the nth time from a start, which counts backward if it is negative.
fn nth_position<'a>(row: &ArgumentRow<'a>) -> Outcome<'a> {
    let text = row.text(0);
    let start = row.integer_or(2, 1);
    let nth = row.integer_or(3, 1);
    let starts = text.char_indices().zip(1..).filter(|((at, _), _)| text[*at..].starts_with(row.text(1)));
    let mut places: Vec<i64> = starts.map(|(_, place)| place).collect();
    if start < 0 {
        places.retain(|place| place + length(row.text(1)) - 1 <= length(text) + 1 + start);
        places.reverse();
    } else {
        places.retain(|place| *place >= start && start > 0);
    }
    let found = usize::try_from(nth.saturating_sub(1)).ok().and_then(|nth| places.get(nth));
    Ok(found.copied().unwrap_or(i64::from(row.text(1).is_empty())).into())
}

fn capitalise(text: &str) -> String {
    let mut in_word = false;
    let recase = |character: char| match std::mem::replace(&mut in_word, character.is_ascii_alphanumeric()) {
        true => character.to_ascii_lowercase(),
        false => character.to_ascii_uppercase(),
    };
    text.chars().map(recase).collect()
}

fn is_all(text: &str, test: fn(char) -> bool) -> bool {
    !text.is_empty() && text.chars().all(test)
}

/// A random one, of version 4.
fn uuid() -> String {
    // Where RFC 9562 puts the four bits of the version, and the two of the variant.
    const FIXED_BITS: u128 = 0xf << 76 | 0x3 << 62;
    const VERSION_AND_VARIANT: u128 = 0x4 << 76 | 0x2 << 62;
    let digits = format!("{:032x}", rand::random::<u128>() & !FIXED_BITS | VERSION_AND_VARIANT);
    [&digits[..8], &digits[8..12], &digits[12..16], &digits[16..20], &digits[20..]].join("-")
}
