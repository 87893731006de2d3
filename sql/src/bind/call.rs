//! Calls by name. Most go to the scalar functions; the rest are aggregates, or shorthand for other syntax.

use isobar_relational::{AggregateFunction, Arithmetic, Comparison, Expr, function_names, is_function};
use isobar_types::{Type, nearest};
use sqlparser::ast;
use sqlparser::tokenizer::Span;

use super::expression::Binder;
use super::over::RANKINGS;
use super::recognize;
use super::syntax::{has_modifiers, plain_arguments, simple_name};
use super::time_units::{timestamp_add, timestamp_diff};
use super::window::GroupWindow;
use crate::SqlError;
use crate::error::{At, Checked, Result, not_supported, unsupported, wrong};
use crate::parse::JSON_PATH;

/// The functions that are other syntax for an operator.
const SHORTHANDS: [&str; 7] = ["COALESCE", "IF", "IFNULL", "MOD", "NULLIF", "TIMESTAMPADD", "TIMESTAMPDIFF"];

impl Binder<'_> {
    /// Binds a call of any kind. An unknown function is reported and taken for NULL, so that binding goes on.
    pub fn call(&mut self, call: &ast::Function) -> Result<Expr> {
        let ident = simple_name(&call.name)?;
        let name = ident.value.to_uppercase();
        let at = ident.span;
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
            ("ERROR_BOUND" | "SAMPLE_RATE", _) if !is_known => self.sampling_statistic(&name, &arguments, at),
            ("GROUPING" | "GROUPING_ID", [_, ..]) => {
                let keys = self.bind_all(arguments)?;
                match &self.aggregates {
                    Some(grouping) => grouping.level(&keys).at(at),
                    None => wrong(at, format!("{name} cannot be used in {}", self.clause)),
                }
            }
            ("FIRST" | "LAST" | "MATCH_ROWTIME" | "MATCH_PROCTIME", _)
                if self.clause == recognize::CLAUSE =>
            {
                recognize::navigation(&name, self.bind_all(arguments)?, self.scope).at(at)
            }
            (JSON_PATH, [document, rest @ ..]) if ident.quote_style.is_none() => {
                // Once for the value, and once each for ON EMPTY and ON ERROR.
                let document = self.repeated(document, 3)?;
                json_path(document, self.bind_all(rest.iter().copied())?).at(at)
            }
            _ if SHORTHANDS.contains(&name.as_str()) => self.shorthand(&name, &arguments, at),
            _ if is_known => self.catalog.call_in_zone(&name, self.bind_all(arguments)?).at(at),
            _ => {
                self.catalog.report(SqlError { at: at.into(), message: unknown(&name) });
                self.bind_all(arguments)?;
                Ok(Expr::null())
            }
        }
    }

    /// A call of one of the [`SHORTHANDS`], as the operators that it stands for.
    fn shorthand(&mut self, name: &str, arguments: &[&ast::Expr], at: Span) -> Result<Expr> {
        match (name, arguments) {
            ("TIMESTAMPADD", [unit, count, time]) => {
                timestamp_add(unit, self.bind(count)?, self.bind(time)?).at(at)
            }
            ("TIMESTAMPDIFF", [unit, from, to]) => {
                timestamp_diff(unit, self.bind(from)?, self.bind(to)?).at(at)
            }
            ("MOD", [number, divisor]) => {
                Arithmetic::Remainder.of(self.bind(number)?, self.bind(divisor)?).at(at)
            }
            ("IF", [condition, then, otherwise]) => {
                Expr::case(vec![(self.condition(condition)?, self.bind(then)?)], self.bind(otherwise)?).at(at)
            }
            ("COALESCE", [_, ..]) | ("IFNULL", [_, _]) => {
                Expr::coalesce(self.bind_all(arguments.iter().copied())?).at(at)
            }
            ("NULLIF", [value, other]) => {
                let value = self.repeated(value, 2)?;
                let equal = Comparison::Equal.of(value.clone(), self.bind(other)?).at(at)?;
                Expr::case(vec![(equal, Expr::null())], value).at(at)
            }
            _ => wrong(at, format!("{name} cannot take {} arguments", arguments.len())),
        }
    }
}

/// `JSON_VALUE` and its kin, with the arguments that the parser gave them.
fn json_path(document: Expr, rest: Vec<Expr>) -> Checked {
    let [path, wanted, kind, on_empty, on_error] =
        rest.try_into().expect("invariant: the parser wrote the call");
    let kind = kind.as_literal().and_then(|lit| serde_json::from_str::<Type>(lit.text()?).ok());
    let kind = kind.expect("invariant: the parser wrote the type").in_zone(None);
    let arguments = vec![document, path, wanted];
    let value = Expr::call("$JSON_READ", arguments.clone())?.try_cast(&kind)?;
    let mut branches = Vec::new();
    for (fault, result) in
        [("EMPTY", on_empty), ("ERROR", on_error)].into_iter().filter(|(_, result)| *result != Expr::null())
    {
        let happened =
            Comparison::Equal.of(Expr::call("$JSON_FAULT", arguments.clone())?, Expr::text(fault))?;
        branches.push((happened, result.coerce(&kind)?));
    }
    if branches.is_empty() { Ok(value) } else { Ok(Expr::case(branches, value)?) }
}

/// What to say of a function that is not there.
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
