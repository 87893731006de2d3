//! Fits a query's outputs to the table that takes them, for `INSERT INTO` and `CREATE TABLE … AS`.

use std::rc::Rc;

use isobar_relational::{Expr, can_assign};
use isobar_types::Field;
use sqlparser::ast::{self, Ident};

use super::sorting::Sorted;
use crate::error::{At, Result, suggest, wrong};
use crate::plan::{Query, Table};

/// `sorted` is what `query` was bound to. Columns go by position, or by the list of `named` ones, and
/// those not named are NULL.
pub fn bind(
    name: &Ident,
    table: &Table,
    named: &[Ident],
    query: &ast::Query,
    sorted: &Sorted,
) -> Result<Query> {
    if !sorted.order.is_empty() && query.limit_clause.is_none() && query.fetch.is_none() {
        return wrong(
            name.span,
            "a table takes rows as they come; ORDER BY event time first, or add a LIMIT",
        );
    }
    let (plan, table) = (sorted.outputs(), Rc::new(table.written()));
    let stored = || table.stored.iter().map(|field| field.name.as_str());
    for (at, column) in named.iter().enumerate() {
        if !stored().any(|name| name == column.value) {
            return wrong(
                column.span,
                format!("`{}` has no column {column}; {}", table.name, suggest(&column.value, stored())),
            );
        }
        if named[..at].iter().any(|earlier| earlier.value == column.value) {
            return wrong(column.span, format!("{column} is listed twice"));
        }
    }
    let targets: Vec<_> = if named.is_empty() {
        stored().collect()
    } else {
        named.iter().map(|it| it.value.as_str()).collect()
    };
    if targets.len() != plan.columns.len() {
        let (given, wanted) = (plan.columns.len(), targets.join(", "));
        return wrong(
            name.span,
            format!("the query gives {given} columns, and {name} takes {}: {wanted}", targets.len()),
        );
    }
    let assign = |field: &Field| {
        let value =
            targets.iter().position(|name| *name == field.name).map_or(Expr::null(), |at| plan.column(at));
        if !can_assign(&value.kind, &field.kind) {
            return Err(format!(
                "`{}` of {name} is {}, and the query gives {}; CAST it",
                field.name, field.kind, value.kind
            ));
        }
        let declared = table.columns.iter().find(|(column, _)| column.name == field.name);
        Ok((
            field.name.clone(),
            value.cast(declared.map_or(&field.kind, |(column, _)| &column.kind))?.in_utc()?,
        ))
    };
    let outputs = table.stored.iter().map(assign).collect::<Result<_, _>>().at(name.span)?;
    let (order, shown) = (Vec::new(), table.stored.len());
    Ok(Query { at: name.span.into(), plan: plan.project(outputs), into: Some(table), order, shown })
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
