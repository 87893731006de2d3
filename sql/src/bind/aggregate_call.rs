//! One call of an aggregate function, with its `DISTINCT` and its `FILTER`.

use isobar_dataflow::Type;
use isobar_relational::{AggregateFunction, Expr, Logic};
use sqlparser::ast::{self, DuplicateTreatment, FunctionArg, FunctionArgExpr, FunctionArguments, Spanned};

use super::call::{arguments, plain_arguments};
use super::expression::Binder;
use super::grouping::AggregateCall;
use crate::error::{At, Result, wrong};

impl Binder<'_> {
    pub fn aggregate(
        &mut self,
        mut function: AggregateFunction,
        name: &str,
        call: &ast::Function,
    ) -> Result<Expr> {
        let at = call.name.span();
        let mut inner = Binder::new(self.catalog, self.scope, "another aggregate");
        let distinct = matches!(&call.args, FunctionArguments::List(list) if list.duplicate_treatment == Some(DuplicateTreatment::Distinct));
        let counts_rows = function == AggregateFunction::Count
            && !distinct
            && matches!(arguments(call)?, [FunctionArg::Unnamed(FunctionArgExpr::Wildcard)]);
        let mut values = if counts_rows { Vec::new() } else { inner.bind_all(plain_arguments(call)?)? };
        if let (AggregateFunction::Join { separator }, [_, given]) = (&mut function, &values[..]) {
            let given = given.as_literal().and_then(|value| value.text());
            *separator = given
                .ok_or_else(|| format!("the separator of {name} must be text in quotes"))
                .at(at)?
                .to_owned();
            values.pop();
        }
        let argument = match values.len() {
            0 if counts_rows => None,
            1 => values.pop(),
            2.. if function == AggregateFunction::Count => Some(row_without_nulls(values).at(at)?),
            count => return wrong(at, format!("{name} takes one argument, and this call has {count}")),
        };

        let kind = argument.as_ref().map_or(&Type::Null, |argument| &argument.kind);
        let result = function
            .result_type(kind)
            .map_err(|wanted| format!("{name} takes {wanted}, and this is {kind}; CAST it"))
            .at(at)?;
        let filter = call.filter.as_ref().map(|filter| inner.condition(filter)).transpose()?;
        let shown =
            argument.as_ref().map_or("*".into(), |it| it.to_sql(&|at| self.scope.columns[at].name.clone()));
        let name = format!("{name}({}{shown})", if distinct { "DISTINCT " } else { "" });
        match &mut self.aggregates {
            Ok(grouping) => {
                Ok(grouping.add(AggregateCall { name, function, argument, filter, distinct, result }))
            }
            Err("WHERE") => wrong(at, "an aggregate cannot be used in WHERE; use HAVING after GROUP BY"),
            Err(clause) => {
                wrong(at, format!("an aggregate cannot be used in {clause}; compute it in a subquery"))
            }
        }
    }
}

/// `COUNT(a, b)` counts the pairs in which neither is NULL.
fn row_without_nulls(values: Vec<Expr>) -> std::result::Result<Expr, String> {
    let any_null = Logic::Or.of(values.iter().cloned().map(Expr::test_null).collect())?;
    Expr::case(vec![(any_null, Expr::null())], Expr::call("ROW", values)?)
}
