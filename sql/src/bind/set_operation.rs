//! `UNION`, `INTERSECT` and `EXCEPT`. The last two count each row's copies on both sides.

use std::rc::Rc;

use isobar_relational::{Aggregate, AggregateFunction, Arithmetic, Comparison, Expr, Logic, common_type};
use isobar_types::Type;
use sqlparser::ast::{SetOperator, SetQuantifier};

use super::grouping;
use crate::error::not_supported;
use crate::plan::{Column, Meaning, Operation, Plan};

type Result<T> = std::result::Result<T, String>;

pub fn plan(sides: [Rc<Plan>; 2], operator: SetOperator, quantifier: SetQuantifier) -> Result<Rc<Plan>> {
    let keeps_copies = match quantifier {
        SetQuantifier::All => true,
        SetQuantifier::None | SetQuantifier::Distinct => false,
        _ => return Err(not_supported(&format!("{operator} BY NAME"))),
    };
    let [width, right] = sides.each_ref().map(|side| side.columns.len());
    if width != right {
        return Err(format!("this side of the {operator} has {right} columns, and the other has {width}"));
    }
    if operator == SetOperator::Union {
        let all = union(&sides, operator)?;
        return if keeps_copies { Ok(all) } else { grouping::distinct(&all) };
    }
    let tags = |side| [0, 1].map(|tag| (format!("side {tag}"), Expr::literal(tag == side, Type::Boolean)));
    let both = union(
        &[0, 1].map(|side| sides[side].project([sides[side].everything(), tags(side).into()].concat())),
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
        .map(|it| Column::plain(&it.name, it.kind.clone()))
        .chain(counts)
        .collect();
    let operation =
        Operation::Aggregate { keys: width, aggregates: vec![count(width), count(width + 1)], window: None };
    let counted = Plan::new(operation, vec![both], columns);
    let (left, right) = (counted.column(width), counted.column(width + 1));
    let is_there = |count| Comparison::Greater.of(count, Expr::literal(0, Type::BigInt));
    let repeated = |copies| Ok::<_, String>(counted.unnest(Expr::call("$COPIES", vec![copies])?, false).0);
    let result = match (operator == SetOperator::Intersect, keeps_copies) {
        (true, true) => repeated(Expr::call("LEAST", vec![left, right])?)?,
        (false, true) => repeated(Arithmetic::Subtract.of(left, right)?)?,
        (true, false) => counted.filter(Logic::And.of(vec![is_there(left)?, is_there(right)?])?),
        (false, false) => counted.filter(is_there(right)?.negated()?),
    };
    Ok(result.keep(0..width))
}

fn union(sides: &[Rc<Plan>; 2], operator: SetOperator) -> Result<Rc<Plan>> {
    let column = |(a, b): (&Column, &Column)| {
        let mismatch = || {
            format!(
                "`{}` is {} on one side of the {operator} and {} on the other; CAST one",
                a.name, a.kind, b.kind
            )
        };
        let meaning = match a.meaning {
            _ if std::mem::discriminant(&a.kind) != std::mem::discriminant(&b.kind) => Meaning::Plain,
            meaning if meaning == b.meaning => meaning,
            meaning if meaning.is_event_time() && b.meaning.is_event_time() => Meaning::EventTime,
            _ => Meaning::Plain,
        };
        Ok(Column {
            name: a.name.clone(),
            kind: common_type(&a.kind, &b.kind).ok_or_else(mismatch)?,
            meaning,
        })
    };
    let columns: Vec<Column> =
        sides[0].columns.iter().zip(&sides[1].columns).map(column).collect::<Result<_>>()?;
    let widen = |side: &Rc<Plan>| {
        let outputs = side
            .everything()
            .into_iter()
            .zip(&columns)
            .map(|((name, expr), to)| Ok((name, expr.cast(&to.kind)?)));
        Ok(side.project(outputs.collect::<Result<_>>()?))
    };
    Ok(Plan::new(Operation::Union, sides.iter().map(widen).collect::<Result<_>>()?, columns))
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
