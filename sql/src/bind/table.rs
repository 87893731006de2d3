//! Checks a table's definition: its columns, computed columns and watermark.

use std::borrow::Cow;
use std::time::Duration;

use isobar_dataflow::Declaration;
use isobar_relational::{Arithmetic, Expr, Node};
use isobar_types::{Field, Type};
use sqlparser::ast::{self, Ident};

use super::Catalog;
use super::expression::Binder;
use super::scope::Scope;
use super::syntax::start_of;
use crate::error::{At, BindError, Result, unsupported, wrong};
use crate::parse::{ColumnBody, CreateTable, DeclaredType, LikeOption};
use crate::plan::{Column, Table, TableColumn, TimeAttribute, Watermark, time_attribute_of};

/// The table that the statement declares. `given` is the columns of the query after `AS`, if there is one.
pub fn bind(definition: &CreateTable, given: Vec<Field>, catalog: &Catalog) -> Result<Table> {
    let definition = &*with_inferred_columns(definition, catalog)?;
    let name = &definition.name.ident;
    let mut table = Table::empty(name.value.clone(), name.span.into());
    if let Some((model, included)) = &definition.like {
        let model = catalog.find_table(model)?;
        let model = if included.contains(&LikeOption::Metadata) {
            (*model).clone()
        } else {
            without_metadata(&model)
        };
        inherit(&mut table, &model, included);
    }
    add_query_columns(&mut table, given).at(name.span)?;
    table.options.extend(definition.options.iter().cloned());

    for (name, metadata) in &definition.metadata {
        table.metadata.insert(name.value.clone(), metadata.clone());
    }
    let stored = add_stored_columns(&mut table, definition, catalog)?;
    add_columns(&mut table, definition, &stored, catalog)?;
    add_keys(&mut table, definition, &Scope::new(None, &stored))?;
    if let Some((column, strategy)) = &definition.watermark {
        count_in_milliseconds(&mut table, column)?;
        table.watermark = Some(watermark(&table, column, strategy, catalog)?);
    }
    if let Some(watermark) = table.watermark {
        table.columns[watermark.column].column.attribute = TimeAttribute::EventTime;
    }
    apply_options(table, catalog)
}

/// The definition with the columns that its connector finds, if it lists none that the table's rows hold.
fn with_inferred_columns<'a>(definition: &'a CreateTable, catalog: &Catalog) -> Result<Cow<'a, CreateTable>> {
    let is_metadata = |name: &Ident| definition.metadata.iter().any(|(other, _)| other == name);
    let is_physical =
        |(name, body): &(Ident, ColumnBody)| matches!(body, ColumnBody::Stored(_)) && !is_metadata(name);
    if definition.columns.iter().any(is_physical) || definition.like.is_some() || definition.query.is_some() {
        return Ok(Cow::Borrowed(definition));
    }
    let at = definition.name.ident.span;
    let bare = Table {
        options: definition.options.clone(),
        ..Table::empty(definition.name.ident.value.clone(), at.into())
    };
    let Some(inferred) = catalog.connectors.infer(&bare.spec()).map_err(|error| bare.locate(error))? else {
        return Ok(Cow::Borrowed(definition));
    };
    let column = |Field { name, kind }| {
        (
            Ident::with_span(at, name),
            ColumnBody::Stored(DeclaredType { kind, lengths: Vec::new(), nullability: Default::default() }),
        )
    };
    let mut complete = definition.clone();
    complete.columns.splice(..0, inferred.columns.into_iter().map(column));
    if complete.partition.is_empty() {
        complete.partition = inferred.partition.into_iter().map(|name| Ident::with_span(at, name)).collect();
    }
    Ok(Cow::Owned(complete))
}

/// `CREATE TABLE … AS`: a stored column for each of the query's.
fn add_query_columns(table: &mut Table, given: Vec<Field>) -> Result<(), BindError> {
    for (at, Field { name, kind }) in given.into_iter().enumerate() {
        let expr = Expr::column(at, kind.in_zone(None)).out_of_utc(&kind)?;
        let declaration = Declaration { kind: kind.clone(), nullability: Default::default() };
        table.stored.push(Field::new(&name, kind.in_zone(None)));
        table.declarations.insert(name.clone(), declaration);
        table.columns.push(TableColumn { column: Column::plain(name, kind), expr });
    }
    Ok(())
}

/// Gives all the stored columns, inherited ones first, as expressions in the definition see them.
fn add_stored_columns(table: &mut Table, definition: &CreateTable, catalog: &Catalog) -> Result<Vec<Column>> {
    // Computed columns see the stored ones with the types that were declared for them.
    let inherited = table
        .stored
        .iter()
        .flat_map(|field| table.columns.iter().find(|declared| declared.column.name == field.name));
    let mut stored: Vec<_> = inherited.map(|declared| declared.column.delayed(false)).collect();
    for (name, body) in &definition.columns {
        if let ColumnBody::Stored(declared) = body {
            let is_local =
                matches!(declared.kind, Type::Timestamp(_)) && catalog.options.other_time_zone.is_some();
            if is_local && table.metadata.contains_key(&name.value) {
                return wrong(
                    name.span,
                    format!("a time in METADATA is an instant; declare {name} TIMESTAMP_LTZ(3)"),
                );
            }
            if declared.nullability.is_required {
                table.required.push(name.value.clone());
            }
            let declaration = Declaration {
                kind: catalog.with_job_precision(&declared.kind),
                nullability: declared.nullability.clone(),
            };
            table.declarations.insert(name.value.clone(), declaration);
            table
                .stored
                .push(Field::new(&name.value, catalog.with_job_precision(&declared.kind).in_zone(None)));
            stored.push(Column::plain(&name.value, catalog.in_script_zone(&declared.kind)));
        }
    }
    if table.stored.is_empty() {
        return wrong(
            definition.name.ident.span,
            "a table needs a column that is not computed, such as (id INT)",
        );
    }
    Ok(stored)
}

/// Adds each column of the definition, stored or computed, as an expression over what the connector reads.
fn add_columns(
    table: &mut Table,
    definition: &CreateTable,
    stored: &[Column],
    catalog: &Catalog,
) -> Result<()> {
    let read =
        |(at, column): (usize, &Column)| Expr::column(at, column.kind.in_zone(None)).out_of_utc(&column.kind);
    let read: Vec<_> =
        stored.iter().enumerate().map(read).collect::<Result<_, _>>().at(definition.name.ident.span)?;
    let scope = Scope::new(None, stored);
    for (name, body) in &definition.columns {
        if table.columns.iter().any(|declared| declared.column.name == name.value) {
            return wrong(
                name.span,
                format!("the table already has a column `{}`; give this one another name", name.value),
            );
        }
        let expr = match body {
            ColumnBody::Stored(_) => {
                let at = stored.iter().position(|column| column.name == name.value).unwrap_or_default();
                Expr::column(at, stored[at].kind.clone())
            }
            ColumnBody::Computed(expr) => {
                table.formulas.insert(name.value.clone(), expr.to_string());
                Binder::new(catalog, &scope, "a computed column").bind(expr)?
            }
        };
        let column = Column {
            name: name.value.clone(),
            kind: expr.kind.clone(),
            attribute: time_attribute_of(&expr, stored),
        };
        table.columns.push(TableColumn { column, expr: expr.substitute(&read) });
    }
    Ok(())
}

/// The `PRIMARY KEY` and `PARTITIONED BY`, which name stored columns.
fn add_keys(table: &mut Table, definition: &CreateTable, scope: &Scope) -> Result<()> {
    if !definition.primary_key.is_empty() {
        let known = |name: &Ident| scope.find(name).map(|_| name.value.clone());
        table.primary_key = definition.primary_key.iter().map(known).collect::<Result<_>>()?;
    }

    for name in &definition.partition {
        let at = scope.find(name)?;
        if table.partition.contains(&at) {
            return wrong(name.span, format!("{name} is listed twice"));
        }
        table.partition.push(at);
    }
    Ok(())
}

/// Works out what the table's options mean for a query.
pub fn apply_options(mut table: Table, catalog: &Catalog) -> Result<Table> {
    table.changes = catalog.connectors.changes(&table.spec());
    Ok(Table { sampling: super::sampling::bind(&table)?, ..table })
}

/// `LIKE`: takes the model's stored columns, and whatever else is included.
fn inherit(table: &mut Table, model: &Table, included: &[LikeOption]) {
    table.stored = model.stored.clone();
    table.required = model.required.clone();
    table.metadata = model.metadata.clone();
    table.declarations = model.declarations.clone();
    table.formulas = model.formulas.clone();
    for (at, TableColumn { column, expr }) in model.columns.iter().enumerate() {
        if included.contains(&LikeOption::Generated)
            || model.stored.iter().any(|field| field.name == column.name)
        {
            if included.contains(&LikeOption::Watermarks) {
                inherit_watermark(table, model, at);
            }
            let attribute = if column.attribute == TimeAttribute::EventTime {
                TimeAttribute::Plain
            } else {
                column.attribute
            };
            table
                .columns
                .push(TableColumn { column: Column { attribute, ..column.clone() }, expr: expr.clone() });
        }
    }
    if included.contains(&LikeOption::Constraints) {
        table.primary_key = model.primary_key.clone();
    }
    if included.contains(&LikeOption::Partitions) {
        table.partition = model.partition.clone();
    }
    if included.contains(&LikeOption::Options) {
        table.options = model.options.clone();
    }
}

/// Gives the table's next column the watermark that the model has on column `at`, if it has one there.
fn inherit_watermark(table: &mut Table, model: &Table, at: usize) {
    if let Some(watermark) = model.watermark
        && watermark.column == at
    {
        table.watermark = Some(Watermark { column: table.columns.len(), ..watermark });
    }
}

/// Also without the columns that are computed from its `METADATA`.
fn without_metadata(model: &Table) -> Table {
    let kept = Vec::from_iter(
        (0..model.stored.len()).filter(|at| !model.metadata.contains_key(&model.stored[*at].name)),
    );
    let spec = model.spec().select(&kept);
    let mut table = Table { columns: Vec::new(), watermark: None, ..model.clone() };
    table.stored = spec.columns;
    table.partition = spec.partition;
    table.metadata.clear();
    for (at, TableColumn { column, expr }) in model.columns.iter().enumerate() {
        if expr.columns().all(|read| kept.contains(&read)) {
            inherit_watermark(&mut table, model, at);
            let expr = expr.with_columns(&|read| kept.partition_point(|at| *at < read));
            table.columns.push(TableColumn { column: column.clone(), expr });
        }
    }
    table
}

/// Event time has three fraction digits, even if it is computed from an epoch number that has more.
fn count_in_milliseconds(table: &mut Table, name: &Ident) -> Result<()> {
    let is_from_epoch =
        |expr: &Expr| expr.parts().any(|part| part.node == Node::Call("TO_TIMESTAMP_LTZ".into()));
    for TableColumn { column, expr } in &mut table.columns {
        if column.name == name.value
            && is_from_epoch(expr)
            && let Type::Timestamp(precision @ 4..) | Type::Zoned(precision @ 4.., _) = &mut column.kind
        {
            *precision = 3;
            *expr = expr.clone().cast(&column.kind).at(name.span)?;
        }
    }
    Ok(())
}

fn watermark(table: &Table, name: &Ident, strategy: &ast::Expr, catalog: &Catalog) -> Result<Watermark> {
    let columns: Vec<_> = table.columns.iter().map(|declared| declared.column.clone()).collect();
    let scope = Scope::new(None, &columns);
    let at = scope.find(name)?;
    match &columns[at] {
        Column { attribute: TimeAttribute::ProcessingTime, .. } => {
            return wrong(name.span, "processing time has no watermark");
        }
        Column { kind: Type::Timestamp(0..=3) | Type::Zoned(0..=3, _), .. } => {}
        Column { kind, .. } => {
            return wrong(
                name.span,
                format!("event time must be TIMESTAMP(3), and {name} is {kind}; declare or compute it so"),
            );
        }
    }
    let strategy_expr = Binder::new(catalog, &scope, "a watermark").bind(strategy)?;
    let delay = match (&strategy_expr.node, &strategy_expr.arguments[..]) {
        (Node::Column(time), _) if *time == at => Some(0),
        (Node::Arithmetic(operator), [time, shift]) if time.as_column() == Some(at) => {
            let sign = if *operator == Arithmetic::Subtract { 1 } else { -1 };
            shift.as_literal().and_then(|shift| u64::try_from(shift.integer()?.checked_mul(sign)?).ok())
        }
        _ => None,
    };
    match delay {
        Some(micros) => Ok(Watermark { column: at, delay: Duration::from_micros(micros) }),
        None => unsupported(
            start_of(strategy),
            &format!("a watermark other than {name} or {name} - INTERVAL '…' SECOND"),
        ),
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::{assert_columns, assert_refused};

    #[test]
    fn a_table_takes_columns_from_its_definition_or_another_table() {
        assert_columns(&[
            ("CREATE TABLE a (n INT, m AS n + 1); SELECT * FROM a", "n INT, m INT"),
            ("CREATE TABLE a (n INT) LIKE names; SELECT * FROM a", "id INT, name STRING, n INT"),
            (
                "CREATE TABLE a LIKE t (EXCLUDING GENERATED); SELECT * FROM a",
                "id INT, name STRING, ts TIMESTAMP(3)",
            ),
            ("CREATE TABLE a AS SELECT name FROM t", "name STRING"),
        ]);
    }

    #[test]
    fn wrong_definitions() {
        assert_refused(&[
            ("CREATE TABLE ^a (n AS 1)", "a column that is not computed"),
            ("CREATE TABLE a (n INT, ^n INT)", "already has a column `n`"),
            ("CREATE TABLE a (n INT, WATERMARK FOR ^n AS n)", "event time must be TIMESTAMP(3)"),
            ("CREATE TABLE a (n INT) PARTITIONED BY (n, ^n)", "listed twice"),
        ]);
    }
}
