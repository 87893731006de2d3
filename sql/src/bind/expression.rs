//! From the syntax of an expression to a typed one. Calls are in `call`, and tests in `predicate`.

use isobar_relational::{Arithmetic, Comparison, Expr, Logic};
use isobar_types::Type;
use sqlparser::ast::{
    self, AccessExpr, BinaryOperator, CastKind, DataType, Spanned, Subscript, TrimWhereField, UnaryOperator,
};

use super::grouping::Grouping;
use super::predicate::negate_if;
use super::scope::Scope;
use super::subquery::OUTER;
use super::{Catalog, literal};
use crate::Position;
use crate::error::{At, Result, unsupported, wrong};
use crate::parse::Declared;

const MAX_DEPTH: usize = 500;

/// An expression, or what is wrong with it as a whole.
pub type Checked = Result<Expr, String>;

/// How far beyond its own row an expression may look.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    Row,
    Subqueries,
    /// Subqueries, and the columns of the query round this one.
    OuterQuery,
}

pub struct Binder<'a> {
    pub catalog: &'a Catalog<'a>,
    pub scope: &'a Scope,
    /// Where the expression is, for saying what it cannot have.
    pub clause: &'static str,
    pub reach: Reach,
    /// Where aggregate calls go, if it can have them.
    pub aggregates: Option<&'a mut Grouping>,
    /// The `WINDOW` clause, if it can have `OVER`.
    pub windows: Option<&'a [ast::NamedWindowDefinition]>,
    /// What a name means if no column has it.
    pub aliases: Vec<(String, Expr)>,
    depth: usize,
}

impl<'a> Binder<'a> {
    pub fn new(catalog: &'a Catalog, scope: &'a Scope, clause: &'static str) -> Self {
        Self {
            catalog,
            scope,
            clause,
            reach: Reach::Row,
            aggregates: None,
            windows: None,
            aliases: Vec::new(),
            depth: 0,
        }
    }

    pub fn aggregating(
        catalog: &'a Catalog,
        scope: &'a Scope,
        grouping: &'a mut Grouping,
        clause: &'static str,
    ) -> Self {
        Self { aggregates: Some(grouping), ..Self::new(catalog, scope, clause) }
    }

    pub fn reaching(self, reach: Reach) -> Self {
        Self { reach, ..self }
    }

    fn resolve(&self, path: &[ast::Ident]) -> Result<Expr> {
        let alias = self.aliases.iter().find(|(name, _)| matches!(path, [only] if only.value == *name));
        let outer = self.catalog.outer.iter().rev().enumerate().find(|(_, scope)| scope.knows(path));
        match (alias, outer) {
            _ if self.scope.knows(path) => self.scope.resolve(path),
            (Some((_, value)), _) => Ok(value.clone()),
            (_, Some((0, scope))) if self.reach == Reach::OuterQuery => {
                Ok(scope.resolve(path)?.with_columns(&|at| OUTER + at))
            }
            (_, Some((0, _))) => {
                unsupported(path[0].span, "an outer query's column outside the subquery's WHERE")
            }
            (_, Some(_)) => unsupported(path[0].span, "a column from two queries further out"),
            _ => self.scope.resolve(path),
        }
    }

    pub fn condition(&mut self, expr: &ast::Expr) -> Result<Expr> {
        self.bind(expr)?.into_condition().at(start_of(expr))
    }

    pub fn bind(&mut self, expr: &ast::Expr) -> Result<Expr> {
        if self.depth == MAX_DEPTH {
            return wrong(
                start_of(expr),
                format!("the expression is nested deeper than the limit of {MAX_DEPTH}"),
            );
        }
        self.depth += 1;
        let bound = self.translate(expr)?;
        self.depth -= 1;
        bound.or_else(|message| wrong(start_of(expr), message))
    }

    pub fn bind_all<'e>(&mut self, exprs: impl IntoIterator<Item = &'e ast::Expr>) -> Result<Vec<Expr>> {
        exprs.into_iter().map(|expr| self.bind(expr)).collect()
    }

    /// The outer error is about a part of the expression, and the inner one about the whole.
    fn translate(&mut self, expr: &ast::Expr) -> Result<Checked> {
        use ast::Expr as Sql;
        let mut call = |name, arguments: &[Option<&Sql>]| {
            Ok(Expr::call(name, self.bind_all(arguments.iter().flatten().copied())?))
        };
        Ok(match expr {
            Sql::Like { negated, any: false, expr, pattern, escape_char } => {
                negate_if(*negated, call("$LIKE", &[Some(expr), Some(pattern), escape_char.as_deref()])?)
            }
            Sql::SimilarTo { negated, expr, pattern, escape_char } => {
                negate_if(*negated, call("$SIMILAR", &[Some(expr), Some(pattern), escape_char.as_deref()])?)
            }
            Sql::Substring { expr, substring_from, substring_for, .. } => call(
                "SUBSTRING",
                &[
                    Some(expr),
                    substring_from.as_deref(),
                    substring_for.as_deref().filter(|_| substring_from.is_some()),
                ],
            )?,
            Sql::Overlay { expr, overlay_what, overlay_from, overlay_for } => call(
                "$OVERLAY",
                &[Some(expr), Some(overlay_what), Some(overlay_from), overlay_for.as_deref()],
            )?,
            Sql::Trim { trim_where, trim_what, expr, trim_characters: None } => {
                let name = match trim_where {
                    Some(TrimWhereField::Leading) => "LTRIM",
                    Some(TrimWhereField::Trailing) => "RTRIM",
                    _ => "BTRIM",
                };
                call(name, &[Some(expr), trim_what.as_deref()])?
            }
            Sql::Identifier(name) if !self.scope.has(name) && name.value.eq_ignore_ascii_case("PI") => {
                Expr::call("PI", Vec::new())
            }
            Sql::Identifier(name) => Ok(self.resolve(std::slice::from_ref(name))?),
            Sql::CompoundIdentifier(path) => Ok(self.resolve(path)?),
            Sql::CompoundFieldAccess { root, access_chain } => Ok(self.access(root, access_chain)?),
            Sql::Nested(inner) => Ok(self.bind(inner)?),
            Sql::Value(value) => literal::plain(&value.value),
            Sql::TypedString(typed) => literal::typed(typed),
            Sql::Interval(interval) => self.interval(interval)?,
            Sql::Function(call) => Ok(self.call(call)?),
            Sql::Extract { field, expr, .. } => self.extract(field, expr)?,
            Sql::Floor { expr, field } => self.round_time("FLOOR", expr, field)?,
            Sql::Ceil { expr, field } => self.round_time("CEIL", expr, field)?,
            Sql::Array(array) => Expr::call("$ARRAY", self.bind_all(&array.elem)?),
            Sql::Tuple(fields) => Expr::call("ROW", self.bind_all(fields)?),
            Sql::Cast { kind, expr, data_type: DataType::Custom(declared, _), .. }
                if matches!(kind, CastKind::Cast | CastKind::TryCast) =>
            {
                self.cast(expr, declared, *kind == CastKind::TryCast)?
            }
            Sql::BinaryOp { left, op, right } => self.binary(left, op, right)?,
            Sql::UnaryOp { op: UnaryOperator::Not, expr } => self.bind(expr)?.negated(),
            Sql::UnaryOp { op: UnaryOperator::Plus, expr } => Ok(self.bind(expr)?),
            Sql::UnaryOp { op: UnaryOperator::Minus, expr } => match &**expr {
                Sql::Value(ast::ValueWithSpan { value: ast::Value::Number(digits, _), .. }) => {
                    literal::number(&format!("-{digits}"))
                }
                other => self.bind(other)?.minus(),
            },
            Sql::Case { operand, conditions, else_result, .. } => {
                self.case(operand.as_deref(), conditions, else_result.as_deref())?
            }
            _ => return self.predicate(expr),
        })
    }

    fn binary(&mut self, left: &ast::Expr, operator: &BinaryOperator, right: &ast::Expr) -> Result<Checked> {
        use BinaryOperator as Sql;
        if matches!(operator, Sql::And | Sql::Or | Sql::StringConcat) {
            // A chain is one call, however long it is.
            let (mut operands, mut first) = (vec![right], left);
            while let ast::Expr::BinaryOp { left, op, right } = first
                && op == operator
            {
                operands.push(right);
                first = left;
            }
            let operands = operands.into_iter().chain([first]).rev();
            if *operator == Sql::StringConcat {
                return Ok(Expr::call("CONCAT", self.bind_all(operands)?));
            }
            let logic = if *operator == Sql::And { Logic::And } else { Logic::Or };
            return Ok(logic.of(operands.map(|operand| self.condition(operand)).collect::<Result<_>>()?));
        }
        let (left, right) = (self.bind(left)?, self.bind(right)?);
        Ok(match operator {
            Sql::Plus => Arithmetic::Add.of(left, right),
            Sql::Minus => Arithmetic::Subtract.of(left, right),
            Sql::Multiply => Arithmetic::Multiply.of(left, right),
            Sql::Divide => Arithmetic::Divide.of(left, right),
            Sql::Modulo => Arithmetic::Remainder.of(left, right),
            other => comparison(other).and_then(|comparison| comparison.of(left, right)),
        })
    }

    fn cast(&mut self, value: &ast::Expr, declared: &ast::ObjectName, lenient: bool) -> Result<Checked> {
        let Declared { kind, lengths, .. } =
            serde_json::from_str(&declared.to_string()).expect("invariant: the dialect wrote it");
        let (value, kind) = (self.bind(value)?, self.catalog.zoned(&kind));
        let number = |length: i64| Expr::literal(length.abs(), Type::Int);
        Ok(value.cast_as_written(&kind, lenient).and_then(|cast| match (&kind, &lengths[..]) {
            _ if lengths.iter().all(|length| *length == 0) => Ok(cast),
            (Type::String, &[length @ ..0]) => {
                Expr::call("RPAD", vec![cast, number(length), Expr::text(" ")])
            }
            (Type::String, &[length]) => Expr::call("LEFT", vec![cast, number(length)]),
            _ => {
                let lengths =
                    isobar_types::Value::List(lengths.iter().map(|length| (*length).into()).collect());
                Expr::call("$FIT", vec![cast, Expr::literal(lengths, Type::Array(Type::BigInt.into()))])
            }
        }))
    }

    /// `t.legs[1].dest`
    fn access(&mut self, root: &ast::Expr, mut chain: &[AccessExpr]) -> Result<Expr> {
        let mut value = match root {
            ast::Expr::Identifier(first) => {
                let mut path = vec![first.clone()];
                while let [AccessExpr::Dot(ast::Expr::Identifier(name)), rest @ ..] = chain {
                    path.push(name.clone());
                    chain = rest;
                }
                self.resolve(&path)?
            }
            _ => self.bind(root)?,
        };
        for access in chain {
            value = match access {
                AccessExpr::Dot(ast::Expr::Identifier(name)) => value.field(&name.value).at(name.span)?,
                AccessExpr::Subscript(Subscript::Index { index }) => {
                    Expr::call("$ITEM", vec![value, self.bind(index)?]).at(start_of(index))?
                }
                _ => return unsupported(start_of(root), "this way of reaching into a value"),
            };
        }
        Ok(value)
    }
}

pub fn comparison(operator: &BinaryOperator) -> Result<Comparison, String> {
    Ok(match operator {
        BinaryOperator::Eq => Comparison::Equal,
        BinaryOperator::NotEq => Comparison::NotEqual,
        BinaryOperator::Lt => Comparison::Less,
        BinaryOperator::LtEq => Comparison::AtMost,
        BinaryOperator::Gt => Comparison::Greater,
        BinaryOperator::GtEq => Comparison::AtLeast,
        other => return Err(crate::error::not_supported(&format!("the operator {other}"))),
    })
}

/// Goes down the left side in a loop, where `span` would recurse over the whole of a long chain.
pub fn start_of(mut expr: &ast::Expr) -> Position {
    while let ast::Expr::BinaryOp { left, .. } = expr {
        expr = left;
    }
    expr.span().into()
}

#[cfg(test)]
mod tests {
    use crate::testing::{assert_columns, assert_refused};

    #[test]
    fn types_of_literals_and_coercions() {
        assert_columns(&[
            ("SELECT 7 a, 3000000000 b, 0.075 c, 1e3 d", "a INT, b BIGINT, c DECIMAL(4, 3), d DOUBLE"),
            ("SELECT id + 3000000000 a, id * 1e0 b, -price c FROM u", "a BIGINT, b DOUBLE, c DECIMAL(5, 2)"),
            ("SELECT COALESCE(id, 1e0) a, CASE id WHEN 1, 2 THEN name END b FROM t", "a DOUBLE, b STRING"),
            ("SELECT id IN ('1', 2) a, ts > '2013-01-31 05:15:00' b FROM t", "a BOOLEAN, b BOOLEAN"),
            ("SELECT ts + INTERVAL '1' DAY, tags[1] FROM t, nested", "EXPR$0 TIMESTAMP(3), EXPR$1 STRING"),
        ]);
    }

    #[test]
    fn wrong_expressions() {
        assert_refused(&[
            ("SELECT id FROM t WHERE ^id = 'one'", "INT cannot be compared with STRING"),
            ("SELECT id FROM t WHERE id > 0 AND ^ts > 'noon'", "'noon' cannot be read as TIMESTAMP"),
            ("SELECT id IN (1, ^TRUE) FROM t", "cannot be compared"),
            ("SELECT ^ts BETWEEN FALSE AND TRUE FROM t", "cannot be compared"),
            ("SELECT ^UPER(name) FROM t", "did you mean UPPER?"),
            ("SELECT ^LPAD(name) FROM t", "takes 3 arguments"),
            ("SELECT ^REGEXP(name, '(') FROM t", "not a valid pattern"),
            ("SELECT ^ARRAY_SORT(ARRAY[2, 1], 'desc')", "BOOLEAN"),
            ("SELECT ^JSON_VALUE(name, 'a.b') FROM t", "is not a JSON path"),
            ("SELECT SAFE_CAST(^1 AS foo)", "write a cast as"),
            ("SELECT INTERVAL ^'x' DAY", "not a valid interval"),
        ]);
    }
}
