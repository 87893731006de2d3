//! `UNION`, `INTERSECT` and `EXCEPT`. The last two count each row's copies on both sides.

use std::rc::Rc;

use isobar_relational::{Aggregate, AggregateFunction, Arithmetic, Comparison, Expr, Logic, common_type};
use isobar_types::Type;
use sqlparser::ast::{SetOperator, SetQuantifier};

use super::grouping;
use crate::error::{BindError, Result, invalid, not_supported};
use crate::plan::{Column, Operation, Plan, TimeAttribute};

/// The result has the left side's names, and types that fit both sides.
pub fn plan(
    sides: [Rc<Plan>; 2],
    operator: SetOperator,
    quantifier: SetQuantifier,
) -> Result<Rc<Plan>, BindError> {
    let keeps_copies = match quantifier {
        SetQuantifier::All => true,
        SetQuantifier::None | SetQuantifier::Distinct => false,
        _ => return invalid(not_supported(&format!("{operator} BY NAME"))),
    };
    let [width, right] = sides.each_ref().map(|side| side.columns.len());
    if width != right {
        return invalid(format!(
            "this side of the {operator} has {right} columns, and the other has {width}"
        ));
    }
    if operator == SetOperator::Union {
        let all = union(&sides, operator)?;
        return if keeps_copies { Ok(all) } else { grouping::distinct(&all) };
    }
    let tags = |side| [0, 1].map(|tag| (format!("side {tag}"), Expr::literal(tag == side, Type::Boolean)));
    let both = union(
        &[0, 1].map(|side| sides[side].project([sides[side].named_columns(), tags(side).into()].concat())),
        operator,
    )?;
    grouping::check_repeatable(&both, false)?;
    let count = |tag| Aggregate {
        function: AggregateFunction::Count,
        argument: None,
        filter: Some(tag),
        distinct: false,
        result: Type::BigInt,
    };
    let counts = ["left", "right"].map(|side| Column::plain(format!("{side} copies"), Type::BigInt));
    let columns = both.columns[..width]
        .iter()
        .map(|column| Column::plain(&column.name, column.kind.clone()))
        .chain(counts)
        .collect();
    let operation =
        Operation::Aggregate { keys: width, aggregates: vec![count(width), count(width + 1)], window: None };
    let counted = Plan::new(operation, vec![both], columns);
    let left = counted.column(width);
    let right = counted.column(width + 1);
    let is_there = |count| Comparison::Greater.of(count, Expr::literal(0, Type::BigInt));
    let repeated = |copies| Ok::<_, BindError>(counted.unnest(Expr::call("$COPIES", vec![copies])?, false).0);
    let result = match (operator == SetOperator::Intersect, keeps_copies) {
        (true, true) => repeated(Expr::call("LEAST", vec![left, right])?)?,
        (false, true) => repeated(Arithmetic::Subtract.of(left, right)?)?,
        (true, false) => counted.filter(Logic::And.of(vec![is_there(left)?, is_there(right)?])?),
        (false, false) => counted.filter(is_there(right)?.negated()?),
    };
    Ok(result.select_columns(0..width))
}

fn union(sides: &[Rc<Plan>; 2], operator: SetOperator) -> Result<Rc<Plan>, BindError> {
    let column = |(a, b): (&Column, &Column)| {
        let mismatch = || {
            format!(
                "`{}` is {} on one side of the {operator} and {} on the other; CAST one",
                a.name, a.kind, b.kind
            )
        };
        let attribute = match a.attribute {
            _ if std::mem::discriminant(&a.kind) != std::mem::discriminant(&b.kind) => TimeAttribute::Plain,
            attribute if attribute == b.attribute => attribute,
            attribute if attribute.is_event_time() && b.attribute.is_event_time() => TimeAttribute::EventTime,
            _ => TimeAttribute::Plain,
        };
        Ok(Column {
            name: a.name.clone(),
            kind: common_type(&a.kind, &b.kind).ok_or_else(mismatch)?,
            attribute,
        })
    };
    let columns: Vec<Column> =
        sides[0].columns.iter().zip(&sides[1].columns).map(column).collect::<Result<_, BindError>>()?;
    let widen = |side: &Rc<Plan>| {
        let outputs = side
            .named_columns()
            .into_iter()
            .zip(&columns)
            .map(|((name, expr), to)| Ok((name, expr.cast(&to.kind)?)));
        Ok(side.project(outputs.collect::<Result<_, BindError>>()?))
    };
    Ok(Plan::new(Operation::Union, sides.iter().map(widen).collect::<Result<_, BindError>>()?, columns))
}

#[cfg(test)]
mod tests {
    use crate::testing::{assert_columns, assert_plans, assert_refused};

    #[test]
    fn a_union_has_the_first_names_and_the_wider_types() {
        assert_columns(&[("SELECT id FROM t UNION ALL SELECT rate FROM rates", "id DOUBLE")]);
    }

    #[test]
    fn set_operations_count_copies() {
        assert_plans(&[
            ("SELECT id FROM t UNION SELECT id FROM u", "Aggregate(Union(t, u))"),
            ("SELECT id FROM t INTERSECT SELECT id FROM u", "Filter(Aggregate(Union(t, u)))"),
            ("SELECT id FROM t EXCEPT ALL SELECT id FROM u", "Unnest(Aggregate(Union(t, u)))"),
        ]);
    }

    #[test]
    fn sides_that_do_not_fit() {
        assert_refused(&[
            ("SELECT id FROM t UNION ^SELECT id, ts FROM u", "has 2 columns, and the other has 1"),
            ("SELECT id FROM t EXCEPT ^SELECT ts FROM u", "CAST one"),
        ]);
    }
}
