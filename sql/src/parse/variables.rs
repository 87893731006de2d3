//! Fills in each `${NAME}` of a script, so that its value is one literal or name, whatever it holds.

use std::collections::BTreeMap;
use std::ops::Range;

use sqlparser::tokenizer::{Location, Token, Whitespace};

use super::tokens;
use crate::Position;
use crate::error::{Result, wrong};

/// A script with its variables filled in.
#[derive(Default)]
pub struct Filled {
    /// A `${NAME}` that has no value is still in it.
    pub text: String,
    /// Those that have none, outside comments.
    pub unset: Vec<Unset>,
}

/// A `${NAME}` that has no value.
pub struct Unset {
    /// Without its braces.
    pub name: String,
    /// The start of the token that has it.
    pub at: Position,
    /// Whether it is within quotes, where it is also valid as it is.
    pub is_quoted: bool,
}

/// Within quotes, a value becomes part of that text or name. Elsewhere, a number, `TRUE` or `FALSE` is that literal,
/// and anything else is a name.
pub fn fill_variables(script: &str, values: &BTreeMap<String, String>) -> Result<Filled> {
    let mut filled = Filled::default();
    let mut rest = script;
    let mut place = Location::new(1, 1);
    for token in tokens::tokenize(&as_words(script)).0 {
        let written = take_until(&mut rest, &mut place, token.span.end);
        filled.push(&token.token, written, token.span.into(), values)?;
    }
    filled.text += rest;
    Ok(filled)
}

impl Filled {
    fn push(
        &mut self,
        token: &Token,
        written: &str,
        at: Position,
        values: &BTreeMap<String, String>,
    ) -> Result<()> {
        let escape: fn(&str) -> String = match token {
            Token::Whitespace(Whitespace::MultiLineComment(comment)) if comment.starts_with('+') => {
                return self.push_hint(written, at, values);
            }
            Token::Word(word) if word.quote_style.is_none() => {
                let unset = self.unset.len();
                let word = self.fill(written, at, false, values, str::to_owned);
                let is_filled = variables(written).next().is_some() && self.unset.len() == unset;
                self.text += &if is_filled { literal_or_name(&word) } else { word };
                return Ok(());
            }
            Token::Word(_) => |value| value.replace('`', "``"),
            Token::SingleQuotedString(_) => |value| value.replace('\'', "''"),
            Token::UnicodeStringLiteral(_) => |value| value.replace('\'', "''").replace('\\', r"\\"),
            _ => {
                self.text += written;
                return Ok(());
            }
        };
        let quoted = self.fill(written, at, true, values, escape);
        self.text += &quoted;
        Ok(())
    }

    /// A hint looks like a comment, and holds tokens.
    fn push_hint(&mut self, written: &str, at: Position, values: &BTreeMap<String, String>) -> Result<()> {
        let inner = &written["/*+".len()..written.len() - "*/".len()];
        let Filled { text, unset } = fill_variables(inner, values)?;
        if text.contains("*/") {
            return wrong(at, "a variable's value has */ in it, which would end this hint");
        }
        self.text += &format!("/*+{text}*/");
        self.unset.extend(unset.into_iter().map(|unset| Unset { at, ..unset }));
        Ok(())
    }

    /// One token's text with its values. It notes the variables that have none.
    fn fill(
        &mut self,
        written: &str,
        at: Position,
        is_quoted: bool,
        values: &BTreeMap<String, String>,
        escape: fn(&str) -> String,
    ) -> String {
        let mut filled = String::new();
        let mut copied = 0;
        for (range, name) in variables(written) {
            let Some(value) = values.get(name) else {
                self.unset.push(Unset { name: name.to_owned(), at, is_quoted });
                continue;
            };
            filled.extend([&written[copied..range.start], &escape(value)]);
            copied = range.end;
        }
        filled + &written[copied..]
    }
}

/// Where each `${NAME}` is, and its name.
fn variables(text: &str) -> impl Iterator<Item = (Range<usize>, &str)> {
    text.match_indices("${").filter_map(|(start, opening)| {
        let rest = &text[start + opening.len()..];
        let length = rest.find(|next: char| !next.is_ascii_alphanumeric() && !"_.-".contains(next))?;
        let end = start + opening.len() + length + 1;
        (length > 0 && rest[length..].starts_with('}')).then(|| (start..end, &rest[..length]))
    })
}

/// With underscores for each `${NAME}`, so that the tokenizer takes it for part of a word.
fn as_words(script: &str) -> String {
    let mut words = String::with_capacity(script.len());
    for (range, _) in variables(script) {
        words += &script[words.len()..range.start];
        words += &"_".repeat(range.len());
    }
    let rest = &script[words.len()..];
    words + rest
}

/// Cuts the text before `end` off `rest`, which starts at `place`.
fn take_until<'a>(rest: &mut &'a str, place: &mut Location, end: Location) -> &'a str {
    let mut length = 0;
    for character in rest.chars() {
        if *place >= end {
            break;
        }
        length += character.len_utf8();
        *place = match character {
            '\n' => Location::new(place.line + 1, 1),
            _ => Location::new(place.line, place.column + 1),
        };
    }
    let (taken, left) = rest.split_at(length);
    *rest = left;
    taken
}

fn literal_or_name(word: &str) -> String {
    let unsigned = word.strip_prefix('-').unwrap_or(word);
    let is_number =
        unsigned.starts_with(|first: char| first.is_ascii_digit()) && unsigned.parse::<f64>().is_ok();
    if is_number && unsigned != word {
        // After a minus, another would start a comment.
        format!("({word})")
    } else if is_number || ["TRUE", "FALSE"].iter().any(|truth| word.eq_ignore_ascii_case(truth)) {
        word.to_owned()
    } else {
        format!("`{}`", word.replace('`', "``"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fill(script: &str, value: &str) -> Result<Filled> {
        fill_variables(script, &BTreeMap::from([("v".to_owned(), value.to_owned())]))
    }

    #[test]
    fn a_value_stays_one_literal_or_name() {
        for (script, value, expected) in [
            ("SELECT 'é\n${v}', 2", "it's", "SELECT 'é\nit''s', 2"),
            ("SELECT U&'${v}'", r"\'", r"SELECT U&'\\'''"),
            ("FROM `a${v}`", "`; --", "FROM `a``; --`"),
            ("FROM orders_${v} t", "eu west", "FROM `orders_eu west` t"),
            ("n > ${v}", "1 OR TRUE", "n > `1 OR TRUE`"),
            ("n > ${v} LIMIT ${v}", "2.5", "n > 2.5 LIMIT 2.5"),
            ("1-${v}", "-1", "1-(-1)"),
            ("WHERE ${v}", "false", "WHERE false"),
            ("'${v}'", "${v}", "'${v}'"),
            ("-- it's ${v}\n/* ${v} */ '${v}'", "\n", "-- it's ${v}\n/* ${v} */ '\n'"),
            ("t /*+ OPTIONS('path' = '${v}') */", "a'b", "t /*+ OPTIONS('path' = 'a''b') */"),
            ("ARRAY<ARRAY<INT>> ${v} 'open", "x", "ARRAY<ARRAY<INT>> `x` 'open"),
        ] {
            assert_eq!(fill(script, value).unwrap().text, expected);
        }
        assert!(fill("t /*+ OPTIONS('path' = '${v}') */", "*/").is_err());
    }

    #[test]
    fn one_with_no_value_stays_and_is_noted() {
        let script = "SELECT '${a}', -- ${b}\n ${c}";
        let Filled { text, unset } = fill(script, "").unwrap();
        let noted = Vec::from_iter(unset.iter().map(|unset| (&*unset.name, unset.at.line, unset.is_quoted)));
        assert_eq!((&*text, noted), (script, vec![("a", 1, true), ("c", 2, false)]));
    }
}
