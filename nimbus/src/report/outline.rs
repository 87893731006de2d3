//! The part of a report that says what a component is.

use isobar_dataflow::{Component, Input, Role, Topology};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// A component's place in its topology.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Outline {
    /// Whether it reads, transforms or writes rows.
    pub kind: Kind,
    /// What it does, as `isobar explain` has it.
    pub description: Vec<String>,
    /// The edges that lead into it.
    pub inputs: Vec<InputOutline>,
    /// The highest parallelism that it can have.
    pub max_executors: usize,
}

/// A component's role.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    /// Reads rows from a source.
    Spout,
    /// Turns rows into other rows.
    #[default]
    Bolt,
    /// Writes rows out of the job.
    Sink,
}

/// One edge into a component.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct InputOutline {
    /// The component that sends the rows.
    pub from: String,
    /// How they are divided among the executors.
    pub grouping: String,
}

impl Outline {
    /// `component` must be one of the topology's.
    pub fn new(topology: &Topology, component: &Component) -> Self {
        let input = |Input { from, grouping, .. }: &Input| InputOutline {
            from: topology[*from].name.clone(),
            grouping: grouping.to_string(),
        };
        Self {
            kind: match component.role {
                Role::Spout { .. } => Kind::Spout,
                Role::Bolt => Kind::Bolt,
                Role::Sink => Kind::Sink,
            },
            description: component.description.clone(),
            inputs: component.inputs.iter().map(input).collect(),
            max_executors: component.max_executors,
        }
    }
}
