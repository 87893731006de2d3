//! What follows `FROM`: tables, and the joins between them.

use std::rc::Rc;

use isobar_relational::{Comparison, Expr, JoinKind};
use sqlparser::ast::{
    self, Ident, JoinConstraint, JoinOperator, Spanned, TableAlias, TableFactor, TableVersion,
};

use super::conditional::case_when;
use super::decorrelate::{Decorrelator, GlobalAggregate};
use super::expression::Binder;
use super::query::rename;
use super::scope::Scope;
use super::syntax::{arguments, simple_name, start_of};
use super::{Catalog, check_size};
use crate::Position;
use crate::error::{At, BindError, Result, invalid, unsupported, wrong};
use crate::plan::Plan;

/// The rows of a `FROM`, and the names of their columns.
pub struct Relation {
    pub plan: Rc<Plan>,
    pub scope: Scope,
}

impl Relation {
    fn named(plan: Rc<Plan>, name: Option<&Ident>, alias: Option<&TableAlias>) -> Result<Self> {
        let plan = match alias {
            Some(alias) => rename(plan, alias.columns.iter().map(|column| &column.name), &alias.name)?,
            None => plan,
        };
        let name = alias.map(|alias| &alias.name).or(name);
        Ok(Self { scope: Scope::new(name.map(|name| name.value.as_str()), &plan.columns), plan })
    }

    /// The same names for a plan that was built from this one.
    pub fn replaced(mut self, plan: Rc<Plan>) -> Self {
        for (old, new) in self.scope.columns.iter_mut().zip(&plan.columns) {
            old.attribute = new.attribute;
        }
        self.scope.columns.extend_from_slice(&plan.columns[self.scope.columns.len()..]);
        Self { plan, ..self }
    }
}

/// One step of a `FROM`.
struct JoinStep<'q> {
    table: &'q TableFactor,
    kind: JoinKind,
    constraint: &'q JoinConstraint,
}

impl Catalog<'_> {
    /// Joins the tables from left to right. With none there is one empty row.
    pub fn from(&self, tables: &[ast::TableWithJoins]) -> Result<Relation> {
        let mut left = None;
        for ast::TableWithJoins { relation, joins } in tables {
            let first =
                Ok(JoinStep { table: relation, kind: JoinKind::Inner, constraint: &JoinConstraint::None });
            for step in std::iter::once(first).chain(joins.iter().map(step)) {
                let step = step?;
                let joined = match left {
                    Some(left) => self.join(left, &step)?,
                    None if unnested(step.table)?.is_some() => {
                        self.join(Relation::named(Plan::one_row(), None, None)?, &step)?
                    }
                    None => self.table(step.table, false)?,
                };
                check_size(&joined.plan, || step.table.span().into())?;
                left = Some(joined);
            }
        }
        left.map_or_else(|| Relation::named(Plan::one_row(), None, None), Ok)
    }

    fn table(&self, table: &TableFactor, may_have_version: bool) -> Result<Relation> {
        let (mut plan, name, alias) = match table {
            TableFactor::Table { name, version: Some(_), .. } if !may_have_version => {
                return wrong(name.span(), "FOR SYSTEM_TIME AS OF belongs on the right side of a JOIN");
            }
            TableFactor::Table { name, sample: Some(_), .. } => {
                return unsupported(name.span(), "TABLESAMPLE");
            }
            TableFactor::Table { name, alias, args: None, .. } => {
                (self.find(simple_name(name)?)?, Some(simple_name(name)?), alias)
            }
            TableFactor::Table { name, alias, args: Some(ast::TableFunctionArgs { args, .. }), .. } => {
                (self.window_function(simple_name(name)?, args)?, None, alias)
            }
            TableFactor::TableFunction { expr: ast::Expr::Function(call), alias } => {
                (self.window_function(simple_name(&call.name)?, arguments(call)?)?, None, alias)
            }
            TableFactor::Derived { subquery, alias, sample: None, .. } => {
                (self.query(subquery)?, None, alias)
            }
            TableFactor::NestedJoin { table_with_joins, alias } => {
                match self.from(std::slice::from_ref(table_with_joins))? {
                    Relation { plan, scope } if alias.is_some() => {
                        (plan.select_columns(scope.visible), None, alias)
                    }
                    joined => return Ok(joined),
                }
            }
            TableFactor::Function { .. } => {
                return unsupported(table.span(), "LATERAL TABLE(…)");
            }
            _ => return unsupported(table.span(), "this kind of table"),
        };
        if let Some(clause) = alias.as_ref().and_then(|alias| self.attachments.pattern(&alias.name)) {
            plan = self.recognize(&plan, name, clause)?;
        }
        Relation::named(plan, name, alias.as_ref())
    }

    fn join(&self, left: Relation, step: &JoinStep) -> Result<Relation> {
        if let Some(list) = unnested(step.table)? {
            return self.unnest(left, list, step);
        }
        let at = || Position::from(step.table.span());
        let right = match step.table {
            TableFactor::Derived { lateral: true, subquery, alias, .. } => {
                Relation::named(self.inner_query(subquery, &left.scope)?, None, alias.as_ref())?
            }
            table => self.table(table, true)?,
        };
        let mut scope = left.scope.beside(&right.scope).at_lazily(at)?;
        let shared = shared_columns(step.constraint, &left.scope, &right.scope)?;
        let equal =
            |[left, right]: &[usize; 2]| Comparison::Equal.of(scope.column(*left), scope.column(*right));
        let mut conditions: Vec<_> =
            shared.iter().map(|pair| equal(pair).at_lazily(at)).collect::<Result<_>>()?;
        conditions.extend(self.on(step, &scope)?);
        let sides = [left.plan, right.plan];
        let plan = match step.table {
            TableFactor::Derived { lateral: true, .. } => lateral(sides, step.kind, conditions).at(at())?,
            TableFactor::Table { version: Some(TableVersion::ForSystemTimeAsOf(time)), .. } => {
                let as_of = Binder::new(self, &left.scope, "FOR SYSTEM_TIME AS OF").bind(time)?;
                super::temporal_join::join(sides, step.kind, conditions, &as_of, self.connectors)
                    .at_expr(time)?
            }
            TableFactor::Table { version: Some(_), .. } => return unsupported(at(), "this kind of version"),
            _ => Plan::join(sides, step.kind, conditions, None),
        };
        let plan = show_shared_once(plan, &mut scope, &shared, step.kind).at_lazily(at)?;
        Ok(Relation { plan: plan.clone(), scope }.replaced(plan))
    }

    fn on(&self, step: &JoinStep, scope: &Scope) -> Result<Vec<Expr>> {
        let JoinConstraint::On(condition) = step.constraint else { return Ok(Vec::new()) };
        Ok(Binder::new(self, scope, "a join's ON").condition(condition)?.conjuncts())
    }

    fn unnest(&self, left: Relation, list: &ast::Expr, step: &JoinStep) -> Result<Relation> {
        let (TableFactor::Table { alias, with_ordinality, .. }
        | TableFactor::Function { alias, with_ordinality, .. }) = step.table
        else {
            unreachable!("invariant: it unnests")
        };
        let at = start_of(list);
        let list = Binder::new(self, &left.scope, "UNNEST").bind(list)?;
        if list.kind.element().is_none() {
            return wrong(at, format!("UNNEST takes an array or a map, and this is {}", list.kind));
        }
        let (all, position) = left.plan.unnest(list, step.kind == JoinKind::Left);
        let added =
            Vec::from_iter((position + 1..all.columns.len()).chain(with_ordinality.then_some(position)));
        let mut right =
            Relation::named(all.select_columns(added.iter().copied()), None, alias.as_ref())?.scope;
        if let (Some(alias), [only]) =
            (alias.as_ref().filter(|alias| alias.columns.is_empty()), &mut right.columns[..])
        {
            only.name = alias.name.value.clone();
        }
        let scope = left.scope.beside(&right).at(at)?;
        let plan = all.select_columns((0..left.plan.columns.len()).chain(added));
        let conditions = self.on(step, &scope)?;
        match (step.kind, step.constraint, conditions.is_empty()) {
            (JoinKind::Inner, JoinConstraint::On(_) | JoinConstraint::None, _)
            | (JoinKind::Left, JoinConstraint::On(_), true) => {
                Ok(Relation { plan: plan.filter_all(conditions), scope })
            }
            _ => wrong(at, "write CROSS JOIN UNNEST(…), or LEFT JOIN UNNEST(…) ON TRUE"),
        }
    }
}

fn step(join: &ast::Join) -> Result<JoinStep<'_>> {
    let (kind, constraint) = match &join.join_operator {
        JoinOperator::CrossJoin(constraint) => {
            return Ok(JoinStep { table: &join.relation, kind: JoinKind::Inner, constraint });
        }
        JoinOperator::Join(constraint) | JoinOperator::Inner(constraint) => (JoinKind::Inner, constraint),
        JoinOperator::Left(constraint) | JoinOperator::LeftOuter(constraint) => (JoinKind::Left, constraint),
        JoinOperator::Right(constraint) | JoinOperator::RightOuter(constraint) => {
            (JoinKind::Right, constraint)
        }
        JoinOperator::FullOuter(constraint) => (JoinKind::Full, constraint),
        _ => return unsupported(join.relation.span(), "this kind of JOIN"),
    };
    match constraint {
        JoinConstraint::None => wrong(
            join.relation.span(),
            "this JOIN needs ON or USING; for every pair of rows, write CROSS JOIN",
        ),
        _ => Ok(JoinStep { table: &join.relation, kind, constraint }),
    }
}

/// The argument, if the table is a call of `UNNEST`.
fn unnested(table: &TableFactor) -> Result<Option<&ast::Expr>> {
    let (TableFactor::Table { name, args: Some(ast::TableFunctionArgs { args, .. }), .. }
    | TableFactor::Function { name, args, .. }) = table
    else {
        return Ok(None);
    };
    match &args[..] {
        _ if !name.to_string().eq_ignore_ascii_case("UNNEST") => Ok(None),
        [ast::FunctionArg::Unnamed(ast::FunctionArgExpr::Expr(list))] => Ok(Some(list)),
        _ => wrong(name.span(), "UNNEST takes one array or map"),
    }
}

/// The pairs of columns that `USING` or `NATURAL` makes equal.
fn shared_columns(constraint: &JoinConstraint, left: &Scope, right: &Scope) -> Result<Vec<[usize; 2]>> {
    let pair = |name: &Ident| Ok([left.find(name)?, left.columns.len() + right.find(name)?]);
    match constraint {
        JoinConstraint::Using(names) => names.iter().map(|name| pair(simple_name(name)?)).collect(),
        JoinConstraint::Natural => {
            let names = left.visible.iter().map(|at| Ident::new(&left.columns[*at].name));
            names.filter(|name| right.has(name)).map(|name| pair(&name)).collect()
        }
        _ => Ok(Vec::new()),
    }
}

/// Shows each pair of `shared` columns once, and first. A full join gets a column for whichever is there.
fn show_shared_once(
    mut plan: Rc<Plan>,
    scope: &mut Scope,
    shared: &[[usize; 2]],
    kind: JoinKind,
) -> Result<Rc<Plan>, BindError> {
    scope.visible.retain(|at| !shared.as_flattened().contains(at));
    for &[left, right] in shared.iter().rev() {
        let column = match kind {
            JoinKind::Full => {
                let either = Expr::coalesce(vec![plan.column(left), plan.column(right)])?;
                let mut outputs = plan.named_columns();
                outputs.push((scope.columns[left].name.clone(), either));
                plan = plan.project(outputs);
                plan.columns.len() - 1
            }
            JoinKind::Right => right,
            _ => left,
        };
        scope.visible.insert(0, column);
    }
    Ok(plan)
}

/// Joins a subquery that may read the left side's columns.
fn lateral(
    [left, right]: [Rc<Plan>; 2],
    kind: JoinKind,
    mut conditions: Vec<Expr>,
) -> Result<Rc<Plan>, BindError> {
    if kind.preserves(1) {
        return invalid("LATERAL can follow only a comma, JOIN, CROSS JOIN or LEFT JOIN");
    }
    let width = left.columns.len();
    let outer = Decorrelator { outer: left.clone(), moved: Default::default() };
    let Some(global) = GlobalAggregate::of(&right) else {
        return Ok(outer
            .lift(&right)?
            .join_to(&left, kind, conditions)
            .select_columns(0..width + right.columns.len()));
    };
    let (joined, GlobalAggregate { outputs, having, .. }) = outer.attach(&global)?;
    let both: Vec<_> = (0..width).map(|at| joined.column(at)).chain(outputs).collect();
    conditions =
        having.into_iter().chain(conditions.iter().map(|condition| condition.substitute(&both))).collect();
    if kind == JoinKind::Inner {
        return Ok(joined.filter_all(conditions).compute(both));
    }
    let padded = both[width..]
        .iter()
        .map(|value| case_when(Expr::all(conditions.clone()), value.clone(), Expr::null()));
    Ok(joined.compute([both[..width].to_vec(), padded.collect::<Result<_, _>>()?].concat()))
}

#[cfg(test)]
mod tests {
    use crate::testing::{assert_columns, assert_plans, assert_refused};

    #[test]
    fn a_shared_column_is_shown_once_and_first() {
        assert_columns(&[(
            "SELECT * FROM u FULL JOIN names USING (id)",
            "id INT, price DECIMAL(5, 2), ts TIMESTAMP(3), name STRING",
        )]);
    }

    #[test]
    fn kinds_of_join() {
        assert_plans(&[
            ("SELECT name FROM t RIGHT JOIN u ON t.id = u.id", "RightJoin(t, u)"),
            (
                "SELECT rate FROM t JOIN rates FOR SYSTEM_TIME AS OF t.ts AS r ON t.id = r.id",
                "InnerJoin(t, rates)",
            ),
            (
                "SELECT n.name FROM t LEFT JOIN names FOR SYSTEM_TIME AS OF t.pt AS n ON t.id = n.id",
                "Unnest(Lookup(t))",
            ),
            ("SELECT tag FROM nested CROSS JOIN UNNEST(tags) AS tag", "Unnest(nested)"),
            (
                "SELECT n FROM t, LATERAL (SELECT COUNT(*) AS n FROM u WHERE u.id = t.id)",
                "LeftJoin(t, Aggregate(u))",
            ),
        ]);
    }

    #[test]
    fn wrong_joins() {
        assert_refused(&[
            ("SELECT * FROM t JOIN ^u", "needs ON or USING"),
            (
                "SELECT * FROM t JOIN u FOR SYSTEM_TIME AS OF ^t.ts AS a ON t.id = a.id",
                "a table with a PRIMARY KEY",
            ),
            (
                "^SELECT * FROM t JOIN u FOR SYSTEM_TIME AS OF PROCTIME() AS a ON t.id = a.id",
                "a table that ends",
            ),
            ("SELECT * FROM t CROSS JOIN UNNEST(^id)", "takes an array or a map"),
            ("^SELECT * FROM (SELECT RAND() AS r FROM t GROUP BY id), t", "NOW() or RAND() is not supported"),
        ]);
    }
}
