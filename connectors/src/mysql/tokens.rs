//! The words, names and strings of some SQL, as MySQL spells it.

use std::sync::LazyLock;

use regex::Regex;

#[derive(Clone, Debug, PartialEq)]
pub enum Token {
    /// A keyword, a number, or a name without quotes.
    Word(String),
    /// In backticks, or in double quotes, which may also hold a string.
    Quoted(String),
    String(String),
    Symbol(char),
}

impl Token {
    pub fn is(&self, keyword: &str) -> bool {
        matches!(self, Self::Word(word) if word.eq_ignore_ascii_case(keyword))
    }

    pub fn is_any(&self, keywords: &[&str]) -> bool {
        keywords.iter().any(|keyword| self.is(keyword))
    }

    /// If it could be a name.
    pub fn name(&self) -> Option<&str> {
        if let Self::Word(name) | Self::Quoted(name) = self { Some(name) } else { None }
    }
}

/// Comments are left out, but for the code in those that start with `/*!`.
pub fn tokens(sql: &str) -> Vec<Token> {
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
        let skipped = r"/\*!\d*|\*/|/\*.*?\*/|(?:#|--\s)[^\n]*";
        let quoted = r#"`(?:[^`]|``)*`|"(?:[^"\\]|\\.|"")*"|'(?:[^'\\]|\\.|'')*'"#;
        Regex::new(&format!(r"(?s){skipped}|({quoted})|([\w$[^\x00-\x7f]]+)|(\S)"))
            .expect("invariant: it is valid")
    });
    let token = |found: regex::Captures| match (found.get(1), found.get(2), found.get(3)) {
        (Some(text), ..) if text.as_str().starts_with('\'') => Some(Token::String(unquote(text.as_str()))),
        (Some(text), ..) => Some(Token::Quoted(unquote(text.as_str()))),
        (_, Some(word), _) => Some(Token::Word(word.as_str().into())),
        (.., symbol) => symbol?.as_str().chars().next().map(Token::Symbol),
    };
    TOKEN.captures_iter(sql).filter_map(token).collect()
}

fn unquote(quoted: &str) -> String {
    let mut characters = quoted[..quoted.len() - 1].chars();
    let quote = characters.next();
    let next = || match characters.next()? {
        '\\' if quote != Some('`') => Some(match characters.next()? {
            'n' => '\n',
            'r' => '\r',
            't' => '\t',
            '0' => '\0',
            other => other,
        }),
        doubled if Some(doubled) == quote => characters.next(),
        plain => Some(plain),
    };
    std::iter::from_fn(next).collect()
}

/// The table that the tokens start with: its database if that is named, its name, and the tokens after it.
pub fn table_name(tokens: &[Token]) -> Option<(Option<&str>, &str, &[Token])> {
    match tokens {
        [database, Token::Symbol('.'), name, rest @ ..] => Some((Some(database.name()?), name.name()?, rest)),
        [name, rest @ ..] => Some((None, name.name()?, rest)),
        [] => None,
    }
}

/// A name as a statement must spell it.
pub fn quote(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}
