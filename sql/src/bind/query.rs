//! The parts of a query outside one `SELECT`: `WITH`, `UNION`, `VALUES` and what follows `FROM`.

use std::rc::Rc;

use isobar_dataflow::Type;
use isobar_relational::{Expr, common_type};
use sqlparser::ast::{self, Ident, ObjectName, SetExpr, SetOperator, SetQuantifier, Spanned, TableFactor};

use super::expression::Binder;
use super::scope::Scope;
use super::{Catalog, grouping};
use crate::Position;
use crate::error::{At, Result, unsupported, wrong};
use crate::plan::{Column, Meaning, Operation, Plan};

/// Views that each use the one before twice would otherwise give a plan of any size.
const MAX_OPERATORS: usize = 1000;

impl Catalog<'_> {
    pub fn query(&self, query: &ast::Query) -> Result<Rc<Plan>> {
        let at = start_of(&query.body);
        if let Some(order) = &query.order_by {
            return unsupported(order.span(), "ORDER BY");
        }
        if let Some(limit) = &query.limit_clause {
            return unsupported(limit.span(), "LIMIT");
        }
        if query.fetch.is_some() || !query.locks.is_empty() || query.for_clause.is_some() {
            return unsupported(at, "FETCH or FOR after a query");
        }
        let Some(with) = &query.with else { return self.body(&query.body) };
        if with.recursive {
            return unsupported(with.with_token.0.span, "WITH RECURSIVE");
        }
        let mut inner = self.clone();
        for ast::Cte { alias, query, .. } in &with.cte_tables {
            let plan =
                rename(inner.query(query)?, alias.columns.iter().map(|column| &column.name), &alias.name)?;
            inner.relations.insert(alias.name.value.clone(), plan);
        }
        inner.body(&query.body)
    }

    fn body(&self, body: &SetExpr) -> Result<Rc<Plan>> {
        let at = start_of(body);
        let plan = match body {
            SetExpr::Select(select) => self.select(select)?,
            SetExpr::Query(query) => self.query(query)?,
            SetExpr::Values(values) => self.values(values, at)?,
            SetExpr::SetOperation { left, op: SetOperator::Union, set_quantifier, right } => {
                let all = union(self.body(left)?, self.body(right)?).at(start_of(right))?;
                match set_quantifier {
                    SetQuantifier::All => all,
                    SetQuantifier::None | SetQuantifier::Distinct => grouping::distinct(&all, at)?,
                    _ => return unsupported(start_of(right), "UNION BY NAME"),
                }
            }
            SetExpr::SetOperation { op, right, .. } => return unsupported(start_of(right), &op.to_string()),
            _ => return unsupported(at, "this kind of query"),
        };
        if plan.size > MAX_OPERATORS {
            return wrong(
                at,
                format!(
                    "with its views written out, the query has over {MAX_OPERATORS} operators, which is the limit"
                ),
            );
        }
        Ok(plan)
    }

    fn values(&self, values: &ast::Values, at: Position) -> Result<Rc<Plan>> {
        let (scope, width) = (Scope::new(None, &[]), values.rows[0].len());
        if let Some(row) = values.rows.iter().find(|row| row.len() != width) {
            return wrong(
                row.span(),
                format!("this row has {} values, and the first has {width}", row.len()),
            );
        }
        let (mut columns, mut rows) = (Vec::new(), vec![Vec::new(); values.rows.len()]);
        for column in 0..width {
            let cells = values.rows.iter().map(|row| Binder::new(self, &scope, "VALUES").bind(&row[column]));
            let (kind, cells) =
                Expr::unify(cells.collect::<Result<_>>()?, &format!("the values in column {}", column + 1))
                    .at(at)?;
            columns.push(Column::plain(format!("EXPR${column}"), kind));
            rows.iter_mut().zip(cells).for_each(|(row, cell)| row.push(cell));
        }
        Ok(Plan::new(Operation::Values(rows), Vec::new(), columns))
    }

    /// What follows `FROM`, with the name that qualifies its columns.
    pub fn relation<'q>(&self, factor: &'q TableFactor) -> Result<(Rc<Plan>, Option<&'q str>)> {
        let (plan, name, alias) = match factor {
            TableFactor::Table { name, version: Some(_), .. } => {
                return unsupported(name.span(), "FOR SYSTEM_TIME AS OF");
            }
            TableFactor::Table { name, sample: Some(_), .. } => {
                return unsupported(name.span(), "TABLESAMPLE");
            }
            TableFactor::Table { name, alias, args: None, .. } => {
                (self.find(simple_name(name)?)?, Some(simple_name(name)?), alias)
            }
            TableFactor::Table { name, alias, args: Some(arguments), .. } => {
                (self.window_function(simple_name(name)?, &arguments.args)?, None, alias)
            }
            TableFactor::TableFunction { expr: ast::Expr::Function(call), alias } => {
                (self.window_function(simple_name(&call.name)?, super::call::arguments(call)?)?, None, alias)
            }
            TableFactor::Derived { lateral: false, subquery, alias, sample: None } => {
                (self.query(subquery)?, None, alias)
            }
            TableFactor::NestedJoin { .. } => return unsupported(factor.span(), "JOIN"),
            TableFactor::Derived { .. } | TableFactor::Function { .. } => {
                return unsupported(factor.span(), "LATERAL");
            }
            _ => return unsupported(factor.span(), "this kind of table"),
        };
        Ok(match alias {
            Some(alias) => {
                (rename(plan, alias.columns.iter().map(|it| &it.name), &alias.name)?, Some(&alias.name.value))
            }
            None => (plan, name.map(|name| name.value.as_str())),
        })
    }
}

pub fn simple_name(name: &ObjectName) -> Result<&Ident> {
    match name.0.iter().map(|part| part.as_ident()).collect::<Vec<_>>()[..] {
        [Some(name)] => Ok(name),
        _ => unsupported(name.span(), "a name with a catalog or a database"),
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

fn union(left: Rc<Plan>, right: Rc<Plan>) -> std::result::Result<Rc<Plan>, String> {
    if left.columns.len() != right.columns.len() {
        return Err(format!(
            "this side of the UNION has {} columns, and the other has {}",
            right.columns.len(),
            left.columns.len()
        ));
    }
    let column = |(a, b): (&Column, &Column)| {
        let mismatch = || {
            format!(
                "`{}` is {} on one side of the UNION and {} on the other; CAST one",
                a.name, a.kind, b.kind
            )
        };
        let meaning = match a.meaning {
            meaning if meaning == b.meaning => meaning,
            meaning if meaning.is_event_time() && b.meaning.is_event_time() => Meaning::EventTime,
            _ => Meaning::Plain,
        };
        Ok(Column {
            name: a.name.clone(),
            kind: common_type(&a.kind, &b.kind).ok_or_else(mismatch)?,
            meaning,
        })
    };
    let columns: Vec<Column> =
        left.columns.iter().zip(&right.columns).map(column).collect::<std::result::Result<_, String>>()?;
    let kinds: Vec<&Type> = columns.iter().map(|column| &column.kind).collect();
    let widen = |side: &Rc<Plan>| {
        let outputs = side
            .everything()
            .into_iter()
            .zip(&kinds)
            .map(|((name, expr), kind)| Ok((name, expr.cast(kind)?)));
        Ok(side.project(outputs.collect::<std::result::Result<_, String>>()?))
    };
    let sides = [left, right].iter().map(widen).collect::<std::result::Result<_, String>>()?;
    Ok(Plan::new(Operation::Union, sides, columns))
}

fn start_of(mut body: &SetExpr) -> Position {
    loop {
        body = match body {
            SetExpr::Select(select) => return select.select_token.0.span.into(),
            SetExpr::SetOperation { left, .. } => left,
            SetExpr::Query(query) => &query.body,
            other => return other.span().into(),
        }
    }
}
