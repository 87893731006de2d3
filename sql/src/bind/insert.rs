//! Fits a query's outputs to the table that takes them, for `INSERT INTO` and `CREATE TABLE … AS`.

use std::rc::Rc;

use isobar_relational::{Expr, can_assign};
use isobar_types::Field;
use sqlparser::ast::{self, Ident};

use super::Catalog;
use super::expression::Binder;
use super::scope::Scope;
use super::sorting::SortedPlan;
use crate::PlanOptions;
use crate::error::{At, BindError, Result, invalid, suggest, wrong};
use crate::parse::Insert;
use crate::plan::{Lookup, Operation, Query, Table};

impl Catalog<'_> {
    pub(super) fn insert(
        &self,
        Insert { table: name, overwrites, partition, columns, query }: &Insert,
    ) -> Result<Query> {
        let table = self.find_table(name)?;
        let partition_columns = || table.partition.iter().map(|at| &table.stored[*at]);
        let scope = Scope::new(None, &[]);
        let mut fixed = Vec::new();
        for (column, value) in partition {
            let Some(field) = partition_columns().find(|field| field.name == column.value) else {
                return wrong(
                    column.span,
                    format!("{name} is not PARTITIONED BY {column}; give its value in the query"),
                );
            };
            let value =
                Binder::new(self, &scope, "PARTITION").bind(value)?.cast(&field.kind).at(column.span)?;
            if value.as_literal().is_none() {
                return wrong(
                    column.span,
                    format!("the value of {column} must be a constant {}", field.kind),
                );
            }
            fixed.push((field.name.as_str(), value));
        }
        let value_of =
            |field: &Field| fixed.iter().find(|(name, _)| *name == field.name)?.1.as_literal().cloned();
        let static_partition = partition_columns().map(value_of).collect();
        let bound = bind(name, &table, columns, &fixed, query, &self.sorted(query)?)?;
        Ok(Query { overwrites: *overwrites, static_partition, ..bound })
    }
}

/// All of a script's queries run at once, so refuses one that would have to wait for an `earlier` one.
pub fn check_beside(query: &Query, earlier: &[Query], options: &PlanOptions) -> Result<()> {
    for other in earlier {
        let Some(written) = &other.into else { continue };
        let is_written = |table: &Table| table.overlaps(written);
        let reads_it = query.plan.parts().any(|part| match &part.operation {
            Operation::Scan(table) | Operation::Lookup(Lookup { table, .. }) => is_written(table),
            _ => false,
        });
        let is_same_table = query.into.as_ref().is_some_and(|table| table.name == written.name);
        let partitions =
            query.static_partition.as_ref().zip(other.static_partition.as_ref()).filter(|_| is_same_table);
        let writes_it = query.into.as_deref().is_some_and(is_written)
            && partitions.is_none_or(|(one, other)| one == other);
        let reason = if reads_it && (other.overwrites || options.is_sequential) {
            "reads"
        } else if writes_it && (query.overwrites || other.overwrites) {
            "writes"
        } else {
            continue;
        };
        let message = format!(
            "this query {reason} `{}` while an earlier one writes it, since a script's queries all run at once; put it in a script of its own",
            written.name
        );
        return wrong(query.at, message);
    }
    Ok(())
}

/// `sorted` is what `query` was bound to. Columns go by position, or by the list of `named` ones, and
/// those not named are NULL. The `fixed` ones have their values already.
pub fn bind(
    name: &Ident,
    table: &Table,
    named: &[Ident],
    fixed: &[(&str, Expr)],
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
    let fixed_value =
        |name: &str| fixed.iter().find(|(column, _)| *column == name).map(|(_, value)| value.clone());
    let mut targets = target_columns(&table, named)?;
    targets.retain(|name| fixed_value(name).is_none());
    if targets.len() != plan.columns.len() {
        let given = plan.columns.len();
        let wanted = targets.join(", ");
        return wrong(
            name.span,
            format!("the query gives {given} columns, and {name} takes {}: {wanted}", targets.len()),
        );
    }
    let assign = |field: &Field| -> Result<_, BindError> {
        let given = targets.iter().position(|name| *name == field.name).map(|at| plan.column(at));
        let value = given.or(fixed_value(&field.name)).unwrap_or(Expr::null());
        if !can_assign(&value.kind, &field.kind) {
            return invalid(format!(
                "`{}` of {name} is {}, and the query gives {}; CAST it, or declare the column so",
                field.name, field.kind, value.kind
            ));
        }
        let declared = table.columns.iter().find(|declared| declared.column.name == field.name);
        let kind = declared.map_or(&field.kind, |declared| &declared.column.kind);
        Ok((field.name.clone(), value.cast(kind)?.in_utc()?))
    };
    let outputs = table.stored.iter().map(assign).collect::<Result<_, _>>().at(name.span)?;
    Ok(Query::into_table(name.span.into(), plan.project(outputs), table))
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
