//! Flink's type names.

use std::ops::RangeInclusive;

use isobar_dataflow::Nullability;
use isobar_types::decimal::MAX_PRECISION;
use isobar_types::{Field, Type};
use serde::{Deserialize, Serialize};
use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use super::{Parsed, comment, peek_word, refuse, text, word, words};

/// A `TIME` is held in microseconds, so a higher precision is taken for this one.
pub const MAX_TIME_DIGITS: u8 = 6;
const MAX_TYPE_DEPTH: usize = 16;

/// A type, with what its name says beyond how values are held. A `TIMESTAMP_LTZ` in it has no zone yet.
#[derive(Clone, Serialize, Deserialize)]
pub struct DeclaredType {
    pub kind: Type,
    /// For each text and bytes in it, the `n` of `VARCHAR(n)`, the negative of that of `CHAR(n)`, or else 0.
    pub lengths: Vec<i64>,
    pub nullability: Nullability,
}

/// Reads one type, with any `NOT NULL` and `ARRAY` after it.
pub fn parse(parser: &mut Parser) -> Parsed<DeclaredType> {
    let mut reader = TypeReader { parser, lengths: Vec::new(), depth: 0, nullabilities: Vec::new() };
    let kind = reader.kind()?;
    Ok(DeclaredType {
        kind,
        lengths: reader.lengths,
        nullability: reader.nullabilities.pop().unwrap_or_default(),
    })
}

struct TypeReader<'a, 'b> {
    parser: &'a mut Parser<'b>,
    lengths: Vec<i64>,
    depth: usize,
    /// Those of the types that have been read, and are not yet part of another.
    nullabilities: Vec<Nullability>,
}

impl TypeReader<'_, '_> {
    fn kind(&mut self) -> Parsed<Type> {
        let outer = self.depth;
        let first_part = self.nullabilities.len();
        let mut kind = self.descend().and_then(|()| self.base())?;
        loop {
            let parts = self.nullabilities.split_off(first_part);
            self.nullabilities.push(Nullability { is_required: words(self.parser, &["NOT", "NULL"]), parts });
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
            "STRING" | "CHAR" | "CHARACTER" | "VARCHAR" => self.length(&name).map(|()| Type::String)?,
            "BYTES" | "BINARY" | "VARBINARY" => self.length(&name).map(|()| Type::Bytes)?,
            "DATE" => Type::Date,
            "TIME" => Type::Time(self.precision(0)?.min(MAX_TIME_DIGITS)),
            "TIMESTAMP" | "TIMESTAMP_LTZ" => {
                let precision = self.precision(6)?;
                if words(self.parser, &["WITH", "LOCAL", "TIME", "ZONE"]) || name != "TIMESTAMP" {
                    Type::Zoned(precision, String::new())
                } else {
                    Type::Timestamp(precision)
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

    /// Records the length of a text or binary type, as [`DeclaredType::lengths`] has it.
    fn length(&mut self, name: &str) -> Parsed<()> {
        let pads = matches!(name, "CHAR" | "CHARACTER" | "BINARY") && !word(self.parser, "VARYING");
        let given = if name == "STRING" { None } else { self.bracketed(1..=i32::MAX as u64)? };
        self.lengths.push(if pads { -(given.unwrap_or(1) as i64) } else { given.unwrap_or(0) as i64 });
        Ok(())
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
        Ok(precision as u8)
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

    /// What stands between `<` and `>`.
    fn angled(&mut self, inside: impl FnOnce(&mut Self) -> Parsed<Type>) -> Parsed<Type> {
        self.parser.expect_token(&Token::Lt)?;
        let kind = inside(self)?;
        self.parser.expect_token(&Token::Gt).map(|_| kind)
    }

    /// A number in round brackets, if a bracket comes next.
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

#[cfg(test)]
mod tests {
    use crate::testing::{assert_columns, assert_refused};

    #[test]
    fn type_names_and_their_defaults() {
        assert_columns(&[
            ("SELECT CAST(NULL AS INTEGER) a, CAST(NULL AS DOUBLE PRECISION) b", "a INT, b DOUBLE"),
            (
                "SELECT CAST(NULL AS DECIMAL) a, CAST(NULL AS NUMERIC(7)) b",
                "a DECIMAL(10, 0), b DECIMAL(7, 0)",
            ),
            ("SELECT CAST(NULL AS TIMESTAMP) a, CAST(NULL AS TIME(9)) b", "a TIMESTAMP(6), b TIME(6)"),
            (
                "SELECT CAST(NULL AS ARRAY<ARRAY<INT>>) a, CAST(NULL AS INT ARRAY) b",
                "a ARRAY<ARRAY<INT>>, b ARRAY<INT>",
            ),
        ]);
    }

    #[test]
    fn wrong_types() {
        assert_refused(&[
            ("CREATE TABLE a (n ^INTEGR)", "expected a type"),
            ("CREATE TABLE a (n DECIMAL(5, ^6))", "a number from 0 to 5"),
            ("CREATE TABLE a (n ^MULTISET<INT>)", "the type MULTISET is not supported"),
        ]);
    }
}
