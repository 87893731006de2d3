//! Fits a query's outputs to the table that takes them, for `INSERT INTO` and `CREATE TABLE … AS`.

use std::rc::Rc;

use isobar_relational::{Expr, can_assign};
use isobar_types::Field;
use sqlparser::ast::{self, Ident};

use super::sorting::SortedPlan;
use crate::error::{At, BindError, Result, invalid, suggest, wrong};
use crate::plan::{Query, Table};

/// `sorted` is what `query` was bound to. Columns go by position, or by the list of `named` ones, and
/// those not named are NULL.
pub fn bind(
    name: &Ident,
    table: &Table,
    named: &[Ident],
    query: &ast::Query,
    sorted: &SortedPlan,
) -> Result<Query> {
    if !sorted.order.is_empty() && query.limit_clause.is_none() && query.fetch.is_none() {
        return wrong(
            name.span,
            "a table takes rows as they come; ORDER BY event time first, or add a LIMIT",
        );
    }
    let plan = sorted.outputs();
    let table = Rc::new(table.written());
    let targets = target_columns(&table, named)?;
    if targets.len() != plan.columns.len() {
        let given = plan.columns.len();
        let wanted = targets.join(", ");
        return wrong(
            name.span,
            format!("the query gives {given} columns, and {name} takes {}: {wanted}", targets.len()),
        );
    }
    let assign = |field: &Field| -> Result<_, BindError> {
        let value =
            targets.iter().position(|name| *name == field.name).map_or(Expr::null(), |at| plan.column(at));
        if !can_assign(&value.kind, &field.kind) {
            return invalid(format!(
                "`{}` of {name} is {}, and the query gives {}; CAST it",
                field.name, field.kind, value.kind
            ));
        }
        let declared = table.columns.iter().find(|declared| declared.column.name == field.name);
        let kind = declared.map_or(&field.kind, |declared| &declared.column.kind);
        Ok((field.name.clone(), value.cast(kind)?.in_utc()?))
    };
    let outputs = table.stored.iter().map(assign).collect::<Result<_, _>>().at(name.span)?;
    let order = Vec::new();
    let shown = table.stored.len();
    Ok(Query { at: name.span.into(), plan: plan.project(outputs), into: Some(table), order, shown })
}

/// The names of the columns that the query's outputs go to, in order.
fn target_columns<'a>(table: &'a Table, named: &'a [Ident]) -> Result<Vec<&'a str>> {
    let stored = || table.stored.iter().map(|field| field.name.as_str());
    if named.is_empty() {
        return Ok(stored().collect());
    }
    for (at, column) in named.iter().enumerate() {
        if !stored().any(|name| name == column.value) {
            let advice = suggest(&column.value, stored());
            return wrong(column.span, format!("`{}` has no column {column}; {advice}", table.name));
        }
        if named[..at].iter().any(|earlier| earlier.value == column.value) {
            return wrong(column.span, format!("{column} is listed twice"));
        }
    }
    Ok(named.iter().map(|column| column.value.as_str()).collect())
}

#[cfg(test)]
mod tests {
    use crate::testing::{assert_columns, assert_refused};

    #[test]
    fn outputs_take_the_tables_names_and_types() {
        assert_columns(&[
            ("INSERT INTO log SELECT id, 'a' FROM t", "id BIGINT, name STRING"),
            ("INSERT INTO log (name) VALUES ('a')", "id BIGINT, name STRING"),
        ]);
    }

    #[test]
    fn wrong_inserts() {
        assert_refused(&[
            ("INSERT INTO ^log SELECT id FROM t", "gives 1 columns, and log takes 2"),
            ("INSERT INTO ^log SELECT name, name FROM t", "CAST it"),
            ("INSERT INTO log (^nme) VALUES ('a')", "did you mean `name`?"),
            ("INSERT INTO log (id, ^id) VALUES (1, 2)", "listed twice"),
            ("INSERT INTO ^log SELECT COUNT(*), name FROM t GROUP BY name", "can only add them"),
        ]);
    }
}
