//! Tests of a value: `IS`, `BETWEEN`, `IN`, and `CASE`, which is built from them.

use isobar_relational::{Comparison, Expr, Logic};
use isobar_types::Type;
use sqlparser::ast;

use super::conditional::negate_if;
use super::expression::{Binder, comparison};
use super::subquery::SubqueryKind;
use super::syntax::{as_call, start_of};
use crate::error::{At, Checked, Result, unsupported, wrong};
use crate::parse::{ANY_OF, SYMMETRIC};

/// These forms repeat their operand, so nesting them could give an expression of any size.
const MAX_PARTS: usize = 200_000;

impl Binder<'_> {
    /// Binds a test. Any other expression that comes here is not supported.
    pub fn predicate(&mut self, whole: &ast::Expr) -> Result<Expr> {
        use ast::Expr as Sql;
        let is_negated = match whole {
            Sql::Between { negated, .. }
            | Sql::InList { negated, .. }
            | Sql::Exists { negated, .. }
            | Sql::InSubquery { negated, .. } => *negated,
            Sql::IsNotNull(_)
            | Sql::IsNotUnknown(_)
            | Sql::IsTrue(_)
            | Sql::IsFalse(_)
            | Sql::IsNotDistinctFrom(..)
            | Sql::AllOp { .. } => true,
            _ => false,
        };
        let test = match whole {
            Sql::IsNull(operand)
            | Sql::IsUnknown(operand)
            | Sql::IsNotNull(operand)
            | Sql::IsNotUnknown(operand) => self.bind(operand)?.is_null_test(),
            Sql::IsTrue(operand) | Sql::IsNotTrue(operand) => {
                is_not(self.bind(operand)?, true).at_expr(whole)?
            }
            Sql::IsFalse(operand) | Sql::IsNotFalse(operand) => {
                is_not(self.bind(operand)?, false).at_expr(whole)?
            }
            Sql::IsDistinctFrom(left, right) | Sql::IsNotDistinctFrom(left, right) => {
                Comparison::Distinct.of(self.bind(left)?, self.bind(right)?).at_expr(whole)?
            }
            Sql::Between { expr, low, high, .. } => self.between(expr, low, high, whole)?,
            Sql::InList { expr, list, .. } => {
                let operand = self.repeated(expr, list.len())?;
                self.equals_any(&operand, list, whole)?
            }
            Sql::Subquery(query) => self.subquery(SubqueryKind::Value, None, query)?,
            Sql::Exists { subquery, .. } => self.subquery(SubqueryKind::Exists, None, subquery)?,
            Sql::InSubquery { expr, subquery, .. } => {
                self.subquery(SubqueryKind::IN, Some(expr), subquery)?
            }
            Sql::AnyOp { left, compare_op, right, .. } => {
                self.quantified(left, compare_op, right, true, whole)?
            }
            Sql::AllOp { left, compare_op, right } => {
                self.quantified(left, compare_op, right, false, whole)?
            }
            Sql::Cast { .. } => return wrong(start_of(whole), "write a cast as CAST(value AS type)"),
            _ => return unsupported(start_of(whole), &format!("the expression {:.60}", whole.to_string())),
        };
        negate_if(is_negated, test).at_expr(whole)
    }

    /// Whether the comparison holds, or else fails, for some row of a subquery.
    fn quantified(
        &mut self,
        operand: &ast::Expr,
        operator: &ast::BinaryOperator,
        rows: &ast::Expr,
        holds: bool,
        whole: &ast::Expr,
    ) -> Result<Expr> {
        let ast::Expr::Subquery(query) = rows else {
            return wrong(start_of(whole), "ANY, SOME and ALL take a subquery");
        };
        let kind = match (comparison(operator).at_expr(operand)?, holds) {
            (Comparison::NotEqual, false) => SubqueryKind::IN,
            (comparison, holds) => SubqueryKind::Any { comparison, holds },
        };
        self.subquery(kind, Some(operand), query)
    }

    /// `CASE`, with or without an operand.
    pub fn case(
        &mut self,
        operand: Option<&ast::Expr>,
        branches: &[ast::CaseWhen],
        otherwise: Option<&ast::Expr>,
        whole: &ast::Expr,
    ) -> Result<Expr> {
        let lists =
            branches.iter().map(|branch| as_call(&branch.condition, ANY_OF)).collect::<Result<Vec<_>>>()?;
        let operand = operand
            .map(|operand| self.repeated(operand, lists.iter().flatten().flatten().count()))
            .transpose()?;
        let mut bound = Vec::new();
        for (ast::CaseWhen { condition, result }, values) in branches.iter().zip(lists) {
            let condition = match operand.as_ref().zip(values) {
                Some((operand, values)) => self.equals_any(operand, values, condition)?,
                None => self.condition(condition)?,
            };
            bound.push((condition, self.bind(result)?));
        }
        let otherwise = otherwise.map_or(Ok(Expr::null()), |otherwise| self.bind(otherwise))?;
        Expr::case(bound, otherwise).at_expr(whole)
    }

    /// Binds an operand that will be used `times` times.
    pub fn repeated(&mut self, operand: &ast::Expr, times: usize) -> Result<Expr> {
        match self.bind(operand)? {
            bound if bound.parts().count() * times <= MAX_PARTS => Ok(bound),
            _ => wrong(start_of(operand), "the expression is too large; compute part of it in a subquery"),
        }
    }

    fn between(
        &mut self,
        operand: &ast::Expr,
        low: &ast::Expr,
        high: &ast::Expr,
        whole: &ast::Expr,
    ) -> Result<Expr> {
        let symmetric = as_call(low, SYMMETRIC)?.and_then(|bounds| bounds.first().copied());
        let operand = self.repeated(operand, 4)?;
        let low = self.repeated(symmetric.unwrap_or(low), 2)?;
        let high = self.repeated(high, 2)?;
        let within = |low: &Expr, high: &Expr| -> Checked {
            let from_low = Comparison::AtLeast.of(operand.clone(), low.clone())?;
            let to_high = Comparison::AtMost.of(operand.clone(), high.clone())?;
            Ok(Logic::And.of(vec![from_low, to_high])?)
        };
        let upward = within(&low, &high).at_expr(whole)?;
        if symmetric.is_none() {
            return Ok(upward);
        }
        let downward = within(&high, &low).at_expr(whole)?;
        Logic::Or.of(vec![upward, downward]).at_expr(whole)
    }

    /// As in Flink, a list's text is read as a number for a number, and its decimals as floats for a FLOAT.
    fn equals_any<'e>(
        &mut self,
        operand: &Expr,
        values: impl IntoIterator<Item = &'e ast::Expr>,
        whole: &ast::Expr,
    ) -> Result<Expr> {
        let equals = |value: Expr| -> Checked {
            let adapts = match value.kind {
                Type::String => operand.kind.is_numeric(),
                Type::Decimal(..) => operand.kind == Type::Float,
                _ => false,
            };
            let value = if adapts { value.coerce(&operand.kind)? } else { value };
            Ok(Comparison::Equal.of(operand.clone(), value)?)
        };
        let tests = values.into_iter().map(|value| equals(self.bind(value)?).at_expr(value));
        Logic::Or.of(tests.collect::<Result<_>>()?).at_expr(whole)
    }
}

/// `IS NOT TRUE` or `IS NOT FALSE`.
fn is_not(operand: Expr, truth: bool) -> Checked {
    Ok(Comparison::Distinct.of(operand.into_condition()?, Expr::literal(truth, Type::Boolean))?)
}
