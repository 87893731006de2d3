//! `GROUP BY`: plans the aggregate, and rewrites the outputs over its result.
//!
//! Grouping by a window's start and end makes a windowed aggregate, whose results are final. Where it
//! can, that aggregate assigns the windows itself, so a row is not copied for each window that it is in.

use std::rc::Rc;

use isobar_relational::{Expr, FixedWindows};
use isobar_types::Type;
use isobar_types::time::MILLISECOND;
use sqlparser::ast;

use super::Catalog;
use super::aggregate_call::{AggregateCall, Statistic};
use super::count_window::CountWindow;
use super::estimate::Estimator;
use super::expression::Binder;
use super::grouping_sets::GroupingSets;
use super::pending::is_pending;
use super::scope::Scope;
use super::syntax::start_of;
use super::window::GroupWindow;
use super::window_fusion::{uses_window, without_window};
use crate::Position;
use crate::error::{At, BindError, Checked, Result, invalid, not_supported, unsupported, wrong};
use crate::plan::{
    Column, Operation, Plan, TimeAttribute, Windowing, Windows, last_millisecond, position_in,
    time_attribute_of,
};

/// Until the outputs are rewritten, the results of the calls are columns from here.
pub const FIRST_CALL: usize = 1 << 20;

/// A `GROUP BY`, and the aggregate calls that have been found for it so far.
pub struct Grouping {
    pub input: Rc<Plan>,
    pub calls: Vec<AggregateCall>,
    /// The older spelling's window, as in `GROUP BY TUMBLE(…)`. Its three columns follow the input's.
    window: Option<GroupWindow>,
    count_window: Option<CountWindow>,
    sets: GroupingSets,
}

impl Grouping {
    /// With no keys, so that all rows are one group.
    pub fn new(input: Rc<Plan>) -> Self {
        Self { input, calls: Vec::new(), window: None, count_window: None, sets: GroupingSets::default() }
    }

    /// Binds the items of `GROUP BY`, of which one may be a window.
    pub fn bind(catalog: &Catalog, scope: &Scope, input: Rc<Plan>, keys: &[ast::Expr]) -> Result<Self> {
        let mut grouping = Self::new(input);
        let mut binder = Binder::new(catalog, scope, "GROUP BY");
        for key in keys
            .iter()
            .flat_map(|key| if let ast::Expr::Tuple(keys) = key { keys } else { std::slice::from_ref(key) })
        {
            let count_window = CountWindow::bind(key, &mut binder)?;
            let window = if count_window.is_some() { None } else { GroupWindow::bind(key, &mut binder)? };
            match (window, count_window) {
                (None, None) => grouping.sets.add(key, &mut binder)?,
                _ if grouping.window.is_some() || grouping.count_window.is_some() => {
                    return wrong(start_of(key), "GROUP BY can have only one window");
                }
                _ if grouping.input.updating => {
                    return unsupported(start_of(key), "a window over an updating result");
                }
                (window, count_window) => {
                    grouping.window = window;
                    grouping.count_window = count_window;
                }
            }
        }
        grouping.input = grouping.sets.copy_rows(grouping.input).at_lazily(|| start_of(&keys[0]))?;
        Ok(grouping)
    }

    /// A column that stands for the call's result until the outputs are rewritten.
    pub fn add(&mut self, call: AggregateCall) -> Expr {
        Expr::column(FIRST_CALL + position_in(&mut self.calls, &call), call.result)
    }

    /// One of the window's three, if it is what is grouped by.
    pub fn window_column(&self, window: &GroupWindow, part: usize) -> Option<Expr> {
        (self.window.as_ref() == Some(window))
            .then(|| Expr::column(self.input.columns.len() + part, Type::Timestamp(3)))
    }

    /// The value of `GROUPING(…)` for these keys.
    pub fn level(&self, keys: &[Expr]) -> Checked {
        self.sets.level(keys)
    }

    /// Adds the aggregate, once all its calls are known. `plan_placeholders` gives the subqueries in the
    /// aggregates' arguments their joins.
    pub fn plan(
        mut self,
        plan_placeholders: impl FnOnce(Rc<Plan>, &mut [Expr]) -> Result<Rc<Plan>>,
        at: Position,
    ) -> Result<Grouped> {
        let keys = self.sets.grouped_keys().at(at)?;
        let mut read: Vec<_> = self.expressions(&[]).cloned().collect();
        if read.iter().any(is_pending) {
            let is_of_window =
                |(key, _): &(Expr, Expr)| time_attribute_of(key, &self.input.columns).is_of_window();
            if self.window.is_some() || self.count_window.is_some() || keys.iter().any(is_of_window) {
                return unsupported(at, "a subquery in a window's aggregate");
            }
            self.input = plan_placeholders(self.input, &mut read)?;
            let slots =
                self.calls.iter_mut().flat_map(|call| call.argument.iter_mut().chain(&mut call.filter));
            for (slot, planned) in slots.zip(read) {
                *slot = planned;
            }
        }
        let (written, keys): (Vec<_>, Vec<_>) = keys.into_iter().unzip();
        let mut grouped = self.plan_keys(keys.clone()).at(at)?;
        for (key, _) in &mut grouped.positions {
            *key = keys.iter().position(|known| known == key).map_or(&*key, |at| &written[at]).clone();
        }
        Ok(grouped)
    }

    fn plan_keys(&self, mut all_keys: Vec<Expr>) -> Result<Grouped, BindError> {
        check_repeatable(&self.input, self.expressions(&all_keys).any(Expr::is_volatile))?;
        let in_order = |keys: &[Expr]| keys.iter().cloned().zip(0..).collect();
        if let Some(count_window) = &self.count_window {
            if self.calls.iter().any(|call| call.statistic != Statistic::Value) {
                return invalid(not_supported("ERROR_BOUND or SAMPLE_RATE in a count window"));
            }
            return Ok(self.grouped(
                count_window.plan(&self.input, &all_keys, &self.calls)?,
                in_order(&all_keys),
                all_keys.len(),
            ));
        }
        let mut columns = self.input.columns.clone();
        if let Some(window) = &self.window {
            for column in &mut columns {
                column.attribute = TimeAttribute::Plain;
            }
            columns.extend(Column::window_columns());
            all_keys.extend((0..Column::WINDOW_COLUMNS).filter_map(|part| self.window_column(window, part)));
        }
        let attribute = |key: &Expr| time_attribute_of(key, &columns);
        let with = |wanted| all_keys.iter().find(|key| attribute(key) == wanted);
        let end = with(TimeAttribute::WindowStart).and(with(TimeAttribute::WindowEnd));
        let (of_window, keys): (Vec<_>, Vec<_>) =
            all_keys.iter().cloned().partition(|key| end.is_some() && attribute(key).is_of_window());

        // The keys that the bolt groups by, and the window that it keeps them in.
        let (input, window) = match (&self.window, end) {
            (Some(GroupWindow { time, windows }), _) => {
                let (input, time) = self.input.locally_timed_by(*time);
                (input.clone(), Some((input.column(time), windows.clone())))
            }
            (None, None) => (self.input.clone(), None),
            (None, Some(end)) => match self.absorb_window(&keys) {
                Some((input, windows)) => (input, Some((end.clone(), windows))),
                // Each row already has its window, which closes with the millisecond that it ends in.
                None => {
                    let window = Windows::Fixed(FixedWindows::tumble(MILLISECOND, 0));
                    let plan = self.aggregate(
                        &self.input,
                        &all_keys,
                        Some((last_millisecond(end.clone()), window)),
                    )?;
                    return Ok(self.grouped(plan, in_order(&all_keys), all_keys.len()));
                }
            },
        };
        let plan = self.aggregate(&input, &keys, window)?;
        let first_of_window = keys.len() + self.calls.len();
        let in_window = |key: Expr| {
            let offset =
                Column::window_columns().iter().position(|column| column.attribute == attribute(&key));
            (key, first_of_window + offset.unwrap_or_default())
        };
        let positions = keys.iter().cloned().zip(0..).chain(of_window.into_iter().map(in_window)).collect();
        Ok(self.grouped(plan, positions, keys.len()))
    }

    fn expressions<'a>(&'a self, keys: &'a [Expr]) -> impl Iterator<Item = &'a Expr> {
        keys.iter().chain(self.calls.iter().flat_map(AggregateCall::reads))
    }

    /// The input without its window function, if nothing but the grouping uses the window.
    fn absorb_window(&self, keys: &[Expr]) -> Option<(Rc<Plan>, Windows)> {
        if self.expressions(keys).any(|expr| uses_window(expr, &self.input)) {
            return None;
        }
        without_window(&self.input, keys.iter().map(Expr::as_column).collect())
    }

    /// The keys, the calls' results, and the window's three if there is one.
    fn aggregate(
        &self,
        input: &Rc<Plan>,
        keys: &[Expr],
        window: Option<(Expr, Windows)>,
    ) -> Result<Rc<Plan>, BindError> {
        let Some(mut estimator) = Estimator::new(input, keys.len(), &self.calls)? else {
            return Ok(Self::compute(input, keys, &self.calls, window));
        };
        if let (Some(table), Some((_, Windows::Session { .. }))) = (input.sampled_table(), &window) {
            return invalid(format!(
                "`{}` may be sampled, which would split its sessions; use fixed windows",
                table.name
            ));
        }
        let results = self.calls.iter().map(|call| Ok((call.name.clone(), estimator.estimate(call)?)));
        let results = results.collect::<Result<Vec<_>, BindError>>()?;
        let plan = Self::compute(&estimator.input, keys, &estimator.calls, window);
        let mut outputs = plan.named_columns();
        outputs.splice(keys.len()..keys.len() + estimator.calls.len(), results);
        Ok(plan.project(outputs))
    }

    fn compute(
        input: &Rc<Plan>,
        keys: &[Expr],
        calls: &[AggregateCall],
        window: Option<(Expr, Windows)>,
    ) -> Rc<Plan> {
        let mut read = keys.to_vec();
        let mut position = |expr: &Expr| position_in(&mut read, expr);
        let aggregates = calls.iter().map(|call| call.placed(&mut position)).collect();
        let window = window.map(|(time, windows)| Windowing { time: position(&time), windows });
        let input = input.compute(read);
        let key_column = |column: &Column| {
            if window.is_some() && column.attribute.is_of_window() {
                column.clone()
            } else {
                Column::plain(&column.name, column.kind.clone())
            }
        };
        let mut columns: Vec<_> = input.columns[..keys.len()].iter().map(key_column).collect();
        columns.extend(calls.iter().map(|call| Column::plain(&call.name, call.result.clone())));
        columns.extend(window.iter().flat_map(|_| Column::window_columns()));
        Plan::new(Operation::Aggregate { keys: keys.len(), aggregates, window }, vec![input], columns)
    }

    fn grouped(&self, plan: Rc<Plan>, mut positions: Vec<(Expr, usize)>, first_result: usize) -> Grouped {
        let results = self.calls.iter().enumerate();
        positions.extend(
            results.map(|(at, call)| (Expr::column(FIRST_CALL + at, call.result.clone()), first_result + at)),
        );
        Grouped { plan, positions, source: self.input.clone() }
    }
}

/// A planned aggregate, over which the outputs can be rewritten.
pub struct Grouped {
    pub plan: Rc<Plan>,
    /// Where each key and each aggregate's result is in the plan.
    positions: Vec<(Expr, usize)>,
    source: Rc<Plan>,
}

impl Grouped {
    /// The same expression over the aggregate's result.
    pub fn rewrite(&self, expr: &Expr) -> Result<Expr, BindError> {
        if let Some((_, at)) = self.positions.iter().find(|(known, _)| known == expr) {
            return Ok(self.plan.column(*at));
        }
        if let Some(name) = expr.as_column().map(|at| &self.source.columns[at].name) {
            return invalid(format!(
                "`{name}` has many values in a group; add it to GROUP BY, or aggregate it, as in MAX({name})"
            ));
        }
        let arguments =
            expr.arguments.iter().map(|argument| self.rewrite(argument)).collect::<Result<_, _>>()?;
        Ok(Expr { kind: expr.kind.clone(), node: expr.node.clone(), arguments })
    }
}

/// `SELECT DISTINCT` and `UNION` group by every column.
pub fn distinct(input: &Rc<Plan>) -> Result<Rc<Plan>, BindError> {
    let grouped = Grouping::new(input.clone()).plan_keys(input.all_columns().collect())?;
    let outputs = input.named_columns().into_iter().map(|(name, key)| Ok((name, grouped.rewrite(&key)?)));
    Ok(grouped.plan.project(outputs.collect::<Result<_, BindError>>()?))
}

/// An aggregate must be able to take back exactly what it was given.
pub fn check_repeatable(input: &Plan, reads_volatile: bool) -> Result<(), BindError> {
    if input.unrepeatable || (input.updating && reads_volatile) {
        invalid(not_supported("aggregating an updating result that uses a function such as NOW() or RAND()"))
    } else {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::{assert_plans, assert_refused};

    #[test]
    fn groups_become_aggregates() {
        assert_plans(&[
            ("SELECT id, COUNT(*) FROM t GROUP BY id HAVING MAX(name) > 'a'", "Filter(Aggregate(t))"),
            ("SELECT DISTINCT name FROM t", "Aggregate(t)"),
            ("SELECT id, GROUPING(id), COUNT(*) FROM t GROUP BY ROLLUP (id, name)", "Aggregate(Unnest(t))"),
            ("SELECT AVG(id), ERROR_BOUND(COUNT(*)) FROM sampled", "Aggregate(Sample(sampled))"),
            ("SELECT id FROM sampled", "sampled"),
        ]);
    }

    #[test]
    fn wrong_groupings() {
        assert_refused(&[
            ("SELECT ^name FROM t GROUP BY id", "add it to GROUP BY"),
            ("SELECT id + 1 AS n FROM t GROUP BY ^n", "repeat its expression"),
            ("SELECT id FROM t WHERE ^COUNT(*) > 1", "use HAVING"),
            ("SELECT SUM(^MAX(id)) FROM t", "in another aggregate"),
            (
                "^SELECT COUNT(*) FROM (SELECT RAND() AS r FROM t GROUP BY id) GROUP BY r",
                "NOW() or RAND() is not supported",
            ),
            (
                "^SELECT COUNT(*) FROM (SELECT UNIX_TIMESTAMP() AS r FROM t GROUP BY id) GROUP BY r",
                "NOW() or RAND() is not supported",
            ),
        ]);
    }
}
