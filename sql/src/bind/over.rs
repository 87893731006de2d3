//! A function with `OVER`: its window, its frame, and the operator that computes it.

use std::rc::Rc;

use isobar_relational::{AggregateFunction, Analytic, Expr, Frame};
use isobar_types::{SortKey, Type};
use sqlparser::ast::{
    self, NamedWindowExpr, Spanned, WindowFrameBound, WindowFrameUnits, WindowSpec, WindowType,
};

use super::expression::Binder;
use super::pending::Pending;
use super::sorting::sort_key;
use super::syntax::{has_modifiers, plain_arguments, start_of};
use crate::error::{At, BindError, Result, invalid, not_supported, unsupported, wrong};
use crate::plan::Plan;

/// The functions that only `OVER` can have.
pub const RANKINGS: [&str; 8] =
    ["ROW_NUMBER", "RANK", "DENSE_RANK", "PERCENT_RANK", "CUME_DIST", "NTILE", "LAG", "LEAD"];

/// A call that waits for its operator. Its columns are its placeholder's arguments: the partition, the sort
/// keys, and then the function's own.
#[derive(Clone, PartialEq)]
pub struct OverCall {
    name: String,
    partition: usize,
    order: Vec<SortKey>,
    function: Analytic,
}

/// What calls must have in common to share an operator.
#[derive(PartialEq)]
struct OverWindow {
    /// The partition's keys, and then the sort keys.
    keys: Vec<Expr>,
    /// How many of the keys are the partition's.
    partition: usize,
    order: Vec<SortKey>,
}

impl Binder<'_> {
    /// Binds the call to a placeholder.
    pub fn over(&mut self, name: &str, call: &ast::Function, window: &WindowType) -> Result<Expr> {
        let at = call.name.span();
        let Some(definitions) = self.windows else {
            return wrong(at, format!("OVER cannot be used in {}; compute it in a subquery", self.clause));
        };
        let window = match window {
            WindowType::WindowSpec(own) => inherit(own, definitions)?,
            WindowType::NamedWindow(name) => defined(name, definitions)?,
        };
        let mut arguments =
            self.bind_all(window.partition_by.iter().chain(window.order_by.iter().map(|key| &key.expr)))?;
        let partition = window.partition_by.len();
        let order: Vec<_> = window
            .order_by
            .iter()
            .zip(partition..)
            .map(|(key, at)| sort_key(key, at))
            .collect::<Result<_>>()?;
        let Some(aggregate) = AggregateFunction::named(name) else {
            let function = self.ranking(name, call, &mut arguments)?;
            let kind = function.kind();
            let call = OverCall { name: format!("{name}()"), partition, order, function };
            return Ok(self.catalog.placeholder(Pending::Over(call), kind, arguments));
        };
        let frame = self.frame(window.window_frame.as_ref(), &arguments[partition..]).at(at)?;
        let (aggregate, finish) = self.aggregate_call(aggregate, name, call)?;
        let function =
            Analytic::Aggregate(aggregate.placed(&mut |expr| append(&mut arguments, expr.clone())), frame);
        let call = OverCall { name: aggregate.name, partition, order, function };
        finish(self.catalog.placeholder(Pending::Over(call), aggregate.result, arguments)).at(at)
    }

    /// A function that is no aggregate. What it reads of the row is added to `arguments`.
    fn ranking(&mut self, name: &str, call: &ast::Function, arguments: &mut Vec<Expr>) -> Result<Analytic> {
        let at = call.name.span();
        let own = self.bind_all(plain_arguments(call)?)?;
        if !RANKINGS.contains(&name) || has_modifiers(call) {
            return unsupported(
                at,
                &format!(
                    "{name}{} before OVER",
                    if has_modifiers(call) { " with DISTINCT, FILTER or NULLS" } else { "" }
                ),
            );
        }
        let count = |expr: &Expr| {
            let count = expr
                .as_literal()
                .filter(|_| expr.kind.is_integer())
                .and_then(|value| u32::try_from(value.integer()?).ok());
            count
                .map(i64::from)
                .ok_or_else(|| format!("{name} takes a number of rows that is a whole constant"))
                .at(at)
        };
        Ok(match (name, &own[..]) {
            ("ROW_NUMBER", []) => Analytic::RowNumber,
            ("RANK", []) => Analytic::Rank,
            ("DENSE_RANK", []) => Analytic::DenseRank,
            ("PERCENT_RANK", []) => Analytic::PercentRank,
            ("CUME_DIST", []) => Analytic::CumulativeShare,
            ("NTILE", [tiles]) if count(tiles)? > 0 => Analytic::Tile(count(tiles)?),
            ("LAG" | "LEAD", [value, rest @ ..]) if rest.len() <= 2 => {
                let places = rest.first().map_or(Ok(1), count)? * if name == "LAG" { -1 } else { 1 };
                let both = vec![value.clone(), rest.get(1).cloned().unwrap_or_else(Expr::null)];
                let (kind, both) =
                    Expr::unify(both, &format!("the value and the default of {name}")).at(at)?;
                arguments.extend(both);
                Analytic::Neighbour {
                    column: arguments.len() - 2,
                    kind,
                    places,
                    otherwise: arguments.len() - 1,
                }
            }
            _ => return wrong(at, format!("{name} cannot take these arguments")),
        })
    }

    fn frame(&mut self, frame: Option<&ast::WindowFrame>, order: &[Expr]) -> Result<Frame, BindError> {
        let Some(frame) = frame else {
            return Ok(Frame { counts_rows: false, start: None, end: (!order.is_empty()).then_some(0) });
        };
        let counts_rows = match frame.units {
            WindowFrameUnits::Groups => return invalid(not_supported("a frame of GROUPS")),
            units => units == WindowFrameUnits::Rows,
        };
        let mut distance = |bound: &WindowFrameBound, is_end: bool| match bound {
            WindowFrameBound::CurrentRow => Ok(Some(0)),
            WindowFrameBound::Preceding(Some(written)) => {
                self.distance(written, counts_rows, order).map(|distance| Some(-distance))
            }
            WindowFrameBound::Following(Some(written)) => {
                self.distance(written, counts_rows, order).map(Some)
            }
            unbounded if matches!(unbounded, WindowFrameBound::Following(_)) == is_end => Ok(None),
            _ => invalid("the frame ends before it starts"),
        };
        let start = distance(&frame.start_bound, false)?;
        let end = distance(frame.end_bound.as_ref().unwrap_or(&WindowFrameBound::CurrentRow), true)?;
        match start.zip(end) {
            Some((start, end)) if start > end => invalid("the frame ends before it starts"),
            _ => Ok(Frame { counts_rows, start, end }),
        }
    }

    /// How far a frame's bound is from the current row: in rows, in microseconds, or in the sort key's units.
    fn distance(&mut self, written: &ast::Expr, counts_rows: bool, order: &[Expr]) -> Result<i64, BindError> {
        let distance = self.bind(written).or_else(|fault| invalid(fault.message))?;
        let fits = match order {
            _ if counts_rows => distance.kind.is_integer(),
            [key] if key.kind.is_integer() => distance.kind.is_integer(),
            [key, ..] if key.kind.is_temporal() => distance.kind == Type::DayInterval,
            _ => return invalid("RANGE with a distance needs ORDER BY a time or one whole number"),
        };
        let value = distance
            .as_literal()
            .and_then(|value| value.integer())
            .filter(|value| fits && (0..=super::time_units::MAX_INTERVAL).contains(value));
        Ok(value.ok_or_else(|| {
            format!(
                "{written} is no distance here; write 3 for ROWS, or INTERVAL '1' HOUR for a RANGE of time"
            )
        })?)
    }
}

fn append(arguments: &mut Vec<Expr>, expr: Expr) -> usize {
    arguments.push(expr);
    arguments.len() - 1
}

/// A definition can build only on those before it.
fn defined(name: &ast::Ident, definitions: &[ast::NamedWindowDefinition]) -> Result<WindowSpec> {
    let at = definitions.iter().position(|definition| definition.0.value == name.value);
    let at = at.ok_or_else(|| format!("there is no window {name}; add WINDOW {name} AS (…)")).at(name.span)?;
    match &definitions[at].1 {
        NamedWindowExpr::NamedWindow(other) => defined(other, &definitions[..at]),
        NamedWindowExpr::WindowSpec(own) => inherit(own, &definitions[..at]),
    }
}

/// `OVER (w ORDER BY …)`
fn inherit(own: &WindowSpec, definitions: &[ast::NamedWindowDefinition]) -> Result<WindowSpec> {
    let Some(base) = own.window_name.as_ref().map(|name| defined(name, definitions)).transpose()? else {
        return Ok(own.clone());
    };
    let again = own.partition_by.first().or(own
        .order_by
        .first()
        .filter(|_| !base.order_by.is_empty())
        .map(|key| &key.expr));
    if let Some(again) = again {
        return wrong(start_of(again), "the window that this one builds on already decides that");
    }
    let order_by = [base.order_by, own.order_by.clone()].concat();
    Ok(WindowSpec { order_by, window_frame: own.window_frame.clone().or(base.window_frame), ..base })
}

/// Adds one operator for the calls that have the same window as the first, and gives each its column.
pub fn add_first_window(plan: &mut Rc<Plan>, mut calls: Vec<(Expr, OverCall)>) -> Vec<(Expr, Expr)> {
    let window = |(placeholder, call): &(Expr, OverCall)| OverWindow {
        keys: placeholder.arguments[..call.partition + call.order.len()].to_vec(),
        partition: call.partition,
        order: call.order.clone(),
    };
    let first = window(&calls[0]);
    calls.retain(|call| window(call) == first);
    let read: Vec<_> = calls.iter().flat_map(|(placeholder, _)| placeholder.arguments.clone()).collect();
    let (input, positions) = plan.with_exprs(&read);
    let OverWindow { partition, order, .. } = first;
    let mut functions = Vec::new();
    let mut rest = &positions[..];
    for (placeholder, call) in &calls {
        functions.push((call.name.clone(), call.function.with_columns(&mut |at| rest[at])));
        rest = &rest[placeholder.arguments.len()..];
    }
    let order = order.iter().map(|key| SortKey { column: positions[key.column], ..*key }).collect();
    *plan = input.over(positions[..partition].to_vec(), order, functions);
    calls
        .into_iter()
        .zip(input.columns.len()..)
        .map(|((placeholder, _), at)| (placeholder, plan.column(at)))
        .collect()
}

#[cfg(test)]
mod tests {
    use crate::testing::{assert_plans, assert_refused};

    #[test]
    fn calls_with_one_window_share_an_operator() {
        assert_plans(&[
            ("SELECT SUM(id) OVER w, LAG(name) OVER w FROM t WINDOW w AS (ORDER BY ts)", "Over(t)"),
            ("SELECT RANK() OVER (ORDER BY id), RANK() OVER (ORDER BY name) FROM t", "Over(Over(t))"),
        ]);
    }

    #[test]
    fn wrong_calls() {
        assert_refused(&[
            ("SELECT ^RANK() FROM t", "needs OVER"),
            ("SELECT id FROM t WHERE ^RANK() OVER (ORDER BY id) = 1", "OVER cannot be used in WHERE"),
            ("SELECT SUM(id) OVER ^w FROM t", "there is no window w"),
            (
                "SELECT ^SUM(id) OVER (ORDER BY ts RANGE 3 PRECEDING) FROM t",
                "INTERVAL '1' HOUR for a RANGE of time",
            ),
        ]);
    }
}
