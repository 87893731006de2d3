//! Aggregates over a table that may be sampled, by Horvitz and Thompson's estimator.
//!
//! A row that was kept with probability p has the weight w = 1/p. The estimate of a sum is then Σ w·x, and
//! that of its variance Σ w·(w − 1)·x². Both hold however p changes from row to row. The sum is computed as
//! the exact Σ x, plus Σ (w − 1)·x for the rows that were left out, so that with every row kept it is exact.

use std::rc::Rc;

use isobar_relational::{AggregateFunction, Arithmetic, Comparison, Expr, Logic};
use isobar_types::Type;

use super::aggregate_call::{AggregateCall, Statistic};
use crate::error::{BindError, Checked, Result, invalid};
use crate::plan::{MIN_RATE, Plan, position_in};

/// The standard deviations that 95% of a normal distribution lie within.
const DEVIATIONS: f64 = 1.96;

/// The aggregates that stand in for a query's own.
pub struct Estimator {
    /// The input, with its rows' weights if it is sampled.
    pub input: Rc<Plan>,
    pub calls: Vec<AggregateCall>,
    weight: Expr,
    /// How many columns come before the calls' results.
    keys: usize,
}

impl Estimator {
    /// `None` if the query's own will do.
    pub fn new(input: &Rc<Plan>, keys: usize, calls: &[AggregateCall]) -> Result<Option<Self>, BindError> {
        let (input, weight) = match input.sampled_table() {
            None if calls.iter().all(|call| call.statistic == Statistic::Value) => return Ok(None),
            None => (input.clone(), Expr::literal(1.0, Type::Double)),
            Some(table) => {
                let refuse = |what: &str| {
                    format!(
                        "`{}` may be sampled, which would make {what} wrong; only COUNT, SUM and AVG can be estimated. To read \
                         every row here, put /*+ OPTIONS('{MIN_RATE}' = '1') */ after its name",
                        table.name
                    )
                };
                let is_estimable = |call: &&AggregateCall| {
                    !call.distinct
                        && matches!(
                            call.function,
                            AggregateFunction::Count | AggregateFunction::Sum | AggregateFunction::Average
                        )
                };
                match (calls.iter().find(|call| !is_estimable(call)), input.weighted()) {
                    (Some(call), _) => return invalid(refuse(&call.name)),
                    _ if calls.is_empty() => return invalid(refuse("a list of distinct values")),
                    (_, None) => {
                        return invalid(refuse("an aggregate after a join, a rank, a session or UNNEST"));
                    }
                    (_, Some(weighted)) => (weighted.clone(), weighted.column(input.columns.len())),
                }
            }
        };
        Ok(Some(Self { input, calls: Vec::new(), weight, keys }))
    }

    /// The call's result, over the columns of the aggregate.
    pub fn estimate(&mut self, call: &AggregateCall) -> Checked {
        let one = Expr::literal(1.0, Type::Double);
        let zero = Expr::literal(0.0, Type::Double);
        let present = call.argument.clone().map(|argument| argument.is_null_test().negated()).transpose()?;
        let counted = Vec::from_iter(present.into_iter().chain(call.filter.clone()));
        let filter = (!counted.is_empty()).then(|| Logic::And.of(counted)).transpose()?;
        let value = match (&call.function, &call.argument) {
            (AggregateFunction::Count, _) | (_, None) => one.clone(),
            (_, Some(argument)) => argument.clone().cast(&Type::Double)?,
        };
        let unseen = Arithmetic::Subtract.of(self.weight.clone(), one.clone())?;
        let times = |left: &Expr, right: &Expr| Arithmetic::Multiply.of(left.clone(), right.clone());
        let sum = |estimator: &mut Self, name: &str, term: Expr| {
            let sum = estimator.add_double(
                &format!("{name} of {}", call.name),
                AggregateFunction::Sum,
                term,
                filter.clone(),
            );
            Expr::coalesce(vec![sum, zero.clone()])
        };
        match call.statistic {
            Statistic::SampleRate => {
                let greatest =
                    self.add_double("the greatest weight", AggregateFunction::Max, self.weight.clone(), None);
                Ok(Arithmetic::Divide.of(one, greatest)?)
            }
            Statistic::ErrorBound => {
                let term = times(&times(&unseen, &self.weight)?, &times(&value, &value)?)?;
                let deviation = Expr::call("SQRT", vec![sum(self, "the variance", term)?])?;
                Ok(times(&Expr::literal(DEVIATIONS, Type::Double), &deviation)?)
            }
            Statistic::Value if self.weight.as_literal().is_some() => Ok(self.add(call.clone())),
            Statistic::Value => {
                let seen = self.add(call.clone());
                let missed = sum(self, "the rest", times(&unseen, &value)?)?;
                let estimate = match call.function {
                    AggregateFunction::Average => {
                        let total = sum(self, "the total", times(&self.weight.clone(), &value)?)?;
                        Arithmetic::Divide.of(total, sum(self, "the rows", self.weight.clone())?)?
                    }
                    _ if call.result.is_integer() => {
                        let whole = Expr::call("ROUND", vec![missed.clone()])?.cast(&call.result)?;
                        Arithmetic::Add.of(seen.clone(), whole)?
                    }
                    _ => Arithmetic::Add.of(seen.clone().cast(&Type::Double)?, missed.clone())?,
                };
                let is_exact = Comparison::Equal.of(missed, zero)?;
                Ok(Expr::case(vec![(is_exact, seen)], estimate.cast(&call.result)?)?)
            }
        }
    }

    fn add_double(
        &mut self,
        name: &str,
        function: AggregateFunction,
        argument: Expr,
        filter: Option<Expr>,
    ) -> Expr {
        self.add(AggregateCall {
            name: name.to_owned(),
            function,
            argument: Some(argument),
            filter,
            distinct: false,
            result: Type::Double,
            statistic: Statistic::Value,
        })
    }

    fn add(&mut self, call: AggregateCall) -> Expr {
        Expr::column(self.keys + position_in(&mut self.calls, &call), call.result)
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::assert_refused;

    #[test]
    fn what_sampling_would_make_wrong_is_refused() {
        assert_refused(&[
            ("^SELECT MAX(id) FROM sampled", "only COUNT, SUM and AVG"),
            ("^SELECT COUNT(DISTINCT id) FROM sampled", "only COUNT, SUM and AVG"),
            ("^SELECT DISTINCT id FROM sampled", "a list of distinct values"),
            ("^SELECT COUNT(*) FROM sampled JOIN t USING (id)", "after a join"),
            ("SELECT ^ERROR_BOUND(AVG(id)) FROM sampled", "takes a COUNT or a SUM"),
            (
                "^SELECT COUNT(*) FROM t /*+ OPTIONS('scan.sample.min-rate' = '0.5') */ \
                 GROUP BY SESSION(ts, INTERVAL '1' SECOND)",
                "split its sessions",
            ),
        ]);
    }
}
