//! Subqueries and `OVER` calls need an operator under the expression that they are in.
//!
//! Each is bound to a placeholder: a call whose arguments are all that it reads of the row. `GROUP BY`
//! rewrites those like any others, and [`Catalog::plan_placeholders`] then adds the operators.

use std::rc::Rc;

use isobar_relational::{Expr, Node};
use isobar_types::Type;

use super::Catalog;
use super::correlation::is_correlated;
use super::over::{self, OverCall};
use super::subquery::Subquery;
use crate::error::Result;
use crate::plan::{Plan, position_in};

const PREFIX: &str = "$PENDING ";

/// What a placeholder stands for.
#[derive(Clone)]
pub enum Pending {
    Over(OverCall),
    Subquery(Subquery),
}

fn number_of(expr: &Expr) -> Option<usize> {
    if let Node::Call(name) = &expr.node { name.strip_prefix(PREFIX)?.parse().ok() } else { None }
}

/// Whether there is a placeholder anywhere in it.
pub fn is_pending(expr: &Expr) -> bool {
    expr.parts().any(|part| number_of(part).is_some())
}

impl Catalog<'_> {
    /// An expression of this type, which stands for `pending` until it is planned.
    pub fn placeholder(&self, pending: Pending, kind: Type, arguments: Vec<Expr>) -> Expr {
        let mut all = self.state.pending.borrow_mut();
        // The same `OVER` call in two places is computed once.
        let is_same =
            |known: &Pending| matches!((known, &pending), (Pending::Over(a), Pending::Over(b)) if a == b);
        let number = all.iter().position(is_same).unwrap_or(all.len());
        if number == all.len() {
            all.push(pending);
        }
        Expr { kind, node: Node::Call(format!("{PREFIX}{number}")), arguments }
    }

    fn pending(&self, placeholder: &Expr) -> Option<Pending> {
        Some(self.state.pending.borrow()[number_of(placeholder)?].clone())
    }

    /// Gives the plan more columns, and makes the expressions read those in place of their placeholders.
    pub fn plan_placeholders(&self, mut plan: Rc<Plan>, exprs: &mut [Expr]) -> Result<Rc<Plan>> {
        loop {
            let mut ready = Vec::new();
            let parts = exprs.iter().flat_map(Expr::parts);
            for part in
                parts.filter(|part| number_of(part).is_some() && !part.arguments.iter().any(is_pending))
            {
                position_in(&mut ready, part);
            }
            // Those with no other placeholder inside them can be planned now.
            let mut overs = Vec::new();
            let mut subquery = None;
            for placeholder in ready {
                match self.pending(&placeholder) {
                    Some(Pending::Over(call)) => overs.push((placeholder, call)),
                    Some(Pending::Subquery(found)) => subquery = subquery.or(Some((placeholder, found))),
                    None => {}
                }
            }
            // `OVER` goes first, since it can use event time, which a join ends.
            let values = match subquery {
                _ if !overs.is_empty() => over::add_first_window(&mut plan, overs),
                Some((placeholder, subquery)) => {
                    let value = subquery.add_to(&mut plan, &placeholder.arguments, false)?;
                    vec![(placeholder, value)]
                }
                None => return Ok(plan),
            };
            let value_of =
                |part: &Expr| values.iter().find(|(known, _)| known == part).map(|(_, value)| value.clone());
            for expr in exprs.iter_mut() {
                *expr = expr.replace(&value_of);
            }
        }
    }

    /// `WHERE` or `HAVING`. What reads an outer query's columns is left in a filter at the top, to be lifted
    /// out.
    pub fn plan_condition(&self, plan: Rc<Plan>, condition: Expr) -> Result<Rc<Plan>> {
        let mut plain = condition.conjuncts();
        let width = plan.columns.len();
        let nesting: Vec<_> = plain.extract_if(.., |condition| is_pending(condition)).collect();
        let mut correlated: Vec<_> = plain.extract_if(.., |condition| is_correlated(condition)).collect();
        let mut plan = plan.filter_all(plain);
        for mut condition in nesting {
            match self.pending(&condition) {
                Some(Pending::Subquery(subquery)) if !condition.arguments.iter().any(is_pending) => {
                    condition = subquery.add_to(&mut plan, &condition.arguments, true)?;
                }
                _ => plan = self.plan_placeholders(plan, std::slice::from_mut(&mut condition))?,
            }
            if is_correlated(&condition) {
                correlated.push(condition);
            } else {
                plan = plan.filter(condition);
            }
        }
        Ok(plan.filter_here(correlated).select_columns(0..width))
    }
}
