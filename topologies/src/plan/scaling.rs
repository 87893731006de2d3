//! How many executors a component starts with, how many it can have, and whether that may change while it runs.

use isobar_dataflow::{Component, ComponentTraits, Grouping};

use super::edges::Edges;
use super::resolved::{Resolved, Scaling};
use crate::flux::Definition;

/// Each is a process with its own interpreter. `numTasks` allows more.
const MAX_SHELL_EXECUTORS: usize = 32;

impl Scaling {
    pub fn of(definition: &Definition, is_spout: bool, resolved: &Resolved, edges: &Edges) -> Self {
        let max_executors = max_executors(definition, is_spout, resolved, edges);
        let fixed = why_fixed(definition, is_spout, resolved, edges).filter(|_| max_executors != 1);
        // In a subprocess, a task is told from another only by having a process of its own.
        let is_addressed =
            resolved.is_shell() && edges.has(|grouping| matches!(grouping, Grouping::Direct(_)));
        let declared = definition.num_tasks.filter(|_| is_addressed).or(definition.parallelism);
        let own = resolved.scaling.clone().map(|scaling| scaling.traits).unwrap_or_default();
        let traits = ComponentTraits {
            parallelism: own
                .parallelism
                .or(declared)
                .or(fixed.map(|_| 1))
                .map(|executors| executors.min(max_executors)),
            fixed: fixed.map(str::to_owned),
            waits: resolved.declaration.waits,
            adaptation: resolved.declaration.adaptation.clone(),
            ..own
        };
        Self { max_executors, traits }
    }
}

fn max_executors(definition: &Definition, is_spout: bool, resolved: &Resolved, edges: &Edges) -> usize {
    let Definition { parallelism, num_tasks, .. } = *definition;
    match &resolved.scaling {
        Some(scaling) => scaling.max_executors,
        _ if is_spout || edges.is_global() => 1,
        _ if resolved.is_shell() => num_tasks.unwrap_or(MAX_SHELL_EXECUTORS.max(parallelism.unwrap_or(1))),
        _ => num_tasks.unwrap_or(Component::MAX_EXECUTORS),
    }
}

/// Why it must keep the executors that it starts with, in words for the user.
fn why_fixed(
    definition: &Definition,
    is_spout: bool,
    resolved: &Resolved,
    edges: &Edges,
) -> Option<&'static str> {
    let implies_state = |grouping: &Grouping| grouping.is_keyed() || *grouping == Grouping::Global;
    match definition.rescalable {
        Some(false) => Some("it has `rescalable: false`"),
        _ if edges.has(|grouping| *grouping == Grouping::All) => {
            Some("a new executor would lack the rows that an ALL grouping has brought")
        }
        None if resolved.is_shell() && edges.has(implies_state) => {
            Some("state inside a subprocess cannot move; if it keeps none, give it `rescalable: true`")
        }
        None if resolved.takes_ticks() && !is_spout => {
            Some("a subprocess that takes ticks may hold rows; if it keeps none, give it `rescalable: true`")
        }
        _ => None,
    }
}
