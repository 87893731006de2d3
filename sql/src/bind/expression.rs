//! From the syntax of an expression to a typed one. Calls are in `call`, and tests in `predicate`.

use isobar_relational::{Arithmetic, Comparison, Expr, Logic};
use isobar_types::Type;
use sqlparser::ast::{
    self, AccessExpr, BinaryOperator, CastKind, DataType, Subscript, TrimWhereField, UnaryOperator,
};

use super::conditional::negate_if;
use super::correlation::OUTER;
use super::grouping::Grouping;
use super::scope::Scope;
use super::syntax::start_of;
use super::time_units::{extract, interval_of, round};
use super::{Catalog, literal};
use crate::error::{At, BindError, Checked, Result, invalid, not_supported, unsupported, wrong};
use crate::parse::DeclaredType;

/// Binding recurses, and so does every later walk over an expression.
const MAX_DEPTH: usize = 500;

/// How far beyond its own row an expression may look.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Visibility {
    Row,
    Subqueries,
    /// Subqueries, and the columns of the query round this one.
    OuterQuery,
}

/// Binds the expressions of one clause.
pub struct Binder<'a> {
    pub catalog: &'a Catalog<'a>,
    pub scope: &'a Scope,
    /// Where the expression is, for saying what it cannot have.
    pub clause: &'static str,
    pub visibility: Visibility,
    /// Where aggregate calls go, if it can have them.
    pub aggregates: Option<&'a mut Grouping>,
    /// The `WINDOW` clause, if it can have `OVER`.
    pub windows: Option<&'a [ast::NamedWindowDefinition]>,
    /// What a name means if no column has it.
    pub aliases: Vec<(String, Expr)>,
    depth: usize,
}

impl<'a> Binder<'a> {
    /// For a clause with no aggregates, `OVER` or subqueries.
    pub fn new(catalog: &'a Catalog, scope: &'a Scope, clause: &'static str) -> Self {
        Self {
            catalog,
            scope,
            clause,
            visibility: Visibility::Row,
            aggregates: None,
            windows: None,
            aliases: Vec::new(),
            depth: 0,
        }
    }

    /// For a clause whose aggregate calls are added to `grouping`.
    pub fn aggregating(
        catalog: &'a Catalog,
        scope: &'a Scope,
        grouping: &'a mut Grouping,
        clause: &'static str,
    ) -> Self {
        Self { aggregates: Some(grouping), ..Self::new(catalog, scope, clause) }
    }

    /// Lets its expressions look this far.
    pub fn with_visibility(self, visibility: Visibility) -> Self {
        Self { visibility, ..self }
    }

    /// A name is looked for among the columns, then the aliases, and then in the outer query.
    fn resolve(&self, path: &[ast::Ident]) -> Result<Expr> {
        let alias = self.aliases.iter().find(|(name, _)| matches!(path, [only] if only.value == *name));
        let outer = self.catalog.outer.iter().rev().enumerate().find(|(_, scope)| scope.knows(path));
        match (alias, outer) {
            _ if self.scope.knows(path) => self.scope.resolve(path),
            (Some((_, value)), _) => Ok(value.clone()),
            (_, Some((0, scope))) if self.visibility == Visibility::OuterQuery => {
                Ok(scope.resolve(path)?.with_columns(&|at| OUTER + at))
            }
            (_, Some((0, _))) => {
                unsupported(path[0].span, "an outer query's column outside the subquery's WHERE")
            }
            (_, Some(_)) => unsupported(path[0].span, "a column from two queries further out"),
            _ => self.scope.resolve(path),
        }
    }

    /// Binds an expression that must be a truth value.
    pub fn condition(&mut self, expr: &ast::Expr) -> Result<Expr> {
        self.bind(expr)?.into_condition().at_expr(expr)
    }

    /// Resolves the expression's names, and checks its types.
    pub fn bind(&mut self, expr: &ast::Expr) -> Result<Expr> {
        if self.depth == MAX_DEPTH {
            return wrong(
                start_of(expr),
                format!("the expression is nested deeper than the limit of {MAX_DEPTH}"),
            );
        }
        self.depth += 1;
        let bound = self.translate(expr);
        self.depth -= 1;
        bound
    }

    /// Binds each in order, up to the first error.
    pub fn bind_all<'e>(&mut self, exprs: impl IntoIterator<Item = &'e ast::Expr>) -> Result<Vec<Expr>> {
        exprs.into_iter().map(|expr| self.bind(expr)).collect()
    }

    fn translate(&mut self, whole: &ast::Expr) -> Result<Expr> {
        use ast::Expr as Sql;
        let mut call = |name, arguments: &[Option<&Sql>]| {
            Expr::call(name, self.bind_all(arguments.iter().flatten().copied())?).at_expr(whole)
        };
        match whole {
            Sql::Like { negated, any: false, expr, pattern, escape_char } => {
                let test = call("$LIKE", &[Some(expr), Some(pattern), escape_char.as_deref()])?;
                negate_if(*negated, test).at_expr(whole)
            }
            Sql::SimilarTo { negated, expr, pattern, escape_char } => {
                let test = call("$SIMILAR", &[Some(expr), Some(pattern), escape_char.as_deref()])?;
                negate_if(*negated, test).at_expr(whole)
            }
            Sql::Substring { expr, substring_from, substring_for, .. } => {
                let length = substring_for.as_deref().filter(|_| substring_from.is_some());
                call("SUBSTRING", &[Some(expr), substring_from.as_deref(), length])
            }
            Sql::Overlay { expr, overlay_what, overlay_from, overlay_for } => call(
                "$OVERLAY",
                &[Some(expr), Some(overlay_what), Some(overlay_from), overlay_for.as_deref()],
            ),
            Sql::Trim { trim_where, trim_what, expr, trim_characters: None } => {
                let name = match trim_where {
                    Some(TrimWhereField::Leading) => "LTRIM",
                    Some(TrimWhereField::Trailing) => "RTRIM",
                    _ => "BTRIM",
                };
                call(name, &[Some(expr), trim_what.as_deref()])
            }
            Sql::Identifier(name) if !self.scope.has(name) && name.value.eq_ignore_ascii_case("PI") => {
                Expr::call("PI", Vec::new()).at_expr(whole)
            }
            Sql::Identifier(name) => self.resolve(std::slice::from_ref(name)),
            Sql::CompoundIdentifier(path) => self.resolve(path),
            Sql::CompoundFieldAccess { root, access_chain } => self.access(root, access_chain),
            Sql::Nested(inner) => self.bind(inner),
            Sql::Value(value) => literal::plain(&value.value).at_expr(whole),
            Sql::TypedString(typed) => literal::typed(typed).at_expr(whole),
            Sql::Interval(interval) => self.interval(interval, whole),
            Sql::Function(call) => self.call(call),
            Sql::Extract { field, expr, .. } => extract(field, self.bind(expr)?).at_expr(whole),
            Sql::Floor { expr, field } => round("FLOOR", self.bind(expr)?, field).at_expr(whole),
            Sql::Ceil { expr, field } => round("CEIL", self.bind(expr)?, field).at_expr(whole),
            Sql::Array(array) => Expr::call("$ARRAY", self.bind_all(&array.elem)?).at_expr(whole),
            Sql::Tuple(fields) => Expr::call("ROW", self.bind_all(fields)?).at_expr(whole),
            Sql::Cast { kind, expr, data_type: DataType::Custom(declared, _), .. }
                if matches!(kind, CastKind::Cast | CastKind::TryCast) =>
            {
                let value = self.bind(expr)?;
                self.cast(value, declared, *kind == CastKind::TryCast).at_expr(whole)
            }
            Sql::BinaryOp { left, op, right } => self.binary(left, op, right),
            Sql::UnaryOp { op: UnaryOperator::Not, expr } => self.bind(expr)?.negated().at_expr(whole),
            Sql::UnaryOp { op: UnaryOperator::Plus, expr } => self.bind(expr),
            Sql::UnaryOp { op: UnaryOperator::Minus, expr } => match &**expr {
                Sql::Value(ast::ValueWithSpan { value: ast::Value::Number(digits, _), .. }) => {
                    literal::number(&format!("-{digits}")).at_expr(whole)
                }
                other => self.bind(other)?.minus().at_expr(whole),
            },
            Sql::Case { operand, conditions, else_result, .. } => {
                self.case(operand.as_deref(), conditions, else_result.as_deref(), whole)
            }
            _ => self.predicate(whole),
        }
    }

    fn binary(&mut self, left: &ast::Expr, operator: &BinaryOperator, right: &ast::Expr) -> Result<Expr> {
        use BinaryOperator as Sql;
        if matches!(operator, Sql::And | Sql::Or | Sql::StringConcat) {
            // A chain is one call, however long it is.
            let mut operands = vec![right];
            let mut first = left;
            while let ast::Expr::BinaryOp { left, op, right } = first
                && op == operator
            {
                operands.push(right);
                first = left;
            }
            let operands = operands.into_iter().chain([first]).rev();
            if *operator == Sql::StringConcat {
                return Expr::call("CONCAT", self.bind_all(operands)?).at_expr(first);
            }
            let logic = if *operator == Sql::And { Logic::And } else { Logic::Or };
            let conditions = operands.map(|operand| self.condition(operand)).collect::<Result<_>>()?;
            return logic.of(conditions).at_expr(first);
        }
        let start = left;
        let left = self.bind(left)?;
        let right = self.bind(right)?;
        let result = match operator {
            Sql::Plus => Arithmetic::Add.of(left, right),
            Sql::Minus => Arithmetic::Subtract.of(left, right),
            Sql::Multiply => Arithmetic::Multiply.of(left, right),
            Sql::Divide => Arithmetic::Divide.of(left, right),
            Sql::Modulo => Arithmetic::Remainder.of(left, right),
            other => comparison(other).at_expr(start)?.of(left, right),
        };
        result.at_expr(start)
    }

    /// `INTERVAL '1:30' HOUR TO MINUTE`, or a computed number of one unit. Errors are placed at `whole`.
    fn interval(&mut self, interval: &ast::Interval, whole: &ast::Expr) -> Result<Expr> {
        if let ast::Expr::UnaryOp { op: UnaryOperator::Minus, expr } = &*interval.value {
            let positive = ast::Interval { value: expr.clone(), ..interval.clone() };
            return self.interval(&positive, whole)?.minus().at_expr(whole);
        }
        interval_of(self.bind(&interval.value)?, interval).at_expr(whole)
    }

    /// Also cuts or pads text and bytes to the lengths that the type declares.
    fn cast(&self, value: Expr, declared: &ast::ObjectName, lenient: bool) -> Checked {
        let DeclaredType { kind, lengths, .. } =
            serde_json::from_str(&declared.to_string()).expect("invariant: the dialect wrote it");
        let kind = self.catalog.in_script_zone(&kind);
        let cast = value.cast_as_written(&kind, lenient)?;
        let number = |length: i64| Expr::literal(length.abs(), Type::Int);
        Ok(match (&kind, &lengths[..]) {
            _ if lengths.iter().all(|length| *length == 0) => cast,
            (Type::String, &[length @ ..0]) => {
                Expr::call("RPAD", vec![cast, number(length), Expr::text(" ")])?
            }
            (Type::String, &[length]) => Expr::call("LEFT", vec![cast, number(length)])?,
            _ => {
                let lengths =
                    isobar_types::Value::List(lengths.iter().map(|length| (*length).into()).collect());
                Expr::call("$FIT", vec![cast, Expr::literal(lengths, Type::Array(Type::BigInt.into()))])?
            }
        })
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
                    Expr::call("$ITEM", vec![value, self.bind(index)?]).at_expr(index)?
                }
                _ => return unsupported(start_of(root), "this way of reaching into a value"),
            };
        }
        Ok(value)
    }
}

/// Any operator that is not a comparison is refused.
pub fn comparison(operator: &BinaryOperator) -> Result<Comparison, BindError> {
    Ok(match operator {
        BinaryOperator::Eq => Comparison::Equal,
        BinaryOperator::NotEq => Comparison::NotEqual,
        BinaryOperator::Lt => Comparison::Less,
        BinaryOperator::LtEq => Comparison::AtMost,
        BinaryOperator::Gt => Comparison::Greater,
        BinaryOperator::GtEq => Comparison::AtLeast,
        other => return invalid(not_supported(&format!("the operator {other}"))),
    })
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
