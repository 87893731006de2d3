//! What can follow a table in Flink and has no place in sqlparser's tree: hints and `MATCH_RECOGNIZE`.
//!
//! Each is cut from the tokens, and found again by the place of a name beside it.

use std::cell::Cell;
use std::collections::BTreeMap;

use sqlparser::ast::Ident;
use sqlparser::keywords::{Keyword, RESERVED_FOR_TABLE_ALIAS};
use sqlparser::parser::Parser;
use sqlparser::tokenizer::{Span, Token, TokenWithSpan, Whitespace};

use super::tokens::{self, is_blank};
use super::{MatchRecognize, Parsed, Setting, expect, read, recognize, refuse, setting, word};
use crate::error::{Result, wrong};
use crate::{Position, SqlError};

/// All the hints and `MATCH_RECOGNIZE` clauses of a script.
#[derive(Default)]
pub struct Attachments {
    /// By the start of the table's name.
    options: BTreeMap<Position, Attached<Vec<Setting>>>,
    /// By the start of the alias that follows.
    patterns: BTreeMap<Position, Attached<MatchRecognize>>,
}

struct Attached<T> {
    content: T,
    at: Position,
    is_used: Cell<bool>,
}

impl<T> Attached<T> {
    fn new(content: T, at: Span) -> Self {
        Self { content, at: at.into(), is_used: false.into() }
    }

    fn used(&self) -> &T {
        self.is_used.set(true);
        &self.content
    }

    fn unused(&self) -> Option<Position> {
        (!self.is_used.get()).then_some(self.at)
    }
}

impl Attachments {
    /// The options of the hint after this name, which then counts as used.
    pub fn options(&self, table: &Ident) -> Option<&Vec<Setting>> {
        self.options.get(&table.span.into()).map(Attached::used)
    }

    /// The clause before this alias, which then counts as used.
    pub fn pattern(&self, alias: &Ident) -> Option<&MatchRecognize> {
        self.patterns.get(&alias.span.into()).map(Attached::used)
    }

    /// Once the whole script is bound: the first that followed no table.
    pub fn misplaced(&self) -> Option<SqlError> {
        let options = self.options.values().filter_map(Attached::unused);
        let at = options.chain(self.patterns.values().filter_map(Attached::unused)).min()?;
        Some(SqlError {
            at,
            message: "this must come straight after a table's name, before any alias".into(),
        })
    }

    /// The statement's other tokens.
    pub(super) fn cut_from(&mut self, mut rest: &[TokenWithSpan]) -> Result<Vec<TokenWithSpan>> {
        let mut kept: Vec<TokenWithSpan> = Vec::new();
        while let Some(next @ TokenWithSpan { token, span }) = rest.split_off_first() {
            match token {
                Token::Whitespace(Whitespace::MultiLineComment(hint)) if hint.starts_with('+') => {
                    let table =
                        kept.iter().rfind(|earlier| !is_blank(earlier)).map_or(*span, |name| name.span);
                    self.options.insert(table.into(), Attached::new(options(&hint[1..], *span)?, *span));
                }
                Token::Word(word) if word.keyword == Keyword::MATCH_RECOGNIZE => {
                    let clause = bracketed(&mut rest);
                    let clause =
                        read(clause.to_vec(), tokens::end_of(clause).max((*span).into()), recognize::parse)?;
                    let alias = alias_at_start(rest).unwrap_or_else(|| {
                        kept.push(TokenWithSpan::new(Token::make_word(&word.value, Some('`')), *span));
                        *span
                    });
                    self.patterns.insert(alias.into(), Attached::new(clause, *span));
                }
                _ => kept.push(next.clone()),
            }
        }
        Ok(kept)
    }
}

/// Takes the tokens up to where the first bracket closes.
fn bracketed<'t>(tokens: &mut &'t [TokenWithSpan]) -> &'t [TokenWithSpan] {
    let mut depth = 0;
    let last = tokens.iter().position(|next| {
        depth += i32::from(next.token == Token::LParen) - i32::from(next.token == Token::RParen);
        depth <= 0 && !is_blank(next)
    });
    tokens.split_off(..last.map_or(tokens.len(), |last| last + 1)).unwrap_or_default()
}

fn alias_at_start(tokens: &[TokenWithSpan]) -> Option<Span> {
    let mut tokens = tokens.iter().filter(|token| !is_blank(token));
    match tokens.next()? {
        TokenWithSpan { token: Token::Word(word), .. } if word.keyword == Keyword::AS => {
            Some(tokens.next()?.span)
        }
        TokenWithSpan { token: Token::Word(word), span }
            if !RESERVED_FOR_TABLE_ALIAS.contains(&word.keyword) =>
        {
            Some(*span)
        }
        _ => None,
    }
}

/// `OPTIONS('key' = 'value', …)`. Any fault is placed at the hint.
fn options(hint: &str, at: Span) -> Result<Vec<Setting>> {
    let parse = |parser: &mut Parser| -> Parsed<_> {
        if !word(parser, "OPTIONS") {
            return refuse(parser, &format!("the hint {}", parser.peek_token_ref().token));
        }
        expect(parser, &["("])?;
        let settings = parser.parse_comma_separated(setting)?;
        expect(parser, &[")"])?;
        parser.expect_token(&Token::EOF).map(|_| settings)
    };
    let (tokens, unreadable) = tokens::tokenize(hint);
    match unreadable.map_or_else(|| read(tokens, at.into(), parse), Err) {
        Ok(settings) => {
            Ok(settings.into_iter().map(|setting| Setting { at: at.into(), ..setting }).collect())
        }
        Err(fault) => wrong(at, fault.message),
    }
}
