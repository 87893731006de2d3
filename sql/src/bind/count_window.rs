//! `GROUP BY TUMBLE(ts, 100)` and `HOP(ts, 10, 100)`: windows of a number of each key's rows.
//!
//! They are `OVER` frames, of which only those that end a window are kept.

use std::rc::Rc;

use isobar_relational::{Analytic, Arithmetic, Comparison, Expr, Frame};
use isobar_types::{SortKey, Type};
use sqlparser::ast;

use super::aggregate_call::AggregateCall;
use super::expression::Binder;
use super::syntax::{as_call, start_of};
use super::window::time_column;
use crate::error::{BindError, Result, wrong};
use crate::plan::{Plan, position_in};

/// Windows of `size` rows in order of `time`, one of which ends every `step` rows.
pub struct CountWindow {
    time: usize,
    step: i64,
    size: i64,
}

impl CountWindow {
    /// `None` if the key is not such a window.
    pub fn bind(key: &ast::Expr, binder: &mut Binder) -> Result<Option<Self>> {
        let (time, step, size) = match (as_call(key, "TUMBLE")?.as_deref(), as_call(key, "HOP")?.as_deref()) {
            (Some(&[time, size]), _) => (time, size, size),
            (_, Some(&[time, step, size])) => (time, step, size),
            _ => return Ok(None),
        };
        let counts = binder.bind_all([step, size])?;
        if !counts.iter().all(|count| count.kind.is_integer()) {
            return Ok(None);
        }
        match [0, 1].map(|at| counts[at].as_literal().and_then(|value| value.integer())) {
            [Some(step @ 1..), Some(size @ 1..)] => {
                Ok(Some(Self { time: time_column(time, binder)?, step, size }))
            }
            _ => wrong(start_of(key), "a number of rows must be a constant above zero"),
        }
    }

    /// The keys, and then the aggregates.
    pub fn plan(
        &self,
        input: &Rc<Plan>,
        keys: &[Expr],
        calls: &[AggregateCall],
    ) -> Result<Rc<Plan>, BindError> {
        let mut read = keys.to_vec();
        let frame = Frame { counts_rows: true, start: Some(1 - self.size), end: Some(0) };
        let function = |call: &AggregateCall| {
            (
                call.name.clone(),
                Analytic::Aggregate(call.placed(&mut |expr| position_in(&mut read, expr)), frame),
            )
        };
        let functions =
            calls.iter().map(function).chain([("ROW_NUMBER()".into(), Analytic::RowNumber)]).collect();
        let order = SortKey {
            column: position_in(&mut read, &input.column(self.time)),
            descending: false,
            nulls_first: true,
        };
        let width = read.len();
        let framed = input.compute(read).over((0..keys.len()).collect(), vec![order], functions);
        let number = |value| Expr::literal(value, Type::BigInt);
        let since_first = Arithmetic::Subtract.of(framed.column(width + calls.len()), number(self.size))?;
        let ends_window = vec![
            Comparison::AtLeast.of(since_first.clone(), number(0))?,
            Comparison::Equal.of(Arithmetic::Remainder.of(since_first, number(self.step))?, number(0))?,
        ];
        Ok(framed.filter_here(ends_window).select_columns((0..keys.len()).chain(width..width + calls.len())))
    }
}
