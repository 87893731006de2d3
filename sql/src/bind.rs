//! Resolves the names and types in a script's statements, in order, and gives a plan for each query.
//!
//! A [`Catalog`] binds statements and queries, and an [`expression::Binder`] the expressions of one clause.
//! The two call each other, as SQL's grammar does. Each file adds the methods for one part of the language:
//!
//! - Declarations: `table`, with its `sampling` options, and `describe`, which prints one.
//! - Queries: `query`, `select`, `sorting`, `set_operation`; then `insert` and `rejects`, which write them.
//! - `FROM`: `from`, `temporal_join`, `lookup`, `window`, `recognize`.
//! - Expressions: `scope`, `expression`, `literal`, `predicate`, `call`, `time_units`, `zone`.
//! - Aggregates: `grouping`, `aggregate_call`, `grouping_sets`, `count_window`, `window_fusion`, `estimate`.
//! - What needs an operator under its expression: `pending`, `over`, `subquery`, `correlation`,
//!   `decorrelate`.
//! - Used throughout: `syntax` and `conditional`.

mod aggregate_call;
mod call;
mod conditional;
mod correlation;
mod count_window;
mod decorrelate;
mod describe;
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
mod sampling;
mod scope;
mod select;
mod set_operation;
mod sorting;
mod subquery;
mod syntax;
mod table;
mod temporal_join;
mod time_units;
mod window;
mod window_fusion;
mod zone;

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use isobar_dataflow::{Connectors, Reject};
use isobar_relational::{UserFunction, is_function};
use sqlparser::ast::Ident;

use crate::error::{At, Result, suggest, wrong};
use crate::parse::{Attachments, CreateTable, Name, Statement};
use crate::plan::{Operation, Plan, Query, Table};
use crate::{PlanOptions, Position, Script, SqlError};
use pending::Pending;
use scope::Scope;

/// Views that each use the one before twice would otherwise give a plan of any size.
const MAX_OPERATORS: usize = 1000;

/// All that could be bound. It can run only if there are no faults.
#[derive(Default)]
pub struct BoundScript {
    pub queries: Vec<Query>,
    pub tables: Vec<Rc<Table>>,
    pub relations: BTreeMap<String, Rc<Plan>>,
    /// What each `DESCRIBE` prints.
    pub descriptions: Vec<String>,
    pub faults: Vec<SqlError>,
    /// Whether [`PlanOptions::lists_values`] would change it.
    pub counts_values: bool,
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
    state: &'a BindState,
}

/// What binding records on its way, which all the catalogs of a script share.
#[derive(Default)]
struct BindState {
    /// What each placeholder stands for, by its number.
    pending: RefCell<Vec<Pending>>,
    /// The errors in this statement after which binding could go on.
    faults: RefCell<Vec<SqlError>>,
    /// Tables and views whose statements were at fault.
    faulty_names: RefCell<BTreeSet<String>>,
    /// Whether a fault in this statement may only follow from one that is known.
    follows_fault: Cell<bool>,
    /// Whether an aggregate counts its values in place of listing them.
    counts_values: Cell<bool>,
}

/// Binds each statement in turn. One that is wrong leaves a fault, unless that only follows from another.
pub fn script(script: &Script, options: &PlanOptions, connectors: &dyn Connectors) -> BoundScript {
    let state = BindState::default();
    let mut bound = BoundScript::default();
    let attachments = &script.attachments;
    let mut catalog = Catalog {
        relations: BTreeMap::new(),
        functions: BTreeMap::new(),
        outer: Vec::new(),
        options,
        connectors,
        attachments,
        state: &state,
    };
    for statement in &script.statements {
        let fault = catalog.statement(statement, &mut bound).err();
        let follows_fault = state.follows_fault.take();
        if follows_fault || fault.is_some() {
            state.faulty_names.borrow_mut().extend(created_name(statement).cloned());
        }
        bound.faults.append(&mut state.faults.borrow_mut());
        if let Some(fault) = fault
            && (!follows_fault || fault.is_unsupported())
        {
            bound.faults.push(fault);
        }
    }
    if bound.faults.is_empty() && script.faults.is_empty() {
        if let Some(fault) = attachments.misplaced() {
            bound.faults.push(fault);
        }
        let has_queries = !bound.queries.is_empty();
        for (stream, name) in [(Reject::BAD, &options.dead_letter_table), (Reject::LATE, &options.late_table)]
        {
            let Some(name) = name.as_ref().filter(|_| has_queries) else { continue };
            match catalog.rejects_into(name, stream) {
                Ok(query) => bound.queries.push(query),
                Err(fault) => bound.faults.push(fault),
            }
        }
    }
    BoundScript { relations: catalog.relations, counts_values: state.counts_values.get(), ..bound }
}

/// Refuses a plan of more than [`MAX_OPERATORS`].
fn check_size(plan: &Plan, at: impl FnOnce() -> Position) -> Result<()> {
    if plan.size <= MAX_OPERATORS {
        return Ok(());
    }
    let message = format!(
        "with its views written out, the query has over {MAX_OPERATORS} operators, which is the limit"
    );
    wrong(at(), message)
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
    fn statement(&mut self, statement: &Statement, bound: &mut BoundScript) -> Result<()> {
        match statement {
            Statement::CreateTable(definition) => self.create_table(definition, bound)?,
            Statement::CreateView { name, columns, query } => {
                let plan = query::rename(self.query(query)?, columns.iter(), &name.ident)?;
                self.declare(name, plan)?;
            }
            Statement::CreateFunction { name, class } => self.create_function(name, class)?,
            Statement::Unreadable(_) => self.state.follows_fault.set(true),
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
                let query = Query {
                    at: *at,
                    plan,
                    into: None,
                    order: sorted.order,
                    shown: sorted.width,
                    overwrites: false,
                    static_partition: None,
                };
                insert::check_beside(&query, &bound.queries, self.options)?;
                bound.queries.push(query);
            }
            Statement::Insert(statement) => {
                let query = self.insert(statement)?;
                insert::check_beside(&query, &bound.queries, self.options)?;
                bound.queries.push(query);
            }
            Statement::Describe(name) => {
                bound.descriptions.push(describe::declaration(&name.value, &*self.find(name)?))
            }
        }
        Ok(())
    }

    fn create_table(&mut self, definition: &CreateTable, bound: &mut BoundScript) -> Result<()> {
        let sorted = definition.query.as_deref().map(|query| self.sorted(query)).transpose()?;
        let given = sorted.as_ref().map(|sorted| sorted.outputs().fields()).unwrap_or_default();
        let table = Rc::new(table::bind(definition, given, self)?);
        bound.tables.push(table.clone());
        self.declare(&definition.name, Plan::scan(table.clone()))?;
        if let (Some(query), Some(sorted)) = (&definition.query, &sorted) {
            bound.queries.push(insert::bind(&definition.name.ident, &table, &[], &[], query, sorted)?);
        }
        Ok(())
    }

    /// No Java class is loaded: either `class` names a function that is here, or `name` is already
    /// registered.
    fn create_function(&mut self, name: &Ident, class: &str) -> Result<()> {
        let alias = name.value.to_uppercase();
        let function = class.to_uppercase();
        if is_function(&function) {
            self.functions.insert(alias, function);
        } else if !UserFunction::is_registered(&alias) {
            let advice =
                format!("write it in Rust and register it as {name}, as docs/reference/rust.md shows");
            return wrong(name.span, format!("isobar cannot load '{class}'; {advice}"));
        }
        Ok(())
    }

    /// Records a fault after which binding goes on with a guess, to find others.
    fn report(&self, fault: SqlError) {
        self.state.faults.borrow_mut().push(fault);
        self.state.follows_fault.set(true);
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
        if self.state.faulty_names.borrow().contains(&name.value) {
            self.state.follows_fault.set(true);
        }
        let Some(found) = self.relations.get(&name.value) else {
            let advice = suggest(&name.value, self.relations.keys().map(String::as_str));
            return wrong(name.span, format!("there is no table `{}`; {advice}", name.value));
        };
        match (self.attachments.options(name), &found.operation) {
            (None, _) => Ok(found.clone()),
            (Some(more), Operation::Scan(table)) => {
                let hinted = Table { options: [&table.options[..], more].concat(), ..(**table).clone() };
                Ok(Plan::scan(table::apply_options(hinted, self)?.into()))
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
