//! Joins tables in an order that gives each join a key, where the order that they are written in does not.
//!
//! `FROM a, b, c WHERE a.x = c.x AND b.y = c.y` would pair every row of `a` with every row of `b`.

use std::rc::Rc;

use isobar_relational::{Expr, JoinKind, JoinRetention};

use crate::plan::{Join, JoinKey, Operation, Plan};

/// The plan itself if it has nothing to reorder.
pub fn reorder(plan: &Rc<Plan>) -> Rc<Plan> {
    let mut tree = JoinTree::default();
    tree.add(plan);
    if tree.cross_joins > 0
        && let Some(better) = tree.in_keyed_order(plan)
    {
        return better;
    }
    let inputs = Vec::from_iter(plan.inputs.iter().map(reorder));
    if inputs.iter().zip(&plan.inputs).all(|(new, old)| Rc::ptr_eq(new, old)) {
        return plan.clone();
    }
    Plan::new(plan.operation.clone(), inputs, plan.columns.clone())
}

/// An inner join that keeps its rows for ever gives the same in any order.
fn as_regular(plan: &Plan) -> Option<&Join> {
    let Operation::Join(join) = &plan.operation else { return None };
    (join.kind == JoinKind::Inner && join.retention == JoinRetention::Forever && join.as_of.is_none())
        .then_some(join)
}

/// Some such joins, taken apart. Columns are numbered through all the tables.
#[derive(Default)]
struct JoinTree {
    /// Each with the number of its first column.
    tables: Vec<(usize, Rc<Plan>)>,
    width: usize,
    conditions: Vec<Expr>,
    /// How many of the joins have no key.
    cross_joins: usize,
}

impl JoinTree {
    fn add(&mut self, plan: &Rc<Plan>) {
        let first = self.width;
        let Some(join) = as_regular(plan) else {
            self.tables.push((first, plan.clone()));
            self.width += plan.columns.len();
            return;
        };
        for side in &plan.inputs {
            self.add(side);
        }
        self.conditions
            .extend(join.conditions.iter().map(|condition| condition.with_columns(&|at| first + at)));
        self.cross_joins += usize::from(join.keys.is_empty());
    }

    /// From the first table on, it always takes the first that has a key with those so far. `None` unless that leaves
    /// fewer joins without one.
    fn in_keyed_order(mut self, original: &Plan) -> Option<Rc<Plan>> {
        let (_, first) = self.tables.remove(0);
        // Where each column is in the joins so far.
        let mut places = Vec::from_iter((0..self.width).map(|at| (at < first.columns.len()).then_some(at)));
        let mut joined = reorder(&first);
        let mut cross_joins = 0;
        while !self.tables.is_empty() {
            let width = joined.columns.len();
            let places_with = |(first, table): &(usize, Rc<Plan>)| {
                let mut places = places.clone();
                for at in 0..table.columns.len() {
                    places[first + at] = Some(width + at);
                }
                places
            };
            let has_key = |table| {
                let places = places_with(table);
                let mut conditions =
                    self.conditions.iter().filter_map(|condition| placed(condition, &places));
                conditions.any(|condition| JoinKey::of(&condition, width).is_some())
            };
            let keyed = self.tables.iter().position(has_key);
            cross_joins += usize::from(keyed.is_none());
            let next = self.tables.remove(keyed.unwrap_or(0));
            places = places_with(&next);

            let mut conditions = Vec::new();
            self.conditions
                .retain(|condition| placed(condition, &places).map(|own| conditions.push(own)).is_none());
            joined = Plan::join([joined, reorder(&next.1)], JoinKind::Inner, conditions, None);
            // One that has become an interval join would drop late rows.
            as_regular(&joined)?;
        }
        let columns = places.into_iter().flatten().map(|at| joined.column(at)).collect();
        (cross_joins < self.cross_joins)
            .then(|| Plan::new(Operation::Project(columns), vec![joined.clone()], original.columns.clone()))
    }
}

/// The condition over the columns' new places, if all that it reads have one.
fn placed(condition: &Expr, places: &[Option<usize>]) -> Option<Expr> {
    condition
        .columns()
        .all(|at| places[at].is_some())
        .then(|| condition.with_columns(&|at| places[at].unwrap_or(at)))
}

#[cfg(test)]
mod tests {
    use crate::testing::{assert_cases, topology};

    #[test]
    fn no_join_goes_without_a_key_that_another_order_would_give_it() {
        let cases = [
            ("t, u, names n WHERE t.name = n.name AND u.id = n.id", "name = name; id = id"),
            ("t, u, names n WHERE t.id = u.id AND u.id = n.id", "id = id; id = id"),
            ("t, u, names n WHERE t.name = n.name", "TRUE; name = name"),
            (
                "t, names n, u WHERE t.id = u.id AND t.ts = u.ts AND u.id = n.id",
                "TRUE; id = id AND ts = ts AND id = id",
            ),
        ];
        assert_cases(&cases, |from| {
            let components = topology(&format!("SELECT price FROM {from}"))?.components;
            let joins =
                components.iter().filter_map(|join| join.description[0].strip_prefix("inner join on "));
            Ok(Vec::from_iter(joins).join("; "))
        });
    }
}
