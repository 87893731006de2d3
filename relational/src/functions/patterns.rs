//! Matching text: regular expressions, `LIKE` and `SIMILAR TO`.
//!
//! A regular expression is Java's, without look-around and back-references.

use std::cell::RefCell;
use std::rc::Rc;

use isobar_types::{Type, Value};

use super::java_regex::{Found, JavaRegex};
use super::signature::Takes::{self, Integer, Text};
use super::signature::{Function, function};
use super::{Outcome, Row, check_value_size};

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
            compile(row.text(1))?
                .find_all(row.text(0), 0)
                .try_fold(0_i64, |count, found| found.map(|_| count + 1))
                .map(Value::from)
        }),
        function("REGEXP_INSTR", SEARCH, Type::Int, |row| {
            let found = first(row, 0)?;
            Ok(found.map_or(0, |found| row.text(0)[..found.whole.start].chars().count() as i64 + 1).into())
        }),
        function("REGEXP_EXTRACT_ALL", EXTRACT, Type::Array(Type::String.into()), |row| {
            let (regex, text) = (compile(row.text(1))?, row.text(0));
            let Some(group) =
                usize::try_from(row.integer_or(2, 1)).ok().filter(|group| *group < regex.groups())
            else {
                return Ok(Value::Null);
            };
            let all =
                regex.find_all(text, group).map(|found| Ok(found?.group.map(|range| &text[range]).into()));
            all.collect::<Result<_, _>>().map(Value::List)
        })
        .optional(1),
        function("REGEXP_SUBSTR", SEARCH, Type::String, extract),
        function("REGEXP_EXTRACT", EXTRACT, Type::String, extract).optional(1),
        function("REGEXP_REPLACE", &[Text, Takes::Regex, Text], Type::String, replace),
    ]
}

fn escape(row: &Row) -> Option<char> {
    row.text(2).chars().next()
}

fn matches<'a>(row: &Row<'a>, syntax: Syntax) -> Outcome<'a> {
    cached(row.text(1), syntax)?.is_match(row.text(0)).map(Value::from)
}

fn first(row: &Row, group: usize) -> Result<Option<Found>, String> {
    compile(row.text(1))?.find_all(row.text(0), group).next().transpose()
}

fn extract<'a>(row: &Row<'a>) -> Outcome<'a> {
    let found = first(row, usize::try_from(row.integer(2)).unwrap_or(usize::MAX))?;
    Ok(found.and_then(|found| found.group).map(|range| &row.text(0)[range]).into())
}

fn replace<'a>(row: &Row<'a>) -> Outcome<'a> {
    let (text, mut out, mut start) = (row.text(0), String::new(), 0);
    for found in compile(row.text(1))?.find_all(text, 0) {
        let whole = found?.whole;
        out.extend([&text[start..whole.start], row.text(2)]);
        check_value_size(out.len())?;
        start = whole.end;
    }
    Ok(if start == 0 && out.is_empty() { text.into() } else { (out + &text[start..]).into() })
}

pub fn compile(pattern: &str) -> Result<Rc<JavaRegex>, String> {
    cached(pattern, Syntax::Regex)
}

fn cached(pattern: &str, syntax: Syntax) -> Result<Rc<JavaRegex>, String> {
    thread_local!(static CACHE: RefCell<Vec<(Syntax, String, Rc<JavaRegex>)>> = const { RefCell::new(Vec::new()) });
    CACHE.with_borrow_mut(|cache| {
        if let Some((.., regex)) = cache.iter().find(|(known, text, _)| *known == syntax && text == pattern) {
            return Ok(regex.clone());
        }
        let regex = match syntax {
            Syntax::Regex => JavaRegex::new(pattern),
            _ => JavaRegex::native(&translate(pattern, syntax)),
        };
        let regex = regex.map_err(|error| {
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

/// From `LIKE` or `SIMILAR TO` to the syntax of the `regex` crate.
fn translate(pattern: &str, syntax: Syntax) -> String {
    let (is_similar, escape) = match syntax {
        Syntax::Similar { escape } => (true, escape),
        Syntax::Like { escape } => (false, escape),
        Syntax::Regex => (false, None),
    };
    let literal = |character: char| regex::escape(character.encode_utf8(&mut [0; 4]));
    let (mut characters, mut out, mut is_in_class) = (pattern.chars(), String::new(), false);
    while let Some(character) = characters.next() {
        let named_class = characters.as_str().strip_prefix(':').and_then(|rest| rest.split_once(":]"));
        match (character, named_class.filter(|(name, _)| name.chars().all(|it| it.is_ascii_alphabetic()))) {
            _ if escape == Some(character) => out.extend(characters.next().map(literal)),
            ('[', Some((name, rest))) if is_similar => {
                out += &match name.to_lowercase().as_str() {
                    "space" => "[ ]".into(),
                    "whitespace" => "[[:space:]]".into(),
                    other => format!("[[:{other}:]]"),
                };
                characters = rest.chars();
            }
            ('[' | ']', _) if is_similar => {
                is_in_class = character == '[';
                out.push(character);
            }
            ('%', _) if !is_in_class => out += ".*",
            ('_', _) if !is_in_class => out += ".",
            _ if is_similar && "|*+?{}()^-,".contains(character) => out.push(character),
            _ => out += &literal(character),
        }
    }
    format!("(?s)^(?:{out})$")
}
