//! Checks a table's definition: its columns, computed columns and watermark.

use std::time::Duration;

use isobar_dataflow::{Field, Type};
use isobar_relational::{Arithmetic, Expr, Node};
use sqlparser::ast::{self, Ident};

use super::Catalog;
use super::expression::{Binder, start_of};
use super::scope::Scope;
use crate::error::{Result, unsupported, wrong};
use crate::parse::{ColumnBody, CreateTable, Feature};
use crate::plan::{Column, Meaning, Table, meaning_of};

pub fn bind(definition: &CreateTable, catalog: &Catalog) -> Result<Table> {
    let name = &definition.name.ident;
    let (stored, columns, partition, options) = Default::default();
    let mut table = Table {
        name: name.value.clone(),
        at: name.span.into(),
        stored,
        columns,
        watermark: None,
        partition,
        options,
    };
    if let Some((model, features)) = &definition.like {
        inherit(&mut table, &*catalog.find_table(model)?, features);
    }
    table.options.extend(definition.options.iter().cloned());

    for (name, body) in &definition.columns {
        if let ColumnBody::Stored(declared) = body {
            if declared.zoned {
                catalog.require_utc(name.span, "TIMESTAMP_LTZ")?;
            }
            table.stored.push(Field::new(&name.value, declared.kind.clone()));
        }
    }
    if table.stored.is_empty() {
        return wrong(name.span, "a table needs a column that is not computed, such as (id INT)");
    }
    let stored: Vec<_> =
        table.stored.iter().map(|field| Column::plain(&field.name, field.kind.clone())).collect();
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
        table.columns.push((column, expr));
    }

    for name in &definition.partition {
        let at = scope.find(name)?;
        if table.partition.contains(&at) {
            return wrong(name.span, format!("{name} is listed twice"));
        }
        table.partition.push(at);
    }
    if let Some((column, strategy)) = &definition.watermark {
        table.watermark = Some(watermark(&table, column, strategy, catalog)?);
    }
    if let Some((column, _)) = table.watermark {
        table.columns[column].0.meaning = Meaning::EventTime;
    }
    Ok(table)
}

fn inherit(table: &mut Table, model: &Table, features: &[Feature]) {
    table.stored = model.stored.clone();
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
    if features.contains(&Feature::Partitions) {
        table.partition = model.partition.clone();
    }
    if features.contains(&Feature::Options) {
        table.options = model.options.clone();
    }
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
        Column { kind: Type::Timestamp(0..=3), .. } => {}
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
