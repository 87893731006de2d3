//! How a subquery's expressions refer to the columns of the query round it.

use isobar_relational::Expr;

use crate::plan::{Operation, Plan};

/// In a subquery, the columns of the query round it are numbered from here.
pub const OUTER: usize = 1 << 24;

/// Whether it reads a column of the outer query.
pub fn is_correlated(expr: &Expr) -> bool {
    expr.columns().any(|at| at >= OUTER)
}

/// The outer columns that a plan reads.
pub fn outer_references(plan: &Plan) -> impl Iterator<Item = usize> {
    let conditions = plan
        .parts()
        .filter_map(|part| if let Operation::Filter(test) = &part.operation { Some(test) } else { None });
    conditions.flat_map(Expr::columns).filter_map(|at| at.checked_sub(OUTER))
}
