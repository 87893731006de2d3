//! Resolves the names and types in a script's statements, in order, and gives a plan for each query.

mod aggregate_call;
mod call;
mod count_window;
mod decorrelate;
mod estimate;
mod expression;
mod from;
mod grouping;
mod grouping_sets;
mod insert;
mod literal;
mod lookup;
mod over;
mod pending;
mod predicate;
mod query;
mod recognize;
mod rejects;
mod scope;
mod select;
mod set_operation;
mod sorting;
mod subquery;
mod table;
mod time_units;
mod versions;
mod window;
mod zone;

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use isobar_dataflow::{Connectors, Reject};
use isobar_relational::{UserFunction, is_function};
use sqlparser::ast::Ident;

use crate::error::{At, Result, suggest, wrong};
use crate::parse::{Attachments, Name, Statement};
use crate::plan::{Operation, Plan, Query, Table};
use crate::{PlanOptions, Script, SqlError};
use pending::Pending;
use scope::Scope;

/// All that could be bound. It can run only if there are no faults.
#[derive(Default)]
pub struct Bound {
    pub queries: Vec<Query>,
    pub tables: Vec<Rc<Table>>,
    pub relations: BTreeMap<String, Rc<Plan>>,
    pub faults: Vec<SqlError>,
}

/// What a query can name.
#[derive(Clone)]
struct Catalog<'a> {
    /// Tables, views and `WITH` queries.
    relations: BTreeMap<String, Rc<Plan>>,
    /// What `CREATE FUNCTION` has named, in capitals.
    functions: BTreeMap<String, String>,
    /// The columns of the queries round this one, the nearest last.
    outer: Vec<Rc<Scope>>,
    options: &'a PlanOptions,
    connectors: &'a dyn Connectors,
    attachments: &'a Attachments,
    notes: &'a Notes,
}

/// What binding writes down on its way.
#[derive(Default)]
struct Notes {
    pending: RefCell<Vec<Pending>>,
    /// Those after which it could go on.
    faults: RefCell<Vec<SqlError>>,
    /// Tables and views whose statements were at fault.
    doubtful_names: RefCell<BTreeSet<String>>,
    /// Whether a fault in this statement may only follow from one that is known.
    is_doubtful: Cell<bool>,
}

pub fn script(script: &Script, options: &PlanOptions, connectors: &dyn Connectors) -> Bound {
    let (notes, mut bound, attachments) = (Notes::default(), Bound::default(), &script.attachments);
    let (relations, functions, outer) = Default::default();
    let mut catalog =
        Catalog { relations, functions, outer, options, connectors, attachments, notes: &notes };
    for statement in &script.statements {
        let fault = catalog.statement(statement, &mut bound).err();
        let is_doubtful = notes.is_doubtful.take();
        if is_doubtful || fault.is_some() {
            notes.doubtful_names.borrow_mut().extend(created_name(statement).cloned());
        }
        bound.faults.append(&mut notes.faults.borrow_mut());
        bound.faults.extend(fault.filter(|fault| !is_doubtful || fault.is_unsupported()));
    }
    if bound.faults.is_empty() && script.faults.is_empty() {
        bound.faults.extend(attachments.misplaced());
        let sides = [(Reject::BAD, &options.dead_letter_table), (Reject::LATE, &options.late_table)];
        let has_queries = !bound.queries.is_empty();
        for (stream, name) in sides
            .into_iter()
            .filter_map(|(stream, name)| Some((stream, name.as_ref().filter(|_| has_queries)?)))
        {
            match catalog.rejects_into(name, stream) {
                Ok(query) => bound.queries.push(query),
                Err(fault) => bound.faults.push(fault),
            }
        }
    }
    Bound { relations: catalog.relations, ..bound }
}

fn created_name(statement: &Statement) -> Option<&String> {
    match statement {
        Statement::CreateTable(table) => Some(&table.name.ident.value),
        Statement::CreateView { name, .. } => Some(&name.ident.value),
        Statement::Unreadable(name) => Some(name),
        _ => None,
    }
}

impl Catalog<'_> {
    fn statement(&mut self, statement: &Statement, bound: &mut Bound) -> Result<()> {
        match statement {
            Statement::CreateTable(definition) => {
                let sorted = definition.query.as_deref().map(|query| self.sorted(query)).transpose()?;
                let given = sorted.as_ref().map(|sorted| sorted.outputs().fields()).unwrap_or_default();
                let table = Rc::new(table::bind(definition, given, self)?);
                bound.tables.push(table.clone());
                self.declare(&definition.name, Plan::scan(table.clone()))?;
                if let (Some(query), Some(sorted)) = (&definition.query, &sorted) {
                    bound.queries.push(insert::bind(&definition.name.ident, &table, &[], query, sorted)?);
                }
            }
            Statement::CreateView { name, columns, query } => {
                let plan = query::rename(self.query(query)?, columns.iter(), &name.ident)?;
                self.declare(name, plan)?;
            }
            Statement::CreateFunction { name, class } => {
                let (own, other) = (name.value.to_uppercase(), class.to_uppercase());
                if is_function(&other) {
                    self.functions.insert(own, other);
                } else if !UserFunction::is_registered(&own) {
                    let advice =
                        format!("write it in Rust and register it as {name}, as docs/sql-functions.md shows");
                    return wrong(name.span, format!("isobar cannot load '{class}'; {advice}"));
                }
            }
            Statement::Unreadable(_) => self.notes.is_doubtful.set(true),
            Statement::Drop { name, if_exists } => {
                if self.relations.remove(&name.value).is_none() && !if_exists {
                    self.find(name)?;
                }
            }
            Statement::Select(at, query) => {
                let sorted = self.sorted(query)?;
                if bound.queries.iter().any(|query| query.into.is_none()) {
                    let advice = "INSERT the others INTO tables with 'connector' = 'print'";
                    return wrong(*at, format!("a script can print one SELECT; {advice}"));
                }
                let plan = zone::in_local_time(&sorted.plan).at(*at)?;
                bound.queries.push(Query {
                    at: *at,
                    plan,
                    into: None,
                    order: sorted.order,
                    shown: sorted.width,
                });
            }
            Statement::Insert { table: name, columns, query } => {
                let (table, sorted) = (self.find_table(name)?, self.sorted(query)?);
                bound.queries.push(insert::bind(name, &table, columns, query, &sorted)?);
            }
        }
        Ok(())
    }

    /// Records a fault after which binding goes on with a guess, to find others.
    fn note(&self, fault: SqlError) {
        self.notes.faults.borrow_mut().push(fault);
        self.notes.is_doubtful.set(true);
    }

    fn declare(&mut self, name: &Name, plan: Rc<Plan>) -> Result<()> {
        let Name { ident, if_not_exists } = name;
        if self.relations.contains_key(&ident.value) && !if_not_exists {
            return wrong(ident.span, format!("`{}` already exists; choose another name", ident.value));
        }
        self.relations.entry(ident.value.clone()).or_insert(plan);
        Ok(())
    }

    /// With the options of the hint that follows the name, if one does.
    fn find(&self, name: &Ident) -> Result<Rc<Plan>> {
        if self.notes.doubtful_names.borrow().contains(&name.value) {
            self.notes.is_doubtful.set(true);
        }
        let Some(found) = self.relations.get(&name.value) else {
            let advice = suggest(&name.value, self.relations.keys().map(String::as_str));
            return wrong(name.span, format!("there is no table `{}`; {advice}", name.value));
        };
        match (self.attachments.options(name), &found.operation) {
            (None, _) => Ok(found.clone()),
            (Some(more), Operation::Scan(table)) => {
                let hinted = Table { options: [&table.options[..], more].concat(), ..(**table).clone() };
                Ok(Plan::scan(table::follow_options(hinted, self)?.into()))
            }
            _ => wrong(name.span, format!("`{}` is a view, and only a table has OPTIONS", name.value)),
        }
    }

    fn find_table(&self, name: &Ident) -> Result<Rc<Table>> {
        match &self.find(name)?.operation {
            Operation::Scan(table) => Ok(table.clone()),
            _ => wrong(name.span, format!("`{}` is a view, and a table is needed here", name.value)),
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::assert_refused;

    #[test]
    fn statements_see_only_what_is_declared_before_them() {
        assert_refused(&[
            ("SELECT id FROM ^tt", "did you mean `t`?"),
            ("CREATE VIEW ^t AS SELECT 1", "`t` already exists"),
            ("DROP TABLE t; SELECT * FROM ^t", "there is no table `t`"),
            ("SELECT 1; ^SELECT 2", "can print one SELECT"),
            ("CREATE FUNCTION ^f AS 'org.example.F'; SELECT 1", "write it in Rust"),
        ]);
    }
}
