//! The spellings of a window: the table functions, with arguments by position or by name, and the
//! older functions in `GROUP BY`.

use std::rc::Rc;

use isobar_relational::FixedWindows;
use isobar_types::time::MILLISECOND;
use isobar_types::{Type, Value};
use sqlparser::ast::{self, FunctionArg, FunctionArgExpr, Ident};

use super::Catalog;
use super::expression::Binder;
use super::scope::Scope;
use super::syntax::{arguments, as_call, simple_name, start_of};
use crate::error::{Result, unsupported, wrong};
use crate::parse::TABLE_ARGUMENT;
use crate::plan::{Column, Plan, TimeAttribute, Windows};

/// A window's state and work grow with the number of windows that a row is in.
const MAX_OVERLAP: i64 = 100_000;

/// The names of a function's intervals. The last is optional if it is the offset.
fn intervals_of(function: &str) -> Option<&'static [&'static str]> {
    Some(match function {
        "TUMBLE" => &["SIZE", "OFFSET"],
        "HOP" => &["SLIDE", "SIZE", "OFFSET"],
        "CUMULATE" => &["STEP", "SIZE", "OFFSET"],
        "SESSION" => &["GAP"],
        _ => return None,
    })
}

impl Catalog<'_> {
    /// `TUMBLE`, `HOP`, `CUMULATE` or `SESSION` in a `FROM`.
    pub fn window_function(&self, name: &Ident, arguments: &[FunctionArg]) -> Result<Rc<Plan>> {
        let function = name.value.to_uppercase();
        let Some(intervals) = intervals_of(&function) else {
            return unsupported(name.span, &format!("the table function {function}"));
        };
        let parameters = [&["DATA", "TIMECOL"], intervals].concat();
        let [data, descriptor, intervals @ ..] = &arrange(name, &parameters, arguments)?[..] else {
            unreachable!("invariant: the required arguments are there");
        };
        let (input, partition) = self.table_argument(data)?;
        if input.updating {
            return unsupported(name.span, "a window over an updating result");
        }
        let scope = Scope::new(None, &input.columns);
        let mut binder = Binder::new(self, &scope, "a window");
        let time = match as_call(descriptor, "DESCRIPTOR")?.as_deref() {
            Some([column]) => time_column(column, &mut binder)?,
            _ => return wrong(start_of(descriptor), "name the time column here, as in DESCRIPTOR(ts)"),
        };
        let mut windows = windows(name, &function, intervals, &mut binder)?;
        for key in partition {
            match (&mut windows, binder.bind(key)?.as_column()) {
                (Windows::Session { partition, .. }, Some(column)) => partition.push(column),
                (Windows::Session { .. }, None) => {
                    return wrong(start_of(key), "PARTITION BY takes columns, not expressions");
                }
                _ => {
                    return wrong(
                        start_of(key),
                        format!("{function} takes no PARTITION BY; put the keys in GROUP BY"),
                    );
                }
            }
        }
        Ok(input.window(time, windows))
    }

    /// The table, and the keys of its `PARTITION BY`.
    fn table_argument<'q>(&self, argument: &'q ast::Expr) -> Result<(Rc<Plan>, Vec<&'q ast::Expr>)> {
        let parts = as_call(argument, TABLE_ARGUMENT)?;
        let plan = match (parts.as_ref().map(|parts| parts[0]), argument) {
            (Some(ast::Expr::Subquery(query)), _) | (None, ast::Expr::Subquery(query)) => {
                self.query(query)?
            }
            (Some(ast::Expr::Identifier(name)), _) => self.find(name)?,
            _ => return wrong(start_of(argument), "name the table here, as in TABLE flights"),
        };
        Ok((plan, parts.into_iter().flatten().skip(1).collect()))
    }
}

/// `TUMBLE(ts, INTERVAL '1' HOUR)` in `GROUP BY`.
#[derive(PartialEq)]
pub struct GroupWindow {
    pub time: usize,
    pub windows: Windows,
}

impl GroupWindow {
    /// `None` if the key is not a window.
    pub fn bind(key: &ast::Expr, binder: &mut Binder) -> Result<Option<Self>> {
        let ast::Expr::Function(call) = key else { return Ok(None) };
        let function = simple_name(&call.name)?.value.to_uppercase();
        Self::is_named(&function).then(|| Self::from_call(call, &function, binder)).transpose()
    }

    /// Whether a function with this name, in capitals, is such a window.
    pub fn is_named(function: &str) -> bool {
        ["TUMBLE", "HOP", "SESSION"].contains(&function)
    }

    /// For a name such as `TUMBLE_END`: the window's function, and which of its three columns is meant.
    pub fn part_named(name: &str) -> Option<(&str, usize)> {
        let (function, part) = name.split_once('_').filter(|(function, _)| Self::is_named(function))?;
        let column = match part {
            "START" => 0,
            "END" => 1,
            "ROWTIME" | "PROCTIME" => 2,
            _ => return None,
        };
        Some((function, column))
    }

    /// From the arguments of the window's `function`, or of one such as `TUMBLE_END` that repeats them.
    pub fn from_call(call: &ast::Function, function: &str, binder: &mut Binder) -> Result<Self> {
        let parameters = [&["TIMECOL"], intervals_of(function).unwrap_or_default()].concat();
        let name = simple_name(&call.name)?;
        let arranged = arrange(name, &parameters, arguments(call)?)?;
        Ok(Self {
            time: time_column(arranged[0], binder)?,
            windows: windows(name, function, &arranged[1..], binder)?,
        })
    }
}

/// The arguments in the order of `parameters`.
fn arrange<'q>(
    function: &Ident,
    parameters: &[&str],
    arguments: &'q [FunctionArg],
) -> Result<Vec<&'q ast::Expr>> {
    let usage =
        || format!("{function} takes {}", parameters.join(", ").replace("OFFSET", "and perhaps OFFSET"));
    let mut slots = vec![None; parameters.len()];
    for (at, argument) in arguments.iter().enumerate() {
        let (at, value) = match argument {
            FunctionArg::Unnamed(value) => (Some(at), value),
            FunctionArg::Named { name, arg, .. } => {
                (parameters.iter().position(|parameter| parameter.eq_ignore_ascii_case(&name.value)), arg)
            }
            FunctionArg::ExprNamed { arg, .. } => (None, arg),
        };
        match (at.and_then(|at| slots.get_mut(at)), value) {
            (Some(slot @ None), FunctionArgExpr::Expr(value)) => *slot = Some(value),
            _ => return wrong(function.span, usage()),
        }
    }
    match parameters.iter().zip(&slots).find(|(name, slot)| slot.is_none() && **name != "OFFSET") {
        Some((missing, _)) => wrong(function.span, format!("{missing} is missing; {}", usage())),
        None => Ok(slots.into_iter().flatten().collect()),
    }
}

/// A column of event time or processing time.
pub fn time_column(column: &ast::Expr, binder: &mut Binder) -> Result<usize> {
    let bound = binder.bind(column)?;
    match (crate::plan::time_attribute_of(&bound, &binder.scope.columns), bound.as_column()) {
        (attribute, Some(at)) if attribute.is_event_time() || attribute == TimeAttribute::ProcessingTime => {
            Ok(at)
        }
        (TimeAttribute::ProcessingTime, _) => wrong(
            start_of(column),
            "make PROCTIME() a column of the table or of a subquery, and name that here",
        ),
        _ => {
            let timed = binder.scope.columns.iter().find(|column| column.attribute.is_event_time());
            let advice = match timed {
                Some(Column { name, .. }) => format!("use `{name}`"),
                None => format!(
                    "add WATERMARK FOR {column} AS {column} - INTERVAL '5' SECOND to its table, and pass it on unchanged"
                ),
            };
            wrong(start_of(column), format!("a window needs event time, and {column} is not; {advice}"))
        }
    }
}

fn windows(name: &Ident, function: &str, intervals: &[&ast::Expr], binder: &mut Binder) -> Result<Windows> {
    let mut micros = [0; 3];
    for ((interval, parameter), micros) in
        intervals.iter().zip(intervals_of(function).unwrap_or_default()).zip(&mut micros)
    {
        let bound = binder.bind(interval)?;
        *micros = match (&bound.kind, bound.as_literal().and_then(Value::integer), *parameter == "OFFSET") {
            (Type::MonthInterval, ..) => {
                return unsupported(start_of(interval), "a window of months or years");
            }
            (Type::DayInterval | Type::Time(_), Some(value), true)
            | (Type::DayInterval, Some(value @ 1..), _)
                if value % MILLISECOND == 0
                    && value.unsigned_abs() <= super::time_units::MAX_INTERVAL as u64 =>
            {
                value
            }
            _ => {
                return wrong(
                    start_of(interval),
                    format!("{parameter} must be whole milliseconds above zero, such as INTERVAL '5' MINUTE"),
                );
            }
        };
    }
    let fixed = match (function, micros) {
        ("SESSION", [gap, ..]) => return Ok(Windows::Session { gap, partition: Vec::new() }),
        ("TUMBLE", [size, offset, _]) => FixedWindows::tumble(size, offset),
        (_, [step, size, offset]) => FixedWindows { size, step, offset, cumulative: function == "CUMULATE" },
    };
    if fixed.cumulative && fixed.size % fixed.step != 0 {
        return wrong(name.span, "CUMULATE's size must be a multiple of its step, which comes first");
    }
    if fixed.overlap() > MAX_OVERLAP {
        return wrong(
            name.span,
            format!("each row would be in {} windows, and the limit is {MAX_OVERLAP}", fixed.overlap()),
        );
    }
    Ok(Windows::Fixed(fixed))
}

#[cfg(test)]
mod tests {
    use crate::testing::{assert_plans, assert_refused};

    #[test]
    fn an_aggregate_assigns_its_own_windows_where_it_can() {
        assert_plans(&[
            (
                "SELECT COUNT(*) FROM TUMBLE(TABLE t, DESCRIPTOR(ts), INTERVAL '1' HOUR) GROUP BY \
                 window_start, window_end",
                "WindowAggregate(t)",
            ),
            (
                "SELECT MAX(window_end) FROM TUMBLE(TABLE t, DESCRIPTOR(ts), INTERVAL '1' HOUR) GROUP \
                 BY window_start, window_end",
                "WindowAggregate(Window(t))",
            ),
            (
                "SELECT COUNT(*) FROM TUMBLE(TABLE t, DESCRIPTOR(ts), INTERVAL '1' HOUR) GROUP BY \
                 window_start",
                "Aggregate(Window(t))",
            ),
            (
                "SELECT * FROM SESSION(TABLE t PARTITION BY id, DESCRIPTOR(ts), INTERVAL '1' HOUR)",
                "Window(t)",
            ),
            ("SELECT COUNT(*) FROM t GROUP BY TUMBLE(pt, INTERVAL '1' HOUR)", "WindowAggregate(Clock(t))"),
            ("SELECT COUNT(*) FROM t GROUP BY HOP(ts, 10, 100)", "Filter(Over(t))"),
        ]);
    }

    #[test]
    fn wrong_windows() {
        assert_refused(&[
            ("SELECT * FROM TABLE(TUMBLE(TABLE t, DESCRIPTOR(^id), INTERVAL '1' HOUR))", "use `ts`"),
            ("SELECT * FROM TABLE(TUMBLE(TABLE t, DESCRIPTOR(ts), INTERVAL ^'0' HOUR))", "above zero"),
            ("SELECT * FROM ^HOP(TABLE t, DESCRIPTOR(ts), INTERVAL '1' HOUR)", "SIZE is missing"),
            (
                "SELECT ^TUMBLE_END(ts, INTERVAL '2' HOUR) FROM t GROUP BY TUMBLE(ts, INTERVAL '1' \
                 HOUR)",
                "the same arguments",
            ),
        ]);
    }
}
