//! One call of an aggregate function, with its `DISTINCT` and its `FILTER`.

use isobar_relational::{Aggregate, AggregateFunction, Expr, Logic};
use isobar_types::{Type, Value};
use sqlparser::ast::{
    self, DuplicateTreatment, FunctionArg, FunctionArgExpr, FunctionArguments, NullTreatment, Spanned,
};
use sqlparser::tokenizer::Span;

use super::expression::{Binder, Visibility};
use super::syntax::{arguments, null_treatment, plain_arguments};
use crate::error::{At, Checked, Result, unsupported, wrong};

/// A call of an aggregate function, over the columns before grouping.
#[derive(Clone, PartialEq)]
pub struct AggregateCall {
    /// As the script wrote it.
    pub name: String,
    pub function: AggregateFunction,
    pub argument: Option<Expr>,
    pub filter: Option<Expr>,
    pub distinct: bool,
    pub result: Type,
    pub statistic: Statistic,
}

/// What a call asks of its aggregate.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Statistic {
    /// The aggregate itself.
    Value,
    /// `ERROR_BOUND(…)`
    ErrorBound,
    /// `SAMPLE_RATE()`
    SampleRate,
}

impl AggregateCall {
    /// Its argument and its filter.
    pub fn reads(&self) -> impl Iterator<Item = &Expr> {
        self.argument.iter().chain(&self.filter)
    }

    /// `position` gives the column that will hold each expression.
    pub fn placed(&self, position: &mut impl FnMut(&Expr) -> usize) -> Aggregate {
        Aggregate {
            function: self.function.clone(),
            argument: self.argument.as_ref().map(|argument| (position(argument), argument.kind.clone())),
            filter: self.filter.as_ref().map(position),
            distinct: self.distinct,
            result: self.result.clone(),
        }
    }
}

/// From what the accumulator gives to what the function does.
type Finish = Box<dyn FnOnce(Expr) -> Checked>;

impl Binder<'_> {
    /// Binds the call to a column that stands for its result.
    pub fn aggregate(
        &mut self,
        function: AggregateFunction,
        name: &str,
        call: &ast::Function,
    ) -> Result<Expr> {
        let at = call.name.span();
        let visibility =
            if self.visibility == Visibility::Row { Visibility::Row } else { Visibility::Subqueries };
        let mut inner =
            Binder::new(self.catalog, self.scope, "another aggregate").with_visibility(visibility);
        let (aggregate, finish) = inner.aggregate_call(function, name, call)?;
        self.add_aggregate(aggregate, finish, at)
    }

    /// `ERROR_BOUND(COUNT(…))`, `ERROR_BOUND(SUM(…))` or `SAMPLE_RATE()`.
    pub fn sampling_statistic(&mut self, name: &str, arguments: &[&ast::Expr], at: Span) -> Result<Expr> {
        let call = match (name, arguments) {
            ("SAMPLE_RATE", []) => AggregateCall {
                name: "SAMPLE_RATE()".into(),
                function: AggregateFunction::Count,
                argument: None,
                filter: None,
                distinct: false,
                result: Type::Double,
                statistic: Statistic::SampleRate,
            },
            ("ERROR_BOUND", [ast::Expr::Function(call)]) if call.over.is_none() => {
                let own = call.name.to_string().to_uppercase();
                let Some(function @ (AggregateFunction::Count | AggregateFunction::Sum)) =
                    AggregateFunction::named(&own)
                else {
                    return wrong(at, "ERROR_BOUND takes a COUNT or a SUM, as in ERROR_BOUND(COUNT(*))");
                };
                let (call, _) = Binder::new(self.catalog, self.scope, "another aggregate")
                    .aggregate_call(function, &own, call)?;
                AggregateCall {
                    name: format!("ERROR_BOUND({})", call.name),
                    result: Type::Double,
                    statistic: Statistic::ErrorBound,
                    ..call
                }
            }
            _ => return wrong(at, "write SAMPLE_RATE(), ERROR_BOUND(COUNT(…)) or ERROR_BOUND(SUM(…))"),
        };
        self.add_aggregate(call, Box::new(Ok), at)
    }

    fn add_aggregate(&mut self, aggregate: AggregateCall, finish: Finish, at: Span) -> Result<Expr> {
        match (&mut self.aggregates, self.clause) {
            (Some(grouping), _) => finish(grouping.add(aggregate)).at(at),
            (None, "WHERE") => wrong(at, "an aggregate cannot be used in WHERE; use HAVING after GROUP BY"),
            (None, clause) => {
                wrong(at, format!("an aggregate cannot be used in {clause}; compute it in a subquery"))
            }
        }
    }

    /// Checks the call's arguments, and gives what must be done to its accumulator's result.
    pub fn aggregate_call(
        &mut self,
        mut function: AggregateFunction,
        name: &str,
        call: &ast::Function,
    ) -> Result<(AggregateCall, Finish)> {
        let at = call.name.span();
        let distinct = match &call.args {
            FunctionArguments::List(list) => list.duplicate_treatment == Some(DuplicateTreatment::Distinct),
            _ => false,
        };
        let counts_rows = function == AggregateFunction::Count
            && !distinct
            && matches!(arguments(call)?, [FunctionArg::Unnamed(FunctionArgExpr::Wildcard)]);
        let mut values = if counts_rows { Vec::new() } else { self.bind_all(plain_arguments(call)?)? };
        let shown = values.first().map_or("*".into(), |value| self.describe(value));
        // Aggregates leave out NULLs, so a value that may be one is put in a row.
        let keeps_nulls = match (name, null_treatment(call)) {
            ("ARRAY_AGG", treatment) => treatment != Some(NullTreatment::IgnoreNulls),
            ("FIRST_VALUE" | "LAST_VALUE", treatment) => treatment == Some(NullTreatment::RespectNulls),
            (_, Some(treatment)) => return unsupported(at, &format!("{name} with {treatment}")),
            _ => false,
        };
        let finish: Finish = match (name, &values[..]) {
            ("ARRAY_AGG", [_]) if keeps_nulls => Box::new(|rows| Ok(Expr::call("$ARRAY_AGG", vec![rows])?)),
            (_, [_]) if keeps_nulls => Box::new(|row| Ok(row.field("EXPR$0")?)),
            ("COLLECT", _) if self.counts_values() => {
                function = AggregateFunction::Multiset;
                Box::new(or_empty)
            }
            ("COLLECT", _) => Box::new(|values| Ok(Expr::call("$COLLECT", vec![values])?)),
            ("PERCENTILE", [value, share]) if value.kind.is_numeric() && share.as_literal().is_some() => {
                let share = share.clone().cast(&Type::Double).at(at)?;
                values = vec![value.clone().cast(&Type::Double).at(at)?];
                match share.as_literal().and_then(|share| share.float()) {
                    Some(share) if !(0.0..=1.0).contains(&share) => {
                        return wrong(at, format!("the percentage must be from 0 to 1, and is {share}"));
                    }
                    Some(share) if self.counts_values() => {
                        function = AggregateFunction::Percentile { share };
                        Box::new(Ok)
                    }
                    _ => Box::new(|values| Ok(Expr::call("$PERCENTILE", vec![values, share])?)),
                }
            }
            ("PERCENTILE", _) => {
                return wrong(at, "PERCENTILE takes a number and a constant, as in PERCENTILE(delay, 0.99)");
            }
            ("LISTAGG", [_, given]) => {
                let given = given.as_literal().and_then(|value| value.text());
                let separator =
                    given.ok_or_else(|| format!("the separator of {name} must be text in quotes")).at(at)?;
                function = AggregateFunction::Join { separator: separator.into() };
                values.pop();
                Box::new(Ok)
            }
            _ => Box::new(Ok),
        };
        let argument = match values.len() {
            0 if counts_rows => None,
            1 if keeps_nulls => Some(Expr::call("ROW", values).at(at)?),
            1 => values.pop(),
            2.. if function == AggregateFunction::Count => Some(row_without_nulls(values).at(at)?),
            count => return wrong(at, format!("{name} takes one argument, and this call has {count}")),
        };
        let kind = argument.as_ref().map_or(&Type::Null, |argument| &argument.kind);
        let result = function
            .result_type(kind)
            .map_err(|wanted| format!("{name} takes {wanted}, and this is {kind}; CAST it"))
            .at(at)?;
        let filter = call.filter.as_ref().map(|filter| self.condition(filter)).transpose()?;
        let name =
            format!("{}({}{shown})", name.trim_start_matches('$'), if distinct { "DISTINCT " } else { "" });
        Ok((
            AggregateCall { name, function, argument, filter, distinct, result, statistic: Statistic::Value },
            finish,
        ))
    }

    /// Whether an aggregate may count its values in place of listing them. The script notes that one does.
    fn counts_values(&self) -> bool {
        let counts = !self.catalog.options.lists_values;
        self.catalog.state.counts_values.set(counts);
        counts
    }

    /// The expression as SQL, with the scope's names.
    pub fn describe(&self, expr: &Expr) -> String {
        expr.to_sql(&|at| self.scope.columns.get(at).map_or("…", |column| &column.name).to_owned())
    }
}

/// The multiset of no values is empty, where other aggregates are NULL.
fn or_empty(multiset: Expr) -> Checked {
    let empty = Expr::literal(Value::List(Vec::new()), multiset.kind.clone());
    Ok(Expr::case(vec![(multiset.clone().is_null_test(), empty)], multiset)?)
}

/// `COUNT(a, b)` counts the pairs in which neither is NULL.
fn row_without_nulls(values: Vec<Expr>) -> Checked {
    let any_null = Logic::Or.of(values.iter().cloned().map(Expr::is_null_test).collect())?;
    Ok(Expr::case(vec![(any_null, Expr::null())], Expr::call("ROW", values)?)?)
}
