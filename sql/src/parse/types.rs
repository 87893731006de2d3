//! Flink's type names.

use std::ops::RangeInclusive;

use isobar_dataflow::decimal::MAX_PRECISION;
use isobar_dataflow::{Field, Type};
use serde::{Deserialize, Serialize};
use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use super::{Parsed, comment, peek_word, refuse, text, word, words};

/// Timestamps are held in microseconds, so a higher precision is taken for this one.
const MAX_FRACTION_DIGITS: u64 = 6;
const MAX_TYPE_DEPTH: usize = 16;

/// A type, with what its name says beyond how values are held. A `TIMESTAMP_LTZ` in it has no zone yet.
#[derive(Clone, Serialize, Deserialize)]
pub struct Declared {
    pub kind: Type,
    /// The `n` of `VARCHAR(n)` or `CHAR(n)`, and whether shorter text is padded to it.
    pub length: Option<(i64, bool)>,
    /// Whether it is `NOT NULL`. That is not enforced, but Avro lays such a value out differently.
    pub is_required: bool,
}

pub fn parse(parser: &mut Parser) -> Parsed<Declared> {
    let mut reader = Reader { parser, length: None, depth: 0, is_required: false };
    let kind = reader.kind()?;
    Ok(Declared {
        length: reader.length.filter(|_| kind == Type::String),
        kind,
        is_required: reader.is_required,
    })
}

struct Reader<'a, 'b> {
    parser: &'a mut Parser<'b>,
    length: Option<(i64, bool)>,
    depth: usize,
    is_required: bool,
}

impl Reader<'_, '_> {
    fn kind(&mut self) -> Parsed<Type> {
        let outer = self.depth;
        let mut kind = self.descend().and_then(|()| self.base())?;
        loop {
            self.is_required = words(self.parser, &["NOT", "NULL"]);
            word(self.parser, "NULL");
            if !word(self.parser, "ARRAY") {
                self.depth = outer;
                return Ok(kind);
            }
            kind = self.descend().map(|()| Type::Array(kind.into()))?;
        }
    }

    fn descend(&mut self) -> Parsed<()> {
        self.depth += 1;
        if self.depth > MAX_TYPE_DEPTH {
            refuse(self.parser, &format!("a type nested over {MAX_TYPE_DEPTH} deep"))
        } else {
            Ok(())
        }
    }

    fn base(&mut self) -> Parsed<Type> {
        let token = self.parser.next_token();
        let name = token.to_string().to_uppercase();
        Ok(match name.as_str() {
            "BOOLEAN" => Type::Boolean,
            "TINYINT" => Type::TinyInt,
            "SMALLINT" => Type::SmallInt,
            "INT" | "INTEGER" => Type::Int,
            "BIGINT" => Type::BigInt,
            "FLOAT" | "REAL" => Type::Float,
            "DOUBLE" => {
                word(self.parser, "PRECISION");
                Type::Double
            }
            "DECIMAL" | "DEC" | "NUMERIC" => self.decimal()?,
            "STRING" => Type::String,
            "CHAR" | "CHARACTER" | "VARCHAR" => {
                let padded = name != "VARCHAR" && !word(self.parser, "VARYING");
                let length = self.bracketed(1..=i32::MAX as u64)?.or(padded.then_some(1));
                self.length = length.map(|length| (length as i64, padded));
                Type::String
            }
            "BYTES" | "BINARY" | "VARBINARY" => self.bracketed(1..=i32::MAX as u64).map(|_| Type::Bytes)?,
            "DATE" => Type::Date,
            "TIME" => Type::Time(self.precision(0)?),
            "TIMESTAMP" | "TIMESTAMP_LTZ" => {
                let precision = self.precision(6)?;
                match words(self.parser, &["WITH", "LOCAL", "TIME", "ZONE"]) || name != "TIMESTAMP" {
                    true => Type::Zoned(precision, String::new()),
                    false => Type::Timestamp(precision),
                }
            }
            "ARRAY" => self.angled(|reader| Ok(Type::Array(reader.kind()?.into())))?,
            "MAP" => self.angled(|reader| {
                let key = reader.kind()?;
                reader.parser.expect_token(&Token::Comma)?;
                Ok(Type::Map(key.into(), reader.kind()?.into()))
            })?,
            "ROW" if word(self.parser, "(") => {
                let row = self.row()?;
                self.parser.expect_token(&Token::RParen).map(|_| row)?
            }
            "ROW" => self.angled(Self::row)?,
            "INTERVAL" | "MULTISET" | "RAW" | "VARIANT" => {
                self.parser.prev_token();
                return refuse(self.parser, &format!("the type {name}"));
            }
            _ => return self.parser.expected("a type such as INT, DOUBLE, STRING or TIMESTAMP(3)", token),
        })
    }

    fn decimal(&mut self) -> Parsed<Type> {
        if !word(self.parser, "(") {
            return Ok(Type::Decimal(10, 0));
        }
        let precision = self.number(1..=MAX_PRECISION.into())?;
        let scale = if word(self.parser, ",") { self.number(0..=precision)? } else { 0 };
        self.parser.expect_token(&Token::RParen).map(|_| Type::Decimal(precision as u8, scale as u8))
    }

    fn precision(&mut self, default: u64) -> Parsed<u8> {
        let precision = self.bracketed(0..=9)?.unwrap_or(default);
        words(self.parser, &["WITHOUT", "TIME", "ZONE"]);

        if peek_word(self.parser, 0, "WITH") && peek_word(self.parser, 1, "TIME") {
            return refuse(self.parser, "WITH TIME ZONE");
        }
        Ok(precision.min(MAX_FRACTION_DIGITS) as u8)
    }

    fn row(&mut self) -> Parsed<Type> {
        let mut fields = Vec::new();
        while fields.is_empty() || word(self.parser, ",") {
            fields.push(Field::new(self.parser.parse_identifier()?.value, self.kind()?));
            comment(self.parser)?;
            self.parser.maybe_parse(text)?;
        }
        Ok(Type::Row(fields))
    }

    fn angled(&mut self, inside: impl FnOnce(&mut Self) -> Parsed<Type>) -> Parsed<Type> {
        self.parser.expect_token(&Token::Lt)?;
        let kind = inside(self)?;
        self.parser.expect_token(&Token::Gt).map(|_| kind)
    }

    fn bracketed(&mut self, allowed: RangeInclusive<u64>) -> Parsed<Option<u64>> {
        if !word(self.parser, "(") {
            return Ok(None);
        }
        let number = self.number(allowed)?;
        self.parser.expect_token(&Token::RParen).map(|_| Some(number))
    }

    fn number(&mut self, allowed: RangeInclusive<u64>) -> Parsed<u64> {
        let token = self.parser.next_token();
        match token.to_string().parse() {
            Ok(number) if allowed.contains(&number) => Ok(number),
            _ => self
                .parser
                .expected(&format!("a number from {} to {}", allowed.start(), allowed.end()), token),
        }
    }
}
