//! `AND`, `OR`, `CASE` and `COALESCE`, whose later arguments count only for the rows still undecided.
//!
//! An argument that could fail is evaluated on just those rows, so `n <> 0 AND x / n > 1` is safe.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, UInt32Array};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::compute::{and_kleene, concat, or_kleene, take};
use isobar_dataflow::{Batch, Result};
use isobar_types::{Type, column, dictionary};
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

    /// Whether there may be a row that it refuses.
    pub(super) fn can_fail(&self) -> bool {
        self.parts().any(|part| match &part.node {
            Node::Arithmetic(operator) => matches!(operator, Arithmetic::Divide | Arithmetic::Remainder),
            Node::Cast { lenient, .. } => !lenient && !part.arguments[0].kind.is_numeric(),
            Node::Call(_) => true,
            Node::Prepared(prepared) => prepared.can_fail(),
            _ => false,
        })
    }

    /// Right on the `wanted` rows, and anything on the others.
    fn evaluate_where(&self, batch: &Batch, wanted: &BooleanBuffer) -> Result<ArrayRef> {
        if wanted.count_set_bits() == batch.rows || !self.can_fail() {
            return self.evaluate(batch);
        }
        if let Node::Prepared(prepared) = &self.node
            && let Some(column) = self.arguments[0].as_column()
            && let Some(results) = prepared.look_up(&batch.columns[column])
        {
            return Ok(dictionary::expand(results?)?);
        }
        let rows = UInt32Array::from_iter_values(wanted.set_indices_u32());
        let mut columns = batch.columns.clone();
        for at in BTreeSet::from_iter(self.columns()) {
            columns[at] = take(&columns[at], &rows, None)?;
        }
        // No other column is read, so its length does not matter.
        let results = self.evaluate(&Batch::new(columns, rows.len()))?;
        // A wanted row's result is at the number of wanted rows before it.
        let positions = wanted
            .iter()
            .scan(0, |before, is_wanted| Some(std::mem::replace(before, *before + u32::from(is_wanted))));
        let positions = UInt32Array::new(positions.collect(), Some(NullBuffer::new(wanted.clone())));
        Ok(take(&results, &positions, None)?)
    }
}

/// The rows that have this value, which the NULL ones do not.
pub fn rows_where(column: &BooleanArray, value: bool) -> BooleanBuffer {
    let matching = if value { column.values().clone() } else { !column.values() };
    column.nulls().map_or_else(|| matching.clone(), |nulls| &matching & nulls.inner())
}

/// Each row's value, as a position among the results of some branches.
struct Choices {
    results: Vec<ArrayRef>,
    positions: Vec<u32>,
    /// The rows that no branch has taken.
    undecided: BooleanBuffer,
}

impl Choices {
    fn new(rows: usize) -> Self {
        Self { results: Vec::new(), positions: vec![0; rows], undecided: BooleanBuffer::new_set(rows) }
    }

    /// Gives these undecided rows the values of the branch. A constant is not repeated for each.
    fn take(&mut self, rows: &BooleanBuffer, branch: &Expr, batch: &Batch) -> Result<()> {
        let results = match branch.as_literal() {
            Some(value) => column::repeat(&branch.kind, value, 1),
            None => branch.evaluate_where(batch, rows)?,
        };
        self.take_results(rows, results);
        Ok(())
    }

    fn take_results(&mut self, rows: &BooleanBuffer, results: ArrayRef) {
        let first: usize = self.results.iter().map(Array::len).sum();
        let step = usize::from(results.len() > 1);
        for row in rows.set_indices() {
            self.positions[row] = (first + row * step) as u32;
        }
        self.results.push(results);
        self.undecided = &self.undecided ^ rows;
    }

    /// The rows that are left get the values of `otherwise`.
    fn finish(mut self, otherwise: &Expr, batch: &Batch) -> Result<ArrayRef> {
        self.take(&self.undecided.clone(), otherwise, batch)?;
        let results = concat(&Vec::from_iter(self.results.iter().map(AsRef::as_ref)))?;
        Ok(dictionary::gather(&results, &self.positions.into())?)
    }
}

pub fn evaluate_case(arguments: &[Expr], batch: &Batch) -> Result<ArrayRef> {
    let mut choices = Choices::new(batch.rows);
    for branch in arguments.chunks_exact(2) {
        let condition = branch[0].evaluate_where(batch, &choices.undecided)?;
        choices.take(&(&rows_where(condition.as_boolean(), true) & &choices.undecided), &branch[1], batch)?;
    }
    choices.finish(&arguments[arguments.len() - 1], batch)
}

pub fn evaluate_coalesce(candidates: &[Expr], batch: &Batch) -> Result<ArrayRef> {
    let (last, earlier) = candidates.split_last().expect("invariant: COALESCE has an argument");
    let mut choices = Choices::new(batch.rows);
    for candidate in earlier {
        let results = candidate.evaluate_where(batch, &choices.undecided)?;
        let present = results.logical_nulls().filter(|nulls| nulls.null_count() > 0);
        match present {
            None if choices.results.is_empty() => return Ok(results),
            None => choices.take_results(&choices.undecided.clone(), results),
            Some(present) => choices.take_results(&(present.inner() & &choices.undecided), results),
        }
    }
    choices.finish(last, batch)
}
