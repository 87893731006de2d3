//! Subqueries in expressions and after `LATERAL`, as joins.

use std::rc::Rc;

use isobar_relational::{Aggregate, AggregateFunction, Comparison, Expr, JoinKind, Logic};
use isobar_types::Type;
use sqlparser::ast::{self, Spanned};

use super::Catalog;
use super::decorrelate::{Decorrelator, Lifted, OneRow};
use super::expression::{Binder, Checked, Reach};
use super::pending::Pending;
use super::scope::Scope;
use crate::Position;
use crate::error::{At, Result, unsupported, wrong};
use crate::plan::{Column, Operation, Plan};

/// In a subquery, the columns of the query round it are numbered from here.
pub const OUTER: usize = 1 << 24;

pub fn is_correlated(expr: &Expr) -> bool {
    expr.columns().any(|at| at >= OUTER)
}

/// The outer columns that a plan reads.
pub fn references(plan: &Plan) -> impl Iterator<Item = usize> {
    let conditions = plan
        .parts()
        .filter_map(|it| if let Operation::Filter(test) = &it.operation { Some(test) } else { None });
    conditions.flat_map(Expr::columns).filter_map(|at| at.checked_sub(OUTER))
}

#[derive(Clone, Copy)]
pub enum Asked {
    Value,
    Exists,
    /// Whether the comparison holds for some row, or with `false`, fails for some.
    Any(Comparison, bool),
}

/// Its placeholder's arguments are the operands of its comparison, and then its references.
#[derive(Clone)]
pub struct Subquery {
    asked: Asked,
    plan: Rc<Plan>,
    references: Vec<usize>,
    at: Position,
}

impl Catalog<'_> {
    /// A query that can read the columns of `outer`.
    pub fn inner_query(&self, query: &ast::Query, outer: &Scope) -> Result<Rc<Plan>> {
        let mut inner = self.clone();
        inner.outer.push(outer.clone().into());
        inner.query(query)
    }
}

impl Binder<'_> {
    pub fn subquery(
        &mut self,
        asked: Asked,
        operand: Option<&ast::Expr>,
        query: &ast::Query,
    ) -> Result<Expr> {
        let at = super::query::start_of(&query.body);
        if self.reach == Reach::Row {
            return unsupported(at, &format!("a subquery in {}", self.clause));
        }
        let plan = self.catalog.inner_query(query, self.scope)?;
        let mut arguments = match operand {
            Some(ast::Expr::Tuple(operands)) => self.bind_all(operands)?,
            operand => self.bind_all(operand)?,
        };
        if let Some(operand) = operand.filter(|_| arguments.iter().any(is_correlated)) {
            return unsupported(operand.span(), "comparing an outer query's column with a subquery");
        }
        let (given, wanted) = (plan.columns.len(), arguments.len().max(1));
        let kind = match asked {
            Asked::Exists => Type::Boolean,
            _ if given != wanted => {
                return wrong(at, format!("this subquery gives {given} columns, and must give {wanted}"));
            }
            Asked::Value => plan.columns[0].kind.clone(),
            Asked::Any(..) => Type::Boolean,
        };
        let references = Vec::from_iter(references(&plan));
        arguments.extend(references.iter().map(|at| self.scope.column(*at)));
        Ok(self.catalog.placeholder(
            Pending::Subquery(Subquery { asked, plan, references, at }),
            kind,
            arguments,
        ))
    }
}

impl Subquery {
    /// Joins it to the plan, and gives its value there. `only_truth` says that NULL would count as FALSE.
    pub fn add_to(&self, plan: &mut Rc<Plan>, arguments: &[Expr], only_truth: bool) -> Result<Expr> {
        let (operands, read) = arguments.split_at(arguments.len() - self.references.len());
        let (outer, positions) = plan.with(read);
        let moved = self.references.iter().copied().zip(positions).collect();
        let (joined, value) = self.join(&Decorrelator { outer, moved }, operands, only_truth).at(self.at)?;
        *plan = joined;
        Ok(value)
    }

    fn join(
        &self,
        outer: &Decorrelator,
        operands: &[Expr],
        only_truth: bool,
    ) -> Result<(Rc<Plan>, Expr), String> {
        let truth = |value| Expr::literal(value, Type::Boolean);
        let one_row = match (OneRow::of(&self.plan), self.asked) {
            (None, Asked::Value) => Some(only_value(&self.plan)?),
            (one_row, _) => one_row,
        };
        if let Some(one_row) = one_row {
            let (joined, OneRow { mut outputs, having, .. }) = outer.attach(&one_row)?;
            let (value, otherwise) = match self.asked {
                Asked::Value => (outputs.remove(0), Expr::null()),
                Asked::Exists => (truth(true), truth(false)),
                Asked::Any(..) => (Logic::And.of(self.tests(operands, outputs)?)?, truth(false)),
            };
            return Ok((joined, when(Expr::all(having), value, otherwise)?));
        }
        let lifted = outer.lift(&self.plan)?;
        let after =
            |left: &Plan, right: &Plan, at| right.column(at).with_columns(&|at| at + left.columns.len());
        let values = |left: &Plan| (0..operands.len()).map(|at| after(left, &lifted.plan, at)).collect();
        let mark = |plan: &Plan| plan.column(plan.columns.len() - 1);
        let found = lifted.join_to(&outer.outer, JoinKind::Mark, self.tests(operands, values(&outer.outer))?);
        if only_truth || operands.is_empty() {
            return Ok((found.clone(), mark(&found)));
        }
        // With no match the answer is unknown if some row might match, for all that its NULLs tell.
        let might_match = if let [operand] = operands {
            // This way the join keeps at most two of the subquery's rows for each key.
            let (plan, is_null) = lifted.plan.with(&[lifted.plan.column(0).test_null()]);
            let either = Logic::Or.of(vec![operand.clone().test_null(), after(&found, &plan, is_null[0])])?;
            Lifted { plan, ..lifted }.join_to(&found, JoinKind::Mark, vec![either])
        } else {
            let unknown = Logic::And.of(self.tests(operands, values(&found))?)?.test_null();
            lifted.join_to(&found, JoinKind::Mark, vec![unknown])
        };
        let value =
            Expr::case(vec![(mark(&found), truth(true)), (mark(&might_match), Expr::null())], truth(false))?;
        Ok((might_match, value))
    }

    fn tests(&self, operands: &[Expr], values: Vec<Expr>) -> Result<Vec<Expr>, String> {
        let Asked::Any(comparison, holds) = self.asked else { return Ok(Vec::new()) };
        let tests = operands.iter().zip(values).map(|(operand, value)| comparison.of(operand.clone(), value));
        let tests = tests.collect::<Result<_, _>>()?;
        match (comparison, holds, operands.len()) {
            (Comparison::Equal, true, _) | (_, true, 1) => Ok(tests),
            (_, false, 1) => Ok(vec![Logic::And.of(tests)?.negated()?]),
            _ => Err("several values can be compared with a subquery only by IN".into()),
        }
    }
}

pub fn when(condition: Option<Expr>, value: Expr, otherwise: Expr) -> Checked {
    match condition {
        Some(condition) => Expr::case(vec![(condition, value)], otherwise),
        None => Ok(value),
    }
}

/// The value in a plan's one row. It is NULL with none, and fails with several.
fn only_value(plan: &Rc<Plan>) -> Result<OneRow, String> {
    let Column { name, kind, .. } = &plan.columns[0];
    let aggregate =
        |function, argument, result| Aggregate { function, argument, filter: None, distinct: false, result };
    let aggregates = vec![
        aggregate(AggregateFunction::Max, Some((0, kind.clone())), kind.clone()),
        aggregate(AggregateFunction::Count, None, Type::BigInt),
    ];
    let columns =
        vec![Column::plain(format!("MAX({name})"), kind.clone()), Column::plain("COUNT(*)", Type::BigInt)];
    let aggregate =
        Plan::new(Operation::Aggregate { keys: 0, aggregates, window: None }, vec![plan.clone()], columns);
    let value = Expr::call("$SINGLE", vec![aggregate.column(0), aggregate.column(1)])?;

    Ok(OneRow { aggregate, outputs: vec![value], having: Vec::new() })
}

#[cfg(test)]
mod tests {
    use crate::testing::{assert_plans, assert_refused};

    #[test]
    fn subqueries_become_joins() {
        assert_plans(&[
            ("SELECT id FROM t WHERE id IN (SELECT id FROM u)", "SemiJoin(t, u)"),
            (
                "SELECT id FROM t WHERE NOT EXISTS (SELECT 1 FROM u WHERE u.id = t.id)",
                "Filter(MarkJoin(t, u))",
            ),
            ("SELECT id NOT IN (SELECT id FROM u) FROM t", "MarkJoin(MarkJoin(t, u), u)"),
            ("SELECT (SELECT price FROM u WHERE u.id = t.id) FROM t", "LeftJoin(t, Aggregate(u))"),
            (
                "SELECT (SELECT COUNT(*) FROM u WHERE u.id < t.id) FROM t",
                "LeftJoin(t, Aggregate(InnerJoin(u, Rank(t))))",
            ),
        ]);
    }

    #[test]
    fn wrong_subqueries() {
        assert_refused(&[
            ("SELECT id FROM t WHERE id IN (^SELECT id, name FROM t)", "gives 2 columns, and must give 1"),
            ("SELECT * FROM t JOIN u ON t.id = (^SELECT 1)", "a subquery in a join's ON is not supported"),
            ("SELECT (SELECT ^t.id FROM u) FROM t", "outside the subquery's WHERE is not supported"),
        ]);
    }
}
