//! A join `AS OF` processing time with a table that can be asked for rows by key.

use std::rc::Rc;

use isobar_relational::{Expr, JoinKind, Node};
use isobar_types::Type;

use super::conditional::case_when;
use crate::error::{BindError, Result};
use crate::plan::{Column, JoinKey, Lookup, LookupKey, Operation, Plan, Table};

/// The left side's columns, then the table's. `None` if no condition is one that the table can be asked.
pub fn join(
    left: &Rc<Plan>,
    table: &Rc<Table>,
    kind: JoinKind,
    conditions: &[Expr],
) -> Result<Option<Rc<Plan>>, BindError> {
    let width = left.columns.len();
    let key_of = |condition: &Expr| {
        let JoinKey { sides: [probe, column], .. } =
            JoinKey::of(condition, width).filter(|key| key.strict)?;
        let is_widened = |expr: &Expr| {
            matches!(expr.node, Node::Cast { .. })
                && expr.kind.is_integer()
                && expr.arguments[0].kind.is_integer()
        };
        let column = if is_widened(&column) { &column.arguments[0] } else { &column };
        Some((probe, table.columns[column.as_column()?].expr.as_column()?))
    };
    let (probes, stored): (Vec<_>, Vec<_>) = conditions.iter().filter_map(key_of).unzip();
    if probes.is_empty() {
        return Ok(None);
    }
    let (input, probes) = left.with_exprs(&probes);
    let list = input.columns.len();
    let ordinality = input.columns.len() + 1;
    let of_table = table.columns.iter().map(|declared| declared.expr.with_columns(&|at| ordinality + 1 + at));
    let both: Vec<_> = left.all_columns().chain(of_table).collect();
    let others = conditions
        .iter()
        .filter(|condition| key_of(condition).is_none())
        .map(|condition| condition.substitute(&both))
        .collect();

    let lookup = Lookup {
        table: table.clone(),
        keys: probes.into_iter().zip(stored).map(|(probe, stored)| LookupKey { probe, stored }).collect(),
        condition: Expr::all(others),
    };
    let matches = Column::plain(&table.name, Type::Array(Type::Row(table.stored.clone()).into()));
    let found =
        Plan::new(Operation::Lookup(lookup), vec![input.clone()], [&input.columns[..], &[matches]].concat());
    let (spread, _) = found.unnest(found.column(list), kind == JoinKind::Left);
    let is_matched = spread.column(ordinality).is_null_test().negated()?;
    let names = left
        .columns
        .iter()
        .chain(table.columns.iter().map(|declared| &declared.column))
        .map(|column| column.name.clone());
    // A computed column of the table is NULL too where no row matched.
    let padded = |(at, expr): (usize, Expr)| {
        let needs_test = at >= width && kind == JoinKind::Left && expr.as_column().is_none();
        case_when(needs_test.then(|| is_matched.clone()), expr, Expr::null())
    };
    let outputs: Vec<_> = both.into_iter().enumerate().map(padded).collect::<Result<_, _>>()?;
    Ok(Some(spread.project(names.zip(outputs).collect())))
}
