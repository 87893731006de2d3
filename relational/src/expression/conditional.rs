//! `AND`, `OR`, `CASE` and `COALESCE`, whose later arguments count only for the rows still undecided.
//!
//! An argument that could fail is evaluated on just those rows, so `n <> 0 AND x / n > 1` is safe.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, UInt32Array};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::compute::kernels::zip::zip;
use arrow::compute::{and_kleene, is_null, or_kleene, take};
use isobar_dataflow::{Batch, Result};
use isobar_types::Type;
use serde::{Deserialize, Serialize};

use super::{Arithmetic, Checked, Expr, Node};

/// A connective of SQL's three-valued logic.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Logic {
    /// False if any operand is false, and otherwise NULL if any is NULL.
    And,
    /// True if any operand is true, and otherwise NULL if any is NULL.
    Or,
}

impl Logic {
    /// Connects one or more conditions.
    pub fn of(self, mut operands: Vec<Expr>) -> Checked {
        if operands.len() == 1 {
            return operands.remove(0).into_condition();
        }
        let operands =
            operands.into_iter().map(Expr::into_condition).collect::<std::result::Result<_, _>>()?;
        Ok(Expr::new(Type::Boolean, Node::Logic(self), operands))
    }

    pub(super) fn evaluate(self, operands: &[Expr], batch: &Batch) -> Result<ArrayRef> {
        let mut result = operands[0].evaluate(batch)?.as_boolean().clone();
        for operand in &operands[1..] {
            // TRUE decides an OR, and FALSE an AND.
            let decided = rows_where(&result, self == Self::Or);
            let next = operand.evaluate_where(batch, &!&decided)?;
            result = match self {
                Self::And => and_kleene(&result, next.as_boolean())?,
                Self::Or => or_kleene(&result, next.as_boolean())?,
            };
        }
        Ok(Arc::new(result))
    }
}

impl Expr {
    /// `CASE`: the result beside the first condition that is true, or else `otherwise`, all in their common type.
    pub fn case(branches: Vec<(Self, Self)>, otherwise: Self) -> Checked {
        let (conditions, mut results): (Vec<_>, Vec<_>) = branches.into_iter().unzip();
        results.push(otherwise);
        let (kind, results) = Self::unify(results, "the results")?;
        let mut conditions = conditions.into_iter();
        let mut arguments = Vec::new();
        for result in results {
            arguments.extend(conditions.next().map(Self::into_condition).transpose()?);
            arguments.push(result);
        }
        Ok(Self::new(kind, Node::Case, arguments))
    }

    /// `COALESCE`: the first that is not NULL, in their common type.
    pub fn coalesce(candidates: Vec<Self>) -> Checked {
        let (kind, candidates) = Self::unify(candidates, "the arguments")?;
        Ok(Self::new(kind, Node::Coalesce, candidates))
    }

    /// Right on the `wanted` rows, and anything on the others.
    fn evaluate_where(&self, batch: &Batch, wanted: &BooleanBuffer) -> Result<ArrayRef> {
        let can_fail = |expr: &Self| match expr.node {
            Node::Arithmetic(operator) => matches!(operator, Arithmetic::Divide | Arithmetic::Remainder),
            Node::Cast { lenient, .. } => !lenient && !expr.arguments[0].kind.is_numeric(),
            Node::Call(_) => true,
            _ => false,
        };
        if wanted.count_set_bits() == batch.rows || !self.parts().any(can_fail) {
            return self.evaluate(batch);
        }
        let wanted_rows =
            Batch::new(batch.columns.clone(), batch.rows).take(wanted.set_indices_u32().collect())?;
        let results = self.evaluate(&wanted_rows)?;
        // A wanted row's result is at the number of wanted rows before it.
        let positions = wanted
            .iter()
            .scan(0, |before, is_wanted| Some(std::mem::replace(before, *before + u32::from(is_wanted))));
        let positions = UInt32Array::new(positions.collect(), Some(NullBuffer::new(wanted.clone())));
        Ok(take(&results, &positions, None)?)
    }
}

/// The rows that have this value, which the NULL ones do not.
fn rows_where(column: &BooleanArray, value: bool) -> BooleanBuffer {
    let matching = if value { column.values().clone() } else { !column.values() };
    column.nulls().map_or_else(|| matching.clone(), |nulls| &matching & nulls.inner())
}

pub fn evaluate_case(arguments: &[Expr], batch: &Batch) -> Result<ArrayRef> {
    let mut undecided = BooleanBuffer::new_set(batch.rows);
    let mut branches = Vec::new();
    for branch in arguments.chunks_exact(2) {
        let condition = branch[0].evaluate_where(batch, &undecided)?;
        let taken = &rows_where(condition.as_boolean(), true) & &undecided;
        undecided = &undecided ^ &taken;
        branches.push((branch[1].evaluate_where(batch, &taken)?, BooleanArray::from(taken)));
    }
    let otherwise = arguments[arguments.len() - 1].evaluate_where(batch, &undecided)?;
    Ok(branches.iter().try_fold(otherwise, |others, (result, taken)| zip(taken, result, &others))?)
}

pub fn evaluate_coalesce(candidates: &[Expr], batch: &Batch) -> Result<ArrayRef> {
    let mut result = candidates[0].evaluate(batch)?;
    for candidate in &candidates[1..] {
        if result.null_count() > 0 {
            let missing = is_null(&result)?;
            result = zip(&missing, &candidate.evaluate_where(batch, missing.values())?, &result)?;
        }
    }
    Ok(result)
}
