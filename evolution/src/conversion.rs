//! How the state of each pair is rewritten for the new component, and what it would then lack.

use isobar_dataflow::{EarlierAccumulator, Identity, Operator, RowConversion, TableUse};
use isobar_relational::{Expr, Reshape};
use isobar_types::{Field, Type, Value, widening};

use crate::StateRules;
use crate::flow::Branch;
use crate::jobs::Jobs;
use crate::outcome::{Fate, Gap};
use crate::pairing::{Pair, paired_branches};
use crate::shape::{Memory, Shape};
use crate::values::{Column, Values};

/// For each new component, taken by itself.
pub fn fates(jobs: &Jobs, rules: &StateRules) -> Vec<Fate> {
    let fate = |(at, pair): (usize, &Option<Pair>)| {
        let Some(pair) = pair else { return Fate::default() };
        let [old, new] = [jobs.old.component(pair.old), jobs.new.component(at)];
        let mut fate = Fate::taking_over(pair.old);
        match (&jobs.new.shapes[at], &new.identity, &old.identity) {
            (Some(shape), ..) => convert_bolt(jobs, at, shape, pair, &mut fate, rules),
            (_, Some(identity), Some(stored)) if !identity.takes_over(stored, old.name == new.name) => {
                fate.lose("reads another place".into());
            }
            (_, Some(Identity::Named(_)), _) if new.is_sink() => {
                fate.conversion.rows = Vec::from_iter(convert_sink(jobs, at, pair).map(Some));
            }
            _ => {}
        }
        fate
    };
    jobs.pairs.iter().enumerate().map(fate).collect()
}

fn convert_bolt(jobs: &Jobs, at: usize, shape: &Shape, pair: &Pair, fate: &mut Fate, rules: &StateRules) {
    convert_functions(jobs, at, shape, pair, fate, rules);
    let rows = Vec::from_iter((0..shape.sides.len()).map(|side| convert_rows(jobs, at, side, pair, fate)));
    if rows.iter().any(Option::is_some) {
        fate.conversion.rows = rows;
    }
    let branches = paired_branches(jobs, at, pair);
    let mut appended = shape
        .sides
        .iter()
        .zip(&branches)
        .filter(|(side, _)| !side.is_changelog)
        .flat_map(|(_, branches)| branches);
    if appended.any(|(old, new)| !new.has_filters_of(old, &jobs.values)) {
        fate.note("has another filter, which applies only to later rows".into());
    }
    for (side, positions) in shape.sides.iter().zip(&pair.branches) {
        if positions.contains(&None) && !side.order.is_empty() {
            fate.accept_partial(
                "has a new input, whose rows up to the watermark would be late".into(),
                rules,
            );
        }
    }
}

fn convert_functions(
    jobs: &Jobs,
    at: usize,
    shape: &Shape,
    pair: &Pair,
    fate: &mut Fate,
    rules: &StateRules,
) {
    let old = &jobs.old.shapes[pair.old].as_ref().expect("invariant: both of a pair have shapes").functions;
    let old_name = |nth: usize| jobs.old.function_name(&jobs.values, pair.old, &old[nth]);
    let has_state = |memory: &Memory| !matches!(memory, Memory::None);
    let mut added = Vec::new();
    for (function, _) in shape.functions.iter().zip(&pair.functions).filter(|(_, earlier)| earlier.is_none())
    {
        let name = jobs.new.function_name(&jobs.values, at, function);
        let is_changed =
            (0..old.len()).any(|nth| old_name(nth) == name && !pair.functions.contains(&Some(nth)));
        let note = if is_changed { " (over other values, or a type that is not just wider)" } else { "" };
        added.extend(has_state(&function.memory).then(|| format!("{name}{note}")));
    }
    if added.len() == shape.functions.len() && !added.is_empty() {
        return fate.lose(format!("has no state for {}", added.join(", ")));
    }
    if !added.is_empty() {
        fate.accept_partial(
            format!("has no state for {}, which can cover only later rows", added.join(", ")),
            rules,
        );
    }
    let removed =
        (0..old.len()).filter(|nth| has_state(&old[*nth].memory) && !pair.functions.contains(&Some(*nth)));
    let removed = Vec::from_iter(removed.map(old_name));
    fate.notes.extend((!removed.is_empty()).then(|| format!("gives up {}", removed.join(", "))));

    let old_accumulator = |nth: usize| {
        let Memory::Accumulator(argument) = &old[nth].memory else { return None };
        let position =
            old[..nth].iter().filter(|other| matches!(other.memory, Memory::Accumulator(_))).count();
        Some(EarlierAccumulator { position, argument: argument.clone() })
    };
    let mut accumulators = Vec::new();
    let mut is_unchanged = true;
    for (function, earlier) in shape.functions.iter().zip(&pair.functions) {
        let Memory::Accumulator(argument) = &function.memory else { continue };
        let earlier = earlier.and_then(old_accumulator);
        is_unchanged &= earlier.as_ref().is_some_and(|earlier| {
            earlier.position == accumulators.len() && widening::has_same_encoding(&earlier.argument, argument)
        });
        if let Some(field) =
            earlier.as_ref().and_then(|earlier| jobs.values.added_field_in_use(&earlier.argument, argument))
        {
            fate.accept_partial(format!("has values that lack the field {field}"), rules);
        }
        accumulators.push(earlier);
    }
    if !is_unchanged || accumulators.len() != (0..old.len()).filter_map(old_accumulator).count() {
        fate.conversion.accumulators = Some(accumulators);
    }
}

/// `None` if the rows that a side has stored stay as they are. Notes in `fate` the columns that they will lack.
fn convert_rows(jobs: &Jobs, at: usize, side: usize, pair: &Pair, fate: &mut Fate) -> Option<RowConversion> {
    let values = &jobs.values;
    let old = &jobs.old.shapes[pair.old].as_ref()?.sides[side].stored;
    let new = &jobs.new.shapes[at].as_ref()?.sides[side].stored;
    let branches = &paired_branches(jobs, at, pair)[side];
    let mut columns = Vec::new();
    for ((column, kind), earlier) in new.iter().zip(&pair.stored[side]) {
        let derive = |(old_branch, new_branch): &(&Branch, &Branch)| {
            let available = Vec::from_iter(old.iter().map(|(at, _)| old_branch.columns[*at]));
            values.derive(new_branch.columns[*column], &available)
        };
        let derived = || {
            derive(&branches[0])
                .filter(|expr| branches.iter().all(|other| derive(other).as_ref() == Some(expr)))
        };
        let expr = earlier.map(|at| Expr::column(at, old[at].1.clone())).or_else(derived);
        let name = jobs.new.column_name(values, at, side, *column);
        let lacking = match &expr {
            None => Some(name),
            Some(expr) => values.added_field_in_use(&expr.kind, kind).map(|field| format!("{name}.{field}")),
        };
        if let Some(name) = lacking {
            fate.gaps.push(Gap { side, column: *column, name, is_null: expr.is_none() });
        }
        columns.push((expr, kind.clone()));
    }
    row_conversion(old.iter().map(|(_, kind)| kind.clone()).collect(), columns)
}

/// A sink may hold rows that it has yet to commit.
fn convert_sink(jobs: &Jobs, at: usize, pair: &Pair) -> Option<RowConversion> {
    let [old, new] = [jobs.old.component(pair.old), jobs.new.component(at)].map(|sink| sink.table.as_ref());
    let [old, new] = [old?.columns(), new?.columns()];
    let branches = paired_branches(jobs, at, pair).concat();
    let column = |(nth, field): (usize, &Field)| {
        let namesake = column_named(old, field).map(|at| Expr::column(at, old[at].kind.clone()));
        let derived = || {
            let [(old_branch, new_branch)] = branches[..] else { return None };
            jobs.values.derive(new_branch.columns[nth], &old_branch.columns)
        };
        (namesake.or_else(derived), field.kind.clone())
    };
    let kinds = Vec::from_iter(old.iter().map(|field| field.kind.clone()));
    // The first release's sinks that hold rows all tell their columns.
    (!old.is_empty()).then(|| row_conversion(kinds, new.iter().enumerate().map(column).collect()))?
}

/// For each column of a sink, the old one that its table has had there.
pub fn written_columns(
    values: &Values,
    old: (&TableUse, &Branch),
    new: (&TableUse, &Branch),
) -> Vec<Option<usize>> {
    let written = |(field, column): (&Field, &Column)| {
        let by_value = || old.1.columns.iter().position(|earlier| values.is_same(*earlier, *column));
        column_named(old.0.columns(), field).or_else(by_value)
    };
    new.0.columns().iter().zip(&new.1.columns).map(written).collect()
}

fn column_named(old: &[Field], new: &Field) -> Option<usize> {
    old.iter().position(|field| field.name == new.name && widening::widens(&field.kind, &new.kind))
}

/// A transform that gives each of these, in its type. One with no expression is NULL.
pub fn reshape(columns: Vec<(Option<Expr>, Type)>) -> Operator {
    let or_null = |(expr, kind): (Option<Expr>, Type)| {
        (expr.unwrap_or_else(|| Expr::literal(Value::Null, kind.clone())), kind)
    };
    Operator::new(Reshape::KIND, &Reshape { columns: columns.into_iter().map(or_null).collect() })
}

fn row_conversion(kinds: Vec<Type>, columns: Vec<(Option<Expr>, Type)>) -> Option<RowConversion> {
    let stays = |(at, (expr, kind)): (usize, &(Option<Expr>, Type))| {
        expr.as_ref().and_then(Expr::as_column) == Some(at) && widening::has_same_encoding(&kinds[at], kind)
    };
    let is_unchanged = kinds.len() == columns.len() && columns.iter().enumerate().all(stays);
    (!is_unchanged).then(|| RowConversion { kinds, transform: reshape(columns) })
}
