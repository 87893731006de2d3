//! Expressions that are wrapped only if there is a reason to.

use isobar_relational::Expr;

use crate::error::Checked;

/// `CASE WHEN condition THEN value ELSE otherwise END`, or just the value if there is no condition.
pub fn case_when(condition: Option<Expr>, value: Expr, otherwise: Expr) -> Checked {
    match condition {
        Some(condition) => Ok(Expr::case(vec![(condition, value)], otherwise)?),
        None => Ok(value),
    }
}

/// `NOT test` if `negated`, and otherwise the test.
pub fn negate_if(negated: bool, test: Expr) -> Checked {
    if negated { Ok(test.negated()?) } else { Ok(test) }
}
