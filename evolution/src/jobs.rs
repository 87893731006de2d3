//! Both jobs, each with the meaning of every column on every edge.
//!
//! What a component with state emits is known by the old component that it is paired with. So the new job is traced
//! and paired a step at a time, from its sources down.

use std::collections::BTreeSet;

use isobar_dataflow::{Component, Reject, Topology};

use crate::flow::Branch;
use crate::pairing::{self, Pair};
use crate::shape::{Function, Output, Shape};
use crate::values::{Column, Values};

/// One job.
pub struct Job<'a> {
    pub topology: &'a Topology,
    /// By component, as are the others.
    pub shapes: Vec<Option<Shape>>,
    /// What it emits, once that is traced. There are no branches if it cannot be told.
    outputs: Vec<Option<Vec<Branch>>>,
    /// Stands for each table that its rows end up in.
    pub destinations: Vec<BTreeSet<String>>,
}

/// The job that stored the state, and the one that is to take it over.
pub struct Jobs<'a> {
    pub values: Values,
    pub old: Job<'a>,
    pub new: Job<'a>,
    /// For each new component.
    pub pairs: Vec<Option<Pair>>,
}

impl<'a> Jobs<'a> {
    pub fn trace(old: &'a Topology, new: &'a Topology) -> Self {
        let mut values = Values::default();
        let mut old = Job::new(old, &mut values);
        for at in 0..old.outputs.len() {
            old.trace(at, &mut values, &Owner { name: format!("old {at}"), pair: None });
        }
        values.finish_old_job();
        let new = Job::new(new, &mut values);
        let count = new.outputs.len();
        let mut jobs = Self { values, old, new, pairs: vec![None; count] };
        while let Some(ready) = jobs.new.next_ready() {
            pairing::choose(&mut jobs, &ready);
            for at in ready {
                let pair = jobs.pairs[at].as_ref();
                let name = pair.map_or(format!("new {at}"), |pair| format!("old {}", pair.old));
                jobs.new.trace(at, &mut jobs.values, &Owner { name, pair });
            }
        }
        jobs
    }
}

/// Whose state a component's output comes from.
struct Owner<'a> {
    name: String,
    pair: Option<&'a Pair>,
}

impl<'a> Job<'a> {
    fn new(topology: &'a Topology, values: &mut Values) -> Self {
        let components = &topology.components;
        let mut destinations = vec![BTreeSet::new(); components.len()];
        for (at, component) in components.iter().enumerate().rev() {
            if component.is_sink() {
                destinations[at].extend(pairing::destinations(component));
            }
            for input in &component.inputs {
                let reached = destinations[at].clone();
                destinations[input.from.0].extend(reached);
            }
        }
        let shapes = components.iter().map(|component| Shape::of(component, values)).collect();
        Self { topology, shapes, outputs: vec![None; components.len()], destinations }
    }

    pub fn component(&self, at: usize) -> &'a Component {
        &self.topology.components[at]
    }

    /// The rows that a component reads: those of each side of its shape, or else all as one side.
    pub fn sides(&self, at: usize) -> Vec<Vec<&Branch>> {
        let inputs = &self.component(at).inputs;
        let ranges = match &self.shapes[at] {
            Some(shape) => shape.sides.iter().map(|side| &inputs[side.inputs.clone()]).collect(),
            None => vec![&inputs[..]],
        };
        let branches = |from: usize| self.outputs[from].iter().flatten();
        ranges
            .into_iter()
            .map(|inputs| inputs.iter().flat_map(|input| branches(input.from.0)).collect())
            .collect()
    }

    /// What messages call one of a bolt's columns.
    pub fn column_name(&self, values: &Values, at: usize, side: usize, column: usize) -> String {
        self.sides(at)[side]
            .first()
            .map(|branch| values[branch.columns[column]].name.clone())
            .unwrap_or_default()
    }

    /// The same for one of its functions.
    pub fn function_name(&self, values: &Values, at: usize, function: &Function) -> String {
        let operand = function.reads.first().map(|column| self.column_name(values, at, 0, *column));
        function.call.replace("{}", &operand.unwrap_or_default())
    }

    /// Components whose inputs are traced. Those with state wait for the others, so that all rivals for an old
    /// component come together.
    fn next_ready(&self) -> Option<Vec<usize>> {
        let is_traced = |at: usize| self.outputs[at].is_some();
        let is_ready = |at: &usize| {
            !is_traced(*at) && self.component(*at).inputs.iter().all(|input| is_traced(input.from.0))
        };
        let ready = Vec::from_iter((0..self.outputs.len()).filter(is_ready));
        let turn = |at: &usize| (self.component(*at).is_sink(), self.component(*at).identity.is_some());
        let first = ready.iter().map(turn).min()?;
        Some(ready.into_iter().filter(|at| turn(at) == first).collect())
    }

    fn trace(&mut self, at: usize, values: &mut Values, owner: &Owner) {
        let component = self.component(at);
        let rows = values.token(owner.name.clone(), &[]);
        let is_gatherer = component.inputs.first().is_some_and(|input| Reject::is_side_stream(input.stream));
        let mut branches = match &self.shapes[at] {
            _ if component.is_sink() => {
                for column in self.sides(at).concat().iter().flat_map(|branch| &branch.columns) {
                    values.note_whole_read(&values[*column].kind.clone());
                }
                None
            }
            _ if component.is_spout() => {
                Branch::of_source(values, at, component, rows).map(|branch| vec![branch])
            }
            _ if is_gatherer => Branch::of_rejects(values, at, component).map(|branch| vec![branch]),
            Some(shape) => self
                .emitted(at, shape, rows, values, owner.pair)
                .map(|columns| vec![Branch::new(at, rows, columns)]),
            None => self.sides(at)[0]
                .iter()
                .map(|&branch| branch.clone().through_bolt(values, component))
                .collect(),
        };
        for transform in &component.transforms {
            branches = branches
                .and_then(|all| all.into_iter().map(|branch| branch.through(values, transform)).collect());
        }
        self.outputs[at] = Some(branches.unwrap_or_default());
    }

    /// The columns that a bolt emits. Each that has a counterpart in its pair means the same as that.
    fn emitted(
        &self,
        at: usize,
        shape: &Shape,
        rows: Column,
        values: &mut Values,
        pair: Option<&Pair>,
    ) -> Option<Vec<Column>> {
        let sides = self.sides(at);
        let first_branches: Vec<&Branch> =
            sides.iter().map(|side| side.first().copied()).collect::<Option<_>>()?;
        let slot = |own: usize, earlier: Option<Option<usize>>| match earlier {
            None => own.to_string(),
            Some(Some(earlier)) => earlier.to_string(),
            Some(None) => format!("added {own}"),
        };
        let passed_on = |values: &mut Values, label: String, side: usize, column: usize| {
            let token = values.token(label, &[rows]);
            let input = &values[first_branches[side].columns[column]];
            values.typed(token, &input.kind.clone(), &input.name.clone())
        };
        let column = |output: &Output| match output {
            Output::Key(key) => passed_on(values, format!("key {key}"), 0, shape.sides[0].keys[*key]),
            &Output::Stored { side, at } => {
                let slot = slot(at, pair.map(|pair| pair.stored[side][at]));
                passed_on(values, format!("stored {side} {slot}"), side, shape.sides[side].stored[at].0)
            }
            Output::Function(nth) => {
                let function = &shape.functions[*nth];
                for column in function.reads.iter().filter(|_| !function.picks_values) {
                    values.note_whole_read(&values[first_branches[0].columns[*column]].kind.clone());
                }
                let token = values.token(
                    format!("function {}", slot(*nth, pair.map(|pair| pair.functions[*nth]))),
                    &[rows],
                );
                let name = self.function_name(values, at, function);
                values.compute("result", &[token], &function.result, &name)
            }
            Output::Own(name, kind) => values.read((*name).to_owned(), &[rows], kind, name),
        };
        Some(shape.outputs.iter().map(column).collect())
    }
}
