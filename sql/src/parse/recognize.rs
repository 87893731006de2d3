//! What stands in the brackets after `MATCH_RECOGNIZE`.

use isobar_relational::Repeat;
use sqlparser::ast::{Expr, Ident, OrderByExpr};
use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use super::{Parsed, expect, one_of, peek_word, refuse, refuse_any, word, words};
use crate::Position;

/// The clause as it is written, with no name resolved.
pub struct MatchRecognize {
    pub at: Position,
    pub partition: Vec<Expr>,
    pub order: Vec<OrderByExpr>,
    /// Each value, and its name.
    pub measures: Vec<(Expr, Ident)>,
    pub after: AfterMatch,
    /// Each variable in order, and how many rows it takes.
    pub pattern: Vec<(Ident, Repeat)>,
    pub within: Option<Expr>,
    /// Each variable that `DEFINE` names, and its condition.
    pub definitions: Vec<(Ident, Expr)>,
}

/// `AFTER MATCH SKIP …`: where the search for the next match starts.
pub enum AfterMatch {
    PastLastRow,
    ToNextRow,
    ToFirst(Ident),
    ToLast(Ident),
}

/// Reads from the opening bracket to the closing one.
pub fn parse(parser: &mut Parser) -> Parsed<MatchRecognize> {
    let at = parser.peek_token_ref().span.into();
    expect(parser, &["("])?;
    let partition = list(parser, &["PARTITION", "BY"], |parser| parser.parse_expr())?;
    expect(parser, &["ORDER", "BY"])?;
    let order = parser.parse_comma_separated(Parser::parse_order_by_expr)?;
    let measures = list(parser, &["MEASURES"], |parser| {
        // With one row for each match, both mean the same.
        if peek_word(parser, 2, "(") && matches!(parser.peek_nth_token_ref(1).token, Token::Word(_)) {
            one_of(parser, &["FINAL", "RUNNING"]);
        }
        let value = parser.parse_expr()?;
        expect(parser, &["AS"])?;
        Ok((value, parser.parse_identifier()?))
    })?;
    if peek_word(parser, 0, "ALL") {
        return refuse(parser, "ALL ROWS PER MATCH");
    }
    words(parser, &["ONE", "ROW", "PER", "MATCH"]);
    let after = after_match(parser)?;
    expect(parser, &["PATTERN", "("])?;
    let mut pattern = Vec::new();
    while pattern.is_empty() || !word(parser, ")") {
        refuse_any(parser, "a PATTERN with ", &["(", "|", "^", "$", "{", "PERMUTE"])?;
        pattern.push((parser.parse_identifier()?, repeat(parser)?));
    }
    let within = word(parser, "WITHIN").then(|| parser.parse_expr()).transpose()?;
    refuse_any(parser, "", &["SUBSET"])?;
    let definitions = list(parser, &["DEFINE"], |parser| {
        let variable = parser.parse_identifier()?;
        expect(parser, &["AS"])?;
        Ok((variable, parser.parse_expr()?))
    })?;
    expect(parser, &[")"])?;
    Ok(MatchRecognize { at, partition, order, measures, after, pattern, within, definitions })
}

/// Empty unless it starts with the `opening` words.
fn list<T>(parser: &mut Parser, opening: &[&str], item: fn(&mut Parser) -> Parsed<T>) -> Parsed<Vec<T>> {
    if words(parser, opening) { parser.parse_comma_separated(item) } else { Ok(Vec::new()) }
}

fn after_match(parser: &mut Parser) -> Parsed<AfterMatch> {
    if !words(parser, &["AFTER", "MATCH", "SKIP"]) || words(parser, &["TO", "NEXT", "ROW"]) {
        return Ok(AfterMatch::ToNextRow);
    }
    if words(parser, &["PAST", "LAST", "ROW"]) {
        return Ok(AfterMatch::PastLastRow);
    }
    expect(parser, &["TO"])?;
    Ok(match one_of(parser, &["FIRST", "LAST"]) {
        Some("FIRST") => AfterMatch::ToFirst(parser.parse_identifier()?),
        _ => AfterMatch::ToLast(parser.parse_identifier()?),
    })
}

/// The quantifier after a variable: `*`, `+`, `?`, `{2,5}` or none.
fn repeat(parser: &mut Parser) -> Parsed<Repeat> {
    let (least, most) = match one_of(parser, &["*", "+", "?", "{"]) {
        None => (1, 1),
        Some("*") => (0, u32::MAX),
        Some("+") => (1, u32::MAX),
        Some("?") => (0, 1),
        _ => {
            let least = count(parser).unwrap_or(0);
            let most = if word(parser, ",") { count(parser).unwrap_or(u32::MAX) } else { least };
            if most < least.max(1) {
                return parser.expected("counts as in {2}, {2,} or {2,5}", parser.peek_token());
            }
            expect(parser, &["}"]).map(|()| (least, most))?
        }
    };
    Ok(Repeat { least, most, reluctant: word(parser, "?") })
}

fn count(parser: &mut Parser) -> Option<u32> {
    parser.peek_token_ref().token.to_string().parse().ok().inspect(|_| parser.advance_token())
}
