//! What a definition comes to once its class is known.

use isobar_dataflow::{ComponentTraits, Operator};
use serde_json::Value;

use crate::api::Declaration;
use crate::shell;

/// A component's code, and what that says of itself.
pub struct Resolved {
    pub code: Code,
    pub declaration: Declaration,
    pub description: String,
    /// What its state means, if it has any.
    pub identity: Option<isobar_dataflow::Identity>,
    /// What it does with a table, if it is a sink.
    pub table: Option<isobar_dataflow::TableUse>,
    /// Whether it is a spout whose rows are all there from the start.
    pub backlogged: bool,
    /// How a connector or a spout may be sized, if it has said.
    pub scaling: Option<Scaling>,
    /// What follows it, if it is a sink that needs that.
    pub committer: Option<isobar_dataflow::Committer>,
}

/// What the optimizer is told of a component's size.
#[derive(Clone)]
pub struct Scaling {
    pub max_executors: usize,
    pub traits: ComponentTraits,
}

/// What a worker runs for a component.
pub enum Code {
    /// A kind and its properties, which are still to be wired.
    Wired(&'static str, Value),
    Connector(Operator),
}

impl Resolved {
    pub fn new(code: Code, declaration: Declaration, description: String) -> Self {
        Self {
            code,
            declaration,
            description,
            identity: None,
            table: None,
            backlogged: false,
            scaling: None,
            committer: None,
        }
    }

    pub fn is_shell(&self) -> bool {
        matches!(self.code, Code::Wired(shell::KIND, _))
    }

    /// Whether it is a component in Rust.
    pub fn is_native(&self) -> bool {
        !self.is_shell() && matches!(self.code, Code::Wired(..))
    }

    /// Whether it is a subprocess that is sent ticks.
    pub fn takes_ticks(&self) -> bool {
        matches!(&self.code, Code::Wired(shell::KIND, spec) if !spec["tick"].is_null())
    }
}
