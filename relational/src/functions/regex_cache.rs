//! Compiles regular expressions and the patterns of `LIKE` and `SIMILAR TO`, and keeps each thread's latest.

use std::cell::RefCell;
use std::rc::Rc;

use super::java_regex::JavaRegex;
use crate::CallError;

/// How many compiled patterns a thread keeps.
const CACHED: usize = 64;

/// The language that a pattern is written in.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Syntax {
    Regex,
    Like { escape: Option<char> },
    Similar { escape: Option<char> },
}

struct Compiled {
    syntax: Syntax,
    pattern: String,
    regex: Rc<JavaRegex>,
}

/// One of Java's regular expressions.
pub fn compile(pattern: &str) -> Result<Rc<JavaRegex>, CallError> {
    cached(pattern, Syntax::Regex)
}

pub fn cached(pattern: &str, syntax: Syntax) -> Result<Rc<JavaRegex>, CallError> {
    thread_local!(static CACHE: RefCell<Vec<Compiled>> = const { RefCell::new(Vec::new()) });
    CACHE.with_borrow_mut(|cache| {
        if let Some(known) = cache.iter().find(|known| known.syntax == syntax && known.pattern == pattern) {
            return Ok(known.regex.clone());
        }
        let regex = match syntax {
            Syntax::Regex => JavaRegex::new(pattern),
            _ => JavaRegex::native(&translate(pattern, syntax)),
        };
        let regex = Rc::new(regex.map_err(|error| invalid_pattern(pattern, &error))?);
        cache.truncate(CACHED - 1);
        cache.insert(0, Compiled { syntax, pattern: pattern.to_owned(), regex: regex.clone() });
        Ok(regex)
    })
}

/// Keeps only the end of the `regex` crate's message, since the rest shows the translated pattern.
fn invalid_pattern(pattern: &str, error: &regex::Error) -> CallError {
    let message = error.to_string();
    let reason = message.rsplit("error: ").next().unwrap_or_default();
    CallError::new(format!("'{pattern:.80}' is not a valid pattern ({reason})"))
}

/// From `LIKE` or `SIMILAR TO` to the syntax of the `regex` crate.
fn translate(pattern: &str, syntax: Syntax) -> String {
    let (is_similar, escape) = match syntax {
        Syntax::Similar { escape } => (true, escape),
        Syntax::Like { escape } => (false, escape),
        Syntax::Regex => (false, None),
    };
    let literal = |character: char| regex::escape(character.encode_utf8(&mut [0; 4]));
    let mut characters = pattern.chars();
    let mut out = String::new();
    let mut is_in_class = false;
    while let Some(character) = characters.next() {
        let named_class = characters.as_str().strip_prefix(':').and_then(|rest| rest.split_once(":]"));
        let named_class =
            named_class.filter(|(name, _)| name.chars().all(|letter| letter.is_ascii_alphabetic()));
        match (character, named_class) {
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
    if is_similar {
        return format!("(?s)^(?:{out})$");
    }
    // An open end has no anchor, so that the search can skip to the pattern's text.
    let (start, rest) = out.strip_prefix(".*").map_or(("^", &*out), |rest| ("", rest));
    let (middle, end) = rest.strip_suffix(".*").map_or((rest, "$"), |middle| (middle, ""));
    format!("(?s){start}{middle}{end}")
}
