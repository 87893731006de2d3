//! Where Flink's expressions differ from what sqlparser reads by itself.

use sqlparser::ast::{
    Array, CastKind, DataType, Expr, Function, FunctionArg, FunctionArgumentList, FunctionArguments, Ident,
};
use sqlparser::dialect::Dialect;
use sqlparser::keywords::Keyword;
use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use super::{Parsed, peek_word, types, word, words};

/// `TABLE t PARTITION BY k` in a window function becomes a call of this name, on `t` and `k`.
pub const TABLE_ARGUMENT: &str = "$TABLE";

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

    fn parse_prefix(&self, parser: &mut Parser) -> Option<Parsed<Expr>> {
        let Token::Word(first) = &parser.peek_token_ref().token else { return None };
        match (first.keyword, &parser.peek_nth_token_ref(1).token) {
            (Keyword::CAST, Token::LParen) => Some(cast(parser, CastKind::Cast)),
            (Keyword::TRY_CAST, Token::LParen) => Some(cast(parser, CastKind::TryCast)),
            (Keyword::MAP, Token::LBracket) => Some(map(parser)),
            (Keyword::TABLE, Token::Word(_) | Token::LParen) => Some(table_argument(parser)),
            // Otherwise `SELECT a, FROM t` would select a column called FROM.
            (Keyword::FROM | Keyword::WHERE | Keyword::SELECT, _) => {
                Some(parser.expected("an expression", parser.peek_token()))
            }
            _ => None,
        }
    }
}

/// sqlparser's tree has no place for Flink's types, so the type rides in it as a name made of JSON.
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

fn table_argument(parser: &mut Parser) -> Parsed<Expr> {
    let span = parser.next_token().span;
    let mut arguments = vec![parser.parse_expr()?];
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
    Ok(call(Ident::with_span(span, TABLE_ARGUMENT), arguments))
}

fn call(name: Ident, arguments: Vec<Expr>) -> Expr {
    let args = arguments.into_iter().map(|argument| FunctionArg::Unnamed(argument.into())).collect();
    Expr::Function(Function {
        name: vec![name].into(),
        args: FunctionArguments::List(FunctionArgumentList {
            duplicate_treatment: None,
            args,
            clauses: Vec::new(),
        }),
        uses_odbc_syntax: false,
        parameters: FunctionArguments::None,
        within_group: Vec::new(),
        filter: None,
        null_treatment: None,
        over: None,
    })
}
