//! Finds what every use of a table asks of its columns, which its source can then skip rows by.
//!
//! A condition is followed down only through operators without state, so no state means anything else for it.

use std::collections::HashMap;
use std::ops::Bound::{Excluded, Included, Unbounded};
use std::rc::Rc;

use isobar_dataflow::{ColumnFilter, ValueRange};
use isobar_relational::{Comparison, Expr, Logic, Node};
use isobar_types::{Layout, Type};

use crate::plan::{Operation, Plan, Query, Table};

/// The filters of each table that is read, by its address.
#[derive(Default)]
pub struct SourceFilters(HashMap<*const Table, Vec<ColumnFilter>>);

/// The values that one of a plan's columns must have.
#[derive(Clone)]
struct Demand {
    column: usize,
    ranges: Vec<ValueRange>,
}

impl SourceFilters {
    pub fn find(queries: &[Query]) -> Self {
        let mut filters = Self::default();
        for query in queries {
            filters.visit(&query.plan, Vec::new(), query.uses_time());
        }
        filters
    }

    pub fn of(&self, table: &Rc<Table>) -> Vec<ColumnFilter> {
        self.0.get(&Rc::as_ptr(table)).cloned().unwrap_or_default()
    }

    fn visit(&mut self, plan: &Plan, mut demands: Vec<Demand>, uses_time: bool) {
        match &plan.operation {
            // A row that is of no other use still moves the watermark.
            Operation::Scan(table) if uses_time && table.watermark.is_some() => self.note(table, Vec::new()),
            Operation::Scan(table) => self.note(table, demands.clone()),
            Operation::Filter(condition) => {
                demands.extend(condition.clone().conjuncts().iter().filter_map(Demand::of))
            }
            Operation::Project(exprs) => {
                let moved =
                    |demand: Demand| Some(Demand { column: column_in(&exprs[demand.column])?, ..demand });
                demands = demands.into_iter().filter_map(moved).collect();
            }
            Operation::Union => {}
            Operation::Unnest(_) => demands.retain(|demand| demand.column < plan.inputs[0].columns.len()),
            _ => demands.clear(),
        }
        for input in &plan.inputs {
            self.visit(input, demands.clone(), uses_time);
        }
    }

    /// A table's filter on a column is that of its one use, or else lets through what any use asks for.
    fn note(&mut self, table: &Rc<Table>, demands: Vec<Demand>) {
        let as_filter = |Demand { column, ranges }| {
            let column = table.stored[table.columns[column].expr.as_column()?].clone();
            (!table.metadata.contains_key(&column.name)).then_some(ColumnFilter { column, ranges })
        };
        let own = Vec::from_iter(demands.into_iter().filter_map(as_filter));
        let widen = |earlier: &mut Vec<ColumnFilter>| {
            earlier.retain_mut(|filter| {
                let on_its_column = own.iter().find(|own| own.column == filter.column);
                own.contains(filter)
                    || on_its_column.map(|own| filter.ranges.extend(own.ranges.clone())).is_some()
            });
        };
        self.0.entry(Rc::as_ptr(table)).and_modify(widen).or_insert_with(|| own.clone());
    }
}

impl Demand {
    /// That of a comparison of a column with a constant, or of several of one column with `OR` between.
    fn of(condition: &Expr) -> Option<Self> {
        let (comparison, left, right) = match (&condition.node, &condition.arguments[..]) {
            (Node::Logic(Logic::Or), [first, others @ ..]) => {
                return others.iter().try_fold(Self::of(first)?, |mut all, other| {
                    all.ranges.extend(Self::of(other).filter(|other| other.column == all.column)?.ranges);
                    Some(all)
                });
            }
            (Node::Comparison(comparison), [left, right]) if left.as_literal().is_some() => {
                (comparison.mirrored(), right, left)
            }
            (Node::Comparison(comparison), [left, right]) => (*comparison, left, right),
            _ => return None,
        };
        // Statistics say nothing of NaN.
        let is_ordered = matches!(left.kind.layout(), Layout::Integer | Layout::Decimal | Layout::Text);
        let value = right.as_literal().filter(|value| is_ordered && !value.is_null())?;
        let at = || Included(value.clone());
        let beside = || Excluded(value.clone());
        let ranges = match comparison {
            Comparison::Equal => vec![(at(), at())],
            Comparison::NotEqual => vec![(Unbounded, beside()), (beside(), Unbounded)],
            Comparison::Less => vec![(Unbounded, beside())],
            Comparison::AtMost => vec![(Unbounded, at())],
            Comparison::Greater => vec![(beside(), Unbounded)],
            Comparison::AtLeast => vec![(at(), Unbounded)],
            Comparison::Distinct => return None,
        };
        Some(Self { column: column_in(left)?, ranges })
    }
}

/// The column whose very bits the expression gives, wherever it gives a value.
fn column_in(expr: &Expr) -> Option<usize> {
    match (&expr.node, &expr.kind, &expr.arguments[..]) {
        (Node::Cast { .. }, Type::Decimal(_, scale), [inner]) if matches!(inner.kind, Type::Decimal(_, own) if own == *scale) => {
            inner.as_column()
        }
        _ => expr.as_column(),
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::{assert_cases, topology};

    #[test]
    fn a_source_is_told_only_what_every_use_of_it_asks() {
        let window =
            "FROM TUMBLE(TABLE v, DESCRIPTOR(ts), INTERVAL '1' HOUR) GROUP BY window_start, window_end";
        let cases = [
            ("SELECT id FROM u WHERE 3 < id AND price IN (1.50, 2.00)", "read by id, price"),
            ("SELECT n FROM (SELECT id AS n, id + 1 AS m FROM u) WHERE n = 1 AND m = 2", "read by id"),
            ("SELECT id FROM u WHERE id = 1 OR price = 2", "read"),
            ("SELECT id FROM u WHERE id IS DISTINCT FROM 1", "read"),
            (
                "SELECT id FROM u WHERE id = 1 AND price = 2 UNION ALL SELECT id FROM u WHERE id = 2",
                "read by id",
            ),
            ("SELECT id FROM u WHERE id = 1 UNION ALL SELECT id FROM u", "read"),
            ("SELECT id FROM u GROUP BY id HAVING id = 1", "read"),
            ("SELECT id FROM rates WHERE id = 1", "read"),
            (&format!("CREATE VIEW v AS SELECT * FROM u WHERE id = 1; SELECT COUNT(*) {window}"), "read"),
        ];
        assert_cases(&cases, |statements| Ok(topology(statements)?.components[0].description[0].clone()));
    }
}
