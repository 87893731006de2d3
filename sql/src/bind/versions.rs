//! `JOIN … FOR SYSTEM_TIME AS OF`: a lookup at processing time, or the version that held at an event time.

use std::rc::Rc;

use isobar_dataflow::{Changes, Connectors};
use isobar_relational::{Expr, JoinKind, Node};
use isobar_types::{SortKey, Type};

use super::subquery::when;
use crate::plan::{AsOf, JoinKey, Meaning, Operation, Plan, Rank, Table, meaning_of, position_in};

const NOT_VERSIONED: &str = "a join AS OF event time needs versions: a table with a PRIMARY KEY and a WATERMARK, \
    or a view of each key's latest row, by ROW_NUMBER() OVER (PARTITION BY key ORDER BY time DESC) = 1";

pub fn join(
    [left, right]: [Rc<Plan>; 2],
    kind: JoinKind,
    mut conditions: Vec<Expr>,
    time: &Expr,
    connectors: &dyn Connectors,
) -> Result<Rc<Plan>, String> {
    if kind.preserves(1) {
        return Err("FOR SYSTEM_TIME AS OF can follow only JOIN or LEFT JOIN".into());
    }
    let time = match (meaning_of(time, &left.columns), time.as_column()) {
        (Meaning::ProcessingTime, _) if right.updating => {
            return Err("a join AS OF processing time looks up a table, and this one updates its rows".into());
        }
        (Meaning::ProcessingTime, _) => {
            if let Operation::Scan(table) = &right.operation
                && connectors.looks_up(&table.spec())
                && let Some(joined) = super::lookup::join(&left, table, kind, &conditions)?
            {
                return Ok(joined);
            }
            return Ok(Plan::join([left, right], kind, conditions, Some(AsOf::Now)));
        }
        (meaning, Some(at)) if meaning.is_event_time() && !left.updating => at,
        _ => {
            return Err(
                "AS OF takes the left side's event time or processing time, passed on unchanged".into()
            );
        }
    };
    let (versions, width) = (Versions::of(&right).ok_or(NOT_VERSIONED)?, left.columns.len());
    let mut keys = Vec::new();
    for column in versions.key {
        let is_column = |expr: &Expr| {
            matches!(&expr.node, Node::Cast { .. }) && expr.arguments[0].as_column() == Some(column)
        };
        let is_key = |it: &Expr| {
            JoinKey::of(it, width)
                .is_some_and(|it| it.sides[1].as_column() == Some(column) || is_column(&it.sides[1]))
        };
        let missing = || {
            format!(
                "the join must compare all of the table's key with =, and leaves out `{}`",
                versions.plan.columns[column].name
            )
        };
        keys.push(conditions.remove(conditions.iter().position(is_key).ok_or_else(missing)?));
    }
    let joined = Plan::join([left, versions.plan], kind, keys, Some(AsOf::EventTime([time, versions.time])));
    let columns = 0..width + right.columns.len();
    if kind == JoinKind::Inner {
        return Ok(joined.filter_all(conditions).keep(columns));
    }
    let padded =
        |at| when(Expr::all(conditions.clone()).filter(|_| at >= width), joined.column(at), Expr::null());
    Ok(joined.compute(columns.map(padded).collect::<Result<Vec<_>, _>>()?))
}

/// Every row that a table has had.
struct Versions {
    /// The table's columns, and then its key and time if it does not show them.
    plan: Rc<Plan>,
    key: Vec<usize>,
    time: usize,
}

impl Versions {
    fn of(plan: &Rc<Plan>) -> Option<Self> {
        match &plan.operation {
            Operation::Scan(table) if !table.primary_key.is_empty() => {
                // The join itself knows what an update and a deletion do to a key's versions.
                let as_read = || Plan::scan(Table { changes: Changes::Appends, ..(**table).clone() }.into());
                let plan = if plan.updating { as_read() } else { plan.clone() };
                Some(Self { plan, key: table.key(), time: table.watermark?.0 })
            }
            Operation::Rank(Rank { partition, order, limit: 1, window_end: None, .. })
                if !plan.inputs[0].updating =>
            {
                let (input, &[SortKey { column: time, descending: true, .. }]) =
                    (&plan.inputs[0], &order[..])
                else {
                    return None;
                };
                let (plan, key) = (input.with(&[Expr::literal(1, Type::BigInt)]).0, partition.clone());
                input.columns[time].meaning.is_event_time().then_some(Self { plan, key, time })
            }
            Operation::Project(exprs) => {
                let (Self { plan, key, time }, mut exprs) = (Self::of(&plan.inputs[0])?, exprs.clone());
                let mut position = |at| position_in(&mut exprs, &plan.column(at));
                let (time, key) = (position(time), key.into_iter().map(position).collect());
                Some(Self { plan: plan.compute(exprs), key, time })
            }
            _ => None,
        }
    }
}
