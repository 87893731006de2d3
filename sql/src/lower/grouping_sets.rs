//! Merges the rows of each group of the finest grouping set, and only then copies them for the other sets.
//!
//! A merged row carries its group as a sender's partial step gives it, so the aggregate and its state are as they
//! would be without this.

use std::rc::Rc;

use isobar_dataflow::Operator;
use isobar_relational::{Aggregate, Aggregation, Expr, Precombine, Project, Unnest};
use isobar_types::Type;

use super::stream::Stream;
use super::{ColumnSet, EXTRA_COLUMN, Lowering};
use crate::error::Result;
use crate::plan::{Operation, Plan, position_in};

impl Lowering<'_> {
    /// The `used` columns of an aggregate's input, and then one of partial groups. `None` unless it has grouping sets
    /// and groups that can be merged.
    pub(super) fn merged_grouping_sets(
        &mut self,
        input: &Rc<Plan>,
        keys: usize,
        aggregates: &[Aggregate],
        used: &ColumnSet,
    ) -> Result<Option<Stream>> {
        let Operation::Project(exprs) = &input.operation else { return Ok(None) };
        let copied = &input.inputs[0];
        let Operation::Unnest(unnesting) = copied.operation else { return Ok(None) };
        let rows = &copied.inputs[0];
        let set_number = rows.columns.len();
        let reads_set_number = |expr: &Expr| expr.columns().any(|at| at >= set_number);
        let (true, Operation::Project(with_list)) = (unnesting.is_for_grouping_sets, &rows.operation) else {
            return Ok(None);
        };
        if exprs.iter().any(Expr::is_volatile) || used.range(keys..).any(|at| reads_set_number(&exprs[*at])) {
            return Ok(None);
        }

        // What is computed before the copying: the finest set's keys, and then the aggregates' arguments.
        let mut early = Vec::new();
        let mut late = Vec::from_iter(exprs[..keys].iter().map(|key| split(key, set_number, &mut early)));
        let finest = Vec::from_iter(early.iter().map(|key: &Expr| key.kind.clone()));
        let place =
            |aggregate: &Aggregate| aggregate.with_columns(&mut |at| position_in(&mut early, &exprs[at]));
        let aggregates = aggregates.iter().map(place).collect();
        late.extend(used.range(keys..).map(|at| split(&exprs[*at], set_number, &mut early)));
        let aggregation =
            Aggregation { keys: finest, aggregates, retracting: input.updating, input_width: None };
        let Some(precombine) = Precombine::new(&aggregation) else { return Ok(None) };

        let width = early.len();
        let stream = self.stream(rows, &early.iter().flat_map(Expr::columns).collect(), false)?;
        let merged = early.iter().enumerate().map(|(at, expr)| Expr::column(at, expr.kind.clone()));
        let partials = Expr::column(width, Type::Bytes);
        let listing = Project {
            columns: merged.chain([with_list[unnesting.list].clone(), partials.clone()]).collect(),
        };
        let merging = "merge the rows of the finest grouping set".to_owned();
        let copying = Unnest { list: width, keep: (0..width).chain([width + 1]).collect(), outer: false };
        // The list gives way to the partial groups, which the set's number follows.
        let columns =
            late.iter().map(|expr| expr.with_columns(&|at| if at == EXTRA_COLUMN { width + 1 } else { at }));
        let project = Project { columns: columns.chain([partials]).collect() };
        Ok(Some(
            stream
                .compute(rows, early.into_iter().enumerate().collect())
                .then(Operator::new(Precombine::KIND, &precombine), Some(merging), 0..0)
                .then(Operator::new(Project::KIND, &listing), None, 0..0)
                .then(Operator::new(Unnest::KIND, &copying), Some("a row for each grouping set".into()), 0..0)
                .then(Operator::new(Project::KIND, &project), None, used.iter().copied()),
        ))
    }
}

/// The expression with a column among the `early` ones for each largest part that does not read the set's number, and
/// [`EXTRA_COLUMN`] for that number.
fn split(expr: &Expr, set_number: usize, early: &mut Vec<Expr>) -> Expr {
    match expr.columns().max() {
        None => expr.clone(),
        Some(last) if last < set_number => Expr::column(position_in(early, expr), expr.kind.clone()),
        Some(_) if expr.arguments.is_empty() => Expr::column(EXTRA_COLUMN, expr.kind.clone()),
        Some(_) => {
            let arguments =
                expr.arguments.iter().map(|argument| split(argument, set_number, early)).collect();
            Expr { kind: expr.kind.clone(), node: expr.node.clone(), arguments }
        }
    }
}
