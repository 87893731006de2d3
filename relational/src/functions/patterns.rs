//! Matching text: regular expressions, `LIKE` and `SIMILAR TO`.
//!
//! Matching takes time linear in the text, and so has no look-around and no back-references.

use std::cell::RefCell;
use std::rc::Rc;

use isobar_dataflow::{Type, Value};
use regex::{NoExpand, Regex};

use super::signature::Takes::{self, Integer, Text};
use super::signature::{Function, function};
use super::{Outcome, Row};

/// How many compiled patterns a thread keeps.
const CACHED: usize = 64;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Syntax {
    Regex,
    Like { escape: Option<char> },
    Similar { escape: Option<char> },
}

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
            Ok((compile(row.text(1))?.find_iter(row.text(0)).count() as i64).into())
        }),
        function("REGEXP_INSTR", SEARCH, Type::Int, |row| {
            let found = compile(row.text(1))?.find(row.text(0));
            Ok(found.map_or(0, |found| row.text(0)[..found.start()].chars().count() as i64 + 1).into())
        }),
        function("REGEXP_EXTRACT_ALL", EXTRACT, Type::Array(Type::String.into()), |row| {
            let (regex, group) = (compile(row.text(1))?, usize::try_from(row.integer_or(2, 1)).ok());
            let all = |group| {
                regex
                    .captures_iter(row.text(0))
                    .map(|groups| groups.get(group).map(|it| it.as_str()).into())
                    .collect()
            };
            Ok(group
                .filter(|group| *group < regex.captures_len())
                .map(|group| Value::List(all(group)))
                .into())
        })
        .optional(1),
        function("REGEXP_SUBSTR", SEARCH, Type::String, extract),
        function("REGEXP_EXTRACT", EXTRACT, Type::String, extract).optional(1),
        function("REGEXP_REPLACE", &[Text, Takes::Regex, Text], Type::String, |row| {
            Ok(Value::Text(compile(row.text(1))?.replace_all(row.text(0), NoExpand(row.text(2)))))
        }),
    ]
}

fn escape(row: &Row) -> Option<char> {
    row.text(2).chars().next()
}

fn matches<'a>(row: &Row<'a>, syntax: Syntax) -> Outcome<'a> {
    Ok(cached(row.text(1), syntax)?.is_match(row.text(0)).into())
}

fn extract<'a>(row: &Row<'a>) -> Outcome<'a> {
    let groups = compile(row.text(1))?.captures(row.text(0));
    Ok(groups
        .and_then(|groups| groups.get(usize::try_from(row.integer(2)).ok()?))
        .map(|found| found.as_str())
        .into())
}

pub fn compile(pattern: &str) -> Result<Rc<Regex>, String> {
    cached(pattern, Syntax::Regex)
}

fn cached(pattern: &str, syntax: Syntax) -> Result<Rc<Regex>, String> {
    thread_local!(static CACHE: RefCell<Vec<(Syntax, String, Rc<Regex>)>> = const { RefCell::new(Vec::new()) });
    CACHE.with_borrow_mut(|cache| {
        if let Some((.., regex)) = cache.iter().find(|(known, text, _)| *known == syntax && text == pattern) {
            return Ok(regex.clone());
        }
        let regex = Regex::new(&translate(pattern, syntax)).map_err(|error| {
            let reason = error.to_string();
            format!(
                "'{pattern:.80}' is not a valid pattern ({})",
                reason.rsplit("error: ").next().unwrap_or_default()
            )
        })?;
        cache.truncate(CACHED - 1);
        cache.insert(0, (syntax, pattern.to_owned(), Rc::new(regex)));
        Ok(cache[0].2.clone())
    })
}

fn translate(pattern: &str, syntax: Syntax) -> String {
    let (mut characters, mut out) = (pattern.chars(), String::new());
    let literal = |character: char| regex::escape(character.encode_utf8(&mut [0; 4]));
    while let Some(character) = characters.next() {
        match (syntax, character) {
            // Java's classes are ASCII, where the regex crate's are Unicode.
            (Syntax::Regex, '\\') => match characters.next() {
                Some('d') => out += "[0-9]",
                Some('D') => out += "[^0-9]",
                Some('w') => out += "[[:word:]]",
                Some('W') => out += "[[:^word:]]",
                Some('s') => out += "[[:space:]]",
                Some('S') => out += "[[:^space:]]",
                other => out.extend(std::iter::once('\\').chain(other)),
            },
            (Syntax::Regex, _) => out.push(character),
            (Syntax::Like { escape } | Syntax::Similar { escape }, _) if escape == Some(character) => {
                out.extend(characters.next().map(literal));
            }
            (_, '%') => out += ".*",
            (_, '_') => out += ".",
            (Syntax::Similar { .. }, _) if "|*+?{}()[]^-,:".contains(character) => out.push(character),
            _ => out += &literal(character),
        }
    }
    let posix = |out: String, class: &str| {
        out.replace(&format!("\\p{{{class}}}"), &format!("[[:{}:]]", class.to_lowercase()))
    };
    if syntax == Syntax::Regex {
        ["Alnum", "Alpha", "Digit", "Lower", "Punct", "Space", "Upper"].into_iter().fold(out, posix)
    } else {
        format!("(?s)^(?:{out})$")
    }
}
