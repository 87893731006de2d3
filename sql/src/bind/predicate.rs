//! Tests of a value: `IS`, `BETWEEN`, `IN`, and `CASE`, which is built from them.

use isobar_relational::{Comparison, Expr, Logic};
use isobar_types::Type;
use sqlparser::ast;

use super::call::as_call;
use super::expression::{Binder, Checked, comparison, start_of};
use super::subquery::Asked;
use crate::error::{At, Result, unsupported, wrong};
use crate::parse::{ANY_OF, SYMMETRIC};

/// These forms repeat their operand, so nesting them could give an expression of any size.
const MAX_PARTS: usize = 200_000;

impl Binder<'_> {
    pub fn predicate(&mut self, expr: &ast::Expr) -> Result<Checked> {
        use ast::Expr as Sql;
        let is_not = |operand: Expr, truth: bool| {
            Comparison::Distinct.of(operand.into_condition()?, Expr::literal(truth, Type::Boolean))
        };
        Ok(match expr {
            Sql::IsNull(operand) | Sql::IsUnknown(operand) => Ok(self.bind(operand)?.test_null()),
            Sql::IsNotNull(operand) | Sql::IsNotUnknown(operand) => self.bind(operand)?.test_null().negated(),
            Sql::IsTrue(operand) => negate_if(true, is_not(self.bind(operand)?, true)),
            Sql::IsFalse(operand) => negate_if(true, is_not(self.bind(operand)?, false)),
            Sql::IsNotTrue(operand) => is_not(self.bind(operand)?, true),
            Sql::IsNotFalse(operand) => is_not(self.bind(operand)?, false),
            Sql::IsDistinctFrom(left, right) => Comparison::Distinct.of(self.bind(left)?, self.bind(right)?),
            Sql::IsNotDistinctFrom(left, right) => {
                negate_if(true, Comparison::Distinct.of(self.bind(left)?, self.bind(right)?))
            }
            Sql::Between { expr, negated, low, high } => negate_if(*negated, self.between(expr, low, high)?),
            Sql::InList { expr, list, negated } => {
                let operand = self.repeated(expr, list.len())?;
                negate_if(*negated, self.equals_any(&operand, list)?)
            }
            Sql::Subquery(query) => Ok(self.subquery(Asked::Value, None, query)?),
            Sql::Exists { subquery, negated } => {
                negate_if(*negated, Ok(self.subquery(Asked::Exists, None, subquery)?))
            }
            Sql::InSubquery { expr, subquery, negated } => negate_if(
                *negated,
                Ok(self.subquery(Asked::Any(Comparison::Equal, true), Some(expr), subquery)?),
            ),
            Sql::AnyOp { left, compare_op, right, .. } => self.quantified(left, compare_op, right, true)?,
            Sql::AllOp { left, compare_op, right } => {
                negate_if(true, self.quantified(left, compare_op, right, false)?)
            }
            Sql::Cast { .. } => Err("write a cast as CAST(value AS type)".into()),
            _ => return unsupported(start_of(expr), &format!("the expression {:.60}", expr.to_string())),
        })
    }

    /// Whether the comparison holds, or else fails, for some row of a subquery.
    fn quantified(
        &mut self,
        operand: &ast::Expr,
        operator: &ast::BinaryOperator,
        rows: &ast::Expr,
        holds: bool,
    ) -> Result<Checked> {
        let ast::Expr::Subquery(query) = rows else {
            return Ok(Err("ANY, SOME and ALL take a subquery".into()));
        };
        let asked = match (comparison(operator).at(start_of(operand))?, holds) {
            (Comparison::NotEqual, false) => Asked::Any(Comparison::Equal, true),
            (comparison, holds) => Asked::Any(comparison, holds),
        };
        self.subquery(asked, Some(operand), query).map(Ok)
    }

    pub fn case(
        &mut self,
        operand: Option<&ast::Expr>,
        branches: &[ast::CaseWhen],
        otherwise: Option<&ast::Expr>,
    ) -> Result<Checked> {
        let lists =
            branches.iter().map(|branch| as_call(&branch.condition, ANY_OF)).collect::<Result<Vec<_>>>()?;
        let operand = operand
            .map(|operand| self.repeated(operand, lists.iter().flatten().flatten().count()))
            .transpose()?;
        let mut bound = Vec::new();
        for (ast::CaseWhen { condition, result }, values) in branches.iter().zip(lists) {
            let condition = match operand.as_ref().zip(values) {
                Some((operand, values)) => self.equals_any(operand, values)?.at(start_of(condition))?,
                None => self.condition(condition)?,
            };
            bound.push((condition, self.bind(result)?));
        }
        Ok(Expr::case(bound, otherwise.map_or(Ok(Expr::null()), |otherwise| self.bind(otherwise))?))
    }

    /// Binds an operand that will be used `times` times.
    pub fn repeated(&mut self, operand: &ast::Expr, times: usize) -> Result<Expr> {
        match self.bind(operand)? {
            bound if bound.parts().count() * times <= MAX_PARTS => Ok(bound),
            _ => wrong(start_of(operand), "the expression is too large; compute part of it in a subquery"),
        }
    }

    fn between(&mut self, operand: &ast::Expr, low: &ast::Expr, high: &ast::Expr) -> Result<Checked> {
        let symmetric = as_call(low, SYMMETRIC)?.and_then(|bounds| bounds.first().copied());
        let (operand, low, high) = (
            self.repeated(operand, 4)?,
            self.repeated(symmetric.unwrap_or(low), 2)?,
            self.repeated(high, 2)?,
        );
        let within = |low: &Expr, high: &Expr| {
            Logic::And.of(vec![
                Comparison::AtLeast.of(operand.clone(), low.clone())?,
                Comparison::AtMost.of(operand.clone(), high.clone())?,
            ])
        };
        Ok(match symmetric {
            Some(_) => {
                within(&low, &high).and_then(|upward| Logic::Or.of(vec![upward, within(&high, &low)?]))
            }
            None => within(&low, &high),
        })
    }

    /// As in Flink, a list's text is read as a number for a number, and its decimals as floats for a FLOAT.
    fn equals_any<'e>(
        &mut self,
        operand: &Expr,
        values: impl IntoIterator<Item = &'e ast::Expr>,
    ) -> Result<Checked> {
        let equals = |value: Expr| {
            let adapts = match value.kind {
                Type::String => operand.kind.is_numeric(),
                Type::Decimal(..) => operand.kind == Type::Float,
                _ => false,
            };
            Comparison::Equal.of(operand.clone(), if adapts { value.coerce(&operand.kind)? } else { value })
        };
        let tests = values.into_iter().map(|value| equals(self.bind(value)?).at(start_of(value)));
        Ok(Logic::Or.of(tests.collect::<Result<_>>()?))
    }
}

pub fn negate_if(negated: bool, test: Checked) -> Checked {
    if negated { test?.negated() } else { test }
}
