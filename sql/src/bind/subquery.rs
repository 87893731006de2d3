//! Subqueries in expressions and after `LATERAL`, as joins.

use std::rc::Rc;

use isobar_relational::{Aggregate, AggregateFunction, Comparison, Expr, JoinKind, Logic};
use isobar_types::Type;
use sqlparser::ast::{self, Spanned};

use super::Catalog;
use super::conditional::case_when;
use super::correlation::{is_correlated, outer_references};
use super::decorrelate::{Decorrelator, GlobalAggregate, Lifted};
use super::expression::{Binder, Visibility};
use super::pending::Pending;
use super::scope::Scope;
use super::syntax::start_of_query;
use crate::Position;
use crate::error::{At, BindError, Result, invalid, unsupported, wrong};
use crate::plan::{Column, Operation, Plan};

/// What an expression asks of its subquery.
#[derive(Clone, Copy)]
pub enum SubqueryKind {
    Value,
    Exists,
    /// Whether the comparison holds for some row, or if not `holds`, fails for some.
    Any {
        comparison: Comparison,
        holds: bool,
    },
}

impl SubqueryKind {
    /// `IN`, which is `= ANY`.
    pub const IN: Self = Self::Any { comparison: Comparison::Equal, holds: true };
}

/// A subquery that waits for its join. Its placeholder's arguments are the operands of its comparison, and
/// then its references.
#[derive(Clone)]
pub struct Subquery {
    question: SubqueryKind,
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
    /// Binds it to a placeholder. `operand` is what `IN`, `ANY` or `ALL` compares with its rows.
    pub fn subquery(
        &mut self,
        question: SubqueryKind,
        operand: Option<&ast::Expr>,
        query: &ast::Query,
    ) -> Result<Expr> {
        let at = start_of_query(&query.body);
        if self.visibility == Visibility::Row {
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
        let given = plan.columns.len();
        let wanted = arguments.len().max(1);
        let kind = match question {
            SubqueryKind::Exists => Type::Boolean,
            _ if given != wanted => {
                return wrong(at, format!("this subquery gives {given} columns, and must give {wanted}"));
            }
            SubqueryKind::Value => plan.columns[0].kind.clone(),
            SubqueryKind::Any { .. } => Type::Boolean,
        };
        let references = Vec::from_iter(outer_references(&plan));
        arguments.extend(references.iter().map(|at| self.scope.column(*at)));
        Ok(self.catalog.placeholder(
            Pending::Subquery(Subquery { question, plan, references, at }),
            kind,
            arguments,
        ))
    }
}

impl Subquery {
    /// Joins it to the plan, and gives its value there. `only_truth` says that NULL would count as FALSE.
    pub fn add_to(&self, plan: &mut Rc<Plan>, arguments: &[Expr], only_truth: bool) -> Result<Expr> {
        let (operands, read) = arguments.split_at(arguments.len() - self.references.len());
        let (outer, positions) = plan.with_exprs(read);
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
    ) -> Result<(Rc<Plan>, Expr), BindError> {
        let truth = |value| Expr::literal(value, Type::Boolean);
        let global = match (GlobalAggregate::of(&self.plan), self.question) {
            (None, SubqueryKind::Value) => Some(only_value(&self.plan)?),
            (global, _) => global,
        };
        if let Some(global) = global {
            let (joined, GlobalAggregate { mut outputs, having, .. }) = outer.attach(&global)?;
            let (value, otherwise) = match self.question {
                SubqueryKind::Value => (outputs.remove(0), Expr::null()),
                SubqueryKind::Exists => (truth(true), truth(false)),
                SubqueryKind::Any { .. } => (Logic::And.of(self.tests(operands, outputs)?)?, truth(false)),
            };
            return Ok((joined, case_when(Expr::all(having), value, otherwise)?));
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
            let (plan, is_null) = lifted.plan.with_exprs(&[lifted.plan.column(0).is_null_test()]);
            let either =
                Logic::Or.of(vec![operand.clone().is_null_test(), after(&found, &plan, is_null[0])])?;
            Lifted { plan, ..lifted }.join_to(&found, JoinKind::Mark, vec![either])
        } else {
            let unknown = Logic::And.of(self.tests(operands, values(&found))?)?.is_null_test();
            lifted.join_to(&found, JoinKind::Mark, vec![unknown])
        };
        let value =
            Expr::case(vec![(mark(&found), truth(true)), (mark(&might_match), Expr::null())], truth(false))?;
        Ok((might_match, value))
    }

    fn tests(&self, operands: &[Expr], values: Vec<Expr>) -> Result<Vec<Expr>, BindError> {
        let SubqueryKind::Any { comparison, holds } = self.question else { return Ok(Vec::new()) };
        let tests = operands.iter().zip(values).map(|(operand, value)| comparison.of(operand.clone(), value));
        let tests = tests.collect::<Result<_, _>>()?;
        match (comparison, holds, operands.len()) {
            (Comparison::Equal, true, _) | (_, true, 1) => Ok(tests),
            (_, false, 1) => Ok(vec![Logic::And.of(tests)?.negated()?]),
            _ => invalid("several values can be compared with a subquery only by IN"),
        }
    }
}

/// The value in a plan's one row. It is NULL with none, and fails with several.
fn only_value(plan: &Rc<Plan>) -> Result<GlobalAggregate, BindError> {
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

    Ok(GlobalAggregate { aggregate, outputs: vec![value], having: Vec::new() })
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
