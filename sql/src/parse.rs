//! Text to statements. Queries and expressions are sqlparser's; the statements round them are Flink's own.
//!
//! `tokens` splits the text, and `attachments` cuts out hints and `recognize` clauses. This file then reads
//! each statement, with `create_table` and `types`. `dialect` and `json` teach sqlparser Flink's expressions.
//! `pieces` only finds where statements end, for a shell, and `variables` fills in a text before it is read.

mod attachments;
mod create_table;
mod dialect;
mod json;
mod pieces;
mod recognize;
mod tokens;
mod types;
mod variables;

use sqlparser::ast::{Expr, Function, FunctionArg, FunctionArgumentList, FunctionArguments, Ident, Query};
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Token, TokenWithSpan};

pub use attachments::Attachments;
pub use create_table::{ColumnBody, CreateTable, LikeOption};
pub use dialect::{ANY_OF, SYMMETRIC, TABLE_ARGUMENT};
pub use json::JSON_PATH;
pub use pieces::{Piece, Purpose, pieces};
pub use recognize::{AfterMatch, MatchRecognize};
pub use types::{DeclaredType, MAX_TIME_DIGITS};
pub use variables::{Filled, Unset, fill_variables};

use crate::error::Result;
use crate::{Position, Script};

/// Its error has its place only in its text, where [`tokens::locate`] finds it.
type Parsed<T> = Result<T, ParserError>;

/// Brackets and subqueries may nest this deep.
const MAX_NESTING: usize = 200;

/// `'key' = 'value'`, from a `SET` statement, a table's `WITH` or a hint.
#[derive(Clone, Debug)]
pub struct Setting {
    /// Without its quotes.
    pub key: String,
    /// As written, without its quotes. Whoever knows the key reads it.
    pub value: String,
    /// Where an error about it should point.
    pub at: Position,
}

/// A statement that declares something or runs a query. `SET` goes to [`Script::settings`] instead.
pub enum Statement {
    CreateTable(Box<CreateTable>),
    CreateView {
        name: Name,
        columns: Vec<Ident>,
        query: Box<Query>,
    },
    CreateFunction {
        name: Ident,
        class: String,
    },
    /// A `CREATE` of this name that could not be read.
    Unreadable(String),
    Drop {
        name: Ident,
        if_exists: bool,
    },
    Select(Position, Box<Query>),
    Insert(Box<Insert>),
    /// `DESCRIBE`, or `SHOW CREATE TABLE`.
    Describe(Ident),
}

/// `INSERT INTO` or `INSERT OVERWRITE`.
pub struct Insert {
    pub table: Ident,
    pub overwrites: bool,
    /// Each partition column that `PARTITION` gives a value.
    pub partition: Vec<(Ident, Expr)>,
    pub columns: Vec<Ident>,
    pub query: Box<Query>,
}

/// The name that a `CREATE` statement gives.
#[derive(Clone)]
pub struct Name {
    pub ident: Ident,
    pub if_not_exists: bool,
}

/// Reads every statement. One that cannot be read leaves a fault, and reading goes on after its `;`.
pub fn script(text: &str) -> Script {
    let mut script = Script::default();
    let mut in_set = false;
    let (tokens, unreadable) = tokens::tokenize(text);
    let end = tokens::end_of(&tokens);
    let mut all: Vec<_> = tokens.split_inclusive(|next| next.token == Token::SemiColon).collect();
    if unreadable.is_some() {
        all.pop_if(|last| last.last().is_some_and(|next| next.token != Token::SemiColon));
    }
    for tokens in all {
        let prepared = tokens::check(tokens).and_then(|()| script.attachments.cut_from(tokens));
        let read = prepared
            .and_then(|kept| read(kept, end, |parser| whole_statement(parser, &mut script, &mut in_set)));
        if let Err(fault) = read {
            script.faults.push(fault);
            script.statements.extend(tokens::created_name(tokens).map(Statement::Unreadable));
        }
    }
    if let Some(fault) = unreadable {
        script.faults.push(fault);
    } else if in_set {
        let unfinished = read(Vec::new(), end, |parser| parser.expected::<()>(IN_SET, parser.peek_token()));
        script.faults.extend(unfinished.err());
    }
    script
}

const IN_SET: &str = "INSERT INTO, or the END of the statement set";

/// Runs a parser over the tokens. `end` is where they end.
fn read<T>(
    tokens: Vec<TokenWithSpan>,
    end: Position,
    with: impl FnOnce(&mut Parser) -> Parsed<T>,
) -> Result<T> {
    let mut parser =
        Parser::new(&dialect::Flink).with_recursion_limit(MAX_NESTING).with_tokens_with_locations(tokens);
    with(&mut parser).map_err(|error| tokens::locate(error, &parser, end))
}

/// A statement up to its `;`, with any words that open or close a statement set. `in_set` says whether one is
/// open.
fn whole_statement(parser: &mut Parser, script: &mut Script, in_set: &mut bool) -> Parsed<()> {
    let has_ended = |parser: &Parser| matches!(parser.peek_token_ref().token, Token::EOF | Token::SemiColon);
    *in_set = *in_set
        || words(parser, &["BEGIN", "STATEMENT", "SET"])
        || words(parser, &["EXECUTE", "STATEMENT", "SET", "BEGIN"]);
    if *in_set && word(parser, "END") {
        *in_set = false;
    } else if !has_ended(parser) {
        if *in_set && !parser.peek_keyword(Keyword::INSERT) {
            return parser.expected(IN_SET, parser.peek_token());
        }
        statement(parser, script)?;
    }
    if has_ended(parser) { Ok(()) } else { parser.expected("`;` to end the statement", parser.peek_token()) }
}

fn statement(parser: &mut Parser, script: &mut Script) -> Parsed<()> {
    let at = parser.peek_token_ref().span.into();
    word(parser, "EXECUTE");
    if word(parser, "SET") {
        script.settings.push(setting(parser)?);
    } else if word(parser, "RESET") {
        let key = parser.maybe_parse(text)?;
        script.settings.retain(|setting| key.as_ref().is_some_and(|key| *key != setting.key));
    } else if word(parser, "CREATE") {
        script.statements.push(create(parser)?);
    } else if word(parser, "DROP") {
        word(parser, "TEMPORARY");
        parser.expect_one_of_keywords(&[Keyword::TABLE, Keyword::VIEW])?;
        let if_exists = words(parser, &["IF", "EXISTS"]);
        script.statements.push(Statement::Drop { name: table_name(parser)?, if_exists });
    } else if word(parser, "INSERT") {
        script.statements.push(Statement::Insert(insert(parser)?.into()));
    } else if one_of(parser, &["DESCRIBE", "DESC"]).is_some() || words(parser, &["SHOW", "CREATE", "TABLE"]) {
        script.statements.push(Statement::Describe(table_name(parser)?));
    } else if ["SELECT", "WITH", "VALUES", "("].iter().any(|start| peek_word(parser, 0, start)) {
        script.statements.push(Statement::Select(at, parser.parse_query()?));
    } else {
        let others = [
            "ADD", "ALTER", "ANALYZE", "CALL", "DELETE", "EXPLAIN", "LOAD", "SHOW", "TRUNCATE", "UPDATE",
            "USE",
        ];
        refuse_any(parser, "the statement ", &others)?;
        return parser.expected("CREATE, SET, SELECT or INSERT INTO", parser.peek_token());
    }
    Ok(())
}

/// After `INSERT`.
fn insert(parser: &mut Parser) -> Parsed<Insert> {
    let overwrites =
        parser.expect_one_of_keywords(&[Keyword::INTO, Keyword::OVERWRITE])? == Keyword::OVERWRITE;
    word(parser, "TABLE");
    let table = table_name(parser)?;
    let mut partition = Vec::new();
    if words(parser, &["PARTITION", "("]) {
        partition = parser.parse_comma_separated(|parser| {
            let column = parser.parse_identifier()?;
            parser.expect_token(&Token::Eq)?;
            Ok((column, parser.parse_expr()?))
        })?;
        parser.expect_token(&Token::RParen)?;
    }
    let columns = parser.maybe_parse(names)?.unwrap_or_default();
    Ok(Insert { table, overwrites, partition, columns, query: parser.parse_query()? })
}

fn create(parser: &mut Parser) -> Parsed<Statement> {
    word(parser, "TEMPORARY");
    if word(parser, "FUNCTION") || words(parser, &["SYSTEM", "FUNCTION"]) {
        return create_function(parser);
    }
    refuse_any(parser, "CREATE ", &["CATALOG", "DATABASE", "MATERIALIZED", "MODEL", "OR"])?;
    let kind = parser.expect_one_of_keywords(&[Keyword::TABLE, Keyword::VIEW])?;
    let name = Name { if_not_exists: words(parser, &["IF", "NOT", "EXISTS"]), ident: table_name(parser)? };
    if kind == Keyword::TABLE {
        return Ok(Statement::CreateTable(Box::new(create_table::parse(parser, name)?)));
    }
    let columns = if peek_word(parser, 0, "(") { names(parser)? } else { Vec::new() };
    comment(parser)?;
    parser.expect_keyword_is(Keyword::AS)?;
    Ok(Statement::CreateView { name, columns, query: parser.parse_query()? })
}

/// Its language and its jars are read and left out, since the function is already in this program.
fn create_function(parser: &mut Parser) -> Parsed<Statement> {
    words(parser, &["IF", "NOT", "EXISTS"]);
    let name = table_name(parser)?;
    parser.expect_keyword_is(Keyword::AS)?;
    let class = text(parser)?;
    if word(parser, "LANGUAGE") {
        parser.parse_identifier()?;
    }
    while words(parser, &["USING", "JAR"]) || words(parser, &[",", "JAR"]) {
        text(parser)?;
    }
    Ok(Statement::CreateFunction { name, class })
}

/// `'key' = 'value'`
fn setting(parser: &mut Parser) -> Parsed<Setting> {
    let at = parser.peek_token_ref().span.into();
    let key = text(parser)?;
    parser.expect_token(&Token::Eq)?;
    Ok(Setting { key, value: text(parser)?, at })
}

fn text(parser: &mut Parser) -> Parsed<String> {
    let next = parser.next_token();
    match next.token {
        Token::SingleQuotedString(text) => Ok(text),
        _ => parser.expected("text in single quotes", next),
    }
}

fn comment(parser: &mut Parser) -> Parsed<()> {
    if word(parser, "COMMENT") { text(parser).map(drop) } else { Ok(()) }
}

/// `(a, b)`
fn names(parser: &mut Parser) -> Parsed<Vec<Ident>> {
    parser.expect_token(&Token::LParen)?;
    let names = parser.parse_comma_separated(Parser::parse_identifier)?;
    parser.expect_token(&Token::RParen).map(|_| names)
}

fn table_name(parser: &mut Parser) -> Parsed<Ident> {
    let name = parser.parse_identifier()?;
    if peek_word(parser, 0, ".") { refuse(parser, "a name with a catalog or a database") } else { Ok(name) }
}

/// Whether the token that is `ahead` of the next one is this word or symbol, unquoted and in any case.
fn peek_word(parser: &Parser, ahead: usize, expected: &str) -> bool {
    parser.peek_nth_token_ref(ahead).token.to_string().eq_ignore_ascii_case(expected)
}

/// Takes the words if they all come next. Many of Flink's are not keywords to sqlparser.
fn words(parser: &mut Parser, expected: &[&str]) -> bool {
    let present = expected.iter().enumerate().all(|(ahead, word)| peek_word(parser, ahead, word));
    if present {
        for _ in expected {
            parser.advance_token();
        }
    }
    present
}

fn word(parser: &mut Parser, expected: &str) -> bool {
    words(parser, &[expected])
}

/// Takes the first of these words, if one comes next.
fn one_of<'w>(parser: &mut Parser, choices: &[&'w str]) -> Option<&'w str> {
    choices.iter().copied().find(|choice| word(parser, choice))
}

fn expect(parser: &mut Parser, expected: &[&str]) -> Parsed<()> {
    if words(parser, expected) { Ok(()) } else { parser.expected(&expected.join(" "), parser.peek_token()) }
}

/// Fails at the next token, because the feature is not supported.
fn refuse<T>(parser: &Parser, feature: &str) -> Parsed<T> {
    let at = parser.peek_token_ref().span.start;
    Err(ParserError::ParserError(format!("{}{at}", crate::error::not_supported(feature))))
}

/// Fails if one of these words comes next. The message calls it `prefix` and the word.
fn refuse_any(parser: &Parser, prefix: &str, unsupported: &[&str]) -> Parsed<()> {
    let found = unsupported.iter().find(|word| peek_word(parser, 0, word));
    found.map_or(Ok(()), |word| refuse(parser, &format!("{prefix}{word}")))
}

/// A plain call of the function on the arguments.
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

#[cfg(test)]
mod tests {
    use crate::testing::assert_refused;

    #[test]
    fn what_cannot_be_read_is_refused_at_its_token() {
        assert_refused(&[
            ("^SELCT id FROM t", "expected CREATE, SET, SELECT or INSERT INTO"),
            ("SELECT id, ^FROM t", "expected an expression"),
            ("SELECT (id^", "found the end of the script"),
            ("SELECT ^\"id\" FROM t", "write `id` for a name"),
            ("SELECT ^‘a’", "curly quote"),
            ("^USE other", "the statement USE is not supported"),
            ("BEGIN STATEMENT SET; ^SELECT 1; END", "INSERT INTO, or the END"),
            ("SELECT ^/*+ BROADCAST(t) */ id FROM t", "the hint BROADCAST is not supported"),
            ("SELECT id FROM t AS a ^/*+ OPTIONS('a' = 'b') */", "straight after a table's name"),
            (
                "SELECT * FROM t MATCH_RECOGNIZE (ORDER BY ts PATTERN (A ^| B) DEFINE A AS TRUE)",
                "a PATTERN with | is not supported",
            ),
            (
                "SELECT * FROM t MATCH_RECOGNIZE (ORDER BY ts ^ALL ROWS PER MATCH PATTERN (A))",
                "ALL ROWS PER MATCH is not supported",
            ),
        ]);
    }
}
