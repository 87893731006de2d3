//! Takes a window function out from under an aggregate, which then assigns the windows itself.

use std::rc::Rc;

use isobar_relational::Expr;

use crate::plan::{Column, Operation, Plan, Windows};

/// Whether it reads one of a window's columns.
pub fn uses_window(expr: &Expr, input: &Plan) -> bool {
    expr.columns().any(|at| input.columns[at].attribute.is_of_window())
}

/// `plan` with the row's own time in each of the window's columns, and the windows that were there.
/// `keys` is the grouping's keys, if they are all columns of `plan`.
pub fn without_window(plan: &Rc<Plan>, keys: Option<Vec<usize>>) -> Option<(Rc<Plan>, Windows)> {
    let input = plan.inputs.first()?;
    let (input, windows) = match &plan.operation {
        Operation::Window { time, windows } => {
            if let Windows::Session { partition, .. } = windows {
                keys.filter(|keys| {
                    keys.iter().all(|key| partition.contains(key))
                        && partition.iter().all(|key| keys.contains(key))
                })?;
            }
            let times =
                Column::window_columns().map(|_| (input.columns[*time].name.clone(), input.column(*time)));
            return Some((input.project([input.named_columns(), times.into()].concat()), windows.clone()));
        }
        Operation::Project(exprs)
            if exprs.iter().all(|expr| expr.as_column().is_some() || !uses_window(expr, input)) =>
        {
            without_window(
                input,
                keys.and_then(|keys| keys.into_iter().map(|key| exprs[key].as_column()).collect()),
            )?
        }
        // Dropping rows first would change where sessions end.
        Operation::Filter(condition) if !uses_window(condition, input) => {
            without_window(input, None).filter(|(_, windows)| matches!(windows, Windows::Fixed(_)))?
        }
        _ => return None,
    };
    Some((Plan::new(plan.operation.clone(), vec![input], plan.columns.clone()), windows))
}
