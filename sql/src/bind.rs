//! Resolves the names and types in a script's statements, in order, and gives a plan for each query.

mod aggregate_call;
mod call;
mod expression;
mod grouping;
mod literal;
mod predicate;
mod query;
mod scope;
mod select;
mod table;
mod time_units;
mod window;

use std::collections::BTreeMap;
use std::rc::Rc;

use isobar_relational::{Expr, can_assign};
use sqlparser::ast::{self, Ident};

use crate::error::{At, Result, suggest, unsupported, wrong};
use crate::parse::{Name, Statement};
use crate::plan::{Operation, Plan, Query, Table};
use crate::{PlanOptions, Position};

/// The tables, views and `WITH` queries that a query can name.
#[derive(Clone)]
struct Catalog<'a> {
    relations: BTreeMap<String, Rc<Plan>>,
    options: &'a PlanOptions,
}

pub fn queries(statements: &[Statement], options: &PlanOptions) -> Result<Vec<Query>> {
    let mut catalog = Catalog { relations: BTreeMap::new(), options };
    let mut queries: Vec<Query> = Vec::new();
    for statement in statements {
        match statement {
            Statement::CreateTable(definition) => {
                let table = table::bind(definition, &catalog)?;
                let columns = table.columns.iter().map(|(column, _)| column.clone()).collect();
                catalog.declare(
                    &definition.name,
                    Plan::new(Operation::Scan(table.into()), Vec::new(), columns),
                )?;
            }
            Statement::CreateView { name, columns, query } => {
                let plan = query::rename(catalog.query(query)?, columns.iter(), &name.ident)?;
                catalog.declare(name, plan)?;
            }
            Statement::Drop { name, if_exists } => {
                if catalog.relations.remove(&name.value).is_none() && !if_exists {
                    catalog.find(name)?;
                }
            }
            Statement::Select(at, _) if queries.iter().any(|query| query.into.is_none()) => {
                return wrong(
                    *at,
                    "a script can print one SELECT; INSERT the others INTO tables with 'connector' = 'print'",
                );
            }
            Statement::Select(at, query) => {
                queries.push(Query { at: *at, plan: catalog.query(query)?, into: None })
            }
            Statement::Insert { table, columns, query } => {
                queries.push(catalog.insert(table, columns, query)?)
            }
        }
    }
    if queries.is_empty() {
        return wrong(
            Position { line: 1, column: 1 },
            "the script has nothing to run; add a SELECT or an INSERT INTO",
        );
    }
    Ok(queries)
}

impl Catalog<'_> {
    fn declare(&mut self, name: &Name, plan: Rc<Plan>) -> Result<()> {
        let Name { ident, if_not_exists } = name;
        if self.relations.contains_key(&ident.value) && !if_not_exists {
            return wrong(ident.span, format!("`{}` already exists; choose another name", ident.value));
        }
        self.relations.entry(ident.value.clone()).or_insert(plan);
        Ok(())
    }

    fn find(&self, name: &Ident) -> Result<Rc<Plan>> {
        let advice = || suggest(&name.value, self.relations.keys().map(String::as_str));
        let found = self.relations.get(&name.value).cloned();
        found.ok_or_else(|| format!("there is no table `{}`; {}", name.value, advice())).at(name.span)
    }

    fn find_table(&self, name: &Ident) -> Result<Rc<Table>> {
        match &self.find(name)?.operation {
            Operation::Scan(table) => Ok(table.clone()),
            _ => wrong(name.span, format!("`{}` is a view, and a table is needed here", name.value)),
        }
    }

    fn require_utc(&self, at: impl Into<Position>, what: &str) -> Result<()> {
        match &self.options.other_time_zone {
            Some(zone) => {
                unsupported(at, &format!("{what} with a 'table.local-time-zone' of '{zone}' instead of UTC"))
            }
            None => Ok(()),
        }
    }

    /// Columns go by position, or by the list of `named` ones, and those not named are NULL.
    fn insert(&self, name: &Ident, named: &[Ident], query: &ast::Query) -> Result<Query> {
        let (table, plan) = (self.find_table(name)?, self.query(query)?);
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
        let assign = |field: &isobar_dataflow::Field| {
            let value = targets
                .iter()
                .position(|name| *name == field.name)
                .map_or(Expr::null(), |at| plan.column(at));
            if !can_assign(&value.kind, &field.kind) {
                return Err(format!(
                    "`{}` of {name} is {}, and the query gives {}; CAST it",
                    field.name, field.kind, value.kind
                ));
            }
            Ok((field.name.clone(), value.cast(&field.kind)?))
        };
        let outputs = table.stored.iter().map(assign).collect::<std::result::Result<_, _>>().at(name.span)?;
        Ok(Query { at: name.span.into(), plan: plan.project(outputs), into: Some(table) })
    }
}
