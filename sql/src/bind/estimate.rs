//! Aggregates over a table that may be sampled, by Horvitz and Thompson's estimator.
//!
//! A row that was kept with probability p has the weight w = 1/p. The estimate of a sum is then Σ w·x, and
//! that of its variance Σ w·(w − 1)·x². Both hold however p changes from row to row. The sum is computed as
//! the exact Σ x, plus Σ (w − 1)·x for the rows that were left out, so that with every row kept it is exact.

use std::rc::Rc;

use isobar_dataflow::{Changes, Parameter};
use isobar_relational::{AggregateFunction, Arithmetic, Comparison, Expr, Logic};
use isobar_types::Type;

use super::aggregate_call::AggregateCall;
use super::expression::Checked;
use crate::error::{Result, wrong};
use crate::plan::{INITIAL_RATE, MAX_RATE, MIN_RATE, Plan, SAMPLE_SEED, Sampling, Table, position_in};

/// The standard deviations that 95% of a normal distribution lie within.
const DEVIATIONS: f64 = 1.96;

/// What a call asks of its aggregate.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Asked {
    Value,
    /// `ERROR_BOUND(…)`
    ErrorBound,
    /// `SAMPLE_RATE()`
    SampleRate,
}

/// What the table's options offer. A least rate of 1 offers nothing, so that a hint can turn sampling off.
pub fn sampling(table: &Table) -> Result<Option<Sampling>> {
    let rate = |key| {
        let Some(option) = table.option(key) else { return Ok(None) };
        match option.value.trim().parse::<f64>() {
            Ok(rate) if rate > 0.0 && rate <= 1.0 => Ok(Some(rate)),
            _ => {
                wrong(option.at, format!("'{key}' must be above 0 and at most 1, and is '{}'", option.value))
            }
        }
    };
    let (least, most, initial) = (rate(MIN_RATE)?, rate(MAX_RATE)?, rate(INITIAL_RATE)?);
    let Some(at) = [MIN_RATE, MAX_RATE, INITIAL_RATE, SAMPLE_SEED]
        .iter()
        .find_map(|key| table.option(key))
        .map(|it| it.at)
    else {
        return Ok(None);
    };
    let least = match least {
        None => return wrong(at, format!("a table that is sampled needs '{MIN_RATE}'")),
        Some(1.0) => return Ok(None),
        Some(_) if table.changes != Changes::Appends => return wrong(at, "a changelog cannot be sampled"),
        Some(least) => least,
    };
    let rate = Parameter::higher_is_accurate("sample-rate", least, most.unwrap_or(1.0));
    let rate = rate
        .and_then(|rate| rate.with_initial(initial.or(most).unwrap_or(1.0)))
        .or_else(|why| wrong(at, why.to_string()))?;
    let seed = table
        .option(SAMPLE_SEED)
        .map(|it| it.value.trim().parse().or_else(|_| wrong(it.at, "a seed is a whole number")));
    Ok(Some(Sampling { rate, seed: seed.transpose()? }))
}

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
    pub fn new(input: &Rc<Plan>, keys: usize, calls: &[AggregateCall]) -> Result<Option<Self>, String> {
        let (input, weight) = match input.sampled_table() {
            None if calls.iter().all(|call| call.asked == Asked::Value) => return Ok(None),
            None => (input.clone(), Expr::literal(1.0, Type::Double)),
            Some(table) => {
                let refuse = |what: &str| {
                    format!(
                        "`{}` may be sampled, which would make {what} wrong; only COUNT, SUM and AVG can be estimated. To read \
                         every row here, put /*+ OPTIONS('{MIN_RATE}' = '1') */ after its name",
                        table.name
                    )
                };
                let is_estimable = |it: &&AggregateCall| {
                    !it.distinct
                        && matches!(
                            it.function,
                            AggregateFunction::Count | AggregateFunction::Sum | AggregateFunction::Average
                        )
                };
                match (calls.iter().find(|it| !is_estimable(it)), input.weighted()) {
                    (Some(call), _) => return Err(refuse(&call.name)),
                    _ if calls.is_empty() => return Err(refuse("a list of distinct values")),
                    (_, None) => {
                        return Err(refuse("an aggregate after a join, a rank, a session or UNNEST"));
                    }
                    (_, Some(weighted)) => (weighted.clone(), weighted.column(input.columns.len())),
                }
            }
        };
        Ok(Some(Self { input, calls: Vec::new(), weight, keys }))
    }

    /// The call's result, over the columns of the aggregate.
    pub fn estimate(&mut self, call: &AggregateCall) -> Checked {
        let (one, zero) = (Expr::literal(1.0, Type::Double), Expr::literal(0.0, Type::Double));
        let present = call.argument.clone().map(|it| it.test_null().negated()).transpose()?;
        let counted = Vec::from_iter(present.into_iter().chain(call.filter.clone()));
        let filter = (!counted.is_empty()).then(|| Logic::And.of(counted)).transpose()?;
        let value = match (&call.function, &call.argument) {
            (AggregateFunction::Count, _) | (_, None) => one.clone(),
            (_, Some(argument)) => argument.clone().cast(&Type::Double)?,
        };
        let unseen = Arithmetic::Subtract.of(self.weight.clone(), one.clone())?;
        let times = |left: &Expr, right: &Expr| Arithmetic::Multiply.of(left.clone(), right.clone());
        let sum = |estimator: &mut Self, name: &str, term: Expr| {
            let sum = estimator.helper(
                &format!("{name} of {}", call.name),
                AggregateFunction::Sum,
                term,
                filter.clone(),
            );
            Expr::coalesce(vec![sum, zero.clone()])
        };
        match call.asked {
            Asked::SampleRate => Arithmetic::Divide.of(
                one,
                self.helper("the greatest weight", AggregateFunction::Max, self.weight.clone(), None),
            ),
            Asked::ErrorBound => {
                let variance = sum(
                    self,
                    "the variance",
                    times(&times(&unseen, &self.weight)?, &times(&value, &value)?)?,
                )?;
                times(&Expr::literal(DEVIATIONS, Type::Double), &Expr::call("SQRT", vec![variance])?)
            }
            Asked::Value if self.weight.as_literal().is_some() => Ok(self.add(call.clone())),
            Asked::Value => {
                let (seen, missed) =
                    (self.add(call.clone()), sum(self, "the rest", times(&unseen, &value)?)?);
                let estimate = match call.function {
                    AggregateFunction::Average => {
                        let total = sum(self, "the total", times(&self.weight.clone(), &value)?)?;
                        Arithmetic::Divide.of(total, sum(self, "the rows", self.weight.clone())?)?
                    }
                    _ if call.result.is_integer() => Arithmetic::Add
                        .of(seen.clone(), Expr::call("ROUND", vec![missed.clone()])?.cast(&call.result)?)?,
                    _ => Arithmetic::Add.of(seen.clone().cast(&Type::Double)?, missed.clone())?,
                };
                Expr::case(vec![(Comparison::Equal.of(missed, zero)?, seen)], estimate.cast(&call.result)?)
            }
        }
    }

    fn helper(
        &mut self,
        name: &str,
        function: AggregateFunction,
        argument: Expr,
        filter: Option<Expr>,
    ) -> Expr {
        let (name, argument, asked) = (name.to_owned(), Some(argument), Asked::Value);
        self.add(AggregateCall {
            name,
            function,
            argument,
            filter,
            distinct: false,
            result: Type::Double,
            asked,
        })
    }

    fn add(&mut self, call: AggregateCall) -> Expr {
        Expr::column(self.keys + position_in(&mut self.calls, &call), call.result)
    }
}
