//! `ORDER BY`, `LIMIT`, `OFFSET` and `FETCH`.

use std::rc::Rc;

use isobar_relational::Expr;
use isobar_types::SortKey;
use sqlparser::ast::{self, LimitClause, OrderByExpr, OrderByKind, OrderBySort, SetExpr, Spanned};

use super::expression::Binder;
use super::scope::Scope;
use super::syntax::{start_of, start_of_query};
use super::{Catalog, check_size};
use crate::error::{Result, unsupported, wrong};
use crate::plan::{Plan, position_in};

/// A query's plan, and the order that its final table must be put in.
pub struct SortedPlan {
    pub plan: Rc<Plan>,
    /// The columns after this many are there only to sort by.
    pub width: usize,
    /// Empty if the rows have no order, or arrive in it.
    pub order: Vec<SortKey>,
}

impl SortedPlan {
    /// Without the columns that are there only to sort by.
    pub fn outputs(&self) -> Rc<Plan> {
        self.plan.select_columns(0..self.width)
    }
}

/// As in Flink, NULL is the lowest value unless the key says where it goes.
pub fn sort_key(key: &OrderByExpr, column: usize) -> Result<SortKey> {
    if key.with_fill.is_some() || matches!(key.options.sort, Some(OrderBySort::Using(_))) {
        return unsupported(start_of(&key.expr), "this way of sorting");
    }
    let descending = key.options.sort == Some(OrderBySort::Desc);
    Ok(SortKey { column, descending, nulls_first: key.options.nulls_first.unwrap_or(!descending) })
}

impl Binder<'_> {
    /// Keys name an output, number one or compute a value. One that is no output is added to `exprs`.
    pub fn order(
        &mut self,
        keys: &[OrderByExpr],
        names: &[String],
        exprs: &mut Vec<Expr>,
    ) -> Result<Vec<SortKey>> {
        let mut column = |key: &ast::Expr| match key {
            ast::Expr::Identifier(name) if names.contains(&name.value) => {
                Ok(names.iter().take_while(|output| **output != name.value).count())
            }
            ast::Expr::Value(ast::ValueWithSpan { value: ast::Value::Number(digits, _), span }) => {
                match digits.parse::<usize>() {
                    Ok(number @ 1..) if number <= names.len() => Ok(number - 1),
                    _ => wrong(
                        *span,
                        format!("ORDER BY takes the number of an output, from 1 to {}", names.len()),
                    ),
                }
            }
            _ => Ok(position_in(exprs, &self.bind(key)?)),
        };
        keys.iter().map(|key| sort_key(key, column(&key.expr)?)).collect()
    }
}

impl Catalog<'_> {
    /// The query after its `WITH`.
    pub fn sorted_body(&self, query: &ast::Query) -> Result<SortedPlan> {
        let keys = match &query.order_by {
            None => &[][..],
            Some(ast::OrderBy { kind: OrderByKind::Expressions(keys), interpolate: None }) => keys,
            Some(other) => return unsupported(other.span(), "this kind of ORDER BY"),
        };
        let (offset, count) = self.limits(query)?;
        let SortedPlan { mut plan, width, mut order } = match &*query.body {
            SetExpr::Select(select) => self.select(select, keys)?,
            SetExpr::Query(inner) if keys.is_empty() => self.sorted(inner)?,
            body => {
                let plan = self.body(body)?;
                let (names, mut exprs): (Vec<_>, Vec<_>) = plan.named_columns().into_iter().unzip();
                let scope = Scope::new(None, &plan.columns);
                let order = Binder::new(self, &scope, "ORDER BY").order(keys, &names, &mut exprs)?;
                SortedPlan { plan: plan.with_exprs(&exprs).0, width: names.len(), order }
            }
        };
        check_size(&plan, || start_of_query(&query.body))?;
        let columns = 0..plan.columns.len();
        match (offset, count) {
            (_, Some(0)) => plan = plan.filter(Expr::literal(false, isobar_types::Type::Boolean)),
            (0, None) if plan.rising_time(&order).is_some() => {
                plan = plan.over(Vec::new(), std::mem::take(&mut order), Vec::new())
            }
            (0, None) => {}
            _ => {
                let limit = offset.saturating_add(count.unwrap_or(usize::MAX));
                plan = plan.rank(Vec::new(), order.clone(), offset, limit).select_columns(columns);
                order.retain(|_| plan.updating);
            }
        }
        Ok(SortedPlan {
            plan: if order.is_empty() { plan.select_columns(0..width) } else { plan },
            width,
            order,
        })
    }

    /// How many rows are left out, and how many are then taken.
    fn limits(&self, query: &ast::Query) -> Result<(usize, Option<usize>)> {
        let number = |expr: &ast::Expr| {
            let bound = Binder::new(self, &Scope::default(), "LIMIT").bind(expr)?;
            let number = bound
                .as_literal()
                .filter(|_| bound.kind.is_integer())
                .and_then(|value| usize::try_from(value.integer()?).ok());
            number.map_or_else(|| wrong(start_of(expr), "a number of rows must be whole, and 0 or more"), Ok)
        };
        let (offset, mut count) = match &query.limit_clause {
            None => (None, None),
            Some(LimitClause::LimitOffset { limit, offset, limit_by }) if limit_by.is_empty() => (
                offset.as_ref().map(|offset| number(&offset.value)).transpose()?,
                limit.as_ref().map(number).transpose()?,
            ),
            Some(other) => return unsupported(other.span(), "this kind of LIMIT"),
        };
        if let Some(fetch) = &query.fetch {
            if fetch.with_ties || fetch.percent || count.is_some() {
                return unsupported(start_of_query(&query.body), "FETCH with TIES, PERCENT or a LIMIT");
            }
            count = Some(fetch.quantity.as_ref().map_or(Ok(1), number)?);
        }
        Ok((offset.unwrap_or(0), count))
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::{assert_plans, assert_refused};

    #[test]
    fn orders_and_limits() {
        assert_plans(&[
            ("SELECT id FROM t ORDER BY ts", "Over(t)"),
            ("SELECT id FROM t ORDER BY name LIMIT 3 OFFSET 1", "Rank(t)"),
            ("SELECT id FROM t LIMIT 0", "Filter(t)"),
        ]);
    }

    #[test]
    fn wrong_orders_and_limits() {
        assert_refused(&[
            ("^SELECT id FROM t ORDER BY id", "add a LIMIT"),
            ("SELECT id FROM t ORDER BY ^2 LIMIT 1", "from 1 to 1"),
            ("SELECT DISTINCT id FROM t ORDER BY ^name LIMIT 1", "only the outputs"),
            ("SELECT id FROM t LIMIT ^1.5", "must be whole"),
        ]);
    }
}
