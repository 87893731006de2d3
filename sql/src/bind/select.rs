//! One `SELECT`: its clauses in the order in which they apply, and its list of outputs.

use std::collections::HashSet;

use isobar_relational::Expr;
use isobar_types::Type;
use sqlparser::ast::{self, Distinct, GroupByExpr, SelectItem, SelectItemQualifiedWildcardKind, Spanned};

use super::Catalog;
use super::expression::{Binder, Visibility};
use super::from::Relation;
use super::grouping::{self, Grouping};
use super::scope::Scope;
use super::sorting::SortedPlan;
use super::syntax::start_of;
use crate::Position;
use crate::error::{At, Result, unsupported, wrong};

/// A column of the result, over the source's columns and the aggregates after them.
struct Output {
    name: String,
    expr: Expr,
    at: Position,
}

/// An expression, and where the script has it.
struct PlacedExpr {
    expr: Expr,
    at: Position,
}

impl Catalog<'_> {
    /// Binds every clause. `order` is bound here, since it can use what the outputs can.
    pub fn select(&self, select: &ast::Select, order: &[ast::OrderByExpr]) -> Result<SortedPlan> {
        let at = select.select_token.0.span.into();
        refuse_other_clauses(select, at)?;
        let Relation { plan, scope } = self.filtered(self.from(&select.from)?, select.selection.as_ref())?;
        let keys = match &select.group_by {
            GroupByExpr::Expressions(keys, modifiers) if modifiers.is_empty() => keys,
            _ => return unsupported(at, "GROUP BY ALL"),
        };
        refuse_aliases(keys, select, &scope)?;
        let mut grouping = Grouping::bind(self, &scope, plan, keys)?;

        let mut binder = Binder::aggregating(self, &scope, &mut grouping, "HAVING")
            .with_visibility(Visibility::Subqueries);
        let having = match &select.having {
            Some(written) => Some(PlacedExpr { expr: binder.condition(written)?, at: start_of(written) }),
            None => None,
        };
        binder.clause = "SELECT";
        binder.windows = Some(&select.named_window[..]);
        let outputs = outputs(&select.projection, &mut binder, &scope)?;
        binder.aliases = outputs.iter().map(|output| (output.name.clone(), output.expr.clone())).collect();
        let (names, mut exprs): (Vec<_>, Vec<_>) = binder.aliases.iter().cloned().unzip();
        let sort_keys = binder.order(order, &names, &mut exprs)?;
        let is_distinct = matches!(select.distinct, Some(Distinct::Distinct));
        let columns = exprs.len();
        let mut places: Vec<_> = outputs.iter().map(|output| output.at).collect();
        for (written, key) in order.iter().zip(&sort_keys) {
            if key.column >= names.len() {
                places.push(start_of(&written.expr));
            }
        }
        if is_distinct && columns > names.len() {
            return wrong(places[names.len()], "with DISTINCT, ORDER BY can use only the outputs");
        }
        if let Some(condition) = &select.qualify {
            exprs.push(binder.condition(condition)?);
            places.insert(columns, start_of(condition));
        }

        // `exprs` is now the outputs, the other sort keys, and the condition of QUALIFY.
        let mut plan = grouping.input.clone();
        if !keys.is_empty() || having.is_some() || !grouping.calls.is_empty() {
            let grouped = grouping.plan(|input, read| self.plan_placeholders(input, read), at)?;
            plan = grouped.plan.clone();
            if let Some(PlacedExpr { expr, at }) = having {
                plan = self.plan_condition(plan, grouped.rewrite(&expr).at(at)?)?;
            }
            exprs = exprs
                .iter()
                .zip(places)
                .map(|(expr, at)| grouped.rewrite(expr).at(at))
                .collect::<Result<_>>()?;
        }
        plan = self.plan_placeholders(plan, &mut exprs)?;
        let qualify = exprs.drain(columns..).flat_map(Expr::conjuncts).collect();
        plan = plan.filter_all(qualify);
        let name = |at: usize| names.get(at).cloned().unwrap_or_else(|| plan.describe(&exprs[at]));
        plan = plan.project((0..columns).map(|at| (name(at), exprs[at].clone())).collect());
        if is_distinct {
            plan = grouping::distinct(&plan).at(at)?;
        }
        Ok(SortedPlan { plan, width: names.len(), order: sort_keys })
    }

    fn filtered(&self, source: Relation, condition: Option<&ast::Expr>) -> Result<Relation> {
        let Some(condition) = condition else { return Ok(source) };
        let condition = Binder::new(self, &source.scope, "WHERE")
            .with_visibility(Visibility::OuterQuery)
            .condition(condition)?;
        let plan = self.plan_condition(source.plan.clone(), condition)?;
        Ok(source.replaced(plan))
    }
}

fn outputs(items: &[SelectItem], binder: &mut Binder, scope: &Scope) -> Result<Vec<Output>> {
    let mut outputs: Vec<Output> = Vec::new();
    for item in items {
        let every = |columns: Vec<usize>, at: Position| {
            columns.into_iter().map(move |column| Output {
                name: scope.columns[column].name.clone(),
                expr: scope.column(column),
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
            SelectItem::Wildcard(star) => {
                outputs.extend(every(scope.visible.clone(), star.wildcard_token.0.span.into()))
            }
            SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(name), _) => {
                let path: Vec<_> = name.0.iter().filter_map(|part| part.as_ident().cloned()).collect();
                if let [table] = &path[..]
                    && let Some(columns) = scope.table(&table.value)
                {
                    outputs.extend(every(columns.collect(), name.span().into()));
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
    make_names_unique(&mut outputs);
    Ok(outputs)
}

/// As in Flink, a name that is taken gets a number.
fn make_names_unique(outputs: &mut [Output]) {
    let mut taken = HashSet::new();
    for Output { name, .. } in outputs {
        let mut candidates =
            std::iter::once(name.clone()).chain((0..).map(|number| format!("{name}{number}")));
        *name = candidates.find(|candidate| taken.insert(candidate.clone())).unwrap_or_default();
    }
}

/// The name that an output has without an alias, if it is a column.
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
    ];
    clauses.iter().find(|(present, _)| *present).map_or(Ok(()), |(_, clause)| unsupported(at, clause))
}
