//! Checks a table's definition: its columns, computed columns and watermark.

use std::time::Duration;

use isobar_dataflow::{Changes, Declaration};
use isobar_relational::{Arithmetic, Expr, Node};
use isobar_types::{Field, Type};
use sqlparser::ast::{self, Ident};

use super::Catalog;
use super::expression::{Binder, start_of};
use super::scope::Scope;
use crate::error::{At, Result, unsupported, wrong};
use crate::parse::{ColumnBody, CreateTable, Feature};
use crate::plan::{Column, Meaning, Table, meaning_of};

/// `given` is the columns of the query after `AS`, if there is one.
pub fn bind(definition: &CreateTable, given: Vec<Field>, catalog: &Catalog) -> Result<Table> {
    let name = &definition.name.ident;
    let (stored, columns, required, metadata, partition, options) = Default::default();
    let mut table = Table {
        name: name.value.clone(),
        at: name.span.into(),
        stored,
        columns,
        watermark: None,
        primary_key: Vec::new(),
        required,
        metadata,
        declarations: Default::default(),
        changes: Changes::Appends,
        sampling: None,
        partition,
        options,
    };
    if let Some((model, features)) = &definition.like {
        let model = catalog.find_table(model)?;
        let model =
            if features.contains(&Feature::Metadata) { (*model).clone() } else { without_metadata(&model) };
        inherit(&mut table, &model, features);
    }
    for (at, Field { name: column, kind }) in given.into_iter().enumerate() {
        let read = Expr::column(at, kind.in_zone(None)).out_of_utc(&kind).at(name.span)?;
        table.stored.push(Field::new(&column, kind.in_zone(None)));
        table
            .declarations
            .insert(column.clone(), Declaration { kind: kind.clone(), nullability: Default::default() });
        table.columns.push((Column::plain(column, kind), read));
    }
    table.options.extend(definition.options.iter().cloned());

    table.metadata.extend(definition.metadata.iter().map(|(name, it)| (name.value.clone(), it.clone())));
    // Computed columns see the stored ones with the types that were declared for them.
    let inherited =
        table.stored.iter().flat_map(|field| table.columns.iter().find(|(it, _)| it.name == field.name));
    let mut stored: Vec<_> = inherited.map(|(column, _)| column.delayed(false)).collect();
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
            table.required.extend(declared.nullability.is_required.then(|| name.value.clone()));
            let declaration =
                Declaration { kind: catalog.held(&declared.kind), nullability: declared.nullability.clone() };
            table.declarations.insert(name.value.clone(), declaration);
            table.stored.push(Field::new(&name.value, catalog.held(&declared.kind).in_zone(None)));
            stored.push(Column::plain(&name.value, catalog.zoned(&declared.kind)));
        }
    }
    if table.stored.is_empty() {
        return wrong(name.span, "a table needs a column that is not computed, such as (id INT)");
    }
    let read =
        |(at, column): (usize, &Column)| Expr::column(at, column.kind.in_zone(None)).out_of_utc(&column.kind);
    let read: Vec<_> = stored.iter().enumerate().map(read).collect::<Result<_, _>>().at(name.span)?;
    let scope = Scope::new(None, &stored);
    for (name, body) in &definition.columns {
        if table.columns.iter().any(|(column, _)| column.name == name.value) {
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
            ColumnBody::Computed(expr) => Binder::new(catalog, &scope, "a computed column").bind(expr)?,
        };
        let column =
            Column { name: name.value.clone(), kind: expr.kind.clone(), meaning: meaning_of(&expr, &stored) };
        table.columns.push((column, expr.substitute(&read)));
    }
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
    if let Some((column, strategy)) = &definition.watermark {
        count_in_milliseconds(&mut table, column)?;
        table.watermark = Some(watermark(&table, column, strategy, catalog)?);
    }
    if let Some((column, _)) = table.watermark {
        table.columns[column].0.meaning = Meaning::EventTime;
    }
    follow_options(table, catalog)
}

/// Works out what the table's options mean for a query.
pub fn follow_options(mut table: Table, catalog: &Catalog) -> Result<Table> {
    table.changes = catalog.connectors.changes(&table.spec());
    Ok(Table { sampling: super::estimate::sampling(&table)?, ..table })
}

fn inherit(table: &mut Table, model: &Table, features: &[Feature]) {
    (table.stored, table.required, table.metadata) =
        (model.stored.clone(), model.required.clone(), model.metadata.clone());
    table.declarations = model.declarations.clone();
    for (at, (column, expr)) in model.columns.iter().enumerate() {
        if features.contains(&Feature::Generated)
            || model.stored.iter().any(|field| field.name == column.name)
        {
            let watermark =
                model.watermark.filter(|(time, _)| *time == at && features.contains(&Feature::Watermarks));
            table.watermark = watermark.map(|(_, delay)| (table.columns.len(), delay)).or(table.watermark);
            let meaning = if column.meaning == Meaning::EventTime { Meaning::Plain } else { column.meaning };
            table.columns.push((Column { meaning, ..column.clone() }, expr.clone()));
        }
    }
    if features.contains(&Feature::Constraints) {
        table.primary_key = model.primary_key.clone();
    }
    if features.contains(&Feature::Partitions) {
        table.partition = model.partition.clone();
    }
    if features.contains(&Feature::Options) {
        table.options = model.options.clone();
    }
}

/// Also without the columns that are computed from its `METADATA`.
fn without_metadata(model: &Table) -> Table {
    let kept = Vec::from_iter(
        (0..model.stored.len()).filter(|at| !model.metadata.contains_key(&model.stored[*at].name)),
    );
    let (spec, mut table) =
        (model.spec().select(&kept), Table { columns: Vec::new(), watermark: None, ..model.clone() });
    (table.stored, table.partition, table.metadata) = (spec.columns, spec.partition, Default::default());
    for (at, (column, expr)) in model.columns.iter().enumerate() {
        if expr.columns().all(|read| kept.contains(&read)) {
            let watermark = model.watermark.filter(|(time, _)| *time == at);
            table.watermark = watermark.map(|(_, delay)| (table.columns.len(), delay)).or(table.watermark);
            table
                .columns
                .push((column.clone(), expr.with_columns(&|read| kept.partition_point(|it| *it < read))));
        }
    }
    table
}

/// Event time has three fraction digits, even if it is computed from an epoch number that has more.
fn count_in_milliseconds(table: &mut Table, name: &Ident) -> Result<()> {
    let is_from_epoch =
        |expr: &Expr| expr.parts().any(|part| part.node == Node::Call("TO_TIMESTAMP_LTZ".into()));
    for (column, expr) in
        table.columns.iter_mut().filter(|(it, expr)| it.name == name.value && is_from_epoch(expr))
    {
        if let Type::Timestamp(precision @ 4..) | Type::Zoned(precision @ 4.., _) = &mut column.kind {
            *precision = 3;
            *expr = expr.clone().cast(&column.kind).at(name.span)?;
        }
    }
    Ok(())
}

fn watermark(
    table: &Table,
    name: &Ident,
    strategy: &ast::Expr,
    catalog: &Catalog,
) -> Result<(usize, Duration)> {
    let columns: Vec<_> = table.columns.iter().map(|(column, _)| column.clone()).collect();
    let scope = Scope::new(None, &columns);
    let at = scope.find(name)?;
    match &columns[at] {
        Column { meaning: Meaning::ProcessingTime, .. } => {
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
        Some(micros) => Ok((at, Duration::from_micros(micros))),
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
