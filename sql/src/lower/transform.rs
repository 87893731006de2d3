//! The operators that need no bolt of their own, and become transforms of another.

use isobar_dataflow::Operator;
use isobar_relational::{Expr, Filter, Unnest};

use super::stream::Stream;
use super::{ColumnSet, Lowering};
use crate::error::Result;
use crate::plan::Plan;

impl Lowering<'_> {
    /// Computes only the outputs that are needed.
    pub(super) fn project(
        &mut self,
        plan: &Plan,
        exprs: &[Expr],
        needed: &ColumnSet,
        ordered: bool,
    ) -> Result<Stream> {
        let input = &plan.inputs[0];
        let used = needed.iter().flat_map(|at| exprs[*at].columns()).collect();
        let outputs = needed.iter().map(|at| (*at, exprs[*at].clone())).collect();
        Ok(self.stream(input, &used, ordered)?.project(input, outputs))
    }

    /// Also drops the columns that only the condition reads.
    pub(super) fn filter(
        &mut self,
        plan: &Plan,
        condition: &Expr,
        needed: &ColumnSet,
        ordered: bool,
    ) -> Result<Stream> {
        let used = needed.iter().copied().chain(condition.columns()).collect();
        let stream = self.stream(&plan.inputs[0], &used, ordered)?;
        let keep = needed.iter().map(|at| stream.position(*at)).collect();
        let filter = Operator::new(Filter::KIND, &Filter { condition: stream.remap(condition), keep });
        let description = format!("where {}", plan.describe(condition));
        Ok(stream.then(filter, Some(description), needed.iter().copied()))
    }

    /// Gives a row for each element of the column `list`.
    pub(super) fn unnest(
        &mut self,
        plan: &Plan,
        list: usize,
        outer: bool,
        needed: &ColumnSet,
        ordered: bool,
    ) -> Result<Stream> {
        let input = &plan.inputs[0];
        let width = input.columns.len();
        let passed = needed.range(..width).copied();
        let stream = self.stream(input, &passed.clone().chain([list]).collect(), ordered)?;
        let keep = passed.clone().map(|at| stream.position(at)).collect();
        let unnest = Operator::new(Unnest::KIND, &Unnest { list: stream.position(list), keep, outer });
        let description = format!("a row for each of {}", input.columns[list].name);
        Ok(stream.then(unnest, Some(description), passed.chain(width..plan.columns.len())))
    }
}
