//! The parts of a query outside one `SELECT`: `WITH`, `VALUES`, and the names that it is given.

use std::rc::Rc;

use isobar_relational::Expr;
use sqlparser::ast::{self, Ident, SetExpr, Spanned};

use super::expression::Binder;
use super::scope::Scope;
use super::sorting::SortedPlan;
use super::syntax::start_of_query;
use super::{Catalog, check_size, set_operation};
use crate::Position;
use crate::error::{At, Result, unsupported, wrong};
use crate::plan::{Column, Operation, Plan};

impl Catalog<'_> {
    /// The query's plan for use inside another, where its rows have no order.
    pub fn query(&self, query: &ast::Query) -> Result<Rc<Plan>> {
        self.sorted(query).map(|sorted| sorted.outputs())
    }

    /// The whole query, with the order that it asks for.
    pub fn sorted(&self, query: &ast::Query) -> Result<SortedPlan> {
        if !query.locks.is_empty() || query.for_clause.is_some() {
            return unsupported(start_of_query(&query.body), "FOR after a query");
        }
        let Some(with) = &query.with else { return self.sorted_body(query) };
        if with.recursive {
            return unsupported(with.with_token.0.span, "WITH RECURSIVE");
        }
        let mut inner = self.clone();
        for ast::Cte { alias, query, .. } in &with.cte_tables {
            let plan =
                rename(inner.query(query)?, alias.columns.iter().map(|column| &column.name), &alias.name)?;
            inner.relations.insert(alias.name.value.clone(), plan);
        }
        inner.sorted_body(query)
    }

    /// A query without its `WITH`, `ORDER BY` and `LIMIT`.
    pub fn body(&self, body: &SetExpr) -> Result<Rc<Plan>> {
        let at = start_of_query(body);
        let plan = match body {
            SetExpr::Select(select) => self.select(select, &[])?.plan,
            SetExpr::Query(query) => self.query(query)?,
            SetExpr::Values(values) => self.values(values, at)?,
            SetExpr::SetOperation { left, op, set_quantifier, right } => {
                set_operation::plan([self.body(left)?, self.body(right)?], *op, *set_quantifier)
                    .at(start_of_query(right))?
            }
            _ => return unsupported(at, "this kind of query"),
        };
        check_size(&plan, || at).map(|()| plan)
    }

    fn values(&self, values: &ast::Values, at: Position) -> Result<Rc<Plan>> {
        let scope = Scope::default();
        let width = values.rows[0].len();
        if let Some(row) = values.rows.iter().find(|row| row.len() != width) {
            return wrong(
                row.span(),
                format!("this row has {} values, and the first has {width}", row.len()),
            );
        }
        let mut columns = Vec::new();
        let mut rows = vec![Vec::new(); values.rows.len()];
        for column in 0..width {
            let cells = values.rows.iter().map(|row| Binder::new(self, &scope, "VALUES").bind(&row[column]));
            let (kind, cells) =
                Expr::unify(cells.collect::<Result<_>>()?, &format!("the values in column {}", column + 1))
                    .at(at)?;
            columns.push(Column::plain(format!("EXPR${column}"), kind));
            for (row, cell) in rows.iter_mut().zip(cells) {
                row.push(cell);
            }
        }
        Ok(Plan::new(Operation::Values(rows), Vec::new(), columns))
    }
}

/// Gives the columns these names, if there are any.
pub fn rename<'a>(
    plan: Rc<Plan>,
    names: impl ExactSizeIterator<Item = &'a Ident>,
    owner: &Ident,
) -> Result<Rc<Plan>> {
    match names.len() {
        0 => Ok(plan),
        count if count == plan.columns.len() => {
            Ok(plan
                .project(names.enumerate().map(|(at, name)| (name.value.clone(), plan.column(at))).collect()))
        }
        count => wrong(
            owner.span,
            format!("{owner} names {count} columns, and its query gives {}", plan.columns.len()),
        ),
    }
}
