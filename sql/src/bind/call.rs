//! Calls by name. Most go to the scalar functions; the rest are aggregates, or shorthand for other syntax.

use isobar_relational::{AggregateFunction, Arithmetic, Comparison, Expr, function_names, is_function};
use isobar_types::{Type, nearest};
use sqlparser::ast::{
    self, FunctionArg, FunctionArgExpr, FunctionArgumentClause, FunctionArguments, NullTreatment, Spanned,
};

use super::expression::{Binder, Checked};
use super::over::RANKINGS;
use super::query::simple_name;
use super::time_units::{timestamp_add, timestamp_diff};
use super::window::GroupWindow;
use crate::SqlError;
use crate::error::{At, Result, not_supported, unsupported, wrong};
use crate::parse::JSON_PATH;

const SHORTHANDS: [&str; 7] = ["COALESCE", "IF", "IFNULL", "MOD", "NULLIF", "TIMESTAMPADD", "TIMESTAMPDIFF"];

pub fn arguments(call: &ast::Function) -> Result<&[FunctionArg]> {
    match &call.args {
        FunctionArguments::None => Ok(&[]),
        FunctionArguments::List(list)
            if matches!(list.clauses[..], [] | [FunctionArgumentClause::IgnoreOrRespectNulls(_)]) =>
        {
            Ok(&list.args)
        }
        _ => unsupported(
            call.name.span(),
            &format!("a clause or a subquery in the arguments of {}", call.name),
        ),
    }
}

/// `IGNORE NULLS` or `RESPECT NULLS`, inside the brackets or after them.
pub fn null_treatment(call: &ast::Function) -> Option<NullTreatment> {
    match &call.args {
        FunctionArguments::List(list) => match list.clauses[..] {
            [FunctionArgumentClause::IgnoreOrRespectNulls(inside)] => Some(inside),
            _ => call.null_treatment,
        },
        _ => call.null_treatment,
    }
}

/// Whether it has anything that only an aggregate can.
pub fn has_modifiers(call: &ast::Function) -> bool {
    let is_quantified =
        matches!(&call.args, FunctionArguments::List(list) if list.duplicate_treatment.is_some());
    is_quantified || call.filter.is_some() || null_treatment(call).is_some()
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
        let name = self.catalog.functions.get(&name).cloned().unwrap_or(name);
        if !call.within_group.is_empty() {
            return unsupported(at, "WITHIN GROUP");
        }
        if let Some(window) = &call.over {
            return self.over(&name, call, window);
        }
        if let Some(function) = AggregateFunction::named(&name) {
            return self.aggregate(function, &name, call);
        }
        if let Some((function, part)) = GroupWindow::part_named(&name) {
            let window = GroupWindow::from_call(call, function, self)?;
            let column = self.aggregates.as_ref().and_then(|grouping| grouping.window_column(&window, part));
            return column
                .ok_or_else(|| format!("{name} needs GROUP BY {function}(…) with the same arguments"))
                .at(at);
        }
        if has_modifiers(call) && (is_function(&name) || SHORTHANDS.contains(&name.as_str())) {
            return wrong(at, format!("DISTINCT and FILTER are for aggregates, and {name} is not one"));
        }
        // Only the parser can write a name with a `$` and no quotes.
        let is_known = is_function(&name) && !(name.starts_with('$') && ident.quote_style.is_some());
        let arguments = plain_arguments(call)?;
        match (name.as_str(), &arguments[..]) {
            ("ERROR_BOUND" | "SAMPLE_RATE", _) if !is_known => {
                return self.about_sampling(&name, &arguments, at);
            }
            ("GROUPING" | "GROUPING_ID", [_, ..]) => {
                let keys = self.bind_all(arguments)?;
                self.aggregates
                    .as_ref()
                    .map_or(Err(format!("{name} cannot be used in {}", self.clause)), |it| it.level(&keys))
            }
            ("FIRST" | "LAST" | "MATCH_ROWTIME" | "MATCH_PROCTIME", _)
                if self.clause == super::recognize::CLAUSE =>
            {
                super::recognize::navigation(&name, self.bind_all(arguments)?, self.scope)
            }
            (JSON_PATH, [document, rest @ ..]) if ident.quote_style.is_none() => {
                json_path(self.repeated(document, 3)?, self.bind_all(rest.iter().copied())?)
            }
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
            _ if is_known => self.catalog.call_in_zone(&name, self.bind_all(arguments)?),
            _ => {
                self.catalog.note(SqlError { at: at.into(), message: unknown(&name) });
                self.bind_all(arguments).map(|_| Ok(Expr::null()))?
            }
        }
        .at(at)
    }
}

/// `JSON_VALUE` and its kin, with the arguments that the parser gave them.
fn json_path(document: Expr, rest: Vec<Expr>) -> Checked {
    let [path, wanted, kind, on_empty, on_error] =
        rest.try_into().expect("invariant: the parser wrote the call");
    let kind = kind.as_literal().and_then(|it| serde_json::from_str::<Type>(it.text()?).ok());
    let (kind, arguments) =
        (kind.expect("invariant: the parser wrote the type").in_zone(None), vec![document, path, wanted]);
    let value = Expr::call("$JSON_READ", arguments.clone())?.try_cast(&kind)?;
    let mut branches = Vec::new();
    for (fault, result) in
        [("EMPTY", on_empty), ("ERROR", on_error)].into_iter().filter(|(_, it)| *it != Expr::null())
    {
        let happened =
            Comparison::Equal.of(Expr::call("$JSON_FAULT", arguments.clone())?, Expr::text(fault))?;
        branches.push((happened, result.coerce(&kind)?));
    }
    if branches.is_empty() { Ok(value) } else { Expr::case(branches, value) }
}

fn unknown(name: &str) -> String {
    if RANKINGS.contains(&name) {
        return format!("{name}(…) needs OVER (…) after it");
    }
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
