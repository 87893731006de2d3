//! Lifts the conditions that read an outer query out of a subquery, so that the two can be joined.
//!
//! An aggregate or a `LIMIT` on the way gets the inner sides of those conditions as more keys.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use isobar_relational::{AggregateFunction, Expr, JoinKind, Ties};
use isobar_types::{SortKey, Type};

use super::correlation::{OUTER, is_correlated, outer_references};
use crate::error::{BindError, Result, invalid, not_supported};
use crate::plan::{Column, JoinKey, Operation, Plan, Rank, position_in};

/// Prepares subqueries for a join with one outer query.
pub struct Decorrelator {
    pub outer: Rc<Plan>,
    /// Where the columns that the subquery was bound to are in `outer`, if they have moved.
    pub moved: BTreeMap<usize, usize>,
}

/// A subquery that no longer reads the outer query, and the conditions that did.
pub struct Lifted {
    /// The subquery's columns, and then any others that the conditions read.
    pub plan: Rc<Plan>,
    pub conditions: Vec<Expr>,
}

impl Lifted {
    /// `more` conditions are over the columns of both.
    pub fn join_to(&self, outer: &Rc<Plan>, kind: JoinKind, mut more: Vec<Expr>) -> Rc<Plan> {
        let position = |at: usize| at.checked_sub(OUTER).unwrap_or(at + outer.columns.len());
        more.extend(self.conditions.iter().map(|condition| condition.with_columns(&position)));
        Plan::join([outer.clone(), self.plan.clone()], kind, more, None)
    }
}

/// An aggregate with no `GROUP BY`. As a subquery it has a row even with no input, when its bolt emits none.
pub struct GlobalAggregate {
    pub aggregate: Rc<Plan>,
    pub outputs: Vec<Expr>,
    pub having: Vec<Expr>,
}

impl GlobalAggregate {
    /// The plan as one, if nothing but projections and uncorrelated filters lie over such an aggregate.
    pub fn of(plan: &Rc<Plan>) -> Option<Self> {
        match &plan.operation {
            Operation::Aggregate { keys: 0, window: None, .. } => {
                let outputs = plan.all_columns().collect();
                Some(Self { aggregate: plan.clone(), outputs, having: Vec::new() })
            }
            Operation::Project(exprs) => {
                let inner = Self::of(&plan.inputs[0])?;
                Some(Self {
                    outputs: exprs.iter().map(|expr| expr.substitute(&inner.outputs)).collect(),
                    ..inner
                })
            }
            Operation::Filter(condition) if !is_correlated(condition) => {
                let mut inner = Self::of(&plan.inputs[0])?;
                inner.having.push(condition.substitute(&inner.outputs));
                Some(inner)
            }
            _ => None,
        }
    }
}

impl Decorrelator {
    /// Gives each outer row the aggregates. The expressions that come back are over that result.
    pub fn attach(&self, global: &GlobalAggregate) -> Result<(Rc<Plan>, GlobalAggregate), BindError> {
        let GlobalAggregate { aggregate, outputs, having } = global;
        let Operation::Aggregate { aggregates, .. } = &aggregate.operation else {
            unreachable!("invariant: it aggregates")
        };
        let lifted = match outer_references(aggregate).next() {
            Some(_) => self.lift_through_keys(aggregate)?,
            None => self.lift(aggregate)?,
        };
        let joined = lifted.join_to(&self.outer, JoinKind::Left, Vec::new());
        let result = |at: usize| match joined.column(self.outer.columns.len() + at) {
            count if aggregates[at].function == AggregateFunction::Count => {
                Expr::coalesce(vec![count, Expr::literal(0, Type::BigInt)])
            }
            other => Ok(other),
        };
        let results: Vec<_> = (0..aggregates.len()).map(result).collect::<Result<_, _>>()?;
        let [outputs, having] =
            [outputs, having].map(|all| all.iter().map(|expr| expr.substitute(&results)).collect());
        Ok((joined, GlobalAggregate { aggregate: aggregate.clone(), outputs, having }))
    }

    /// Takes the correlated conditions out of the plan.
    pub fn lift(&self, plan: &Rc<Plan>) -> Result<Lifted, BindError> {
        if outer_references(plan).next().is_none() {
            return Ok(Lifted { plan: plan.clone(), conditions: Vec::new() });
        }
        match &plan.operation {
            Operation::Filter(condition) => {
                let Lifted { plan, mut conditions } = self.lift(&plan.inputs[0])?;
                let mut own = condition.clone().conjuncts();
                let position = |at: usize| {
                    at.checked_sub(OUTER).and_then(|at| self.moved.get(&at)).map_or(at, |to| OUTER + to)
                };
                conditions.extend(
                    own.extract_if(.., |condition| is_correlated(condition))
                        .map(|condition| condition.with_columns(&position)),
                );
                Ok(Lifted { plan: plan.filter_here(own), conditions })
            }
            Operation::Project(exprs) => {
                let Lifted { plan, conditions } = self.lift(&plan.inputs[0])?;
                let mut exprs = exprs.clone();
                let read = conditions.iter().flat_map(Expr::columns).filter(|at| *at < OUTER);
                let moved: BTreeMap<_, _> =
                    read.map(|at| (at, position_in(&mut exprs, &plan.column(at)))).collect();
                let conditions = conditions
                    .iter()
                    .map(|condition| condition.with_columns(&|at| *moved.get(&at).unwrap_or(&at)))
                    .collect();
                Ok(Lifted { plan: plan.compute(exprs), conditions })
            }
            Operation::Aggregate { keys: 1.., window: None, .. }
            | Operation::Rank(Rank { window_end: None, .. }) => self.lift_through_keys(plan),
            _ => invalid(not_supported(
                "an outer query's column under a subquery's join, union, window or inner aggregate",
            )),
        }
    }

    fn lift_through_keys(&self, plan: &Rc<Plan>) -> Result<Lifted, BindError> {
        let (input, keys) = self.as_keys(self.lift(&plan.inputs[0])?);
        let added = keys.len();
        let own = (0..plan.inputs[0].columns.len()).map(|at| input.column(at));
        let input = input.compute(keys.iter().map(|key| key.sides[0].clone()).chain(own));
        let operation = match plan.operation.clone() {
            Operation::Aggregate { keys, aggregates, window } => {
                let aggregates =
                    aggregates.iter().map(|aggregate| aggregate.with_columns(&mut |at| at + added)).collect();
                Operation::Aggregate { keys: keys + added, aggregates, window }
            }
            Operation::Rank(rank) => Operation::Rank(Rank {
                partition: (0..added).chain(rank.partition.iter().map(|at| at + added)).collect(),
                order: rank.order.iter().map(|key| SortKey { column: key.column + added, ..*key }).collect(),
                ties: if input.updating { Ties::ByValue } else { rank.ties },
                ..rank
            }),
            _ => unreachable!("invariant: it has keys"),
        };
        let columns: Vec<Column> =
            input.columns[..added].iter().chain(&plan.columns).map(|column| column.delayed(false)).collect();
        let keyed = Plan::new(operation, vec![input], columns);
        let lifted = keyed.select_columns((added..keyed.columns.len()).chain(0..added));
        let condition = |(at, JoinKey { sides: [_, outer], strict })| {
            JoinKey { sides: [lifted.column(plan.columns.len() + at), outer], strict }.condition(OUTER)
        };
        Ok(Lifted { conditions: keys.into_iter().enumerate().map(condition).collect(), plan: lifted })
    }

    /// Makes the conditions equalities. Any other kind is first tested against each value of the outer
    /// columns.
    fn as_keys(&self, Lifted { plan, conditions }: Lifted) -> (Rc<Plan>, Vec<JoinKey>) {
        if let Some(keys) = conditions.iter().map(|condition| JoinKey::of(condition, OUTER)).collect() {
            return (plan, keys);
        }
        let read: BTreeSet<_> =
            conditions.iter().flat_map(Expr::columns).filter_map(|at| at.checked_sub(OUTER)).collect();
        let values = self.outer.select_columns(read.iter().copied()).deduplicate();
        let width = plan.columns.len();
        let position = |at: usize| at.checked_sub(OUTER).map_or(at, |at| width + read.range(..at).count());
        let conditions = conditions.iter().map(|condition| condition.with_columns(&position)).collect();
        let joined = Plan::join([plan, values], JoinKind::Inner, conditions, None);
        let key = |(nth, at): (usize, &usize)| JoinKey {
            sides: [joined.column(width + nth), self.outer.column(*at)],
            strict: false,
        };
        let keys = read.iter().enumerate().map(key).collect();
        (joined, keys)
    }
}
