//! Where Flink's expressions differ from what sqlparser reads by itself.
//!
//! Syntax that sqlparser's tree has no place for becomes a call with a name that no script can write.

use sqlparser::ast::helpers::attached_token::AttachedToken;
use sqlparser::ast::{Array, CaseWhen, CastKind, DataType, Expr, Ident};
use sqlparser::dialect::{Dialect, Precedence};
use sqlparser::keywords::Keyword;
use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use super::{Parsed, call, json, peek_word, refuse, types, word, words};

/// `TABLE t PARTITION BY k` in a window function, as a call on `t` and `k`.
pub const TABLE_ARGUMENT: &str = "$TABLE";
/// `WHEN 1, 2` in a `CASE` with an operand.
pub const ANY_OF: &str = "$ANY_OF";
/// The first bound of `BETWEEN SYMMETRIC`.
pub const SYMMETRIC: &str = "$SYMMETRIC";

/// Flink's syntax, for sqlparser's tokenizer and parser.
#[derive(Debug)]
pub struct Flink;

impl Dialect for Flink {
    fn is_delimited_identifier_start(&self, character: char) -> bool {
        character == '`'
    }

    fn is_identifier_start(&self, character: char) -> bool {
        character.is_alphabetic() || character == '_'
    }

    fn is_identifier_part(&self, character: char) -> bool {
        character.is_alphanumeric() || matches!(character, '_' | '$')
    }

    fn supports_filter_during_aggregation(&self) -> bool {
        true
    }

    fn supports_group_by_expr(&self) -> bool {
        true
    }

    fn supports_table_versioning(&self) -> bool {
        true
    }

    fn supports_unicode_string_literal(&self) -> bool {
        true
    }

    fn supports_window_function_null_treatment_arg(&self) -> bool {
        true
    }

    fn parse_infix(&self, parser: &mut Parser, left: &Expr, _: u8) -> Option<Parsed<Expr>> {
        json::test(parser, left).map(Ok)
    }

    fn parse_prefix(&self, parser: &mut Parser) -> Option<Parsed<Expr>> {
        if peek_word(parser, 0, "(") && ["SELECT", "WITH"].iter().any(|start| peek_word(parser, 1, start)) {
            return Some(subquery(parser));
        }
        let Token::Word(first) = &parser.peek_token_ref().token else { return None };
        Some(match (first.keyword, &parser.peek_nth_token_ref(1).token) {
            (Keyword::CAST, Token::LParen) => cast(parser, CastKind::Cast),
            (Keyword::TRY_CAST, Token::LParen) => cast(parser, CastKind::TryCast),
            (Keyword::CASE, _) => case(parser),
            (Keyword::CEILING, Token::LParen) => {
                parser.advance_token();
                parser.parse_ceil_floor_expr(true)
            }
            (Keyword::POSITION, Token::LParen) => position(parser, self.prec_value(Precedence::Between)),
            (Keyword::TRIM, Token::LParen) if peek_word(parser, 3, "FROM") => return trim_spaces(parser),
            (Keyword::SYMMETRIC | Keyword::ASYMMETRIC, _) => {
                first_bound(parser, self.prec_value(Precedence::Between))
            }
            (Keyword::ARRAY, Token::LBracket) if peek_word(parser, 2, "]") => {
                refuse(parser, "an empty ARRAY")
            }
            (Keyword::MAP, Token::LBracket) => map(parser),
            (Keyword::TABLE, Token::Word(_) | Token::LParen) => table_argument(parser),
            // Otherwise `SELECT a, FROM t` would select a column called FROM.
            (Keyword::FROM | Keyword::WHERE | Keyword::SELECT, _) => {
                parser.expected("an expression", parser.peek_token())
            }
            (_, Token::LParen) => return json::function(parser),
            _ => return None,
        })
    }
}

/// Flink's types ride in the tree as a name made of JSON.
fn cast(parser: &mut Parser, kind: CastKind) -> Parsed<Expr> {
    parser.advance_token();
    parser.expect_token(&Token::LParen)?;
    let expr = Box::new(parser.parse_expr()?);
    parser.expect_keyword_is(Keyword::AS)?;
    let span = parser.peek_token_ref().span;
    let declared = serde_json::to_string(&types::parse(parser)?).expect("invariant: a type is plain data");
    parser.expect_token(&Token::RParen)?;
    let data_type = DataType::Custom(vec![Ident::with_span(span, declared)].into(), Vec::new());
    Ok(Expr::Cast { kind, expr, data_type, format: None })
}

fn case(parser: &mut Parser) -> Parsed<Expr> {
    let case_token = AttachedToken(parser.next_token());
    let operand =
        (!parser.peek_keyword(Keyword::WHEN)).then(|| parser.parse_expr().map(Box::new)).transpose()?;
    let mut conditions = Vec::new();
    while conditions.is_empty() || parser.peek_keyword(Keyword::WHEN) {
        let span = parser.expect_keyword(Keyword::WHEN)?.span;
        let condition = match operand {
            Some(_) => {
                call(Ident::with_span(span, ANY_OF), parser.parse_comma_separated(Parser::parse_expr)?)
            }
            None => parser.parse_expr()?,
        };
        parser.expect_keyword_is(Keyword::THEN)?;
        conditions.push(CaseWhen { condition, result: parser.parse_expr()? });
    }
    let else_result = word(parser, "ELSE").then(|| parser.parse_expr().map(Box::new)).transpose()?;
    let end_token = AttachedToken(parser.expect_keyword(Keyword::END)?);
    Ok(Expr::Case { case_token, end_token, operand, conditions, else_result })
}

/// `POSITION(part IN text FROM start)`
fn position(parser: &mut Parser, precedence: u8) -> Parsed<Expr> {
    let span = parser.next_token().span;
    parser.expect_token(&Token::LParen)?;
    let mut arguments = vec![parser.parse_subexpr(precedence)?];
    parser.expect_keyword_is(Keyword::IN)?;
    arguments.push(parser.parse_expr()?);
    if word(parser, "FROM") {
        arguments.push(parser.parse_expr()?);
    }
    parser.expect_token(&Token::RParen).map(|_| call(Ident::with_span(span, "LOCATE"), arguments))
}

/// `TRIM(LEADING FROM text)`, which names no character.
fn trim_spaces(parser: &mut Parser) -> Option<Parsed<Expr>> {
    let span = parser.peek_token_ref().span;
    let sides = [("BOTH", "BTRIM"), ("LEADING", "LTRIM"), ("TRAILING", "RTRIM")];
    let (_, function) = sides.into_iter().find(|(side, _)| words(parser, &["TRIM", "(", side, "FROM"]))?;
    let text = parser.parse_expr().and_then(|text| parser.expect_token(&Token::RParen).map(|_| text));
    Some(text.map(|text| call(Ident::with_span(span, function), vec![text])))
}

/// What follows `BETWEEN`, if that starts with `SYMMETRIC` or `ASYMMETRIC`.
fn first_bound(parser: &mut Parser, precedence: u8) -> Parsed<Expr> {
    let symmetric = parser.peek_keyword(Keyword::SYMMETRIC);
    let span = parser.next_token().span;
    let bound = parser.parse_subexpr(precedence)?;
    Ok(if symmetric { call(Ident::with_span(span, SYMMETRIC), vec![bound]) } else { bound })
}

/// `MAP[key, value, …]`
fn map(parser: &mut Parser) -> Parsed<Expr> {
    let span = parser.next_token().span;
    parser.expect_token(&Token::LBracket)?;
    let pair = |parser: &mut Parser| {
        Ok((parser.parse_expr()?, parser.expect_token(&Token::Comma).and_then(|_| parser.parse_expr())?))
    };
    let (keys, values) = parser.parse_comma_separated(pair)?.into_iter().unzip();
    parser.expect_token(&Token::RBracket)?;
    let arrays = [keys, values].map(|elem| Expr::Array(Array { elem, named: true }));
    Ok(call(Ident::with_span(span, "MAP_FROM_ARRAYS"), arrays.into()))
}

/// A subquery can be a window function's table, and so can have a `PARTITION BY`.
fn subquery(parser: &mut Parser) -> Parsed<Expr> {
    let span = parser.next_token().span;
    let query = Expr::Subquery(parser.parse_query()?);
    parser.expect_token(&Token::RParen)?;
    if peek_word(parser, 0, "PARTITION") {
        partitioned(parser, Ident::with_span(span, TABLE_ARGUMENT), query)
    } else {
        Ok(query)
    }
}

fn table_argument(parser: &mut Parser) -> Parsed<Expr> {
    let name = Ident::with_span(parser.next_token().span, TABLE_ARGUMENT);
    if peek_word(parser, 0, "(") {
        return subquery(parser);
    }
    let table = Expr::Identifier(super::table_name(parser)?);
    partitioned(parser, name, table)
}

fn partitioned(parser: &mut Parser, name: Ident, table: Expr) -> Parsed<Expr> {
    let mut arguments = vec![table];
    if words(parser, &["PARTITION", "BY"]) {
        match parser.parse_expr()? {
            Expr::Tuple(keys) => arguments.extend(keys),
            key => arguments.push(key),
        }
        // Without brackets, the keys end where the next argument shows itself.
        while peek_word(parser, 2, ",") && word(parser, ",") {
            arguments.push(parser.parse_expr()?);
        }
    }
    Ok(call(name, arguments))
}
