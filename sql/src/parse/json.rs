//! The JSON functions that have keywords among their arguments, as calls of plainer ones.

use sqlparser::ast::{Array, Expr, Ident, UnaryOperator, Value};
use sqlparser::parser::Parser;
use sqlparser::tokenizer::Span;

use super::{Parsed, call, expect, one_of, peek_word, refuse, types, word, words};

/// A call on a document, a path, what to read there, the result's type, and its values on empty and on error.
pub const JSON_PATH: &str = "$JSON_PATH";

const FUNCTIONS: [&str; 8] = [
    "JSON_STRING",
    "JSON_EXISTS",
    "JSON_VALUE",
    "JSON_QUERY",
    "JSON_OBJECT",
    "JSON_OBJECTAGG",
    "JSON_ARRAY",
    "JSON_ARRAYAGG",
];

/// Reads a call of one of these functions, if one comes next.
pub fn function(parser: &mut Parser) -> Option<Parsed<Expr>> {
    let span = parser.peek_token_ref().span;
    let name = FUNCTIONS.into_iter().find(|name| words(parser, &[name, "("]))?;
    let mut reader = CallReader { parser, span };
    let call = match name {
        "JSON_EXISTS" | "JSON_VALUE" | "JSON_QUERY" => reader.path(name),
        "JSON_STRING" => reader.text_of_value(),
        _ => reader.constructor(name),
    };
    Some(call.and_then(|call| expect(parser, &[")"]).map(|()| call)))
}

/// `IS JSON`, after its operand.
pub fn test(parser: &mut Parser, operand: &Expr) -> Option<Expr> {
    let span = parser.peek_token_ref().span;
    let negated = peek_word(parser, 1, "NOT");
    (words(parser, &["IS", "JSON"]) || words(parser, &["IS", "NOT", "JSON"])).then(|| {
        let shape = one_of(parser, &["VALUE", "SCALAR", "ARRAY", "OBJECT"]).unwrap_or("VALUE");
        let reader = CallReader { parser, span };
        let test = reader.call("$IS_JSON", vec![operand.clone(), reader.text(shape)]);
        if negated { Expr::UnaryOp { op: UnaryOperator::Not, expr: test.into() } } else { test }
    })
}

/// Reads one call's arguments. All that it builds is placed at `span`, the function's name.
struct CallReader<'a, 'b> {
    parser: &'a mut Parser<'b>,
    span: Span,
}

impl CallReader<'_, '_> {
    fn call(&self, name: &str, arguments: Vec<Expr>) -> Expr {
        call(Ident::with_span(self.span, name), arguments)
    }

    fn literal(&self, value: Value) -> Expr {
        Expr::Value(value.with_span(self.span))
    }

    fn text(&self, text: &str) -> Expr {
        self.literal(Value::SingleQuotedString(text.into()))
    }

    /// The arguments of `JSON_EXISTS`, `JSON_VALUE` or `JSON_QUERY`.
    fn path(&mut self, name: &str) -> Parsed<Expr> {
        let document = self.parser.parse_expr()?;
        expect(self.parser, &[","])?;
        let path = self.parser.parse_expr()?;
        let exists = name == "JSON_EXISTS";
        let kind = match word(self.parser, "RETURNING") {
            true => types::parse(self.parser)?.kind,
            false if exists => isobar_types::Type::Boolean,
            false => isobar_types::Type::String,
        };
        if kind.layout() == isobar_types::Layout::Nested {
            return refuse(self.parser, &format!("{name} RETURNING {kind}"));
        }
        let wanted = if name == "JSON_QUERY" { self.wrapper()? } else { &name["JSON_".len()..] };
        let default = self.literal(if exists { Value::Boolean(false) } else { Value::Null });
        let mut on_empty = default.clone();
        let mut on_error = default;
        while let Some(value) = self.fallback(name)? {
            if words(self.parser, &["ON", "EMPTY"]) {
                on_empty = value;
            } else {
                on_error = expect(self.parser, &["ON", "ERROR"]).map(|()| value)?;
            }
        }
        let kind = self.text(&serde_json::to_string(&kind).expect("invariant: a type is plain data"));
        Ok(self.call(JSON_PATH, vec![document, path, self.text(wanted), kind, on_empty, on_error]))
    }

    fn wrapper(&mut self) -> Parsed<&'static str> {
        let wrapper = match one_of(self.parser, &["WITH", "WITHOUT"]) {
            None => return Ok("WITHOUT"),
            Some("WITH") => one_of(self.parser, &["CONDITIONAL", "UNCONDITIONAL"]).unwrap_or("UNCONDITIONAL"),
            Some(without) => without,
        };
        word(self.parser, "ARRAY");
        expect(self.parser, &["WRAPPER"]).map(|()| wrapper)
    }

    /// What comes before `ON EMPTY` or `ON ERROR`.
    fn fallback(&mut self, name: &str) -> Parsed<Option<Expr>> {
        let choices = ["NULL", "UNKNOWN", "TRUE", "FALSE", "ERROR", "DEFAULT", "EMPTY"];
        let Some(choice) = one_of(self.parser, &choices) else { return Ok(None) };
        Ok(Some(match choice {
            "TRUE" | "FALSE" => self.literal(Value::Boolean(choice == "TRUE")),
            "ERROR" => {
                self.call("$FAIL", vec![self.text(&format!("{name} found no such value, or no JSON"))])
            }
            "DEFAULT" => self.parser.parse_expr()?,
            "EMPTY" if word(self.parser, "ARRAY") => self.text("[]"),
            "EMPTY" => expect(self.parser, &["OBJECT"]).map(|()| self.text("{}"))?,
            _ => self.literal(Value::Null),
        }))
    }

    /// The arguments of `JSON_OBJECT` or `JSON_ARRAY`, or of their aggregates.
    fn constructor(&mut self, name: &str) -> Parsed<Expr> {
        let function = name.trim_end_matches("AGG");
        let is_aggregate = name.ends_with("AGG");
        let is_object = function == "JSON_OBJECT";
        let mut members = Vec::new();
        if is_aggregate || !(peek_word(self.parser, 0, ")") || peek_word(self.parser, 1, "ON")) {
            members.push(self.member(is_object)?);
        }
        while !is_aggregate && word(self.parser, ",") {
            members.push(self.member(is_object)?);
        }
        let on_null =
            ["NULL", "ABSENT"].into_iter().find(|choice| words(self.parser, &[choice, "ON", "NULL"]));
        let members = match members.is_empty() {
            true => self.literal(Value::Null),
            false if is_aggregate => self.call("$GATHER", members),
            false => Expr::Array(Array { elem: members, named: true }),
        };
        let on_null = self.text(on_null.unwrap_or(if is_object { "NULL" } else { "ABSENT" }));
        Ok(self.call(&format!("${function}"), vec![members, on_null]))
    }

    /// A row of the key, if it has one, and the value as JSON text.
    fn member(&mut self, is_named: bool) -> Parsed<Expr> {
        let mut fields = Vec::new();
        if is_named {
            // In `key VALUE 1`, the word is a column's name.
            if !peek_word(self.parser, 1, "VALUE") {
                word(self.parser, "KEY");
            }
            let key = self.parser.parse_expr()?;
            fields.push(self.call("CONCAT", vec![key]));
            expect(self.parser, &["VALUE"])?;
        }
        fields.push(self.text_of_value()?);
        Ok(self.call("ROW", fields))
    }

    /// The next expression as JSON text, which a call that makes JSON already is.
    fn text_of_value(&mut self) -> Parsed<Expr> {
        let value = self.parser.parse_expr()?;
        let is_json =
            |name: String| ["JSON", "$JSON_OBJECT", "$JSON_ARRAY"].contains(&name.to_uppercase().as_str());
        Ok(match &value {
            Expr::Function(inner) if is_json(inner.name.to_string()) => value,
            _ => self.call("JSON_STRING", vec![value]),
        })
    }
}
