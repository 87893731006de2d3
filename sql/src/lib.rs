//! Turns a Flink SQL script into a topology.
//!
//! `parse` reads statements. `bind` resolves their names and types into a `plan` of relational
//! operators, and `lower` turns the plans into components. Whatever is wrong or not supported is
//! refused on the way, with its place in the script.

mod bind;
mod error;
mod lower;
mod parse;
mod plan;

use std::time::Duration;

use isobar_dataflow::{ComponentId, Connectors, Topology};

pub use error::{Position, SqlError};
pub use parse::Setting;

/// Parsing and planning recurse, and need a thread with this much stack for the deepest script allowed.
pub const STACK_BYTES: usize = 256 << 20;

pub struct Script {
    statements: Vec<parse::Statement>,
    /// What the script's `SET` statements leave in force. They apply to the whole job.
    pub settings: Vec<Setting>,
}

/// The settings that planning depends on.
#[derive(Clone, Debug, Default)]
pub struct PlanOptions {
    pub idle_timeout: Option<Duration>,
    /// The session's time zone, unless it is UTC. Whatever would depend on it is refused.
    pub other_time_zone: Option<String>,
}

pub struct Planned {
    pub topology: Topology,
    /// The spouts whose rows are all there from the start.
    pub backlogged: Vec<ComponentId>,
}

impl Script {
    pub fn parse(text: &str) -> Result<Self, SqlError> {
        parse::script(text)
    }

    /// One topology for all the script's queries, which read each table once.
    pub fn plan(&self, options: &PlanOptions, connectors: &dyn Connectors) -> Result<Planned, SqlError> {
        lower::lower(&bind::queries(&self.statements, options)?, options, connectors)
    }
}
