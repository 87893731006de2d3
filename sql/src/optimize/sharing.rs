//! Finds the stateful parts that a script's plans have more than once, such as a view that is used twice.

use std::collections::HashMap;
use std::rc::Rc;

use isobar_relational::Expr;

use crate::plan::{Operation, Plan, Query};

/// The parts that are to be computed once.
#[derive(Default)]
pub struct Sharing {
    /// For each use of one, by its address, the first use.
    first_uses: HashMap<*const Plan, Rc<Plan>>,
}

impl Sharing {
    pub fn find(queries: &[Query]) -> Self {
        let mut sharing = Self::default();
        let mut seen = HashMap::new();
        for query in queries {
            sharing.visit(&query.plan, &mut seen);
        }
        sharing
    }

    pub fn is_empty(&self) -> bool {
        self.first_uses.is_empty()
    }

    /// The one plan that stands for all that are the same as this, if there are several.
    pub fn first_use(&self, plan: &Rc<Plan>) -> Option<Rc<Plan>> {
        self.first_uses.get(&Rc::as_ptr(plan)).cloned()
    }

    /// `seen` has the stateful parts so far, by their sizes. What is under a repeat is not used again by that.
    fn visit(&mut self, plan: &Rc<Plan>, seen: &mut HashMap<usize, Vec<Rc<Plan>>>) {
        use Operation::{Aggregate, Join, Over, Rank, Recognize};
        if matches!(plan.operation, Aggregate { .. } | Join(_) | Rank(_) | Over(_) | Recognize { .. }) {
            let of_its_size = seen.entry(plan.size).or_default();
            if let Some(first) = of_its_size.iter().find(|earlier| gives_the_same(earlier, plan)) {
                self.first_uses.extend([first, plan].map(|each| (Rc::as_ptr(each), first.clone())));
                return;
            }
            of_its_size.push(plan.clone());
        }
        for input in &plan.inputs {
            self.visit(input, seen);
        }
    }
}

/// Anything that goes by chance, by the clock or by asking a database may give another result each time.
fn gives_the_same(one: &Plan, other: &Plan) -> bool {
    use Operation::*;
    let are_same = |one: &[Expr], other: &[Expr]| one == other && !one.iter().any(Expr::is_volatile);
    let does_the_same = match (&one.operation, &other.operation) {
        (Scan(one), Scan(other)) => Rc::ptr_eq(one, other),
        (Project(one), Project(other)) => are_same(one, other),
        (Filter(one), Filter(other)) => one == other && !one.is_volatile(),
        (Join(one), Join(other)) => {
            (one.kind, one.as_of, one.retention) == (other.kind, other.as_of, other.retention)
                && are_same(&one.conditions, &other.conditions)
        }
        (Union, Union) => true,
        (Window { time, windows }, Window { time: other_time, windows: other_windows }) => {
            (time, windows) == (other_time, other_windows)
        }
        (
            Aggregate { keys, aggregates, window },
            Aggregate { keys: other_keys, aggregates: others, window: other_window },
        ) => (keys, aggregates, window) == (other_keys, others, other_window),
        (Rank(one), Rank(other)) => one == other,
        (Over(one), Over(other)) => one == other,
        (LocalTime(one), LocalTime(other)) => one == other,
        (Unnest(one), Unnest(other)) => one == other,
        (Recognize { .. } | Values(_), _) => std::ptr::eq(one, other),
        _ => false,
    };
    does_the_same && one.inputs.iter().zip(&other.inputs).all(|(one, other)| gives_the_same(one, other))
}

#[cfg(test)]
mod tests {
    use crate::testing::assert_components;

    #[test]
    fn what_is_used_twice_is_computed_once() {
        let view = "CREATE VIEW v AS SELECT id, COUNT(*) AS n, MAX(name) AS last FROM t GROUP BY id;";
        let of_chance = view.replace("MAX(name)", "MAX(RAND())");
        let both = "SELECT n FROM v WHERE n > 1 UNION ALL SELECT n FROM v";
        assert_components(&[
            (&format!("{view} {both}"), "t group-1 select-1 select-2 results"),
            (&format!("{view} SELECT a.n FROM v a JOIN v b ON a.last = b.last"), "t group-1 join-1 results"),
            ("SELECT MAX(id) FROM t UNION ALL SELECT MAX(id) FROM t", "t group-1 results"),
            ("SELECT MAX(id) FROM t UNION ALL SELECT MIN(id) FROM t", "t group-1 group-2 results"),
            (&format!("{of_chance} {both}"), "t group-1 group-2 results"),
        ]);
    }
}
