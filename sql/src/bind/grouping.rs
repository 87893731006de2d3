//! `GROUP BY`: plans the aggregate, and rewrites the outputs over its result.
//!
//! Grouping by a window's start and end makes a windowed aggregate, whose results are final. Where it
//! can, that aggregate assigns the windows itself, so a row is not copied for each window that it is in.

use std::rc::Rc;

use isobar_dataflow::time::MILLISECOND;
use isobar_relational::{Aggregate, AggregateFunction, Expr, FixedWindows};
use sqlparser::ast;

use super::Catalog;
use super::expression::{Binder, start_of};
use super::scope::Scope;
use super::window::GroupWindow;
use crate::Position;
use crate::error::{Result, unsupported, wrong};
use crate::plan::{Column, Meaning, Operation, Plan, Windows, last_millisecond, meaning_of};

/// A call of an aggregate function, over the columns before grouping.
#[derive(Clone, PartialEq)]
pub struct AggregateCall {
    /// As the script wrote it.
    pub name: String,
    pub function: AggregateFunction,
    pub argument: Option<Expr>,
    pub filter: Option<Expr>,
    pub distinct: bool,
    pub result: isobar_dataflow::Type,
}

pub struct Grouping {
    pub input: Rc<Plan>,
    /// The older spelling's window, as in `GROUP BY TUMBLE(…)`. Its columns are the input's last three.
    pub window: Option<GroupWindow>,
    keys: Vec<Expr>,
    calls: Vec<AggregateCall>,
}

impl Grouping {
    pub fn bind(catalog: &Catalog, scope: &Scope, input: Rc<Plan>, keys: &[ast::Expr]) -> Result<Self> {
        let mut grouping = Self { input, window: None, keys: Vec::new(), calls: Vec::new() };
        let mut binder = Binder::new(catalog, scope, "GROUP BY");
        for key in keys
            .iter()
            .flat_map(|key| if let ast::Expr::Tuple(keys) = key { keys } else { std::slice::from_ref(key) })
        {
            match GroupWindow::bind(key, &mut binder)? {
                Some(_) if grouping.window.is_some() => {
                    return wrong(start_of(key), "GROUP BY can have only one window");
                }
                Some(window) => grouping.window = Some(window),
                None => grouping.keys.push(binder.bind(key)?),
            }
        }
        if grouping.window.is_some() {
            let columns = scope.columns.len()..scope.columns.len() + 3;
            grouping.keys.extend(columns.map(|at| Expr::column(at, isobar_dataflow::Type::Timestamp(3))));
        }
        Ok(grouping)
    }

    pub fn has_aggregates(&self) -> bool {
        !self.calls.is_empty()
    }

    /// A column that stands for the call's result until the outputs are rewritten.
    pub fn add(&mut self, call: AggregateCall) -> Expr {
        let kind = call.result.clone();
        let at = self.calls.iter().position(|known| *known == call).unwrap_or_else(|| {
            self.calls.push(call);
            self.calls.len() - 1
        });
        Expr::column(self.first_call() + at, kind)
    }

    fn first_call(&self) -> usize {
        self.input.columns.len() + if self.window.is_some() { 3 } else { 0 }
    }

    pub fn plan(self, at: Position) -> Result<Grouped> {
        self.check_changelog(at)?;
        let mut columns = self.input.columns.clone();
        if self.window.is_some() {
            columns.iter_mut().for_each(|column| column.meaning = Meaning::Plain);
            columns.extend(Column::of_window());
        }
        let meaning = |key: &Expr| meaning_of(key, &columns);
        let with = |wanted| self.keys.iter().find(|key| meaning(key) == wanted);
        let end = with(Meaning::WindowStart).and(with(Meaning::WindowEnd));
        let (of_window, keys): (Vec<_>, Vec<_>) =
            self.keys.iter().cloned().partition(|key| end.is_some() && meaning(key).is_of_window());

        // The keys that the bolt groups by, and the window that it keeps them in.
        let (input, keys, window) = match (&self.window, end) {
            (Some(GroupWindow { time, windows, .. }), _) => {
                (self.input.clone(), keys, Some((self.input.column(*time), windows.clone())))
            }
            (None, None) => (self.input.clone(), keys, None),
            (None, Some(end)) => match self.absorb_window(&keys) {
                Some((input, windows)) => (input, keys, Some((end.clone(), windows))),
                // Each row already has its window, which closes with the millisecond that it ends in.
                None => {
                    let window = Windows::Fixed(FixedWindows::tumble(MILLISECOND, 0));
                    let plan = self.aggregate(
                        &self.input,
                        &self.keys,
                        Some((last_millisecond(end.clone()), window)),
                    );
                    let positions = self.keys.iter().cloned().zip(0..).collect();
                    return Ok(self.grouped(plan, positions, self.keys.len()));
                }
            },
        };
        let plan = self.aggregate(&input, &keys, window);
        let first_of_window = keys.len() + self.calls.len();
        let in_window = |key: Expr| {
            let offset = Column::of_window().iter().position(|column| column.meaning == meaning(&key));
            (key, first_of_window + offset.unwrap_or_default())
        };
        let positions = keys.iter().cloned().zip(0..).chain(of_window.into_iter().map(in_window)).collect();
        Ok(self.grouped(plan, positions, keys.len()))
    }

    fn check_changelog(&self, at: Position) -> Result<()> {
        if self.input.unrepeatable
            || (self.input.updating && self.expressions(&self.keys).any(Expr::is_volatile))
        {
            return unsupported(
                at,
                "aggregating an updating result that uses a function such as NOW() or RAND()",
            );
        }
        match self.calls.iter().find(|call| self.input.updating && call.function.is_ordered()) {
            Some(call) => unsupported(
                at,
                &format!("{} over an updating result, whose order depends on timing,", call.name),
            ),
            None => Ok(()),
        }
    }

    fn expressions<'a>(&'a self, keys: &'a [Expr]) -> impl Iterator<Item = &'a Expr> {
        keys.iter().chain(self.calls.iter().flat_map(|call| call.argument.iter().chain(&call.filter)))
    }

    /// The input without its window function, if nothing but the grouping uses the window.
    fn absorb_window(&self, keys: &[Expr]) -> Option<(Rc<Plan>, Windows)> {
        if self.expressions(keys).any(|expr| uses_window(expr, &self.input)) {
            return None;
        }
        without_window(&self.input, keys.iter().map(Expr::as_column).collect())
    }

    fn aggregate(&self, input: &Rc<Plan>, keys: &[Expr], window: Option<(Expr, Windows)>) -> Rc<Plan> {
        let mut read = keys.to_vec();
        let mut position = |expr: &Expr| {
            read.iter().position(|known| known == expr).unwrap_or_else(|| {
                read.push(expr.clone());
                read.len() - 1
            })
        };
        let aggregate = |call: &AggregateCall| Aggregate {
            function: call.function.clone(),
            argument: call.argument.as_ref().map(|argument| (position(argument), argument.kind.clone())),
            filter: call.filter.as_ref().map(&mut position),
            distinct: call.distinct,
            result: call.result.clone(),
        };
        let aggregates = self.calls.iter().map(aggregate).collect();
        let window = window.map(|(time, windows)| (position(&time), windows));

        let name = |expr: &Expr| expr.to_sql(&|at| input.columns[at].name.clone());
        let input = input.project(read.into_iter().map(|expr| (name(&expr), expr)).collect());
        let key_column = |column: &Column| match window.is_some() && column.meaning.is_of_window() {
            true => column.clone(),
            false => Column::plain(&column.name, column.kind.clone()),
        };
        let mut columns: Vec<_> = input.columns[..keys.len()].iter().map(key_column).collect();
        columns.extend(self.calls.iter().map(|call| Column::plain(&call.name, call.result.clone())));
        columns.extend(window.iter().flat_map(|_| Column::of_window()));
        Plan::new(Operation::Aggregate { keys: keys.len(), aggregates, window }, vec![input], columns)
    }

    fn grouped(&self, plan: Rc<Plan>, mut positions: Vec<(Expr, usize)>, first_result: usize) -> Grouped {
        let results = self.calls.iter().enumerate();
        positions.extend(results.map(|(at, call)| {
            (Expr::column(self.first_call() + at, call.result.clone()), first_result + at)
        }));
        Grouped { plan, positions, source: self.input.clone() }
    }
}

pub struct Grouped {
    pub plan: Rc<Plan>,
    /// Where each key and each aggregate's result is in the plan.
    positions: Vec<(Expr, usize)>,
    source: Rc<Plan>,
}

impl Grouped {
    /// The same expression over the aggregate's result.
    pub fn rewrite(&self, expr: &Expr) -> std::result::Result<Expr, String> {
        if let Some((_, at)) = self.positions.iter().find(|(known, _)| known == expr) {
            return Ok(self.plan.column(*at));
        }
        if let Some(name) = expr.as_column().map(|at| &self.source.columns[at].name) {
            return Err(format!(
                "`{name}` has many values in a group; add it to GROUP BY, or aggregate it, as in MAX({name})"
            ));
        }
        let arguments = expr
            .arguments
            .iter()
            .map(|argument| self.rewrite(argument))
            .collect::<std::result::Result<_, _>>()?;
        Ok(Expr { kind: expr.kind.clone(), node: expr.node.clone(), arguments })
    }
}

/// `SELECT DISTINCT` and `UNION` group by every column.
pub fn distinct(input: &Rc<Plan>, at: Position) -> Result<Rc<Plan>> {
    let keys = input.everything().into_iter().map(|(_, key)| key).collect();
    let grouped = Grouping { input: input.clone(), window: None, keys, calls: Vec::new() }.plan(at)?;
    let outputs = input.everything().into_iter().map(|(name, key)| Ok((name, grouped.rewrite(&key)?)));
    Ok(grouped.plan.project(crate::error::At::at(outputs.collect::<std::result::Result<_, String>>(), at)?))
}

fn uses_window(expr: &Expr, input: &Plan) -> bool {
    expr.columns().any(|at| input.columns[at].meaning.is_of_window())
}

/// `plan` with the row's own time in each of the window's columns, and the windows that were there.
/// `keys` is the grouping's keys, if they are all columns of `plan`.
fn without_window(plan: &Rc<Plan>, keys: Option<Vec<usize>>) -> Option<(Rc<Plan>, Windows)> {
    let input = plan.inputs.first()?;
    let (input, windows) = match &plan.operation {
        Operation::Window { time, windows } => {
            if let Windows::Session { partition, .. } = windows {
                keys.filter(|keys| {
                    keys.iter().all(|key| partition.contains(key))
                        && partition.iter().all(|key| keys.contains(key))
                })?;
            }
            let times = Column::of_window().map(|_| (input.columns[*time].name.clone(), input.column(*time)));
            return Some((input.project([input.everything(), times.into()].concat()), windows.clone()));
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
