//! The part of a report that says what a component is.

use isobar_dataflow::{Component, Input, Role, Topology};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Outline {
    pub kind: Kind,
    /// What it does, as `isobar explain` has it.
    pub description: Vec<String>,
    pub inputs: Vec<InputOutline>,
    pub max_executors: usize,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Spout,
    #[default]
    Bolt,
    Sink,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct InputOutline {
    pub from: String,
    pub grouping: String,
}

impl Outline {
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
