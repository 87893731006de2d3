//! `JOIN … FOR SYSTEM_TIME AS OF`: a lookup at processing time, or the version that held at an event time.

use std::rc::Rc;

use isobar_dataflow::{Changes, Connectors};
use isobar_relational::{Expr, JoinKind, Node};
use isobar_types::{SortKey, Type};

use super::conditional::case_when;
use crate::error::{BindError, Result, invalid};
use crate::plan::{
    AsOf, JoinKey, Operation, Plan, Rank, Table, TimeAttribute, position_in, time_attribute_of,
};

const NOT_VERSIONED: &str = "a join AS OF event time needs versions: a table with a PRIMARY KEY and a WATERMARK, \
    or a view of each key's latest row, by ROW_NUMBER() OVER (PARTITION BY key ORDER BY time DESC) = 1";

/// The left side's columns, and then those of the right side as it was at `time`.
pub fn join(
    [left, right]: [Rc<Plan>; 2],
    kind: JoinKind,
    mut conditions: Vec<Expr>,
    time: &Expr,
    connectors: &dyn Connectors,
) -> Result<Rc<Plan>, BindError> {
    if kind.preserves(1) {
        return invalid("FOR SYSTEM_TIME AS OF can follow only JOIN or LEFT JOIN");
    }
    let time = match (time_attribute_of(time, &left.columns), time.as_column()) {
        (TimeAttribute::ProcessingTime, _) if right.updating => {
            return invalid("a join AS OF processing time looks up a table, and this one updates its rows");
        }
        (TimeAttribute::ProcessingTime, _) => {
            if let Operation::Scan(table) = &right.operation
                && connectors.looks_up(&table.spec())
                && let Some(joined) = super::lookup::join(&left, table, kind, &conditions)?
            {
                return Ok(joined);
            }
            return Ok(Plan::join([left, right], kind, conditions, Some(AsOf::Now)));
        }
        (attribute, Some(at)) if attribute.is_event_time() && !left.updating => at,
        _ => {
            return invalid("AS OF takes the left side's event time or processing time, passed on unchanged");
        }
    };
    let versions = VersionedTable::of(&right).ok_or(NOT_VERSIONED)?;
    let width = left.columns.len();
    let mut keys = Vec::new();
    for column in versions.key {
        let is_column = |expr: &Expr| {
            matches!(&expr.node, Node::Cast { .. }) && expr.arguments[0].as_column() == Some(column)
        };
        let is_key = |condition: &Expr| {
            JoinKey::of(condition, width)
                .is_some_and(|key| key.sides[1].as_column() == Some(column) || is_column(&key.sides[1]))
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
        return Ok(joined.filter_all(conditions).select_columns(columns));
    }
    let padded = |at| {
        case_when(Expr::all(conditions.clone()).filter(|_| at >= width), joined.column(at), Expr::null())
    };
    Ok(joined.compute(columns.map(padded).collect::<Result<Vec<_>, _>>()?))
}

/// Every row that a table has had.
struct VersionedTable {
    /// The table's columns, and then its key and time if it does not show them.
    plan: Rc<Plan>,
    key: Vec<usize>,
    time: usize,
}

impl VersionedTable {
    fn of(plan: &Rc<Plan>) -> Option<Self> {
        match &plan.operation {
            Operation::Scan(table) if !table.primary_key.is_empty() => {
                // The join itself knows what an update and a deletion do to a key's versions.
                let as_read = || Plan::scan(Table { changes: Changes::Appends, ..(**table).clone() }.into());
                let plan = if plan.updating { as_read() } else { plan.clone() };
                Some(Self { plan, key: table.key(), time: table.watermark?.column })
            }
            Operation::Rank(Rank { partition, order, limit: 1, window_end: None, .. })
                if !plan.inputs[0].updating =>
            {
                let (input, &[SortKey { column: time, descending: true, .. }]) =
                    (&plan.inputs[0], &order[..])
                else {
                    return None;
                };
                let plan = input.with_exprs(&[Expr::literal(1, Type::BigInt)]).0;
                let key = partition.clone();
                input.columns[time].attribute.is_event_time().then_some(Self { plan, key, time })
            }
            Operation::Project(exprs) => {
                let Self { plan, key, time } = Self::of(&plan.inputs[0])?;
                let mut exprs = exprs.clone();
                let mut position = |at| position_in(&mut exprs, &plan.column(at));
                let time = position(time);
                let key = key.into_iter().map(position).collect();
                Some(Self { plan: plan.compute(exprs), key, time })
            }
            _ => None,
        }
    }
}
