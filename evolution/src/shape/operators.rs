//! The shape of each of SQL's operators that have state.

use isobar_dataflow::Component;
use isobar_relational::{
    Aggregation, Expr, GroupAggregate, Join, JoinKind, JoinSide, Latest, Over, PaneAggregate, Rank,
    Recognize, RowLayout, Sequence, SessionAggregate, TemporalJoin, Ties,
};
use isobar_types::Type;

use super::{Function, Output, Shape, Side};
use crate::values::Values;

pub fn shape(component: &Component, values: &mut Values) -> Option<Shape> {
    let operator = &component.operator;
    let side = || Side::keyed(component, 0..component.inputs.len());
    Some(match operator.kind.as_str() {
        GroupAggregate::KIND => {
            let GroupAggregate(aggregation, ..) = operator.parse().ok()?;
            Shape { retracts: true, lists_rows: true, ..aggregate(side(), &aggregation) }
        }
        PaneAggregate::KIND => {
            let PaneAggregate { aggregation, time, windows } = operator.parse().ok()?;
            windowed(aggregate(side(), &aggregation), time, format!("{windows:?}"))
        }
        SessionAggregate::KIND => {
            let SessionAggregate { aggregation, time, gap } = operator.parse().ok()?;
            windowed(aggregate(side(), &aggregation), time, gap.to_string())
        }
        Join::KIND => join(component, &operator.parse().ok()?, values),
        TemporalJoin::KIND => temporal_join(component, &operator.parse().ok()?),
        Latest::KIND => latest(side(), &operator.parse().ok()?),
        Rank::KIND => rank(side(), &operator.parse().ok()?),
        Over::KIND => over(side(), &operator.parse().ok()?),
        Recognize::KIND => recognize(side(), &operator.parse().ok()?, values),
        _ => return None,
    })
}

fn aggregate(side: Side, aggregation: &Aggregation) -> Shape {
    let functions = Vec::from_iter(aggregation.aggregates.iter().map(Function::of_aggregate));
    Shape {
        outputs: (0..side.keys.len())
            .map(Output::Key)
            .chain((0..functions.len()).map(Output::Function))
            .collect(),
        sides: vec![Side { is_changelog: aggregation.retracting, ..side }],
        functions,
        ..Shape::default()
    }
}

fn windowed(mut shape: Shape, time: usize, rule: String) -> Shape {
    shape.sides[0].order.push(time);
    shape.outputs.extend(["window_start", "window_end"].map(|name| Output::Own(name, Type::Timestamp(3))));
    Shape { rule, rule_name: "other windows", ..shape }
}

/// Also gives the part of the rule that says in which keys NULL matches nothing.
fn join_sides(component: &Component, sides: &[JoinSide; 2], left_inputs: usize) -> (Vec<Side>, String) {
    let inputs = [0..left_inputs, left_inputs..component.inputs.len()];
    let mut rule = String::new();
    let side = |(side, inputs): (&JoinSide, _)| {
        let keyed = Side::keyed(component, inputs).keeping(&side.keeping, side.time);
        rule += &format!("{:?}", Vec::from_iter(keyed.keys.iter().map(|key| side.strict.contains(key))));
        Side { is_changelog: side.updating, ..keyed }
    };
    (sides.iter().zip(inputs).map(side).collect(), rule)
}

fn join(component: &Component, join: &Join, values: &mut Values) -> Shape {
    let (mut sides, mut rule) = join_sides(component, &join.sides, join.left_inputs);
    rule += &format!("{:?} {:?}", join.kind, join.retention);
    if let Some((is_read, condition)) = &join.residual {
        let kept = [0, 1]
            .into_iter()
            .flat_map(|side| join.sides[side].keeping.columns.iter().map(move |at| (side, *at)));
        let read =
            Vec::from_iter(kept.zip(is_read).filter(|(_, is_read)| **is_read).map(|(column, _)| column));
        for (side, at) in outline(condition, values, &mut rule).into_iter().map(|at| read[at]) {
            rule += &format!(" of {side}");
            sides[side].read.push(at);
        }
    }
    let mut outputs = Vec::from_iter(sides[0].outputs(0));
    if join.kind.gives_pairs() {
        outputs.extend(sides[1].outputs(1));
    }
    outputs.extend((join.kind == JoinKind::Mark).then_some(Output::Own("the match", Type::Boolean)));
    let outputs = only(outputs, &join.wanted);
    Shape {
        rule,
        rule_name: "another kind of join or condition",
        sides,
        outputs,
        retracts: true,
        lists_rows: join.lists_rows(),
        ..Shape::default()
    }
}

fn temporal_join(component: &Component, join: &TemporalJoin) -> Shape {
    let (mut sides, rule) = join_sides(component, &join.sides, join.left_inputs);
    // A version replaces the one before it, whatever that was.
    sides[1].is_changelog = false;
    Shape {
        rule: format!("{rule} {}", join.outer),
        rule_name: "another kind of join",
        outputs: sides[0].outputs(0).chain(sides[1].outputs(1)).collect(),
        sides,
        ..Shape::default()
    }
}

fn latest(side: Side, latest: &Latest) -> Shape {
    let side = Side { is_changelog: !latest.upserts, ..side.keeping(&latest.keeping, None) };
    Shape {
        outputs: side.outputs(0).collect(),
        sides: vec![side],
        retracts: true,
        lists_rows: true,
        ..Shape::default()
    }
}

fn rank(side: Side, rank: &Rank) -> Shape {
    let Rank { keeping, offset, limit, ties, window_time, numbered, .. } = rank;
    let side = Side { is_changelog: *ties == Ties::ByValue, ..side.keeping(keeping, *window_time) };
    Shape {
        rule: format!("{} {offset} {limit} {ties:?} {}", directions(keeping), window_time.is_some()),
        rule_name: "another order or limit",
        outputs: side.outputs(0).chain(numbered.then_some(Output::Own("the rank", Type::BigInt))).collect(),
        orders_by_values: side.is_changelog,
        sides: vec![side],
        retracts: window_time.is_none(),
        lists_rows: window_time.is_none(),
        ..Shape::default()
    }
}

fn over(side: Side, over: &Over) -> Shape {
    let (sequence, time) = match over.sequence {
        Sequence::EventTime(time) => (Sequence::EventTime(0), Some(time)),
        other => (other, None),
    };
    let is_revised = matches!(sequence, Sequence::Revised { .. });
    let side = Side { is_changelog: is_revised, ..side.keeping(&over.keeping, time) };
    let function = |analytic| Function::of_analytic(analytic).among(&over.keeping.columns);
    let outputs = side.outputs(0).chain((0..over.functions.len()).map(Output::Function)).collect();
    Shape {
        rule: format!("{} {sequence:?}", directions(&over.keeping)),
        rule_name: "another order",
        sides: vec![side],
        functions: over.functions.iter().map(function).collect(),
        outputs: only(outputs, &over.wanted),
        retracts: is_revised,
        lists_rows: is_revised,
        orders_by_values: false,
    }
}

fn recognize(side: Side, Recognize { keeping, time, pattern, .. }: &Recognize, values: &mut Values) -> Shape {
    let mut side = side.keeping(keeping, Some(*time));
    let mut rule = format!("{} {:?} {:?}", directions(keeping), pattern.within, pattern.skip);
    for variable in &pattern.variables {
        rule += &format!(" {:?} {}", variable.repeat, variable.admits.is_some());
        side.read.extend(variable.admits.map(|at| keeping.columns[at]));
        let Some((condition, probes)) = &variable.condition else { continue };
        for at in outline(condition, values, &mut rule) {
            let probe = Function::of_probe(&probes[at]).among(&keeping.columns);
            rule += &probe.label;
            side.read.extend(probe.reads);
        }
    }
    let measures = pattern.measures.iter().map(|probe| Function::of_probe(probe).among(&keeping.columns));
    let functions = Vec::from_iter(measures);
    Shape {
        rule,
        rule_name: "another pattern",
        outputs: (0..side.keys.len())
            .map(Output::Key)
            .chain((0..functions.len()).map(Output::Function))
            .collect(),
        sides: vec![side],
        functions,
        ..Shape::default()
    }
}

/// Adds to the rule what a condition does with its columns, and gives those in the order in which it reads them.
fn outline(condition: &Expr, values: &mut Values, rule: &mut String) -> Vec<usize> {
    let mut read = Vec::new();
    let mut operands = Vec::new();
    for part in condition.parts() {
        if let Some(at) = part.as_column().filter(|at| !read.contains(at)) {
            operands.push(values.read(format!("operand {}", read.len()), &[], &part.kind, ""));
            read.push(at);
        }
    }
    let renumbered = condition.with_columns(&|at| read.iter().take_while(|other| **other != at).count());
    let value = values.expr(&renumbered, &operands);
    *rule += &format!(" {:?}", values[value].meaning);
    read
}

fn directions(layout: &RowLayout) -> String {
    format!("{:?}", Vec::from_iter(layout.order.iter().map(|key| (key.descending, key.nulls_first))))
}

fn only(outputs: Vec<Output>, wanted: &[bool]) -> Vec<Output> {
    outputs.into_iter().zip(wanted).filter_map(|(output, is_wanted)| is_wanted.then_some(output)).collect()
}
