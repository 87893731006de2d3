//! Moves a filter to where it changes the operator: into a join's condition, or onto a `ROW_NUMBER()`,
//! which then need keep only the first rows.

use std::ops::RangeInclusive;
use std::rc::Rc;

use isobar_relational::{Analytic, Comparison, Expr, JoinKind, Node, Sequence};
use isobar_types::Type;

use super::join::{side_of, within_side};
use super::{AsOf, Join, Operation, Over, Plan};

/// A condition that would grow past this, with the columns that it reads written out, stays where it is.
const MAX_PARTS: usize = 10_000;

impl Plan {
    /// The rows that meet the condition, each part of which is tested as early as helps.
    pub fn filter(self: &Rc<Self>, condition: Expr) -> Rc<Self> {
        self.filter_all(condition.conjuncts())
    }

    /// The same for conditions that must all hold.
    pub fn filter_all(self: &Rc<Self>, mut conditions: Vec<Expr>) -> Rc<Self> {
        if conditions.is_empty() || !self.may_absorb() {
            return self.filter_here(conditions);
        }
        let input = &self.inputs[0];
        let absorbed = match &self.operation {
            Operation::Project(exprs) => {
                let size =
                    |condition: &Expr| condition.columns().map(|at| exprs[at].parts().count()).sum::<usize>();
                let moved = conditions.extract_if(.., |condition| {
                    size(condition) <= MAX_PARTS && !condition.substitute(exprs).is_volatile()
                });
                let input = input.filter_all(moved.map(|condition| condition.substitute(exprs)).collect());
                input.project(
                    self.columns.iter().map(|column| column.name.clone()).zip(exprs.clone()).collect(),
                )
            }
            Operation::Unnest(_) => {
                let width = input.columns.len();
                let input = input.filter_all(
                    conditions.extract_if(.., |condition| side_of(condition, width) == Some(0)).collect(),
                );
                let columns = [&input.columns, &self.columns[width..]].concat();
                Self::new(self.operation.clone(), vec![input], columns)
            }
            Operation::Join(join) => self.absorb_in_join(join, &mut conditions),
            Operation::Over(over) => {
                self.absorb_in_rank(over, &mut conditions).unwrap_or_else(|| self.clone())
            }
            _ => self.clone(),
        };
        absorbed.filter_here(conditions)
    }

    /// Tests the conditions on top of this operator, and moves none of them.
    pub fn filter_here(self: &Rc<Self>, conditions: Vec<Expr>) -> Rc<Self> {
        let filter = |all| Self::new(Operation::Filter(all), vec![self.clone()], self.columns.clone());
        Expr::all(conditions).map_or_else(|| self.clone(), filter)
    }

    /// Whether a filter could reach a join or a `ROW_NUMBER()` from here.
    fn may_absorb(&self) -> bool {
        match &self.operation {
            Operation::Project(_) | Operation::Unnest(_) => self.inputs[0].may_absorb(),
            Operation::Over(over) => over.functions == [Analytic::RowNumber],
            operation => matches!(operation, Operation::Join(_)),
        }
    }

    /// Takes from `conditions` those that the join or its sides can test.
    fn absorb_in_join(&self, join: &Join, conditions: &mut Vec<Expr>) -> Rc<Self> {
        let width = self.inputs[0].columns.len();
        let by_version = matches!(join.as_of, Some(AsOf::EventTime(_)));
        if join.kind == JoinKind::Left
            && join.retracts()
            && conditions.iter().any(|condition| is_null_without(condition, width))
        {
            let inner = Join { kind: JoinKind::Inner, ..join.clone() };
            return self.absorb_in_join(&inner, conditions);
        }
        // An old version that passes a test must not outlast a new one that fails it.
        let may_filter = |side: usize| !join.kind.preserves(1 - side) && (side == 0 || !by_version);
        let sides = [0, 1].map(|side| {
            let own = conditions
                .extract_if(.., |condition| may_filter(side) && side_of(condition, width) == Some(side));
            self.inputs[side].filter_all(own.map(|condition| within_side(&condition, width)).collect())
        });
        let mut all = join.conditions.clone();
        if join.kind == JoinKind::Inner && !by_version {
            all.extend(conditions.extract_if(.., |condition| !condition.is_volatile()));
        }
        if join.kind == JoinKind::Mark
            && conditions.extract_if(.., |condition| condition.as_column() == Some(width)).count() > 0
        {
            return Self::join(sides, JoinKind::Semi, all, join.as_of)
                .with_exprs(&[Expr::literal(true, Type::Boolean)])
                .0;
        }
        Self::join(sides, join.kind, all, join.as_of)
    }

    /// Takes from `conditions` those that bound the row's number, if they do from above.
    fn absorb_in_rank(&self, over: &Over, conditions: &mut Vec<Expr>) -> Option<Rc<Self>> {
        let input = &self.inputs[0];
        let place = self.columns.len() - 1;
        let bounds = || conditions.iter().filter_map(|condition| allowed_range(condition, place));
        let first = bounds().map(|range| *range.start()).max()?.max(1);
        let last = bounds().map(|range| *range.end()).min()?;
        // The earliest row of a key is final once the watermark has passed it, which OVER waits for.
        let waits = last == 1
            && matches!(over.sequence, Sequence::EventTime(_))
            && input.window_among(&over.partition).is_none();
        if waits || last == i64::MAX || last < first {
            return None;
        }
        conditions.retain(|condition| allowed_range(condition, place).is_none());
        Some(input.rank(over.partition.clone(), over.order.clone(), first as usize - 1, last as usize))
    }
}

/// Whether the expression is sure to be NULL when the columns from `first` on are.
fn is_null_without(expr: &Expr, first: usize) -> bool {
    match &expr.node {
        Node::Column(at) => *at >= first,
        Node::Comparison(Comparison::Distinct) => false,
        Node::Comparison(_) | Node::Arithmetic(_) | Node::Cast { .. } => {
            expr.arguments.iter().any(|argument| is_null_without(argument, first))
        }
        _ => false,
    }
}

/// The values that a condition allows in a column, if it compares that with a whole number.
fn allowed_range(condition: &Expr, column: usize) -> Option<RangeInclusive<i64>> {
    let (comparison, bound) = match (&condition.node, &condition.arguments[..]) {
        (Node::Comparison(comparison), [left, right]) if left.as_column() == Some(column) => {
            (*comparison, right)
        }
        (Node::Comparison(comparison), [left, right]) if right.as_column() == Some(column) => {
            (comparison.mirrored(), left)
        }
        _ => return None,
    };
    let bound = bound.as_literal()?.integer()?;
    Some(match comparison {
        Comparison::Equal => bound..=bound,
        Comparison::Less => 1..=bound.saturating_sub(1),
        Comparison::AtMost => 1..=bound,
        Comparison::Greater => bound.saturating_add(1)..=i64::MAX,
        Comparison::AtLeast => bound..=i64::MAX,
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use crate::testing::assert_plans;

    #[test]
    fn a_filter_moves_only_where_the_result_stays_the_same() {
        assert_plans(&[
            ("SELECT name FROM t, u WHERE t.id = u.id AND price > 1", "InnerJoin(t, Filter(u))"),
            ("SELECT name FROM t LEFT JOIN u ON t.id = u.id WHERE price > 1", "InnerJoin(t, Filter(u))"),
            ("SELECT name FROM t LEFT JOIN u ON t.id = u.id WHERE price IS NULL", "Filter(LeftJoin(t, u))"),
            ("SELECT name FROM t LEFT JOIN u ON t.id = u.id AND name = 'a'", "LeftJoin(t, u)"),
            ("SELECT name FROM t, u WHERE t.id > RAND()", "Filter(InnerJoin(t, u))"),
            ("SELECT id FROM t QUALIFY ROW_NUMBER() OVER (ORDER BY name) <= 3", "Rank(t)"),
            ("SELECT id FROM t QUALIFY ROW_NUMBER() OVER (ORDER BY name) > 3", "Filter(Over(t))"),
        ]);
    }
}
