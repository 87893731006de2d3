//! `MATCH_RECOGNIZE`.
//!
//! Its expressions are bound over one copy of the input's columns for plain names, and one for each variable.
//! What they read of a match then becomes probes, and what those read of a row becomes columns of the input.

use std::cell::RefCell;
use std::rc::Rc;

use isobar_relational::{Expr, Node, Pattern, Pick, Probe, Skip, Variable};
use isobar_types::{SortKey, Type};
use sqlparser::ast::{self, Ident};

use super::Catalog;
use super::aggregate_call::AggregateCall;
use super::expression::Binder;
use super::grouping::{FIRST_CALL, Grouping};
use super::scope::Scope;
use super::sorting::sort_key;
use super::syntax::start_of;
use crate::error::{At, BindError, Checked, Result, invalid, suggest, unsupported, wrong};
use crate::parse::{AfterMatch, MatchRecognize};
use crate::plan::{Column, Operation, Plan, TimeAttribute, position_in};

/// The binder's clause within which `FIRST` and `LAST` navigate.
pub const CLAUSE: &str = "MATCH_RECOGNIZE";

/// `FIRST(value, offset)` or `LAST(…)`, as a call that [`ProbeBuilder`] replaces.
pub fn navigation(name: &str, mut arguments: Vec<Expr>, scope: &Scope) -> Checked {
    if name.starts_with("MATCH_") {
        let time = scope.columns.iter().position(|column| column.attribute.is_event_time());
        return navigation("LAST", Vec::from_iter(time.map(|at| scope.column(at))), scope);
    }
    match &arguments[..] {
        [_] => arguments.push(Expr::literal(0, Type::Int)),
        [_, offset]
            if offset.kind.is_integer()
                && offset.as_literal().and_then(|value| value.integer()) >= Some(0) => {}
        _ => {
            return invalid(format!(
                "{name} takes a value, and perhaps a number of rows, as in {name}(A.price, 1)"
            ));
        }
    }
    Ok(Expr { kind: arguments[0].kind.clone(), node: Node::Call(name.into()), arguments })
}

fn is_navigation(expr: &Expr) -> bool {
    matches!(&expr.node, Node::Call(name) if name == "FIRST" || name == "LAST")
}

impl Catalog<'_> {
    /// A row for each match: its partition's keys, and then its measures.
    pub fn recognize(
        &self,
        input: &Rc<Plan>,
        table: Option<&Ident>,
        clause: &MatchRecognize,
    ) -> Result<Rc<Plan>> {
        check_pattern(clause)?;
        let plain = Scope::new(table.map(|name| name.value.as_str()), &input.columns);
        let mut binder = Binder::new(self, &plain, "the keys of MATCH_RECOGNIZE");
        let mut read = binder.bind_all(&clause.partition)?;
        let keys = read.len();
        let sorted_by = binder.bind_all(clause.order.iter().map(|key| &key.expr))?;
        let order = clause
            .order
            .iter()
            .zip(&sorted_by)
            .map(|(key, expr)| sort_key(key, position_in(&mut read, expr)));
        let order: Vec<SortKey> = order.collect::<Result<_>>()?;
        let time = input.compute(read.clone()).rising_time(&order).and(sorted_by[0].as_column());
        let Some(time) = time else {
            let message = "MATCH_RECOGNIZE needs ORDER BY event time or processing time, rising, over rows that are never retracted";
            return wrong(start_of(&clause.order[0].expr), message);
        };
        let within = clause.within.as_ref().map(|limit| within_micros(limit, &mut binder)).transpose()?;
        let input = input.timed_by(time);

        let scope = scope_with_variables(&input, clause)?;
        let mut grouping = Grouping::new(input.clone());
        let mut binder = Binder::aggregating(self, &scope, &mut grouping, CLAUSE);
        let mut conditions = vec![Vec::new(); clause.pattern.len()];
        for (name, condition) in &clause.definitions {
            conditions[variable(name, clause)?].extend(binder.condition(condition)?.conjuncts());
        }
        let measures = binder.bind_all(clause.measures.iter().map(|(value, _)| value))?;

        let mut builder = ProbeBuilder { width: input.columns.len(), calls: grouping.calls, read };
        let variables = conditions.into_iter().enumerate().map(|(at, all)| builder.variable(at, all, clause));
        let variables = variables.collect::<Result<Vec<_>, _>>().at(clause.at)?;
        let (measures, probes) = builder.probe(&measures).at(clause.at)?;
        // Otherwise a match can be held back, for any time, by an attempt that started before it.
        let is_prompt = within.is_some()
            || variables.iter().all(|variable| variable.repeat.least == variable.repeat.most);
        let last_time = Pick::Row {
            column: order[0].column,
            kind: sorted_by[0].kind.clone(),
            from_last: true,
            offset: 0,
        };
        let measured = probes.iter().map(|probe| {
            let is_time = is_prompt && probe.variable.is_none() && probe.pick == last_time;
            let attribute = if is_time { TimeAttribute::EventTime } else { TimeAttribute::Plain };
            Column { name: "measure".into(), kind: probe.kind().clone(), attribute }
        });
        let input = input.compute(builder.read);
        let columns =
            input.columns[..keys].iter().map(|column| column.delayed(false)).chain(measured).collect();
        let pattern = Pattern { variables, measures: probes, within, skip: skip(clause)? };
        let matches = Plan::new(Operation::Recognize { keys, order, pattern }, vec![input], columns);
        let named = clause
            .measures
            .iter()
            .zip(measures)
            .map(|((_, name), measure)| (name.value.clone(), measure.with_columns(&|at| keys + at)));
        Ok(matches.project(matches.named_columns().into_iter().take(keys).chain(named).collect()))
    }
}

fn within_micros(limit: &ast::Expr, binder: &mut Binder) -> Result<i64> {
    let bound = binder.bind(limit)?;
    match (&bound.kind, bound.as_literal().and_then(|value| value.integer())) {
        (Type::DayInterval, Some(micros @ 1..)) => Ok(micros),
        _ => wrong(start_of(limit), "WITHIN takes a time above zero, such as INTERVAL '5' MINUTE"),
    }
}

/// The input's columns under their plain names, and again under each variable's.
fn scope_with_variables(input: &Plan, clause: &MatchRecognize) -> Result<Scope> {
    let mut scope = Scope::new(None, &input.columns);
    for (name, _) in &clause.pattern {
        let hidden = Scope { visible: Vec::new(), ..Scope::new(Some(&name.value), &input.columns) };
        scope = scope
            .beside(&hidden)
            .or_else(|_| unsupported(name.span, "a variable that is twice in a PATTERN"))?;
    }
    Ok(scope)
}

fn check_pattern(clause: &MatchRecognize) -> Result<()> {
    match clause.pattern.last() {
        _ if clause.pattern.iter().all(|(_, repeat)| repeat.least == 0) => {
            wrong(clause.at, "the PATTERN could match no rows at all; make one variable required")
        }
        Some((name, repeat)) if repeat.least < repeat.most && !repeat.reluctant => wrong(
            name.span,
            format!(
                "a PATTERN cannot end with {name} taking all the rows that it can; add a variable for the row that ends it"
            ),
        ),
        _ => Ok(()),
    }
}

fn variable(name: &Ident, clause: &MatchRecognize) -> Result<usize> {
    let mut names = clause.pattern.iter().map(|(known, _)| known.value.as_str());
    let advice = suggest(&name.value, names.clone());
    names
        .position(|known| known == name.value)
        .ok_or_else(|| format!("the PATTERN has no variable {name}; {advice}"))
        .at(name.span)
}

fn skip(clause: &MatchRecognize) -> Result<Skip> {
    Ok(match &clause.after {
        AfterMatch::PastLastRow => Skip::PastLastRow,
        AfterMatch::ToNextRow => Skip::ToNextRow,
        AfterMatch::ToFirst(name) => Skip::ToFirst(variable(name, clause)?),
        AfterMatch::ToLast(name) => Skip::ToLast(variable(name, clause)?),
    })
}

/// Turns what the conditions and measures read into probes of a match, and columns of the input.
struct ProbeBuilder {
    /// Of one copy of the input's columns.
    width: usize,
    calls: Vec<AggregateCall>,
    /// What is computed for each row beforehand.
    read: Vec<Expr>,
}

impl ProbeBuilder {
    fn variable(
        &mut self,
        at: usize,
        mut conditions: Vec<Expr>,
        clause: &MatchRecognize,
    ) -> Result<Variable, BindError> {
        let reads_own_row = |condition: &mut Expr| {
            !condition.parts().any(is_navigation)
                && condition.columns().all(|column| [0, at + 1].contains(&(column / self.width)))
        };
        let admits =
            Expr::all(conditions.extract_if(.., reads_own_row).collect()).map(|test| self.column(&test));
        let condition = Expr::all(conditions).map(|test| self.probe(&[test])).transpose()?;
        let (name, repeat) = &clause.pattern[at];
        Ok(Variable {
            name: name.value.clone(),
            repeat: *repeat,
            admits,
            condition: condition.map(|(mut tests, probes)| (tests.remove(0), probes)),
        })
    }

    fn column(&mut self, of_row: &Expr) -> usize {
        position_in(&mut self.read, &of_row.with_columns(&|at| at % self.width))
    }

    /// The expressions over probes, and those probes.
    fn probe(&mut self, exprs: &[Expr]) -> Result<(Vec<Expr>, Vec<Probe>), BindError> {
        let leaves = RefCell::new(Vec::new());
        let as_column = |part: &Expr| {
            let is_leaf = is_navigation(part) || part.as_column().is_some();
            is_leaf.then(|| Expr::column(position_in(&mut leaves.borrow_mut(), part), part.kind.clone()))
        };
        let exprs = exprs.iter().map(|expr| expr.replace(&as_column)).collect();
        Ok((exprs, leaves.take().iter().map(|leaf| self.leaf(leaf)).collect::<Result<_, _>>()?))
    }

    fn leaf(&mut self, leaf: &Expr) -> Result<Probe, BindError> {
        if let Some(call) =
            leaf.as_column().and_then(|at| at.checked_sub(FIRST_CALL)).map(|at| self.calls[at].clone())
        {
            let variable = self.only_variable(call.reads())?;
            return Ok(Probe { variable, pick: Pick::Aggregate(call.placed(&mut |expr| self.column(expr))) });
        }
        let (value, offset) = match &leaf.arguments[..] {
            [value, offset] => {
                (value, offset.as_literal().and_then(|value| value.integer()).unwrap_or_default() as usize)
            }
            _ => (leaf, 0),
        };
        let variable = self.only_variable([value].into_iter())?;
        let from_last = leaf.node != Node::Call("FIRST".into());
        Ok(Probe {
            variable,
            pick: Pick::Row { column: self.column(value), kind: value.kind.clone(), from_last, offset },
        })
    }

    fn only_variable<'e>(&self, exprs: impl Iterator<Item = &'e Expr>) -> Result<Option<usize>, BindError> {
        let parts: Vec<_> = exprs.flat_map(Expr::parts).collect();
        let copies: Vec<_> =
            parts.iter().filter_map(|part| part.as_column()).map(|at| at / self.width).collect();
        let is_nested = parts.iter().any(|part| is_navigation(part) || part.as_column() >= Some(FIRST_CALL));
        if is_nested || copies.windows(2).any(|pair| pair[0] != pair[1]) {
            invalid("FIRST, LAST and aggregates take the columns of one variable, and cannot be nested")
        } else {
            Ok(copies.first().and_then(|copy| copy.checked_sub(1)))
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::{assert_columns, assert_refused};

    #[test]
    fn a_match_gives_its_keys_and_measures() {
        assert_columns(&[(
            "SELECT * FROM t MATCH_RECOGNIZE (PARTITION BY name ORDER BY ts MEASURES FIRST(A.id) \
                 AS a, COUNT(A.id) AS n PATTERN (A+ B) DEFINE B AS B.id > LAST(A.id))",
            "name STRING, a INT, n BIGINT",
        )]);
    }

    #[test]
    fn wrong_patterns() {
        assert_refused(&[
            ("SELECT * FROM t MATCH_RECOGNIZE (ORDER BY ^id PATTERN (A))", "ORDER BY event time"),
            (
                "SELECT * FROM t MATCH_RECOGNIZE (ORDER BY ts PATTERN (A ^B+))",
                "add a variable for the row that ends it",
            ),
            (
                "SELECT * FROM t MATCH_RECOGNIZE (ORDER BY ts PATTERN (A) DEFINE ^B AS TRUE)",
                "has no variable B",
            ),
        ]);
    }
}
