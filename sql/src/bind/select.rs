//! One `SELECT`: its source, `WHERE`, `GROUP BY`, `HAVING` and list of outputs.

use std::collections::HashSet;
use std::rc::Rc;

use isobar_dataflow::Type;
use isobar_relational::Expr;
use sqlparser::ast::{self, Distinct, GroupByExpr, SelectItem, SelectItemQualifiedWildcardKind, Spanned};

use super::Catalog;
use super::expression::{Binder, start_of};
use super::grouping::{self, Grouping};
use super::scope::Scope;
use crate::Position;
use crate::error::{At, Result, unsupported, wrong};
use crate::plan::{Operation, Plan};

/// A column of the result, over the source's columns and the aggregates after them.
struct Output {
    name: String,
    expr: Expr,
    at: Position,
}

impl Catalog<'_> {
    pub fn select(&self, select: &ast::Select) -> Result<Rc<Plan>> {
        let at = select.select_token.0.span.into();
        refuse_other_clauses(select, at)?;
        let (source, qualifier) = match &select.from[..] {
            [] => (Plan::new(Operation::Values(vec![Vec::new()]), Vec::new(), Vec::new()), None),
            [only] if only.joins.is_empty() => self.relation(&only.relation)?,
            [only] => return unsupported(only.joins[0].relation.span(), "JOIN"),
            [_, second, ..] => return unsupported(second.relation.span(), "JOIN, which a comma in FROM is,"),
        };
        let scope = Scope::new(qualifier, &source.columns);
        let mut plan = source.clone();
        if let Some(condition) = &select.selection {
            plan = plan.filter(Binder::new(self, &scope, "WHERE").condition(condition)?);
        }

        let keys = match &select.group_by {
            GroupByExpr::Expressions(keys, modifiers) if modifiers.is_empty() => keys,
            _ => return unsupported(at, "GROUP BY ALL"),
        };
        refuse_aliases(keys, select, &scope)?;
        let mut grouping = Grouping::bind(self, &scope, plan, keys)?;
        let mut binder = Binder::aggregating(self, &scope, &mut grouping);
        let outputs = outputs(&select.projection, &mut binder, &scope)?;
        let having =
            select.having.as_ref().map(|it| Ok((binder.condition(it)?, start_of(it)))).transpose()?;

        let outputs = if keys.is_empty() && having.is_none() && !grouping.has_aggregates() {
            plan = grouping.input;
            outputs.into_iter().map(|output| (output.name, output.expr)).collect()
        } else {
            let grouped = grouping.plan(at)?;
            plan = grouped.plan.clone();
            if let Some((condition, at)) = having {
                plan = plan.filter(grouped.rewrite(&condition).at(at)?);
            }
            let rewrite = |output: Output| Ok((output.name, grouped.rewrite(&output.expr).at(output.at)?));
            outputs.into_iter().map(rewrite).collect::<Result<_>>()?
        };
        let plan = plan.project(outputs);
        if matches!(select.distinct, Some(Distinct::Distinct)) {
            grouping::distinct(&plan, at)
        } else {
            Ok(plan)
        }
    }
}

fn outputs(items: &[SelectItem], binder: &mut Binder, scope: &Scope) -> Result<Vec<Output>> {
    let mut outputs: Vec<Output> = Vec::new();
    for item in items {
        let every_column = |at: Position| {
            let columns = scope.columns.iter().enumerate();
            columns.map(move |(index, it)| Output {
                name: it.name.clone(),
                expr: Expr::column(index, it.kind.clone()),
                at,
            })
        };
        match item {
            SelectItem::UnnamedExpr(expr) => {
                let name = own_name(expr).map_or_else(|| format!("EXPR${}", outputs.len()), str::to_owned);
                outputs.push(Output { name, expr: binder.bind(expr)?, at: start_of(expr) });
            }
            SelectItem::ExprWithAlias { expr, alias } => {
                outputs.push(Output {
                    name: alias.value.clone(),
                    expr: binder.bind(expr)?,
                    at: start_of(expr),
                });
            }
            SelectItem::Wildcard(star) if scope.columns.is_empty() => {
                return wrong(star.wildcard_token.0.span, "`*` needs a FROM");
            }
            SelectItem::Wildcard(star) => outputs.extend(every_column(star.wildcard_token.0.span.into())),
            SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(name), _) => {
                let path: Vec<_> = name.0.iter().filter_map(|part| part.as_ident().cloned()).collect();
                if matches!(&path[..], [table] if scope.qualifier == Some(&table.value)) {
                    outputs.extend(every_column(name.span().into()));
                    continue;
                }
                let row = scope.resolve(&path)?;
                let Type::Row(fields) = &row.kind else {
                    return wrong(name.span(), format!("{name} is not a table or a row"));
                };
                for field in fields {
                    let expr = row.clone().field(&field.name).at(name.span())?;
                    outputs.push(Output { name: field.name.clone(), expr, at: name.span().into() });
                }
            }
            _ => return unsupported(item.span(), "this kind of output"),
        }
    }
    // As in Flink, a name that is taken gets a number.
    let mut taken = HashSet::new();
    for Output { name, .. } in &mut outputs {
        let mut candidates =
            std::iter::once(name.clone()).chain((0..).map(|number| format!("{name}{number}")));
        *name = candidates.find(|candidate| taken.insert(candidate.clone())).unwrap_or_default();
    }
    Ok(outputs)
}

fn own_name(expr: &ast::Expr) -> Option<&str> {
    match expr {
        ast::Expr::Identifier(name) => Some(&name.value),
        ast::Expr::CompoundIdentifier(path) => Some(&path.last()?.value),
        ast::Expr::Nested(inner) => own_name(inner),
        _ => None,
    }
}

/// Other databases take an output's name or number in `GROUP BY`. Flink does not.
fn refuse_aliases(keys: &[ast::Expr], select: &ast::Select, scope: &Scope) -> Result<()> {
    let is_alias = |name: &ast::Ident| {
        select
            .projection
            .iter()
            .any(|item| matches!(item, SelectItem::ExprWithAlias { alias, .. } if alias.value == name.value))
    };
    let refers_to_output = |key: &&ast::Expr| match key {
        ast::Expr::Identifier(name) => !scope.has(name) && is_alias(name),
        ast::Expr::Value(literal) => matches!(literal.value, ast::Value::Number(..)),
        _ => false,
    };
    keys.iter().find(refers_to_output).map_or(Ok(()), |key| {
        wrong(
            start_of(key),
            "GROUP BY cannot name an output by its alias or number; repeat its expression here",
        )
    })
}

fn refuse_other_clauses(select: &ast::Select, at: Position) -> Result<()> {
    let clauses = [
        (matches!(select.distinct, Some(Distinct::On(_))), "DISTINCT ON"),
        (select.top.is_some(), "TOP"),
        (select.into.is_some(), "SELECT INTO"),
        (!select.lateral_views.is_empty(), "LATERAL VIEW"),
        (!select.cluster_by.is_empty(), "CLUSTER BY"),
        (!select.distribute_by.is_empty(), "DISTRIBUTE BY"),
        (!select.sort_by.is_empty(), "SORT BY"),
        (!select.named_window.is_empty(), "a WINDOW for OVER"),
        (select.qualify.is_some(), "QUALIFY"),
    ];
    clauses.iter().find(|(present, _)| *present).map_or(Ok(()), |(_, clause)| unsupported(at, clause))
}
