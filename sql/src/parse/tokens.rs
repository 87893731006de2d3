//! Splits a script into tokens, and refuses those that the parser would misread or drop.

use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer};

use super::MAX_NESTING;
use super::dialect::Flink;
use crate::error::{Result, wrong};
use crate::{Position, SqlError};

/// This bounds the depth of any syntax tree, and so the stack that walking one needs.
const MAX_STATEMENT_TOKENS: usize = 100_000;

/// The tokens up to the first that cannot be read, and what is wrong with that one.
pub fn tokenize(text: &str) -> (Vec<TokenWithSpan>, Option<SqlError>) {
    let mut tokens = Vec::new();
    let error = Tokenizer::new(&Flink, text).tokenize_with_location_into_buf(&mut tokens).err();
    let fault =
        error.map(|error| SqlError { at: error.location.into(), message: error.message.to_lowercase() });
    (tokens.into_iter().flat_map(split_shift).collect(), fault)
}

/// Refuses quotes that Flink does not have, and a statement that is too long.
pub fn check(statement: &[TokenWithSpan]) -> Result<()> {
    let mut in_statement = 0;
    for TokenWithSpan { token, span } in statement {
        match token {
            Token::DoubleQuotedString(name) => {
                return wrong(
                    *span,
                    format!(
                        "double quotes mean nothing here; write `{name}` for a name or '{name}' for text"
                    ),
                );
            }
            Token::Char('‘' | '’' | '“' | '”') => {
                return wrong(*span, "this is a curly quote; write a straight one, '");
            }
            Token::Whitespace(_) | Token::SemiColon => {}
            _ if in_statement == MAX_STATEMENT_TOKENS => {
                return wrong(
                    *span,
                    format!("the statement is longer than the limit of {MAX_STATEMENT_TOKENS} tokens"),
                );
            }
            _ => in_statement += 1,
        }
    }
    Ok(())
}

/// Whether it is white space or a comment.
pub fn is_blank(token: &TokenWithSpan) -> bool {
    matches!(token.token, Token::Whitespace(_))
}

/// The name in a `CREATE` statement, which need not be readable as a whole.
pub fn created_name(statement: &[TokenWithSpan]) -> Option<String> {
    let mut words = statement
        .iter()
        .filter_map(|next| if let Token::Word(word) = &next.token { Some(&word.value) } else { None });
    words.next().filter(|first| first.eq_ignore_ascii_case("CREATE"))?;
    let before = ["OR", "REPLACE", "TEMPORARY", "TABLE", "VIEW", "IF", "NOT", "EXISTS"];
    words.find(|word| !before.contains(&word.to_uppercase().as_str())).cloned()
}

/// Flink has no `>>`: it closes two types, as in `ARRAY<ARRAY<INT>>`.
fn split_shift(token: TokenWithSpan) -> impl Iterator<Item = TokenWithSpan> {
    let bracket = (token.token == Token::ShiftRight).then(|| TokenWithSpan::new(Token::Gt, token.span));
    bracket.clone().into_iter().chain([bracket.unwrap_or(token)])
}

/// The place after the last token that is not blank.
pub fn end_of(tokens: &[TokenWithSpan]) -> Position {
    let last = tokens.iter().rfind(|token| !is_blank(token));
    last.map_or(Position::START, |last| last.span.end.into())
}

/// sqlparser has an error's place only in its text, and has none at the end of the script.
pub fn locate(error: ParserError, parser: &Parser, end: Position) -> SqlError {
    let next = parser.peek_token_ref();
    let current = if next.token == Token::EOF { end } else { next.span.into() };
    let (ParserError::ParserError(text) | ParserError::TokenizerError(text)) = error else {
        return SqlError {
            at: current,
            message: format!("this is nested deeper than the limit of {MAX_NESTING}"),
        };
    };
    let split = || {
        let (message, place) = text.rsplit_once(" at Line: ")?;
        let (line, column) = place.split_once(", Column: ")?;
        Some((message, Position { line: line.parse().ok()?, column: column.parse().ok()? }))
    };
    let (message, at) = split().unwrap_or((&text, current));
    let message =
        message.replace("Expected: ", "expected ").replace("found: EOF", "found the end of the script");
    SqlError { at, message: message.replace("found: ", "found ").replace("expected ,,", "expected `,`,") }
}
