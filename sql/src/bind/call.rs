//! Calls by name. Most go to the scalar functions; the rest are aggregates, or shorthand for other syntax.

use isobar_dataflow::{Type, nearest};
use isobar_relational::{AggregateFunction, Arithmetic, Comparison, Expr, function_names};
use sqlparser::ast::{self, FunctionArg, FunctionArgExpr, FunctionArguments, Spanned};

use super::expression::Binder;
use super::query::simple_name;
use super::time_units::{timestamp_add, timestamp_diff};
use super::window::GroupWindow;
use crate::error::{At, Result, not_supported, unsupported, wrong};

const SHORTHANDS: [&str; 7] = ["COALESCE", "IF", "IFNULL", "MOD", "NULLIF", "TIMESTAMPADD", "TIMESTAMPDIFF"];

/// These read the clock or an epoch number, and so depend on the session's time zone.
const ZONED: [&str; 11] = [
    "CURRENT_DATE",
    "CURRENT_ROW_TIMESTAMP",
    "CURRENT_TIME",
    "CURRENT_TIMESTAMP",
    "FROM_UNIXTIME",
    "LOCALTIME",
    "LOCALTIMESTAMP",
    "NOW",
    "PROCTIME",
    "TO_TIMESTAMP_LTZ",
    "UNIX_TIMESTAMP",
];

pub fn arguments(call: &ast::Function) -> Result<&[FunctionArg]> {
    match &call.args {
        FunctionArguments::None => Ok(&[]),
        FunctionArguments::List(list) if list.clauses.is_empty() => Ok(&list.args),
        _ => unsupported(
            call.name.span(),
            &format!("a clause or a subquery in the arguments of {}", call.name),
        ),
    }
}

/// Arguments that are all expressions, given by position.
pub fn plain_arguments(call: &ast::Function) -> Result<Vec<&ast::Expr>> {
    fn plain(argument: &FunctionArg) -> Option<&ast::Expr> {
        if let FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) = argument { Some(expr) } else { None }
    }
    let plain: Option<_> = arguments(call)?.iter().map(plain).collect();
    plain
        .ok_or_else(|| format!("{} takes expressions, in order, and no `*` or names", call.name))
        .at(call.name.span())
}

/// The arguments, if the expression is a call of `name`.
pub fn as_call<'q>(expr: &'q ast::Expr, name: &str) -> Result<Option<Vec<&'q ast::Expr>>> {
    match expr {
        ast::Expr::Function(call) if call.name.to_string().eq_ignore_ascii_case(name) => {
            plain_arguments(call).map(Some)
        }
        _ => Ok(None),
    }
}

impl Binder<'_> {
    pub fn call(&mut self, call: &ast::Function) -> Result<Expr> {
        let ident = simple_name(&call.name)?;
        let (name, at) = (ident.value.to_uppercase(), ident.span);
        if call.over.is_some() {
            return unsupported(at, &format!("{name}(…) OVER"));
        }
        if !call.within_group.is_empty() || call.null_treatment.is_some() {
            return unsupported(at, "WITHIN GROUP, IGNORE NULLS or RESPECT NULLS");
        }
        if let Some(function) = AggregateFunction::named(&name) {
            return self.aggregate(function, &name, call);
        }
        if let Some((function, part)) = GroupWindow::part_named(&name) {
            let window = GroupWindow::from_call(call, function, self)?;
            return match &self.aggregates {
                Ok(grouping) if grouping.window == Some(window) => {
                    Ok(Expr::column(self.scope.columns.len() + part, Type::Timestamp(3)))
                }
                _ => wrong(at, format!("{name} needs GROUP BY {function}(…) with the same arguments")),
            };
        }
        if !SHORTHANDS.contains(&name.as_str()) && !function_names().any(|known| known == name) {
            return wrong(at, unknown(&name));
        }
        if call.filter.is_some()
            || matches!(&call.args, FunctionArguments::List(list) if list.duplicate_treatment.is_some())
        {
            return wrong(at, format!("DISTINCT and FILTER are for aggregates, and {name} is not one"));
        }
        if ZONED.contains(&name.as_str()) {
            self.catalog.require_utc(at, &name)?;
        }

        let arguments = plain_arguments(call)?;
        match (name.as_str(), &arguments[..]) {
            ("TIMESTAMPADD", [unit, count, time]) => timestamp_add(unit, self.bind(count)?, self.bind(time)?),
            ("TIMESTAMPDIFF", [unit, from, to]) => timestamp_diff(unit, self.bind(from)?, self.bind(to)?),
            ("MOD", [number, divisor]) => Arithmetic::Remainder.of(self.bind(number)?, self.bind(divisor)?),
            ("IF", [condition, then, otherwise]) => {
                Expr::case(vec![(self.condition(condition)?, self.bind(then)?)], self.bind(otherwise)?)
            }
            ("COALESCE", [_, ..]) | ("IFNULL", [_, _]) => Expr::coalesce(self.bind_all(arguments)?),
            ("NULLIF", [value, other]) => {
                let value = self.repeated(value, 2)?;
                let equal = Comparison::Equal.of(value.clone(), self.bind(other)?);
                equal.and_then(|equal| Expr::case(vec![(equal, Expr::null())], value))
            }
            _ if SHORTHANDS.contains(&name.as_str()) => {
                Err(format!("{name} cannot take {} arguments", arguments.len()))
            }
            _ => Expr::call(&name, self.bind_all(arguments)?),
        }
        .at(at)
    }
}

fn unknown(name: &str) -> String {
    if GroupWindow::is_named(name) || name == "CUMULATE" {
        return format!("write this window as FROM TABLE({name}(TABLE t, DESCRIPTOR(ts), INTERVAL …))");
    }
    match nearest(name, function_names().chain(SHORTHANDS).chain(AggregateFunction::NAMES)) {
        Some((known, true)) => {
            format!("{}; did you mean {known}?", not_supported(&format!("the function {name}")))
        }
        _ => not_supported(&format!("the function {name}")),
    }
}
