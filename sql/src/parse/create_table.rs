//! `CREATE TABLE`, after the table's name.

use isobar_dataflow::Metadata;
use sqlparser::ast::{Expr, Ident, Query};
use sqlparser::keywords::Keyword;
use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use super::{
    DeclaredType, Name, Parsed, Setting, comment, names, peek_word, refuse, refuse_any, setting, table_name,
    text, types, word, words,
};

/// The statement as it is written, with no name resolved.
#[derive(Clone)]
pub struct CreateTable {
    pub name: Name,
    pub columns: Vec<(Ident, ColumnBody)>,
    /// The event-time column, and the expression after its `AS`.
    pub watermark: Option<(Ident, Expr)>,
    pub primary_key: Vec<Ident>,
    /// The columns that are `METADATA`.
    pub metadata: Vec<(Ident, Metadata)>,
    /// The columns of `PARTITIONED BY`.
    pub partition: Vec<Ident>,
    pub options: Vec<Setting>,
    /// The table that this one is `LIKE`, and what it takes from it besides its stored columns.
    pub like: Option<(Ident, Vec<LikeOption>)>,
    /// After `AS`: what gives the table its columns, and is inserted into it.
    pub query: Option<Box<Query>>,
}

/// What follows a column's name: a type, or `AS` and an expression.
#[derive(Clone)]
pub enum ColumnBody {
    Stored(DeclaredType),
    Computed(Box<Expr>),
}

/// A part of a table that `LIKE` can include or exclude.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum LikeOption {
    Constraints,
    Generated,
    Watermarks,
    Partitions,
    Options,
    Metadata,
}

const LIKE_OPTIONS: [LikeOption; 6] = [
    LikeOption::Metadata,
    LikeOption::Constraints,
    LikeOption::Generated,
    LikeOption::Watermarks,
    LikeOption::Partitions,
    LikeOption::Options,
];

/// Reads the rest of the statement, for the table called `name`.
pub fn parse(parser: &mut Parser, name: Name) -> Parsed<CreateTable> {
    let mut table = CreateTable {
        name,
        columns: Vec::new(),
        watermark: None,
        primary_key: Vec::new(),
        metadata: Vec::new(),
        partition: Vec::new(),
        options: Vec::new(),
        like: None,
        query: None,
    };
    if word(parser, "(") {
        parser.parse_comma_separated(|parser| element(parser, &mut table))?;
        if !word(parser, ")") {
            return parser.expected("`,` or `)` after a column", parser.peek_token());
        }
    }
    comment(parser)?;
    refuse_any(parser, "a table that is ", &["DISTRIBUTED"])?;
    if words(parser, &["PARTITIONED", "BY"]) {
        table.partition = names(parser)?;
    }
    if word(parser, "WITH") {
        parser.expect_token(&Token::LParen)?;
        table.options = parser.parse_comma_separated(setting)?;
        if !word(parser, ")") {
            return parser.expected("`,` or `)` after an option", parser.peek_token());
        }
    }
    if peek_word(parser, 0, "AS") && !table.columns.is_empty() {
        return refuse(parser, "CREATE TABLE … AS with a list of columns");
    }
    if word(parser, "AS") {
        table.query = Some(parser.parse_query()?);
    } else if word(parser, "LIKE") {
        table.like = Some((table_name(parser)?, like_options(parser)?));
    }
    Ok(table)
}

/// One item in the brackets: a column, a watermark or a primary key.
fn element(parser: &mut Parser, table: &mut CreateTable) -> Parsed<()> {
    if peek_word(parser, 0, "WATERMARK") && table.watermark.is_some() {
        return refuse(parser, "a second WATERMARK");
    }
    if words(parser, &["WATERMARK", "FOR"]) {
        let column = parser.parse_identifier()?;
        parser.expect_keyword_is(Keyword::AS)?;
        table.watermark = Some((column, parser.parse_expr()?));
    } else if let Some(columns) = primary_key(parser)? {
        table.primary_key = columns;
    } else {
        let name = parser.parse_identifier()?;
        let body = if word(parser, "AS") {
            ColumnBody::Computed(parser.parse_expr()?.into())
        } else {
            ColumnBody::Stored(types::parse(parser)?)
        };
        if matches!(body, ColumnBody::Stored(_)) && word(parser, "METADATA") {
            let key = word(parser, "FROM").then(|| text(parser)).transpose()?.unwrap_or(name.value.clone());
            table.metadata.push((name.clone(), Metadata { key, is_virtual: word(parser, "VIRTUAL") }));
        }
        if primary_key(parser)?.is_some() {
            table.primary_key = vec![name.clone()];
        }
        comment(parser)?;
        table.columns.push((name, body));
    }
    Ok(())
}

/// The columns that it lists, if one comes next.
fn primary_key(parser: &mut Parser) -> Parsed<Option<Vec<Ident>>> {
    if word(parser, "CONSTRAINT") {
        parser.parse_identifier()?;
    }
    if !words(parser, &["PRIMARY", "KEY"]) {
        return Ok(None);
    }
    let columns = parser.maybe_parse(names)?.unwrap_or_default();
    if words(parser, &["NOT", "ENFORCED"]) {
        Ok(Some(columns))
    } else {
        parser.expected("NOT ENFORCED", parser.peek_token())
    }
}

/// `(EXCLUDING ALL INCLUDING WATERMARKS)`
fn like_options(parser: &mut Parser) -> Parsed<Vec<LikeOption>> {
    let mut included = LIKE_OPTIONS.to_vec();
    if !word(parser, "(") {
        return Ok(included);
    }
    while !word(parser, ")") {
        let including = word(parser, "INCLUDING") || word(parser, "OVERWRITING");
        if !including && !word(parser, "EXCLUDING") {
            return parser.expected("INCLUDING, EXCLUDING or OVERWRITING", parser.peek_token());
        }
        let token = parser.next_token();
        let features: &[LikeOption] = match token.to_string().to_uppercase().as_str() {
            "ALL" => &LIKE_OPTIONS,
            "GENERATED" => &[LikeOption::Generated],
            "WATERMARKS" => &[LikeOption::Watermarks],
            "OPTIONS" => &[LikeOption::Options],
            "PARTITIONS" => &[LikeOption::Partitions],
            "CONSTRAINTS" => &[LikeOption::Constraints],
            "METADATA" => &[LikeOption::Metadata],
            "DISTRIBUTION" => &[],
            _ => return parser.expected("ALL, GENERATED, OPTIONS or WATERMARKS", token),
        };
        included.retain(|feature| !features.contains(feature));
        included.extend(features.iter().filter(|_| including));
    }
    Ok(included)
}
